"""Converts losses to scores that state how rarely regular video reaches them."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from msgspec import Struct, field
from msgspec.structs import astuple, fields

from monitor.common.clock import DAY_S, HOUR_S

ONCE_PER_DAY_SCORE = 10.0
"""The score that regular video is expected to exceed once per day. Each additional 1 is e times rarer."""


def compute_threshold(false_alerts_per_day: float) -> float:
    """Return the score that regular video is expected to exceed `false_alerts_per_day` times per day."""
    return ONCE_PER_DAY_SCORE - math.log(false_alerts_per_day)


class Term(IntEnum):
    """The losses that are calibrated separately, so that a heavy tail in one does not hide events in another.

    Attributes:
        MOTION: The negative ELBO of the short window, with all channels.
        SPEED: The part of it that is due to the relative speed.
        LOCATION: The part of it that is due to the location.
        DIRECTION: The part of it that is due to the direction.
        FALL: The part of it that is due to the posture.
        STAY: The dwell loss plus the loss of the composition of activities in the long window.
        ROUTE: The loss of the route window.
        TOTAL: The joint loss of all windows. It detects behaviour that is slightly irregular in several ways, and
            ranks regular behaviour.
    """

    MOTION = 0
    SPEED = 1
    LOCATION = 2
    DIRECTION = 3
    FALL = 4
    STAY = 5
    ROUTE = 6
    TOTAL = 7


class ExponentialTail(Struct, frozen=True):
    """A peaks-over-threshold fit to the maximum losses of held-out tracks.

    Batched scoring also builds instances whose fields are arrays.

    Attributes:
        reference_level: The loss, in nats, that the training video is expected to have reached once.
        reference_rate_per_day: The rate at which `reference_level` is exceeded.
        scale: Nats per factor e of rarity below `reference_level`.
        extrapolation_scale: The same above `reference_level`, where there is no training data.
    """

    reference_level: float = field(name="knee")
    reference_rate_per_day: float = field(name="knee_per_day")
    scale: float
    extrapolation_scale: float = field(name="far_scale")

    def compute_score(self, losses: np.ndarray, budget_fraction: float | np.ndarray) -> np.ndarray:
        """Convert `losses`, in nats, to scores that use `budget_fraction` of the false-alert budget."""
        excess = losses - self.reference_level
        log_rarity = excess / np.where(excess > 0, self.extrapolation_scale, self.scale)
        scores: np.ndarray = ONCE_PER_DAY_SCORE - np.log(self.reference_rate_per_day / budget_fraction) + log_rarity
        return scores


TAIL_PARAMETER_COUNT = len(fields(ExponentialTail)) + 1
"""The fields of a tail, and its budget fraction."""
_DISABLED_TAIL = ExponentialTail(math.inf, 1.0, 1.0, 1.0)


class Calibration(Struct, frozen=True):
    """The tails of all terms.

    Attributes:
        tails: One for each `Term`, or None for a term that is not scored.
        budget_fractions: Each term's share of the false-alert budget.
    """

    tails: tuple[ExponentialTail | None, ...]
    budget_fractions: tuple[float, ...]

    def to_array(self) -> np.ndarray:
        """Return the parameters for `compute_term_scores`. Shape (TAIL_PARAMETER_COUNT, len(Term))."""
        tail_parameters = np.array([astuple(tail or _DISABLED_TAIL) for tail in self.tails]).T
        return np.vstack([tail_parameters, self.budget_fractions])


def compute_term_scores(losses: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """Convert `losses` of shape (row_count, len(Term)) to scores.

    Args:
        losses: In nats.
        parameters: `Calibration.to_array()`, optionally with a row axis between its two axes.

    Returns:
        The score of each term before `Term.TOTAL`. The total's score replaces the highest of them if it is higher, so
        that each score has a window and a cause. Shape (row_count, Term.TOTAL).
    """
    *tail_parameters, budget_fractions = parameters
    all_scores = ExponentialTail(*tail_parameters).compute_score(losses, budget_fractions)
    scores = all_scores[:, : Term.TOTAL]
    highest_indices = (np.arange(len(scores)), scores.argmax(axis=1))
    scores[highest_indices] = np.maximum(scores[highest_indices], all_scores[:, Term.TOTAL])
    return scores


@dataclass(frozen=True)
class TailPrior:
    """The prior of an `ExponentialTail`, which stands in for missing video. Levels and scales are in nats.

    No value here limits the fit from above: a loss that the training video reaches often never alerts.

    Attributes:
        min_reference_level: Lower bound of the reference level, because little video shows few of the regular losses.
        scale: Prior scale.
        extrapolation_scale: Prior extrapolation scale.
        permanent_level_fraction: The fraction of `min_reference_level` that remains after any amount of video. A
            smaller deviation is not worth an alert, however rare it is.
        relative_extrapolation_scale: The prior extrapolation scale is at least this fraction of the reference level,
            because a view with large regular losses also varies more.
        half_weight_duration_s: With this much video, the fitted and the prior extrapolation scale have equal weight.
        bulk_scale_factor: Below 1, scores fall faster under the reference level, so alerts there are rarer than
            requested. It keeps the noise of a specialized term from outranking `Term.TOTAL` in regular frames.
        weight_tracks: Weight of `scale`, in tracks.
        min_exceedance_count: The fit uses at least this many of the largest losses, subject to the next bound.
        tracks_per_exceedance: The fit uses at most one loss for this many tracks.
        exceedances_per_day: The number of losses to fit per day of video.
        outlier_fraction: This fraction of them is clipped to the next largest, since training video has real anomalies.
    """

    min_reference_level: float
    scale: float
    extrapolation_scale: float
    permanent_level_fraction: float = 0.5
    relative_extrapolation_scale: float = 0.05
    half_weight_duration_s: float = HOUR_S
    bulk_scale_factor: float = 1.0
    weight_tracks: int = 5
    min_exceedance_count: int = 30
    tracks_per_exceedance: int = 4
    exceedances_per_day: int = 10
    outlier_fraction: float = 0.06


TERM_PRIORS = {
    Term.MOTION: TailPrior(20.0, scale=3.0, extrapolation_scale=1.5, bulk_scale_factor=0.4),
    Term.SPEED: TailPrior(10.0, scale=1.5, extrapolation_scale=0.5, bulk_scale_factor=0.5),
    Term.LOCATION: TailPrior(15.0, scale=2.0, extrapolation_scale=1.0, bulk_scale_factor=0.2),
    Term.DIRECTION: TailPrior(12.0, scale=2.0, extrapolation_scale=1.0, bulk_scale_factor=0.2),
    Term.FALL: TailPrior(10.0, scale=1.0, extrapolation_scale=0.5, bulk_scale_factor=0.4, permanent_level_fraction=1),
    Term.STAY: TailPrior(7.0, scale=1.0, extrapolation_scale=1.0, bulk_scale_factor=0.3, permanent_level_fraction=1),
    Term.ROUTE: TailPrior(15.0, scale=3.0, extrapolation_scale=2.0, bulk_scale_factor=0.4),
    Term.TOTAL: TailPrior(40.0, scale=5.0, extrapolation_scale=4.0),
}
"""With no video, these alert at about twice the usual speed, on a fall, and after three usual dwell times."""
BUDGET_WEIGHTS = dict.fromkeys(Term, 1) | {Term.SPEED: 3}
"""The terms' shares of the false-alert budget. Most real events in the public data sets are too fast."""


