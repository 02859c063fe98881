"""S-LDA and LDA as scikit-learn estimators of word sequences.

`X` is a list of documents. A document is a sequence of integers or strings, or an array of shape
(word_count, channel_count).
"""

# scikit-learn has no type annotations, so its base classes are Any.
# mypy: allow-subclassing-any

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from monitor.library import validation
from monitor.library.encoding import build_vocabularies, encode_sequences, iterate_batches
from monitor.library.validation import Documents, Labels, RandomState
from monitor.topics.dirichlet import fit_alpha
from monitor.topics.fisher import compute_fisher_scores
from monitor.topics.inference import compute_elbo, compute_phi, infer_gamma
from monitor.topics.lda import fit_lda
from monitor.topics.slda import EmissionTable, count_pairs, estimate_beta, scale_likelihood

MIN_PRIOR_COUNT = 1e-6
FISHER_INFERENCE_TOLERANCE = 1e-4


class _TopicModel(TransformerMixin, BaseEstimator):
    """Inference that is common to S-LDA and LDA."""

    vocabularies_: list[np.ndarray]
    alpha_: np.ndarray
    betas_: list[np.ndarray]

    def transform(self, X: Documents) -> np.ndarray:
        """Return the expected topic proportions. Shape (document_count, topic_count)."""

        def infer_proportions(words: np.ndarray, counts: np.ndarray) -> np.ndarray:
            likelihood, _ = self._compute_scaled_likelihood(words)
            gamma = infer_gamma(likelihood, counts, self.alpha_)
            proportions: np.ndarray = gamma / gamma.sum(axis=1, keepdims=True)
            return proportions

        return np.array(_map_batches(infer_proportions, self._encode_documents(X)))

    def score_samples(self, X: Documents) -> np.ndarray:
        """Return the variational lower bound on each document's log-likelihood, in nats. Shape (document_count,)."""

        def compute_bounds(words: np.ndarray, counts: np.ndarray) -> np.ndarray:
            likelihood, log_scale = self._compute_scaled_likelihood(words)
            gamma = infer_gamma(likelihood, counts, self.alpha_)
            bounds: np.ndarray = compute_elbo(likelihood, counts, self.alpha_, gamma) + log_scale.sum(axis=1)
            return bounds

        return np.array(_map_batches(compute_bounds, self._encode_documents(X)))

    def fisher_scores(self, X: Documents) -> np.ndarray:
        """Return the gradient of each document's bound. Shape (document_count, parameter_count).

        The parameters are alpha, followed by the logits of each channel's beta.
        """
        sequences = self._encode_documents(X)
        beta_size = sum(beta.size for beta in self.betas_)
        validation.validate_array_size(len(sequences) * beta_size, "Documents x topics x vocabulary")
        compute_scores = partial(
            compute_fisher_scores, alpha=self.alpha_, betas=self.betas_, tolerance=FISHER_INFERENCE_TOLERANCE
        )
        return np.array(_map_batches(compute_scores, sequences))

    def _encode_documents(self, X: Documents) -> list[np.ndarray]:
        check_is_fitted(self)
        return encode_sequences(validation.validate_word_sequences(X), self.vocabularies_)

    def _compute_scaled_likelihood(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        emission_table = EmissionTable([np.log(beta) for beta in self.betas_])
        return scale_likelihood(emission_table.compute_log_likelihood(words))


class SLDA(ClassifierMixin, _TopicModel):
    """Semi-latent Dirichlet allocation: one topic for each class, observed in training and inferred afterwards.

    Args:
        prior_count: The number of pseudo-words added to each class, distributed like the words of all classes.

    Attributes:
        classes_: The sorted class labels, which are also the topics.
        vocabularies_: The sorted words of each channel.
        alpha_: The Dirichlet parameter. Shape (class_count,).
        betas_: p(word | topic) for each channel. Shape (class_count, vocabulary_size + 1). The last column is for
            unseen words.
    """

    classes_: np.ndarray

    def __init__(self, prior_count: float = 10.0) -> None:
        self.prior_count = prior_count

    def fit(self, X: Documents, y: Labels) -> Self:
        """Fit the model. `y` has one label for each document, or one sequence with a label for each word."""
        prior_count = validation.validate_number(self.prior_count, "prior_count", MIN_PRIOR_COUNT)
        sequences = validation.validate_word_sequences(X)
        lengths = [len(sequence) for sequence in sequences]
        labels, is_per_word = validation.validate_labels(y, lengths)
        word_labels = labels if is_per_word else np.repeat(labels, lengths)
        classes, topic_indices = np.unique(word_labels, return_inverse=True)
        vocabularies = build_vocabularies(sequences)
        row_count = max(len(sequences), sum(len(vocabulary) for vocabulary in vocabularies))
        validation.validate_array_size(len(classes) * row_count, "Classes x the larger of documents and vocabulary")
        words = np.concatenate(encode_sequences(sequences, vocabularies))
        document_indices = np.repeat(np.arange(len(sequences)), lengths)
        self.classes_ = classes
        self.vocabularies_ = vocabularies
        self.alpha_ = fit_alpha(count_pairs(document_indices, topic_indices, (len(sequences), len(classes))))
        self.betas_ = [
            estimate_beta(count_pairs(topic_indices, channel, (len(classes), len(vocabulary) + 1)), prior_count)
            for channel, vocabulary in zip(words.T, vocabularies, strict=True)
        ]
        return self

    def predict(self, X: Documents) -> np.ndarray:
        """Return the class with the largest proportion in each document. Shape (document_count,)."""
        class_indices = self.transform(X).argmax(axis=1)
        predictions: np.ndarray = self.classes_[class_indices]
        return predictions

    def predict_proba(self, X: Documents) -> np.ndarray:
        """Return the probability of each class for one more word. It equals the result of `transform`."""
        return self.transform(X)

    def predict_words(self, X: Documents) -> list[np.ndarray]:
        """Return the most probable class of each word, given its whole document. Each array has shape (word_count,)."""

        def infer_word_topics(words: np.ndarray, counts: np.ndarray) -> np.ndarray:
            likelihood, _ = self._compute_scaled_likelihood(words)
            phi = compute_phi(likelihood, infer_gamma(likelihood, counts, self.alpha_))
            topic_indices: np.ndarray = phi.argmax(axis=2)
            return topic_indices

        sequences = self._encode_documents(X)
        padded_topics = _map_batches(infer_word_topics, sequences)
        return [
            self.classes_[topic_indices[: len(sequence)]]
            for topic_indices, sequence in zip(padded_topics, sequences, strict=True)
        ]

    def score(self, X: Documents, y: Labels, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy over documents, or over words if `y` labels words. Weights are per document."""
        documents = validation.validate_documents(X)
        word_predictions = self.predict_words(documents)
        lengths = [len(predictions) for predictions in word_predictions]
        labels, is_per_word = validation.validate_labels(y, lengths)
        if not is_per_word:
            return float(accuracy_score(labels, self.predict(documents), sample_weight=sample_weight))
        word_weights = None if sample_weight is None else np.repeat(sample_weight, lengths)
        return float(accuracy_score(labels, np.concatenate(word_predictions), sample_weight=word_weights))


class LDA(_TopicModel):
    """Latent Dirichlet allocation by variational EM, for words of one channel. It also estimates alpha.

    The fitted attributes are `vocabularies_`, `alpha_` and `betas_`, as in `SLDA`.

    Args:
        n_components: The number of topics.
        max_iter: The number of EM iterations.
        random_state: Seeds the initial topics.
    """

    def __init__(self, n_components: int = 10, max_iter: int = 30, random_state: RandomState = 0) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Documents, y: Labels = None) -> Self:
        """Fit the model. `y` is ignored."""
        topic_count = validation.validate_positive_integer(self.n_components, "n_components")
        iteration_count = validation.validate_positive_integer(self.max_iter, "max_iter")
        sequences = validation.validate_word_sequences(X)
        vocabularies = build_vocabularies(sequences)
        if len(vocabularies) > 1:
            raise ValueError(f"X has {len(vocabularies)} channels, and LDA takes one. SLDA takes several.")
        document_count = len(sequences)
        vocabulary_size = len(vocabularies[0]) + 1
        lengths = [len(sequence) for sequence in sequences]
        max_distinct_words = min(vocabulary_size, max(lengths))
        validation.validate_array_size(max(document_count, topic_count) * vocabulary_size, "Documents x vocabulary")
        validation.validate_array_size(
            document_count * max_distinct_words * topic_count, "Documents x distinct words x topics"
        )
        words = np.concatenate(encode_sequences(sequences, vocabularies))[:, 0]
        document_indices = np.repeat(np.arange(document_count), lengths)
        counts = count_pairs(document_indices, words, (document_count, vocabulary_size))
        self.alpha_, beta = fit_lda(counts, topic_count, iteration_count, validation.draw_seed(self.random_state))
        self.betas_ = [beta]
        self.vocabularies_ = vocabularies
        return self

    def score(self, X: Documents, y: Labels = None) -> float:
        """Return the sum of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X).sum())


def _map_batches(
    process_batch: Callable[[np.ndarray, np.ndarray], np.ndarray], sequences: list[np.ndarray]
) -> list[np.ndarray]:
    """Call `process_batch(words, counts)` on each batch, and return its rows in the order of `sequences`."""
    results: dict[int, np.ndarray] = {}
    for batch in iterate_batches(sequences):
        results.update(zip(batch.document_indices, process_batch(batch.words, batch.counts), strict=True))
    return [results[index] for index in range(len(sequences))]
