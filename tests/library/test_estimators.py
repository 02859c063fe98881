"""The scikit-learn estimators."""

import pickle
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from monitor.library import LDA, PLSM, SLDA, FisherVector
from monitor.library.encoding import iterate_batches
from monitor.topics.dirichlet import compute_log_evidence

RNG = np.random.default_rng(0)
LABELS = np.arange(12) % 2
DOCUMENTS = [RNG.integers(4 * label, 4 * label + 5, RNG.integers(8, 20)) for label in LABELS]
TOPIC_MODELS = [SLDA(), LDA(2, 5), PLSM(2, 1)]
ESTIMATORS = [*TOPIC_MODELS, FisherVector(SLDA()), FisherVector(LDA(2, 5)), FisherVector(PLSM(2, 1))]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_estimator_follows_scikit_learn_conventions(estimator):
    with pytest.raises(NotFittedError):
        estimator.transform(DOCUMENTS)
    fitted = clone(estimator).set_params(**estimator.get_params(deep=False))
    features = fitted.fit_transform(DOCUMENTS, LABELS)
    assert features == pytest.approx(pickle.loads(pickle.dumps(fitted)).transform(DOCUMENTS))
    assert features[3:4] == pytest.approx(fitted.transform(DOCUMENTS[3:4]), abs=0.01)
    assert np.isfinite(fitted.transform([[10**12, -1], [-1]])).all()
    assert is_classifier(estimator) == isinstance(estimator, SLDA)
    assert cross_val_score(make_pipeline(estimator, LinearSVC()), DOCUMENTS, LABELS, cv=2).mean() > 0.8


def test_estimators_keep_the_modules_that_pickles_refer_to():
    modules = [estimator_type.__module__ for estimator_type in (SLDA, LDA, PLSM, FisherVector)]
    assert modules == [f"monitor.library.{name}" for name in ("topics", "topics", "motifs", "fisher")]


@pytest.mark.parametrize("estimator", TOPIC_MODELS, ids=repr)
def test_scores_do_not_depend_on_token_type_or_container(estimator):
    expected_scores = clone(estimator).fit(DOCUMENTS, LABELS).score_samples(DOCUMENTS)
    string_documents = [[f"w{word}" for word in document] for document in DOCUMENTS]
    float_documents = np.array([document * 1e9 for document in DOCUMENTS], object)
    for documents in (string_documents, float_documents):
        assert clone(estimator).fit(documents, LABELS).score_samples(iter(documents)) == pytest.approx(expected_scores)


def test_slda_score_is_a_tight_lower_bound_on_the_exact_log_likelihood():
    model = SLDA().fit(DOCUMENTS, LABELS)
    words = np.array([0, 4, 1, 4, 2])
    assignments = np.array(list(product((0, 1), repeat=len(words))))
    topic_counts = np.column_stack([(assignments == 0).sum(1), assignments.sum(1)])
    prior = np.exp(compute_log_evidence(topic_counts, model.alpha_))
    log_likelihood = np.log(prior @ model.betas_[0][assignments, words].prod(axis=1))
    assert log_likelihood - 0.2 < model.score_samples([words, [*words, -1, -1]]).min() <= log_likelihood


def test_slda_accepts_several_channels_and_per_word_labels():
    labels = [np.repeat(["a", "b"], [5 + index, 9]) for index in range(6)]
    documents = [np.column_stack([RNG.integers(-1, 3, len(word_labels)), word_labels == "b"]) for word_labels in labels]
    assert cross_val_score(SLDA(1), documents, labels, cv=KFold(2)).min() == 1


def test_plsm_scores_counts_like_the_equivalent_sequence():
    counts = [np.eye(10)[document] for document in DOCUMENTS]
    expected_scores = PLSM(2, 1).fit(DOCUMENTS).score_samples(DOCUMENTS)
    assert PLSM(2, 1).fit(counts).score_samples(map(sparse.coo_matrix, counts)) == pytest.approx(expected_scores)


@pytest.mark.parametrize(
    ("estimator", "documents", "labels", "expected_message"),
    [
        (LDA(), [], None, "X is empty"),
        (LDA(), [1, 2], None, "single document"),
        (LDA(), ["a text"], None, "Split a text"),
        (LDA(), [[1], []], None, r"X\[1\] is empty"),
        (LDA(), [[0.5]], None, "integers"),
        (LDA(), [[1, np.nan]], None, "NaN"),
        (LDA(), [[1, None]], None, "None"),
        (LDA(), [["a", np.nan]], None, "mixes"),
        (LDA(), [[1], ["a"]], None, "strings"),
        (LDA(), [[-1]], None, "absent"),
        (LDA(), [[[1, 2]]], None, "takes one"),
        (LDA(), sparse.eye(3), None, "sparse"),
        (LDA(0), DOCUMENTS, None, "n_components"),
        (LDA(10**9), DOCUMENTS, None, "limit"),
        (SLDA(0), DOCUMENTS, LABELS, "prior_count"),
        (SLDA(), DOCUMENTS, None, "y must be"),
        (SLDA(), DOCUMENTS, LABELS[1:], "y has 11"),
        (SLDA(), DOCUMENTS, LABELS / 3, "integers"),
        (SLDA(), [[1, 2]], [["a"]], "each of the 2 words"),
        (PLSM(), [[[1, -1]]], None, "negative"),
        (PLSM(), [[[1, 1]], [[1]]], None, "counts 1 words"),
        (PLSM(), [[[1, 1]], [1]], None, "steps, words"),
        (PLSM(), [[[0, 0]]], None, "no words"),
        (PLSM(10**6), DOCUMENTS, None, "limit"),
        (FisherVector(LinearSVC()), DOCUMENTS, LABELS, "must be an SLDA"),
    ],
)
def test_fit_error_names_the_invalid_input(estimator, documents, labels, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        estimator.fit(documents, labels)


def test_predict_rejects_a_different_channel_count():
    with pytest.raises(ValueError, match="fitted to 1 channel"):
        SLDA().fit(DOCUMENTS, LABELS).predict([[[1, 2]]])


def test_iterate_batches_does_not_pad_short_documents_to_a_long_one():
    documents = [np.zeros((length, 1), int) for length in [10**5] + [3] * 1000]
    assert sum(batch.words.size for batch in iterate_batches(documents)) == 10**5 + 3000
