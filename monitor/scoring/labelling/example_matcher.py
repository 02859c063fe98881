"""Assigns a behaviour label to a track window by its nearest examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import inf

import numpy as np

from monitor.features.quantization import LYING_WIDTH_WEIGHT
from monitor.measurements.codebook import Codebook
from monitor.model.calibration import ONCE_PER_DAY_SCORE
from monitor.model.labels import BehaviourLabel, LabelExample
from monitor.scoring.labelling.fisher_embedding import FEATURE_DIMENSIONS, FisherEmbedding
from monitor.scoring.labelling.motion_features import MATCH_WINDOW_S, MotionFeature


@dataclass(frozen=True)
class MatchingParameters:
    """Constants of the example matcher. Each tuple has one value per `MotionFeature`.

    Attributes:
        min_similarity: Two examples of a label must reach this similarity, so that one outlier cannot decide.
        min_never_similarity: The same for a label with the policy `never`. It is lower, because such a label also has
            to cover the window, and because one unmatched second would raise an alert.
        window_step_s: The interval between the windows that are cut from an example.
        core_fraction: A window represents its example if its Fisher score norm is this fraction of the largest. The
            other windows are the regular walk before and after the behaviour.
        min_motion_fraction: The motion of an example is irregular if it gives this fraction of the norm without
            location and direction. A usual walk in an unusual location gives about a third.
        min_features: Features are clipped to these values. Any lower speed is standing.
        max_features: Features are clipped to these values. Any lower and wider box is lying.
        match_tolerances: How far each feature may lie outside the range of a label's examples. With the kernel alone,
            many similar features would outweigh a different one.
        coverage_tolerances: How far each feature may exceed that range, for the label to keep suppressing a track.
            Speed may double, because one track's estimate varies that much between the far and the near edge of a view.
        lying_tolerance: The same for the lying measure.
        max_upright_lying_measure: Every label covers this lying measure, at which the posture channel has no loss.
        max_score_ratio: A label covers long-window scores up to this multiple of its examples' highest score. A long
            enough dwell time exceeds that, however similar each window is. The features bound the short window.
    """

    min_similarity: float = 0.7
    min_never_similarity: float = 0.6
    window_step_s: float = 0.4
    core_fraction: float = 0.7
    min_motion_fraction: float = 0.5
    min_features: tuple[float, ...] = (-1.2, 0.0, 0.0, -inf, 0.0, 0.0)
    max_features: tuple[float, ...] = (inf, 1.0, 0.7, inf, inf, inf)
    match_tolerances: tuple[float, ...] = (0.35, 0.3, inf, inf, 1.2, 1.2)
    coverage_tolerances: tuple[float, ...] = (0.7, inf, inf, inf, 0.7, 0.7)
    lying_tolerance: float = 0.15
    max_upright_lying_measure: float = 0.3
    max_score_ratio: float = 2.0


_PARAMETERS = MatchingParameters()
_MIN_FEATURES = np.array(_PARAMETERS.min_features)
_MAX_FEATURES = np.array(_PARAMETERS.max_features)


@dataclass(frozen=True)
class LabelMatch:
    """The result of matching one window.

    Attributes:
        label: The matching label, if any.
        similarity: Similarity to the second-nearest example of the nearest label.
        covering_label_names: The labels whose examples are at least as irregular as the window in every respect.
    """

    label: BehaviourLabel | None = None
    similarity: float = 0.0
    covering_label_names: frozenset[str] = frozenset()


class ExampleMatcher:
    """A nearest-example classifier with a reject option.

    A label with too few examples matches nothing, but windows that are nearest to it match no other label either.

    Args:
        labels: Each must have at least one example.
        codebook: The codebook of the windows that will be matched.
    """

    def __init__(self, labels: Sequence[BehaviourLabel], codebook: Codebook) -> None:
        self._labels = labels
        self._embedding = FisherEmbedding(codebook)
        examples = [example for label in labels for example in label.examples]
        self._label_indices = np.repeat(np.arange(len(labels)), [len(label.examples) for label in labels])
        self._has_other_codebook = np.array([example.codebook_id != codebook.id for example in examples])

        example_vectors, example_means = zip(*map(self._embed_core_windows, examples), strict=True)
        window_counts = [len(vectors) for vectors in example_vectors]
        self._window_vectors = np.vstack(example_vectors)
        self._first_window_indices = np.cumsum([0, *window_counts[:-1]])

        example_minima = np.array([np.fmin.reduce(means) for means in example_means])
        example_maxima = np.array([np.fmax.reduce(means) for means in example_means])
        label_minima = -self._select_second_largest(-example_minima)
        label_maxima = self._select_second_largest(example_maxima)
        self._min_match_features = label_minima - _PARAMETERS.match_tolerances
        self._max_match_features = label_maxima + _PARAMETERS.match_tolerances
        self._max_covered_features = np.nan_to_num(label_maxima) + _PARAMETERS.coverage_tolerances

        # The median ensures that a few examples which end in a fall do not make the label cover falls.
        lying_measures = np.array([_compute_lying_measure(means).max() for means in example_means])
        medians = np.array([np.median(lying_measures[self._label_indices == index]) for index in range(len(labels))])
        self._max_covered_lying_measures = np.maximum(
            medians + _PARAMETERS.lying_tolerance, _PARAMETERS.max_upright_lying_measure
        )
        max_scores = [max(ONCE_PER_DAY_SCORE, *(example.score for example in label.examples)) for label in labels]
        self._max_covered_scores = _PARAMETERS.max_score_ratio * np.array(max_scores)

    def match_documents(
        self, features: np.ndarray, motion_words: np.ndarray, documents: Sequence[np.ndarray], long_scores: np.ndarray
    ) -> list[LabelMatch]:
        """Match each document.

        Args:
            features: Shape (row_count, len(MotionFeature)).
            motion_words: Shape (row_count,).
            documents: The row indices of each window.
            long_scores: The long-window score at the end of each document. Shape (document_count,).
        """
        means = _compute_mean_features(features, documents)[:, None]
        is_in_range = ~((means > self._max_match_features) | (means < self._min_match_features)).any(axis=2)
        exceeds_label = (means > self._max_covered_features).any(axis=2)
        exceeds_label |= long_scores[:, None] > self._max_covered_scores
        exceeds_label |= _compute_lying_measure(means) > self._max_covered_lying_measures

        similarities = np.zeros((len(documents), len(self._label_indices)))
        candidate_indices = np.flatnonzero(is_in_range.any(axis=1))
        if len(candidate_indices):
            candidates = [documents[index] for index in candidate_indices.tolist()]
            example_mask = is_in_range[candidate_indices][:, self._label_indices]
            similarities[candidate_indices] = (
                self._compute_similarities(features, motion_words, candidates) * example_mask
            )
        return [
            self._select_label(document_similarities, document_exceeds_label)
            for document_similarities, document_exceeds_label in zip(similarities, exceeds_label.tolist(), strict=True)
        ]

    def _compute_similarities(
        self, features: np.ndarray, motion_words: np.ndarray, documents: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return shape (document_count, example_count). Examples of another codebook are compared by features alone."""
        vectors = self._embedding.embed_documents(features, motion_words, documents)
        similarities = np.maximum.reduceat(vectors @ self._window_vectors.T, self._first_window_indices, axis=1)
        feature_norms = np.linalg.norm(vectors[:, FEATURE_DIMENSIONS], axis=1, keepdims=True)
        normalized_similarities: np.ndarray = similarities / np.where(self._has_other_codebook, feature_norms, 1)
        return normalized_similarities

    def _select_label(self, similarities: np.ndarray, exceeds_label: list[bool]) -> LabelMatch:
        covering_label_names = frozenset(
            label.name for label, is_exceeded in zip(self._labels, exceeds_label, strict=True) if not is_exceeded
        )
        if not similarities.any():
            return LabelMatch(covering_label_names=covering_label_names)
        label_index = int(self._label_indices[similarities.argmax()])
        label = self._labels[label_index]
        if label.missing_example_count:
            return LabelMatch(covering_label_names=covering_label_names)
        similarity = float(np.sort(similarities[self._label_indices == label_index])[-2])
        is_covered_by_never_label = label.public_policy == "never" and label.name in covering_label_names
        min_similarity = _PARAMETERS.min_never_similarity if is_covered_by_never_label else _PARAMETERS.min_similarity
        return LabelMatch(label if similarity >= min_similarity else None, similarity, covering_label_names)

    def _select_second_largest(self, values: np.ndarray) -> np.ndarray:
        """Reduce (example_count, n) to (label_count, n): what two examples of each label reach. NaN ranks lowest."""
        selected_values = []
        for label_index in range(len(self._labels)):
            descending_values = -np.sort(-values[self._label_indices == label_index], axis=0)
            selected_values.append(descending_values[min(1, len(descending_values) - 1)])
        return np.array(selected_values)

    def _embed_core_windows(self, example: LabelExample) -> tuple[np.ndarray, np.ndarray]:
        """Return the vectors and the mean features of the windows of `example` that show the behaviour."""
        times_s = example.times_s
        features = example.motion_features.astype(np.float32)
        motion_words = self._embedding.get_motion_words(example)
        step_s = _PARAMETERS.window_step_s
        windows = [
            np.flatnonzero((times_s > end_s - MATCH_WINDOW_S) & (times_s <= end_s))
            for end_s in np.arange(0, max(times_s[-1], 0) + step_s, step_s)
        ]
        max_row_count = max(map(len, windows))
        windows = [window for window in windows if 2 * len(window) >= max_row_count]  # At least half full.
        if not example.is_dwell:
            windows = self._select_core_windows(features, motion_words, windows)
        vectors = self._embedding.embed_documents(features, motion_words, windows)
        return vectors, _compute_mean_features(features, windows)

    def _select_core_windows(
        self, features: np.ndarray, motion_words: np.ndarray, windows: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Return the most irregular windows. If the motion itself is irregular, that includes usual locations."""
        norms = self._embedding.compute_fisher_score_norms(features, motion_words, windows)
        is_core = norms >= _PARAMETERS.core_fraction * norms.max()
        motion_features = features.copy()
        motion_features[:, [MotionFeature.LOCATION, MotionFeature.DIRECTION]] = 0
        motion_norms = self._embedding.compute_fisher_score_norms(motion_features, motion_words, windows)
        if motion_norms.max() >= _PARAMETERS.min_motion_fraction * norms.max():
            is_core |= motion_norms >= _PARAMETERS.core_fraction * motion_norms.max()
        return list(compress(windows, is_core))


def _compute_mean_features(features: np.ndarray, documents: Sequence[np.ndarray]) -> np.ndarray:
    """Return shape (document_count, len(MotionFeature)), with NaN for a feature that is unknown in every row."""
    values = np.minimum(np.maximum(features[np.concatenate(documents)], _MIN_FEATURES), _MAX_FEATURES)
    start_indices = np.cumsum([0, *map(len, documents[:-1])])
    is_known = np.isfinite(values)
    counts = np.add.reduceat(is_known, start_indices, dtype=float)
    sums = np.add.reduceat(np.where(is_known, values, 0), start_indices)
    means: np.ndarray = sums / np.where(counts, counts, np.nan)
    return means


def _compute_lying_measure(features: np.ndarray) -> np.ndarray:
    """Combine height and width as the posture channel does: only a box that is both lower and wider is lying."""
    height_decrease = features[..., MotionFeature.HEIGHT_DECREASE]
    width_increase = features[..., MotionFeature.WIDTH_INCREASE]
    lying_measure: np.ndarray = np.minimum(height_decrease, LYING_WIDTH_WEIGHT * width_increase)
    return lying_measure
