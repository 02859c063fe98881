"""`slda-monitor evaluate tracking` and `slda-monitor evaluate falls`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ResultPrinter, show_progress


def evaluate_tracking(
    video_path: Annotated[Path, typer.Argument(metavar="VIDEO", help="The video file.")],
    truth_path: Annotated[Path, typer.Option("--truth", help="Ground-truth boxes in the MOT format.")],
    padded_size: Annotated[
        tuple[int, int] | None,
        typer.Option("--pad", metavar="WIDTH HEIGHT", max=8192, help="Also evaluate with frames padded to this size."),
    ] = None,
    detector: options.DetectorOption = None,
) -> None:
    """Measure MOTA, IDF1 and recall on the analysed frames, at an IoU of 0.5.

    Example: slda-monitor evaluate tracking pets/s2l1.mp4 --truth pets/gt.txt --pad 3840 2160
    """
    from monitor.evaluation.tracking import compute_tracking_metrics, read_mot_file, track_video

    true_boxes = read_mot_file(truth_path)
    sizes = [None, padded_size] if padded_size else [None]
    with (
        ResultPrinter(("padded_to", "mota", "idf1", "recall", "switches")) as printer,
        show_progress("Evaluating") as progress,
    ):
        for size_index, size in enumerate(sizes):
            progress.report_progress(size_index / len(sizes))
            predicted_boxes = track_video(video_path, options.get_detector_name(detector), size)
            printer.add_row({"padded_to": size, **compute_tracking_metrics(true_boxes, predicted_boxes)})


def evaluate_falls(
    labels_path: Annotated[Path, typer.Argument(metavar="LABELS", help="A label file that marks each fall.")],
    detector: options.DetectorOption = None,
) -> None:
    """Check that one track covers each labelled person from standing to lying, and list the alerts without a model.

    Example: slda-monitor evaluate falls falls/labels.csv
    """
    from monitor.batch.extraction import extract_with_descriptors
    from monitor.evaluation.datasets import list_video_paths
    from monitor.evaluation.falls import run_fall_experiment
    from monitor.training.annotations import read_class_annotations

    annotations = read_class_annotations(labels_path)
    detector_name = options.get_detector_name(detector)
    video_paths = list_video_paths(annotations)
    with (
        ResultPrinter(("source", "label", "one_track_to_lying", "alerts")) as printer,
        show_progress("Evaluating") as progress,
        extract_with_descriptors(video_paths, detector_name, progress, join_files=False) as recordings,
    ):
        for row in run_fall_experiment(recordings, annotations, detector_name):
            printer.add_row(row)
