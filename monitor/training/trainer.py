"""Trains a camera model from measurements. Everything that sets a threshold is evaluated on held-out tracks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.common.errors import UserError
from monitor.features.motion_topics import assign_motion_topics
from monitor.features.routes import RouteModel
from monitor.features.speed_model import fit_speed_model
from monitor.measurements.codebook import Codebook
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import (
    MeasurementSet,
    compute_track_weights,
    concatenate_measurements,
    group_rows_by_track,
)
from monitor.model.calibration import Term, fit_calibration
from monitor.model.camera_model import CameraModel
from monitor.scoring.offline_scorer import compute_window_losses
from monitor.training.behaviour import fit_behaviour, infer_latent_topics
from monitor.training.corpus import Corpus
from monitor.training.scenes import fit_scenes

FOLD_COUNT = 5


@dataclass(frozen=True)
class TrainingParameters:
    """Constants of training.

    Attributes:
        max_rows: With more rows than this, tracks are subsampled evenly. Labelled rows are always kept.
        min_person_duration_s: A shorter track does not count in `CameraModel.person_count`.
        min_duration_s: Lower bound of the training duration, which is a divisor.
    """

    max_rows: int = 300_000
    min_person_duration_s: float = 0.5
    min_duration_s: float = 1.0


_PARAMETERS = TrainingParameters()


@dataclass(frozen=True)
class TopicLabels:
    """The user's classes, for the concatenated rows of all measurement sets.

    Attributes:
        names: The class names.
        topics: Each row's index into `names`, or `ABSENT_WORD`.
        mirrored_words: The motion word of each row's mirror image, which shows the same action.
    """

    names: tuple[str, ...]
    topics: np.ndarray
    mirrored_words: np.ndarray


def train_model(
    measurement_sets: Sequence[MeasurementSet],
    codebook: Codebook,
    detector: str,
    topic_labels: TopicLabels | None = None,
    use_inference: bool = True,
) -> CameraModel:
    """Call `fit_model`, and reject video without people.

    Raises:
        UserError: No track is long enough to count as a person.
    """
    model = fit_model(measurement_sets, codebook, detector, topic_labels, use_inference)
    if not model.person_count:
        raise UserError(
            f"No people were detected in {model.duration_s:.0f} s of video. "
            "Use video in which people walk upright and are at least 20 pixels tall."
        )
    return model


def fit_model(
    measurement_sets: Sequence[MeasurementSet],
    codebook: Codebook,
    detector: str,
    topic_labels: TopicLabels | None = None,
    use_inference: bool = True,
) -> CameraModel:
    """Fit and calibrate a model. Without any rows, the result consists of the priors alone.

    Args:
        measurement_sets: One for each uninterrupted recording.
        codebook: The codebook that quantized their motion words.
        detector: Name of the detector that produced them.
        topic_labels: The topics of supervised training. By default, topics are latent.
        use_inference: If False, calibrate the model for `score_tracks` without inference.
    """
    rows, set_indices = concatenate_measurements(measurement_sets)
    person_count = count_people(rows)
    duration_s = max(_PARAMETERS.min_duration_s, sum(recording.duration_s for recording in measurement_sets))
    sample_mask = rows["track"] % (1 + len(rows) // _PARAMETERS.max_rows) == 0
    if topic_labels:
        sample_mask |= topic_labels.topics != ABSENT_WORD
    rows = rows[sample_mask]
    sampled_duration_s = duration_s * (sample_mask.mean() if len(sample_mask) else 1)

    folds = assign_folds(rows)
    speed_model = fit_speed_model(rows)
    views = [recording.view for recording in measurement_sets]
    scene_fits = fit_scenes(rows, folds, speed_model, views, set_indices[sample_mask])
    if topic_labels:
        topic_names = topic_labels.names
        topics = topic_labels.topics[sample_mask]
    else:
        topic_names, topics = assign_motion_topics(scene_fits.word_batch, compute_track_weights(rows))
    corpus = Corpus(
        rows=rows,
        word_batch=scene_fits.word_batch,
        phi=(topics[:, None] == np.arange(len(topic_names))).astype(float),
        topic_names=topic_names,
        mirrored_words=topic_labels.mirrored_words[sample_mask] if topic_labels else None,
        neighbour_indices=codebook.neighbour_indices,
        speed_slack=speed_model.compute_speed_slack(duration_s),
    )
    if not topic_labels:
        corpus = infer_latent_topics(corpus)
    peak_losses = _compute_held_out_peak_losses(corpus, folds, scene_fits.held_out_routes, use_inference)
    return CameraModel(
        detector=detector,
        codewords=codebook.codewords,
        speed_model=speed_model,
        scenes=scene_fits.scenes,
        behaviour=fit_behaviour(corpus),
        calibration=fit_calibration(peak_losses, sampled_duration_s),
        person_count=person_count,
        duration_s=duration_s,
    )


def assign_folds(rows: np.ndarray, fold_count: int = FOLD_COUNT) -> np.ndarray:
    """Return the fold of each row. Consecutive tracks share a fold, because people who walk together walk alike."""
    track_ids, track_indices = np.unique(rows["track"], return_inverse=True)
    return track_indices * min(fold_count, len(track_ids)) // max(len(track_ids), 1)


def count_people(rows: np.ndarray) -> int:
    """Return the number of tracks that last long enough to be a person."""
    durations_s = [float(np.ptp(rows["time_s"][row_indices])) for row_indices in group_rows_by_track(rows)]
    return sum(duration_s >= _PARAMETERS.min_person_duration_s for duration_s in durations_s)


def _compute_held_out_peak_losses(
    corpus: Corpus, folds: np.ndarray, held_out_routes: list[tuple[np.ndarray, RouteModel]], use_inference: bool
) -> np.ndarray:
    """Return each track's maximum losses under a model of the other folds. Shape (track_count, len(Term))."""
    has_routes = np.zeros(len(folds), bool)
    for row_mask, _ in held_out_routes:
        has_routes |= row_mask
    peak_losses = []
    has_several_folds = folds.any()
    for fold in np.unique(folds) if has_several_folds else ():
        behaviour = fit_behaviour(corpus.select_rows(folds != fold))
        for row_mask, routes in [*held_out_routes, (~has_routes, None)]:
            held_out = corpus.select_rows(row_mask & (folds == fold))
            losses = compute_window_losses(behaviour, routes, held_out.rows, held_out.word_batch, use_inference)
            peak_losses += [losses[row_indices].max(axis=0) for row_indices in group_rows_by_track(held_out.rows)]
    return np.reshape(peak_losses, (-1, len(Term)))
