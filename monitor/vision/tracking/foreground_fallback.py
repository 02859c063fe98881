"""Continues tracks from the foreground mask when the detector misses them, as it does with people who lie down."""

from dataclasses import dataclass
from functools import reduce

from detectors.background_subtraction import Foreground
from detectors.boxes import Box, Vector
from monitor.vision.tracking.track import Track
from monitor.vision.tracking.track_state import TrackEvent


@dataclass(frozen=True, slots=True)
class ForegroundFallbackParameters:
    """Parameters of `update_from_foreground`. A length is the track's `body_length`, a height its `standing_height`.

    Attributes:
        isolated_timeout_s: Time after the first miss for which an upright track with its own blob stays active.
        occluded_timeout_s: The same for an upright track without its own blob.
        lying_timeout_s: Time without a detection or motion for which a lying track stays active.
        min_foreground_fraction: The person is present if the foreground fills more than this fraction of the box.
        max_other_coverage: A track has no blob of its own if another track covers more than this fraction of it, or
            if the blob covers this fraction of another track.
        search_margin_x_lengths: Horizontal margin of the region that is searched for the blob.
        search_margin_y_lengths: Vertical margin of that region.
        min_blob_lengths: A blob whose longer side is smaller is ignored.
        max_blob_lengths: An upright track does not follow a blob whose longer side is larger.
        fragment_min_coverage: Other blobs with more than this fraction inside the track's box are merged with it.
        trim_min_width_heights: A blob with a wider row is a horizontal body, and its narrow top rows are removed.
        trim_row_width_ratio: A row is narrow up to this fraction of the widest row.
        min_height_mask_px: Minimum standing height, in mask pixels, at which the shape of a blob is reliable.
        fallen_max_height_ratio: The blob of a fallen person is lower than this fraction of the standing height.
        fallen_min_width_ratio: It is wider than this fraction of the standing width.
        fallen_min_length_heights: Its longer side is larger than this.
        fallen_max_length_heights: Its longer side is smaller than this.
        fallen_min_area_square_heights: Its foreground area is larger than this.
        fallen_box_gain: Weight of that blob in the corrected box.
    """

    isolated_timeout_s: float = 2.5
    occluded_timeout_s: float = 0.5
    lying_timeout_s: float = 600.0
    min_foreground_fraction: float = 0.2
    max_other_coverage: float = 0.3
    search_margin_x_lengths: float = 1.5
    search_margin_y_lengths: float = 0.6
    min_blob_lengths: float = 0.15
    max_blob_lengths: float = 1.5
    fragment_min_coverage: float = 0.8
    trim_min_width_heights: float = 0.55
    trim_row_width_ratio: float = 0.4
    min_height_mask_px: int = 22
    fallen_max_height_ratio: float = 0.75
    fallen_min_width_ratio: float = 0.9
    fallen_min_length_heights: float = 0.4
    fallen_max_length_heights: float = 1.8
    fallen_min_area_square_heights: float = 0.075
    fallen_box_gain: float = 0.7


@dataclass(frozen=True, slots=True)
class FallRecoveryParameters:
    """Parameters of `recover_fallen_track`. A length is the track's `body_length`, a height its `standing_height`.

    Attributes:
        search_duration_s: Time after the last reliable detection for which a fall is considered.
        region_margin_x_heights: Extent of the fall region to each side of the last reliable box.
        region_above_heights: Extent of the fall region above the bottom of that box.
        region_below_heights: Extent of the fall region below the bottom of that box.
        region_min_foreground_fraction: A fall region with less foreground is not searched.
        search_margin_lengths: Margin around the fall region in which blobs are extracted.
        min_width_heights: Minimum width of the blob of a lying person.
        max_width_heights: Maximum width of that blob.
        min_thickness_heights: Minimum height of that blob.
        max_thickness_heights: Maximum height of that blob.
        min_region_coverage: Minimum fraction of its box inside the fall region.
        max_motion_fraction: Maximum fraction of its box that moves.
        min_foreground_fraction: Minimum fraction of its box that is foreground.
    """

    search_duration_s: float = 4.0
    region_margin_x_heights: float = 1.1
    region_above_heights: float = 0.45
    region_below_heights: float = 0.15
    region_min_foreground_fraction: float = 0.06
    search_margin_lengths: float = 0.3
    min_width_heights: float = 0.7
    max_width_heights: float = 1.25
    min_thickness_heights: float = 0.12
    max_thickness_heights: float = 0.4
    min_region_coverage: float = 0.8
    max_motion_fraction: float = 0.1
    min_foreground_fraction: float = 0.5


