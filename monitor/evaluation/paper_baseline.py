"""The paper's method without the product's changes: single-frame optical flow, one word channel, no mirroring."""

from collections.abc import Sequence

import numpy as np

from monitor.batch.codebook_training import sample_descriptors
from monitor.batch.recording import Recording
from monitor.measurements.codebook import find_medoids
from monitor.measurements.descriptors import FLOW_SIZE
from monitor.measurements.tables import group_rows_by_track
from monitor.topics.dirichlet import fit_alpha
from monitor.topics.inference import compute_elbo, compute_phi, infer_gamma
from monitor.topics.slda import count_pairs, estimate_beta

PAPER_METHOD = "the paper's recipe"
"""The value of `method` in the output of `evaluate`."""

CODEBOOK_SIZE = 350
DESCRIPTOR_SAMPLE_SIZE = 3000
BETA_PRIOR_COUNT = 10
WINDOW_FRAME_COUNT = 10
MAX_WINDOW_ITERATIONS = 30
MIN_FLOW_NORM = 1e-6


class PaperBaseline:
    """An S-LDA model that is fitted on construction.

    Args:
        recordings: The training recordings, with descriptors.
        row_topics: For each recording, the topic index of each row, or -1 for a row without one.
        topic_count: The number of topics.
    """

    def __init__(self, recordings: Sequence[Recording], row_topics: Sequence[np.ndarray], topic_count: int) -> None:
        row_masks = [topics >= 0 for topics in row_topics]
        flow_sample = _normalize_flow(sample_descriptors(recordings, DESCRIPTOR_SAMPLE_SIZE, row_masks))
        self._codewords = flow_sample[find_medoids(flow_sample, CODEBOOK_SIZE)]
        words = np.concatenate([self._quantize_descriptors(recording) for recording in recordings])
        topic_word_counts = count_pairs(np.concatenate(row_topics), words, (topic_count, len(self._codewords)))
        self._beta = estimate_beta(topic_word_counts, BETA_PRIOR_COUNT)
        document_topic_counts = []
        for recording, topics in zip(recordings, row_topics, strict=True):
            for row_indices in group_rows_by_track(recording.rows):
                track_topics = topics[row_indices]
                document_topic_counts.append(np.bincount(track_topics[track_topics >= 0], minlength=topic_count))
        self._alpha = fit_alpha(np.array(document_topic_counts))

    def predict_frame_scores(self, recording: Recording) -> np.ndarray:
        """Return p(topic | the row's whole track) for each row. Shape (row_count, topic_count)."""
        topic_scores: np.ndarray = self._beta.T[self._quantize_descriptors(recording)]
        for row_indices in group_rows_by_track(recording.rows):
            likelihood = topic_scores[row_indices]
            gamma = infer_gamma(likelihood, np.ones(len(row_indices)), self._alpha)
            topic_scores[row_indices] = compute_phi(likelihood, gamma)
        return topic_scores

    def compute_anomaly_scores(self, recording: Recording) -> np.ndarray:
        """Return the negative ELBO per frame of the window that ends at each row, in nats. Shape (row_count,)."""
        likelihood = self._beta.T[self._quantize_descriptors(recording)]
        scores = np.empty(len(recording.rows))
        for row_indices in group_rows_by_track(recording.rows):
            window_indices = np.arange(len(row_indices))[:, None] - np.arange(WINDOW_FRAME_COUNT)
            windows = likelihood[row_indices[np.maximum(window_indices, 0)]]
            counts = (window_indices >= 0).astype(float)
            gamma = infer_gamma(windows, counts, self._alpha, max_iterations=MAX_WINDOW_ITERATIONS)
            scores[row_indices] = -compute_elbo(windows, counts, self._alpha, gamma) / counts.sum(axis=1)
        return scores

    def _quantize_descriptors(self, recording: Recording) -> np.ndarray:
        # A truncated recording has fewer rows than descriptors.
        flow = _normalize_flow(recording.read_descriptors()[: len(recording.rows)])
        words: np.ndarray = (flow @ self._codewords.T).argmax(axis=1)
        return words


def _normalize_flow(descriptors: np.ndarray) -> np.ndarray:
    """Return the single-frame flow part of each descriptor, scaled to unit length."""
    flow = descriptors[:, :FLOW_SIZE].astype(np.float32)
    unit_flow: np.ndarray = flow / np.maximum(np.linalg.norm(flow, axis=1, keepdims=True), MIN_FLOW_NORM)
    return unit_flow
