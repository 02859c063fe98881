"""The accuracy of an action classifier, by clip and by frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.evaluation.datasets import AnnotatedClip
from monitor.scoring.action_classifier import compute_action_durations_s

NO_PREDICTION = -1


def build_class_mapping(topic_names: Sequence[str], class_names: Sequence[str]) -> np.ndarray:
    """Return the 0/1 matrix that maps a model's topic scores to class scores. Shape (topic_count, class_count).

    A model has fewer topics than the dataset has classes if a class is absent from its training set.
    """
    is_same_name: np.ndarray = np.equal.outer(topic_names, class_names)
    return is_same_name.astype(float)


@dataclass
class ClassificationMetrics:
    """Accumulates the predictions of one method.

    Attributes:
        class_names: The name of each class index.
        clip_predictions: The true and the predicted class index of each clip. The latter may be `NO_PREDICTION`.
        frame_results: Whether each annotated row was classified correctly.
        spliced_frame_results: Whether each row of the spliced tracks was classified correctly.
    """

    class_names: tuple[str, ...]
    clip_predictions: list[tuple[int, int]] = field(default_factory=list)
    frame_results: list[bool] = field(default_factory=list)
    spliced_frame_results: list[bool] = field(default_factory=list)

    def add_clip(self, clip: AnnotatedClip, class_scores: np.ndarray) -> None:
        """Record the predictions for `clip`, from `class_scores` of shape (row_count, class_count)."""
        is_correct = (class_scores.argmax(axis=1) == clip.row_classes) & class_scores.any(axis=1)
        self.frame_results += is_correct[clip.row_classes >= 0].tolist()
        for class_index in clip.class_indices:
            row_mask = clip.row_classes == class_index
            durations_s = compute_action_durations_s(clip.recording.rows[row_mask], class_scores[row_mask])
            predicted_index = int(durations_s.argmax()) if durations_s.any() else NO_PREDICTION
            self.clip_predictions.append((class_index, predicted_index))

    def add_spliced_track(self, row_classes: np.ndarray, class_scores: np.ndarray) -> None:
        """Record the predictions for a spliced track, from `class_scores` of shape (row_count, class_count)."""
        self.spliced_frame_results += (class_scores.argmax(axis=1) == row_classes).tolist()

    @property
    def confusion_matrix(self) -> np.ndarray:
        """Clip counts, with a row for each true class and a column for each predicted class."""
        class_count = len(self.class_names)
        matrix = np.zeros((class_count, class_count), int)
        for true_index, predicted_index in self.clip_predictions:
            if predicted_index != NO_PREDICTION:
                matrix[true_index, predicted_index] += 1
        return matrix

    @property
    def clip_accuracy(self) -> float:
        """The fraction of clips that were classified correctly."""
        return float(np.trace(self.confusion_matrix) / len(self.clip_predictions))

    @property
    def frame_accuracy(self) -> float:
        """The fraction of annotated rows that were classified correctly."""
        return sum(self.frame_results) / len(self.frame_results)

    def format_clip_counts(self) -> str:
        """Return "correct/total" for the clips."""
        return f"{np.trace(self.confusion_matrix)}/{len(self.clip_predictions)}"

    def to_result_fields(self) -> dict[str, object]:
        """Return the output fields of `evaluate actions`."""
        return {
            "clips": self.format_clip_counts(),
            "frames": _compute_rounded_accuracy(self.frame_results),
            "spliced_frames": _compute_rounded_accuracy(self.spliced_frame_results),
            "classes": self.class_names,
            "confusion": self.confusion_matrix.tolist(),
        }


def _compute_rounded_accuracy(results: list[bool]) -> float | None:
    return round(float(np.mean(results)), 4) if results else None
