"""A detector without weights: it reports each foreground blob of plausible shape as a person."""

from dataclasses import dataclass

import cv2
import numpy as np

from detectors.background_subtraction import Foreground
from detectors.base import DetectionRequest, Detections
from detectors.boxes import Box, Vector, stack_boxes, unstack_boxes


@dataclass(frozen=True, slots=True)
class MotionDetectorParameters:
    """Parameters for classifying blobs. An aspect is a width divided by a height.

    Attributes:
        high_confidence: Confidence of a blob that has the shape of a whole person.
        low_confidence: Confidence of any other detection. It can continue a track but cannot start one.
        min_track_coverage: Fraction of a track's box that must lie in a blob for the track to be assigned to it.
        min_height_mask_px: Minimum height of a person, in pixels of the foreground mask.
        min_aspect: Minimum aspect of a whole person.
        max_aspect: Maximum aspect of a whole person.
        min_height_ratio: Minimum height of a whole person, relative to the expected height and to adjacent tracks.
        adjacency_margin_heights: A track is adjacent to a blob within this distance, in track heights.
        single_person_max_aspect: A wider blob may contain several people.
        single_person_max_height_ratio: So may a taller one, relative to the expected height and to its tracks.
    """

    high_confidence: float = 0.9
    low_confidence: float = 0.3
    min_track_coverage: float = 0.3
    min_height_mask_px: int = 10
    min_aspect: float = 0.15
    max_aspect: float = 0.95
    min_height_ratio: float = 0.55
    adjacency_margin_heights: float = 0.3
    single_person_max_aspect: float = 0.55
    single_person_max_height_ratio: float = 1.12


@dataclass(frozen=True, slots=True)
class FragmentMergeParameters:
    """Parameters for merging vertically aligned fragments of one person.

    Attributes:
        max_blob_count: Only this many of the largest blobs are processed.
        min_horizontal_overlap: Minimum overlap of two fragments, as a fraction of the narrower one.
        max_vertical_gap: Maximum gap between two fragments, as a fraction of their merged height.
        min_track_coverage: A track constrains the merge if this fraction of its box lies in the merged box.
        min_track_height_ratio: Minimum height of each such track, relative to the merged height.
        max_height_to_width: Maximum elongation of the merged box if no track constrains it.
    """

    max_blob_count: int = 100
    min_horizontal_overlap: float = 0.5
    max_vertical_gap: float = 0.3
    min_track_coverage: float = 0.4
    min_track_height_ratio: float = 0.8
    max_height_to_width: float = 4.5


@dataclass(frozen=True, slots=True)
class GroupSplitParameters:
    """Parameters for splitting a blob that contains several people. Ratios are relative to a track's box.

    Attributes:
        min_height_ratio: A blob with one track is tested for a second person only above this height ratio.
        max_height_ratio: It is tested only below this height ratio.
        max_height_growth: A larger height ratio indicates a second person.
        max_width_growth: A larger width ratio indicates a second person, if `min_width_heights` is also exceeded.
        min_width_heights: Blob width, in track heights.
        person_aspect: Width divided by height assumed for an upright person in a group.
        edge_snap_heights: The outermost person is moved to the edge of the blob if within this distance of it.
        max_group_size: A blob with this many tracks is not searched for an untracked person.
        erase_margin_x_heights: Horizontal margin erased around each track before that search.
        erase_margin_y_heights: Vertical margin erased around each track before that search.
        untracked_min_height_ratio: Minimum height of an untracked person, relative to the tallest track in the blob.
    """

    min_height_ratio: float = 0.9
    max_height_ratio: float = 2.1
    max_height_growth: float = 1.25
    max_width_growth: float = 1.5
    min_width_heights: float = 0.85
    person_aspect: float = 0.38
    edge_snap_heights: float = 0.2
    max_group_size: int = 3
    erase_margin_x_heights: float = 0.06
    erase_margin_y_heights: float = 0.02
    untracked_min_height_ratio: float = 0.75


PARAMETERS = MotionDetectorParameters()
MERGE_PARAMETERS = FragmentMergeParameters()
SPLIT_PARAMETERS = GroupSplitParameters()


