"""An adapter from a caller's detection function to the detector protocol."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from detectors.base import DetectionRequest, Detections
from detectors.boxes import clip_boxes, compute_sizes

MIN_BOX_SIDE_PX = 2


@dataclass
class Detector:
    """A custom person detector for `train` and `scan`.

    Attributes:
        name: Identifies the detector. A model records it as `own:NAME`, and runs with no other detector.
        find: Takes a whole frame as BGR bytes of shape (height, width, 3). Returns boxes of shape (n, 4), as left,
            top, right and bottom in that frame's pixels, and confidences of shape (n,), from 0 to 1.
        interval_s: The maximum time between two detector passes for a moving person.
        knows_people: False if `find` returns any foreground object. The tracker then requires more evidence.
    """

    name: str
    find: Callable[[np.ndarray], tuple[ArrayLike, ArrayLike]]
    interval_s: float = 0.28
    knows_people: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip() and callable(self.find) and self.interval_s > 0):
            raise ValueError("A Detector takes a non-empty name, a function, and optionally an interval_s above 0.")

    @property
    def classifies_people(self) -> bool:
        """The value of `knows_people`, under the name that the detector protocol uses."""
        return self.knows_people

    def detect(self, request: DetectionRequest) -> Detections:
        """Run `find` on the whole frame, clip its boxes to the frame, and drop those under MIN_BOX_SIDE_PX.

        Raises:
            ValueError: `find` returned an invalid result.
            RuntimeError: `find` raised an OSError.
        """
        frame_size = request.image.size
        try:
            result = self.find(request.image.crop_bgr(np.array([0, 0, *frame_size]), frame_size))
        except OSError as error:  # Callers would report an OSError as a failure of the checkpoint directory.
            raise RuntimeError(f'The detector "{self.name}" failed: {error}') from error
        boxes, confidences = self._validate_result(result)
        boxes = clip_boxes(boxes, frame_size)
        is_large_enough = compute_sizes(boxes).min(axis=1) >= MIN_BOX_SIDE_PX
        return Detections(boxes[is_large_enough], confidences[is_large_enough])

    def _validate_result(self, result: tuple[ArrayLike, ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
        prefix = f'The detector "{self.name}" must return'
        try:
            boxes, confidences = (np.array(values, float) for values in result)
        except TypeError, ValueError:
            raise ValueError(f"{prefix} two arrays: boxes and confidences.") from None
        if not boxes.size and not confidences.size:
            return np.empty((0, 4)), np.empty(0)
        if confidences.ndim != 1 or boxes.shape != (len(confidences), 4):
            raise ValueError(f"{prefix} boxes [n, 4] and confidences [n], not {boxes.shape} and {confidences.shape}.")
        if not (np.isfinite(boxes).all() and (compute_sizes(boxes) >= 0).all()):
            raise ValueError(f"{prefix} boxes as left, top, right, bottom, with no NaN.")
        if not ((confidences >= 0) & (confidences <= 1)).all():
            raise ValueError(f"{prefix} confidences from 0 to 1.")
        return boxes, confidences
