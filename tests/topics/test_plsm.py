"""The PLSM objective, its EM updates and its Fisher score."""

from itertools import islice

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.signal import convolve2d
from scipy.special import gammaln, softmax
from scipy.stats import poisson

from monitor.topics.plsm import (
    SPARSITY_SCALE,
    DocumentTimeline,
    EmState,
    PlsmModel,
    compute_motif_fisher_score,
    infer_starts,
    iterate_em,
    run_em,
)


def sample_model_and_documents(seed, motif_count=2, motif_length=4, word_count=5):
    """Return a random model, and unrelated documents of 9, 1 and 14 steps."""
    rng = np.random.default_rng(seed)
    flat_motifs = rng.dirichlet(np.full(motif_length * word_count, 2.0), motif_count)
    motifs = flat_motifs.reshape(motif_count, motif_length, word_count)
    documents = [rng.poisson(rng.exponential(1.5, (step_count, word_count))) for step_count in (9, 1, 14)]
    return PlsmModel(motifs, rng.uniform(0.01, 0.3, word_count), rng.choice([0, 0.5, 3])), documents


@pytest.mark.parametrize("freeze_model", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_em_never_decreases_objective(seed, freeze_model):
    model, documents = sample_model_and_documents(seed, motif_length=1 + seed)
    initial_state = EmState(model, DocumentTimeline.from_documents(documents, model.motif_length))
    objectives = [state.objective for state in (initial_state, *islice(iterate_em(initial_state, freeze_model), 80))]
    assert np.diff(objectives).min() > -1e-8
    assert objectives[-1] > objectives[0] + 1


def test_objective_is_penalized_poisson_likelihood_of_convolution():
    model, (counts, *_) = sample_model_and_documents(1)
    state = infer_starts(model, counts, 3)
    motif_rates = [convolve2d(state.starts[:, [index]], motif)[3:-3] for index, motif in enumerate(model.motifs)]
    log_likelihood = (poisson.logpmf(counts, sum(motif_rates) + model.background) + gammaln(counts + 1)).sum()
    penalty = model.sparsity * np.log1p(state.starts / SPARSITY_SCALE).sum()
    assert state.objective == pytest.approx(log_likelihood - penalty, abs=0.01)


def test_timeline_keeps_documents_independent():
    model, documents = sample_model_and_documents(2)

    def create_state(documents):
        start_count = sum(len(document) + model.motif_length - 1 for document in documents)
        timeline = DocumentTimeline.from_documents(documents, model.motif_length)
        return EmState(model, timeline, np.ones((start_count, model.motif_count)))

    joint_state = create_state(documents)
    separate_states = [create_state([document]) for document in documents]
    assert joint_state.objective == pytest.approx(sum(state.objective for state in separate_states))
    separate_starts = np.vstack([state.estimate_starts() for state in separate_states])
    assert joint_state.estimate_starts() == pytest.approx(separate_starts)


def test_fisher_score_matches_numerical_gradient_with_reinferred_starts():
    model, (*_, counts) = sample_model_and_documents(3)
    model = replace(model, sparsity=0.5)
    optimal_state = infer_starts(model, counts, 600)
    score = compute_motif_fisher_score(model, counts, 600)

    def compute_objective(logit_offsets):
        perturbed_model = replace(model, motifs=softmax(np.log(model.motifs) + logit_offsets, axis=(1, 2)))
        state = EmState(perturbed_model, optimal_state.timeline, optimal_state.starts)
        return run_em(state, 51, freeze_model=True).objective

    for direction in np.random.default_rng(0).normal(0, 1e-4, (6, *score.shape)):
        directional_derivative = (compute_objective(direction) - compute_objective(-direction)) / 2
        assert directional_derivative == pytest.approx((score * direction).sum(), rel=1e-3)
