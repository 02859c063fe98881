"""Fits the S-LDA model of regular behaviour to a corpus."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.measurements.tables import compute_row_durations_s, group_rows_by_track
from monitor.model.behaviour import LONG_WINDOW_S, BehaviourModel
from monitor.topics.dirichlet import MIN_ALPHA, fit_alpha, fit_dirichlet_mixture
from monitor.topics.flat_corpus import FlatCorpus
from monitor.topics.slda import EmissionTable, scale_likelihood
from monitor.training.corpus import Corpus
from monitor.training.dwell import fit_dwell_distribution
from monitor.training.emission_tables import fit_log_betas


@dataclass(frozen=True)
class BehaviourParameters:
    """Constants for fitting a `BehaviourModel`.

    Turns and pauses mix motion topics in regular tracks, however few of them the corpus has, while a mix of labelled
    actions is informative. The two kinds of topics therefore have different priors and weights.

    Attributes:
        max_documents: More documents than this are subsampled.
        max_alpha: Upper bound of alpha. However similar whole tracks are, a short window holds one action.
        labelled_min_alpha: Lower bound of alpha for the user's classes.
        labelled_composition_weight: Weight of the composition loss for the user's classes.
        unlabelled_min_alpha: Lower bound of alpha for motion topics.
        unlabelled_composition_weight: Weight of the composition loss for motion topics.
        em_iterations: Iterations of variational EM for latent activity topics. They start from a rule on speed and
            heading, which is already near a fixed point.
    """

    max_documents: int = 3000
    max_alpha: float = 0.7
    labelled_min_alpha: float = MIN_ALPHA
    labelled_composition_weight: float = 2.0
    unlabelled_min_alpha: float = 0.2
    unlabelled_composition_weight: float = 0.15
    em_iterations: int = 3


_PARAMETERS = BehaviourParameters()


def infer_latent_topics(corpus: Corpus) -> Corpus:
    """Replace the initial topics of an unlabelled corpus by their posterior, with each track as one document.

    A row without an initial topic, such as that of a runner where running is rare, stays without one.
    """
    has_topic = corpus.phi.any(axis=1)
    tracks = FlatCorpus(corpus.rows["track"], compute_row_durations_s(corpus.rows))
    for _ in range(_PARAMETERS.em_iterations):
        log_betas, _ = fit_log_betas(corpus)
        likelihood, _ = scale_likelihood(EmissionTable(log_betas).compute_log_likelihood(corpus.word_batch.words))
        gamma = tracks.compute_gamma(corpus.phi, _PARAMETERS.max_alpha)
        corpus = replace(corpus, phi=tracks.compute_phi(likelihood, gamma) * has_topic[:, None])
    return corpus


def fit_behaviour(corpus: Corpus) -> BehaviourModel:
    """Fit the emission tables, the Dirichlet priors and the usual dwell time."""
    durations_s = compute_row_durations_s(corpus.rows)
    tracks = group_rows_by_track(corpus.rows)
    # One pseudo-document of 1 s per topic ensures that every topic has support.
    pseudo_documents = np.eye(len(corpus.topic_names))
    topic_counts = np.vstack([_count_topic_seconds(corpus, tracks, durations_s), pseudo_documents])
    topic_durations_s = topic_counts.sum(axis=0) - 1
    if corpus.is_labelled:
        min_alpha = _PARAMETERS.labelled_min_alpha
        composition_weight = _PARAMETERS.labelled_composition_weight
    else:
        min_alpha = _PARAMETERS.unlabelled_min_alpha
        composition_weight = _PARAMETERS.unlabelled_composition_weight
    log_betas, mean_log_likelihoods = fit_log_betas(corpus)
    usual_dwell_time_s, dwell_exponent = fit_dwell_distribution(corpus.rows, corpus.word_batch)
    return BehaviourModel(
        topics=corpus.topic_names,
        log_betas=log_betas,
        mean_log_likelihoods=mean_log_likelihoods,
        alpha=np.minimum(fit_alpha(topic_counts, min_alpha), _PARAMETERS.max_alpha),
        mixture=fit_dirichlet_mixture(topic_counts, min_alpha),
        composition_weight=composition_weight,
        usual_dwell_time_s=usual_dwell_time_s,
        dwell_exponent=dwell_exponent,
        topic_fractions=tuple((topic_durations_s / max(topic_durations_s.sum(), 1)).tolist()),
    )


def _count_topic_seconds(corpus: Corpus, tracks: list[np.ndarray], durations_s: np.ndarray) -> np.ndarray:
    """Split tracks into documents of `LONG_WINDOW_S`. Return the whole seconds per topic of the non-empty ones."""
    document_indices = np.zeros(len(corpus.rows), int)
    document_count = 0
    for row_indices in tracks:
        document_indices[row_indices] = document_count + np.cumsum(durations_s[row_indices]) // LONG_WINDOW_S
        document_count = document_indices[row_indices[-1]] + 1
    counts = FlatCorpus(document_indices, durations_s).compute_gamma(corpus.phi, alpha=0)
    counts = np.round(counts[:: 1 + document_count // _PARAMETERS.max_documents])
    non_empty_counts: np.ndarray = counts[counts.any(axis=1)]
    return non_empty_counts
