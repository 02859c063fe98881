"""The detector interface, with its input and output types."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from detectors.background_subtraction import Foreground
from detectors.height_estimator import HeightEstimator


class ImageSource(Protocol):
    """An upright image that converts only the requested regions to BGR."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and height, in pixels."""

    def crop_bgr(self, region: np.ndarray, size: tuple[int, int], /) -> np.ndarray:
        """Return `region` (left, top, right, bottom) resampled to `size` (width, height), as uint8 BGR."""


@dataclass(frozen=True)
class DetectionRequest:
    """The input of one detector pass: an image and the regions to search.

    Attributes:
        image: The image to search.
        foreground: The result of background subtraction for `image`.
        height_estimator: The expected height of a person at each image position.
        track_boxes: Predicted boxes of the tracks to verify, in pixels. Shape (track_count, 4).
        is_uncertain: True for each track that was recently missed or has a low confidence. Shape (track_count,).
        motion_boxes: Moving regions that no track explains, in pixels. Shape (region_count, 4).
        search_full_frame: Whether to search the whole image as well.
    """

    image: ImageSource
    foreground: Foreground
    height_estimator: HeightEstimator
    track_boxes: np.ndarray
    is_uncertain: np.ndarray
    motion_boxes: np.ndarray
    search_full_frame: bool


@dataclass(frozen=True)
class Detections:
    """The output of one detector pass.

    Attributes:
        boxes: Left, top, right and bottom, in image pixels. Shape (detection_count, 4).
        confidences: Values from 0 to 1. Shape (detection_count,).
    """

    boxes: np.ndarray
    confidences: np.ndarray


class Detector(Protocol):
    """Finds people in an image."""

    @property
    def interval_s(self) -> float:
        """The base time between two detector passes for a moving person. With 0, every analyzed frame has a pass."""

    @property
    def classifies_people(self) -> bool:
        """Whether the detector distinguishes people from other foreground objects."""

    def detect(self, request: DetectionRequest, /) -> Detections:
        """Return the people found in the regions of `request`."""
