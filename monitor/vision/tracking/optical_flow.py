"""Measures the displacement of each track between two frames by sparse Lucas-Kanade optical flow.

A patch of every person is resampled to one size and the patches are concatenated. The cost is therefore independent of
the frame size, and one OpenCV call processes all tracks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median

import cv2
import numpy as np

from detectors.background_subtraction import Foreground
from detectors.boxes import Box, Vector
from monitor.video.frame import Frame
from monitor.vision.tracking.track import Track

type _Point = tuple[float, float]
type _PointFlow = tuple[list[float], float, float]
"""The displacement [x, y] of a point in patch pixels, 1 if it was found, and its matching error."""


@dataclass(frozen=True, slots=True)
class OpticalFlowParameters:
    """Parameters of `measure_displacements`.

    Attributes:
        patch_size_px: Side of a resampled patch.
        body_length_px: Body length of a person in a resampled patch.
        patch_offset_heights: Vertical offset of the patch center (the chest) from the box center, in box heights.
        point_offsets_x: Columns of the point grid on the head and torso, in box widths from the patch center.
        point_offsets_y: Rows of that grid, in box heights from the patch center.
        min_point_count: Number of points required for a displacement.
        large_min_point_count: The same for a large track, whose points are more reliable. It uses half of the grid.
        occluder_inset_widths: A box occludes points only inside this horizontal inset, in box widths.
        window_size_px: Side of the Lucas-Kanade window.
        max_pyramid_level: Index of the coarsest pyramid level.
        max_iterations: Maximum number of iterations for a point.
        tolerance_px: A smaller update ends the iteration.
        max_error_factor: A point is an inlier up to this multiple of the median error, plus `max_error_offset`.
        max_error_offset: In gray levels.
    """

    patch_size_px: int = 40
    body_length_px: int = 40
    patch_offset_heights: float = -0.16
    point_offsets_x: tuple[float, ...] = (-0.17, 0, 0.17)
    point_offsets_y: tuple[float, ...] = (-0.2, -0.1, 0, 0.1, 0.2)
    min_point_count: int = 4
    large_min_point_count: int = 2
    occluder_inset_widths: float = 0.1
    window_size_px: int = 8
    max_pyramid_level: int = 1
    max_iterations: int = 8
    tolerance_px: float = 0.03
    max_error_factor: float = 2.0
    max_error_offset: float = 2.0


PARAMETERS = OpticalFlowParameters()

_POINT_GRID = [(x, y) for y in PARAMETERS.point_offsets_y for x in PARAMETERS.point_offsets_x]
_SPARSE_POINT_GRID = _POINT_GRID[1::2]
_TERMINATION_CRITERIA = (
    cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS,
    PARAMETERS.max_iterations,
    PARAMETERS.tolerance_px,
)


def measure_displacements(
    previous_frame: Frame, frame: Frame, tracks: Sequence[Track], all_boxes: Sequence[Box], foreground: Foreground
) -> dict[Track, Vector]:
    """Measure how far each of `tracks` moved from `previous_frame` to `frame`.

    Args:
        previous_frame: The frame to which the tracks' boxes refer.
        frame: The current frame.
        tracks: The tracks to measure.
        all_boxes: The boxes of all active tracks, which may occlude each other.
        foreground: The foreground of `frame`.

    Returns:
        Displacements in pixels, in the order of `tracks`. Tracks that are occluded or have no texture are omitted.
    """
    occluders = [box.expand_by(-PARAMETERS.occluder_inset_widths * box.width, 0) for box in all_boxes]
    points_by_track = {}
    for track in tracks:
        points = _select_visible_points(track, occluders, frame.size)
        if len(points) >= _get_min_point_count(track):
            points_by_track[track] = points
    if not points_by_track:
        return {}
    elapsed_s = frame.time_s - previous_frame.time_s
    predictions = {track: track.motion.velocity * elapsed_s for track in points_by_track}
    remaining_flows = iter(_compute_point_flows(previous_frame, frame, points_by_track, predictions))
    displacements = {}
    for track, points in points_by_track.items():
        flows = list(islice(remaining_flows, len(points)))
        min_point_count = _get_min_point_count(track)
        residuals = _select_inliers(points, predictions[track], flows, foreground, min_point_count)
        if len(residuals) >= min_point_count:
            residual = Vector(median([x for x, _ in residuals]), median([y for _, y in residuals]))
            displacements[track] = predictions[track] + residual * track.body_length / PARAMETERS.body_length_px
    return displacements


def _get_min_point_count(track: Track) -> int:
    return PARAMETERS.large_min_point_count if track.is_large else PARAMETERS.min_point_count


def _compute_patch_center(box: Box) -> Vector:
    center = box.center
    return Vector(center.x, center.y + PARAMETERS.patch_offset_heights * box.height)


def _select_visible_points(track: Track, occluders: Sequence[Box], image_size: tuple[int, int]) -> list[_Point]:
    """Return the grid points of `track` that are inside the image and not behind a box with a lower bottom edge."""
    left, top, right, bottom = track.box
    center = _compute_patch_center(track.box)
    grid = _SPARSE_POINT_GRID if track.is_large else _POINT_GRID
    points = [(center.x + x * (right - left), center.y + y * (bottom - top)) for x, y in grid]
    for other_left, other_top, other_right, other_bottom in occluders:
        if other_bottom > bottom and other_left < right and other_right > left and other_top < bottom:
            points = [(x, y) for x, y in points if not (other_left < x < other_right and other_top < y < other_bottom)]
    image_width, image_height = image_size
    return [(x, y) for x, y in points if 0 < x < image_width and 0 < y < image_height]


def _compute_point_flows(
    previous_frame: Frame, frame: Frame, points_by_track: dict[Track, list[_Point]], predictions: dict[Track, Vector]
) -> list[_PointFlow]:
    """Return the flow of every point of every track, relative to the track's predicted displacement."""
    patch_size_px = PARAMETERS.patch_size_px
    patch_center_px = (patch_size_px - 1) / 2
    previous_regions = []
    predicted_regions = []
    patch_points = []
    for index, (track, points) in enumerate(points_by_track.items()):
        scale = track.body_length / PARAMETERS.body_length_px
        center = _compute_patch_center(track.box)
        region = Box.from_center(center, scale * patch_size_px, scale * patch_size_px)
        previous_regions.append(region)
        predicted_regions.append(region.translate_by(predictions[track]))
        offset_x = patch_center_px + index * patch_size_px
        patch_points += [
            ((x - center.x) / scale + offset_x, (y - center.y) / scale + patch_center_px) for x, y in points
        ]
    start_points = np.array(patch_points, np.float32)
    end_points, is_found, errors = cv2.calcOpticalFlowPyrLK(
        previous_frame.crop_and_concatenate(previous_regions, (patch_size_px, patch_size_px)),
        frame.crop_and_concatenate(predicted_regions, (patch_size_px, patch_size_px)),
        start_points,
        start_points.copy(),
        winSize=(PARAMETERS.window_size_px, PARAMETERS.window_size_px),
        maxLevel=PARAMETERS.max_pyramid_level,
        criteria=_TERMINATION_CRITERIA,
    )
    residuals = (end_points - start_points).tolist()
    return list(zip(residuals, is_found.ravel().tolist(), errors.ravel().tolist(), strict=True))


def _select_inliers(
    points: list[_Point], prediction: Vector, flows: list[_PointFlow], foreground: Foreground, min_point_count: int
) -> list[list[float]]:
    """Return the residuals with a small matching error. Only foreground points are used if there are enough."""
    errors = [error for _, is_found, error in flows if is_found]
    if not errors:
        return []
    max_error = PARAMETERS.max_error_factor * median(errors) + PARAMETERS.max_error_offset
    mask = foreground.mask
    mask_height, mask_width = mask.shape
    mask_pixel_size = foreground.downscale_factor
    inliers = []
    foreground_inliers = []
    for (x, y), (residual, is_found, error) in zip(points, flows, strict=True):
        if is_found and error <= max_error:
            inliers.append(residual)
            column = int((x + prediction.x) / mask_pixel_size)
            row = int((y + prediction.y) / mask_pixel_size)
            if 0 <= column < mask_width and 0 <= row < mask_height and mask.item(row, column):
                foreground_inliers.append(residual)
    return foreground_inliers if len(foreground_inliers) >= min_point_count else inliers
