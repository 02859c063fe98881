"""Unsupervised LDA."""

import numpy as np

from monitor.topics.lda import fit_lda


def test_fit_lda_recovers_true_topics():
    rng = np.random.default_rng(4)
    true_beta = np.kron(np.eye(3), np.full(5, 0.2))
    counts = np.array([rng.multinomial(60, theta @ true_beta) for theta in rng.dirichlet([0.3] * 3, 150)], float)
    _, fitted_beta = fit_lda(counts, 3)
    l1_distances = np.abs(fitted_beta[:, None] - true_beta).sum(axis=2)
    assert l1_distances.min(axis=0).max() < 0.12
