"""Checks that reject frame results that no reader could have produced, before they reach the scorer."""

from collections.abc import Sequence

import numpy as np

from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.schema import ABSENT_WORD, MEASUREMENT_DTYPE
from monitor.measurements.view import THUMBNAIL_SIZE, View
from monitor.transport.messages import FrameResult

MAX_ROWS_PER_FRAME = 1000
MAX_SPEED = 1e4
"""The limit of the `velocity` and `limb_speed` columns, in the units of each."""

_MIN_ASPECT_RATIO = 0.01
_MAX_ASPECT_RATIO = 100
_INCLUSIVE_RANGE_BY_COLUMN = {
    "box": (-2, 3),
    "upright": (1e-4, 5),
    "confidence": (0, 1),
    "track": (0, 1 << 48),
    "limb_word": (ABSENT_WORD, 1e4),
}


def has_valid_shapes(message: FrameResult) -> bool:
    """Return True if `message` has a valid number of whole rows, and its arrays have the expected shapes and dtypes."""
    row_count, remainder_bytes = divmod(len(message.row_bytes), MEASUREMENT_DTYPE.itemsize)
    if remainder_bytes or row_count > MAX_ROWS_PER_FRAME:
        return False
    if message.view is not None and not _is_valid_view(message.view):
        return False
    return message.descriptors is None or _are_valid_descriptors(message.descriptors, row_count)


def find_invalid_messages(messages: Sequence[FrameResult]) -> set[int]:
    """Return the indices of the messages that have an invalid value or a duplicate track id.

    All messages are checked in one vectorized pass. Each must satisfy `has_valid_shapes`.
    """
    rows = np.frombuffer(b"".join([message.row_bytes for message in messages]), MEASUREMENT_DTYPE)
    row_counts = [len(message.row_bytes) // MEASUREMENT_DTYPE.itemsize for message in messages]
    message_indices = np.repeat(np.arange(len(messages)), row_counts)
    expected_times_s = np.repeat([message.time_s for message in messages], row_counts)

    invalid_indices = _find_duplicate_track_messages(rows["track"], message_indices)
    for violation_mask in _compute_violation_masks(rows, expected_times_s):
        if violation_mask.any():
            invalid_indices.update(message_indices[violation_mask.nonzero()[0]].tolist())
    return invalid_indices


def _is_valid_view(view: View) -> bool:
    return (
        view.thumbnail.shape == THUMBNAIL_SIZE[::-1]
        and view.thumbnail.dtype == np.uint8
        and _MIN_ASPECT_RATIO < view.aspect_ratio < _MAX_ASPECT_RATIO
    )


def _are_valid_descriptors(descriptors: np.ndarray, row_count: int) -> bool:
    return (
        descriptors.shape == (row_count, DESCRIPTOR_SIZE)
        and descriptors.dtype == np.float16
        and bool(np.isfinite(descriptors).all())
    )


def _compute_violation_masks(rows: np.ndarray, expected_times_s: np.ndarray) -> list[np.ndarray]:
    """Return one boolean array for each rule. Its first axis indexes `rows`, and True marks a violation."""
    is_velocity_missing = np.isnan(rows["velocity"])
    violation_masks = [
        rows["time_s"] != expected_times_s,
        rows["box"][:, 2:] < rows["box"][:, :2],
        is_velocity_missing[:, 0] != is_velocity_missing[:, 1],
        # NaN means "not measured" in the speed columns, and passes these three comparisons.
        np.abs(rows["velocity"]) > MAX_SPEED,
        rows["limb_speed"] > MAX_SPEED,
        rows["limb_speed"] < 0,
    ]
    for column, (minimum, maximum) in _INCLUSIVE_RANGE_BY_COLUMN.items():
        is_in_range = (rows[column] >= minimum) & (rows[column] <= maximum)  # False for NaN.
        violation_masks.append(~is_in_range)
    return violation_masks


def _find_duplicate_track_messages(track_ids: np.ndarray, message_indices: np.ndarray) -> set[int]:
    """Return the indices of the messages in which a track id occurs twice. `message_indices` must be sorted."""
    sorted_track_ids = track_ids[np.lexsort((track_ids, message_indices))]
    is_same_track = sorted_track_ids[1:] == sorted_track_ids[:-1]
    is_same_message = message_indices[1:] == message_indices[:-1]
    return set(message_indices[1:][is_same_track & is_same_message].tolist())
