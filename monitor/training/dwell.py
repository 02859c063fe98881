"""Learns how long people stay without progress: in general, at each position, and in the tail of the distribution."""

from dataclasses import dataclass

import numpy as np

from monitor.features.grid import compute_cell_indices
from monitor.features.quantization import Channel, WordBatch
from monitor.features.scene_model import DWELL_MAP_SHAPE
from monitor.measurements.tables import compute_foot_points, compute_row_durations_s
from monitor.model.behaviour import PRIOR_DWELL_EXPONENT, USUAL_DWELL_LOSS_NATS


@dataclass(frozen=True)
class DwellFitParameters:
    """Constants for fitting dwell times.

    Attributes:
        min_usual_dwell_time_s: A shorter stay is a pause, which nobody would call loitering.
        exponent_prior_spread: Standard deviation of the log exponent's prior, around `PRIOR_DWELL_EXPONENT`.
        min_exponent: The smallest exponent that the fit compares.
        stay_radius_cells: The Gaussian sigma with which a stay counts for the cells around it.
        prior_stay_count: Each cell also has this many stays of the usual dwell time, so that one loiterer does not
            make a waiting area.
    """

    min_usual_dwell_time_s: float = 14.0
    exponent_prior_spread: float = 0.3
    min_exponent: float = 0.2
    stay_radius_cells: float = 1.2
    prior_stay_count: float = 3.0


_PARAMETERS = DwellFitParameters()
_USUAL_QUANTILE = 1 - np.exp(-USUAL_DWELL_LOSS_NATS)


def fit_dwell_distribution(rows: np.ndarray, word_batch: WordBatch) -> tuple[float, float]:
    """Fit a Weibull tail to the tracks' dwell times, each relative to what is usual at its position.

    Returns:
        The usual dwell time in seconds, and the posterior mode of the exponent. An exponent below 1 is a heavy tail,
        as in a hall where some people stop to talk.
    """
    dwell_times_s, log_factors = _summarize_tracks(rows, word_batch, word_batch.log_dwell_factors[:, None])
    dwell_times_s = dwell_times_s / np.exp(log_factors[:, 0])
    usual_dwell_time_s = _estimate_usual_dwell_time_s(dwell_times_s)
    log_ratios = np.log(dwell_times_s[dwell_times_s > usual_dwell_time_s] / usual_dwell_time_s)
    exponents = np.geomspace(_PARAMETERS.min_exponent, PRIOR_DWELL_EXPONENT, 40)
    log_densities = np.log(exponents) + np.outer(log_ratios, exponents)
    log_densities -= USUAL_DWELL_LOSS_NATS * np.expm1(np.outer(log_ratios, exponents))
    log_prior = -0.5 * (np.log(exponents / PRIOR_DWELL_EXPONENT) / _PARAMETERS.exponent_prior_spread) ** 2
    return usual_dwell_time_s, float(exponents[(log_densities.sum(axis=0) + log_prior).argmax()])


def fit_log_dwell_factors(rows: np.ndarray, word_batch: WordBatch) -> np.ndarray:
    """Return the log of each cell's usual dwell time over that of the view. Shape `DWELL_MAP_SHAPE`.

    It is the mean over the stays near the cell that were longer than usual, so it is positive where people wait.
    """
    dwell_times_s, positions = _summarize_tracks(rows, word_batch, compute_foot_points(rows))
    is_stay = dwell_times_s > _PARAMETERS.min_usual_dwell_time_s
    log_ratios = np.log(dwell_times_s[is_stay] / _PARAMETERS.min_usual_dwell_time_s)
    stay_cells = np.array(compute_cell_indices(positions[is_stay], DWELL_MAP_SHAPE))
    squared_distances = ((np.indices(DWELL_MAP_SHAPE)[..., None] - stay_cells[:, None, None]) ** 2).sum(axis=0)
    weights = np.exp(-0.5 * squared_distances / _PARAMETERS.stay_radius_cells**2)
    log_factors: np.ndarray = weights @ log_ratios / (weights.sum(axis=2) + _PARAMETERS.prior_stay_count)
    return log_factors.astype(np.float32)


def _estimate_usual_dwell_time_s(dwell_times_s: np.ndarray) -> float:
    quantile_s = float(np.quantile(np.append(dwell_times_s, 0), _USUAL_QUANTILE, method="lower"))
    return max(_PARAMETERS.min_usual_dwell_time_s, quantile_s)


def _summarize_tracks(rows: np.ndarray, word_batch: WordBatch, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each track's dwell time, and its mean over time of `values`, which have one row for each of `rows`."""
    durations_s = compute_row_durations_s(rows)
    track_indices = np.unique(rows["track"], return_inverse=True)[1]

    def integrate_columns(columns: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(track_indices, durations_s * column) for column in columns.T], float)

    has_velocity = word_batch.words[:, [Channel.HEADING]] >= 0
    dwell_times_s = integrate_columns(has_velocity)[0] - np.hypot(*integrate_columns(word_batch.progress_vectors))
    return dwell_times_s, (integrate_columns(values) / np.bincount(track_indices, durations_s)).T
