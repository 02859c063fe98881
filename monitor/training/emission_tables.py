"""Estimates beta, a normalized distribution p(word | topic), for every channel. Each track has a total weight of 1."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from monitor.features.motion_topics import FIRST_RUNNING_TOPIC, FIRST_WALKING_TOPIC, build_heading_prior
from monitor.features.quantization import RELATIVE_SPEED_STEP, Channel, get_vocabulary_sizes
from monitor.measurements.tables import compute_track_weights
from monitor.topics.flat_corpus import FlatCorpus
from monitor.topics.ordinal import OrdinalPrior, estimate_ordinal_distribution
from monitor.topics.slda import estimate_beta
from monitor.training.corpus import Corpus

_MIN_TOTAL_COUNT = 1e-9

ORDINAL_PRIORS = {
    Channel.RELATIVE_SPEED: OrdinalPrior(zero_fraction=0.6, mean_excess_words=1.5),
    Channel.LOCATION: OrdinalPrior(zero_fraction=0.6, mean_excess_words=3.0),
    Channel.DIRECTION: OrdinalPrior(zero_fraction=0.6, mean_excess_words=2.0),
    Channel.POSTURE: OrdinalPrior(zero_fraction=0.95, mean_excess_words=0.5),
    Channel.SIZE: OrdinalPrior(zero_fraction=0.6, mean_excess_words=2.5),
    Channel.SHAPE: OrdinalPrior(zero_fraction=0.6, mean_excess_words=3.5),
}
"""Each has the weight of two tracks. Word 0 holds all values up to the median, or for posture, all upright ones."""
_POSTURE_ERRORS = OrdinalPrior(zero_fraction=0.3, mean_excess_words=0.5)


@dataclass(frozen=True)
class EmissionParameters:
    """Constants of the emission tables. Counts are in tracks.

    Attributes:
        neighbour_weight: With labels, the fraction of a count that is added to the most similar codewords.
        balanced_topic_count: With labels, each topic's counts are scaled to this total, so that smoothing does not
            erase a class with one short example.
        labelled_word_prior_count: With labels, the smoothing of the motion words.
        labelled_speed_prior_count: With labels, the smoothing of the speed words.
        labelled_speed_sigma_words: With labels, the Gaussian blur of the speed counts, for people of other builds.
        heading_prior_weight: Without labels, the weight of each motion topic's defining headings against the observed
            ones. It keeps a topic's name true during EM.
        heading_floor: Without labels, added to every heading's weight, since a measured heading can be wrong.
        unlabelled_word_prior_count: Without labels, the smoothing of the motion words.
        unlabelled_uniform_fraction: Without labels, the probability of a motion word that is unrelated to the
            activity. Motion words also vary with clothing, size and occlusion.
        posture_error_fraction: The probability that a box is wrong. Without it, a slight stoop would be as unlikely as
            a fall in a view that has shown neither.
    """

    neighbour_weight: float = 0.3
    balanced_topic_count: float = 8.0
    labelled_word_prior_count: float = 1.0
    labelled_speed_prior_count: float = 0.3
    labelled_speed_sigma_words: float = 1.5
    heading_prior_weight: float = 4.0
    heading_floor: float = 0.003
    unlabelled_word_prior_count: float = 10.0
    unlabelled_uniform_fraction: float = 0.4
    posture_error_fraction: float = 0.2


_PARAMETERS = EmissionParameters()


def fit_log_betas(corpus: Corpus) -> tuple[list[np.ndarray], tuple[float, ...]]:
    """Return each channel's log beta with shape (topic_count, word_count), and its mean over the training words.

    A channel that the kind of corpus does not use is uniform.
    """
    vocabulary_sizes = get_vocabulary_sizes(len(corpus.neighbour_indices))
    words = corpus.word_batch.words
    weighted_words = FlatCorpus(corpus.rows["track"], compute_track_weights(corpus.rows))
    counts = [weighted_words.count_words(words[:, c], corpus.phi, vocabulary_sizes[c]).T for c in Channel]
    betas = [np.full(channel_counts.shape, 1 / channel_counts.shape[1]) for channel_counts in counts]

    # These channels are pooled over all rows, with or without a topic: few tracks are in their tails.
    for channel, prior in ORDINAL_PRIORS.items():
        pooled_counts = weighted_words.count_words(words[:, channel], np.ones((len(words), 1)), len(counts[channel].T))
        betas[channel][:] = estimate_ordinal_distribution(pooled_counts[:, 0], prior)
    betas[Channel.POSTURE] = _add_posture_errors(betas[Channel.POSTURE])
    betas[Channel.RELATIVE_SPEED] = _estimate_relative_speed_beta(counts[Channel.RELATIVE_SPEED], corpus)

    word_counts = counts[Channel.MOTION_WORD]
    if corpus.mirrored_words is None:
        betas[Channel.HEADING] = _estimate_heading_beta(counts[Channel.HEADING])
        betas[Channel.MOTION_WORD] = _estimate_unlabelled_word_beta(word_counts)
    else:
        mirrored_counts = weighted_words.count_words(corpus.mirrored_words, corpus.phi, len(word_counts.T)).T
        betas[Channel.MOTION_WORD] = _estimate_labelled_word_beta(word_counts + mirrored_counts, corpus)
        speed_counts = gaussian_filter1d(counts[Channel.SPEED], _PARAMETERS.labelled_speed_sigma_words, axis=1)
        betas[Channel.SPEED] = estimate_beta(_balance_topics(speed_counts), _PARAMETERS.labelled_speed_prior_count)
    means = tuple(_compute_mean_log_likelihood(beta, count) for beta, count in zip(betas, counts, strict=True))
    return [np.log(beta) for beta in betas], means


def _estimate_relative_speed_beta(counts: np.ndarray, corpus: Corpus) -> np.ndarray:
    """Without labels, standing and walking share the counts of all walking, and running those of all running."""
    if not corpus.is_labelled:
        counts = counts.copy()
        counts[:FIRST_RUNNING_TOPIC] = counts[FIRST_WALKING_TOPIC:FIRST_RUNNING_TOPIC].sum(axis=0)
        counts[FIRST_RUNNING_TOPIC:] = counts[FIRST_RUNNING_TOPIC:].sum(axis=0)
    prior = ORDINAL_PRIORS[Channel.RELATIVE_SPEED]
    beta = np.array([estimate_ordinal_distribution(topic_counts, prior) for topic_counts in counts])
    shifted_words = np.arange(counts.shape[1]) - round(corpus.speed_slack / RELATIVE_SPEED_STEP)
    beta = beta[:, np.where(shifted_words > 0, shifted_words, np.arange(counts.shape[1]) > 0)]
    normalized_beta: np.ndarray = beta / beta.sum(axis=1, keepdims=True)
    return normalized_beta


def _add_posture_errors(beta: np.ndarray) -> np.ndarray:
    error_distribution = estimate_ordinal_distribution(np.zeros(beta.shape[1]), _POSTURE_ERRORS)
    error_fraction = _PARAMETERS.posture_error_fraction
    mixed_beta: np.ndarray = (1 - error_fraction) * beta + error_fraction * error_distribution
    return mixed_beta


def _estimate_heading_beta(counts: np.ndarray) -> np.ndarray:
    frequencies = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    prior = _PARAMETERS.heading_prior_weight * build_heading_prior(len(counts))
    weights = frequencies + prior + _PARAMETERS.heading_floor
    beta: np.ndarray = weights / weights.sum(axis=1, keepdims=True)
    return beta


def _estimate_unlabelled_word_beta(counts: np.ndarray) -> np.ndarray:
    uniform_fraction = _PARAMETERS.unlabelled_uniform_fraction
    beta = estimate_beta(counts, _PARAMETERS.unlabelled_word_prior_count)
    mixed_beta: np.ndarray = (1 - uniform_fraction) * beta + uniform_fraction / counts.shape[1]
    return mixed_beta


def _estimate_labelled_word_beta(counts: np.ndarray, corpus: Corpus) -> np.ndarray:
    smoothed_counts = counts + _PARAMETERS.neighbour_weight * counts[:, corpus.neighbour_indices].mean(axis=2)
    return estimate_beta(_balance_topics(smoothed_counts), _PARAMETERS.labelled_word_prior_count)


def _balance_topics(counts: np.ndarray) -> np.ndarray:
    totals = np.maximum(counts.sum(axis=1, keepdims=True), _MIN_TOTAL_COUNT)
    balanced_counts: np.ndarray = _PARAMETERS.balanced_topic_count * counts / totals
    return balanced_counts


def _compute_mean_log_likelihood(beta: np.ndarray, counts: np.ndarray) -> float:
    """Average log beta over `counts` plus one track drawn from beta. Without counts, it is the negative entropy."""
    return float(np.average(np.log(beta), weights=counts + beta / len(beta)))
