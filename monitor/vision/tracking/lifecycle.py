"""Confirms, loses and removes tracks at the end of each frame."""

from collections.abc import Iterator
from dataclasses import dataclass

from detectors.boxes import find_overlapping_pairs
from monitor.video.frame import Frame
from monitor.vision.tracking.appearance import AppearanceMetric
from monitor.vision.tracking.reidentification import reidentify_track
from monitor.vision.tracking.track import Track
from monitor.vision.tracking.track_state import TrackEvent, TrackState


@dataclass(frozen=True, slots=True)
class LifecycleParameters:
    """Parameters of `TrackLifecycle`. A height is the track's `body_length`.

    Attributes:
        movement_timeout_s: A new track is removed if it does not move within this time.
        min_travel_heights: Distance from its start position after which sustained motion counts as movement.
        single_hit_min_confidence: A track with a higher confidence is confirmed without a second detection.
        lost_timeout_s: Time after its last detector pass for which a lost track can be re-identified.
        min_visible_fraction: A track with less of its box inside the image is lost.
        exit_min_visible_fraction: A leaving track with less of its box inside the image is removed.
        exit_min_width_ratio: A leaving track narrower than this fraction of its standing width is removed.
        exit_margin_px: A track can be leaving only within this distance of the left or right edge.
        walking_speed_heights_per_s: Minimum horizontal speed for leaving or entering.
        overlap_min_coverage: A track is overlapped if another covers more than this fraction of it.
        ambiguous_max_confidence: An overlapped track with a lower confidence is ambiguous.
        duplicate_iou: Two tracks with a larger intersection over union are duplicates.
        duplicate_coverage: So are two whose intersection exceeds this fraction of the smaller box.
        duplicate_min_confidence: A duplicate with a lower confidence is lost immediately.
        duplicate_timeout_s: After this time as a duplicate, `persistent_duplicate_min_confidence` applies instead.
        persistent_duplicate_min_confidence: See `duplicate_timeout_s`.
    """

    movement_timeout_s: float = 2.0
    min_travel_heights: float = 0.1
    single_hit_min_confidence: float = 0.65
    lost_timeout_s: float = 8.0
    min_visible_fraction: float = 0.4
    exit_min_visible_fraction: float = 0.5
    exit_min_width_ratio: float = 0.5
    exit_margin_px: int = 3
    walking_speed_heights_per_s: float = 0.3
    overlap_min_coverage: float = 0.05
    ambiguous_max_confidence: float = 0.35
    duplicate_iou: float = 0.55
    duplicate_coverage: float = 0.9
    duplicate_min_confidence: float = 0.25
    duplicate_timeout_s: float = 1.2
    persistent_duplicate_min_confidence: float = 0.5


PARAMETERS = LifecycleParameters()


class TrackLifecycle:
    """Applies the rules that confirm, lose and remove tracks.

    Args:
        track_ids: The source of unused track ids.
        metric: The appearance distance for re-identification.
        classifies_people: `Detector.classifies_people`. If False, confirmation requires more evidence.
    """

    def __init__(self, track_ids: Iterator[int], metric: AppearanceMetric, *, classifies_people: bool) -> None:
        self._track_ids = track_ids
        self._metric = metric
        self._classifies_people = classifies_people

    def update_tracks(self, tracks: list[Track], frame: Frame, elapsed_s: float) -> list[Track]:
        """Update the state of `tracks` for `frame`, which is `elapsed_s` after the last, and return those to retain."""
        active_tracks = [track for track in tracks if track.is_active]
        duplicate_tracks, overlapped_tracks = _find_overlaps(active_tracks)
        if len(active_tracks) > 1:
            for track in active_tracks:
                _update_duplicate_state(track, elapsed_s, is_duplicate=track in duplicate_tracks)
        retained_tracks = []
        for track in tracks:
            visible_fraction = track.box.clip_to(frame.size).area / track.box.area
            exit_direction = _compute_exit_direction(track, frame.size[0])
            if _has_left_image(track, visible_fraction, exit_direction):
                continue
            self._update_exit_direction(track, exit_direction)
            if visible_fraction < PARAMETERS.min_visible_fraction:
                track.apply_event(TrackEvent.DISAPPEARED)
            is_overlapped = track in overlapped_tracks
            track.is_ambiguous = is_overlapped and track.detections.confidence < PARAMETERS.ambiguous_max_confidence
            if track.id is None:
                self._update_unconfirmed_track(track, tracks, frame.time_s, is_overlapped=is_overlapped)
            if not _has_timed_out(track, frame.time_s):
                retained_tracks.append(track)
        # This is a separate step because confirming one track can reject a track earlier in the list.
        return [track for track in retained_tracks if track.state is not TrackState.REJECTED]

    def _update_exit_direction(self, track: Track, exit_direction: int) -> None:
        if exit_direction:
            track.exit_direction = exit_direction
        if track.id is None or not track.exit_direction:
            return
        outward_speed = track.exit_direction * track.motion.smoothed_velocity.x
        if outward_speed < -PARAMETERS.walking_speed_heights_per_s * track.body_length:
            track.reassign_id(next(self._track_ids))  # One person left as another entered.

    def _update_unconfirmed_track(
        self, track: Track, tracks: list[Track], time_s: float, *, is_overlapped: bool
    ) -> None:
        if self._is_moving(track, time_s, is_overlapped=is_overlapped):
            track.apply_event(TrackEvent.MOVED)
        if track.state is not TrackState.TENTATIVE:
            return
        is_confident = self._classifies_people and track.detections.confidence > PARAMETERS.single_hit_min_confidence
        if track.detections.hit_count > 1 or is_confident:
            self._confirm_track(track, tracks, time_s)

    def _is_moving(self, track: Track, time_s: float, *, is_overlapped: bool) -> bool:
        """Return whether the frame at `time_s` shows that an unconfirmed track is not a static object."""
        if track.motion.last_motion_time_s != time_s or time_s <= track.start_time_s:
            return False
        if self._classifies_people and not is_overlapped:
            return True
        travel_heights = track.box.center.compute_distance(track.start_position) / track.body_length
        return travel_heights > PARAMETERS.min_travel_heights and track.motion.has_sustained_motion

    def _confirm_track(self, track: Track, tracks: list[Track], time_s: float) -> None:
        previous_track = reidentify_track(track, tracks, time_s, self._metric)
        if previous_track is None:
            track.assign_id(next(self._track_ids))
        else:
            track.inherit_identity(previous_track)


