"""The Fisher vector as a scikit-learn transformer."""

# scikit-learn has no type annotations, so its base classes are Any.
# mypy: allow-subclassing-any

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from monitor.library.motifs import PLSM
from monitor.library.topics import LDA, SLDA
from monitor.library.validation import Documents, Labels, validate_documents
from monitor.topics.fisher import compute_fisher_vectors, estimate_fisher_information


class FisherVector(TransformerMixin, BaseEstimator):
    """Embeds a document as the normalised gradient of its score under a topic model.

    Args:
        estimator: The topic model, which is cloned before fitting. The default is `LDA()`.

    Attributes:
        estimator_: The fitted clone.
        information_: The diagonal of the Fisher information. Shape (parameter_count,).
    """

    def __init__(self, estimator: SLDA | LDA | PLSM | None = None) -> None:
        self.estimator = estimator

    def fit(self, X: Documents, y: Labels = None) -> Self:
        """Fit the topic model and estimate the Fisher information. Only `SLDA` uses `y`."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Documents, y: Labels = None) -> np.ndarray:
        """Fit, and return the result of `transform` without repeating the inference."""
        if not isinstance(self.estimator, SLDA | LDA | PLSM | None):
            raise ValueError(f"estimator must be an SLDA, an LDA or a PLSM, not {self.estimator!r}.")
        documents = validate_documents(X)
        estimator = clone(LDA() if self.estimator is None else self.estimator).fit(documents, y)
        scores = estimator.fisher_scores(documents)
        self.information_ = estimate_fisher_information(scores)
        self.estimator_ = estimator
        return compute_fisher_vectors(scores, self.information_)

    def transform(self, X: Documents) -> np.ndarray:
        """Return unit vectors whose dot products are the Fisher kernel. Shape (document_count, parameter_count)."""
        check_is_fitted(self)
        return compute_fisher_vectors(self.estimator_.fisher_scores(X), self.information_)
