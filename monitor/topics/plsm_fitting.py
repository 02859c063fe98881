"""Initialization and model selection for PLSM.

EM from a random initialization merges and truncates motifs. Motifs are therefore added greedily, each fitted to the
residual of the others, and then each is refitted with the others in place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import entr

from monitor.topics.plsm import (
    DEFAULT_SPARSITY,
    MIN_PARAMETER_VALUE,
    SPARSITY_SCALE,
    CountMatrix,
    DocumentTimeline,
    EmState,
    PlsmModel,
    normalize_motifs,
    run_em,
)

MAX_MOTIFS = 16
"""The maximum number of motifs when the number is selected automatically."""


@dataclass(frozen=True)
class MotifSearchParameters:
    """Settings of the greedy search.

    Attributes:
        min_gain_fraction: A motif must contribute this fraction of the total gain over the background-only model.
        candidate_count: The number of seed words sampled for each new motif.
        candidates_replaced_by_hint: The number of those that are dropped when a previous motif's starts are given.
        min_residual_fraction: The residual of a count is at least this fraction of the count.
        growth_round_count: The number of times that a candidate is initialized and fitted. Each later round is seeded
            with the starts of the previous one, which recovers any part that the first window cut off.
        candidate_start_iterations: EM iterations on a candidate's starts alone.
        candidate_iterations: The EM iterations on the whole candidate that follow.
        excess_exponent: Sharpens the above-chance counts from which a candidate is initialized.
        initial_smoothing: The fraction of its mean that is added to each element of an initial motif.
        background_boost: The fraction of the mean counts that is added to the background before a refit.
        refit_iterations: EM iterations after a motif is added or removed.
        pruning_standard_errors: Motif elements within this many standard errors of 0 are pruned.
        pruning_round_count: The number of times that the final model is pruned.
        post_pruning_iterations: EM iterations after each pruning.
        onset_fraction: A motif begins at its first step with more than this fraction of its typical step mass.
    """

    min_gain_fraction: float = 0.03
    candidate_count: int = 4
    candidates_replaced_by_hint: int = 2
    min_residual_fraction: float = 0.01
    growth_round_count: int = 2
    candidate_start_iterations: int = 4
    candidate_iterations: int = 6
    excess_exponent: float = 1.5
    initial_smoothing: float = 0.05
    background_boost: float = 0.05
    refit_iterations: int = 25
    pruning_standard_errors: float = 2
    pruning_round_count: int = 2
    post_pruning_iterations: int = 20
    onset_fraction: float = 0.2


_PARAMETERS = MotifSearchParameters()


def fit_plsm(
    documents: Sequence[CountMatrix],
    motif_length: int,
    motif_count: int | None = None,
    sparsity: float = DEFAULT_SPARSITY,
    seed: int = 0,
) -> PlsmModel:
    """Fit PLSM to `documents`.

    Args:
        documents: Word counts. Shapes (step_count, word_count).
        motif_length: The maximum length of a motif, in steps.
        motif_count: The number of motifs. By default, motifs are added while they improve the objective significantly,
            so there may be none.
        sparsity: The weight of the penalty on starts.
        seed: The seed for sampling candidates.

    Returns:
        A model whose motifs are sorted by the number of words that they explain, in descending order.
    """
    rng = np.random.default_rng(seed)
    timeline = DocumentTimeline.from_documents(documents, motif_length)
    word_rates = timeline.counts.sum(axis=0) / timeline.observed_mask.sum()
    background_model = PlsmModel(np.empty((0, motif_length, len(word_rates))), word_rates, sparsity)
    background_state = EmState(background_model, timeline)
    if not word_rates.any():
        return background_model

    def should_keep_motif(with_motif: EmState, without_motif: EmState) -> bool:
        return motif_count is not None or _is_significant_gain(with_motif, without_motif, background_state)

    state = background_state
    while state.model.motif_count < (motif_count or MAX_MOTIFS):
        extended_state = _add_motif(state, rng)
        if not should_keep_motif(extended_state, state):
            break
        state = extended_state

    # Each pass replaces, keeps or removes the first motif. A surviving motif moves to the end, so each has one pass.
    for _ in range(state.model.motif_count):
        reduced_state = _remove_first_motif(state)
        replaced_state = _add_motif(reduced_state, rng, start_hint=state.starts[motif_length - 1 :, 0])
        state = max(replaced_state, _move_first_motif_to_end(state), key=_get_objective)
        reduced_state = _refit_model(reduced_state)
        if not should_keep_motif(state, reduced_state):
            state = reduced_state

    for _ in range(_PARAMETERS.pruning_round_count):
        state = run_em(_prune_motifs(state), _PARAMETERS.post_pruning_iterations)
    motif_order = np.argsort(-state.starts.sum(axis=0))
    return align_motifs(_replace_motifs(state.model, state.model.motifs[motif_order]))


def align_motifs(model: PlsmModel) -> PlsmModel:
    """Return `model` with each motif shifted to begin at its first significant step, and normalized."""
    aligned_motifs = np.full_like(model.motifs, MIN_PARAMETER_VALUE)
    for aligned_motif, motif in zip(aligned_motifs, normalize_motifs(model.motifs), strict=True):
        step_masses = motif.sum(axis=1)
        onset_threshold = _PARAMETERS.onset_fraction * step_masses @ step_masses
        onset_step = int((step_masses > onset_threshold).argmax())
        aligned_motif[: model.motif_length - onset_step] = motif[onset_step:]
    return _replace_motifs(model, normalize_motifs(aligned_motifs))


def _get_objective(state: EmState) -> float:
    return state.objective


def _replace_motifs(model: PlsmModel, motifs: np.ndarray) -> PlsmModel:
    return msgspec.structs.replace(model, motifs=motifs)


def _is_significant_gain(with_motif: EmState, without_motif: EmState, background_state: EmState) -> bool:
    """Return whether one motif's gain exceeds both its description length and a fraction of the total gain."""
    total_gain = with_motif.objective - background_state.objective
    added_length = _compute_description_length(with_motif.model) - _compute_description_length(without_motif.model)
    min_gain = max(_PARAMETERS.min_gain_fraction * total_gain, added_length)
    return with_motif.objective - without_motif.objective > min_gain


