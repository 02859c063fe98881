"""Scores complete tracks with the online algorithm.

Tracks are processed in lockstep, so a batch takes as many steps as its longest track has rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.features.quantization import WordBatch, quantize_measurements
from monitor.features.routes import RouteModel
from monitor.features.scene_model import SceneModel
from monitor.measurements.tables import TRACK_TIMEOUT_S, group_rows_by_track
from monitor.model.behaviour import BehaviourModel
from monitor.model.calibration import Term, compute_term_scores
from monitor.model.camera_model import CameraModel
from monitor.scoring.explanations import Explanation, explain_window
from monitor.scoring.scores import Scores
from monitor.scoring.sliding_windows import SlidingWindowInference, WindowLosses

TRACKS_PER_BATCH = 512

type Explanations = dict[tuple[int, float], Explanation]
"""Explanations by track id and time in seconds."""


class _Step(NamedTuple):
    """One row of each unfinished track of a batch. `windows` holds that state only until the next step."""

    row_indices: np.ndarray
    track_slots: np.ndarray
    losses: WindowLosses
    windows: SlidingWindowInference


def compute_window_losses(
    behaviour: BehaviourModel,
    routes: RouteModel | None,
    rows: np.ndarray,
    word_batch: WordBatch,
    use_inference: bool = True,
) -> np.ndarray:
    """Return the uncalibrated losses of every row, in nats. Shape (row_count, len(Term))."""
    losses = np.empty((len(rows), len(Term)))
    for step in _iterate_steps(behaviour, routes, rows, word_batch, use_inference):
        losses[step.row_indices] = step.losses.terms
    return losses


def score_tracks(
    rows: np.ndarray, model: CameraModel, scene: SceneModel | None, threshold: float, use_inference: bool = True
) -> tuple[Scores, Explanations]:
    """Return the scores of every row, and an explanation of each row whose score exceeds `threshold`.

    Without `use_inference`, no posterior is inferred. The model must have been calibrated in the same way.
    """
    term_scores = np.empty((len(rows), Term.TOTAL))
    topics = np.empty(len(rows), int)
    explanations: Explanations = {}
    word_batch = quantize_measurements(rows, model.speed_model, scene)
    calibration = model.calibration.to_array()
    for step in _iterate_steps(model.behaviour, scene.routes if scene else None, rows, word_batch, use_inference):
        step_scores = compute_term_scores(step.losses.terms, calibration)
        term_scores[step.row_indices] = step_scores
        topics[step.row_indices] = step.losses.topic
        for index in np.flatnonzero(step_scores.max(axis=1) > threshold):
            row_index = step.row_indices[index]
            key = (int(rows["track"][row_index]), float(rows["time_s"][row_index]))
            is_long_window = step_scores[index, : Term.STAY].max() <= threshold
            explanations[key] = explain_window(step.windows, step.track_slots[index], model, is_long_window)
    return Scores.from_term_scores(term_scores, topics), explanations


def _split_tracks_at_timeouts(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the row indices of each track. An id that is used again after `TRACK_TIMEOUT_S` is a new track."""
    times_s = rows["time_s"]
    for row_indices in group_rows_by_track(rows):
        yield from np.split(row_indices, np.flatnonzero(np.diff(times_s[row_indices]) > TRACK_TIMEOUT_S) + 1)


def _iterate_steps(
    behaviour: BehaviourModel, routes: RouteModel | None, rows: np.ndarray, word_batch: WordBatch, use_inference: bool
) -> Iterator[_Step]:
    tracks = sorted(_split_tracks_at_timeouts(rows), key=len, reverse=True)  # Unfinished tracks are then a prefix.
    for batch_start in range(0, len(tracks), TRACKS_PER_BATCH):
        batch = tracks[batch_start : batch_start + TRACKS_PER_BATCH]
        windows = SlidingWindowInference(behaviour, use_inference)
        model_slot = windows.register_model(behaviour, routes)
        track_slots = np.array([windows.open_track(model_slot) for _ in batch])
        batch_row_indices = np.concatenate(batch)
        track_lengths = np.array([len(track) for track in batch])
        track_offsets = np.cumsum(track_lengths) - track_lengths
        for step_index in range(track_lengths[0]):
            active_count = np.count_nonzero(track_lengths > step_index)
            active_slots = track_slots[:active_count]
            row_indices = batch_row_indices[track_offsets[:active_count] + step_index]
            losses = windows.add_words(active_slots, rows["time_s"][row_indices], word_batch.select_rows(row_indices))
            yield _Step(row_indices, active_slots, losses, windows)
