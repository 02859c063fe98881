"""The conversion of losses to scores."""

import numpy as np
import pytest

from monitor.common.clock import DAY_S
from monitor.model.calibration import TailPrior, Term, compute_term_scores, compute_threshold, fit_calibration, fit_tail

NEUTRAL_PRIOR = TailPrior(min_reference_level=0, scale=2, extrapolation_scale=2)
TRACKS_PER_DAY = 200


@pytest.mark.parametrize("false_alerts_per_day", [0.5, 5, 50])
def test_compute_threshold_gives_requested_false_alert_rate(false_alerts_per_day):
    rng = np.random.default_rng(0)
    tails = [fit_tail(rng.exponential(2, 30 * TRACKS_PER_DAY), 30 * DAY_S, NEUTRAL_PRIOR) for _ in range(25)]
    threshold = compute_threshold(false_alerts_per_day)
    rates = [
        (tail.compute_score(rng.exponential(2, 500 * TRACKS_PER_DAY), 0.5) > threshold).sum() / 500 for tail in tails
    ]
    assert 2 * np.median(rates) == pytest.approx(false_alerts_per_day, rel=0.25)


def test_fit_tail_is_robust_to_two_anomalies():
    peak_losses = np.random.default_rng(1).exponential(2, 600)
    clean_level = fit_tail(peak_losses, 600, NEUTRAL_PRIOR).reference_level
    contaminated_level = fit_tail(np.append(peak_losses, [80, 200]), 600, NEUTRAL_PRIOR).reference_level
    assert clean_level <= contaminated_level <= max(clean_level + 1.5, peak_losses.max())


@pytest.mark.parametrize("loss_scale", [3, 30, 300])
def test_fit_calibration_keeps_budget_at_any_loss_scale(loss_scale):
    rng = np.random.default_rng(2)
    test_days = 200
    rates = []
    for _ in range(9):
        training_peaks = rng.exponential(loss_scale, (10 * TRACKS_PER_DAY, len(Term)))
        calibration = fit_calibration(training_peaks, 10 * DAY_S)
        test_peaks = rng.exponential(loss_scale, (test_days * TRACKS_PER_DAY, len(Term)))
        scores = compute_term_scores(test_peaks, calibration.to_array()).max(axis=1)
        rates.append((scores > compute_threshold(1)).sum() / test_days)
    assert 0.4 < np.median(rates) < 1.5


@pytest.mark.parametrize("duration_s", [60, 1200, DAY_S])
def test_fit_calibration_accepts_loss_that_training_repeats(duration_s):
    peak_losses = np.zeros((200, len(Term)))
    peak_losses[:4] = 500
    scores = compute_term_scores(peak_losses[:1], fit_calibration(peak_losses, duration_s).to_array())
    assert scores.max() < compute_threshold(1)


def test_fit_calibration_disables_route_without_route_losses():
    peak_losses = np.zeros((50, len(Term)))
    peak_losses[:, Term.ROUTE] = -np.inf
    calibration = fit_calibration(peak_losses, 600)
    assert [term for term in Term if calibration.tails[term] is None] == [Term.ROUTE]
    assert sum(calibration.budget_fractions) - calibration.budget_fractions[Term.ROUTE] == pytest.approx(1)
