"""Embeds track windows as Fisher vectors of a small, fixed S-LDA model of regular motion.

A camera's own topics are unsuitable: they depend on heading, so a cyclist who rides left has nothing in common with one
who rides right, and they change with each fit. This model has two fixed topics, standing and walking. The rarer a word
is under them, the more it adds to the similarity of two windows that share it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from monitor.measurements.codebook import Codebook
from monitor.measurements.descriptors import mirror_descriptors
from monitor.measurements.schema import ABSENT_WORD
from monitor.model.labels import LabelExample
from monitor.scoring.labelling.motion_features import MotionFeature
from monitor.topics.fisher import compute_fisher_scores, compute_fisher_vectors, normalize_vectors

EMBEDDING_VERSION = 1
"""Increment it when a change here or in the motion features alters the vectors, so that stored ones are not used."""
_TOPIC_COUNT = 2


@dataclass(frozen=True)
class EmbeddingParameters:
    """Constants of the embedding.

    Attributes:
        words_per_document: Total word weight of every document, so that a part of a behaviour resembles the whole.
        alpha: The symmetric Dirichlet prior.
        min_information: Lower bound of the diagonal Fisher information.
        motion_word_weight: Weight of the motion words against the features.
        neighbour_weight: Weight with which a motion word also counts as each of its neighbours in the codebook.
    """

    words_per_document: float = 4.0
    alpha: float = 0.5
    min_information: float = 1e-3
    motion_word_weight: float = 0.7
    neighbour_weight: float = 0.3


_PARAMETERS = EmbeddingParameters()


@dataclass(frozen=True)
class _FeatureChannel:
    """The quantization of one motion feature, and its distribution under each topic.

    Attributes:
        min_value: The value of level 0.
        step: The difference between consecutive levels.
        level_count: Number of levels.
        standing: Center and spread under the standing topic.
        walking: Center and spread under the walking topic.
        smoothing_levels: Gaussian sigma with which a level also counts as its neighbours.
        weight: Weight of the channel in the embedding.
    """

    min_value: float
    step: float
    level_count: int
    standing: tuple[float, float]
    walking: tuple[float, float]
    smoothing_levels: float = 1.0
    weight: float = 1.0

    def compute_beta(self) -> np.ndarray:
        """Return p(level | topic). Heavy tails assign a value that is far from both topics to the nearer one."""
        centers, spreads = np.array([self.standing, self.walking]).T[..., None]
        values = self.min_value + self.step * np.arange(self.level_count)
        density = (1 + ((values - centers) / (2 * spreads)) ** 2) ** -3.0  # A Student's t with 5 degrees of freedom.
        beta: np.ndarray = density / density.sum(axis=1, keepdims=True)
        return beta

    def build_smoothing_matrix(self) -> np.ndarray:
        """Return the weighted Gaussian kernel. Shape (level_count, level_count)."""
        distances = np.subtract.outer(np.arange(self.level_count), np.arange(self.level_count))
        return self.weight * normalize_vectors(np.exp(-0.5 * (distances / self.smoothing_levels) ** 2))


_CHANNELS = {
    MotionFeature.RELATIVE_SPEED: _FeatureChannel(-2.4, 0.2, 22, standing=(-2.0, 0.5), walking=(-0.1, 0.25)),
    MotionFeature.HEIGHT_DECREASE: _FeatureChannel(0.0, 0.2, 7, standing=(0.0, 0.12), walking=(0.0, 0.12)),
    # Width has a low weight, because a fall towards the camera does not widen the box.
    MotionFeature.WIDTH_INCREASE: _FeatureChannel(0.0, 0.3, 4, standing=(0.0, 0.2), walking=(0.0, 0.2), weight=0.5),
    MotionFeature.LIMB_SPEED: _FeatureChannel(-2.3, 0.3, 12, standing=(-1.7, 0.7), walking=(-0.3, 0.5)),
    MotionFeature.LOCATION: _FeatureChannel(0.0, 1.0, 4, standing=(0.0, 0.6), walking=(0.0, 0.6), smoothing_levels=0.6),
    MotionFeature.DIRECTION: _FeatureChannel(
        0.0, 1.0, 4, standing=(0.0, 0.6), walking=(0.0, 0.6), smoothing_levels=0.6
    ),
}
_MIN_VALUES = np.array([channel.min_value for channel in _CHANNELS.values()])
_STEPS = np.array([channel.step for channel in _CHANNELS.values()])
_MAX_LEVELS = np.array([channel.level_count - 1 for channel in _CHANNELS.values()], float)
_FEATURE_BETAS = [channel.compute_beta() for channel in _CHANNELS.values()]
_FEATURE_SMOOTHING = block_diag(
    *(channel.build_smoothing_matrix() for channel in _CHANNELS.values() for _ in range(_TOPIC_COUNT))
)
FEATURE_DIMENSIONS = slice(-len(_FEATURE_SMOOTHING), None)
"""The part of a vector that is valid under any codebook. The rest describes motion words."""


class FisherEmbedding:
    """Computes unit vectors whose dot product is the Fisher kernel.

    In the methods, `features` has shape (row_count, len(MotionFeature)), `motion_words` has shape (row_count,), and
    each document is a non-empty array of row indices.

    Attributes:
        codebook_id: Id of the codebook of the motion words.
        dimension: Length of a vector.
    """

    def __init__(self, codebook: Codebook) -> None:
        uniform_beta = np.full((_TOPIC_COUNT, len(codebook)), 1 / len(codebook))
        self._betas = [uniform_beta, *_FEATURE_BETAS]
        probabilities = np.concatenate([beta.ravel() for beta in self._betas])
        self._information = np.maximum(probabilities, _PARAMETERS.min_information)
        neighbour_weights = np.eye(len(codebook))
        np.put_along_axis(neighbour_weights, codebook.neighbour_indices, _PARAMETERS.neighbour_weight, axis=1)
        mirrored_words = codebook.quantize_descriptors(mirror_descriptors(codebook.codewords))
        symmetric_weights = neighbour_weights + neighbour_weights[mirrored_words]
        self._word_smoothing = _PARAMETERS.motion_word_weight * normalize_vectors(symmetric_weights)
        self.codebook_id = codebook.id
        self.dimension = len(self._information)

    def embed_documents(
        self, features: np.ndarray, motion_words: np.ndarray, documents: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return a float32 unit vector for each document. Shape (document_count, dimension)."""
        vectors = compute_fisher_vectors(self._compute_scores(features, motion_words, documents), self._information)
        word_part = vectors[:, : FEATURE_DIMENSIONS.start].reshape(-1, len(self._word_smoothing)) @ self._word_smoothing
        feature_part = vectors[:, FEATURE_DIMENSIONS] @ _FEATURE_SMOOTHING
        return normalize_vectors(np.hstack([word_part.reshape(len(vectors), -1), feature_part])).astype(np.float32)

    def embed_example(self, example: LabelExample) -> np.ndarray:
        """Return the vector of all rows of `example`. Shape (dimension,)."""
        document = np.arange(len(example.times_s))
        vector: np.ndarray = self.embed_documents(example.motion_features, self.get_motion_words(example), [document])[
            0
        ]
        return vector

    def get_motion_words(self, example: LabelExample) -> np.ndarray:
        """Return the motion words of `example`, or absent words if they belong to another codebook."""
        if example.codebook_id == self.codebook_id:
            return example.motion_words
        return np.full(len(example.times_s), ABSENT_WORD)

    def compute_fisher_score_norms(
        self, features: np.ndarray, motion_words: np.ndarray, documents: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return the L1 norm of each document's whitened feature scores: its distance from regular motion."""
        whitened_scores = self._compute_scores(features, motion_words, documents) / np.sqrt(self._information)
        norms: np.ndarray = np.abs(whitened_scores[:, FEATURE_DIMENSIONS]).sum(axis=1)
        return norms

    def _compute_scores(
        self, features: np.ndarray, motion_words: np.ndarray, documents: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return the Fisher scores in beta. With two topics, those in alpha add nothing to relative speed."""
        levels = np.minimum(np.maximum(np.round((features - _MIN_VALUES) / _STEPS), 0), _MAX_LEVELS)
        words = np.column_stack([motion_words, np.where(np.isnan(levels), ABSENT_WORD, levels).astype(int)])
        lengths = np.array([len(document) for document in documents])[:, None]
        is_word = np.arange(lengths.max()) < lengths  # False for padding.
        row_indices = np.zeros(is_word.shape, int)
        row_indices[is_word] = np.concatenate(documents)
        counts = is_word * (_PARAMETERS.words_per_document / lengths)
        alpha = np.full(_TOPIC_COUNT, _PARAMETERS.alpha)
        return compute_fisher_scores(words[row_indices], counts, alpha, self._betas)[:, _TOPIC_COUNT:]