class MotionDetector:
    """Detects people by background subtraction. It implements `Detector`."""

    interval_s = 0.0
    classifies_people = False

    def detect(self, request: DetectionRequest) -> Detections:
        """Return the people in the whole image. The request's track boxes guide how blobs are merged and split."""
        track_boxes = unstack_boxes(request.track_boxes)
        fragments = request.foreground.find_blobs(Box(0, 0, *request.image.size), lambda blob: True)
        blobs = _merge_fragments(fragments, track_boxes)
        detections: list[tuple[Box, float]] = []
        for blob, member_boxes in zip(blobs, _assign_tracks_to_blobs(blobs, track_boxes), strict=True):
            if _is_group(blob, member_boxes, request):
                detections += _detect_in_group(blob, member_boxes, track_boxes, request)
            elif _is_whole_person(blob, track_boxes, request):
                detections.append((blob, PARAMETERS.high_confidence))
            elif member_boxes:
                detections.append((blob, PARAMETERS.low_confidence))
        boxes = stack_boxes(box for box, _ in detections)
        return Detections(boxes, np.array([confidence for _, confidence in detections]))


def _merge_fragments(fragments: list[Box], track_boxes: list[Box]) -> list[Box]:
    """Merge vertically aligned blobs. Clothing of the background's color splits a person into fragments."""
    blobs: list[Box] = []
    for fragment in sorted(fragments, key=lambda box: -box.area)[: MERGE_PARAMETERS.max_blob_count]:
        for index, blob in enumerate(blobs):
            if blob.left < fragment.right and fragment.left < blob.right and _can_merge(fragment, blob, track_boxes):
                blobs[index] = fragment.enclosing_box(blob)
                break
        else:
            blobs.append(fragment)
    return blobs


def _can_merge(fragment: Box, blob: Box, track_boxes: list[Box]) -> bool:
    parameters = MERGE_PARAMETERS
    merged = fragment.enclosing_box(blob)
    horizontal_overlap = fragment.width + blob.width - merged.width
    if horizontal_overlap <= parameters.min_horizontal_overlap * min(fragment.width, blob.width):
        return False
    vertical_gap = merged.height - fragment.height - blob.height
    if vertical_gap >= parameters.max_vertical_gap * merged.height:
        return False
    track_heights = [
        box.height for box in track_boxes if box.intersection_area(merged) > parameters.min_track_coverage * box.area
    ]
    if track_heights:
        return min(track_heights) > parameters.min_track_height_ratio * merged.height
    return merged.height < parameters.max_height_to_width * merged.width


def _assign_tracks_to_blobs(blobs: list[Box], track_boxes: list[Box]) -> list[list[Box]]:
    """Return, for each blob, the track boxes that overlap it more than any other blob."""
    member_boxes: list[list[Box]] = [[] for _ in blobs]
    for box in track_boxes:
        intersections = list(map(box.intersection_area, blobs))
        max_intersection = max(intersections, default=0)
        if max_intersection > PARAMETERS.min_track_coverage * box.area:
            member_boxes[intersections.index(max_intersection)].append(box)
    return member_boxes


def _is_whole_person(blob: Box, track_boxes: list[Box], request: DetectionRequest) -> bool:
    """Return whether `blob` can be an upright person, rather than a fragment or a person truncated at the side."""
    height = blob.height
    mask_pixel_size = request.foreground.downscale_factor
    image_width, _ = request.image.size
    if blob.left <= mask_pixel_size or blob.right >= image_width - 2 * mask_pixel_size:
        return False
    if height < PARAMETERS.min_height_mask_px * mask_pixel_size:
        return False
    if not PARAMETERS.min_aspect < blob.width / height < PARAMETERS.max_aspect:
        return False
    if height < PARAMETERS.min_height_ratio * (request.height_estimator.estimate_height(blob) or 0):
        return False
    adjacent_heights = []
    for box in track_boxes:
        margin = PARAMETERS.adjacency_margin_heights * box.height
        if blob.intersection_area(box.expand_by(margin, margin)):
            adjacent_heights.append(box.height)
    return height >= PARAMETERS.min_height_ratio * min(adjacent_heights, default=0)


def _is_group(blob: Box, member_boxes: list[Box], request: DetectionRequest) -> bool:
    """Return whether `blob`, which contains the tracks `member_boxes`, contains more than one person."""
    if not member_boxes or (len(member_boxes) == 1 and not _exceeds_track_size(blob, member_boxes[0])):
        return False
    if blob.width >= PARAMETERS.single_person_max_aspect * blob.height:
        return True
    expected_height = request.height_estimator.estimate_height(blob) or 0.0
    max_height = max(expected_height, *(box.height for box in member_boxes))
    return blob.height >= PARAMETERS.single_person_max_height_ratio * max_height


