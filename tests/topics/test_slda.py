"""Smoothing of beta, and emission lookup for words with several channels."""

import numpy as np

from monitor.topics.slda import EmissionTable, estimate_beta


def test_estimate_beta_gives_empty_topic_the_pooled_distribution():
    beta = estimate_beta(np.array([[90.0, 10, 0], [0, 0, 0]]), 1)
    np.testing.assert_allclose(beta[1], [0.9, 0.1, 0], atol=0.01)


def test_emission_table_multiplies_channels_and_skips_absent_words():
    first_beta = np.array([[0.2, 0.8], [0.6, 0.4]])
    second_beta = np.array([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]])
    table = EmissionTable([np.log(first_beta), np.log(second_beta)])
    likelihood = np.exp(table.compute_log_likelihood(np.array([[1, 2], [0, -1], [-1, 0]])))
    np.testing.assert_allclose(likelihood, [[0.56, 0.08], [0.2, 0.6], [0.1, 0.5]])
