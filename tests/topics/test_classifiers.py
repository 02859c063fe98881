"""The baseline classifiers."""

import numpy as np
import pytest

from monitor.topics.classifiers import BASELINE_CLASSIFIERS, FisherClassifier, LabelledSequences


@pytest.mark.parametrize("name", BASELINE_CLASSIFIERS)
def test_baseline_classifier_predicts_class_of_new_sequence(name):
    rng = np.random.default_rng(5)

    def sample_sequence(class_index):
        is_class_word = rng.random(30) < 0.8
        return np.where(is_class_word, 4 * class_index + rng.integers(4, size=30), rng.integers(12, size=30))[:, None]

    class_indices = np.tile(np.arange(3), 6)
    examples = LabelledSequences([sample_sequence(index) for index in class_indices], class_indices, 3, np.eye(12))
    classifier = BASELINE_CLASSIFIERS[name].fit(examples)
    predictions = [classifier.predict_frame_scores(sample_sequence(index)).sum(axis=0).argmax() for index in range(3)]
    assert predictions == [0, 1, 2]


def test_fisher_classifier_separates_classes_by_ordinal_channel():
    rng = np.random.default_rng(0)

    def sample_sequence(class_index):
        return np.column_stack([rng.integers(4, size=60), 8 * class_index + rng.integers(4, size=60)])

    class_indices = np.tile([0, 1], 8)
    sequences = [sample_sequence(index) for index in class_indices]
    classifier = FisherClassifier.fit(LabelledSequences(sequences, class_indices, 2, np.eye(4), (12,)))
    predictions = [classifier.predict_frame_scores(sample_sequence(index))[0].argmax() for index in class_indices]
    assert predictions == class_indices.tolist()
