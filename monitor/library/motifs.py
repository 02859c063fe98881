"""PLSM as a scikit-learn estimator."""

# scikit-learn has no type annotations, so its base classes are Any.
# mypy: allow-subclassing-any

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from monitor.library import validation
from monitor.library.encoding import build_vocabularies, encode_sequences
from monitor.library.validation import Documents, Labels, RandomState
from monitor.topics.plsm import DEFAULT_SPARSITY, PlsmModel, compute_motif_fisher_score, find_occurrences, infer_starts
from monitor.topics.plsm_fitting import fit_plsm


class PLSM(TransformerMixin, BaseEstimator):
    """Probabilistic latent sequential motifs: temporal patterns of words, which may overlap in time.

    A document is a sequence with one word for each step, or counts of shape (step_count, vocabulary_size).

    Args:
        length: The maximum length of a motif, in steps.
        n_components: The number of motifs. With None, model selection chooses it, and may choose 0.
        sparsity: The weight of the penalty on motif starts.
        random_state: Seeds the initial motifs.

    Attributes:
        motifs_: p(step, word | motif). Shape (motif_count, length, vocabulary_size).
        background_: The constant count of each word per step. Shape (vocabulary_size,).
        vocabulary_: The sorted words, or None if the documents were counts.
    """

    def __init__(
        self,
        length: int = 10,
        n_components: int | None = None,
        sparsity: float = DEFAULT_SPARSITY,
        random_state: RandomState = 0,
    ) -> None:
        self.length = length
        self.n_components = n_components
        self.sparsity = sparsity
        self.random_state = random_state

    def fit(self, X: Documents, y: Labels = None) -> Self:
        """Fit the motifs. `y` is ignored."""
        motif_length = validation.validate_positive_integer(self.length, "length")
        sparsity = validation.validate_number(self.sparsity, "sparsity", 0)
        motif_count = None
        if self.n_components is not None:
            motif_count = validation.validate_positive_integer(self.n_components, "n_components")
        items = validation.validate_documents(X)
        vocabulary = None
        if _is_word_sequence(items[0]):
            vocabulary = build_vocabularies(validation.validate_word_sequences(items))[0]
        documents = _build_count_matrices(items, vocabulary)
        if not any(counts.sum() for counts in documents):
            raise ValueError("X has no words: every count is 0.")
        row_count = sum(counts.shape[0] + motif_length for counts in documents) + documents[0].shape[1]
        validation.validate_array_size(row_count * motif_length * (motif_count or 1), "Steps x length x motifs")
        model = fit_plsm(documents, motif_length, motif_count, sparsity, validation.draw_seed(self.random_state))
        self.motifs_ = model.motifs
        self.background_ = model.background
        self.vocabulary_ = vocabulary
        return self

    def transform(self, X: Documents) -> np.ndarray:
        """Return the number of words attributed to each motif. Shape (document_count, motif_count)."""
        model, documents = self._prepare_inference(X)
        return np.array([infer_starts(model, counts).starts.sum(axis=0) for counts in documents])

    def predict_starts(self, X: Documents) -> list[np.ndarray]:
        """Return the step and motif index of each occurrence, in time order. Each array has shape (count, 2)."""
        model, documents = self._prepare_inference(X)
        occurrences = []
        for counts in documents:
            step_indices, motif_indices, _ = find_occurrences(infer_starts(model, counts).starts, model.motif_length)
            occurrences.append(np.column_stack([step_indices, motif_indices]))
        return occurrences

    def score_samples(self, X: Documents) -> np.ndarray:
        """Return each document's penalised Poisson log-likelihood at its best starts, in nats."""
        model, documents = self._prepare_inference(X)
        return np.array(
            [infer_starts(model, counts).objective - gammaln(counts.data + 1).sum() for counts in documents]
        )

    def score(self, X: Documents, y: Labels = None) -> float:
        """Return the sum of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X).sum())

    def fisher_scores(self, X: Documents) -> np.ndarray:
        """Return the gradient of each score in the logits of the motifs. Shape (document_count, motifs_.size)."""
        model, documents = self._prepare_inference(X)
        if not model.motif_count:
            raise ValueError("PLSM found no motifs, so there are no Fisher scores. Give it n_components.")
        validation.validate_array_size(len(documents) * model.motifs.size, "Documents x motifs x length x words")
        return np.array([compute_motif_fisher_score(model, counts).ravel() for counts in documents])

    def _prepare_inference(self, X: Documents) -> tuple[PlsmModel, list[sparse.csr_array]]:
        check_is_fitted(self)
        documents = _build_count_matrices(validation.validate_documents(X), self.vocabulary_)
        if documents[0].shape[1] != len(self.background_):
            raise ValueError(f"X counts {documents[0].shape[1]} words, and the model has {len(self.background_)}.")
        return PlsmModel(self.motifs_, self.background_, self.sparsity), documents


def _is_word_sequence(item: Any) -> bool:
    if sparse.issparse(item):
        return False
    dtype = object if isinstance(item, list) else None  # A ragged list converts only to an object array.
    return np.asarray(item, dtype).ndim < 2


def _build_count_matrices(items: list[Any], vocabulary: np.ndarray | None) -> list[sparse.csr_array]:
    """Return counts of shape (step_count, vocabulary_size). Without `vocabulary`, `items` must already be counts."""
    if vocabulary is None:
        return validation.validate_count_matrices(items)
    sequences = encode_sequences(validation.validate_word_sequences(items), [vocabulary])
    return [_encode_one_hot(words[:, 0], len(vocabulary) + 1) for words in sequences]


def _encode_one_hot(words: np.ndarray, vocabulary_size: int) -> sparse.csr_array:
    step_indices = np.flatnonzero(words >= 0)
    counts = np.ones(len(step_indices))
    return sparse.csr_array((counts, (step_indices, words[step_indices])), (len(words), vocabulary_size))
