"""Grouping, weighting and geometry for tables of measurements.

`rows` is always an array of `MEASUREMENT_DTYPE` with shape (row_count,).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.view import View

TRACK_TIMEOUT_S = 10.0
"""A track has ended when it has had no row for this long. There is no explicit end-of-track message."""

MAX_ROW_DURATION_S = 0.25
"""The longest time that a row after a gap represents."""

FIRST_ROW_DURATION_S = 0.1
"""The time that the first row of a track represents."""

EDGE_MARGIN = 0.02
"""A box within this fraction of the frame height from the top or bottom edge may be truncated."""

BOTTOM_MARGIN_PER_BOX_HEIGHT = 0.1
"""The bottom margin grows with the box, because a large truncated box ends short of the edge."""

HEIGHT_PER_WIDTH = 3.7
"""Standing height in frame heights per box width in frame widths: about 2.5 box widths, in a 3:2 frame."""

_BOX_TO_FOOT_POINT = np.array([[0.5, 0], [0, 0], [0.5, 0], [0, 1]], np.float32)


@dataclass(frozen=True)
class MeasurementSet:
    """The measurements of one continuous recording.

    Attributes:
        rows: The measurements, in time order.
        duration_s: The length of the recording, including time without people.
        view: The camera view that the recording shows.
    """

    rows: np.ndarray
    duration_s: float
    view: View


def concatenate_measurements(measurement_sets: Sequence[MeasurementSet]) -> tuple[np.ndarray, np.ndarray]:
    """Combine several recordings into one table.

    Returns:
        All rows, with track ids renumbered from 0 to be unique across recordings, and each row's index into
        `measurement_sets`.
    """
    tables = [measurement_set.rows for measurement_set in measurement_sets]
    rows = np.concatenate([np.empty(0, MEASUREMENT_DTYPE), *tables])
    set_indices = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    track_id_limit = rows["track"].max(initial=0) + 1
    rows["track"] = np.unique(set_indices * track_id_limit + rows["track"], return_inverse=True)[1]
    return rows, set_indices


def concatenate_rows(tables: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate tables into a read-only array.

    For many small tables this is much faster than `np.concatenate`, which compares their dtypes field by field.
    """
    return np.frombuffer(b"".join([rows.tobytes() for rows in tables]), MEASUREMENT_DTYPE)


def group_rows_by_track(rows: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each track in time order. Tracks are sorted by id."""
    if not len(rows):
        return []
    sort_order = np.lexsort((rows["time_s"], rows["track"]))
    track_starts = np.flatnonzero(np.diff(rows["track"][sort_order])) + 1
    return np.split(sort_order, track_starts)


def group_rows_by_frame(rows: np.ndarray) -> list[slice]:
    """Return one slice for each frame. `rows` must be in time order."""
    frame_starts = np.flatnonzero(np.diff(rows["time_s"], prepend=-np.inf)).tolist()
    return [slice(start, stop) for start, stop in pairwise([*frame_starts, len(rows)])]


def compute_row_durations_s(rows: np.ndarray) -> np.ndarray:
    """Return the time that each row represents: the interval since its track's previous row. Shape (row_count,)."""
    sort_order = np.lexsort((rows["time_s"], rows["track"]))
    is_first_row = np.diff(rows["track"][sort_order], prepend=-1) != 0
    intervals_s = np.diff(rows["time_s"][sort_order], prepend=0)
    durations_s = np.empty(len(rows))
    durations_s[sort_order] = np.where(is_first_row, FIRST_ROW_DURATION_S, np.minimum(intervals_s, MAX_ROW_DURATION_S))
    return durations_s


def compute_foot_points(rows: np.ndarray) -> np.ndarray:
    """Return the bottom centre (x, y) of each box, as fractions of the frame size. Shape (row_count, 2)."""
    foot_points: np.ndarray = rows["box"] @ _BOX_TO_FOOT_POINT
    return foot_points


def is_truncated(rows: np.ndarray) -> np.ndarray:
    """Return a mask of the rows in which the head or the feet may be outside the frame. Shape (row_count,)."""
    top = rows["box"][:, 1]
    bottom = rows["box"][:, 3]
    bottom_margin = np.maximum(EDGE_MARGIN, BOTTOM_MARGIN_PER_BOX_HEIGHT * (bottom - top))
    truncated_mask: np.ndarray = (top < EDGE_MARGIN) | (1 - bottom < bottom_margin)
    return truncated_mask


def estimate_standing_heights(rows: np.ndarray) -> np.ndarray:
    """Return each person's standing height, in frame heights. Shape (row_count,).

    For a truncated box, the height implied by its width is used if that is larger.
    """
    width, height = rows["upright"].T
    heights: np.ndarray = np.where(is_truncated(rows), np.maximum(height, HEIGHT_PER_WIDTH * width), height)
    return heights


def compute_track_weights(rows: np.ndarray, full_weight_duration_s: float = 3.0) -> np.ndarray:
    """Return row weights that sum to 1 for each track. Shape (row_count,).

    A track shorter than `full_weight_duration_s` gets proportionally less.
    """
    durations_s = compute_row_durations_s(rows)
    track_indices = np.unique(rows["track"], return_inverse=True)[1]
    track_durations_s = np.bincount(track_indices, durations_s)
    weights: np.ndarray = durations_s / np.maximum(track_durations_s, full_weight_duration_s)[track_indices]
    return weights


def compute_weighted_quantile(values: np.ndarray, weights: np.ndarray, fraction: float) -> float:
    """Return the smallest of `values` at which the cumulative weight reaches `fraction` of the total."""
    sort_order = np.argsort(values)
    cumulative_weights = np.cumsum(weights[sort_order])
    quantile_index = np.searchsorted(cumulative_weights, fraction * cumulative_weights[-1])
    return float(values[sort_order][quantile_index])
