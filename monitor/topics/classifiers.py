"""Baseline action classifiers that use the same words as S-LDA.

Each has `fit(examples)` and `predict_frame_scores(words)`. The latter maps one track's words, of shape
(frame_count, channel_count), to a score for each frame and class, of shape (frame_count, class_count).
Channel 0 is the motion word. Only `FisherClassifier` uses the other channels.

The classifiers are stored in model files, so their tags and encoded field names must not change.
"""

from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from monitor.topics.fisher import compute_fisher_scores, compute_fisher_vectors, estimate_fisher_information
from monitor.topics.lda import fit_lda, infer_topic_proportions
from monitor.topics.slda import count_pairs, estimate_beta

NEIGHBOUR_COUNT = 5

CONTEXT_RADIUS_FRAMES = 3
"""The nearest-neighbour classifier compares this many frames on each side of a frame."""

MAX_REFERENCE_FRAMES = 20_000
"""The nearest-neighbour classifier subsamples its training frames to at most this number."""

ORDINAL_INFORMATION_FACTOR = 16.0
"""Halves the ordinal channels' part of a Fisher vector. One speed lasts for many frames, so it is weak evidence."""

_LDA_TOPICS_PER_CLASS = 3
_QUERY_BATCH_FRAMES = 256
_ORDINAL_SMOOTHING_SIGMA = 1.5  # In levels.
_SVM_REGULARIZATION_C = 10
_MAX_SVM_ITERATIONS = 20_000
_EPSILON = 1e-9


@dataclass(frozen=True)
class LabelledSequences:
    """A training set of word sequences, each of one class.

    Attributes:
        sequences: The words of each sequence. Shapes (frame_count, channel_count).
        class_indices: The class of each sequence. Shape (sequence_count,).
        class_count: The number of classes.
        similarity_matrix: The similarity of each pair of codewords. Shape (vocabulary_size, vocabulary_size).
        level_counts: The vocabulary size of each channel after the first. Those channels are ordinal, like speeds.
    """

    sequences: list[np.ndarray]
    class_indices: np.ndarray
    class_count: int
    similarity_matrix: np.ndarray
    level_counts: tuple[int, ...] = ()

    @property
    def vocabulary_size(self) -> int:
        """The number of motion words."""
        return len(self.similarity_matrix)

    def count_words(self) -> np.ndarray:
        """Return the motion word counts of each sequence. Shape (sequence_count, vocabulary_size)."""
        return np.vstack([compute_word_histogram(sequence, self.vocabulary_size) for sequence in self.sequences])

    def get_frame_classes(self) -> np.ndarray:
        """Return the class of each frame of the concatenated sequences. Shape (frame_count,)."""
        return np.repeat(self.class_indices, [len(sequence) for sequence in self.sequences])


class LinearSvm(msgspec.Struct, frozen=True):
    """A one-versus-rest linear support vector machine, as plain arrays.

    Attributes:
        weights: Shape (class_count, feature_count).
        intercepts: Shape (class_count,).
    """

    weights: np.ndarray
    intercepts: np.ndarray = msgspec.field(name="offsets")

    def compute_margins(self, features: np.ndarray) -> np.ndarray:
        """Map features (sample_count, feature_count) to margins (sample_count, class_count), positive in a class."""
        margins: np.ndarray = features @ self.weights.T + self.intercepts
        return margins


def fit_svm(features: np.ndarray, class_indices: np.ndarray, class_count: int) -> LinearSvm:
    """Train one binary SVM for each class. Each row of `features` should have about unit length."""
    from sklearn.svm import LinearSVC  # Deferred, because only training needs scikit-learn.

    binary_svms = []
    for class_index in range(class_count):
        svm = LinearSVC(C=_SVM_REGULARIZATION_C, class_weight="balanced", random_state=0, max_iter=_MAX_SVM_ITERATIONS)
        binary_svms.append(svm.fit(features, class_indices == class_index))
    return LinearSvm(np.vstack([svm.coef_ for svm in binary_svms]), np.hstack([svm.intercept_ for svm in binary_svms]))