PARAMETERS = ForegroundFallbackParameters()
RECOVERY_PARAMETERS = FallRecoveryParameters()


def update_from_foreground(track: Track, foreground: Foreground, other_boxes: list[Box], time_s: float) -> None:
    """Fit a confirmed track that the detector has missed to its foreground blob, or mark it lost.

    Args:
        track: The track to update.
        foreground: The foreground of the current frame.
        other_boxes: The boxes of all other confirmed tracks.
        time_s: The timestamp of the current frame.
    """
    box = track.box
    blob = _find_exclusive_blob(track, foreground, other_boxes)
    is_present = foreground.compute_foreground_fraction(box) > PARAMETERS.min_foreground_fraction
    if blob is not None and _is_fallen_person(track, blob, foreground):
        gain = PARAMETERS.fallen_box_gain
        track.box = Box(*(edge + gain * (blob_edge - edge) for edge, blob_edge in zip(box, blob, strict=True)))
        is_lost = _has_lying_timeout_expired(track, time_s)
    elif is_present and track.is_lying and box.width > PARAMETERS.fallen_min_width_ratio * track.standing_width:
        is_lost = _has_lying_timeout_expired(track, time_s)
    else:
        if blob is not None and blob.longer_side < PARAMETERS.max_blob_lengths * track.body_length:
            track.translate_box(_compute_displacement_into(box, blob))
        timeout_s = PARAMETERS.occluded_timeout_s if blob is None else PARAMETERS.isolated_timeout_s
        is_lost = not is_present or time_s - track.detections.first_miss_time_s > timeout_s
    if is_lost:
        track.apply_event(TrackEvent.DISAPPEARED)


def is_fall_candidate(track: Track, time_s: float) -> bool:
    """Return whether `track` is an upright person who recently became lost or ambiguous, and so may have fallen."""
    return (
        track.id is not None
        and (track.is_ambiguous or not track.is_active)
        and not track.is_lying
        and time_s - track.detections.last_reliable_time_s < RECOVERY_PARAMETERS.search_duration_s
    )


def compute_fall_region(track: Track) -> Box:
    """Return the region in which the person would lie after a fall at the last reliable detection."""
    left, _, right, bottom = track.detections.last_reliable_box
    height = track.standing_height
    return Box(
        left - RECOVERY_PARAMETERS.region_margin_x_heights * height,
        bottom - RECOVERY_PARAMETERS.region_above_heights * height,
        right + RECOVERY_PARAMETERS.region_margin_x_heights * height,
        bottom + RECOVERY_PARAMETERS.region_below_heights * height,
    )


def recover_fallen_track(track: Track, foreground: Foreground, other_boxes: list[Box], time_s: float) -> None:
    """Move `track` to a static, horizontal blob in its fall region, if there is one.

    When a person falls as another passes, the track follows the other person's blob and is then lost.
    The arguments are those of `update_from_foreground`.
    """
    parameters = RECOVERY_PARAMETERS
    height = track.standing_height
    if height < PARAMETERS.min_height_mask_px * foreground.downscale_factor:
        return
    fall_region = compute_fall_region(track)
    if foreground.compute_foreground_fraction(fall_region) < parameters.region_min_foreground_fraction:
        return

    def is_lying_person(blob: Box) -> bool:
        return (
            parameters.min_width_heights < blob.width / height < parameters.max_width_heights
            and parameters.min_thickness_heights < blob.height / height < parameters.max_thickness_heights
            and blob.max_coverage([fall_region]) > parameters.min_region_coverage
            and blob.max_coverage(other_boxes) == 0
            and foreground.compute_motion_fraction(blob) < parameters.max_motion_fraction
            and foreground.compute_foreground_fraction(blob) > parameters.min_foreground_fraction
        )

    margin = parameters.search_margin_lengths * track.body_length
    blobs = foreground.find_blobs(fall_region.expand_by(margin, margin), is_lying_person)
    if blobs:
        track.recover_at(blobs[-1], time_s)


