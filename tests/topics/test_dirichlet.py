"""Estimation of Dirichlet priors and mixtures."""

import numpy as np
from scipy.optimize import minimize
from scipy.stats import dirichlet_multinomial

from monitor.topics.dirichlet import MIN_ALPHA, compute_log_evidence, fit_alpha, fit_dirichlet_mixture
from monitor.topics.slda import count_pairs, estimate_beta

DOCUMENT_LENGTH = 40


def sample_topic_counts(rng, alpha, document_count):
    return rng.multinomial(DOCUMENT_LENGTH, rng.dirichlet(alpha, document_count)).astype(float)


def test_estimators_recover_true_alpha_and_beta():
    rng = np.random.default_rng(1)
    alpha = np.array([0.3, 1.0, 2.5])
    beta = rng.dirichlet(np.ones(12), 3)
    counts = sample_topic_counts(rng, alpha, 3000)
    topics = np.repeat(np.tile(np.arange(3), 3000), counts.astype(int).ravel())
    words = (rng.random(len(topics))[:, None] > beta.cumsum(axis=1)[topics]).sum(axis=1)
    np.testing.assert_allclose(fit_alpha(counts), alpha, rtol=0.08)
    np.testing.assert_allclose(estimate_beta(count_pairs(topics, words, (3, 12)), 1), beta, atol=0.015)


def test_fit_alpha_matches_general_optimizer():
    counts = sample_topic_counts(np.random.default_rng(2), [0.5, 2.0, 1.0], 200)

    def compute_loss(log_alpha):
        return -dirichlet_multinomial.logpmf(counts, np.exp(log_alpha), DOCUMENT_LENGTH).sum()

    np.testing.assert_allclose(fit_alpha(counts), np.exp(minimize(compute_loss, np.zeros(3)).x), rtol=0.01)


def test_fit_alpha_keeps_mixed_documents_possible_after_single_topic_training():
    alpha = fit_alpha(30 * np.eye(4)[[0, 1, 2] * 10])
    assert alpha.min() == MIN_ALPHA
    assert np.isfinite(compute_log_evidence(np.full(4, 5.0), alpha))


def test_fit_dirichlet_mixture_learns_topic_cooccurrence():
    rng = np.random.default_rng(3)
    counts = np.vstack([sample_topic_counts(rng, alpha, 80) for alpha in ([4, 4, 0.01, 0.01], [0.01, 0.01, 4, 4])])
    regular_counts = np.array([20.0, 20, 0, 0])
    irregular_counts = np.array([20.0, 0, 20, 0])
    mixture = fit_dirichlet_mixture(counts)
    alpha = fit_alpha(counts)

    def compute_mixture_evidence(topic_counts):
        return np.logaddexp.reduce(np.log(mixture.weights) + compute_log_evidence(topic_counts, mixture.alphas))

    assert compute_mixture_evidence(regular_counts) - compute_mixture_evidence(irregular_counts) > 4
    assert abs(compute_log_evidence(regular_counts, alpha) - compute_log_evidence(irregular_counts, alpha)) < 0.5