def compute_word_histogram(words: np.ndarray, vocabulary_size: int) -> np.ndarray:
    """Return the motion word counts of one sequence. Shape (1, vocabulary_size)."""
    return np.bincount(words[:, 0], minlength=vocabulary_size)[None].astype(float)


def broadcast_prediction(margins: np.ndarray, frame_count: int) -> np.ndarray:
    """Give each frame a score of 1 for the class with the largest of one sequence's `margins`, and 0 for the rest."""
    scores: np.ndarray = np.tile(margins == margins.max(), (frame_count, 1)).astype(float)
    return scores


def apply_hellinger_map(counts: np.ndarray) -> np.ndarray:
    """Return the square root of each row's relative frequencies. The rows of the result have unit length."""
    features: np.ndarray = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    return features


class BagOfWordsClassifier(msgspec.Struct, tag="bow", frozen=True):
    """An SVM on the histogram of motion words."""

    svm: LinearSvm

    @classmethod
    def fit(cls, examples: LabelledSequences) -> Self:
        """Train on `examples`."""
        features = apply_hellinger_map(examples.count_words())
        return cls(fit_svm(features, examples.class_indices, examples.class_count))

    def predict_frame_scores(self, words: np.ndarray) -> np.ndarray:
        """Return the sequence's predicted class as one-hot scores. Shape (frame_count, class_count)."""
        vocabulary_size = self.svm.weights.shape[1]
        features = apply_hellinger_map(compute_word_histogram(words, vocabulary_size))
        return broadcast_prediction(self.svm.compute_margins(features), len(words))


class LdaClassifier(msgspec.Struct, tag="lda", frozen=True):
    """An SVM on the topic proportions of unsupervised LDA."""

    alpha: np.ndarray
    beta: np.ndarray
    svm: LinearSvm

    @classmethod
    def fit(cls, examples: LabelledSequences, topic_count: int | None = None) -> Self:
        """Train on `examples`. The default `topic_count` is three times the number of classes."""
        counts = examples.count_words()
        alpha, beta = fit_lda(counts, topic_count or _LDA_TOPICS_PER_CLASS * examples.class_count)
        features = apply_hellinger_map(infer_topic_proportions(counts, alpha, beta))
        return cls(alpha, beta, fit_svm(features, examples.class_indices, examples.class_count))

    def predict_frame_scores(self, words: np.ndarray) -> np.ndarray:
        """Return the sequence's predicted class as one-hot scores. Shape (frame_count, class_count)."""
        counts = compute_word_histogram(words, self.beta.shape[1])
        features = apply_hellinger_map(infer_topic_proportions(counts, self.alpha, self.beta))
        return broadcast_prediction(self.svm.compute_margins(features), len(words))


