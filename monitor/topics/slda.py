"""Semi-latent Dirichlet allocation (section 3.3). Topics are observed in training, so beta is estimated by counting.

A word may have several channels, which are conditionally independent given the topic. The paper's model has one.
A negative word or topic index means that the value is absent.
"""

from collections.abc import Sequence

import numpy as np


def count_pairs(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Build a contingency table, such as (topic, word) or (document, topic). Pairs with an absent value are skipped.

    Args:
        rows: The row index of each pair. Shape (pair_count,).
        columns: The column index of each pair. Shape (pair_count,).
        shape: The shape of the table.
        weights: The weight of each pair. The default is 1.

    Returns:
        The summed weights, as float64.
    """
    row_count, column_count = shape
    is_present = (rows >= 0) & (columns >= 0)
    cell_indices = rows[is_present].astype(np.int64) * column_count + columns[is_present]
    present_weights = None if weights is None else weights[is_present]
    counts = np.bincount(cell_indices, present_weights, row_count * column_count)
    return counts.reshape(shape).astype(np.float64)


def estimate_beta(counts: np.ndarray, prior_count: float) -> np.ndarray:
    """Estimate beta_kv = p(w = v | z = k) as smoothed relative frequencies.

    Each row is shrunk towards the pooled word distribution of all topics, so that a rare topic cannot explain words
    that no topic has produced.

    Args:
        counts: Shape (topic_count, vocabulary_size).
        prior_count: The weight of the pooled distribution, in words.

    Returns:
        Rows that sum to 1. Shape (topic_count, vocabulary_size).
    """
    pooled_counts = counts.sum(axis=0) + prior_count / counts.shape[1]
    smoothed_counts = counts + prior_count * pooled_counts / pooled_counts.sum()
    beta: np.ndarray = smoothed_counts / smoothed_counts.sum(axis=1, keepdims=True)
    return beta


class EmissionTable:
    """A lookup table of log p(w | z) for words with several channels.

    Args:
        log_betas: The logarithm of each channel's beta. Shapes (topic_count, vocabulary_size).

    Attributes:
        log_probabilities: One row for each word of each channel. A row of zeros precedes each channel, so that the
            absent word, -1, contributes nothing. Shape (row_count, topic_count).
        channel_offsets: The row of each channel's word 0. Shape (channel_count,).
    """

    def __init__(self, log_betas: Sequence[np.ndarray]) -> None:
        blocks = [np.vstack([np.zeros(len(log_beta)), log_beta.T]) for log_beta in log_betas]
        self.log_probabilities: np.ndarray = np.vstack(blocks)
        self.channel_offsets: np.ndarray = np.cumsum([0, *map(len, blocks[:-1])]) + 1

    def get_channel_log_likelihoods(self, words: np.ndarray) -> np.ndarray:
        """Map words (..., channel_count) to log-likelihoods (..., channel_count, topic_count). An absent word has 0."""
        log_likelihoods: np.ndarray = self.log_probabilities[words + self.channel_offsets]
        return log_likelihoods

    def compute_log_likelihood(self, words: np.ndarray) -> np.ndarray:
        """Map words (..., channel_count) to log-likelihoods summed over channels (..., topic_count)."""
        log_likelihood: np.ndarray = self.get_channel_log_likelihoods(words).sum(axis=-2)
        return log_likelihood


def scale_likelihood(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Exponentiate `log_likelihood` (..., topic_count) without underflow.

    Returns:
        The likelihoods divided by their maximum over topics, and the logarithm of that maximum, of shape (...).
    """
    log_scale = log_likelihood.max(axis=-1)
    return np.exp(log_likelihood - log_scale[..., None]), log_scale
