"""Variational inference for LDA (section 3.4), and the lower bound on a document's log-likelihood (section 3.5).

    phi_nk  is proportional to  p(w_n | z = k) * exp(digamma(gamma_k))    (equation 2)
    gamma_k  =  alpha_k + sum_n count_n * phi_nk                          (equation 3)

Every function takes a batch of documents, in arrays with these names and shapes:

    likelihood  (..., word_count, topic_count)  p(w_n | z). Scaling a word's row adds a constant to the bound and
                                                leaves the posteriors unchanged.
    counts      (..., word_count)               The weight of each word. Short documents are padded with 0.
    alpha       (..., topic_count)              The Dirichlet prior.
    gamma       (..., topic_count)              The variational Dirichlet posterior.
"""

import numpy as np
from scipy.special import digamma, gammaln

WARM_START_WEIGHT = 0.25
"""The weight of a window's previous gamma in its initial gamma."""

STEP_SIZE_GROWTH = 1.6
"""The fixed-point updates converge slowly, so the step size grows by this factor while their direction is stable."""

MAX_STEP_SIZE = 8.0

WARM_START_TOLERANCE = 0.005
"""A window has converged when the L1 norm of its gamma update is at most this."""

MAX_WARM_START_ITERATIONS = 25

_MIN_COMPACTED_BATCH_SIZE = 64  # Removing converged windows from a smaller batch costs more than it saves.
_MIN_LIKELIHOOD = 1e-12  # A smaller value would underflow in single precision.
_EPSILON = 1e-30


