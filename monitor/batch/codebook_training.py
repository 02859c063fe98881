"""Train a codebook on recordings whose descriptors are available, and quantize those descriptors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.batch.recording import Recording
from monitor.measurements.codebook import UNSUPERVISED_CODEBOOK_SIZE, UNSUPERVISED_SAMPLE_SIZE, Codebook, fit_codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE, mirror_descriptors
from monitor.measurements.schema import ABSENT_WORD

ROWS_PER_BATCH = 4096
"""Limits how many descriptors are in memory at once."""

_SAMPLING_SEED = 0


def sample_descriptors(
    recordings: Sequence[Recording], sample_size: int, row_masks: Sequence[np.ndarray] | None = None
) -> np.ndarray:
    """Draw a uniform sample without replacement from the rows that have a descriptor.

    Args:
        recordings: Recordings whose descriptors are available.
        sample_size: Maximum number of descriptors.
        row_masks: For each recording, a mask of the eligible rows. Defaults to all rows.

    Returns:
        An array of shape (count, DESCRIPTOR_SIZE). It holds a single zero descriptor if no row is eligible.
    """
    candidates_by_recording = []
    for recording_index, recording in enumerate(recordings):
        is_candidate = _has_descriptor(recording)
        if row_masks:
            is_candidate &= row_masks[recording_index]
        candidates_by_recording.append(np.flatnonzero(is_candidate))
    candidate_counts = [len(candidates) for candidates in candidates_by_recording]
    total_count = sum(candidate_counts)
    if not total_count:
        return np.zeros((1, DESCRIPTOR_SIZE), np.float16)

    rng = np.random.default_rng(_SAMPLING_SEED)
    is_selected = np.zeros(total_count, bool)
    is_selected[rng.choice(total_count, min(sample_size, total_count), replace=False)] = True
    selection_masks = np.split(is_selected, np.cumsum(candidate_counts)[:-1])
    samples = [
        recording.read_descriptors(candidates[mask])
        for recording, candidates, mask in zip(recordings, candidates_by_recording, selection_masks, strict=True)
    ]
    return np.concatenate(samples)


def compute_motion_words(recording: Recording, codebook: Codebook, mirror: bool = False) -> np.ndarray:
    """Return each row's motion word, or ABSENT_WORD if it has no descriptor. `mirror` flips the motion horizontally."""
    row_count = len(recording.rows)
    if not recording.has_video:
        return np.full(row_count, ABSENT_WORD, np.int16)
    words = np.empty(row_count, np.int16)
    for start in range(0, row_count, ROWS_PER_BATCH):
        end = min(start + ROWS_PER_BATCH, row_count)
        descriptors = recording.read_descriptors(np.arange(start, end))
        words[start:end] = codebook.quantize_descriptors(mirror_descriptors(descriptors) if mirror else descriptors)
    return np.where(_has_descriptor(recording), words, ABSENT_WORD)


def assign_motion_words(recording: Recording, codebook: Codebook) -> Recording:
    """Return a copy of `recording` whose rows have the motion words of `codebook`."""
    rows = recording.rows.copy()
    rows["limb_word"] = compute_motion_words(recording, codebook)
    return replace(recording, rows=rows)


def train_codebook(recordings: Sequence[Recording]) -> tuple[Codebook, list[Recording]]:
    """Fit a codebook to unlabelled recordings. Return it, and copies of the recordings with its motion words."""
    codebook = fit_codebook(sample_descriptors(recordings, UNSUPERVISED_SAMPLE_SIZE), UNSUPERVISED_CODEBOOK_SIZE)
    return codebook, [assign_motion_words(recording, codebook) for recording in recordings]


def _has_descriptor(recording: Recording) -> np.ndarray:
    row_mask: np.ndarray = np.isfinite(recording.rows["limb_speed"])
    return row_mask
