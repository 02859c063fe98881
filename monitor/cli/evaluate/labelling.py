"""`slda-monitor evaluate names`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ResultPrinter, show_progress
from monitor.common.errors import UserError

if TYPE_CHECKING:
    from monitor.training.annotations import Annotation


def evaluate_labelling(
    labels_path: Annotated[
        Path,
        typer.Argument(
            metavar="LABELS",
            help="A label file. Without a subject column, the subject is the first word of the file name: s1-fall.mp4.",
        ),
    ],
    label_name: Annotated[str, typer.Option("--name", help="The label to train.")],
    negative_paths: Annotated[
        list[Path] | None,
        typer.Option("--against", metavar="PATH", help="More test videos, in which the behaviour does not occur."),
    ] = None,
    detector: options.DetectorOption = None,
) -> None:
    """Train a name on each subject in turn, and count the true and false alerts with that name in all other videos.

    Example: slda-monitor evaluate names falls/labels.csv --name fall --against weizmann
    """
    from monitor.batch.extraction import extract_with_descriptors
    from monitor.evaluation.datasets import AnnotatedDataset, list_video_paths
    from monitor.evaluation.labelling import cross_validate_label
    from monitor.training.annotations import read_annotations, resolve_path
    from monitor.video.files import find_videos

    annotations = [_normalize_annotation(annotation) for annotation in read_annotations(labels_path)]
    if len({annotation.subject for annotation in annotations}) < 2:
        raise UserError(f"{labels_path}: training and testing need two subjects. Add a subject column.")
    if not any(annotation.label == label_name.casefold() for annotation in annotations):
        raise UserError(f'{labels_path}: no label "{label_name}". Give --name one of its labels.')
    detector_name = options.get_detector_name(detector)
    video_paths = list_video_paths(annotations)
    annotated_paths = set(video_paths)
    if negative_paths:
        video_paths += [path for path in find_videos(negative_paths) if resolve_path(path) not in annotated_paths]
    with (
        ResultPrinter(("teacher", "named", "false", "clips")) as printer,
        show_progress("Evaluating") as progress,
        extract_with_descriptors(video_paths, detector_name, progress, join_files=False) as recordings,
    ):
        dataset = AnnotatedDataset(recordings, annotations)
        negative_recordings = [
            recording for recording in recordings if resolve_path(recording.path) not in annotated_paths
        ]
        for result in cross_validate_label(
            label_name.casefold(), dataset, negative_recordings, detector_name, progress.report_note
        ):
            printer.add_row(result.to_result_fields())


def _normalize_annotation(annotation: Annotation) -> Annotation:
    """Case-fold the label, and default the subject to the first word of the file name."""
    subject = annotation.subject or re.split(r"[\W_]", annotation.video_path.name)[0]
    return replace(annotation, label=annotation.label.casefold(), subject=subject)
