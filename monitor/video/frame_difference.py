"""Frame differencing on thumbnails, which is cheap enough to run on every frame."""

import cv2
import numpy as np

from monitor.video.frame import Frame

DEFAULT_MIN_CONTRAST = 12
"""A pixel has changed when its difference exceeds this many grey levels."""

MIN_CHANGED_PIXELS = 4
"""A change in fewer thumbnail pixels is too small to be a person."""

_SPREAD_GRID_SIZE = (4, 4)
_MIN_RELATIVE_CELL_DENSITY = 0.15
_MIN_OCCUPIED_CELL_FRACTION = 0.8


def compute_change_mask(previous: Frame, current: Frame, min_contrast: int = DEFAULT_MIN_CONTRAST) -> np.ndarray:
    """Return a 0/1 mask of the changed pixels, shaped like `current.thumbnail_luma`. A new frame size changes all."""
    if previous.size != current.size:
        return np.ones_like(current.thumbnail_luma)
    difference = cv2.absdiff(previous.thumbnail_luma, current.thumbnail_luma)
    return cv2.threshold(difference, min_contrast, 1, cv2.THRESH_BINARY)[1]


def count_changed_pixels(previous: Frame, current: Frame, min_contrast: int = DEFAULT_MIN_CONTRAST) -> int:
    """Return the number of thumbnail pixels that differ by more than `min_contrast` grey levels."""
    return cv2.countNonZero(compute_change_mask(previous, current, min_contrast))


def is_spread_over_frame(mask: np.ndarray) -> bool:
    """Return whether the 0/1 `mask` has set pixels in most cells of a coarse grid."""
    cell_densities = cv2.resize(mask.astype(np.float32), _SPREAD_GRID_SIZE, interpolation=cv2.INTER_AREA)
    is_occupied = cell_densities > _MIN_RELATIVE_CELL_DENSITY * cell_densities.mean()
    return bool(is_occupied.mean() > _MIN_OCCUPIED_CELL_FRACTION)


def compute_integer_median(values: np.ndarray) -> int:
    """Return the upper median of an integer array. This is faster than `np.median`."""
    middle_index = values.size // 2
    return int(np.partition(values.ravel(), middle_index)[middle_index])
