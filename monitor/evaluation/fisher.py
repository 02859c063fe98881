"""Compares SVM features: word counts, topic proportions, Fisher scores and the Fisher kernel (Zantedeschi, 2014)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from monitor.batch.job import ProgressReporter
from monitor.batch.supervised_training import SupervisedTrainingResult, train_supervised_model
from monitor.common.errors import UserError
from monitor.evaluation.classification_metrics import ClassificationMetrics, build_class_mapping
from monitor.evaluation.datasets import AnnotatedDataset
from monitor.scoring.action_classifier import predict_frame_scores
from monitor.topics.classifiers import (
    BagOfWordsClassifier,
    BaselineClassifier,
    FisherClassifier,
    LabelledSequences,
    LdaClassifier,
    LinearSvm,
    broadcast_prediction,
    fit_svm,
)
from monitor.topics.fisher import compute_fisher_vectors, estimate_fisher_information
from monitor.topics.plsm import PlsmModel, compute_motif_fisher_score
from monitor.topics.plsm_fitting import fit_plsm
from monitor.topics.slda import count_pairs
from monitor.training.annotations import Annotation

DEFAULT_TOPIC_COUNTS = (1, 2, 5, 10, 20)
DEFAULT_TRAINING_SUBJECT_COUNTS = (1, 2, 4, 8)
FRAMES_PER_STEP = 2
MOTIF_LENGTH_STEPS = 3
MOTIF_SPARSITY = 0.2
MAX_MOTIF_COUNT = 10  # The fitting time is quadratic in the motif count.


class Trial(NamedTuple):
    """One configuration of the experiment. `topic_count` is None for a method without that parameter."""

    method: str
    training_subject_count: int
    topic_count: int | None


def select_training_subject_counts(
    annotations: Sequence[Annotation], requested_counts: Sequence[int] | None
) -> list[int]:
    """Return `requested_counts` in ascending order, or without any, the default counts that leave a test subject.

    Raises:
        UserError: The largest count leaves no subject to test on.
    """
    subject_count = len({annotation.subject for annotation in annotations})
    max_count = max(requested_counts or (1,))
    if subject_count <= max_count:
        raise UserError(
            f"Training on {max_count} and testing on another needs {max_count + 1} subjects. "
            f"The labels have {subject_count}."
        )
    if requested_counts:
        return sorted(set(requested_counts))
    return [count for count in DEFAULT_TRAINING_SUBJECT_COUNTS if count < subject_count]


def compare_features(
    dataset: AnnotatedDataset,
    detector_name: str,
    training_subject_counts: Sequence[int],
    topic_counts: Sequence[int],
    reporter: ProgressReporter,
) -> dict[Trial, ClassificationMetrics]:
    """For each count, train on each cyclic run of that many subjects, and test on all other subjects.

    All of `topic_counts` are evaluated with the first of `training_subject_counts`. The other subject counts use only
    the topic count that is nearest to the number of classes.
    """
    subjects = sorted(dataset.subjects)
    class_names = tuple(sorted({annotation.label for annotation in dataset.annotations}))
    nearest_topic_count = min(topic_counts, key=lambda count: abs(count - len(class_names)))
    metrics_by_trial: dict[Trial, ClassificationMetrics] = defaultdict(lambda: ClassificationMetrics(class_names))
    subject_sets = [
        {subjects[(first_index + offset) % len(subjects)] for offset in range(subject_count)}
        for subject_count in training_subject_counts
        for first_index in range(len(subjects))
    ]
    for fold_index, training_subjects in enumerate(subject_sets):
        reporter.report_progress(fold_index / len(subject_sets))
        subject_count = len(training_subjects)
        training = dataset.select_subjects(training_subjects)
        test = dataset.select_subjects(set(subjects) - training_subjects)
        trained = train_supervised_model(training.recordings, training.annotations, detector_name)
        class_mapping = build_class_mapping(trained.model.behaviour.topics, class_names)
        clips = test.build_clips(class_names, trained.model.codebook)
        fold_topic_counts = topic_counts if subject_count == training_subject_counts[0] else [nearest_topic_count]
        for method, topic_count, classifier in _fit_classifiers(trained, fold_topic_counts):
            model = replace(trained.model, classifier=classifier)
            for clip in clips:
                class_scores = predict_frame_scores(clip.recording.rows, model) @ class_mapping
                metrics_by_trial[Trial(method, subject_count, topic_count)].add_clip(clip, class_scores)
    return metrics_by_trial


def _fit_classifiers(
    trained: SupervisedTrainingResult, topic_counts: Sequence[int]
) -> Iterator[tuple[str, int | None, BaselineClassifier | None]]:
    """Yield each method's name, topic count and classifier, which is None for S-LDA itself.

    A method with a topic count fits its topics without labels, to the motion words alone.
    """
    examples = trained.examples
    yield "bag of words", None, BagOfWordsClassifier.fit(examples)
    yield "S-LDA", None, None
    yield "Fisher kernel of S-LDA", None, trained.fit_classifier("fisher").classifier
    for topic_count in topic_counts:
        lda = LdaClassifier.fit(examples, topic_count)
        yield "topic proportions of LDA", topic_count, lda
        for method, use_information in (("Fisher score of LDA", False), ("Fisher kernel of LDA", True)):
            classifier = FisherClassifier.fit_with_topic_model(examples, lda.alpha, [lda.beta], use_information)
            yield method, topic_count, classifier
        if topic_count <= MAX_MOTIF_COUNT:
            # The union lists the classifiers that a model file can store. This one has their interface.
            motif_classifier = cast(BaselineClassifier, _MotifFisherClassifier.fit(examples, topic_count))
            yield "Fisher kernel of PLSM", topic_count, motif_classifier


@dataclass(frozen=True)
class _MotifFisherClassifier:
    """A linear SVM on the Fisher vectors of a PLSM model."""

    model: PlsmModel
    information: np.ndarray
    svm: LinearSvm

    @classmethod
    def fit(cls, examples: LabelledSequences, motif_count: int) -> _MotifFisherClassifier:
        vocabulary_size = len(examples.similarity_matrix)
        documents = [_build_document(sequence, vocabulary_size) for sequence in examples.sequences]
        model = fit_plsm(documents, MOTIF_LENGTH_STEPS, motif_count, sparsity=MOTIF_SPARSITY)
        fisher_scores = np.array([compute_motif_fisher_score(model, document).ravel() for document in documents])
        information = estimate_fisher_information(fisher_scores)
        svm = fit_svm(compute_fisher_vectors(fisher_scores, information), examples.class_indices, examples.class_count)
        return cls(model, information, svm)

    def predict_frame_scores(self, words: np.ndarray) -> np.ndarray:
        document = _build_document(words, len(self.model.background))
        fisher_score = compute_motif_fisher_score(self.model, document).reshape(1, -1)
        margins = self.svm.compute_margins(compute_fisher_vectors(fisher_score, self.information))
        return broadcast_prediction(margins, len(words))


def _build_document(words: np.ndarray, vocabulary_size: int) -> np.ndarray:
    """Count the motion words in each time step. Shape (step_count, vocabulary_size)."""
    step_indices = np.arange(len(words)) // FRAMES_PER_STEP
    return count_pairs(step_indices, words[:, 0], (int(step_indices[-1]) + 1, vocabulary_size))
