"""Variational EM steps on a flat array of words."""

import numpy as np

from monitor.topics.flat_corpus import FlatCorpus
from monitor.topics.inference import infer_gamma, initialize_gamma


def test_flat_corpus_converges_to_gamma_of_padded_inference():
    rng = np.random.default_rng(0)
    likelihood = rng.random((4, 9, 3))
    counts = rng.random((4, 9))
    alpha = np.full(3, 1.5)
    corpus = FlatCorpus(np.repeat(np.arange(4), 9), counts.ravel())
    gamma = initialize_gamma(likelihood, counts, alpha)
    for _ in range(200):
        gamma = corpus.compute_gamma(corpus.compute_phi(likelihood.reshape(-1, 3), gamma), alpha)
    np.testing.assert_allclose(gamma, infer_gamma(likelihood, counts, alpha, tolerance=1e-9), rtol=1e-5)


def test_count_words_skips_absent_words():
    corpus = FlatCorpus(np.zeros(3, int), np.array([1.0, 2.0, 4.0]))
    phi = np.array([[1, 0], [0.5, 0.5], [0, 1]])
    assert corpus.count_words(np.array([1, 1, -1]), phi, 2).tolist() == [[0, 0], [2, 1]]
