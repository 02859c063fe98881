"""Trains the motif model of a view: localized actions, PLSM motifs over them, and precedence tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy import sparse
from scipy.ndimage import maximum_filter1d

from monitor.common.errors import UserError
from monitor.features.localized_actions import (
    MIN_VISITS_PER_ACTION,
    LocalizedActions,
    assign_visit_ids,
    fit_localized_actions,
)
from monitor.measurements.tables import (
    MeasurementSet,
    compute_row_durations_s,
    concatenate_measurements,
    group_rows_by_track,
)
from monitor.measurements.view import compute_median_view, group_views
from monitor.model.motifs import MotifModel
from monitor.topics.plsm import DocumentTimeline, EmState, PlsmModel, run_em
from monitor.topics.plsm_fitting import align_motifs, fit_plsm
from monitor.training.motif_occurrences import build_document, find_motif_occurrences
from monitor.training.precedence import fit_precedence_tables, has_between_track_order


@dataclass(frozen=True)
class MotifParameters:
    """Constants of motif training.

    Attributes:
        min_people: Training needs this many visits.
        min_visit_duration_s: A shorter visit does not count.
        motif_length: The number of time steps of a motif.
        min_span_s: Lower bound of the default duration of a motif.
        max_span_s: Upper bound of the default duration of a motif.
        span_quantile: The quantile of the track durations that the default duration covers.
        span_margin: The default duration is this multiple of that quantile.
        sparsity: PLSM's sparsity weight. At its default, a routine whose speed varies is split into two motifs.
        max_sample_counts: The training sample has about this many non-zero counts at most.
        max_sample_steps: The training sample has about this many steps at most.
        sample_chunk_steps: Documents are sampled in chunks of this length.
        refinement_iterations: EM iterations for the starts, and then for the whole model, after duplicates are removed.
        min_occurrences: A motif that occurs less often is removed, unless the user sets the motif count.
        min_support_fraction: A part of a motif must recur this often, relative to the motif's most frequent part.
        support_window_steps: Support is the maximum over this many adjacent steps.
        unsupported_weight: The factor that is applied to the other parts.
        duplicate_weight_ratio: An action is shared with another motif up to this multiple of its weight there.
        min_duplicate_overlap: A duplicate motif shares more than this fraction of its action weight with another.
        min_duplicate_order_agreement: It also has more than this fraction of the shared pairs in the same order.
    """

    min_people: int = 15
    min_visit_duration_s: float = 2.0
    motif_length: int = 20
    min_span_s: float = 12.0
    max_span_s: float = 90.0
    span_quantile: float = 0.85
    span_margin: float = 1.3
    sparsity: float = 2.0
    max_sample_counts: int = 15_000
    max_sample_steps: int = 8000
    sample_chunk_steps: int = 400
    refinement_iterations: int = 20
    min_occurrences: int = 3
    min_support_fraction: float = 0.2
    support_window_steps: int = 3
    unsupported_weight: float = 1e-9
    duplicate_weight_ratio: float = 3.0
    min_duplicate_overlap: float = 0.75
    min_duplicate_order_agreement: float = 0.85


_PARAMETERS = MotifParameters()


def select_busiest_view[SetT: MeasurementSet](measurement_sets: Sequence[SetT]) -> list[SetT]:
    """Return the recordings of the view that has the most rows."""
    view_groups = group_views([recording.view for recording in measurement_sets])
    busiest_group = np.bincount(view_groups, [len(recording.rows) for recording in measurement_sets]).argmax()
    return [recording for recording, group in zip(measurement_sets, view_groups, strict=True) if group == busiest_group]


def train_motif_model(
    measurement_sets: Sequence[MeasurementSet], motif_count: int | None = None, span_s: float | None = None
) -> MotifModel:
    """Train on recordings of one view.

    Args:
        measurement_sets: One for each uninterrupted recording.
        motif_count: By default, it is chosen from the data.
        span_s: Maximum duration of a motif. By default, it is chosen from the track durations.

    Raises:
        UserError: There are too few people, or no action recurs.
    """
    rows, _ = concatenate_measurements(measurement_sets)
    _validate_person_count(rows, sum(recording.duration_s for recording in measurement_sets))
    view = compute_median_view([recording.view for recording in measurement_sets])
    actions = fit_localized_actions(rows, view.aspect_ratio)
    if not len(actions):
        raise UserError(
            f"No action recurs: no {MIN_VISITS_PER_ACTION} people moved the same way at the same position. "
            "Use more video."
        )
    # The concatenated rows have track ids that are unique across recordings.
    split_indices = np.cumsum([len(recording.rows) for recording in measurement_sets])[:-1]
    recordings = [
        MeasurementSet(recording_rows, recording.duration_s, view)
        for recording_rows, recording in zip(np.split(rows, split_indices), measurement_sets, strict=True)
    ]
    within_track, between_tracks = fit_precedence_tables(recordings, actions)
    is_multi_person = has_between_track_order(within_track, between_tracks)
    default_span_s = _estimate_span_s(rows) + (between_tracks.horizon_s if is_multi_person else 0)
    # Where people wander, no whole visit recurs but parts of one do, so the minimum span is the fallback.
    candidate_spans_s = [span_s] if span_s else sorted({default_span_s, _PARAMETERS.min_span_s}, reverse=True)
    for candidate_span_s in candidate_spans_s:
        step_s = candidate_span_s / _PARAMETERS.motif_length
        plsm = _fit_motifs(recordings, actions, step_s, is_multi_person, motif_count)
        if plsm.motif_count:
            break
    return MotifModel(view, actions, plsm, step_s, within_track, between_tracks)


def _validate_person_count(rows: np.ndarray, duration_s: float) -> None:
    visit_durations_s = np.bincount(assign_visit_ids(rows), compute_row_durations_s(rows))
    person_count = np.count_nonzero(visit_durations_s >= _PARAMETERS.min_visit_duration_s)
    if person_count >= _PARAMETERS.min_people:
        return
    problem = f"Too little video for motifs. They need {_PARAMETERS.min_people} people in one view."
    if not person_count:
        raise UserError(f"{problem} {duration_s:.0f} s of video showed no people. Use video in which people walk.")
    required_minutes = math.ceil(duration_s / 60 * _PARAMETERS.min_people / person_count)
    raise UserError(
        f"{problem} {duration_s:.0f} s of video showed {person_count}. "
        f"At that rate, use {required_minutes} min or more."
    )


def _estimate_span_s(rows: np.ndarray) -> float:
    """Return a motif duration that covers nearly every whole track."""
    track_durations_s = [np.ptp(rows["time_s"][row_indices]) for row_indices in group_rows_by_track(rows)]
    span_s = _PARAMETERS.span_margin * np.quantile(track_durations_s, _PARAMETERS.span_quantile)
    return float(np.clip(span_s, _PARAMETERS.min_span_s, _PARAMETERS.max_span_s))


def _fit_motifs(
    recordings: Sequence[MeasurementSet],
    actions: LocalizedActions,
    step_s: float,
    is_multi_person: bool,
    motif_count: int | None,
) -> PlsmModel:
    """Fit PLSM and sort the motifs by frequency. Without `motif_count`, remove duplicate and rare motifs."""
    documents = _sample_documents(recordings, actions, step_s, is_multi_person)
    plsm = fit_plsm(documents, _PARAMETERS.motif_length, motif_count, _PARAMETERS.sparsity)
    if not motif_count:
        plsm = replace(plsm, motifs=plsm.motifs[_find_distinct_motifs(plsm.motifs)])
    state = EmState(plsm, DocumentTimeline.from_documents(documents, _PARAMETERS.motif_length))
    state = run_em(state, _PARAMETERS.refinement_iterations, freeze_model=True)
    state = run_em(state, _PARAMETERS.refinement_iterations)
    plsm = _remove_unsupported_actions(state)
    while True:  # Removing a motif changes the occurrences of the others.
        occurrences = find_motif_occurrences(plsm, recordings, actions, step_s)
        counts = np.bincount(occurrences.motif_indices, minlength=plsm.motif_count)
        kept_count = len(counts) if motif_count else np.count_nonzero(counts >= _PARAMETERS.min_occurrences)
        plsm = replace(plsm, motifs=plsm.motifs[np.argsort(-counts, kind="stable")[:kept_count]])
        if kept_count == len(counts):
            return plsm


def _sample_documents(
    recordings: Sequence[MeasurementSet], actions: LocalizedActions, step_s: float, is_multi_person: bool
) -> list[sparse.csr_array]:
    """Return documents of bounded total size, sampled evenly from all recordings.

    Unless `is_multi_person`, tracks are laid out one after another, so that unrelated people in a crowd do not form
    one motif.
    """
    tables = [recording.rows for recording in recordings if len(recording.rows)]
    if not is_multi_person:
        tracks = [(rows, row_indices) for rows in tables for row_indices in group_rows_by_track(rows)]
        track_stride = 1 + len(tracks) // _PARAMETERS.max_sample_steps
        tables = [rows[row_indices] for rows, row_indices in tracks[::track_stride]]

    chunks = []
    for rows in tables:
        document = build_document(rows, actions, step_s, rows["time_s"][0])
        for chunk_start in range(0, document.shape[0], _PARAMETERS.sample_chunk_steps):
            chunk = document[chunk_start : chunk_start + _PARAMETERS.sample_chunk_steps]
            if chunk.nnz:
                chunks.append(chunk)
    if not chunks:
        return [sparse.csr_array((1, len(actions)))]
    total_counts = sum(chunk.nnz for chunk in chunks)
    total_steps = sum(chunk.shape[0] + _PARAMETERS.motif_length for chunk in chunks)
    chunk_stride = 1 + max(total_counts // _PARAMETERS.max_sample_counts, total_steps // _PARAMETERS.max_sample_steps)
    chunks = chunks[::chunk_stride]
    if is_multi_person:
        return chunks

    # The gaps are observed as empty. With unobserved gaps, the paths of two people could share one motif.
    gap = sparse.csr_array((_PARAMETERS.motif_length, len(actions)))
    blocks = [gap]
    for chunk in chunks:
        blocks += [chunk, gap]
    return [sparse.vstack(blocks, format="csr")]


def _find_distinct_motifs(motifs: np.ndarray) -> list[int]:
    """Return the index of the first motif of each group with the same actions in the same order.

    PLSM fits separate motifs to slow and fast performances of one routine.
    """
    action_weights = motifs.sum(axis=1)
    mean_steps = np.arange(motifs.shape[1]) @ motifs / action_weights

    def compute_pair_order(motif_index: int) -> np.ndarray:
        signs: np.ndarray = np.sign(mean_steps[motif_index, :, None] - mean_steps[motif_index])
        return signs

    def is_duplicate(motif_index: int, other_index: int) -> bool:
        other_weights = _PARAMETERS.duplicate_weight_ratio * action_weights[other_index]
        shared_weights = np.minimum(action_weights[motif_index], other_weights)
        has_same_order = compute_pair_order(motif_index) * compute_pair_order(other_index) >= 0
        agreement = shared_weights @ has_same_order @ shared_weights
        overlap = shared_weights.sum()
        return bool(
            overlap > _PARAMETERS.min_duplicate_overlap
            and agreement > _PARAMETERS.min_duplicate_order_agreement * overlap**2
        )

    distinct_indices: list[int] = []
    for motif_index in range(len(motifs)):
        if not any(is_duplicate(motif_index, other_index) for other_index in distinct_indices):
            distinct_indices.append(motif_index)
    return distinct_indices


def _remove_unsupported_actions(state: EmState) -> PlsmModel:
    """Keep only the parts of each motif that several occurrences share, which removes incidental passers-by."""
    timeline = state.timeline
    binary_counts = timeline.replace_counts(np.ones(timeline.counts.nnz))
    binary_timeline = DocumentTimeline(binary_counts, timeline.gap_mask, np.zeros_like(timeline.hidden_mask))
    support = EmState(state.model, binary_timeline, state.starts).compute_motif_counts()
    max_support = support.max(axis=(1, 2), keepdims=True, initial=0)
    min_support = np.maximum(_PARAMETERS.min_occurrences - 1, _PARAMETERS.min_support_fraction * max_support)
    is_supported = maximum_filter1d(support, _PARAMETERS.support_window_steps, axis=1) >= min_support
    motifs = state.model.motifs * np.where(is_supported, 1, _PARAMETERS.unsupported_weight)
    return align_motifs(replace(state.model, motifs=motifs))
