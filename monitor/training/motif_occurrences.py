"""Finds the occurrences of fitted motifs in recordings, and describes motifs in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import sparse

from monitor.features.localized_actions import LocalizedActions
from monitor.features.quantization import WORD_DURATION_S
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import MeasurementSet, compute_row_durations_s
from monitor.topics.plsm import PlsmModel, find_occurrences, infer_starts

CHUNK_STEPS = 1000
"""Inference runs on overlapping chunks of this many steps, so that its memory does not grow with the recording."""
START_RADIUS_STEPS = 3
"""People differ in speed, so one start is spread over this many steps on each side."""
MOTIF_MASS_FRACTION = 0.98
"""A motif ends at the step at which it has accumulated this fraction of its probability."""
MIN_DESCRIBED_STEP_RATIO = 0.15
"""A description omits steps whose best action has less than this fraction of the median step's probability."""
MAX_PHRASES = 8


@dataclass(frozen=True)
class MotifOccurrences:
    """Occurrences in time order. Each array has shape (occurrence_count,).

    Attributes:
        motif_indices: The motif that occurs.
        recording_indices: The recording that it occurs in.
        times_s: Its start, from the start of that recording.
    """

    motif_indices: np.ndarray
    recording_indices: np.ndarray
    times_s: np.ndarray


def build_document(
    rows: np.ndarray, actions: LocalizedActions, step_s: float, start_s: float = 0, end_s: float = 0
) -> sparse.csr_array:
    """Return the PLSM document of `rows`: word counts with shape (step_count, action_count).

    The document extends from `start_s` to the last row or to `end_s`, whichever is later.
    """
    row_actions = actions.assign_actions(rows)
    row_steps = ((rows["time_s"] - start_s) / step_s).astype(int)
    step_count = 1 + max(int((end_s - start_s) / step_s), row_steps.max(initial=0))
    has_action = row_actions != ABSENT_WORD
    counts = compute_row_durations_s(rows)[has_action] / WORD_DURATION_S
    return sparse.csr_array((counts, (row_steps[has_action], row_actions[has_action])), (step_count, len(actions)))


def find_motif_occurrences(
    plsm: PlsmModel, measurement_sets: Sequence[MeasurementSet], actions: LocalizedActions, step_s: float
) -> MotifOccurrences:
    """Find where each motif starts. An occurrence that began well before its recording is omitted."""
    starts_by_recording = [
        _infer_starts_in_chunks(plsm, build_document(recording.rows, actions, step_s, end_s=recording.duration_s))
        for recording in measurement_sets
    ]
    recording_offsets = np.cumsum([0, *map(len, starts_by_recording)])
    steps, motif_indices, _ = find_occurrences(np.vstack(starts_by_recording), plsm.motif_length, START_RADIUS_STEPS)
    recording_indices = np.searchsorted(recording_offsets, steps + plsm.motif_length - 1, side="right") - 1
    recording_steps = steps - recording_offsets[recording_indices]
    is_observed = recording_steps >= -START_RADIUS_STEPS
    times_s = np.maximum(recording_steps[is_observed], 0) * step_s
    return MotifOccurrences(motif_indices[is_observed], recording_indices[is_observed], times_s)


def count_motif_steps(motif: np.ndarray) -> int:
    """Return the effective length of `motif`, which has shape (step_count, action_count)."""
    return 1 + int(np.searchsorted(np.cumsum(motif.sum(axis=1)), MOTIF_MASS_FRACTION))


def describe_motif(motif: np.ndarray, actions: LocalizedActions) -> str:
    """Describe the most likely action at each step, with one phrase for each run of one motion topic."""
    steps = motif[: count_motif_steps(motif)]
    peak_probabilities = steps.max(axis=1)
    is_described = peak_probabilities > MIN_DESCRIBED_STEP_RATIO * np.median(peak_probabilities)
    step_actions = steps[is_described].argmax(axis=1).tolist()
    runs = [list(run) for _, run in groupby(step_actions, lambda action: actions.motion_topics[action])]
    phrases = [phrase for phrase, _ in groupby(actions.describe_action(run[0], run[-1]) for run in runs)]
    if len(phrases) > MAX_PHRASES:
        phrases = [*phrases[:MAX_PHRASES], "…"]
    return ", ".join(phrases)


def _infer_starts_in_chunks(plsm: PlsmModel, document: sparse.csr_array) -> np.ndarray:
    """Return the start distribution of `infer_starts`, computed in overlapping chunks."""
    step_count = document.shape[0]
    overlap_steps = 2 * plsm.motif_length
    starts = np.zeros((plsm.motif_length - 1 + step_count, plsm.motif_count))
    for chunk_start in range(0, step_count, CHUNK_STEPS):
        padded_start = max(0, chunk_start - overlap_steps)
        chunk = document[padded_start : chunk_start + CHUNK_STEPS + overlap_steps]
        if chunk.nnz:
            chunk_starts = infer_starts(plsm, chunk).starts[chunk_start - padded_start :]
            starts[chunk_start : chunk_start + len(chunk_starts)] = chunk_starts
    return starts
