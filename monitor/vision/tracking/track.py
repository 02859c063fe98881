"""The state of one tracked person. Positions and sizes are in pixels."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from detectors.boxes import ZERO_VECTOR, Box, Vector
from monitor.measurements.descriptors import DESCRIPTOR_FRAME_COUNT
from monitor.vision.tracking.appearance import TrackAppearance
from monitor.vision.tracking.detection_history import DetectionHistory
from monitor.vision.tracking.motion_estimate import MotionEstimate, compute_smoothing_weight
from monitor.vision.tracking.track_state import TrackEvent, TrackState, get_next_state


@dataclass(frozen=True, slots=True)
class TrackParameters:
    """Thresholds on the size and speed of a track. A height is the track's `body_length`.

    Attributes:
        large_height_px: From this standing height, more resolution does not improve any measurement.
        max_upright_aspect: A box with a larger width divided by height is not a standing person.
        lying_height_ratio: A track is lying if its box is lower than this fraction of its standing height.
        max_truncated_height_ratio: Upper bound of the height of a box with truncated feet, in standing heights.
        stationary_speed_heights_per_s: A track with a lower smoothed speed is stationary.
        fast_speed_heights_per_s: A track with a higher speed is fast.
        fast_min_measured_s: Measurement time required before a track can be fast.
        swerve_heights_per_s: A measurement that differs more from the smoothed velocity resets the stability count.
        max_velocity_change_heights_per_s: No person changes velocity by more between two frames.
        velocity_check_min_measured_s: Measurement time required before that limit applies.
    """

    large_height_px: int = 64
    max_upright_aspect: float = 0.7
    lying_height_ratio: float = 0.7
    max_truncated_height_ratio: float = 3.0
    stationary_speed_heights_per_s: float = 0.15
    fast_speed_heights_per_s: float = 1.4
    fast_min_measured_s: float = 0.3
    swerve_heights_per_s: float = 0.7
    max_velocity_change_heights_per_s: float = 2.3
    velocity_check_min_measured_s: float = 0.5


@dataclass(frozen=True, slots=True)
class CorrectionParameters:
    """Parameters for correcting a track with a detection. A height is the track's `body_length`.

    Attributes:
        max_stable_drift_heights: A smaller error in position and height increases the stability count.
        max_initial_error_heights: A larger position error at the second detection restarts the velocity estimate.
        base_gain: Weight of a detection with confidence 0 in the corrected position.
        confidence_gain: Additional weight per unit of confidence.
        resize_factor: The weight for the size of an established upright box, relative to that for the position.
        established_hit_count: Number of detections after which `resize_factor` applies.
        growth_time_constant_s: Time constant of the standing size while it increases.
        shrink_time_constant_s: Time constant of the standing size while it decreases.
        max_elapsed_s: Upper bound of the time step in those averages.
        truncated_feet_margin_fraction: The feet are truncated if a detection ends within this fraction of the image
            height from the bottom edge, or within `truncated_feet_margin_heights`.
        truncated_feet_margin_heights: See `truncated_feet_margin_fraction`.
    """

    max_stable_drift_heights: float = 0.12
    max_initial_error_heights: float = 0.15
    base_gain: float = 0.4
    confidence_gain: float = 0.5
    resize_factor: float = 0.4
    established_hit_count: int = 4
    growth_time_constant_s: float = 0.5
    shrink_time_constant_s: float = 1.5
    max_elapsed_s: float = 0.5
    truncated_feet_margin_fraction: float = 0.02
    truncated_feet_margin_heights: float = 0.1


PARAMETERS = TrackParameters()
CORRECTION_PARAMETERS = CorrectionParameters()

_INACTIVE_STATES = (TrackState.LOST, TrackState.REJECTED)


class Track:
    """One person, followed from frame to frame. The constructor takes the first detection.

    Attributes:
        id: Unique within a source. None unless the state is `CONFIRMED` or `LOST`.
        box: The current estimate. It can extend beyond the image.
        standing_width: The width of the box when the person was last upright.
        standing_height: The height of the box when the person was last upright.
        start_time_s: Timestamp of the first detection.
        start_position: Center of the first detection.
        motion: The velocity estimate.
        detections: The results of the detector passes.
        appearance: The color histograms.
        limb_flows: The limb flow of the latest consecutive frames, newest first. Each has shape (FLOW_SIZE,).
        is_ambiguous: The track has a low confidence and overlaps another, so its optical flow may be the other's.
        exit_direction: -1 or 1 once the person has been seen leaving at the left or right edge, else 0.
        duplicate_duration_s: Accumulated time for which the track has covered the same person as a better track.
    """

    def __init__(self, box: Box, histogram: np.ndarray, confidence: float, time_s: float) -> None:
        self.id: int | None = None
        self.box = box
        self.standing_width = box.width
        self.standing_height = box.height
        self.start_time_s = time_s
        self.start_position = box.center
        self.motion = MotionEstimate(last_motion_time_s=time_s)
        self.detections = DetectionHistory(box, confidence, time_s)
        self.appearance = TrackAppearance(histogram)
        self.limb_flows: deque[np.ndarray] = deque(maxlen=DESCRIPTOR_FRAME_COUNT)
        self.is_ambiguous = False
        self.exit_direction = 0
        self.duplicate_duration_s = 0.0
        self._state = TrackState.NEW
        self._has_truncated_feet = False

    @property
    def state(self) -> TrackState:
        """The lifecycle stage. It changes only through `apply_event`."""
        return self._state

    @property
    def is_active(self) -> bool:
        """Whether the track is assumed to be in the image: it is neither lost nor rejected."""
        return self._state not in _INACTIVE_STATES

    @property
    def body_length(self) -> float:
        """The length of the body, whether standing or lying. It is the unit of all distances in heights."""
        return max(self.standing_height, self.box.bottom - self.box.top)

    @property
    def last_seen_position(self) -> Vector:
        """The center of the box when the person was last observed."""
        return self.detections.last_seen_box.center

    @property
    def is_lying(self) -> bool:
        """Whether the box is much lower than the standing height."""
        return self.box.height < PARAMETERS.lying_height_ratio * self.standing_height

    @property
    def is_large(self) -> bool:
        """Whether the person has at least the resolution that the measurements use."""
        return self.standing_height >= PARAMETERS.large_height_px

    @property
    def is_fast(self) -> bool:
        """Whether the velocity is reliable and above walking speed."""
        if self.is_ambiguous or self._has_truncated_feet:
            return False
        if self.motion.measured_duration_s <= PARAMETERS.fast_min_measured_s:
            return False
        return self.motion.velocity.length > PARAMETERS.fast_speed_heights_per_s * self.body_length

    @property
    def is_stationary(self) -> bool:
        """Whether the smoothed speed is near zero."""
        return self.motion.smoothed_velocity.length < PARAMETERS.stationary_speed_heights_per_s * self.body_length

    def apply_event(self, event: TrackEvent) -> None:
        """Advance the state machine."""
        self._state = get_next_state(self._state, event)

    def assign_id(self, track_id: int) -> None:
        """Confirm a tentative track as a new person."""
        self.id = track_id
        self.apply_event(TrackEvent.ID_ASSIGNED)

    def inherit_identity(self, previous_track: Track) -> None:
        """Confirm a tentative track with the id and mean appearance of `previous_track`, which is rejected."""
        self.swap_identity(previous_track)
        self.apply_event(TrackEvent.ID_ASSIGNED)
        previous_track.apply_event(TrackEvent.ID_TRANSFERRED)

    def swap_identity(self, other: Track) -> None:
        """Exchange the id and the mean appearance with `other`."""
        self.id, other.id = other.id, self.id
        self.appearance.swap_mean(other.appearance)

    def reassign_id(self, track_id: int) -> None:
        """Start a new identity, because the box has passed from one person to another."""
        self.id = track_id
        self.exit_direction = 0
        self.appearance.restart_mean()

    def translate_box(self, displacement: Vector) -> None:
        """Move the box without updating the velocity."""
        box = self.box.translate_by(displacement)
        if self._has_truncated_feet and not self.is_lying:
            # As the person walks up the image more of the body becomes visible, so the bottom edge does not follow.
            max_bottom = box.top + PARAMETERS.max_truncated_height_ratio * self.standing_height
            box = Box(box.left, box.top, box.right, max(box.bottom, min(self.box.bottom, max_bottom)))
        self.box = box

    def is_plausible_displacement(self, displacement: Vector, elapsed_s: float) -> bool:
        """Return whether an optical flow result fits the velocity. If not, the flow has followed another person."""
        if self.motion.measured_duration_s <= PARAMETERS.velocity_check_min_measured_s or not self.limb_flows:
            return True
        velocity_change = (displacement / elapsed_s).compute_distance(self.motion.velocity)
        return velocity_change < PARAMETERS.max_velocity_change_heights_per_s * self.body_length

    def apply_displacement(self, displacement: Vector, elapsed_s: float) -> None:
        """Move the box by a `displacement` that was measured over `elapsed_s`, and update the velocity."""
        self.translate_box(displacement)
        velocity = displacement / elapsed_s
        max_deviation = PARAMETERS.swerve_heights_per_s * self.body_length
        if velocity.compute_distance(self.motion.smoothed_velocity) > max_deviation:
            self.detections.reset_stability()
        self.motion.add_measurement(velocity, elapsed_s)

    def apply_detection(self, detected_box: Box, confidence: float, time_s: float, *, is_truncated: bool) -> None:
        """Correct the track with a matched detection.

        Args:
            detected_box: The box of the detection.
            confidence: The confidence of the detection, from 0 to 1.
            time_s: The timestamp of the frame.
            is_truncated: Whether `detected_box` touches an image edge, and may therefore be too small.
        """
        parameters = CORRECTION_PARAMETERS
        elapsed_s = time_s - self.detections.last_seen_time_s
        is_lost = not self.is_active
        body_length = self.body_length
        predicted_center = self.box.center
        detected_center = detected_box.center
        position_error = detected_center.compute_distance(predicted_center)
        drift = position_error + abs(detected_box.height - self.box.height) / 2
        is_near_prediction = drift < parameters.max_stable_drift_heights * body_length
        max_initial_error = parameters.max_initial_error_heights * body_length
        if is_lost or (self.detections.hit_count == 1 and position_error > max_initial_error):
            self.motion.restart_estimate((detected_center - self.last_seen_position) / elapsed_s)
            self.limb_flows.clear()
            self.box = detected_box
            width = detected_box.width
            height = detected_box.height
        else:
            position_gain = parameters.base_gain + parameters.confidence_gain * confidence
            size_gain = position_gain * self._get_resize_factor(detected_box)
            width = self.box.width
            height = self.box.height
            width += size_gain * (detected_box.width - width)
            height += size_gain * (detected_box.height - height)
            center = predicted_center.interpolate_towards(detected_center, position_gain)
            self.box = Box.from_center(center, width, height)
        if height > self.standing_height or (width < PARAMETERS.max_upright_aspect * height and not is_truncated):
            self._update_standing_size(width, height, elapsed_s)
        self.detections.record_hit(self.box, confidence, time_s, is_near_prediction=is_near_prediction)
        if is_lost:
            self.apply_event(TrackEvent.REAPPEARED)

    def update_feet_truncation(self, detected_box: Box, image_height: int) -> None:
        """Record whether the bottom edge of the image truncates the latest detection."""
        margin = max(
            CORRECTION_PARAMETERS.truncated_feet_margin_fraction * image_height,
            CORRECTION_PARAMETERS.truncated_feet_margin_heights * self.body_length,
        )
        self._has_truncated_feet = image_height - detected_box.bottom < margin

    def recover_at(self, box: Box, time_s: float) -> None:
        """Continue the track at rest in `box`, which was found without the detector."""
        self.box = box
        self.motion.set_velocity(ZERO_VECTOR)
        self.detections.record_position(box, time_s)
        self.apply_event(TrackEvent.REAPPEARED)

    def _get_resize_factor(self, detected_box: Box) -> float:
        """Damp size changes from a stride or a brief occlusion, but not those from a fall, which persist."""
        is_established = self.detections.hit_count >= CORRECTION_PARAMETERS.established_hit_count
        is_upright = not self.is_lying and detected_box.width <= PARAMETERS.max_upright_aspect * detected_box.height
        return CORRECTION_PARAMETERS.resize_factor if is_established and is_upright else 1.0

    def _update_standing_size(self, width: float, height: float, elapsed_s: float) -> None:
        parameters = CORRECTION_PARAMETERS
        is_growing = height > self.standing_height
        time_constant_s = parameters.growth_time_constant_s if is_growing else parameters.shrink_time_constant_s
        weight = compute_smoothing_weight(min(elapsed_s, parameters.max_elapsed_s), time_constant_s)
        weight = max(weight, 1 / (self.detections.hit_count + 1))
        self.standing_width += weight * (width - self.standing_width)
        self.standing_height += weight * (height - self.standing_height)
