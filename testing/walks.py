"""Synthetic measurements, generated without video: people on a one-way path across a view with no perspective."""

import numpy as np

from monitor.measurements.codebook import Codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.schema import ABSENT_WORD, MEASUREMENT_DTYPE
from monitor.measurements.tables import MeasurementSet, group_rows_by_frame
from monitor.measurements.view import View
from monitor.model.calibration import compute_threshold
from monitor.scoring.online_scorer import OnlineScorer
from monitor.scoring.pipeline import EpisodePipeline
from monitor.training.trainer import train_model

PERSON_HEIGHT = 0.15
PERSON_WIDTH = 0.04
USUAL_SPEED_HEIGHTS_PER_S = 0.8
VIEW = View(np.random.default_rng(0).integers(255, size=(32, 48), dtype=np.uint8), 1.5)
CODEBOOK = Codebook(np.zeros((1, DESCRIPTOR_SIZE), np.float16))


def make_walk(*legs, track_id=1, start_s=0.0, x=0.05, y=0.7, fps=10):
    """Return the rows of one track that starts at the foot point (`x`, `y`).

    Each leg is a pair of a duration in seconds and a relative speed, which is negative for leftward motion.
    """
    relative_speeds = np.concatenate([np.full(round(duration_s * fps), speed, float) for duration_s, speed in legs])
    rows = np.zeros(len(relative_speeds), MEASUREMENT_DTYPE)
    rows["frame"] = round(start_s * fps) + np.arange(len(rows))
    rows["time_s"] = rows["frame"] / fps
    rows["track"] = track_id
    rows["velocity"][:, 0] = relative_speeds * USUAL_SPEED_HEIGHTS_PER_S * PERSON_HEIGHT
    half_width = PERSON_WIDTH / 2
    center_x = np.clip(x + np.cumsum(rows["velocity"][:, 0]) / fps / VIEW.aspect_ratio, half_width, 1 - half_width)
    rows["box"] = center_x[:, None] * (1, 0, 1, 0) + (-half_width, y - PERSON_HEIGHT, half_width, y)
    rows["upright"] = (PERSON_WIDTH, PERSON_HEIGHT)
    rows["limb_word"] = ABSENT_WORD
    rows["confidence"] = 0.9
    return rows


def make_fall(*legs, fall_time_s):
    """Return `make_walk(*legs)` with the box of a lying person from `fall_time_s` on."""
    rows = make_walk(*legs)
    rows["box"][rows["time_s"] >= fall_time_s] += np.array([0, 0.75 * PERSON_HEIGHT, 0.06, 0], np.float32)
    return rows


def merge_tracks(*tracks):
    """Concatenate tables of rows in frame order."""
    rows = np.concatenate(tracks)
    return rows[np.argsort(rows["frame"], kind="stable")]


def make_crowd(person_count, seed=0, runner_fraction=0.0):
    """Return a `MeasurementSet` in which one person enters every 6 s and crosses the view."""
    rng = np.random.default_rng(seed)
    speeds = np.exp(rng.normal(0, 0.12, person_count)) * np.where(rng.random(person_count) < runner_fraction, 2.5, 1)
    tracks = [
        make_walk((11 / speed, speed), track_id=index, start_s=6 * index, y=rng.uniform(0.67, 0.73))
        for index, speed in enumerate(speeds)
    ]
    return MeasurementSet(merge_tracks(*tracks), 6.0 * person_count, VIEW)


def train_test_model(measurement_set):
    """Train a model on one `MeasurementSet`, with a codebook of one word."""
    return train_model([measurement_set], CODEBOOK, "motion")


def score_online(model, rows, false_alerts_per_day=1.0, view=VIEW):
    """Score `rows` frame by frame. Return the score of each row, and the ended episodes."""
    scorer = OnlineScorer(model, model.find_scene(view))
    pipeline = EpisodePipeline(model, view, compute_threshold(false_alerts_per_day))
    combined_scores = []
    changes = []
    for frame in group_rows_by_frame(rows):
        scores = scorer.score_frame(rows[frame])
        combined_scores.append(scores.combined)
        time_s = rows["time_s"][frame.start]
        changes += pipeline.process_frame(time_s, rows[frame], scores, scorer.explain_track)
    changes += pipeline.close()
    return np.concatenate(combined_scores), [episode for episode in changes if episode.end_s is not None]


def detect_causes(model, rows, **scoring_options):
    """Return the cause and the window of each episode of `score_online`."""
    _, episodes = score_online(model, rows, **scoring_options)
    return [(episode.explanation.cause, episode.explanation.window) for episode in episodes]
