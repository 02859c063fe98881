"""The `slda-monitor evaluate` commands that measure anomaly detection: `events`, `boxes` and `drawn`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.evaluate.plot_support import validate_plot_support
from monitor.cli.output import ResultPrinter, show_progress
from monitor.common.errors import UserError

_EVENT_COLUMNS = ("method", "auc", "false_alerts_per_day", "caught", "false_alerts", "inside_events", "delays_s")


def evaluate_events(
    paths: options.RecordingPathsArgument,
    truth_path: Annotated[
        Path, typer.Option("--truth", metavar="CSV", help="The events: video,first_frame,last_frame.")
    ],
    training_path: Annotated[
        Path | None, typer.Option("--train", metavar="PATH", help="Videos of regular behaviour to train on.")
    ] = None,
    training_clip_count: Annotated[
        int | None,
        typer.Option(
            "--train-clips", min=1, help="Train on this many videos of --train, and count false alerts in the rest."
        ),
    ] = None,
    training_frame_count: Annotated[
        int | None, typer.Option("--train-frames", min=1, help="Train on this many frames at the start of each PATH.")
    ] = None,
    plots_directory: options.PlotsOption = None,
    detector: options.DetectorOption = None,
    is_track_input: options.TracksOption = False,
    fps: options.FpsOption = None,
    frame_size: options.FrameSizeOption = None,
    is_inference_disabled: options.NoInferenceOption = False,
) -> None:
    """Measure frame AUC, detected events and false alerts. Without training data, score as `scan` does without a model.

    Example: slda-monitor evaluate events ped1/test --truth ped1/anomalies.csv --train ped1/train
    """
    validate_plot_support(plots_directory)
    from monitor.batch.extraction import extract_with_descriptors
    from monitor.batch.track_files import find_track_files
    from monitor.batch.track_recordings import TRACKS_DETECTOR_NAME
    from monitor.evaluation.event_metrics import read_event_intervals, read_frame_counts
    from monitor.evaluation.events import DEFAULT_METHOD, run_event_experiment, split_recordings
    from monitor.evaluation.tracks import read_track_recordings
    from monitor.video.files import find_videos

    track_format = options.select_track_format(is_track_input, fps, frame_size, {"--detector": detector})
    if is_inference_disabled and not (training_path or training_frame_count):
        raise UserError("--no-inference needs training data. Add --train or --train-frames.")
    detector_name = TRACKS_DETECTOR_NAME if track_format else options.get_detector_name(detector)
    find_recordings = find_track_files if track_format else find_videos
    events = read_event_intervals(truth_path)
    test_paths = find_recordings(paths)
    regular_paths = find_recordings([training_path]) if training_path else []
    if not any(path.name in events for path in test_paths):
        raise UserError(f"{truth_path}: lists no event in these videos. Its first column must hold their file names.")
    with ResultPrinter(_EVENT_COLUMNS) as printer, show_progress("Evaluating") as progress, ExitStack() as stack:
        if track_format:
            recordings = read_track_recordings(test_paths, track_format, read_frame_counts(truth_path))
            recordings += read_track_recordings(regular_paths, track_format)
        else:
            extraction = extract_with_descriptors(test_paths + regular_paths, detector_name, progress, join_files=False)
            recordings = stack.enter_context(extraction)
        split = split_recordings(recordings, test_paths, training_clip_count, training_frame_count)
        results = run_event_experiment(split, events, detector_name, not is_inference_disabled)
        for method, roc in results.roc_by_method.items():
            printer.add_row({"method": method, "auc": round(roc.auc, 3)})
        for rate, metrics in results.metrics_by_rate.items():
            printer.add_row({"method": DEFAULT_METHOD, "false_alerts_per_day": rate, **metrics.to_result_fields()})
        if plots_directory:
            from monitor.evaluation.plots import plot_event_results

            plot_event_results(plots_directory, results)


def evaluate_caviar_tracks(
    tracks_path: Annotated[
        Path, typer.Argument(metavar="TRACKS", help="CAVIAR's tracks: sequence,frame,track,xc,yc,w,h,context.")
    ],
    plots_directory: options.PlotsOption = None,
    is_inference_disabled: options.NoInferenceOption = False,
) -> None:
    """Train on the tracks that only walk, leaving one sequence out, and rank the tracks of that sequence.

    Example: slda-monitor evaluate boxes caviar/tracks.csv
    """
    validate_plot_support(plots_directory)
    from monitor.evaluation.caviar import read_caviar_tracks, score_caviar_tracks
    from monitor.evaluation.event_metrics import compute_roc_curve

    with ResultPrinter(("method", "auc", "tracks")) as printer, show_progress("Evaluating") as progress:
        is_irregular, scores_by_method = score_caviar_tracks(
            read_caviar_tracks(tracks_path), progress, not is_inference_disabled
        )
        roc_by_method = {method: compute_roc_curve(is_irregular, scores) for method, scores in scores_by_method.items()}
        for method, roc in roc_by_method.items():
            printer.add_row({"method": method, "auc": round(roc.auc, 3), "tracks": len(is_irregular)})
        if plots_directory:
            from monitor.evaluation.plots import plot_roc_curves

            plot_roc_curves(plots_directory, roc_by_method)


def evaluate_synthetic_events(
    seed: Annotated[int, typer.Option("--seed", min=0, help="The random seed of the people and events.")] = 100,
    test_duration_minutes: Annotated[
        float,
        typer.Option("--minutes", min=1.5, max=600, help="Duration of the test video, which has an event every 90 s."),
    ] = 30,
    training_duration_minutes: Annotated[
        float, typer.Option("--train-minutes", min=0.25, max=600, help="Duration of the training video.")
    ] = 10,
) -> None:
    """Train on a synthetic video of regular behaviour, and scan one with injected events. Needs no data.

    Example: slda-monitor evaluate drawn --seed 7 --minutes 9
    """
    from monitor.evaluation.synthetic_events import run_synthetic_experiment

    with ResultPrinter(("event", "start_s", "verdict", "alerts")) as printer, show_progress("Evaluating") as progress:
        for row in run_synthetic_experiment(seed, 60 * training_duration_minutes, 60 * test_duration_minutes, progress):
            printer.add_row(row)
