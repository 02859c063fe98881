"""Fits a camera's codebook and model to its training store. It runs as a process, so that it never delays scoring."""

import os
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from monitor.common.errors import UserError
from monitor.common.files import delete_partial_files
from monitor.features.motion_topics import MOTION_TOPICS
from monitor.learning.model_paths import get_model_path, get_previous_model_path
from monitor.measurements.codebook import UNSUPERVISED_CODEBOOK_SIZE, Codebook, fit_codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import MeasurementSet, concatenate_measurements
from monitor.model.camera_model import CameraModel
from monitor.model.serialization import load_model, save_model
from monitor.scoring.action_classifier import predict_frame_scores
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import TrainingStore
from monitor.training.progress import compute_learning_progress
from monitor.training.trainer import TopicLabels, train_model

NICENESS_INCREMENT = 15


def fit_camera_model(
    training_store: TrainingStore, state_directory: Path, camera_name: str, unix_time_s: float
) -> None:
    """Fit the codebook if the camera has none, and then a model if its learning progress is complete.

    The new model inherits the codebook, classifier, labels and motifs of the model that it replaces, which is kept as
    the previous model.
    """
    state = training_store.load_state()
    if state is None:
        return
    model_path = get_model_path(state_directory, camera_name)
    previous_model = load_model(model_path) if model_path.exists() else None
    if previous_model:
        state.codewords = previous_model.codewords
        state.labels = previous_model.labels
        state.motifs = previous_model.motifs
    if state.codewords is None:
        state.codewords = _fit_codewords(training_store)
        training_store.save_state(state)
    person_count, observed_duration_s = training_store.get_totals()
    if compute_learning_progress(person_count, observed_duration_s).fraction < 1:
        return
    measurement_sets = training_store.load_measurement_sets()
    topic_labels = _predict_topic_labels(previous_model, measurement_sets) if previous_model else None
    model = train_model(measurement_sets, Codebook(state.codewords), state.detector, topic_labels)
    model_path.parent.mkdir(exist_ok=True)
    delete_partial_files(model_path.parent)
    if previous_model:
        save_model(previous_model, get_previous_model_path(state_directory, camera_name))
        model = replace(model, classifier=previous_model.classifier)
    save_model(replace(model, labels=state.labels, motifs=state.motifs), model_path)
    state.previous_fitted_utc = state.fitted_utc
    state.fitted_utc = unix_time_s
    state.is_model_restored = False
    state.fitted_person_count = person_count
    training_store.save_state(state)


def _predict_topic_labels(model: CameraModel, measurement_sets: Sequence[MeasurementSet]) -> TopicLabels | None:
    """Label the sample with the actions of a model that was trained with labels, or return None for any other model.

    The next model then has the same topics, which name the classifier's outputs.
    """
    topic_names = model.behaviour.topics
    if model.classifier is None and set(topic_names) <= set(MOTION_TOPICS):
        return None
    rows, _ = concatenate_measurements(measurement_sets)
    frame_scores = predict_frame_scores(rows, model)
    topics = np.where(frame_scores.any(axis=1), frame_scores.argmax(axis=1), ABSENT_WORD)
    return TopicLabels(topic_names, topics, mirrored_words=rows["limb_word"])  # Mirror images are not stored.


def _fit_codewords(training_store: TrainingStore) -> np.ndarray:
    descriptors = training_store.load_descriptors()
    if not len(descriptors):
        descriptors = np.zeros((1, DESCRIPTOR_SIZE), np.float16)
    return fit_codebook(descriptors, UNSUPERVISED_CODEBOOK_SIZE).codewords


def main() -> None:
    """Run one fit at low priority. The arguments are the state directory, the camera name and the Unix time."""
    directory_argument, camera_name, time_argument = sys.argv[1:]
    state_directory = Path(directory_argument)
    os.nice(NICENESS_INCREMENT)
    try:
        training_store = TrainingStore(open_training_database(state_directory), camera_name)
        fit_camera_model(training_store, state_directory, camera_name, float(time_argument))
    except (UserError, OSError, sqlite3.Error) as error:
        sys.exit(f"{camera_name}: the model fit failed and will be retried. {error}")


if __name__ == "__main__":
    main()
