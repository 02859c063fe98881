"""Classifies the action in each frame from its whole track (section 3.4 of the paper)."""

import numpy as np

from monitor.features.quantization import Channel, quantize_measurements
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import compute_row_durations_s, group_rows_by_track
from monitor.model.camera_model import CameraModel
from monitor.topics.inference import compute_phi, infer_gamma
from monitor.topics.slda import scale_likelihood

VIEW_INDEPENDENT_CHANNELS = [Channel.MOTION_WORD, Channel.HEADING, Channel.SPEED]
BASELINE_CHANNELS = [Channel.MOTION_WORD, Channel.SPEED]
WORD_WEIGHT = 0.7
"""Consecutive descriptors share frames, so each counts as less than one independent observation."""


def compute_word_likelihood(rows: np.ndarray, model: CameraModel) -> np.ndarray:
    """Return p(word | topic), scaled to a maximum of 1 in each row. Shape (row_count, topic_count)."""
    words = quantize_measurements(rows, model.speed_model, None).words
    log_likelihoods = model.behaviour.emission_table.get_channel_log_likelihoods(words)
    likelihood, _ = scale_likelihood(WORD_WEIGHT * log_likelihoods[:, VIEW_INDEPENDENT_CHANNELS].sum(axis=1))
    return likelihood


def compute_baseline_words(rows: np.ndarray, model: CameraModel) -> np.ndarray:
    """Return the input of the baseline classifiers. Shape (row_count, len(BASELINE_CHANNELS))."""
    return quantize_measurements(rows, model.speed_model, None).words[:, BASELINE_CHANNELS]


def predict_frame_scores(rows: np.ndarray, model: CameraModel) -> np.ndarray:
    """Return p(topic | whole track) for each row, or the scores of the model's baseline classifier.

    Returns:
        Shape (row_count, topic_count). The rows of a track with no motion word are zero.
    """
    frame_scores = np.zeros((len(rows), len(model.behaviour.topics)))
    for row_indices in group_rows_by_track(rows):
        word_positions = np.flatnonzero(rows["limb_word"][row_indices] != ABSENT_WORD)
        if not len(word_positions):
            continue
        if model.classifier:
            words = compute_baseline_words(rows[row_indices[word_positions]], model)
            next_word_indices = np.searchsorted(word_positions, np.arange(len(row_indices)))
            next_word_indices = np.minimum(next_word_indices, len(word_positions) - 1)
            frame_scores[row_indices] = model.classifier.predict_frame_scores(words)[next_word_indices]
        else:
            likelihood = compute_word_likelihood(rows[row_indices], model)
            gamma = infer_gamma(likelihood, np.ones(len(row_indices)), model.behaviour.alpha)
            frame_scores[row_indices] = compute_phi(likelihood, gamma)
    return frame_scores


def predict_frame_actions(frame_scores: np.ndarray, model: CameraModel) -> np.ndarray:
    """Return the name of each row's best topic, or an empty string where all its scores are zero."""
    topic_names = np.array(model.behaviour.topics, object)
    return np.where(frame_scores.any(axis=1), topic_names[frame_scores.argmax(axis=1)], "")


def compute_action_durations_s(rows: np.ndarray, frame_scores: np.ndarray) -> np.ndarray:
    """Return the time in each topic, summed over all tracks. Shape (topic_count,)."""
    durations_s: np.ndarray = compute_row_durations_s(rows) @ frame_scores
    return durations_s
