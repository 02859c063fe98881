"""Experiments on track files: false alerts, injected tracks, omitted routes and frame AUC."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.batch.codebook_training import train_codebook
from monitor.batch.recording import Recording
from monitor.batch.scan import ScanResult, scan_recording
from monitor.batch.track_files import find_track_files
from monitor.batch.track_recordings import TRACKS_DETECTOR_NAME, TrackFormat, read_track_recording
from monitor.common.clock import DAY_S, HOUR_S
from monitor.common.csv_files import read_csv_table
from monitor.common.errors import UserError
from monitor.evaluation.event_metrics import (
    EMPTY_FRAME_SCORE,
    build_event_mask,
    compute_frame_scores,
    compute_roc_curve,
    read_event_intervals,
    read_frame_counts,
)
from monitor.measurements.tables import group_rows_by_track
from monitor.model.camera_model import CameraModel
from monitor.training.trainer import train_model

DEFAULT_RATE_PER_DAY = 1.0

REGULAR_KIND = "regular"
"""The kind of the unchanged tracks among the injected ones."""

HELD_OUT_TRACK_INTERVAL = 5
"""When a route is omitted, one in this many tracks of the other routes is held out as a negative example."""

type ResultRow = dict[str, object]


class FrameScores(NamedTuple):
    """The ground truth and the score of each test frame. Both have shape (frame_count,)."""

    is_inside_event: np.ndarray
    scores: np.ndarray


def read_track_recordings(
    paths: Sequence[Path], track_format: TrackFormat, frame_counts: Mapping[str, int] | None = None
) -> list[Recording]:
    """Read the track files in `paths`, which may be directories. `frame_counts` is from `read_frame_counts`.

    Raises:
        UserError: A file is invalid. Skipping it would change the result of an experiment.
    """
    frame_counts = frame_counts or {}
    return [
        read_track_recording(path, track_format, frame_counts.get(path.name, 1)) for path in find_track_files(paths)
    ]


def read_track_classes(path: Path, column: str, recording: Recording) -> dict[int, str]:
    """Return the value of `column` for each track id, from a CSV file that also has the column track.

    Raises:
        UserError: The file is invalid, or lists no track of `recording`.
    """
    classes_by_track: dict[int, str] = {}
    for line_number, row in read_csv_table(path, ("track", column)):
        if not row["track"].isdecimal() or not row[column]:
            raise UserError(
                f'{path}, line {line_number}: track is "{row["track"]}" and {column} is "{row[column]}". '
                f"Give an integer id and a {column}."
            )
        if int(row["track"]) in classes_by_track:
            raise UserError(f"{path}, line {line_number}: track {row['track']} is listed twice. Remove one line.")
        classes_by_track[int(row["track"])] = row[column]
    if classes_by_track.keys().isdisjoint(recording.rows["track"].tolist()):
        raise UserError(f"{path}: lists no track of {recording.path}. The column track must hold that file's ids.")
    return classes_by_track


def train_track_model(recordings: Sequence[Recording], use_inference: bool) -> CameraModel:
    """Train as `train --tracks` does."""
    codebook, recordings = train_codebook(recordings)
    return train_model(recordings, codebook, TRACKS_DETECTOR_NAME, use_inference=use_inference)


def count_false_alerts(
    splits: Sequence[tuple[list[Recording], list[Recording]]], rates_per_day: Sequence[float], use_inference: bool
) -> Iterator[ResultRow]:
    """Yield for each rate the number of alerts, summed over `splits` of regular training and test recordings."""
    experiments = [(train_track_model(training, use_inference), test) for training, test in splits]
    duration_s = sum(recording.duration_s for _, test in splits for recording in test)
    for rate in rates_per_day:
        cause_counts = Counter(
            episode.explanation.cause
            for model, test in experiments
            for recording in test
            for episode in scan_recording(recording, model, rate, use_inference).episodes
        )
        yield {
            "false_alerts_per_day": rate,
            "hours": round(duration_s / HOUR_S, 2),
            "budget": round(rate * duration_s / DAY_S, 2),
            "alerts": cause_counts.total(),
            "causes": dict(cause_counts.most_common()),
        }


def measure_injected_tracks(scan: ScanResult, kinds_by_track: Mapping[int, str]) -> Iterator[ResultRow]:
    """Yield for each kind of track the fraction that alerts, and the AUC of its peak scores against `REGULAR_KIND`."""
    peak_scores = _compute_peak_scores(scan)
    first_causes = {
        track_id: episode.explanation.cause for episode in reversed(scan.episodes) for track_id in episode.track_ids
    }
    track_ids_by_kind = _group_tracks_by_class(kinds_by_track)
    scores_by_kind = {
        kind: [peak_scores.get(track_id, EMPTY_FRAME_SCORE) for track_id in track_ids]
        for kind, track_ids in track_ids_by_kind.items()
    }
    regular_scores = scores_by_kind.get(REGULAR_KIND)
    for kind, track_ids in track_ids_by_kind.items():
        cause_counts = Counter(first_causes[track_id] for track_id in track_ids if track_id in first_causes)
        auc = None
        if regular_scores and kind != REGULAR_KIND:
            auc = round(_compute_auc(scores_by_kind[kind], regular_scores), 3)
        yield {
            "kind": kind,
            "tracks": len(track_ids),
            "alerted": cause_counts.total(),
            "share": round(cause_counts.total() / len(track_ids), 3),
            "auc": auc,
            "causes": dict(cause_counts.most_common()),
        }


def measure_omitted_routes(
    recording: Recording, routes_by_track: Mapping[int, str], use_inference: bool
) -> Iterator[ResultRow]:
    """Train without each route in turn, and rank its tracks against held-out tracks of the other routes.

    Yields:
        The AUC of the tracks' peak scores for each route, and then the mean over the routes.

    Raises:
        UserError: There are too few routes or tracks.
    """
    row_track_ids = recording.rows["track"]
    present_ids = set(row_track_ids.tolist())
    track_ids_by_route = _group_tracks_by_class(
        {track_id: route for track_id, route in routes_by_track.items() if track_id in present_ids}
    )
    aucs = []
    for route, positive_ids in track_ids_by_route.items():
        other_ids = [track_id for name, ids in track_ids_by_route.items() if name != route for track_id in ids]
        if len(other_ids) < HELD_OUT_TRACK_INTERVAL:
            raise UserError(
                f'{recording.path}: {len(other_ids)} tracks are on routes other than "{route}". '
                f"Label at least {HELD_OUT_TRACK_INTERVAL}."
            )
        negative_ids = other_ids[::HELD_OUT_TRACK_INTERVAL]
        is_test_row = np.isin(row_track_ids, positive_ids + negative_ids)
        is_training_row = np.isin(row_track_ids, other_ids) & ~is_test_row
        model = train_track_model([replace(recording, rows=recording.rows[is_training_row])], use_inference)
        test = replace(recording, rows=recording.rows[is_test_row])
        peak_scores = _compute_peak_scores(scan_recording(test, model, DEFAULT_RATE_PER_DAY, use_inference))
        positive_scores = [peak_scores[track_id] for track_id in positive_ids]
        aucs.append(_compute_auc(positive_scores, [peak_scores[track_id] for track_id in negative_ids]))
        yield {"route": route, "tracks": len(positive_ids), "auc": round(aucs[-1], 3)}
    track_count = sum(map(len, track_ids_by_route.values()))
    yield {"route": "mean", "tracks": track_count, "auc": round(float(np.mean(aucs)), 3)}


def score_camera_frames(directory: Path, track_format: TrackFormat, use_inference: bool) -> FrameScores:
    """Train on `directory`/train, and score each frame of `directory`/test against `directory`/anomalies.csv.

    Raises:
        UserError: A file is missing or invalid, or the test frames are not both regular and irregular.
    """
    truth_path = directory / "anomalies.csv"
    events = read_event_intervals(truth_path)
    test = read_track_recordings([directory / "test"], track_format, read_frame_counts(truth_path))
    is_inside_event = np.concatenate([build_event_mask(recording, events) for recording in test])
    if is_inside_event.all() or not is_inside_event.any():
        raise UserError(f"{truth_path}: an AUC needs frames inside and outside events. Check the file names in it.")
    model = train_track_model(read_track_recordings([directory / "train"], track_format), use_inference)
    frame_scores = [
        compute_frame_scores(recording, scan_recording(recording, model, DEFAULT_RATE_PER_DAY, use_inference).scores)
        for recording in test
    ]
    return FrameScores(is_inside_event, np.concatenate(frame_scores))


def summarize_frame_scores(camera_name: str, cameras: Sequence[FrameScores]) -> ResultRow:
    """Return the AUC over all frames of `cameras`. The scores are pooled without normalization."""
    is_inside_event = np.concatenate([camera.is_inside_event for camera in cameras])
    roc = compute_roc_curve(is_inside_event, np.concatenate([camera.scores for camera in cameras]))
    return {"camera": camera_name, "frames": len(is_inside_event), "auc": round(roc.auc, 3)}


def _group_tracks_by_class(classes_by_track: Mapping[int, str]) -> dict[str, list[int]]:
    track_ids_by_class: dict[str, list[int]] = {}
    for track_id, class_name in classes_by_track.items():
        track_ids_by_class.setdefault(class_name, []).append(track_id)
    return track_ids_by_class


def _compute_peak_scores(scan: ScanResult) -> dict[int, float]:
    rows = scan.recording.rows
    return {
        int(rows["track"][row_indices[0]]): float(scan.scores[row_indices].max(initial=EMPTY_FRAME_SCORE))
        for row_indices in group_rows_by_track(rows)
    }


def _compute_auc(positive_scores: list[float], negative_scores: list[float]) -> float:
    is_positive = [True] * len(positive_scores) + [False] * len(negative_scores)
    return float(compute_roc_curve(is_positive, positive_scores + negative_scores).auc)
