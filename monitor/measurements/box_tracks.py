"""Converts boxes from another tracker to measurement rows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from monitor.measurements.schema import ABSENT_WORD, MEASUREMENT_DTYPE
from monitor.measurements.tables import TRACK_TIMEOUT_S


@dataclass(frozen=True)
class BoxTrackParameters:
    """Constants of the conversion. They equal those of the built-in tracker, so that both give similar rows.

    Attributes:
        min_rate_fps: Frames are subsampled to the lowest rate that is at least this.
        velocity_time_constant_s: Time constant of the velocity's moving average.
        median_length: The velocity is the median of this many displacements, which removes a one-frame jump.
        max_velocity_change_heights_per_s: No person accelerates by more between two rows. A larger change is a jump of
            the tracker, and gives no velocity.
        max_jump_duration_s: After this time, the new velocity is accepted.
        growth_time_constant_s: Time constant of the standing size while the box grows.
        shrink_time_constant_s: The same while it shrinks.
        max_upright_aspect: A box that is wider than this, over its height, does not shrink the standing size.
    """

    min_rate_fps: float = 7.0
    velocity_time_constant_s: float = 0.3
    median_length: int = 3
    max_velocity_change_heights_per_s: float = 3.0
    max_jump_duration_s: float = 1.0
    growth_time_constant_s: float = 0.5
    shrink_time_constant_s: float = 1.5
    max_upright_aspect: float = 0.7


_PARAMETERS = BoxTrackParameters()


def build_box_measurements(
    frame_indices: np.ndarray, track_ids: np.ndarray, boxes_px: np.ndarray, fps: float, frame_size: tuple[int, int]
) -> np.ndarray:
    """Return rows of `MEASUREMENT_DTYPE` in time order. Each row depends only on its own and earlier boxes.

    Args:
        frame_indices: Zero-based. Shape (box_count,). A track has at most one box in each frame.
        track_ids: Shape (box_count,).
        boxes_px: Left, top, right and bottom, with positive sizes. Shape (box_count, 4).
        fps: Frame rate of the source.
        frame_size: Width and height in pixels.
    """
    frame_stride = max(1, int(fps / _PARAMETERS.min_rate_fps))
    sample_indices = np.flatnonzero(frame_indices % frame_stride == 0)
    sample_indices = sample_indices[np.lexsort((frame_indices[sample_indices], track_ids[sample_indices]))]
    boxes_px = boxes_px[sample_indices]
    rows = np.zeros(len(sample_indices), MEASUREMENT_DTYPE)
    rows["frame"] = frame_indices[sample_indices]
    rows["track"] = track_ids[sample_indices]
    rows["time_s"] = rows["frame"] / fps
    rows["box"] = np.clip(boxes_px / (*frame_size, *frame_size), 0, 1)
    rows["limb_word"] = ABSENT_WORD
    rows["limb_speed"] = np.nan
    rows["confidence"] = 1
    if not len(rows):
        return rows

    intervals_s = np.diff(rows["time_s"], prepend=-np.inf)
    is_first_row = (np.diff(rows["track"], prepend=rows["track"][0]) != 0) | (intervals_s > TRACK_TIMEOUT_S)
    intervals_s[is_first_row] = np.inf
    row_numbers = np.arange(len(rows))
    track_ages = row_numbers - np.maximum.accumulate(np.where(is_first_row, row_numbers, 0))
    sizes_px = boxes_px[:, 2:] - boxes_px[:, :2]
    centers_px = boxes_px[:, :2] + sizes_px / 2
    rows["velocity"] = _estimate_velocities(centers_px, sizes_px.max(axis=1), intervals_s, track_ages) / frame_size[1]
    rows["upright"] = _estimate_standing_sizes(sizes_px, intervals_s, track_ages) / frame_size
    return rows[np.lexsort((rows["track"], rows["frame"]))]


def _estimate_velocities(
    centers_px: np.ndarray, lengths_px: np.ndarray, intervals_s: np.ndarray, track_ages: np.ndarray
) -> np.ndarray:
    """Return each row's smoothed velocity in pixels per second, or NaN if it is unknown. Rows are sorted by track."""
    length = _PARAMETERS.median_length
    raw_velocities = np.diff(centers_px, axis=0, prepend=centers_px[:1]) / intervals_s[:, None]
    medians = median_filter(raw_velocities, size=(length, 1), origin=(length // 2, 0))
    weights = _compute_weights(intervals_s, _PARAMETERS.velocity_time_constant_s, track_ages - length)
    max_changes = _PARAMETERS.max_velocity_change_heights_per_s * lengths_px
    velocities = []
    velocity_x = velocity_y = jump_duration_s = 0.0
    for x, y, weight, max_change, interval_s in np.column_stack([medians, weights, max_changes, intervals_s]).tolist():
        is_jump = weight < 1 and math.hypot(x - velocity_x, y - velocity_y) > max_change
        jump_duration_s = jump_duration_s + interval_s if is_jump else 0.0
        if is_jump and jump_duration_s <= _PARAMETERS.max_jump_duration_s:
            velocities.append((math.nan, math.nan))
            continue
        velocity_x += weight * (x - velocity_x)
        velocity_y += weight * (y - velocity_y)
        velocities.append((velocity_x, velocity_y))
    return np.where(track_ages[:, None] >= length, velocities, np.nan)


def _estimate_standing_sizes(sizes_px: np.ndarray, intervals_s: np.ndarray, track_ages: np.ndarray) -> np.ndarray:
    """Return each row's width and height when the person last stood. Rows are sorted by track."""
    growth_weights = _compute_weights(intervals_s, _PARAMETERS.growth_time_constant_s, track_ages).tolist()
    shrink_weights = _compute_weights(intervals_s, _PARAMETERS.shrink_time_constant_s, track_ages).tolist()
    standing_sizes = []
    standing_width = standing_height = 0.0
    for index, (width, height) in enumerate(sizes_px.tolist()):
        if not track_ages[index] or height > standing_height:
            weight = growth_weights[index]
        else:
            weight = shrink_weights[index] if width < _PARAMETERS.max_upright_aspect * height else 0.0
        standing_width += weight * (width - standing_width)
        standing_height += weight * (height - standing_height)
        standing_sizes.append((standing_width, standing_height))
    return np.array(standing_sizes)


def _compute_weights(intervals_s: np.ndarray, time_constant_s: float, sample_counts: np.ndarray) -> np.ndarray:
    """Return the weights of a moving average that starts as an arithmetic mean of its first samples."""
    weights: np.ndarray = np.maximum(1 - np.exp(-intervals_s / time_constant_s), 1 / (np.maximum(sample_counts, 0) + 1))
    return weights
