"""Variational inference, checked against exact enumeration, sampling and scikit-learn."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma, logsumexp
from scipy.stats import dirichlet
from sklearn.decomposition import LatentDirichletAllocation

from monitor.topics.inference import (
    approximate_exp_digamma,
    compute_elbo,
    compute_kl_divergence,
    compute_phi,
    infer_gamma,
    update_gamma_warm_start,
)

SEEDS = st.integers(0, 10**6)


def sample_document(seed, word_count=5, topic_count=3):
    """Return the likelihood matrix of a random document, and a random alpha."""
    rng = np.random.default_rng(seed)
    beta = rng.dirichlet(np.full(6, 0.5), topic_count) + 1e-6
    return beta.T[rng.integers(6, size=word_count)], rng.uniform(0.05, 3, topic_count)


def compute_exact_log_likelihood(likelihood, alpha):
    """Sum over all topic assignments, with their probabilities from a Polya urn."""
    log_probabilities = []
    for assignment in product(range(len(alpha)), repeat=len(likelihood)):
        urn = alpha.copy()
        log_probability = 0.0
        for word_likelihood, topic in zip(likelihood, assignment, strict=True):
            log_probability += np.log(urn[topic] / urn.sum() * word_likelihood[topic])
            urn[topic] += 1
        log_probabilities.append(log_probability)
    return logsumexp(log_probabilities)


def test_infer_gamma_matches_scikit_learn_e_step():
    counts = np.random.default_rng(0).poisson(1.0, (40, 30))
    reference = LatentDirichletAllocation(
        4, doc_topic_prior=0.9, max_iter=5, mean_change_tol=1e-10, max_doc_update_iter=5000, random_state=0
    ).fit(counts)
    likelihood = reference.exp_dirichlet_component_.T
    gamma = infer_gamma(likelihood, counts.astype(float), np.full(4, 0.9), max_iterations=5000, tolerance=1e-10)
    np.testing.assert_allclose(gamma / gamma.sum(axis=1, keepdims=True), reference.transform(counts), atol=1e-6)


@given(SEEDS)
def test_elbo_never_exceeds_exact_log_likelihood(seed):
    likelihood, alpha = sample_document(seed)
    counts = np.ones(len(likelihood))
    elbo = compute_elbo(likelihood, counts, alpha, infer_gamma(likelihood, counts, alpha))
    assert -3 < elbo - compute_exact_log_likelihood(likelihood, alpha) <= 1e-9


def test_elbo_is_exact_when_each_word_determines_its_topic():
    likelihood = 0.2 * np.eye(3)[[0, 0, 2, 1]] + 1e-14
    alpha = np.array([0.3, 1.0, 2.0])
    counts = np.ones(4)
    elbo = compute_elbo(likelihood, counts, alpha, infer_gamma(likelihood, counts, alpha))
    assert elbo == pytest.approx(compute_exact_log_likelihood(likelihood, alpha))


@given(SEEDS)
def test_infer_gamma_never_decreases_elbo(seed):
    likelihood, alpha = sample_document(seed, word_count=12)
    counts = np.ones(12)
    gammas = [infer_gamma(likelihood, counts, alpha, max_iterations=count, tolerance=0) for count in range(8)]
    assert np.diff([compute_elbo(likelihood, counts, alpha, gamma) for gamma in gammas]).min() > -1e-9


@given(SEEDS)
def test_infer_gamma_is_invariant_to_padding_and_batching(seed):
    likelihood, alpha = sample_document(seed)
    longer_likelihood, _ = sample_document(seed + 1, word_count=7)
    batch = np.stack([np.vstack([likelihood, np.zeros((2, 3))]), longer_likelihood])
    counts = np.array([[1, 1, 1, 1, 1, 0, 0], [1] * 7], float)
    batch_gamma = infer_gamma(batch, counts, alpha, max_iterations=9, tolerance=0)
    np.testing.assert_allclose(
        batch_gamma[0], infer_gamma(likelihood, np.ones(5), alpha, max_iterations=9, tolerance=0)
    )


def test_approximate_exp_digamma_matches_scipy():
    gamma = np.geomspace(0.02, 100, 300)
    np.testing.assert_allclose(approximate_exp_digamma(gamma), np.exp(digamma(gamma)), rtol=1e-3)


def test_warm_start_reaches_elbo_of_cold_start():
    rng = np.random.default_rng(0)
    alpha = np.full(4, 0.2)
    counts = np.full((300, 15), 0.2)
    likelihood = rng.dirichlet(np.full(4, 0.3), (300, 40)) * np.repeat(rng.random((300, 4, 4)), 10, axis=1)
    warm_gamma = np.zeros((300, 4))
    elbo_gaps = []
    for window_start in range(25):
        window = likelihood[:, window_start : window_start + 15]
        warm_gamma = update_gamma_warm_start(window, counts, alpha, warm_gamma)
        cold_elbo = compute_elbo(window, counts, alpha, infer_gamma(window, counts, alpha))
        elbo_gaps.append(cold_elbo - compute_elbo(window, counts, alpha, warm_gamma))
    assert np.mean(np.array(elbo_gaps) < 0.1) > 0.999


def test_kl_divergence_matches_monte_carlo_estimate():
    alpha = np.array([0.7, 1.5, 2.0])
    gamma = np.array([6.0, 2.0, 2.5])
    theta = np.random.default_rng(0).dirichlet(gamma, 50_000).T
    estimate = np.mean(dirichlet.logpdf(theta, gamma) - dirichlet.logpdf(theta, alpha))
    assert compute_kl_divergence(alpha, gamma) == pytest.approx(estimate, abs=0.02)


def test_compute_phi_resolves_ambiguous_word_from_document_context():
    likelihood = np.array([[0.9, 0.1]] * 9 + [[0.4, 0.6]])
    phi = compute_phi(likelihood, infer_gamma(likelihood, np.ones(10), np.full(2, 0.1)))
    assert phi[-1].argmax() == 0