def _compute_description_length(model: PlsmModel) -> float:
    """Return the nats needed to encode which elements the motifs use. Memorizing one event gains no more than this."""
    used_element_counts = np.exp(entr(model.motifs).sum(axis=(1, 2)))  # The perplexity of each motif.
    element_count = model.motif_length * len(model.background)
    return float(used_element_counts @ (1 + np.log(element_count / used_element_counts)))


def _remove_first_motif(state: EmState) -> EmState:
    return EmState(_replace_motifs(state.model, state.model.motifs[1:]), state.timeline, state.starts[:, 1:].copy())


def _move_first_motif_to_end(state: EmState) -> EmState:
    model = _replace_motifs(state.model, np.roll(state.model.motifs, -1, axis=0))
    return EmState(model, state.timeline, np.roll(state.starts, -1, axis=1))


def _refit_model(state: EmState) -> EmState:
    """Run EM after raising the starts and the background, because multiplicative updates recover slowly from 0."""
    background = state.model.background + _PARAMETERS.background_boost * state.timeline.counts.mean(axis=0)
    model = msgspec.structs.replace(state.model, background=background)
    return run_em(EmState(model, state.timeline, state.starts + SPARSITY_SCALE), _PARAMETERS.refit_iterations)


def _prune_motifs(state: EmState) -> EmState:
    """Suppress the motif elements that do not differ significantly from 0. They only absorb background words."""
    motifs = state.model.motifs
    standard_errors = np.sqrt(state.timeline.counts.mean(axis=0) / (state.starts**2).sum(axis=0)[:, None, None])
    is_significant = motifs > _PARAMETERS.pruning_standard_errors * standard_errors
    pruned_motifs = normalize_motifs(np.where(is_significant, motifs, MIN_PARAMETER_VALUE * motifs))
    return EmState(_replace_motifs(state.model, pruned_motifs), state.timeline, state.starts)


