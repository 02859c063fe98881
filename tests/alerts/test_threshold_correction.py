"""The threshold correction, on given alerts and in a closed loop with seeded Poisson processes."""

import math

import numpy as np
import pytest

from monitor.alerts.threshold_correction import CORRECTION_PARAMETERS, compute_threshold_correction
from monitor.common.clock import DAY_S, HOUR_S
from monitor.model.calibration import compute_threshold

THRESHOLD = compute_threshold(1)


def simulate_closed_loop(budget_per_day, rate_factor, duration_days, tail_scale=1.0, seed=0):
    """Return the day of each alert, and the correction at each episode above the calibrated threshold."""
    rng = np.random.default_rng(seed)
    episode_count = rng.poisson(budget_per_day * rate_factor * duration_days)
    times_s = np.sort(rng.uniform(0, duration_days * DAY_S, episode_count))
    threshold = compute_threshold(budget_per_day)
    scores = threshold + rng.exponential(tail_scale, episode_count)
    alert_mask = np.zeros(episode_count, bool)
    corrections = np.zeros(episode_count)
    for index, time_s in enumerate(times_s):
        history_mask = alert_mask & (time_s - times_s < CORRECTION_PARAMETERS.max_window_days * DAY_S)
        ages_s = time_s - times_s[history_mask]
        corrections[index] = compute_threshold_correction(ages_s, scores[history_mask], budget_per_day)
        alert_mask[index] = scores[index] > threshold + corrections[index]
    return times_s[alert_mask] / DAY_S, corrections


@pytest.mark.parametrize(
    ("budget_per_day", "duration_days", "tail_scale"), [(1, 80, 1), (1, 80, 2), (1, 80, 0.5), (0.2, 400, 1), (24, 4, 1)]
)
def test_correction_settles_20_fold_rate_near_budget(budget_per_day, duration_days, tail_scale):
    alert_days, corrections = simulate_closed_loop(budget_per_day, 20, duration_days, tail_scale)
    settled_rate_per_day = (alert_days > duration_days / 2).sum() / (duration_days / 2)
    assert 0.6 < settled_rate_per_day / budget_per_day < 2
    assert np.median(corrections) == pytest.approx(tail_scale * math.log(20), rel=0.2)


@pytest.mark.parametrize(("budget_per_day", "duration_days"), [(0.2, 5000), (1, 1500), (24, 25)])
def test_correction_is_rare_for_calibrated_camera(budget_per_day, duration_days):
    _, corrections = simulate_closed_loop(budget_per_day, 1, duration_days)
    assert np.mean(corrections > 0) < 0.02


def test_correction_ignores_single_burst():
    ages_s = np.linspace(0, 2.5 * HOUR_S, 200)
    assert compute_threshold_correction(ages_s, np.full(200, THRESHOLD + 20), 1) == 0


def test_correction_ignores_high_scores_within_budget():
    ages_s = np.arange(56) * DAY_S
    assert compute_threshold_correction(ages_s, np.full(len(ages_s), THRESHOLD + 20), 1) == 0


def test_correction_is_bounded():
    ages_s = np.arange(100) * 2 * HOUR_S
    assert compute_threshold_correction(ages_s, np.full(100, 1e6), 1) == CORRECTION_PARAMETERS.max_correction
    assert compute_threshold_correction(ages_s, np.full(100, THRESHOLD - 1), 1) == 0
    assert compute_threshold_correction(np.empty(0), np.empty(0), 1) == 0


def test_correction_decays_to_zero():
    ages_s = np.arange(20) * HOUR_S
    scores = THRESHOLD + np.random.default_rng(0).exponential(1, 20) + 1
    corrections = [compute_threshold_correction(ages_s + day * DAY_S, scores, 1) for day in (0, 2, 6, 14)]
    assert corrections[0] > corrections[1] > corrections[2] > corrections[3] == 0
