"""Annotated recordings, and their division into training and test sets by subject."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monitor.batch.codebook_training import assign_motion_words
from monitor.batch.recording import Recording
from monitor.batch.supervised_training import assign_topic_indices
from monitor.common.errors import UserError
from monitor.measurements.codebook import Codebook
from monitor.training.annotations import Annotation, resolve_path


@dataclass(frozen=True)
class AnnotatedClip:
    """One test recording with its ground truth.

    Attributes:
        recording: The recording, with motion words assigned.
        row_classes: The class index of each row, or -1 where there is none. Shape (row_count,).
        class_indices: The classes that are annotated in the video, even if no row has them.
    """

    recording: Recording
    row_classes: np.ndarray
    class_indices: set[int]


@dataclass(frozen=True)
class AnnotatedDataset:
    """Recordings of one file each, and their annotations."""

    recordings: list[Recording]
    annotations: list[Annotation]

    @classmethod
    def from_annotations(cls, recordings: Sequence[Recording], annotations: list[Annotation]) -> AnnotatedDataset:
        """Return the dataset of `annotations` and those of `recordings` that they refer to."""
        video_paths = {annotation.video_path for annotation in annotations}
        return cls([recording for recording in recordings if resolve_path(recording.path) in video_paths], annotations)

    @property
    def subjects(self) -> set[str]:
        """The subjects of all annotations."""
        return {annotation.subject for annotation in self.annotations}

    def select_subjects(self, subjects: set[str]) -> AnnotatedDataset:
        """Return the annotations of `subjects`, with their recordings."""
        annotations = [annotation for annotation in self.annotations if annotation.subject in subjects]
        return self.from_annotations(self.recordings, annotations)

    def build_clips(self, class_names: tuple[str, ...], codebook: Codebook) -> list[AnnotatedClip]:
        """Return a clip for each recording that has an annotation in `class_names`. Other labels are ignored."""
        annotations = [annotation for annotation in self.annotations if annotation.label in class_names]
        classes_by_recording = assign_topic_indices(self.recordings, annotations, class_names)
        clips = []
        for recording, row_classes in zip(self.recordings, classes_by_recording, strict=True):
            video_path = resolve_path(recording.path)
            class_indices = {
                class_names.index(annotation.label) for annotation in annotations if annotation.video_path == video_path
            }
            if class_indices:
                clips.append(AnnotatedClip(assign_motion_words(recording, codebook), row_classes, class_indices))
        return clips


type Fold = tuple[AnnotatedDataset, AnnotatedDataset]
"""A training set and a test set."""


def list_video_paths(annotations: Iterable[Annotation]) -> list[Path]:
    """Return the distinct videos of `annotations`, in order of first appearance."""
    return list(dict.fromkeys(annotation.video_path for annotation in annotations))


def split_by_subject(dataset: AnnotatedDataset) -> list[Fold]:
    """Return the folds of leave-one-subject-out cross-validation.

    Raises:
        UserError: `dataset` has fewer than two subjects.
    """
    subjects = dataset.subjects
    if len(subjects) < 2:
        raise UserError("Leaving one subject out needs at least two subjects. Add a subject column to the labels.")
    return [
        (dataset.select_subjects(subjects - {subject}), dataset.select_subjects({subject}))
        for subject in sorted(subjects)
    ]
