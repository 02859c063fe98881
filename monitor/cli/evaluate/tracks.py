"""The `slda-monitor evaluate` commands that read only track files."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ResultPrinter, show_progress

DEFAULT_RATES_PER_DAY = (options.DEFAULT_FALSE_ALERTS_PER_DAY, 24.0, 240.0)

_TrackPathsArgument = Annotated[
    list[Path], typer.Argument(metavar="PATH", help="Track files of regular behaviour, or directories of them.")
]
_TrackFileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A track file.")]
_TrainingPathOption = Annotated[Path, typer.Option("--train", metavar="PATH", help="Regular tracks to train on.")]
_FpsOption = Annotated[float, options.FPS_OPTION]
_FrameSizeOption = Annotated[str, options.FRAME_SIZE_OPTION]


def _validate_rates(rates_per_day: list[float] | None) -> list[float] | None:
    for rate in rates_per_day or ():
        options.validate_false_alert_rate(rate)
    return rates_per_day


def evaluate_false_alerts(
    paths: _TrackPathsArgument,
    training_path: _TrainingPathOption,
    fps: _FpsOption,
    frame_size: _FrameSizeOption,
    rates_per_day: Annotated[
        list[float] | None,
        typer.Option(
            "--false-alerts-per-day",
            metavar="N",
            callback=_validate_rates,
            help="A rate to test. It can be repeated. The default is 1, 24 and 240.",
        ),
    ] = None,
    is_symmetric: Annotated[
        bool, typer.Option("--both-ways", help="Also train on PATH and scan --train, and sum the results.")
    ] = False,
    is_inference_disabled: options.NoInferenceOption = False,
) -> None:
    """Train on regular tracks, and count the alerts in other regular tracks at several false-alert rates.

    Example: slda-monitor evaluate false-alerts tuesday.txt --train monday.txt --fps 25 --frame-size 1920x1080
    """
    from monitor.evaluation.tracks import count_false_alerts, read_track_recordings

    track_format = options.parse_track_format(fps, frame_size)
    columns = ("false_alerts_per_day", "hours", "budget", "alerts", "causes")
    with ResultPrinter(columns) as printer, show_progress("Evaluating"):
        training = read_track_recordings([training_path], track_format)
        test = read_track_recordings(paths, track_format)
        splits = [(training, test), (test, training)] if is_symmetric else [(training, test)]
        for row in count_false_alerts(splits, rates_per_day or DEFAULT_RATES_PER_DAY, not is_inference_disabled):
            printer.add_row(row)


def evaluate_learning(
    paths: _TrackPathsArgument,
    fps: _FpsOption,
    frame_size: _FrameSizeOption,
    false_alerts_per_day: options.FalseAlertRateOption = options.DEFAULT_FALSE_ALERTS_PER_DAY,
) -> None:
    """Replay the files in order through a camera that starts without a model, and count its alerts.

    Example: slda-monitor evaluate learning morning.txt afternoon.txt --fps 25 --frame-size 1920x1080
    """
    from monitor.evaluation.replay import replay_recordings
    from monitor.evaluation.tracks import read_track_recordings

    track_format = options.parse_track_format(fps, frame_size)
    columns = ("hours", "alerts", "alerts_while_learning", "state", "fits", "threshold_correction", "causes")
    with ResultPrinter(columns) as printer, show_progress("Evaluating") as progress:
        printer.add_row(replay_recordings(read_track_recordings(paths, track_format), false_alerts_per_day, progress))


def evaluate_injected_tracks(
    path: _TrackFileArgument,
    truth_path: Annotated[
        Path, typer.Option("--truth", metavar="CSV", help="track,kind. An unchanged track has the kind `regular`.")
    ],
    training_path: _TrainingPathOption,
    fps: _FpsOption,
    frame_size: _FrameSizeOption,
    false_alerts_per_day: options.FalseAlertRateOption = options.DEFAULT_FALSE_ALERTS_PER_DAY,
    is_inference_disabled: options.NoInferenceOption = False,
) -> None:
    """Measure, for each kind of track, the share that alerts and the AUC against the unchanged tracks.

    Example: slda-monitor evaluate injected new.txt --truth kinds.csv --train monday.txt --fps 9 --frame-size 680x560
    """
    from monitor.batch.scan import scan_recording
    from monitor.batch.track_recordings import read_track_recording
    from monitor.evaluation import tracks

    track_format = options.parse_track_format(fps, frame_size)
    columns = ("kind", "tracks", "alerted", "share", "auc", "causes")
    with ResultPrinter(columns) as printer, show_progress("Evaluating"):
        recording = read_track_recording(path, track_format)
        kinds_by_track = tracks.read_track_classes(truth_path, "kind", recording)
        training = tracks.read_track_recordings([training_path], track_format)
        model = tracks.train_track_model(training, not is_inference_disabled)
        scan = scan_recording(recording, model, false_alerts_per_day, not is_inference_disabled)
        for row in tracks.measure_injected_tracks(scan, kinds_by_track):
            printer.add_row(row)


def evaluate_routes(
    path: _TrackFileArgument,
    truth_path: Annotated[Path, typer.Option("--truth", metavar="CSV", help="The route of each track: track,route.")],
    fps: _FpsOption,
    frame_size: _FrameSizeOption,
    is_inference_disabled: options.NoInferenceOption = False,
) -> None:
    """Train without each route in turn, and measure the AUC of its tracks against held-out tracks of the others.

    Example: slda-monitor evaluate routes tracks.txt --truth routes.csv --fps 10 --frame-size 350x280
    """
    from monitor.batch.track_recordings import read_track_recording
    from monitor.evaluation.tracks import measure_omitted_routes, read_track_classes

    track_format = options.parse_track_format(fps, frame_size)
    with ResultPrinter(("route", "tracks", "auc")) as printer, show_progress("Evaluating") as progress:
        recording = read_track_recording(path, track_format)
        routes_by_track = read_track_classes(truth_path, "route", recording)
        route_count = len(set(routes_by_track.values()))
        for row_index, row in enumerate(measure_omitted_routes(recording, routes_by_track, not is_inference_disabled)):
            printer.add_row(row)
            progress.report_progress(min(1, (row_index + 1) / route_count))


def evaluate_frame_auc(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR", help="One camera: train/, test/ and anomalies.csv.")
    ],
    fps: _FpsOption,
    frame_size: _FrameSizeOption,
    is_inference_disabled: options.NoInferenceOption = False,
) -> None:
    """Train one model for each camera, and measure the causal frame AUC of each and of all frames pooled.

    Example: slda-monitor evaluate frames shanghaitech/01 shanghaitech/02 --fps 24 --frame-size 856x480
    """
    from monitor.evaluation.tracks import score_camera_frames, summarize_frame_scores

    track_format = options.parse_track_format(fps, frame_size)
    with ResultPrinter(("camera", "frames", "auc")) as printer, show_progress("Evaluating") as progress:
        cameras = []
        for directory in directories:
            cameras.append(score_camera_frames(directory, track_format, not is_inference_disabled))
            printer.add_row(summarize_frame_scores(str(directory), cameras[-1:]))
            progress.report_progress(len(cameras) / len(directories))
        if len(cameras) > 1:
            printer.add_row(summarize_frame_scores("pooled", cameras))
