"""Uses appearance to resume lost tracks and to detect identity switches. No function here modifies a track."""

from dataclasses import dataclass
from math import log

from monitor.vision.tracking import appearance
from monitor.vision.tracking.appearance import AppearanceMetric
from monitor.vision.tracking.track import Track


@dataclass(frozen=True, slots=True)
class ReidentificationParameters:
    """Parameters of re-identification. A height is a track's `body_length`.

    Attributes:
        max_log_length_ratio: Maximum absolute log ratio of the body lengths of a new track and a missing track.
        base_gate_heights: Maximum distance between them, directly after the missing track was last seen.
        max_gate_heights: Upper bound of that distance.
        reversal_speed_heights_per_s: Tracks with opposite velocities above this speed are different people.
        mismatch_min_distance: A sample with a larger appearance distance from the track's mean is a mismatch.
        mismatch_min_sample_count: Mismatches are counted only when the track has more samples than this.
        mismatch_max_aspect: They are counted only for a box with a smaller width divided by height.
        mismatch_min_height_ratio: They are counted only above this ratio of box height to standing height.
        mismatch_max_height_ratio: They are counted only below this ratio.
        identity_change_mismatch_count: After this many consecutive mismatches, the track follows another person.
        swap_min_distance: A swap is considered only from this appearance distance between a sample and its own mean.
        swap_gate_heights: Maximum distance between two swapped tracks.
        swap_min_improvement: Minimum reduction of the total appearance distance by a swap.
    """

    max_log_length_ratio: float = 0.35
    base_gate_heights: float = 0.5
    max_gate_heights: float = 3.0
    reversal_speed_heights_per_s: float = 0.3
    mismatch_min_distance: float = 0.65
    mismatch_min_sample_count: int = 5
    mismatch_max_aspect: float = 0.7
    mismatch_min_height_ratio: float = 0.85
    mismatch_max_height_ratio: float = 1.15
    identity_change_mismatch_count: int = 3
    swap_min_distance: float = 0.45
    swap_gate_heights: float = 2.5
    swap_min_improvement: float = 0.15


PARAMETERS = ReidentificationParameters()


def reidentify_track(new_track: Track, tracks: list[Track], time_s: float, metric: AppearanceMetric) -> Track | None:
    """Return the lost or missed track in `tracks` that `new_track` most resembles and can continue, if any."""
    best_track = None
    best_distance = appearance.PARAMETERS.same_person_max_distance
    for track in tracks:
        is_missing = not track.is_active or track.detections.miss_count > 0
        if track.id is None or not is_missing or not _can_continue(new_track, track, time_s):
            continue
        distance = float(metric.compute_distance(new_track.appearance.mean_histogram, track.appearance.mean_histogram))
        if distance < best_distance:
            best_track = track
            best_distance = distance
    return best_track


def has_appearance_mismatch(track: Track, metric: AppearanceMetric) -> bool:
    """Return whether `track` is standing and its latest sample differs from its established mean appearance."""
    box = track.box
    if box.width >= PARAMETERS.mismatch_max_aspect * box.height:
        return False
    height_ratio = box.height / track.standing_height
    if not PARAMETERS.mismatch_min_height_ratio < height_ratio < PARAMETERS.mismatch_max_height_ratio:
        return False
    if track.appearance.sample_count <= PARAMETERS.mismatch_min_sample_count:
        return False
    distance = metric.compute_distance(track.appearance.latest_histogram, track.appearance.mean_histogram)
    return bool(distance > PARAMETERS.mismatch_min_distance)


def has_identity_changed(track: Track) -> bool:
    """Return whether `track` has had enough consecutive appearance mismatches to be following another person."""
    return track.appearance.mismatch_count >= PARAMETERS.identity_change_mismatch_count


def find_identity_swap(track: Track, tracks: list[Track], metric: AppearanceMetric) -> Track | None:
    """Return the nearby track that has exchanged people with `track`, so that each resembles the other's mean."""
    latest_histogram = track.appearance.latest_histogram
    mean_histogram = track.appearance.mean_histogram
    current_distance = float(metric.compute_distance(latest_histogram, mean_histogram))
    if current_distance < PARAMETERS.swap_min_distance:
        return None
    gate_px = PARAMETERS.swap_gate_heights * track.body_length
    position = track.last_seen_position
    best_track = None
    best_improvement = PARAMETERS.swap_min_improvement
    for other in tracks:
        if other is track or other.id is None or position.compute_distance(other.last_seen_position) > gate_px:
            continue
        other_appearance = other.appearance
        swapped_distance = float(metric.compute_distance(latest_histogram, other_appearance.mean_histogram))
        improvement = current_distance - swapped_distance
        if other.is_active:
            improvement += float(
                metric.compute_distance(other_appearance.latest_histogram, other_appearance.mean_histogram)
                - metric.compute_distance(other_appearance.latest_histogram, mean_histogram)
            )
        if swapped_distance < appearance.PARAMETERS.same_person_max_distance and improvement > best_improvement:
            best_track = other
            best_improvement = improvement
    return best_track


def _can_continue(new_track: Track, missing_track: Track, time_s: float) -> bool:
    """Return whether the size, start position and direction of `new_track` are consistent with `missing_track`."""
    body_length = missing_track.body_length
    if abs(log(new_track.body_length / body_length)) >= PARAMETERS.max_log_length_ratio:
        return False
    # The gate grows by one height per second.
    gate_heights = PARAMETERS.base_gate_heights + time_s - missing_track.detections.last_seen_time_s
    gate_px = body_length * min(gate_heights, PARAMETERS.max_gate_heights)
    if new_track.start_position.compute_distance(missing_track.last_seen_position) >= gate_px:
        return False
    # A person is assumed not to reverse direction while occluded.
    velocity_product = new_track.motion.smoothed_velocity.compute_dot_product(missing_track.motion.smoothed_velocity)
    return velocity_product > -((PARAMETERS.reversal_speed_heights_per_s * body_length) ** 2)
