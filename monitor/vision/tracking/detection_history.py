"""The results of the detector passes for one track."""

from dataclasses import dataclass

from detectors.boxes import Box


@dataclass(frozen=True, slots=True)
class DetectionHistoryParameters:
    """Parameters of `DetectionHistory`.

    Attributes:
        confidence_smoothing_weight: Weight of a new detection in the track's confidence.
        miss_confidence_factor: A miss multiplies the track's confidence by this.
        min_reliable_confidence: A detection above this confidence is reliable.
        max_stability_count: Upper bound of `stability_count`.
        stability_divisor: A detection far from the predicted box divides `stability_count` by this.
    """

    confidence_smoothing_weight: float = 0.3
    miss_confidence_factor: float = 0.8
    min_reliable_confidence: float = 0.5
    max_stability_count: int = 4
    stability_divisor: int = 3


PARAMETERS = DetectionHistoryParameters()


class DetectionHistory:
    """Counters and timestamps of a track's hits and misses. The constructor takes the first detection.

    Attributes:
        confidence: Moving average of the detections' confidence, from 0 to 1. It decays with each miss.
        hit_count: Total number of detections.
        miss_count: Number of consecutive detector passes that did not find the track.
        stability_count: Increases with each detection near the predicted box, and decreases otherwise.
        last_pass_time_s: Timestamp of the last hit or miss.
        first_miss_time_s: Timestamp of the first of the consecutive misses.
        last_seen_time_s: Timestamp of the last hit, or of the last recovery from the foreground.
        last_seen_box: The track's box at `last_seen_time_s`.
        last_reliable_time_s: Timestamp of the last hit with a reliable confidence.
        last_reliable_box: The track's box at `last_reliable_time_s`.
    """

    def __init__(self, box: Box, confidence: float, time_s: float) -> None:
        self.confidence = confidence
        self.hit_count = 1
        self.miss_count = 0
        self.stability_count = 0
        self.last_pass_time_s = time_s
        self.first_miss_time_s = time_s
        self.last_seen_time_s = time_s
        self.last_seen_box = box
        self.last_reliable_time_s = time_s
        self.last_reliable_box = box

    def record_hit(self, box: Box, confidence: float, time_s: float, *, is_near_prediction: bool) -> None:
        """Record a detection with `confidence`, after which the track's box is `box`."""
        if is_near_prediction:
            self.stability_count = min(self.stability_count + 1, PARAMETERS.max_stability_count)
        else:
            self.stability_count //= PARAMETERS.stability_divisor
        self.confidence += PARAMETERS.confidence_smoothing_weight * (confidence - self.confidence)
        if confidence > PARAMETERS.min_reliable_confidence:
            self.last_reliable_time_s = time_s
            self.last_reliable_box = box
        self.hit_count += 1
        self.miss_count = 0
        self.last_pass_time_s = time_s
        self.record_position(box, time_s)

    def record_miss(self, time_s: float) -> None:
        """Record a detector pass that searched for the track and did not find it."""
        if self.miss_count == 0:
            self.first_miss_time_s = time_s
        self.miss_count += 1
        self.stability_count = 0
        self.last_pass_time_s = time_s
        self.confidence *= PARAMETERS.miss_confidence_factor

    def record_position(self, box: Box, time_s: float) -> None:
        """Record that the person was observed in `box`."""
        self.last_seen_time_s = time_s
        self.last_seen_box = box

    def reset_stability(self) -> None:
        """Set `stability_count` to 0, which shortens the time to the next detector pass."""
        self.stability_count = 0
