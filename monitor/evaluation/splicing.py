"""Tracks of several actions, made by concatenating the tracks of single-action clips."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.evaluation.datasets import AnnotatedClip
from monitor.measurements.tables import compute_row_durations_s, group_rows_by_track
from monitor.model.camera_model import CameraModel
from monitor.scoring.online_scorer import OnlineScorer

SPLICED_TRACKS_PER_FOLD = 20
CLIPS_PER_SPLICED_TRACK = 3


class AnnotatedTrack(NamedTuple):
    """The measurement rows of one track, and the class index of each row."""

    rows: np.ndarray
    row_classes: np.ndarray


class MixtureTrial(NamedTuple):
    """The peak anomaly scores of two spliced clips, and whether the clips show different actions."""

    is_mixed: bool
    peak_score: float
    peak_long_window_score: float


def select_longest_tracks(clips: Sequence[AnnotatedClip]) -> list[AnnotatedTrack]:
    """Return the track with the most annotated rows of each clip that has any."""
    tracks = []
    for clip in clips:
        is_annotated = clip.row_classes >= 0
        rows = clip.recording.rows[is_annotated]
        row_indices = max(group_rows_by_track(rows), key=len, default=None)
        if row_indices is not None:
            tracks.append(AnnotatedTrack(rows[row_indices], clip.row_classes[is_annotated][row_indices]))
    return tracks


def splice_tracks(tracks: Sequence[AnnotatedTrack]) -> AnnotatedTrack:
    """Concatenate `tracks` into one track with continuous times."""
    rows = np.concatenate([track.rows for track in tracks])
    rows["time_s"] = np.cumsum(np.concatenate([compute_row_durations_s(track.rows) for track in tracks]))
    rows["track"] = 1
    return AnnotatedTrack(rows, np.concatenate([track.row_classes for track in tracks]))


def sample_spliced_tracks(tracks: Sequence[AnnotatedTrack], rng: np.random.Generator) -> list[AnnotatedTrack]:
    """Return `SPLICED_TRACKS_PER_FOLD` random concatenations of `tracks`, or none if `tracks` is empty."""
    spliced_tracks = []
    for _ in range(SPLICED_TRACKS_PER_FOLD if tracks else 0):
        track_indices = rng.permutation(len(tracks))[:CLIPS_PER_SPLICED_TRACK].tolist()
        spliced_tracks.append(splice_tracks([tracks[index] for index in track_indices]))
    return spliced_tracks


def run_mixture_trials(
    tracks: Sequence[AnnotatedTrack], model: CameraModel, rng: np.random.Generator
) -> list[MixtureTrial]:
    """Score each track followed by itself, and followed by a random track of another action."""
    trials = []
    for first_index, first_track in enumerate(tracks):
        other_indices = [
            index for index, track in enumerate(tracks) if track.row_classes[0] != first_track.row_classes[0]
        ]
        for second_index in (first_index, *rng.permutation(other_indices)[:1]):
            rows = splice_tracks([first_track, tracks[second_index]]).rows
            scorer = OnlineScorer(model, None)
            frame_scores = [scorer.score_frame(row[None]) for row in rows]
            trials.append(
                MixtureTrial(
                    is_mixed=bool(second_index != first_index),
                    peak_score=max(scores.combined[0] for scores in frame_scores),
                    peak_long_window_score=max(scores.long[0] for scores in frame_scores),
                )
            )
    return trials
