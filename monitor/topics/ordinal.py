"""Estimates the distribution of an ordinal word, such as a quantized speed, whose high values are rare."""

from dataclasses import dataclass

import numpy as np

BULK_FRACTION = 0.8
"""This fraction of the counts is modelled by its frequencies, and the rest by a geometric tail."""
MAX_EXCESS_QUANTILE = 0.95
"""Excesses above this quantile are clipped to it, so that tracking errors and real anomalies do not set the tail."""


@dataclass(frozen=True)
class OrdinalPrior:
    """A prior with the weight of a few tracks, which any larger number of tracks overrules.

    Attributes:
        zero_fraction: The probability of word 0.
        mean_excess_words: The mean of the geometric distribution of the other words, counted from word 1.
        count: The weight of the prior, in the unit of the counts.
    """

    zero_fraction: float
    mean_excess_words: float
    count: float = 2.0


def estimate_ordinal_distribution(counts: np.ndarray, prior: OrdinalPrior) -> np.ndarray:
    """Return probabilities that sum to 1, and that fall at a rate estimated from `counts` beyond their bulk.

    The loss of a word therefore keeps growing with its value, also where there are no counts.

    Args:
        counts: The weight of each word. Shape (vocabulary_size,).
        prior: Stands in for missing counts.
    """
    prior_tail = _build_geometric_distribution(prior.mean_excess_words, len(counts) - 1)
    smoothed_counts = counts + prior.count * np.append(prior.zero_fraction, (1 - prior.zero_fraction) * prior_tail)
    probabilities: np.ndarray = smoothed_counts / smoothed_counts.sum()
    tail_start = min(int(np.searchsorted(np.cumsum(probabilities), BULK_FRACTION)) + 1, len(counts) - 1)

    tail_counts = counts[tail_start:]
    max_excess = np.searchsorted(np.cumsum(tail_counts), MAX_EXCESS_QUANTILE * tail_counts.sum()) + 1
    total_excess = tail_counts @ np.minimum(np.arange(len(tail_counts)), max_excess)
    mean_excess = (total_excess + prior.count * prior.mean_excess_words) / (tail_counts.sum() + prior.count)
    tail_probability = probabilities[tail_start:].sum()
    probabilities[tail_start:] = tail_probability * _build_geometric_distribution(mean_excess, len(tail_counts))
    return probabilities


def _build_geometric_distribution(mean: float, length: int) -> np.ndarray:
    weights = (mean / (1 + mean)) ** np.arange(length)
    probabilities: np.ndarray = weights / weights.sum()
    return probabilities
