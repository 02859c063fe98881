"""Few-shot labelling: train a label on one subject's clips, and test it on other subjects and on unrelated clips."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import structs

from monitor.batch.codebook_training import assign_motion_words, train_codebook
from monitor.batch.example_extraction import extract_labels
from monitor.batch.recording import Recording
from monitor.batch.scan import scan_recording
from monitor.common.errors import UserError
from monitor.evaluation.datasets import AnnotatedDataset
from monitor.model.camera_model import CameraModel
from monitor.model.labels import MIN_EXAMPLES
from monitor.training.annotations import Annotation, resolve_path
from monitor.training.trainer import fit_model

MAX_ALERT_DELAY_S = 1.0
"""An alert may start this long after the end of its annotated interval."""


@dataclass(frozen=True)
class LabellingResult:
    """The test result of one label.

    Attributes:
        training_subject: The subject whose clips gave the examples.
        detected_count: The number of test annotations in which an alert with the label starts.
        annotation_count: The number of test annotations with the label.
        false_alert_filenames: The video of each alert with the label that starts outside all of those annotations.
        clip_count: The number of test videos.
    """

    training_subject: str
    detected_count: int
    annotation_count: int
    false_alert_filenames: list[str]
    clip_count: int

    def to_result_fields(self) -> dict[str, object]:
        """Return the output fields of `evaluate names`."""
        return {
            "teacher": self.training_subject,
            "named": f"{self.detected_count}/{self.annotation_count}",
            "false": len(self.false_alert_filenames),
            "clips": self.clip_count,
            "false_in": self.false_alert_filenames,
        }


def cross_validate_label(
    label_name: str,
    dataset: AnnotatedDataset,
    negative_recordings: Sequence[Recording],
    detector_name: str,
    report_note: Callable[[str], None],
) -> Iterator[LabellingResult]:
    """Yield a result for each subject with enough examples to train on, and then their sum.

    Raises:
        UserError: No subject has `MIN_EXAMPLES` examples of `label_name`.
    """
    results = []
    for subject in sorted(dataset.subjects):
        model = _train_label_model(label_name, dataset.select_subjects({subject}), detector_name, report_note)
        if model is None:
            continue
        test = dataset.select_subjects(dataset.subjects - {subject})
        annotations = [annotation for annotation in test.annotations if annotation.label == label_name]
        result = _test_label_model(subject, model, [*test.recordings, *negative_recordings], annotations)
        results.append(result)
        yield result
    if not results:
        raise UserError(f'No subject has the {MIN_EXAMPLES} examples of "{label_name}" that a name needs. Label more.')
    yield LabellingResult(
        training_subject="each in turn",
        detected_count=sum(result.detected_count for result in results),
        annotation_count=sum(result.annotation_count for result in results),
        false_alert_filenames=[filename for result in results for filename in result.false_alert_filenames],
        clip_count=sum(result.clip_count for result in results),
    )


def _train_label_model(
    label_name: str, training: AnnotatedDataset, detector_name: str, report_note: Callable[[str], None]
) -> CameraModel | None:
    """Return a model whose one label always alerts, or None if `training` has too few examples of it.

    The model has only the built-in priors, a codebook fitted to `training`, and the examples of `label_name`.
    """
    codebook, recordings = train_codebook(training.recordings)
    empty_recordings = [dataclasses.replace(recording, rows=recording.rows[:0]) for recording in recordings]
    model = fit_model(empty_recordings, codebook, detector_name)
    annotations = [annotation for annotation in training.annotations if annotation.label == label_name]
    labels = extract_labels(recordings, annotations, model, report_note)
    if not labels or labels[0].missing_example_count:
        return None
    return structs.replace(model, labels=(structs.replace(labels[0], policy="always"),))


def _test_label_model(
    training_subject: str, model: CameraModel, recordings: Sequence[Recording], annotations: Sequence[Annotation]
) -> LabellingResult:
    detected_count = 0
    false_alert_filenames = []
    for recording in recordings:
        scan = scan_recording(assign_motion_words(recording, model.codebook), model, 1.0)
        alert_times_s = [episode.start_s for episode in scan.episodes if episode.label_name]
        video_path = resolve_path(recording.path)
        video_annotations = [annotation for annotation in annotations if annotation.video_path == video_path]
        for annotation in video_annotations:
            if any(_matches_alert(annotation, time_s) for time_s in alert_times_s):
                detected_count += 1
        for time_s in alert_times_s:
            if not any(_matches_alert(annotation, time_s) for annotation in video_annotations):
                false_alert_filenames.append(recording.path.name)
    return LabellingResult(training_subject, detected_count, len(annotations), false_alert_filenames, len(recordings))


def _matches_alert(annotation: Annotation, alert_time_s: float) -> bool:
    return annotation.start_s <= alert_time_s <= annotation.end_s + MAX_ALERT_DELAY_S