def fit_calibration(peak_losses: np.ndarray, duration_s: float) -> Calibration:
    """Fit the tail of each term.

    Args:
        peak_losses: The maximum losses of each held-out track, in nats, and -inf where a term did not score the
            track. Shape (track_count, len(Term)).
        duration_s: Duration of the video that the tracks come from.
    """
    tails = []
    for term in Term:
        term_peaks = peak_losses[np.isfinite(peak_losses[:, term]), term]
        is_scored = len(term_peaks) > 0 or term != Term.ROUTE
        tails.append(fit_tail(term_peaks, duration_s, TERM_PRIORS[term]) if is_scored else None)
    total_weight = sum(BUDGET_WEIGHTS[term] for term in Term if tails[term])
    return Calibration(tuple(tails), tuple(BUDGET_WEIGHTS[term] / total_weight for term in Term))


def fit_tail(peak_losses: np.ndarray, duration_s: float, prior: TailPrior) -> ExponentialTail:
    """Fit an exponential distribution to the largest values of `peak_losses`.

    Args:
        peak_losses: Maximum loss of each held-out track, in nats. Shape (track_count,).
        duration_s: Duration of the video that the tracks come from.
        prior: Stands in for missing video.
    """
    duration_days = duration_s / DAY_S
    desired_count = max(prior.min_exceedance_count, prior.exceedances_per_day * duration_days)
    exceedance_count = int(min(desired_count, len(peak_losses) // prior.tracks_per_exceedance))
    reference_level, scale = _estimate_tail(peak_losses, exceedance_count, prior)
    prior_weight = prior.half_weight_duration_s / (prior.half_weight_duration_s + duration_s)
    level_fraction = prior_weight + (1 - prior_weight) * prior.permanent_level_fraction
    reference_level = max(reference_level, level_fraction * prior.min_reference_level)
    prior_scale = max(prior.extrapolation_scale, prior.relative_extrapolation_scale * reference_level)
    return ExponentialTail(
        reference_level=float(reference_level),
        reference_rate_per_day=1 / duration_days,
        scale=float(scale * prior.bulk_scale_factor),
        extrapolation_scale=float(prior_weight * prior_scale + (1 - prior_weight) * scale),
    )


def _estimate_tail(peak_losses: np.ndarray, exceedance_count: int, prior: TailPrior) -> tuple[float, float]:
    """Return the level that one track is expected to exceed, and the scale. The outliers count as censored values."""
    if not exceedance_count:
        return -math.inf, prior.scale
    largest_losses = np.sort(peak_losses)[-exceedance_count - 1 :]
    cutoff = largest_losses[0]
    uncensored_count = exceedance_count - math.ceil(prior.outlier_fraction * exceedance_count)
    total_excess = (np.minimum(largest_losses, largest_losses[uncensored_count]) - cutoff).sum()
    scale = (total_excess + prior.weight_tracks * prior.scale) / (uncensored_count + prior.weight_tracks)
    return max(cutoff + scale * np.log(exceedance_count), largest_losses[uncensored_count]), scale
