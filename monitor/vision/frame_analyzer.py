"""The vision pipeline for one video source: frame sampling, image quality checks, tracking and measurement."""

from dataclasses import dataclass
from itertools import count
from math import inf

import numpy as np

from detectors.base import Detector
from detectors.boxes import Box
from monitor.measurements.codebook import Codebook
from monitor.measurements.image_status import ImageStatus
from monitor.measurements.view import View
from monitor.video.frame import Frame
from monitor.video.timestamps import MAX_GAP_S
from monitor.vision.frame_sampler import FrameSampler
from monitor.vision.measurement_builder import build_measurements
from monitor.vision.quality.noise import filter_moving_tracks
from monitor.vision.quality.quality_monitor import ImageQualityMonitor
from monitor.vision.quality.view_change import ViewChangeDetector
from monitor.vision.tracking.track import PARAMETERS as TRACK_PARAMETERS
from monitor.vision.tracking.track import Track
from monitor.vision.tracking.tracker import Tracker


@dataclass(frozen=True, slots=True)
class FrameAnalyzerParameters:
    """Parameters of `FrameAnalyzer`.

    Attributes:
        busy_track_count: From this number of large tracks, the minimum number of frames is sampled.
        idle_delay_s: Time after the last confirmed track before the analyzer can be idle.
        idle_tracking_interval_s: Time between tracker updates on unchanged frames. They keep the background current.
    """

    busy_track_count: int = 8
    idle_delay_s: float = 2.0
    idle_tracking_interval_s: float = 1.0


PARAMETERS = FrameAnalyzerParameters()


@dataclass(frozen=True)
class Observation:
    """The result for one analyzed frame.

    Attributes:
        rows: A row of `MEASUREMENT_DTYPE` for each confirmed track. Empty if `image_status` does not allow tracking.
        descriptors: float16, with shape (row_count, DESCRIPTOR_SIZE). Undefined where a row's `limb_speed` is NaN.
        image_status: The quality of the frame.
    """

    rows: np.ndarray
    descriptors: np.ndarray
    image_status: ImageStatus = ImageStatus.OK


class FrameAnalyzer:
    """Converts the frames of one video source to measurements.

    Args:
        detector: The person detector.
        codebook: The initial value of the attribute `codebook`.
        reference_view: The view on which the model was trained. If None, the first stable view is used.

    Attributes:
        codebook: Quantizes the descriptors, and can be replaced at any time. If None, every `limb_word` is absent.
    """

    def __init__(
        self, detector: Detector, codebook: Codebook | None = None, reference_view: View | None = None
    ) -> None:
        self.codebook = codebook
        self._detector = detector
        self._sampler = FrameSampler()
        self._view_change_detector = ViewChangeDetector(reference_view)
        self._quality_monitor = ImageQualityMonitor(self._view_change_detector)
        self._track_ids = count(1)
        self._tracker: Tracker | None = None
        self._is_tracker_denoised = False
        self._last_tracking_time_s = -inf
        self._last_person_time_s = -inf
        self._person_boxes: list[Box] = []  # Confirmed tracks in the last analyzed frame.

    @property
    def view(self) -> View | None:
        """The view to which the rows refer. It changes after a lasting camera move, and is None until one is seen."""
        return self._view_change_detector.reference_view

    @property
    def view_change_count(self) -> int:
        """The number of times that `view` has been replaced because the camera moved."""
        return self._view_change_detector.view_change_count

    @property
    def is_idle(self) -> bool:
        """Whether the scene is empty and static. Pass it to `Decoder.decode_packet`, which can then skip packets."""
        last_frame = self._sampler.last_frame
        if last_frame is None or not self._sampler.is_scene_static:
            return False
        return last_frame.time_s - self._last_person_time_s >= PARAMETERS.idle_delay_s

    def is_patrolling(self, time_s: float) -> bool:
        """Return whether the camera pointed away from `view` shortly before `time_s`."""
        return self._view_change_detector.is_patrolling(time_s)

    def reset_tracking(self) -> None:
        """End all tracks and discard the background. Track ids are not reused."""
        self._tracker = None

    def analyze_frame(self, frame: Frame) -> Observation | None:
        """Process the next frame. Call this for every decoded frame. It returns None for those that are not sampled."""
        previous_frame = self._sampler.last_frame or frame
        was_idle = self.is_idle
        if frame.raw.key_frame:
            self._quality_monitor.record_keyframe(frame)
        large_track_count = sum(box.height >= TRACK_PARAMETERS.large_height_px for box in self._person_boxes)
        if not self._sampler.sample_frame(frame, is_busy=large_track_count >= PARAMETERS.busy_track_count):
            return None
        image_status = self._quality_monitor.update_status(previous_frame, frame, self._person_boxes)
        self._person_boxes = []
        if not image_status.allows_tracking:
            self.reset_tracking()
            return Observation(*build_measurements(frame, [], None), image_status)
        if image_status is ImageStatus.NOISY:
            tracks = self._track_people(previous_frame, frame.remove_noise(), was_idle=was_idle, is_denoised=True)
            return self._build_noisy_observation(frame, tracks)
        tracks = self._track_people(previous_frame, frame, was_idle=was_idle, is_denoised=False)
        if self._sampler.has_low_frame_rate:
            image_status = ImageStatus.SLOW
        return Observation(*build_measurements(frame, tracks, self.codebook), image_status)

    def _track_people(self, previous_frame: Frame, frame: Frame, *, was_idle: bool, is_denoised: bool) -> list[Track]:
        """Return the confirmed tracks in `frame`. The tracker is restarted after a discontinuity."""
        is_continuous = self._is_continuous(previous_frame, frame, was_idle=was_idle)
        if self._tracker is None or not is_continuous or is_denoised != self._is_tracker_denoised:
            self._tracker = Tracker(self._detector, frame, self._track_ids)
            self._is_tracker_denoised = is_denoised
        elif (
            was_idle
            and self._sampler.is_last_frame_unchanged
            and frame.time_s - self._last_tracking_time_s < PARAMETERS.idle_tracking_interval_s
        ):
            return []
        self._last_tracking_time_s = frame.time_s
        tracks = self._tracker.track_frame(frame)
        if tracks:
            self._last_person_time_s = frame.time_s
            self._person_boxes = [track.box for track in tracks]
        return tracks

    def _is_continuous(self, previous_frame: Frame, frame: Frame, *, was_idle: bool) -> bool:
        """Return whether tracks can continue from `previous_frame` to `frame`."""
        max_gap_s = inf if was_idle else MAX_GAP_S
        return (
            frame.segment_id == previous_frame.segment_id
            and frame.size == previous_frame.size
            and not self._quality_monitor.has_global_jump
            and 0 < frame.time_s - previous_frame.time_s <= max_gap_s
        )

    def _build_noisy_observation(self, frame: Frame, tracks: list[Track]) -> Observation:
        """Build rows without limb motion, because the flow of the noise exceeds that of the limbs."""
        if not self._detector.classifies_people:
            tracks = filter_moving_tracks(tracks, frame.time_s)
        rows, descriptors = build_measurements(frame, tracks, codebook=None)
        rows["limb_speed"] = np.nan
        return Observation(rows, descriptors, ImageStatus.NOISY)
