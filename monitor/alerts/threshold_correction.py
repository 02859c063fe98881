"""Computes how far a camera that alerts too often must raise its threshold, as a pure function of its recent alerts.

The method is peaks over threshold. If `rank` peaks reached a score in a window whose budget is `expected_count`, the
budget is met at that score plus `log(rank / expected_count)`, because one unit of score is a factor e of rarity.
The estimate is used only if a calibrated camera would almost never produce those peaks.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from monitor.common.clock import DAY_S, HOUR_S
from monitor.model.calibration import compute_threshold


@dataclass(frozen=True)
class CorrectionParameters:
    """Constants of the threshold correction.

    Attributes:
        window_days: The lengths of the windows that end at the present. The shortest reacts within hours, and the
            longest measures the rate precisely. A budget below one alert per day lengthens them in proportion.
        max_window_days: Upper bound of a lengthened window. It equals the history of the training sample.
        max_correction: Upper bound of the correction, a factor of 400 in rarity, so that extreme events always alert.
        min_peak_count: Fewer peaks never cause a correction, so a burst that spans three clusters is ignored.
        min_excess_ratio: A window causes no correction unless all its peaks exceed its budget by this factor. A camera
            that keeps its budget is then never corrected, however high its scores are.
        min_rank_fraction: An estimate rests on at least this fraction of the window's budget, so that a few real
            events do not determine it. It is below 1 so that the expiry of one high peak does not lower the estimate.
        significance_level: The probability with which a calibrated camera passes one test.
        max_cluster_duration_s: The alerts within this time of a cluster's first alert count as one peak.
        clusters_per_budget_interval: A cluster is also this much shorter than the budget's mean interval between
            alerts. Otherwise a large budget could never be exceeded.
    """

    window_days: tuple[float, ...] = (1.0, 4.0, 14.0)
    max_window_days: float = 56.0
    max_correction: float = 6.0
    min_peak_count: int = 4
    min_excess_ratio: float = 1.15
    min_rank_fraction: float = 0.85
    significance_level: float = 0.001
    max_cluster_duration_s: float = HOUR_S
    clusters_per_budget_interval: int = 12


CORRECTION_PARAMETERS = CorrectionParameters()


def compute_threshold_correction(ages_s: np.ndarray, scores: np.ndarray, budget_per_day: float) -> float:
    """Return the amount to add to the calibrated threshold, from 0 to `max_correction`.

    Args:
        ages_s: The time since the start of each alert that counts as false, in any order. Shape (alert_count,).
        scores: The peak score of each alert. Shape (alert_count,).
        budget_per_day: The permitted rate of false alerts.
    """
    parameters = CORRECTION_PARAMETERS
    cluster_duration_s = min(
        parameters.max_cluster_duration_s, DAY_S / budget_per_day / parameters.clusters_per_budget_interval
    )
    peak_ages_s, peak_scores = _find_cluster_peaks(ages_s, scores, cluster_duration_s)
    excesses = peak_scores - compute_threshold(budget_per_day)
    correction = 0.0
    for base_days in parameters.window_days:
        window_days = min(base_days / min(budget_per_day, 1), parameters.max_window_days)
        window_excesses = excesses[(peak_ages_s < window_days * DAY_S) & (excesses > 0)]
        correction = max(correction, _estimate_window_correction(window_excesses, budget_per_day * window_days))
    return min(correction, parameters.max_correction)


def _find_cluster_peaks(ages_s: np.ndarray, scores: np.ndarray, duration_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the age of each cluster's first alert, and the cluster's highest score."""
    peak_ages_s: list[float] = []
    peak_scores: list[float] = []
    for age_s, score in sorted(zip(ages_s.tolist(), scores.tolist(), strict=True), reverse=True):
        if peak_ages_s and peak_ages_s[-1] - age_s < duration_s:
            peak_scores[-1] = max(peak_scores[-1], score)
        else:
            peak_ages_s.append(age_s)
            peak_scores.append(score)
    return np.array(peak_ages_s), np.array(peak_scores)


def _estimate_window_correction(excesses: np.ndarray, expected_count: float) -> float:
    """Return the largest significant estimate, from one window's peak scores minus the calibrated threshold."""
    parameters = CORRECTION_PARAMETERS
    if len(excesses) < parameters.min_excess_ratio * expected_count:
        return 0.0
    excesses = np.sort(excesses)[::-1]
    ranks = np.arange(1, len(excesses) + 1)
    p_values = gammainc(ranks, expected_count * np.exp(-excesses))  # P(a Poisson count >= rank)
    min_rank = max(parameters.min_peak_count, parameters.min_rank_fraction * expected_count)
    is_significant = (ranks >= min_rank) & (p_values < parameters.significance_level)
    estimates = excesses + np.log(ranks / expected_count)
    return float(estimates[is_significant].max(initial=0))
