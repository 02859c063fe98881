"""Anomaly detection on CAVIAR's ground-truth tracks, without video: train on the walking tracks, and rank all."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.batch.job import ProgressReporter
from monitor.batch.track_recordings import TRACKS_DETECTOR_NAME, TrackFormat
from monitor.common.csv_files import read_csv_table
from monitor.common.errors import UserError
from monitor.evaluation.event_metrics import EMPTY_FRAME_SCORE
from monitor.features.quantization import STANDING_RELATIVE_SPEED, quantize_measurements
from monitor.measurements.box_tracks import build_box_measurements
from monitor.measurements.codebook import Codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.tables import MeasurementSet
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.scoring.offline_scorer import score_tracks
from monitor.training.trainer import train_model

TRACK_FORMAT = TrackFormat(fps=25, frame_size=(384, 288))
REGULAR_CONTEXT = "walking"
STANDING_WIDTH_PER_HEIGHT = 0.4

_NUMERIC_COLUMNS = ("frame", "track", "xc", "yc", "w", "h")


class CaviarTrack(NamedTuple):
    """The measurement rows of one track, and whether its most frequent context is other than walking."""

    rows: np.ndarray
    is_irregular: bool


def read_caviar_tracks(path: Path) -> dict[str, list[CaviarTrack]]:
    """Return the tracks of each sequence in the CSV file at `path`.

    Raises:
        UserError: The file cannot be read, lacks a column, or has a value that is not a number.
    """
    values_by_track = defaultdict(list)
    context_counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for line_number, row in read_csv_table(path, ("sequence", *_NUMERIC_COLUMNS, "context")):
        track_key = (row["sequence"], row["track"])
        try:
            values_by_track[track_key].append([float(row[column]) for column in _NUMERIC_COLUMNS])
        except ValueError:
            raise UserError(f"{path}, line {line_number}: {', '.join(_NUMERIC_COLUMNS)} must be numbers.") from None
        context_counts[track_key][row["context"]] += 1
    tracks_by_sequence = defaultdict(list)
    for (sequence_name, track_name), values in values_by_track.items():
        context, _ = context_counts[sequence_name, track_name].most_common(1)[0]
        rows = _build_measurements(np.array(values))
        tracks_by_sequence[sequence_name].append(CaviarTrack(rows, context != REGULAR_CONTEXT))
    return tracks_by_sequence


def score_caviar_tracks(
    tracks_by_sequence: dict[str, list[CaviarTrack]], reporter: ProgressReporter, use_inference: bool = True
) -> tuple[list[bool], dict[str, list[float]]]:
    """Score each track with a model trained on the regular tracks of all other sequences.

    Returns:
        Whether each track is irregular, and for each method the score of each track.
    """
    view = TRACK_FORMAT.view
    codebook = Codebook(np.zeros((1, DESCRIPTOR_SIZE), np.float16))
    regular_sets = {}
    for sequence_name, tracks in tracks_by_sequence.items():
        regular_rows = [track.rows for track in tracks if not track.is_irregular]
        if regular_rows:
            rows = np.concatenate(regular_rows)
            regular_sets[sequence_name] = MeasurementSet(rows, float(np.ptp(rows["time_s"])), view)
    is_irregular = []
    scores_by_method = defaultdict(list)
    for sequence_index, (sequence_name, tracks) in enumerate(tracks_by_sequence.items()):
        reporter.report_progress(sequence_index / len(tracks_by_sequence))
        training_sets = [regular_set for name, regular_set in regular_sets.items() if name != sequence_name]
        model = train_model(training_sets, codebook, TRACKS_DETECTOR_NAME, use_inference=use_inference)
        for track in tracks:
            is_irregular.append(track.is_irregular)
            for method, score in _score_track(track.rows, model, view, use_inference).items():
                scores_by_method[method].append(score)
    return is_irregular, scores_by_method


def _score_track(rows: np.ndarray, model: CameraModel, view: View, use_inference: bool) -> dict[str, float]:
    scene = model.find_scene(view)
    scores, _ = score_tracks(rows, model, scene, math.inf, use_inference=use_inference)
    relative_speeds = quantize_measurements(rows, model.speed_model, scene).relative_speed
    return {
        "score": scores.combined.max(initial=EMPTY_FRAME_SCORE),
        "long window": scores.long.max(initial=EMPTY_FRAME_SCORE),
        "share of time standing": np.count_nonzero(relative_speeds < STANDING_RELATIVE_SPEED) / max(len(rows), 1),
    }


def _build_measurements(table: np.ndarray) -> np.ndarray:
    """Convert one track's `_NUMERIC_COLUMNS` to rows.

    The wide-angle camera shows standing people at any rotation, so the box's longer side is the standing height.
    """
    frame_indices, track_ids = table[:, :2].astype(int).T
    centers_px = table[:, 2:4]
    sizes_px = np.maximum(table[:, 4:6], 1)
    boxes_px = np.hstack([centers_px - sizes_px / 2, centers_px + sizes_px / 2])
    frame_size = TRACK_FORMAT.frame_size
    rows = build_box_measurements(frame_indices, track_ids, boxes_px, TRACK_FORMAT.fps, frame_size)
    heights_px = ((rows["box"][:, 2:] - rows["box"][:, :2]) * frame_size).max(axis=1, keepdims=True)
    rows["upright"] = heights_px * (STANDING_WIDTH_PER_HEIGHT, 1) / frame_size
    return rows