def _has_lying_timeout_expired(track: Track, time_s: float) -> bool:
    last_activity_time_s = max(track.detections.last_seen_time_s, track.motion.last_motion_time_s)
    return time_s - last_activity_time_s > PARAMETERS.lying_timeout_s


def _compute_displacement_into(box: Box, blob: Box) -> Vector:
    """Return the shortest displacement that puts `box` inside `blob`, or centers it on a smaller `blob`."""
    allowed_centers = blob.expand_by(-min(box.width, blob.width) / 2, -min(box.height, blob.height) / 2)
    center = box.center
    target_x = min(max(center.x, allowed_centers.left), allowed_centers.right)
    target_y = min(max(center.y, allowed_centers.top), allowed_centers.bottom)
    return Vector(target_x, target_y) - center


def _find_exclusive_blob(track: Track, foreground: Foreground, other_boxes: list[Box]) -> Box | None:
    """Return the blob of `track`, unless it is shared with one of `other_boxes`."""
    max_coverage = PARAMETERS.max_other_coverage
    if track.box.max_coverage(other_boxes) > max_coverage:
        return None
    blob = _find_blob(track, foreground)
    if blob is None or any(box.intersection_area(blob) >= max_coverage * box.area for box in other_boxes):
        return None
    return blob


def _find_blob(track: Track, foreground: Foreground) -> Box | None:
    """Return the blob that overlaps the track's box most, merged with the other blobs inside that box."""
    box = track.box
    length = track.body_length
    mask_pixel_size = foreground.downscale_factor
    min_side = PARAMETERS.min_blob_lengths * length
    blobs = foreground.find_blobs(
        box.expand_by(PARAMETERS.search_margin_x_lengths * length, PARAMETERS.search_margin_y_lengths * length),
        lambda blob: blob.longer_side + mask_pixel_size >= min_side and box.intersection_area(blob) > 0,
    )
    if not blobs:
        return None
    fragments = [blob for blob in blobs if blob.max_coverage([box]) > PARAMETERS.fragment_min_coverage]
    merged_blob = reduce(Box.enclosing_box, fragments, max(blobs, key=box.intersection_area))
    # A narrow part above a horizontal body is a raised limb or an error in the background model.
    row_widths = foreground.mask[foreground.get_mask_slices(merged_blob)].sum(axis=1) * mask_pixel_size
    max_row_width = row_widths.max()
    if max_row_width > PARAMETERS.trim_min_width_heights * track.standing_height:
        narrow_row_count = int((row_widths > PARAMETERS.trim_row_width_ratio * max_row_width).argmax())
        return merged_blob._replace(top=merged_blob.top + mask_pixel_size * narrow_row_count)
    return merged_blob


def _is_fallen_person(track: Track, blob: Box, foreground: Foreground) -> bool:
    """Return whether `blob` is lower than the standing person, no narrower, and too large to be a shadow."""
    height = track.standing_height
    has_fallen_shape = (
        height > PARAMETERS.min_height_mask_px * foreground.downscale_factor
        and blob.height < PARAMETERS.fallen_max_height_ratio * height
        and blob.width > PARAMETERS.fallen_min_width_ratio * track.standing_width
        and PARAMETERS.fallen_min_length_heights < blob.longer_side / height < PARAMETERS.fallen_max_length_heights
    )
    if not has_fallen_shape:
        return False
    foreground_area = foreground.compute_foreground_fraction(blob) * blob.area
    return foreground_area / height**2 > PARAMETERS.fallen_min_area_square_heights
