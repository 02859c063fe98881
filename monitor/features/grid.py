"""Maps positions and headings to the cells of a grid over the frame."""

import numpy as np

MAX_FRAME_FRACTION = 0.9999
"""Normalized coordinates are clipped to this, so that the right and bottom edges map to the last cell."""


def quantize_heading(heading_rad: np.ndarray, heading_count: int | np.ndarray) -> np.ndarray:
    """Return the index of the nearest of `heading_count` evenly spaced headings. Index 0 is the positive x axis."""
    heading_indices = np.round(heading_rad * (heading_count / (2 * np.pi))).astype(int)
    wrapped_indices: np.ndarray = heading_indices % heading_count
    return wrapped_indices


def compute_cell_indices(points: np.ndarray, grid_shape: tuple[int, ...] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the grid row and column of each point.

    Args:
        points: Normalized x and y. Values outside the frame are clipped, and NaN maps to 0. Shape (point_count, 2).
        grid_shape: Row and column count, either for all points or for each one.
    """
    clipped_points = np.minimum(np.fmax(points[:, ::-1], 0), MAX_FRAME_FRACTION)
    cell_rows, cell_columns = (clipped_points * grid_shape).astype(int).T
    return cell_rows, cell_columns