def _exceeds_track_size(blob: Box, track_box: Box) -> bool:
    """Return whether `blob` is larger than its only track can become in one frame, so that a second person is in it."""
    parameters = SPLIT_PARAMETERS
    if track_box.width > track_box.height:
        return False
    if not parameters.min_height_ratio < blob.height / track_box.height < parameters.max_height_ratio:
        return False
    max_width = max(parameters.max_width_growth * track_box.width, parameters.min_width_heights * track_box.height)
    return blob.height > parameters.max_height_growth * track_box.height or blob.width > max_width


def _detect_in_group(
    blob: Box, member_boxes: list[Box], track_boxes: list[Box], request: DetectionRequest
) -> list[tuple[Box, float]]:
    """Return (box, confidence) for each track in `blob`, and for at most one untracked person."""
    split_boxes = _split_blob(blob, member_boxes)
    detections = [(box, PARAMETERS.low_confidence) for box in split_boxes]
    if len(member_boxes) < SPLIT_PARAMETERS.max_group_size:
        untracked_box = _find_untracked_person(request.foreground, blob, split_boxes)
        if untracked_box is not None and _is_whole_person(untracked_box, track_boxes, request):
            detections.append((untracked_box, PARAMETERS.high_confidence))
    return detections


def _split_blob(blob: Box, member_boxes: list[Box]) -> list[Box]:
    """Position boxes of the tracks' sizes inside `blob`, with the outermost box on each side touching that side."""
    widths = []
    for box in member_boxes:
        width = SPLIT_PARAMETERS.person_aspect * box.height if box.width < box.height else box.width
        widths.append(min(width, blob.width))
    heights = [min(box.height, blob.height) for box in member_boxes]
    centers = [box.center for box in member_boxes]
    lefts = _position_intervals([center.x for center in centers], widths, heights, blob.left, blob.right)
    tops = _position_intervals([center.y for center in centers], heights, heights, blob.top, blob.bottom)
    return [
        Box(left, top, left + width, top + height)
        for left, top, width, height in zip(lefts, tops, widths, heights, strict=True)
    ]


def _position_intervals(
    centers: list[float], lengths: list[float], heights: list[float], lower_bound: float, upper_bound: float
) -> list[float]:
    """Return the start of each box along one axis. `heights` scales the distance for snapping to a bound."""
    starts = [
        min(max(center - length / 2, lower_bound), upper_bound - length)
        for center, length in zip(centers, lengths, strict=True)
    ]
    ends = [start + length for start, length in zip(starts, lengths, strict=True)]
    first_index = starts.index(min(starts))
    last_index = ends.index(max(ends))
    if first_index != last_index:
        if starts[first_index] - lower_bound < SPLIT_PARAMETERS.edge_snap_heights * heights[first_index]:
            starts[first_index] = lower_bound
        if upper_bound - ends[last_index] < SPLIT_PARAMETERS.edge_snap_heights * heights[last_index]:
            starts[last_index] = upper_bound - lengths[last_index]
    return starts


def _find_untracked_person(foreground: Foreground, blob: Box, tracked_boxes: list[Box]) -> Box | None:
    """Return the largest part of `blob` outside `tracked_boxes`, if it is nearly as tall as they are."""
    parameters = SPLIT_PARAMETERS
    remaining_mask = foreground.mask[foreground.get_mask_slices(blob)].copy()
    blob_origin = Vector(blob.left, blob.top)
    for box in tracked_boxes:
        margin_x = parameters.erase_margin_x_heights * box.height
        margin_y = parameters.erase_margin_y_heights * box.height
        erased_box = box.expand_by(margin_x, margin_y).translate_by(-blob_origin)
        remaining_mask[foreground.get_mask_slices(erased_box)] = 0
    contours, _ = cv2.findContours(remaining_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rectangles = [cv2.boundingRect(contour) for contour in contours]
    largest_rectangle = max(rectangles, key=lambda rectangle: rectangle[2] * rectangle[3], default=(0, 0, 0, 0))
    x, y, width, height = (foreground.downscale_factor * value for value in largest_rectangle)
    if height > parameters.untracked_min_height_ratio * max(box.height for box in tracked_boxes):
        return Box(x, y, x + width, y + height).translate_by(blob_origin)
    return None
