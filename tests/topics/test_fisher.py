"""Fisher scores and the Fisher kernel."""

import numpy as np
import pytest
from scipy.special import digamma, gammaln, softmax

from monitor.topics.fisher import compute_fisher_scores, compute_fisher_vectors, estimate_fisher_information


def compute_reference_elbo(words, counts, alpha, channel_logits):
    """Evaluate equation 15 of Blei, Ng and Jordan term by term, at the optimal phi and gamma."""
    log_likelihood = sum(
        np.where(channel_words[:, None] < 0, 0, np.log(softmax(logits, axis=1)).T[channel_words])
        for channel_words, logits in zip(words.T, channel_logits, strict=True)
    )
    gamma = alpha + counts.sum() / len(alpha)
    for _ in range(150):
        phi = softmax(log_likelihood + digamma(gamma), axis=1)
        gamma = alpha + counts @ phi
    log_theta = digamma(gamma) - digamma(gamma.sum())

    def compute_expected_log_density(parameter):
        return gammaln(parameter.sum()) - gammaln(parameter).sum() + (parameter - 1) @ log_theta

    word_term = counts @ (phi * (log_theta + log_likelihood - np.log(phi))).sum(axis=1)
    return compute_expected_log_density(alpha) - compute_expected_log_density(gamma) + word_term


@pytest.mark.parametrize("vocabulary_sizes", [(5,), (4, 3, 2)], ids=["LDA", "S-LDA with three channels"])
def test_fisher_score_matches_numerical_gradient_of_elbo(vocabulary_sizes):
    rng = np.random.default_rng(len(vocabulary_sizes))
    topic_count = 3
    alpha = rng.uniform(1, 2, topic_count)
    channel_logits = [rng.normal(size=(topic_count, size)) for size in vocabulary_sizes]
    words = rng.integers(-1, vocabulary_sizes, (2, 9, len(vocabulary_sizes)))
    counts = rng.uniform(0, 2, (2, 9))
    parameters = np.concatenate([alpha, *(logits.ravel() for logits in channel_logits)])

    def compute_objective(parameters):
        alpha, *flat_logits = np.split(parameters, topic_count * np.cumsum([1, *vocabulary_sizes[:-1]]))
        return compute_reference_elbo(words[1], counts[1], alpha, [row.reshape(topic_count, -1) for row in flat_logits])

    numerical_gradient = [
        (compute_objective(parameters + step) - compute_objective(parameters - step)) / 2e-5
        for step in 1e-5 * np.eye(len(parameters))
    ]
    betas = [softmax(logits, axis=1) for logits in channel_logits]
    scores = compute_fisher_scores(words, counts, alpha, betas, tolerance=1e-10)
    np.testing.assert_allclose(scores[1], numerical_gradient, atol=1e-6)
    assert np.abs(numerical_gradient).max() > 0.3


def test_fisher_kernel_weights_shared_rare_word_above_shared_common_word():
    beta = np.array([[0.45, 0.45, 0.05, 0.05]])
    training_words = np.random.default_rng(0).choice(4, (200, 20, 1), p=beta[0])
    training_scores = compute_fisher_scores(training_words, np.ones((200, 20)), np.ones(1), [beta])
    words = np.array([[0, 2], [1, 2], [0, 3]])[..., None]
    scores = compute_fisher_scores(words, np.ones((3, 2)), np.ones(1), [beta])
    query, same_rare_word, same_common_word = compute_fisher_vectors(
        scores, estimate_fisher_information(training_scores)
    )
    assert query @ query == pytest.approx(1)
    assert query @ same_rare_word > query @ same_common_word
