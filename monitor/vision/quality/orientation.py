"""Estimates the rotation of an image. A person detector finds few people who are not upright."""

from dataclasses import dataclass

import numpy as np

from detectors.base import DetectionRequest, Detector
from detectors.boxes import compute_sizes
from detectors.height_estimator import HeightEstimator
from monitor.video.frame import Frame
from monitor.vision.tracking.tracker import create_background_model


@dataclass(frozen=True, slots=True)
class OrientationParameters:
    """Parameters of `suggest_rotation`.

    Attributes:
        min_confidence: Detections with a lower confidence are ignored.
        min_height_to_width: Less elongated detections are ignored, because the detector finds some horizontal people.
        confidence_exponent: A detection adds its confidence to this power to the score of a rotation.
        min_score_ratio: A rotation is suggested only if its score exceeds this multiple of the unrotated score.
    """

    min_confidence: float = 0.5
    min_height_to_width: float = 1.3
    confidence_exponent: int = 4
    min_score_ratio: float = 2.0


PARAMETERS = OrientationParameters()


def suggest_rotation(frame: Frame, detector: Detector) -> int | None:
    """Return the degrees clockwise to add to the `rotate` setting, 0 if `frame` is upright, or None if unknown."""
    if not detector.classifies_people:
        return None
    scores = {
        degrees: _compute_upright_score(frame.rotate_clockwise(degrees), detector) for degrees in (0, 90, 180, 270)
    }
    best_degrees = max(scores, key=scores.__getitem__)
    if scores[best_degrees] == 0:
        return None
    if best_degrees == 0 or scores[best_degrees] > PARAMETERS.min_score_ratio * scores[0]:
        return best_degrees
    return None


def _compute_upright_score(frame: Frame, detector: Detector) -> float:
    request = DetectionRequest(
        image=frame,
        foreground=create_background_model(frame).apply_frame(frame.downscaled_planes),
        height_estimator=HeightEstimator(frame.size[1]),
        track_boxes=np.empty((0, 4)),
        is_uncertain=np.empty(0, bool),
        motion_boxes=np.empty((0, 4)),
        search_full_frame=True,
    )
    detections = detector.detect(request)
    widths, heights = compute_sizes(detections.boxes).T
    is_confident = detections.confidences >= PARAMETERS.min_confidence
    is_upright = heights > PARAMETERS.min_height_to_width * widths
    return float((detections.confidences[is_confident & is_upright] ** PARAMETERS.confidence_exponent).sum())
