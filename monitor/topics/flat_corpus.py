"""The steps of variational EM (section 3.2) for documents of very different lengths, stored as one array of words."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma

_EPSILON = 1e-300


class FlatCorpus:
    """Assigns each word to a document. Unlike the padded arrays of `inference`, its size is that of the words.

    Args:
        document_indices: The document of each word, from 0. Shape (word_count,).
        weights: The weight of each word. Shape (word_count,).
    """

    def __init__(self, document_indices: np.ndarray, weights: np.ndarray) -> None:
        self._document_indices = document_indices
        self._weights = weights
        self._membership = self._build_indicator_matrix(document_indices, document_indices.max(initial=-1) + 1)

    def compute_phi(self, likelihood: np.ndarray, gamma: np.ndarray) -> np.ndarray:
        """Apply equation 2 to p(word | topic). It and the result have shape (word_count, topic_count)."""
        phi: np.ndarray = likelihood * np.exp(digamma(gamma))[self._document_indices]
        phi /= phi.sum(axis=1, keepdims=True) + _EPSILON
        return phi

    def compute_gamma(self, phi: np.ndarray, alpha: np.ndarray | float) -> np.ndarray:
        """Apply equation 3. Shape (document_count, topic_count)."""
        gamma: np.ndarray = alpha + self._membership @ phi
        return gamma

    def count_words(self, words: np.ndarray, phi: np.ndarray, vocabulary_size: int) -> np.ndarray:
        """Return the expected count of each word in each topic, with shape (vocabulary_size, topic_count).

        A negative word is absent.
        """
        counts: np.ndarray = self._build_indicator_matrix(words + 1, vocabulary_size + 1) @ phi
        return counts[1:]

    def _build_indicator_matrix(self, row_indices: np.ndarray, row_count: int) -> csr_array:
        word_count = len(row_indices)
        return csr_array((self._weights, (row_indices, np.arange(word_count))), shape=(row_count, word_count))