def _add_motif(state: EmState, rng: np.random.Generator, start_hint: np.ndarray | None = None) -> EmState:
    """Fit several candidate motifs to the residual counts, add the best, and refit.

    Each candidate is seeded with the time series of one randomly sampled residual word, or with `start_hint`, which
    has shape (step_count,).
    """
    model = state.model
    residual = _compute_residual(state)
    word_totals = residual.counts.sum(axis=0)
    seed_words = rng.choice(len(word_totals), _PARAMETERS.candidate_count, p=word_totals / word_totals.sum())
    seed_signals = [residual.counts[:, [word]].toarray()[:, 0] for word in seed_words]
    if start_hint is not None:
        seed_signals = [start_hint, *seed_signals[_PARAMETERS.candidates_replaced_by_hint :]]
    candidates = (_fit_candidate(seed_signal, residual, model) for seed_signal in seed_signals)
    best_candidate = max(candidates, key=_get_objective)
    motifs = np.vstack([model.motifs, best_candidate.model.motifs])
    extended_model = PlsmModel(motifs, best_candidate.model.background, model.sparsity)
    return _refit_model(EmState(extended_model, state.timeline, np.hstack([state.starts, best_candidate.starts])))


def _compute_residual(state: EmState) -> DocumentTimeline:
    """Return the timeline of the counts that the motifs do not explain."""
    timeline = state.timeline
    counts = timeline.counts
    explained_counts = state.expected_counts - state.model.background[counts.indices]
    residual_counts = np.maximum(counts.data - explained_counts, _PARAMETERS.min_residual_fraction * counts.data)
    return replace(timeline, counts=timeline.replace_counts(residual_counts))


def _fit_candidate(seed_signal: np.ndarray, residual: DocumentTimeline, model: PlsmModel) -> EmState:
    """Fit a single motif to `residual`, with the motif length and sparsity of `model`."""
    initial_background = residual.counts.sum(axis=0) / len(seed_signal) / 2
    for _ in range(_PARAMETERS.growth_round_count):
        motif = _initialize_motif(seed_signal, residual, model.motif_length)
        state = EmState(PlsmModel(motif[None], initial_background, model.sparsity), residual)
        state = run_em(state, _PARAMETERS.candidate_start_iterations, freeze_model=True)
        state = run_em(state, _PARAMETERS.candidate_iterations)
        seed_signal = state.starts[model.motif_length - 1 :, 0]
    return state


def _initialize_motif(seed_signal: np.ndarray, timeline: DocumentTimeline, motif_length: int) -> np.ndarray:
    """Return a motif from the positive cross-covariance of the counts with `seed_signal`, in its strongest window."""
    observed_mask = timeline.observed_mask
    centred_signal = (seed_signal - seed_signal @ observed_mask / observed_mask.sum()) * observed_mask
    padded_signal = np.pad(centred_signal, (2 * motif_length, motif_length))
    lagged_signals = sliding_window_view(padded_signal, 3 * motif_length + 1)[:, ::-1]
    excess_counts = np.maximum(timeline.counts.T @ lagged_signals, 0).T
    window_energies = np.convolve((excess_counts**2).sum(axis=1), np.ones(motif_length), "valid")
    first_lag = window_energies.argmax()
    motif = excess_counts[first_lag : first_lag + motif_length] ** _PARAMETERS.excess_exponent
    return normalize_motifs(motif + _PARAMETERS.initial_smoothing * motif.mean() + MIN_PARAMETER_VALUE)
