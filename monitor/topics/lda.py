"""Unsupervised LDA by variational EM (section 3.2), the baseline for S-LDA.

`counts` always holds the word counts of each document, with shape (document_count, vocabulary_size).
"""

import numpy as np

from monitor.topics.dirichlet import fit_alpha
from monitor.topics.inference import compute_phi, infer_gamma
from monitor.topics.slda import estimate_beta

PRIOR_COUNT = 2.0
"""The weight, in words, of the smoothing prior on each row of beta."""

_INITIAL_ALPHA = 0.5
_MAX_E_STEP_ITERATIONS = 20
_E_STEP_TOLERANCE = 1e-2
_MAX_ALPHA_ITERATIONS = 10
_TIE_BREAKING_NOISE = 1e-6
_EPSILON = 1e-9


def to_sparse_documents(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct words of each document and their counts.

    Both arrays have shape (document_count, max_distinct_word_count). Padding has a count of 0.
    """
    max_distinct_word_count = max(1, np.count_nonzero(counts, axis=1).max())
    words = np.argsort(-counts, axis=1, kind="stable")[:, :max_distinct_word_count]
    return words, np.take_along_axis(counts, words, axis=1)


def fit_lda(
    counts: np.ndarray, topic_count: int, iteration_count: int = 30, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Run `iteration_count` iterations of variational EM.

    Returns:
        alpha, of shape (topic_count,), and beta, of shape (topic_count, vocabulary_size).
    """
    rng = np.random.default_rng(seed)
    words, word_counts = to_sparse_documents(counts)
    seed_documents = _select_seed_documents(counts, topic_count, rng)
    beta = estimate_beta(counts[seed_documents], counts.sum(axis=1).mean())
    alpha = np.full(topic_count, _INITIAL_ALPHA)
    for _ in range(iteration_count):
        # E step.
        likelihood = beta.T[words]
        gamma = infer_gamma(
            likelihood, word_counts, alpha, max_iterations=_MAX_E_STEP_ITERATIONS, tolerance=_E_STEP_TOLERANCE
        )
        expected_counts = np.zeros((counts.shape[1], topic_count))
        np.add.at(expected_counts, words, compute_phi(likelihood, gamma) * word_counts[..., None])
        # M step. By equation 3, gamma - alpha is each document's expected topic counts.
        beta = estimate_beta(expected_counts.T, PRIOR_COUNT)
        alpha = fit_alpha(gamma - alpha, max_iterations=_MAX_ALPHA_ITERATIONS)
    return alpha, beta


def infer_topic_proportions(counts: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Return the posterior mean of theta for each document. Shape (document_count, topic_count)."""
    words, word_counts = to_sparse_documents(counts)
    gamma = infer_gamma(beta.T[words], word_counts, alpha)
    proportions: np.ndarray = gamma / gamma.sum(axis=1, keepdims=True)
    return proportions


def _select_seed_documents(counts: np.ndarray, topic_count: int, rng: np.random.Generator) -> list[int]:
    """Select one document to initialize each topic, by farthest-first traversal in Hellinger distance."""
    unit_vectors = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), _EPSILON))
    selected_indices = [int(rng.integers(len(counts)))]
    max_similarities = rng.uniform(0, _TIE_BREAKING_NOISE, len(counts))
    while len(selected_indices) < topic_count:
        max_similarities = np.maximum(max_similarities, unit_vectors @ unit_vectors[selected_indices[-1]])
        selected_indices.append(int(max_similarities.argmin()))
    return selected_indices
