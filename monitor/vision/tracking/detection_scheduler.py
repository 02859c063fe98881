"""Decides when and where the detector runs. Detection is the most expensive stage, so it runs as rarely as possible."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from detectors.background_subtraction import Foreground
from detectors.base import DetectionRequest
from detectors.boxes import Box, find_covered_indices, stack_boxes
from detectors.height_estimator import HeightEstimator
from monitor.video.frame import Frame
from monitor.vision.tracking.track import Track


@dataclass(frozen=True, slots=True)
class DetectionSchedulerParameters:
    """Parameters of `DetectionScheduler`. A length is the longer side of a track's box.

    Attributes:
        interval_tolerance_s: Subtracted from the detector's interval, to allow for timestamp jitter.
        max_extra_intervals: A stable, isolated track skips at most this many base intervals.
        stationary_interval_s: Time between passes for a track without motion.
        lying_interval_s: The same for a lying track.
        crowd_size: With more large tracks than this, the time between passes increases in proportion.
        max_crowd_factor: Upper bound of that increase.
        fast_track_hold_s: Time for which a fast track cancels that increase.
        margin_x_lengths: Horizontal margin around a track. Motion inside it is attributed to the track.
        margin_y_lengths: Vertical margin around a track.
        uncertain_confidence: A track with a lower confidence is marked as uncertain in the request.
        lost_search_interval_s: Time between searches at the last positions of lost tracks.
        lost_min_foreground_fraction: Such a position is searched only if more of it than this is foreground.
        lost_max_coverage: It is searched only if no active track covers this fraction of it.
        empty_searches_per_backoff: The time between motion searches grows by one base interval after this many
            consecutive searches without a new track.
        max_motion_interval_s: Upper bound of the time between motion searches.
        min_full_frame_interval_s: Initial time between full-frame searches. It doubles after each one.
        max_full_frame_interval_s: Upper bound of that time.
        busy_full_frame_interval_s: Time between full-frame searches in a busy scene, in which limbs and shadows
            always cause unexplained motion.
        busy_track_count: A scene with more large tracks than this is busy.
    """

    interval_tolerance_s: float = 0.01
    max_extra_intervals: int = 2
    stationary_interval_s: float = 2.0
    lying_interval_s: float = 4.0
    crowd_size: int = 6
    max_crowd_factor: float = 2.0
    fast_track_hold_s: float = 1.0
    margin_x_lengths: float = 0.2
    margin_y_lengths: float = 0.1
    uncertain_confidence: float = 0.6
    lost_search_interval_s: float = 0.8
    lost_min_foreground_fraction: float = 0.1
    lost_max_coverage: float = 0.5
    empty_searches_per_backoff: int = 3
    max_motion_interval_s: float = 0.9
    min_full_frame_interval_s: float = 0.5
    max_full_frame_interval_s: float = 4.0
    busy_full_frame_interval_s: float = 8.0
    busy_track_count: int = 2


PARAMETERS = DetectionSchedulerParameters()


class DetectorPass(NamedTuple):
    """A request for the detector, and the tracks that count as missed if the detector does not find them."""

    request: DetectionRequest
    due_tracks: list[Track]


class _SearchTargets(NamedTuple):
    due_tracks: list[Track]
    lost_boxes: list[Box]
    motion_boxes: list[Box]
    search_full_frame: bool


class DetectionScheduler:
    """Groups the searches for tracks, lost tracks and unexplained motion into periodic detector passes.

    Args:
        detector_interval_s: `Detector.interval_s`.
        height_estimator: Passed to the detector in each request.
    """

    def __init__(self, detector_interval_s: float, height_estimator: HeightEstimator) -> None:
        self._height_estimator = height_estimator
        self._base_interval_s = detector_interval_s - PARAMETERS.interval_tolerance_s
        self._full_frame_interval_s = PARAMETERS.min_full_frame_interval_s
        self._last_periodic_pass_time_s = -inf
        self._last_motion_search_time_s = -inf
        self._last_lost_search_time_s = -inf
        self._last_full_frame_search_time_s = -inf
        self._last_fast_track_time_s = -inf
        self._empty_search_count = 0  # Consecutive motion searches that started no track.

    def schedule_pass(
        self, frame: Frame, foreground: Foreground, active_tracks: list[Track], lost_tracks: list[Track]
    ) -> DetectorPass | None:
        """Advance the schedule to `frame`, and return the detector pass to run on it, if any."""
        if self._base_interval_s <= 0:
            return self._build_pass(frame, foreground, _SearchTargets(active_tracks, [], [], search_full_frame=False))
        time_s = frame.time_s
        if any(track.is_fast for track in active_tracks):
            self._last_fast_track_time_s = time_s
        large_track_count = sum(track.is_large for track in active_tracks)
        period_s = self._base_interval_s * self._compute_crowd_factor(time_s, large_track_count)
        if time_s - self._last_periodic_pass_time_s >= period_s:
            targets = self._schedule_periodic_searches(
                time_s, foreground, active_tracks, lost_tracks, large_track_count
            )
            if not (targets.due_tracks or targets.lost_boxes or targets.motion_boxes or targets.search_full_frame):
                return None
            self._last_periodic_pass_time_s = time_s
            return self._build_pass(frame, foreground, targets)
        unverified_tracks = [track for track in active_tracks if _is_unverified(track)]
        if not unverified_tracks:
            return None
        return self._build_pass(frame, foreground, _SearchTargets(unverified_tracks, [], [], search_full_frame=False))

    def record_result(self, request: DetectionRequest, *, has_started_track: bool) -> None:
        """Record whether the pass for `request` started a track. Unsuccessful motion searches are backed off."""
        if len(request.motion_boxes):
            self._empty_search_count = 0 if has_started_track else self._empty_search_count + 1

    def _build_pass(self, frame: Frame, foreground: Foreground, targets: _SearchTargets) -> DetectorPass:
        is_uncertain = [
            track.detections.miss_count > 0 or track.detections.confidence < PARAMETERS.uncertain_confidence
            for track in targets.due_tracks
        ]
        request = DetectionRequest(
            image=frame,
            foreground=foreground,
            height_estimator=self._height_estimator,
            track_boxes=stack_boxes([track.box for track in targets.due_tracks] + targets.lost_boxes),
            is_uncertain=np.array(is_uncertain + [True] * len(targets.lost_boxes), bool),
            motion_boxes=stack_boxes(targets.motion_boxes),
            search_full_frame=targets.search_full_frame,
        )
        return DetectorPass(request, targets.due_tracks)

    def _compute_crowd_factor(self, time_s: float, large_track_count: int) -> float:
        """Return the factor on the time between passes. Optical flow is reliable for large people at walking speed."""
        if time_s - self._last_fast_track_time_s < PARAMETERS.fast_track_hold_s:
            return 1.0
        return min(max(large_track_count / PARAMETERS.crowd_size, 1), PARAMETERS.max_crowd_factor)

    def _compute_detection_interval_s(self, track: Track, *, is_isolated: bool) -> float:
        """Return the maximum time between two detector passes for `track`.

        Args:
            track: An active track.
            is_isolated: True if no other track is adjacent. Only then does `stability_count` extend the interval.
        """
        if _is_unverified(track):
            return 0.0
        detections = track.detections
        is_motionless = track.id is not None and track.motion.last_motion_time_s < detections.last_pass_time_s
        if is_motionless and track.is_lying:
            return PARAMETERS.lying_interval_s
        if is_motionless and detections.miss_count == 0:
            return PARAMETERS.stationary_interval_s
        extra_intervals = min(detections.stability_count, PARAMETERS.max_extra_intervals) if is_isolated else 0
        return self._base_interval_s * (1 + extra_intervals)

    def _schedule_periodic_searches(
        self,
        time_s: float,
        foreground: Foreground,
        active_tracks: list[Track],
        lost_tracks: list[Track],
        large_track_count: int,
    ) -> _SearchTargets:
        boxes = [track.box for track in active_tracks]
        expanded_boxes = [_add_margin(box) for box in boxes]
        adjacent_indices = find_covered_indices(expanded_boxes, min_coverage=0)
        due_tracks = []
        for index, track in enumerate(active_tracks):
            interval_s = self._compute_detection_interval_s(track, is_isolated=index not in adjacent_indices)
            if time_s - track.detections.last_pass_time_s >= interval_s:
                due_tracks.append(track)
        lost_boxes = self._schedule_lost_search(time_s, foreground, lost_tracks, boxes)
        if not self._is_motion_search_due(time_s):
            return _SearchTargets(due_tracks, lost_boxes, [], search_full_frame=False)
        motion_boxes = self._schedule_motion_search(time_s, foreground, expanded_boxes)
        search_full_frame = self._schedule_full_frame_search(time_s, large_track_count)
        return _SearchTargets(due_tracks, lost_boxes, motion_boxes, search_full_frame)

    def _schedule_lost_search(
        self, time_s: float, foreground: Foreground, lost_tracks: list[Track], active_boxes: list[Box]
    ) -> list[Box]:
        """Return the lost tracks' last boxes to search. A stationary person can reappear without causing motion."""
        if time_s - self._last_lost_search_time_s < PARAMETERS.lost_search_interval_s:
            return []
        self._last_lost_search_time_s = time_s
        last_seen_boxes = [track.detections.last_seen_box for track in lost_tracks]
        return [
            box
            for box in last_seen_boxes
            if foreground.compute_foreground_fraction(box) > PARAMETERS.lost_min_foreground_fraction
            and box.max_coverage(active_boxes) < PARAMETERS.lost_max_coverage
        ]

    def _is_motion_search_due(self, time_s: float) -> bool:
        backoff_count = self._empty_search_count // PARAMETERS.empty_searches_per_backoff
        interval_s = min(self._base_interval_s * (1 + backoff_count), PARAMETERS.max_motion_interval_s)
        return time_s - self._last_motion_search_time_s >= interval_s

    def _schedule_motion_search(self, time_s: float, foreground: Foreground, excluded_boxes: list[Box]) -> list[Box]:
        """Return the moving regions outside `excluded_boxes`. If there are none, reset the backoff."""
        motion_boxes = foreground.find_motion_outside(excluded_boxes)
        if motion_boxes:
            self._last_motion_search_time_s = time_s
        else:
            self._full_frame_interval_s = PARAMETERS.min_full_frame_interval_s
            self._empty_search_count = 0
        return motion_boxes

    def _schedule_full_frame_search(self, time_s: float, large_track_count: int) -> bool:
        """Return whether to search the full frame: in the first pass, and while motion remains unexplained."""
        is_busy = large_track_count > PARAMETERS.busy_track_count
        interval_s = PARAMETERS.busy_full_frame_interval_s if is_busy else self._full_frame_interval_s
        is_due = self._empty_search_count > 0 and time_s - self._last_full_frame_search_time_s >= interval_s
        is_first_pass = self._last_periodic_pass_time_s < 0
        if not (is_due or is_first_pass):
            return False
        self._last_full_frame_search_time_s = time_s
        self._full_frame_interval_s = min(2 * self._full_frame_interval_s, PARAMETERS.max_full_frame_interval_s)
        return True


def _is_unverified(track: Track) -> bool:
    """Return whether `track` has had no detector pass since its first detection. It is verified in the next frame."""
    return track.detections.hit_count == 1 and track.detections.miss_count == 0


def _add_margin(box: Box) -> Box:
    length = box.longer_side
    return box.expand_by(PARAMETERS.margin_x_lengths * length, PARAMETERS.margin_y_lengths * length)
