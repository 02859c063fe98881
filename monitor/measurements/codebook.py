"""The vocabulary of motion words: k-medoids clustering of motion descriptors (section 3.1 of the paper)."""

import hashlib
from functools import cached_property

import numpy as np

from monitor.measurements.descriptors import STILLNESS_COMPONENT, normalize_descriptors

UNSUPERVISED_CODEBOOK_SIZE = 48
"""The number of codewords for training without labels."""

UNSUPERVISED_SAMPLE_SIZE = 2000
"""The number of descriptors to which that codebook is fitted."""

_NEIGHBOUR_COUNT = 6
_MAX_CLUSTERING_ITERATIONS = 10


class Codebook:
    """Maps each motion descriptor to the index of its most similar codeword.

    Attributes:
        codewords: Descriptors of float16. Shape (word_count, DESCRIPTOR_SIZE).
    """

    def __init__(self, codewords: np.ndarray) -> None:
        self.codewords = codewords
        self._unit_vectors = normalize_descriptors(codewords)

    def __len__(self) -> int:
        return len(self.codewords)

    @cached_property
    def id(self) -> str:
        """A hash of the codewords, as 16 hexadecimal digits."""
        return hashlib.sha256(self.codewords.tobytes()).hexdigest()[:16]

    @cached_property
    def similarity_matrix(self) -> np.ndarray:
        """The similarity of each pair of codewords. Shape (word_count, word_count)."""
        similarities: np.ndarray = self._unit_vectors @ self._unit_vectors.T
        return similarities

    @cached_property
    def neighbour_indices(self) -> np.ndarray:
        """The most similar other codewords of each codeword. Shape (word_count, at most 6).

        In a codebook of one word, that word is its own neighbour.
        """
        first_rank = min(1, len(self) - 1)
        return np.argsort(-self.similarity_matrix, axis=1)[:, first_rank : _NEIGHBOUR_COUNT + 1]

    def quantize_descriptors(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the word index of each row of `descriptors`. Shape (descriptor_count,)."""
        # The descriptors are not normalized, because their norm does not affect the argmax.
        square_roots = np.sqrt(descriptors, dtype=np.float32)
        similarities = square_roots @ self._unit_vectors[:, :-1].T + STILLNESS_COMPONENT * self._unit_vectors[:, -1]
        words: np.ndarray = similarities.argmax(axis=1)
        return words


def find_medoids(vectors: np.ndarray, medoid_count: int, seed: int = 0) -> np.ndarray:
    """Cluster unit vectors by cosine distance.

    Args:
        vectors: Unit vectors. Shape (vector_count, dimension_count).
        medoid_count: The number of clusters.
        seed: The seed of the initial medoids.

    Returns:
        The sorted indices of the medoids, or all indices if there are at most `medoid_count` vectors.
    """
    import kmedoids  # Deferred, because it imports scikit-learn, which reader processes do not need.

    if len(vectors) <= medoid_count:
        return np.arange(len(vectors))
    distances = vectors @ vectors.T
    np.subtract(1, distances, out=distances)
    np.maximum(distances, 0, out=distances)
    clustering = kmedoids.fasterpam(
        distances, medoid_count, max_iter=_MAX_CLUSTERING_ITERATIONS, random_state=seed, n_cpu=1
    )
    medoid_indices: np.ndarray = np.sort(clustering.medoids).astype(int)
    return medoid_indices


def fit_codebook(descriptors: np.ndarray, codebook_size: int) -> Codebook:
    """Select up to `codebook_size` of `descriptors` as codewords.

    Time and memory are quadratic in the number of descriptors, so pass a sample.
    """
    medoid_indices = find_medoids(normalize_descriptors(descriptors), codebook_size)
    return Codebook(descriptors[medoid_indices].astype(np.float16))
