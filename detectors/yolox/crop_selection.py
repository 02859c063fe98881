"""Selects the image regions that YOLOX searches, and a scale for each at which its people are detected well."""

from dataclasses import dataclass

from detectors.base import DetectionRequest
from detectors.boxes import Box, unstack_boxes
from detectors.yolox.tiling import Crop, merge_crops


@dataclass(frozen=True, slots=True)
class CropSelectionParameters:
    """Parameters of `select_crops`. A length is the longer side of a person's box.

    Attributes:
        target_length_px: Length of a person in the network input.
        max_scale: Maximum magnification of a crop.
        detail_scale: Magnification of an uncertain person. A larger value does not help with small people.
        detail_length_px: Upper bound of the input length that `detail_scale` produces.
        large_detail_scale: Scale of a large uncertain person, used if it gives a larger input length.
        large_detail_length_px: Upper bound of the input length that `large_detail_scale` produces.
        margin_x_lengths: Horizontal margin around a person.
        margin_y_lengths: Vertical margin around a person.
        min_margin_x_px: Minimum horizontal margin. The network needs context to recognize a small person.
        min_margin_y_px: Minimum vertical margin.
        crowd_threshold: A scene is crowded if more tracks than this are at least `target_length_px` long.
        max_motion_crops: Maximum number of motion regions searched in one pass.
        crowd_min_motion_crops: Lower bound of that maximum in a crowded scene.
        crowd_tracks_per_motion_crop: In a crowded scene, one motion region is searched per this many tracks.
        min_motion_length_ratio: A motion region smaller than this fraction of the expected height is skipped.
        min_motion_height_mask_px: Lower bound of the height of a motion region, in pixels of the motion mask.
        min_length_to_motion_height: Lower bound of the assumed person length, relative to the region's height.
        max_length_to_motion_height: Upper bound of the same ratio.
        person_aspect: Width divided by length assumed for the person in a motion region.
        motion_padding_ratio: Padding on each side of a motion region, as a fraction of its missing width or height.
        full_frame_side_px: Longer side of the whole image in the network input.
        close_up_side_px: The same for a second, coarser search, which finds a person who fills the image.
    """

    target_length_px: int = 64
    max_scale: float = 3.0
    detail_scale: float = 1.3
    detail_length_px: int = 84
    large_detail_scale: float = 0.5
    large_detail_length_px: int = 112
    margin_x_lengths: float = 0.27
    margin_y_lengths: float = 0.2
    min_margin_x_px: int = 24
    min_margin_y_px: int = 18
    crowd_threshold: int = 3
    max_motion_crops: int = 12
    crowd_min_motion_crops: int = 3
    crowd_tracks_per_motion_crop: int = 3
    min_motion_length_ratio: float = 0.3
    min_motion_height_mask_px: int = 8
    min_length_to_motion_height: float = 0.6
    max_length_to_motion_height: float = 3.0
    person_aspect: float = 0.3
    motion_padding_ratio: float = 0.7
    full_frame_side_px: int = 416
    close_up_side_px: int = 160


PARAMETERS = CropSelectionParameters()


def select_crops(request: DetectionRequest) -> list[Crop]:
    """Return merged crops around the tracks and motion regions of `request`, and of the full frame if requested."""
    image_size = request.image.size
    track_boxes = unstack_boxes(request.track_boxes)
    # In a crowd near the camera some track is always uncertain, and most unexplained motion is limbs and shadows.
    large_track_count = sum(box.longer_side >= PARAMETERS.target_length_px for box in track_boxes)
    is_crowded = large_track_count > PARAMETERS.crowd_threshold
    crops = [
        _create_person_crop(box, box.longer_side, image_size, needs_detail=is_uncertain and not is_crowded)
        for box, is_uncertain in zip(track_boxes, request.is_uncertain.tolist(), strict=True)
    ]
    crops += _select_motion_crops(request, is_crowded)
    if not request.search_full_frame:
        return merge_crops(crops)
    full_frame = Box(0, 0, *image_size)
    crops.append(Crop(full_frame, PARAMETERS.full_frame_side_px / max(image_size)))
    # The close-up crop is not merged, because a merge keeps only the larger scale.
    return [*merge_crops(crops), Crop(full_frame, PARAMETERS.close_up_side_px / max(image_size))]


def compute_crop_scale(length_px: float, target_length_px: float = PARAMETERS.target_length_px) -> float:
    """Return the scale that resizes a person of `length_px` to `target_length_px`, limited to `max_scale`."""
    return min(target_length_px / length_px, PARAMETERS.max_scale)


def _select_motion_crops(request: DetectionRequest, is_crowded: bool) -> list[Crop]:
    """Return a crop for each of the largest motion regions."""
    max_crop_count = PARAMETERS.max_motion_crops
    if is_crowded:
        proportional_count = len(request.track_boxes) // PARAMETERS.crowd_tracks_per_motion_crop
        max_crop_count = max(PARAMETERS.crowd_min_motion_crops, proportional_count)
    motion_boxes = sorted(unstack_boxes(request.motion_boxes), key=lambda box: -box.area)
    crops = []
    for box in motion_boxes[:max_crop_count]:
        expected_height = request.height_estimator.estimate_height(box)
        if box.longer_side <= PARAMETERS.min_motion_length_ratio * (expected_height or 0):
            continue
        # A small region may be one limb and a large region may be a group, so the expected height is preferred.
        height = max(box.height, PARAMETERS.min_motion_height_mask_px * request.foreground.downscale_factor)
        length_px = max(expected_height or height, PARAMETERS.min_length_to_motion_height * height)
        length_px = min(length_px, PARAMETERS.max_length_to_motion_height * height)
        missing_width = max(PARAMETERS.person_aspect * length_px - box.width, 0)
        missing_height = max(length_px - box.height, 0)
        padding_ratio = PARAMETERS.motion_padding_ratio
        person_box = box.expand_by(padding_ratio * missing_width, padding_ratio * missing_height)
        crops.append(_create_person_crop(person_box, length_px, request.image.size, needs_detail=not is_crowded))
    return crops


def _create_person_crop(box: Box, length_px: float, image_size: tuple[int, int], *, needs_detail: bool) -> Crop:
    """Return a crop around `box`, for a person of `length_px`. `needs_detail` selects a larger scale."""
    target_length_px: float = PARAMETERS.target_length_px
    if needs_detail:
        target_length_px = max(
            min(PARAMETERS.detail_scale * length_px, PARAMETERS.detail_length_px),
            min(PARAMETERS.large_detail_scale * length_px, PARAMETERS.large_detail_length_px),
            target_length_px,
        )
    margin_x = max(PARAMETERS.margin_x_lengths * length_px, PARAMETERS.min_margin_x_px)
    margin_y = max(PARAMETERS.margin_y_lengths * length_px, PARAMETERS.min_margin_y_px)
    region = box.expand_by(margin_x, margin_y).clip_to(image_size)
    return Crop(region, compute_crop_scale(length_px, target_length_px))
