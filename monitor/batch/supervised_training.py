"""Train a model whose topics are the user's action classes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from monitor.batch.codebook_training import assign_motion_words, compute_motion_words, sample_descriptors
from monitor.batch.recording import TIME_TOLERANCE_S, Recording
from monitor.common.errors import UserError
from monitor.features.quantization import SPEED_WORD_COUNT
from monitor.measurements.codebook import fit_codebook
from monitor.measurements.descriptors import mirror_descriptors
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import concatenate_measurements, group_rows_by_track
from monitor.model.camera_model import CameraModel
from monitor.scoring.action_classifier import compute_baseline_words
from monitor.topics.classifiers import BASELINE_CLASSIFIERS, LabelledSequences
from monitor.training.annotations import Annotation, resolve_path
from monitor.training.trainer import TopicLabels, train_model

SUPERVISED_CODEBOOK_SIZE = 400
SUPERVISED_SAMPLE_SIZE = 2000
MAX_FISHER_VALUES = 50_000_000
"""Limit for the total size of all examples' Fisher vectors. Training at this size needs a few gigabytes."""

_SEQUENCES_PER_TRACK = 2  # the original and its mirror image


@dataclass(frozen=True)
class SupervisedTrainingResult:
    """A supervised model, and its training data in the form that the baseline classifiers need."""

    model: CameraModel
    examples: LabelledSequences

    def fit_classifier(self, classifier_name: str) -> CameraModel:
        """Return the model with the named baseline classifier. For any other name, return the model unchanged.

        Raises:
            UserError: The Fisher vectors of the examples would exceed MAX_FISHER_VALUES.
        """
        if classifier_name not in BASELINE_CLASSIFIERS:
            return self.model
        sequence_count = len(self.examples.sequences)
        fisher_dimension = self.examples.class_count * len(self.model.codebook)
        if classifier_name == "fisher" and sequence_count * fisher_dimension > MAX_FISHER_VALUES:
            max_track_count = MAX_FISHER_VALUES // fisher_dimension // _SEQUENCES_PER_TRACK
            raise UserError(
                f"There are {sequence_count // _SEQUENCES_PER_TRACK} labelled tracks. With this many classes, "
                f"--classifier fisher accepts {max_track_count}. It helps only with few examples, so omit it."
            )
        return replace(self.model, classifier=BASELINE_CLASSIFIERS[classifier_name].fit(self.examples))


def assign_topic_indices(
    recordings: Sequence[Recording], annotations: Sequence[Annotation], class_names: Sequence[str]
) -> list[np.ndarray]:
    """Return for each recording the index in `class_names` of each row's label, or ABSENT_WORD if it has none."""
    annotations_by_path = defaultdict(list)
    for annotation in annotations:
        annotations_by_path[annotation.video_path].append(annotation)
    topics_by_recording = []
    for recording in recordings:
        row_topics = np.full(len(recording.rows), ABSENT_WORD)
        for annotation in annotations_by_path[resolve_path(recording.path)]:
            interval_s = (annotation.start_s - TIME_TOLERANCE_S, annotation.end_s - TIME_TOLERANCE_S)
            start_row, end_row = np.searchsorted(recording.rows["time_s"], interval_s)
            row_topics[start_row:end_row] = class_names.index(annotation.label)
        topics_by_recording.append(row_topics)
    return topics_by_recording


def train_supervised_model(
    recordings: Sequence[Recording],
    annotations: Sequence[Annotation],
    detector_name: str,
    codebook_size: int = SUPERVISED_CODEBOOK_SIZE,
) -> SupervisedTrainingResult:
    """Train a codebook and a model with one topic for each label in `annotations`.

    Args:
        recordings: One recording for each file, with descriptors available.
        annotations: The labelled intervals.
        detector_name: The detector that produced the recordings.
        codebook_size: Maximum number of codewords. With few examples, every frame becomes a codeword.

    Raises:
        UserError: An annotation starts after the end of its video, or no example of a class contains a person.
    """
    class_names = tuple(sorted({annotation.label for annotation in annotations}))
    topics_by_recording = assign_topic_indices(recordings, annotations, class_names)
    _validate_coverage(recordings, annotations, class_names, topics_by_recording)

    labelled_row_masks = [row_topics != ABSENT_WORD for row_topics in topics_by_recording]
    descriptors = sample_descriptors(recordings, SUPERVISED_SAMPLE_SIZE, labelled_row_masks)
    codebook = fit_codebook(np.vstack([descriptors, mirror_descriptors(descriptors)]), codebook_size)
    recordings = [assign_motion_words(recording, codebook) for recording in recordings]

    mirrored_words = [compute_motion_words(recording, codebook, mirror=True) for recording in recordings]
    topic_labels = TopicLabels(class_names, np.concatenate(topics_by_recording), np.concatenate(mirrored_words))
    model = train_model(recordings, codebook, detector_name, topic_labels)
    rows, _ = concatenate_measurements(recordings)
    return SupervisedTrainingResult(model, _build_labelled_sequences(rows, topic_labels, model))


def _validate_coverage(
    recordings: Sequence[Recording],
    annotations: Sequence[Annotation],
    class_names: tuple[str, ...],
    topics_by_recording: list[np.ndarray],
) -> None:
    durations_s: defaultdict[Path, float] = defaultdict(float)
    observed_topics = set()
    for recording, row_topics in zip(recordings, topics_by_recording, strict=True):
        durations_s[resolve_path(recording.path)] += recording.duration_s
        observed_topics.update(np.unique(row_topics[np.isfinite(recording.rows["limb_speed"])]).tolist())
    for annotation in annotations:
        duration_s = durations_s.get(annotation.video_path, math.inf)
        if annotation.start_s >= duration_s:
            raise UserError(
                f"{annotation.origin}: starts at {annotation.start_s:g} s, but {annotation.video_path.name} is "
                f"{duration_s:.1f} s long. Times are seconds, or hours:minutes:seconds, from the start of the video."
            )
        if class_names.index(annotation.label) not in observed_topics:
            raise UserError(
                f'{annotation.origin}: no person was detected in any example of "{annotation.label}". '
                "Label another example, or remove the class."
            )


def _build_labelled_sequences(rows: np.ndarray, topic_labels: TopicLabels, model: CameraModel) -> LabelledSequences:
    """Return a sequence for each run of a track's rows with one label, and another for its mirror image."""
    words = compute_baseline_words(rows, model)
    mirrored_words = np.column_stack([topic_labels.mirrored_words, words[:, 1:]])
    sequences = []
    class_indices = []
    for track_indices in group_rows_by_track(rows):
        row_indices = track_indices[rows["limb_word"][track_indices] != ABSENT_WORD]
        label_changes = np.flatnonzero(np.diff(topic_labels.topics[row_indices])) + 1
        for run_indices in np.split(row_indices, label_changes):
            class_index = topic_labels.topics[run_indices[0]] if len(run_indices) else ABSENT_WORD
            if class_index != ABSENT_WORD:
                sequences += [words[run_indices], mirrored_words[run_indices]]
                class_indices += [class_index] * _SEQUENCES_PER_TRACK
    similarity_matrix = model.codebook.similarity_matrix
    class_count = len(topic_labels.names)
    return LabelledSequences(sequences, np.array(class_indices), class_count, similarity_matrix, (SPEED_WORD_COUNT,))