def initialize_gamma(likelihood: np.ndarray, counts: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return gamma by equation 3, with each phi computed from its own word only."""
    uniform_weights = np.ones(likelihood.shape[-1])
    gamma: np.ndarray = alpha + _sum_over_words(counts / _sum_over_topics(likelihood, uniform_weights), likelihood)
    return gamma


def infer_gamma(
    likelihood: np.ndarray,
    counts: np.ndarray,
    alpha: np.ndarray,
    initial_gamma: np.ndarray | None = None,
    max_iterations: int = 200,
    tolerance: float = 1e-4,
) -> np.ndarray:
    """Iterate equations 2 and 3, and return gamma.

    Args:
        likelihood: Shape (..., word_count, topic_count).
        counts: Shape (..., word_count).
        alpha: Shape (..., topic_count).
        initial_gamma: The starting point. The default is the result of `initialize_gamma`.
        max_iterations: The maximum number of updates.
        tolerance: Stop when every element of gamma changes by less than this. With 0, all iterations run.
    """
    gamma = initialize_gamma(likelihood, counts, alpha) if initial_gamma is None else initial_gamma
    for _ in range(max_iterations):
        previous_gamma = gamma
        gamma = _update_gamma(likelihood, counts, alpha, gamma)
        if tolerance and np.abs(gamma - previous_gamma).max(initial=0) < tolerance:
            break
    return gamma


def update_gamma_warm_start(
    likelihood: np.ndarray, counts: np.ndarray, alpha: np.ndarray, previous_gamma: np.ndarray
) -> np.ndarray:
    """Infer gamma for sliding windows, starting near their previous posteriors. This is the fast path for scoring.

    The initial gamma mixes `previous_gamma` with a cold start. From `previous_gamma` alone, a topic whose weight has
    collapsed would never recover.

    Args:
        likelihood: Shape (window_count, word_count, topic_count).
        counts: Shape (window_count, word_count).
        alpha: Broadcastable to (window_count, topic_count).
        previous_gamma: Shape (window_count, topic_count). The row of a new window is zero.

    Returns:
        gamma, as float64. Shape (window_count, topic_count).
    """
    # Work in single precision with the window axis last, so that each NumPy call is vectorized across windows.
    # The einsum subscripts are w: word, k: topic, n: window.
    likelihood = np.maximum(likelihood.transpose(1, 2, 0), _MIN_LIKELIHOOD, dtype=np.float32, order="C")
    counts = counts.T.astype(np.float32, order="C")
    alpha = np.broadcast_to(alpha, previous_gamma.shape).T.astype(np.float32, order="C")
    previous_gamma = previous_gamma.T.astype(np.float32, order="C")

    cold_gamma = alpha + np.einsum("wn,wkn->kn", counts / likelihood.sum(axis=1), likelihood)
    warm_gamma = WARM_START_WEIGHT * previous_gamma + (1 - WARM_START_WEIGHT) * cold_gamma
    gamma = np.where(previous_gamma > 0, warm_gamma, cold_gamma)
    final_gamma: np.ndarray = gamma
    window_indices = np.arange(gamma.shape[1])
    is_active = np.ones(gamma.shape[1], bool)
    step_size = np.ones(gamma.shape[1], np.float32)
    update = np.zeros_like(gamma)

    for _ in range(MAX_WARM_START_ITERATIONS):
        previous_update = update
        topic_weights = approximate_exp_digamma(gamma)
        word_weights = counts / np.einsum("wkn,kn->wn", likelihood, topic_weights)
        update = alpha + topic_weights * np.einsum("wn,wkn->kn", word_weights, likelihood) - gamma

        has_same_direction = np.einsum("kn,kn->n", update, previous_update) > 0
        step_size = np.where(has_same_direction, np.minimum(step_size * STEP_SIZE_GROWTH, MAX_STEP_SIZE), 1)
        was_active = is_active
        is_active = was_active & (np.abs(update).sum(axis=0) > WARM_START_TOLERANCE)
        # A window takes a step of size 1 in the iteration in which it converges, and of size 0 afterwards.
        gamma = np.maximum(gamma + update * np.where(is_active, step_size, was_active), alpha)

        active_count = int(np.count_nonzero(is_active))
        if not active_count:
            break
        if len(window_indices) > max(2 * active_count, _MIN_COMPACTED_BATCH_SIZE):
            final_gamma[:, window_indices] = gamma
            active_indices = np.flatnonzero(is_active)
            batch_arrays = (window_indices, likelihood, counts, alpha, gamma, is_active, step_size, update)
            window_indices, likelihood, counts, alpha, gamma, is_active, step_size, update = (
                array.take(active_indices, -1) for array in batch_arrays
            )
    final_gamma[:, window_indices] = gamma
    return final_gamma.T.astype(float, order="C")


def approximate_exp_digamma(gamma: np.ndarray) -> np.ndarray:
    """Return exp(digamma(gamma)) with a relative error of about 0.001, several times faster than SciPy.

    It applies the recurrence digamma(x) = digamma(x + 1) - 1 / x twice, and then the asymptotic series
    exp(digamma(x + 1/2)) = x + 1 / (24 x).
    """
    shifted = gamma + 1.5
    approximation: np.ndarray = (shifted + (1 / 24) / shifted) * np.exp(-1 / gamma - 1 / (gamma + 1))
    return approximation


def compute_phi(likelihood: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Return phi by equation 2. It approximates p(z_n | document). Shape (..., word_count, topic_count)."""
    topic_weights = np.exp(digamma(gamma))
    phi: np.ndarray = likelihood * topic_weights[..., None, :] / _sum_over_topics(likelihood, topic_weights)[..., None]
    return phi


def compute_elbo(likelihood: np.ndarray, counts: np.ndarray, alpha: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Return the lower bound on log p(w | alpha, beta) at `gamma` and its optimal phi, in nats. Shape (...).

    With phi at its optimum, the bound of section 3.5 simplifies to

        sum_n count_n * log(sum_k p(w_n | k) * exp(E[log theta_k]))  -  KL(q(theta) || p(theta))
    """
    expected_log_theta = _compute_expected_log_theta(gamma)
    word_term = np.einsum("...w,...w", counts, np.log(_sum_over_topics(likelihood, np.exp(expected_log_theta))))
    elbo: np.ndarray = word_term - _compute_dirichlet_divergence(alpha, gamma, expected_log_theta)
    return elbo


def compute_kl_divergence(alpha: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Return KL(q(theta) || p(theta)) in nats: the term of the bound for the topic proportions. Shape (...)."""
    return _compute_dirichlet_divergence(alpha, gamma, _compute_expected_log_theta(gamma))


def _update_gamma(likelihood: np.ndarray, counts: np.ndarray, alpha: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Apply equation 3 with equation 2 substituted, so that phi is never stored."""
    topic_weights = np.exp(digamma(gamma))
    word_weights = counts / _sum_over_topics(likelihood, topic_weights)
    updated_gamma: np.ndarray = alpha + topic_weights * _sum_over_words(word_weights, likelihood)
    return updated_gamma


def _compute_dirichlet_divergence(alpha: np.ndarray, gamma: np.ndarray, expected_log_theta: np.ndarray) -> np.ndarray:
    topic_terms = (gammaln(alpha) - gammaln(gamma) + (gamma - alpha) * expected_log_theta).sum(axis=-1)
    divergence: np.ndarray = topic_terms + gammaln(gamma.sum(axis=-1)) - gammaln(alpha.sum(axis=-1))
    return divergence


def _compute_expected_log_theta(gamma: np.ndarray) -> np.ndarray:
    expected_log_theta: np.ndarray = digamma(gamma) - digamma(gamma.sum(axis=-1, keepdims=True))
    return expected_log_theta


def _sum_over_topics(likelihood: np.ndarray, topic_weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum for each word, which is always positive. Shape (..., word_count)."""
    word_sums: np.ndarray = (likelihood @ topic_weights[..., None])[..., 0] + _EPSILON
    return word_sums


def _sum_over_words(word_weights: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """Return the weighted sum for each topic. Shape (..., topic_count)."""
    topic_sums: np.ndarray = (word_weights[..., None, :] @ likelihood)[..., 0, :]
    return topic_sums