class NearestNeighbourClassifier(msgspec.Struct, tag="knn", frozen=True):
    """The method of Efros et al.: k nearest neighbours, with similarity summed over a temporal context.

    Attributes:
        contexts: The motion words around each training frame. Shape (frame_count, 2 * CONTEXT_RADIUS_FRAMES + 1).
        one_hot_classes: The class of each training frame. Shape (frame_count, class_count).
        similarity_matrix: The similarity of each pair of codewords.
    """

    contexts: np.ndarray
    one_hot_classes: np.ndarray = msgspec.field(name="classes")
    similarity_matrix: np.ndarray = msgspec.field(name="similarity")

    @classmethod
    def fit(cls, examples: LabelledSequences) -> Self:
        """Store the frames of `examples`."""
        contexts = np.vstack([_extract_contexts(sequence) for sequence in examples.sequences])
        stride = 1 + len(contexts) // MAX_REFERENCE_FRAMES
        one_hot_classes = np.eye(examples.class_count, dtype=bool)[examples.get_frame_classes()[::stride]]
        return cls(contexts[::stride], one_hot_classes, examples.similarity_matrix)

    def predict_frame_scores(self, words: np.ndarray) -> np.ndarray:
        """Return the fraction of each frame's neighbours that is in each class. Shape (frame_count, class_count)."""
        neighbour_count = min(NEIGHBOUR_COUNT, len(self.contexts))
        batch_scores = []
        for query_contexts in np.array_split(_extract_contexts(words), 1 + len(words) // _QUERY_BATCH_FRAMES):
            similarities = sum(
                self.similarity_matrix[query_words][:, reference_words]
                for query_words, reference_words in zip(query_contexts.T, self.contexts.T, strict=True)
            )
            neighbour_indices = np.argpartition(similarities, -neighbour_count, axis=1)[:, -neighbour_count:]
            batch_scores.append(self.one_hot_classes[neighbour_indices].mean(axis=1))
        return np.vstack(batch_scores)


def _extract_contexts(words: np.ndarray) -> np.ndarray:
    padded_words = np.pad(words[:, 0], CONTEXT_RADIUS_FRAMES, mode="edge")
    return sliding_window_view(padded_words, 2 * CONTEXT_RADIUS_FRAMES + 1)


class FisherClassifier(msgspec.Struct, tag="fisher", frozen=True):
    """An SVM with the Fisher kernel of a topic model.

    Attributes:
        alpha: The topic model's prior. Shape (topic_count,).
        betas: The topic model's beta for each channel.
        information: The diagonal of the Fisher information. Shape (parameter_count,).
        svm: The SVM on the Fisher vectors.
    """

    alpha: np.ndarray
    betas: list[np.ndarray]
    information: np.ndarray
    svm: LinearSvm

    @classmethod
    def fit(cls, examples: LabelledSequences) -> Self:
        """Train on `examples`, using S-LDA with one topic for each class.

        The topic model is heavily smoothed. Under a close fit, the examples would have no gradient to learn from.
        """
        words = np.vstack(examples.sequences)
        frame_classes = examples.get_frame_classes()
        betas = []
        for channel, vocabulary_size in enumerate((examples.vocabulary_size, *examples.level_counts)):
            counts = count_pairs(frame_classes, words[:, channel], (examples.class_count, vocabulary_size))
            if channel > 0:
                counts = gaussian_filter1d(counts, _ORDINAL_SMOOTHING_SIGMA, axis=1)
            frequencies = counts / np.maximum(counts.sum(axis=1, keepdims=True), _EPSILON)
            betas.append(estimate_beta(frequencies, prior_count=1.0))
        return cls.fit_with_topic_model(examples, np.ones(examples.class_count), betas)

    @classmethod
    def fit_with_topic_model(
        cls, examples: LabelledSequences, alpha: np.ndarray, betas: list[np.ndarray], use_information: bool = True
    ) -> Self:
        """Train on `examples` with a given topic model. Without `use_information`, the identity is the information."""
        scores = np.vstack([_compute_mean_fisher_score(sequence, alpha, betas) for sequence in examples.sequences])
        information = estimate_fisher_information(scores) if use_information else np.ones(scores.shape[1])
        first_ordinal_parameter = len(alpha) + betas[0].size
        information[first_ordinal_parameter:] *= ORDINAL_INFORMATION_FACTOR
        svm = fit_svm(compute_fisher_vectors(scores, information), examples.class_indices, examples.class_count)
        return cls(alpha, betas, information, svm)

    def predict_frame_scores(self, words: np.ndarray) -> np.ndarray:
        """Return the sequence's predicted class as one-hot scores. Shape (frame_count, class_count)."""
        features = compute_fisher_vectors(_compute_mean_fisher_score(words, self.alpha, self.betas), self.information)
        return broadcast_prediction(self.svm.compute_margins(features), len(words))


def _compute_mean_fisher_score(words: np.ndarray, alpha: np.ndarray, betas: list[np.ndarray]) -> np.ndarray:
    """Return a sequence's Fisher score divided by its length. Shape (1, parameter_count)."""
    distinct_words, counts = np.unique(words[:, : len(betas)], axis=0, return_counts=True)
    mean_score: np.ndarray = compute_fisher_scores(distinct_words[None], counts[None], alpha, betas) / len(words)
    return mean_score


BaselineClassifier = BagOfWordsClassifier | LdaClassifier | NearestNeighbourClassifier | FisherClassifier

BASELINE_CLASSIFIERS: dict[str, type[BaselineClassifier]] = {
    "bow": BagOfWordsClassifier,
    "lda": LdaClassifier,
    "knn": NearestNeighbourClassifier,
    "fisher": FisherClassifier,
}
"""The classifiers by their name on the command line."""
