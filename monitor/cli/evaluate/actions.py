"""`slda-monitor evaluate actions` and `slda-monitor evaluate fisher`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import options
from monitor.cli.evaluate.plot_support import validate_plot_support
from monitor.cli.output import ResultPrinter, show_progress

if TYPE_CHECKING:
    from monitor.training.annotations import Annotation

_LabelsArgument = Annotated[
    Path,
    typer.Argument(
        metavar="LABELS", help="A label file with subjects, or KTH's 00sequences.txt in the directory of its videos."
    ),
]


def evaluate_actions(
    labels_path: _LabelsArgument,
    test_labels_path: Annotated[
        Path | None, typer.Option("--test", help="Train on all of LABELS, and test on this label file.")
    ] = None,
    label_renames: Annotated[
        list[str] | None,
        typer.Option("--rename", metavar="TEST=TRAINED", help="Map a label of --test to a label of LABELS."),
    ] = None,
    codebook_sizes: Annotated[
        list[int] | None, typer.Option("--words", min=2, max=4000, help="Also evaluate a codebook of this size.")
    ] = None,
    plots_directory: options.PlotsOption = None,
    detector: options.DetectorOption = None,
) -> None:
    """Compare S-LDA, the baseline classifiers and the paper's method, leaving one subject out.

    Example: slda-monitor evaluate actions weizmann/labels.csv --words 100 --words 200 --plots plots
    """
    validate_plot_support(plots_directory)
    from monitor.batch.extraction import extract_with_descriptors
    from monitor.batch.supervised_training import SUPERVISED_CODEBOOK_SIZE
    from monitor.evaluation.actions import SLDA_METHOD, compare_classifiers
    from monitor.evaluation.datasets import AnnotatedDataset, list_video_paths, split_by_subject

    detector_name = options.get_detector_name(detector)
    annotations = _read_annotations(labels_path)
    test_annotations = _read_annotations(test_labels_path) if test_labels_path else []
    test_annotations = _rename_labels(test_annotations, label_renames or [])
    video_paths = list_video_paths(annotations + test_annotations)
    with (
        ResultPrinter(("method", "clips", "frames", "spliced_frames", "auc")) as printer,
        show_progress("Evaluating") as progress,
        extract_with_descriptors(video_paths, detector_name, progress, join_files=False) as recordings,
    ):
        dataset = AnnotatedDataset.from_annotations(recordings, annotations)
        if test_labels_path:
            folds = [(dataset, AnnotatedDataset.from_annotations(recordings, test_annotations))]
        else:
            folds = split_by_subject(dataset)
        metrics_by_method, mixture_aucs = compare_classifiers(folds, detector_name, progress)
        for method, metrics in metrics_by_method.items():
            printer.add_row({"method": method, **metrics.to_result_fields()})
        if mixture_aucs:
            printer.add_row({"method": "slda, a mix of two actions against one", **mixture_aucs})
        metrics_by_size = {SUPERVISED_CODEBOOK_SIZE: metrics_by_method[SLDA_METHOD]}
        for size in codebook_sizes or ():
            size_metrics, _ = compare_classifiers(
                folds, detector_name, progress, include_baselines=False, codebook_size=size
            )
            metrics_by_size[size] = size_metrics[SLDA_METHOD]
            printer.add_row({"method": f"slda, {size} words", **metrics_by_size[size].to_result_fields()})
        if plots_directory:
            from monitor.evaluation.plots import plot_action_results

            plot_action_results(plots_directory, metrics_by_method[SLDA_METHOD], metrics_by_size)


def evaluate_fisher_features(
    labels_path: _LabelsArgument,
    topic_counts: Annotated[
        list[int] | None,
        typer.Option("--topics", min=1, max=50, help="Evaluate this many topics. Default: 1, 2, 5, 10 and 20."),
    ] = None,
    subject_counts: Annotated[
        list[int] | None, typer.Option("--teachers", min=1, help="Train on this many subjects. Default: 1, 2, 4 and 8.")
    ] = None,
    plots_directory: options.PlotsOption = None,
    detector: options.DetectorOption = None,
) -> None:
    """Compare bag of words, topic proportions, Fisher score and Fisher kernel, by topic count and training set size.

    Example: slda-monitor evaluate fisher weizmann/labels.csv --plots plots
    """
    validate_plot_support(plots_directory)
    from monitor.batch.extraction import extract_with_descriptors
    from monitor.evaluation.datasets import AnnotatedDataset, list_video_paths
    from monitor.evaluation.fisher import DEFAULT_TOPIC_COUNTS, compare_features, select_training_subject_counts

    detector_name = options.get_detector_name(detector)
    annotations = _read_annotations(labels_path)
    subject_counts = select_training_subject_counts(annotations, subject_counts)
    topic_counts = sorted(set(topic_counts or DEFAULT_TOPIC_COUNTS))
    video_paths = list_video_paths(annotations)
    with (
        ResultPrinter(("method", "teachers", "topics", "clips", "accuracy")) as printer,
        show_progress("Evaluating") as progress,
        extract_with_descriptors(video_paths, detector_name, progress, join_files=False) as recordings,
    ):
        dataset = AnnotatedDataset(recordings, annotations)
        metrics_by_trial = compare_features(dataset, detector_name, subject_counts, topic_counts, progress)
        for trial, metrics in metrics_by_trial.items():
            printer.add_row(
                {
                    "method": trial.method,
                    "teachers": trial.training_subject_count,
                    "topics": trial.topic_count,
                    "clips": metrics.format_clip_counts(),
                    "accuracy": round(metrics.clip_accuracy, 4),
                }
            )
        if plots_directory:
            from monitor.evaluation.plots import plot_feature_results

            plot_feature_results(plots_directory, metrics_by_trial)


def _read_annotations(labels_path: Path) -> list[Annotation]:
    from monitor.evaluation.kth import SEQUENCES_FILENAME, read_kth_annotations
    from monitor.training.annotations import read_class_annotations
    from monitor.video.files import find_videos

    if labels_path.name == SEQUENCES_FILENAME:
        return read_kth_annotations(labels_path, find_videos([labels_path.parent]))
    return read_class_annotations(labels_path)


def _rename_labels(annotations: list[Annotation], label_renames: list[str]) -> list[Annotation]:
    new_labels = {}
    for rename in label_renames:
        old_label, _, new_label = rename.partition("=")
        new_labels[old_label] = new_label
    return [replace(annotation, label=new_labels.get(annotation.label, annotation.label)) for annotation in annotations]
