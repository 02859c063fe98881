"""Simulated cameras that produce measurements without video, to put load on a scorer."""

import numpy as np
from msgspec.structs import replace

from monitor.measurements.tables import MeasurementSet
from testing.simulation import FPS, SIMULATED_VIEW, make_person_rows
from testing.walks import train_test_model

MIN_RUNNER_TRACK_ID = 1_000_000
TRACK_IDS_PER_SLOT = 1000
TRAINING_PERSON_COUNT = 300
TRAINING_ARRIVAL_INTERVAL_S = 6.0
MAX_START_OFFSET_S = 5


def train_square_model():
    """Return a model of the synthetic square, trained on simulated measurements."""
    tracks = [make_person_rows(seed) for seed in range(TRAINING_PERSON_COUNT)]
    for track_id, track_rows in enumerate(tracks):
        track_rows["track"] = track_id
        track_rows["time_s"] += TRAINING_ARRIVAL_INTERVAL_S * track_id
    rows = np.concatenate(tracks)
    duration_s = TRAINING_ARRIVAL_INTERVAL_S * len(tracks)
    return train_test_model(MeasurementSet(rows[np.argsort(rows["time_s"])], duration_s, SIMULATED_VIEW))


def create_model_variant(model, camera_index):
    """Return an equivalent model with its own id, so that no two cameras share a model."""
    return replace(model, person_count=model.person_count + camera_index)


def generate_frame_rows(seed, duration_s, person_count, runner_time_s=None):
    """Return measurement rows of shape (frame_count, person_count). Each person who leaves is replaced at once.

    If `runner_time_s` is given, the first person to enter slot 0 after it runs, and has a track id of at least
    `MIN_RUNNER_TRACK_ID`.
    """
    rng = np.random.default_rng(seed)
    frame_count = int(duration_s * FPS)
    slots = [
        _generate_slot_rows(rng, slot_index, frame_count, runner_time_s if slot_index == 0 else None)
        for slot_index in range(person_count)
    ]
    table = np.stack(slots, axis=1)
    frame_indices = np.arange(frame_count)[:, None]
    table["frame"] = frame_indices
    table["time_s"] = frame_indices / FPS
    return table


def _generate_slot_rows(rng, slot_index, frame_count, runner_time_s):
    """Return `frame_count` rows of consecutive tracks. The first track starts before the first frame."""
    skipped_row_count = int(rng.integers(MAX_START_OFFSET_S * FPS))
    next_frame_index = -skipped_row_count
    tracks = []
    while next_frame_index < frame_count:
        is_runner = runner_time_s is not None and next_frame_index > runner_time_s * FPS
        rows = make_person_rows(int(rng.integers(1000, 1 << 30)), "running" if is_runner else None)
        tracks.append(rows)
        rows["track"] = TRACK_IDS_PER_SLOT * slot_index + len(tracks)
        if is_runner:
            rows["track"] += MIN_RUNNER_TRACK_ID
            runner_time_s = None
        next_frame_index += len(rows)
    return np.concatenate(tracks)[skipped_row_count : skipped_row_count + frame_count]