def _find_overlaps(tracks: list[Track]) -> tuple[set[Track], set[Track]]:
    """Return the duplicate tracks and the overlapped tracks.

    Of two tracks on the same person, the duplicate is the one that the detector has missed, or else the newer one.
    """
    tracks = sorted(tracks, key=lambda track: (track.detections.miss_count > 0, track.start_time_s))
    boxes = [track.box for track in tracks]
    duplicate_tracks = set()
    overlapped_tracks = set()
    for first_index, second_index, intersection in find_overlapping_pairs(boxes):
        first_area = boxes[first_index].area
        second_area = boxes[second_index].area
        has_high_iou = intersection > PARAMETERS.duplicate_iou * (first_area + second_area - intersection)
        if has_high_iou or intersection > PARAMETERS.duplicate_coverage * min(first_area, second_area):
            duplicate_tracks.add(tracks[second_index])
        if intersection > PARAMETERS.overlap_min_coverage * first_area:
            overlapped_tracks.add(tracks[first_index])
        if intersection > PARAMETERS.overlap_min_coverage * second_area:
            overlapped_tracks.add(tracks[second_index])
    return duplicate_tracks, overlapped_tracks


def _update_duplicate_state(track: Track, elapsed_s: float, *, is_duplicate: bool) -> None:
    """Update `duplicate_duration_s`, and mark an upright duplicate with a low confidence as lost."""
    if is_duplicate:
        track.duplicate_duration_s += elapsed_s
    else:
        track.duplicate_duration_s = max(track.duplicate_duration_s - elapsed_s, 0.0)
    if track.duplicate_duration_s > PARAMETERS.duplicate_timeout_s:
        min_confidence = PARAMETERS.persistent_duplicate_min_confidence
    elif is_duplicate:
        min_confidence = PARAMETERS.duplicate_min_confidence
    else:
        return
    if track.detections.confidence < min_confidence and not track.is_lying:
        track.apply_event(TrackEvent.DISAPPEARED)


def _compute_exit_direction(track: Track, image_width: int) -> int:
    """Return -1 or 1 if `track` is walking out at the left or right edge, else 0."""
    velocity_x = track.motion.smoothed_velocity.x
    if velocity_x < 0:
        direction = -1
        is_at_edge = track.box.left < PARAMETERS.exit_margin_px
    else:
        direction = 1
        is_at_edge = track.box.right > image_width - PARAMETERS.exit_margin_px
    if is_at_edge and abs(velocity_x) > PARAMETERS.walking_speed_heights_per_s * track.body_length:
        return direction
    return 0


def _has_left_image(track: Track, visible_fraction: float, exit_direction: int) -> bool:
    """Return whether to remove `track` immediately. If it were retained as lost, the next person in would match it."""
    if visible_fraction == 0:
        return True
    return exit_direction != 0 and (
        visible_fraction < PARAMETERS.exit_min_visible_fraction
        or track.box.width < PARAMETERS.exit_min_width_ratio * track.standing_width
    )


def _has_timed_out(track: Track, time_s: float) -> bool:
    if track.state is TrackState.NEW:
        return time_s - track.start_time_s > PARAMETERS.movement_timeout_s
    if track.state is TrackState.LOST:
        return time_s - track.detections.last_pass_time_s > PARAMETERS.lost_timeout_s
    return False
