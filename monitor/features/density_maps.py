"""Kernel density estimates of where people are and of their heading there, quantized to words.

Word 0 is at least as likely as the median training row. Each further word is `NATS_PER_WORD` less likely.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from monitor.features.grid import compute_cell_indices, quantize_heading
from monitor.measurements.tables import compute_foot_points, compute_track_weights, compute_weighted_quantile

DENSITY_MAP_SHAPE = (48, 48)
DENSITY_HEADING_COUNT = 16
DENSITY_WORD_COUNT = 24
NATS_PER_WORD = 0.5


@dataclass(frozen=True)
class DensityParameters:
    """Constants of the density estimates.

    Attributes:
        bandwidths_cells: The Gaussian sigmas among which cross-validation chooses.
        kernel_scales: The kernel is a mixture of Gaussians with these multiples of the bandwidth. Its heavy tail
            makes the density fall gradually with the distance from a path.
        kernel_weights: The weight of each of those Gaussians.
        uniform_fraction: The probability of a position that is independent of the training data. It bounds the loss.
        heading_sigma_bins: The Gaussian sigma along the heading axis, which covers the noise of a measured heading.
        heading_prior_count: Pseudo-count of each heading in each cell, in tracks. Where few people pass, no heading
            is unusual.
    """

    bandwidths_cells: tuple[float, ...] = (0.5, 0.8, 1.3, 2.0, 3.2)
    kernel_scales: tuple[float, ...] = (1, 3, 9)
    kernel_weights: tuple[float, ...] = (0.9, 0.09, 0.01)
    uniform_fraction: float = 1e-4
    heading_sigma_bins: float = 0.7
    heading_prior_count: float = 0.001


_PARAMETERS = DensityParameters()


def fit_density_maps(
    rows: np.ndarray, heading_rad: np.ndarray, is_walking: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate p(position) and p(heading | position) from the non-empty `rows`. Each track has a total weight of 1.

    Args:
        rows: Measurements of one view. Shape (row_count,).
        heading_rad: The heading of each row.
        is_walking: The rows whose heading is meaningful.

    Returns:
        The location word of each cell, with shape `DENSITY_MAP_SHAPE`, and the direction word of each cell and
        heading, with `DENSITY_HEADING_COUNT` as a third axis.
    """
    weights = compute_track_weights(rows)
    cell_indices = compute_cell_indices(compute_foot_points(rows), DENSITY_MAP_SHAPE)
    cells = np.ravel_multi_index(cell_indices, DENSITY_MAP_SHAPE)
    bandwidth = _select_bandwidth(cells, weights, is_first_half=rows["track"] <= np.median(rows["track"]))
    location_losses = _estimate_location_losses(_count_cells(cells, weights, DENSITY_MAP_SHAPE), bandwidth)

    direction_shape = (*DENSITY_MAP_SHAPE, DENSITY_HEADING_COUNT)
    direction_cells = (cells * DENSITY_HEADING_COUNT + quantize_heading(heading_rad, DENSITY_HEADING_COUNT))[is_walking]
    direction_counts = _count_cells(direction_cells, weights[is_walking], direction_shape)
    direction_counts = gaussian_filter(direction_counts, _PARAMETERS.heading_sigma_bins, mode="wrap", axes=2)
    direction_counts = _smooth_positions(direction_counts, bandwidth) + _PARAMETERS.heading_prior_count
    direction_losses = -np.log(direction_counts / direction_counts.sum(axis=2, keepdims=True))
    return (
        _quantize_losses(location_losses, cells, weights),
        _quantize_losses(direction_losses, direction_cells, weights[is_walking]),
    )


def _count_cells(cells: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.bincount(cells, weights, int(np.prod(shape))).astype(float).reshape(shape)


def _smooth_positions(counts: np.ndarray, bandwidth_cells: float) -> np.ndarray:
    smoothed_counts = np.zeros_like(counts)
    for scale, weight in zip(_PARAMETERS.kernel_scales, _PARAMETERS.kernel_weights, strict=True):
        smoothed_counts += weight * gaussian_filter(counts, scale * bandwidth_cells, mode="reflect", axes=(0, 1))
    return smoothed_counts


def _estimate_location_losses(counts: np.ndarray, bandwidth_cells: float) -> np.ndarray:
    """Return -log p(cell)."""
    smoothed_counts = _smooth_positions(counts, bandwidth_cells)
    smoothed_counts += _PARAMETERS.uniform_fraction * max(counts.sum(), 1) / counts.size
    losses: np.ndarray = -np.log(smoothed_counts / smoothed_counts.sum())
    return losses


def _select_bandwidth(cells: np.ndarray, weights: np.ndarray, is_first_half: np.ndarray) -> float:
    """Return the bandwidth under which each half of the tracks best predicts the positions of the other half."""
    first_counts = _count_cells(cells[is_first_half], weights[is_first_half], DENSITY_MAP_SHAPE)
    second_counts = _count_cells(cells[~is_first_half], weights[~is_first_half], DENSITY_MAP_SHAPE)

    def compute_held_out_loss(bandwidth_cells: float) -> float:
        first_loss = np.vdot(first_counts, _estimate_location_losses(second_counts, bandwidth_cells))
        second_loss = np.vdot(second_counts, _estimate_location_losses(first_counts, bandwidth_cells))
        return float(first_loss + second_loss)

    return min(_PARAMETERS.bandwidths_cells, key=compute_held_out_loss)


def _quantize_losses(losses: np.ndarray, training_cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if not len(training_cells):
        return np.zeros(losses.shape, np.int8)
    median_loss = compute_weighted_quantile(losses.ravel()[training_cells], weights, 0.5)
    words: np.ndarray = np.clip((losses - median_loss) / NATS_PER_WORD, 0, DENSITY_WORD_COUNT - 1).astype(np.int8)
    return words
