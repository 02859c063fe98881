"""Estimation of Dirichlet priors from topic counts (section 3.3).

The method is the fixed-point iteration for the Dirichlet-multinomial in Minka, "Estimating a Dirichlet distribution".
"""

import msgspec
import numpy as np
from scipy.special import digamma, gammaln, softmax

MIN_ALPHA = 0.02
"""If every document has a single topic, the estimate tends to 0, and any mix of topics would become impossible."""

MAX_PRECISION = 50.0
"""The upper limit of the sum of alpha."""

MIN_DOCUMENTS_PER_COMPONENT = 5
MAX_COMPONENTS = 5

_INITIAL_ALPHA = 0.5
_INITIAL_RESPONSIBILITY_FLOOR = 0.01
_RELATIVE_TOLERANCE = 1e-4
_EPSILON = 1e-12


class DirichletMixture(msgspec.Struct, frozen=True):
    """A mixture of Dirichlet distributions. Unlike a single Dirichlet, it can represent which topics co-occur.

    Attributes:
        weights: The mixing proportions. Shape (component_count,).
        alphas: The parameter of each component. Shape (component_count, topic_count).
    """

    weights: np.ndarray
    alphas: np.ndarray


def compute_log_evidence(counts: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return log p(z | alpha) for topic sequences z, with theta integrated out.

    Args:
        counts: The topic counts of each sequence. Shape (..., topic_count).
        alpha: The Dirichlet parameter, broadcastable against `counts`.

    Returns:
        Log-probabilities in nats. Shape (...).
    """
    precision = alpha.sum(axis=-1)
    topic_terms = (gammaln(counts + alpha) - gammaln(alpha)).sum(axis=-1)
    log_evidence: np.ndarray = gammaln(precision) - gammaln(counts.sum(axis=-1) + precision) + topic_terms
    return log_evidence


def fit_alpha(counts: np.ndarray, min_alpha: float = MIN_ALPHA, max_iterations: int = 200) -> np.ndarray:
    """Return the maximum-likelihood alpha. Shape (topic_count,).

    Args:
        counts: The topic counts of each document. Shape (document_count, topic_count).
        min_alpha: The lower limit of each element.
        max_iterations: The maximum number of fixed-point updates.
    """
    unique_counts, multiplicities = np.unique(counts, axis=0, return_counts=True)
    alpha = np.full(unique_counts.shape[1], _INITIAL_ALPHA)
    for _ in range(max_iterations):
        previous_alpha = alpha
        alpha = _update_alpha(unique_counts, multiplicities, alpha, min_alpha)
        if np.allclose(alpha, previous_alpha, rtol=_RELATIVE_TOLERANCE):
            break
    return alpha


def fit_dirichlet_mixture(
    counts: np.ndarray, min_alpha: float = MIN_ALPHA, iteration_count: int = 40
) -> DirichletMixture:
    """Fit a mixture of up to `MAX_COMPONENTS` Dirichlet distributions by EM.

    Each component is initialized from the documents dominated by one of the most common topics, and the last from all
    other documents. If fewer than two topics dominate enough documents, the result has one component.

    Args:
        counts: The topic counts of each document. Shape (document_count, topic_count).
        min_alpha: The lower limit of each element of each component.
        iteration_count: The number of EM iterations.
    """
    dominant_topics = counts.argmax(axis=1)
    document_counts = np.bincount(dominant_topics)
    common_topics = np.argsort(-document_counts)[: MAX_COMPONENTS - 1]
    seed_topics = [topic for topic in common_topics if document_counts[topic] >= MIN_DOCUMENTS_PER_COMPONENT]
    if len(seed_topics) < 2:
        return DirichletMixture(np.ones(1), fit_alpha(counts, min_alpha)[None])

    memberships = [dominant_topics == topic for topic in seed_topics]
    memberships.append(~np.isin(dominant_topics, seed_topics))
    component_count = len(memberships)
    responsibilities = np.array(memberships) + _INITIAL_RESPONSIBILITY_FLOOR
    alphas = np.full((component_count, counts.shape[1]), _INITIAL_ALPHA)
    for _ in range(iteration_count):
        components = zip(responsibilities, alphas, strict=True)
        alphas = np.array(
            [_update_alpha(counts, document_weights, alpha, min_alpha) for document_weights, alpha in components]
        )
        weights = (responsibilities.sum(axis=1) + 1) / (responsibilities.sum() + component_count)
        responsibilities = softmax(np.log(weights)[:, None] + compute_log_evidence(counts, alphas[:, None]), axis=0)
    return DirichletMixture(weights, alphas)


def _update_alpha(counts: np.ndarray, document_weights: np.ndarray, alpha: np.ndarray, min_alpha: float) -> np.ndarray:
    """Apply one fixed-point update. It uses counts, so it needs no logarithm of a proportion that may be 0."""
    precision = alpha.sum()
    numerator = document_weights @ (digamma(counts + alpha) - digamma(alpha))
    denominator = document_weights @ (digamma(counts.sum(axis=1) + precision) - digamma(precision))
    unbounded_alpha = alpha * numerator / max(denominator, _EPSILON)
    capped_alpha = unbounded_alpha * MAX_PRECISION / max(unbounded_alpha.sum(), MAX_PRECISION)
    bounded_alpha: np.ndarray = np.maximum(capped_alpha, min_alpha)
    return bounded_alpha
