"""Fisher scores and the Fisher kernel for S-LDA and LDA.

A document's Fisher score is the gradient of its log-likelihood with respect to the model's parameters. The variational
bound replaces the log-likelihood here. gamma and phi are at their optimum, so they add no term to the gradient.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import digamma

from monitor.topics.inference import compute_phi, infer_gamma
from monitor.topics.slda import EmissionTable, scale_likelihood

INFORMATION_DAMPING = 0.1
"""The fraction of the mean information that is added to each element, so that a rare word cannot dominate."""

_EPSILON = 1e-12


def compute_fisher_scores(
    words: np.ndarray, counts: np.ndarray, alpha: np.ndarray, betas: Sequence[np.ndarray], tolerance: float = 1e-2
) -> np.ndarray:
    """Return the Fisher score of each document under S-LDA. LDA is the case of one channel.

    Args:
        words: Shape (document_count, word_count, channel_count).
        counts: The weight of each word. Shape (document_count, word_count).
        alpha: Shape (topic_count,).
        betas: One for each channel. Shapes (topic_count, vocabulary_size).
        tolerance: The convergence tolerance of gamma.

    Returns:
        For each document, the gradient in alpha, followed by the gradient in the logits of each channel's beta.
        Shape (document_count, parameter_count).
    """
    emission_table = EmissionTable([np.log(beta) for beta in betas])
    likelihood, _ = scale_likelihood(emission_table.compute_log_likelihood(words))
    gamma = infer_gamma(likelihood, counts, alpha, tolerance=tolerance)
    weighted_phi = compute_phi(likelihood, gamma) * counts[..., None]
    alpha_scores = digamma(alpha.sum()) - digamma(alpha) + digamma(gamma) - digamma(gamma.sum(axis=1, keepdims=True))
    beta_scores = [_compute_beta_scores(words[..., channel], weighted_phi, beta) for channel, beta in enumerate(betas)]
    return np.hstack([alpha_scores, *beta_scores])


def estimate_fisher_information(scores: np.ndarray) -> np.ndarray:
    """Estimate the damped diagonal of the Fisher information from `scores` (document_count, parameter_count)."""
    mean_squares = (scores**2).mean(axis=0)
    information: np.ndarray = mean_squares + INFORMATION_DAMPING * mean_squares.mean() + _EPSILON
    return information


def compute_fisher_vectors(scores: np.ndarray, information: np.ndarray | float = 1.0) -> np.ndarray:
    """Return unit vectors whose dot product is the Fisher kernel U' I^-1 U, with power normalization.

    The signed square root prevents a repeated word from dominating.

    Args:
        scores: The Fisher scores U. Shape (..., parameter_count).
        information: The diagonal of I. The default leaves the scores unweighted.
    """
    return normalize_vectors(np.sign(scores) * np.sqrt(np.abs(scores) / np.sqrt(information)))


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    unit_vectors: np.ndarray = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), _EPSILON)
    return unit_vectors


def _compute_beta_scores(words: np.ndarray, weighted_phi: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Return n_v phi_vk - beta_kv sum_u n_u phi_uk for one channel. An absent word is in neither term.

    The result has shape (document_count, topic_count * vocabulary_size).
    """
    document_count = len(words)
    topic_count, vocabulary_size = beta.shape
    bin_count = vocabulary_size + 1  # Bin 0 collects the absent word, and is discarded.
    first_bins = np.arange(document_count * topic_count).reshape(document_count, 1, topic_count) * bin_count
    bin_indices = first_bins + words[..., None] + 1
    binned_counts = np.bincount(bin_indices.ravel(), weighted_phi.ravel(), document_count * topic_count * bin_count)
    expected_counts = binned_counts.reshape(document_count, topic_count, bin_count)[..., 1:]
    scores: np.ndarray = expected_counts - beta * expected_counts.sum(axis=2, keepdims=True)
    return scores.reshape(document_count, -1)
