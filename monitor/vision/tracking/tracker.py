"""The tracker: optical flow moves each box from frame to frame, and intermittent detector passes correct it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from detectors.background_subtraction import BackgroundModel, Foreground
from detectors.base import Detections, Detector
from detectors.boxes import ZERO_VECTOR, Box, Vector, find_covered_indices, unstack_boxes
from detectors.height_estimator import HeightEstimator
from monitor.video.frame import Frame
from monitor.vision.motion_descriptor import ZERO_FLOW, compute_descriptor_region, compute_limb_flows
from monitor.vision.tracking.appearance import AppearanceMetric, compute_histograms
from monitor.vision.tracking.association import associate_detections
from monitor.vision.tracking.detection_scheduler import DetectionScheduler
from monitor.vision.tracking.foreground_fallback import (
    compute_fall_region,
    is_fall_candidate,
    recover_fallen_track,
    update_from_foreground,
)
from monitor.vision.tracking.lifecycle import TrackLifecycle
from monitor.vision.tracking.optical_flow import measure_displacements
from monitor.vision.tracking.reidentification import find_identity_swap, has_appearance_mismatch, has_identity_changed
from monitor.vision.tracking.track import Track
from monitor.vision.tracking.track_state import TrackEvent, TrackState


@dataclass(frozen=True, slots=True)
class TrackerParameters:
    """Parameters of `Tracker`.

    Attributes:
        max_track_count: No track is started while this many exist.
        new_track_min_confidence: Minimum confidence to start a track, and to retain an unconfirmed one after a miss.
        new_track_max_coverage: A detection starts no track if an active track covers a larger fraction of it.
        unconfirmed_max_miss_count: An unconfirmed track is rejected after more consecutive misses than this.
        min_motion_fraction: A box has motion if a larger fraction of it differs from the previous frame.
        min_foreground_fraction: A detection without motion is discarded unless a larger fraction is foreground.
        background_warmup_s: Initial time in which no detection is discarded, since the background contains people.
        idle_gap_s: Frames that were skipped for longer than this had no motion.
        truncation_margin_px: A detection closer than this to an image edge is truncated.
        occlusion_min_coverage: A detection is occluded if another covers more than this fraction of it.
        height_sample_min_confidence: Only tracks with a higher confidence update the height estimator.
        background_margin_lengths: Margin around a person that is excluded from background updates, relative to the
            longer side of the box.
    """

    max_track_count: int = 200
    new_track_min_confidence: float = 0.45
    new_track_max_coverage: float = 0.7
    unconfirmed_max_miss_count: int = 1
    min_motion_fraction: float = 0.015
    min_foreground_fraction: float = 0.06
    background_warmup_s: float = 2.0
    idle_gap_s: float = 0.7
    truncation_margin_px: int = 2
    occlusion_min_coverage: float = 0.15
    height_sample_min_confidence: float = 0.6
    background_margin_lengths: float = 0.08


PARAMETERS = TrackerParameters()


class Tracker:
    """Tracks people in one continuous sequence of frames of one size.

    Args:
        detector: The person detector.
        first_frame: The initial background. Pass it to `track_frame` as well.
        track_ids: The source of unused track ids. It is shared by successive trackers of one video source.
    """

    def __init__(self, detector: Detector, first_frame: Frame, track_ids: Iterator[int]) -> None:
        self._detector = detector
        self._track_ids = track_ids
        self._height_estimator = HeightEstimator(first_frame.size[1])
        self._scheduler = DetectionScheduler(detector.interval_s, self._height_estimator)
        self._background = create_background_model(first_frame)
        self._metric = AppearanceMetric()
        self._lifecycle = TrackLifecycle(track_ids, self._metric, classifies_people=detector.classifies_people)
        self._previous_frame = first_frame
        self._start_time_s = first_frame.time_s
        self._tracks: list[Track] = []

    def track_frame(self, frame: Frame) -> list[Track]:
        """Advance all tracks to `frame`, and return the confirmed ones. Later calls modify the returned tracks."""
        foreground = self._background.apply_frame(frame.downscaled_planes)
        displacements = self._predict_tracks(frame, foreground)
        self._run_detector(frame, foreground)
        fall_candidates = [track for track in self._tracks if is_fall_candidate(track, frame.time_s)]
        if int(frame.time_s) > int(self._previous_frame.time_s):  # Once per second.
            for track in fall_candidates:
                recover_fallen_track(track, foreground, self._get_other_boxes(track), frame.time_s)
        self._tracks = self._lifecycle.update_tracks(self._tracks, frame, frame.time_s - self._previous_frame.time_s)
        confirmed_tracks = [track for track in self._tracks if track.state is TrackState.CONFIRMED]
        self._update_limb_flows(frame, foreground, displacements)
        self._update_background(foreground, confirmed_tracks, fall_candidates, frame.time_s)
        self._previous_frame = frame
        return confirmed_tracks

    def _get_active_tracks(self) -> list[Track]:
        return [track for track in self._tracks if track.is_active]

    def _get_other_boxes(self, track: Track) -> list[Box]:
        return [other.box for other in self._tracks if other.state is TrackState.CONFIRMED and other is not track]

    def _predict_tracks(self, frame: Frame, foreground: Foreground) -> dict[Track, Vector]:
        """Move every track to `frame`, and return the displacements that were measured rather than extrapolated."""
        previous_frame = self._previous_frame
        elapsed_s = frame.time_s - previous_frame.time_s
        active_tracks = self._get_active_tracks()
        moving_tracks = []
        displacements = {}
        for track in active_tracks:
            if _has_motion(foreground, track.box):
                moving_tracks.append(track)
            else:
                displacements[track] = ZERO_VECTOR
        active_boxes = [track.box for track in active_tracks]
        displacements |= measure_displacements(previous_frame, frame, moving_tracks, active_boxes, foreground)
        displacements = {
            track: displacement
            for track, displacement in displacements.items()
            if track.is_plausible_displacement(displacement, elapsed_s)
        }
        follows_idle_gap = elapsed_s > PARAMETERS.idle_gap_s and frame.index > previous_frame.index + 1
        for track in moving_tracks:
            track.motion.record_motion(frame.time_s, previous_frame.time_s, follows_idle_gap=follows_idle_gap)
        for track in self._tracks:
            if track in displacements:
                track.apply_displacement(displacements[track], elapsed_s)
            else:
                track.translate_box(track.motion.smoothed_velocity * elapsed_s)
        return displacements

    def _run_detector(self, frame: Frame, foreground: Foreground) -> None:
        """Run a detector pass if one is due, and update the tracks with its result."""
        lost_tracks = [track for track in self._tracks if not track.is_active]
        detector_pass = self._scheduler.schedule_pass(frame, foreground, self._get_active_tracks(), lost_tracks)
        if detector_pass is None:
            return
        detections = self._detector.detect(detector_pass.request)
        boxes, confidences = self._remove_background_detections(detections, foreground, frame.time_s)
        histograms = compute_histograms(frame, foreground, boxes)
        matches = associate_detections(self._tracks, boxes, confidences, histograms, frame, self._metric)
        self._update_matched_tracks(matches, boxes, confidences, histograms, frame)
        for track in detector_pass.due_tracks:
            if track not in matches:
                self._handle_miss(track, foreground, frame.time_s)
        new_track_indices = self._select_new_detections(boxes, confidences, set(matches.values()))
        for index in new_track_indices:
            track = Track(boxes[index], histograms[index], confidences[index], frame.time_s)
            track.update_feet_truncation(boxes[index], frame.size[1])
            self._tracks.append(track)
        self._scheduler.record_result(detector_pass.request, has_started_track=bool(new_track_indices))

    def _remove_background_detections(
        self, detections: Detections, foreground: Foreground, time_s: float
    ) -> tuple[list[Box], list[float]]:
        """Return the boxes and confidences, without static background objects such as a coat or a post."""
        boxes = unstack_boxes(detections.boxes)
        confidences: list[float] = detections.confidences.tolist()
        if time_s - self._start_time_s <= PARAMETERS.background_warmup_s:
            return boxes, confidences
        is_foreground = [
            foreground.compute_foreground_fraction(box) > PARAMETERS.min_foreground_fraction
            or _has_motion(foreground, box)
            for box in boxes
        ]
        return list(compress(boxes, is_foreground)), list(compress(confidences, is_foreground))

    def _update_matched_tracks(
        self,
        matches: dict[Track, int],
        boxes: list[Box],
        confidences: list[float],
        histograms: np.ndarray,
        frame: Frame,
    ) -> None:
        occluded_indices = find_covered_indices(boxes, PARAMETERS.occlusion_min_coverage)
        unoccluded_histograms = {}
        for track, index in matches.items():
            is_truncated = _is_truncated(boxes[index], frame.size)
            track.apply_detection(boxes[index], confidences[index], frame.time_s, is_truncated=is_truncated)
            track.update_feet_truncation(boxes[index], frame.size[1])
            if index not in occluded_indices and not is_truncated:
                unoccluded_histograms[track] = histograms[index]
        self._add_appearance_samples(unoccluded_histograms)
        for track in unoccluded_histograms:
            if track.id is not None:
                self._correct_identity(track)

    def _add_appearance_samples(self, histograms: dict[Track, np.ndarray]) -> None:
        """Update the appearance and height models from detections that are neither occluded nor truncated."""
        tracks = list(histograms)
        if len(tracks) > 1:
            self._metric.add_negative_pair(tracks[0].appearance.mean_histogram, histograms[tracks[-1]])
        for track, histogram in histograms.items():
            track.appearance.add_sample(histogram)
            is_confident = track.detections.confidence > PARAMETERS.height_sample_min_confidence
            if track.id is not None and is_confident and not track.is_lying:
                self._height_estimator.add_sample(track.id, track.box)

    def _correct_identity(self, track: Track) -> None:
        """Swap or replace the id of `track` if its latest appearance sample shows that it follows another person."""
        swapped_track = find_identity_swap(track, self._tracks, self._metric)
        if swapped_track is not None:
            track.swap_identity(swapped_track)
            return
        track.appearance.update_mismatch_count(is_mismatch=has_appearance_mismatch(track, self._metric))
        if has_identity_changed(track):
            track.reassign_id(next(self._track_ids))

    def _handle_miss(self, track: Track, foreground: Foreground, time_s: float) -> None:
        detections = track.detections
        detections.record_miss(time_s)
        if track.id is not None:
            update_from_foreground(track, foreground, self._get_other_boxes(track), time_s)
        elif (
            detections.miss_count > PARAMETERS.unconfirmed_max_miss_count
            or detections.confidence < PARAMETERS.new_track_min_confidence
        ):
            track.apply_event(TrackEvent.DISAPPEARED)

    def _select_new_detections(
        self, boxes: list[Box], confidences: list[float], matched_indices: set[int]
    ) -> list[int]:
        """Return the indices of the detections that start a track."""
        active_boxes = [track.box for track in self._get_active_tracks()]
        indices = [
            index
            for index, confidence in enumerate(confidences)
            if confidence >= PARAMETERS.new_track_min_confidence
            and index not in matched_indices
            and boxes[index].max_coverage(active_boxes) <= PARAMETERS.new_track_max_coverage
        ]
        return indices[: PARAMETERS.max_track_count - len(self._tracks)]

    def _update_limb_flows(self, frame: Frame, foreground: Foreground, displacements: dict[Track, Vector]) -> None:
        """Append the limb flow in `frame` to each track with a reliable displacement, and clear that of the others."""
        # The limbs in an ambiguous box may be another person's. Small tracks are ambiguous too often to be excluded.
        flows = {
            track: ZERO_FLOW
            for track in displacements
            if track.is_active and not (track.is_ambiguous and track.is_large)
        }
        moving_tracks = [track for track in flows if track.motion.last_motion_time_s == frame.time_s]
        if moving_tracks:
            regions = [compute_descriptor_region(track.box, track.body_length) for track in moving_tracks]
            moving_displacements = [displacements[track] for track in moving_tracks]
            moving_flows = compute_limb_flows(self._previous_frame, frame, regions, moving_displacements, foreground)
            flows.update(zip(moving_tracks, moving_flows, strict=True))
        for track in self._tracks:
            if track in flows:
                track.limb_flows.appendleft(flows[track])
            else:
                track.limb_flows.clear()

    def _update_background(
        self, foreground: Foreground, confirmed_tracks: list[Track], fall_candidates: list[Track], time_s: float
    ) -> None:
        """Update the background, except where a person is or may be."""
        # These are generators because the background model skips most frames without reading them.
        person_boxes = chain(
            (track.box for track in confirmed_tracks),
            (track.detections.last_seen_box for track in self._tracks if not track.is_active and track.is_stationary),
            map(compute_fall_region, fall_candidates),
        )
        self._background.update_background(foreground, map(_add_background_margin, person_boxes), time_s)


def create_background_model(frame: Frame) -> BackgroundModel:
    """Create a background model whose initial background is `frame`."""
    return BackgroundModel(frame.downscaled_planes, 1 << frame.downscale_level, frame.time_s)


def _has_motion(foreground: Foreground, box: Box) -> bool:
    return foreground.compute_motion_fraction(box) > PARAMETERS.min_motion_fraction


def _is_truncated(box: Box, image_size: tuple[int, int]) -> bool:
    width, height = image_size
    return min(box.left, box.top, width - box.right, height - box.bottom) < PARAMETERS.truncation_margin_px


def _add_background_margin(box: Box) -> Box:
    margin = PARAMETERS.background_margin_lengths * box.longer_side
    return box.expand_by(margin, margin)
