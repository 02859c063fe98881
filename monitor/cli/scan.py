"""`slda-monitor scan`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ResultPrinter, show_progress
from monitor.cli.paths import find_input_videos


def scan_videos(
    paths: options.RecordingPathsArgument,
    model_path: Annotated[
        Path | None,
        typer.Option(
            "--model", metavar="MODEL", help="From `train`. Without one, each view is learned from the videos."
        ),
    ] = None,
    frames_path: options.FramesOption = None,
    report_directory: Annotated[
        Path | None, typer.Option("--report", metavar="DIR", help="Write an HTML report, with a clip of each episode.")
    ] = None,
    false_alerts_per_day: options.FalseAlertRateOption = options.DEFAULT_FALSE_ALERTS_PER_DAY,
    detector: options.DetectorOption = None,
    cluster_address: options.ClusterOption = None,
    is_track_input: options.TracksOption = False,
    fps: options.FpsOption = None,
    frame_size: options.FrameSizeOption = None,
) -> None:
    """Find irregular behaviour in recordings, and print a line for each episode.

    To resume an interrupted scan, run the same command again.

    Example: slda-monitor scan tuesday/ --report tuesday-report
    """
    from monitor.batch.extraction import open_recordings
    from monitor.batch.job import ExtractionJob
    from monitor.batch.scan import scan_recordings
    from monitor.batch.track_files import find_track_files
    from monitor.batch.track_recordings import TRACKS_DETECTOR_NAME, validate_track_model
    from monitor.model.serialization import load_model
    from monitor.reports.frames_csv import open_frames_csv
    from monitor.reports.scan_report import ScanReport

    video_options = {"--detector": detector, "--cluster": cluster_address}
    track_format = options.select_track_format(is_track_input, fps, frame_size, video_options)
    model = load_model(model_path) if model_path else None
    if track_format:
        if model:
            validate_track_model(model, model_path, track_format)
        detector_name = TRACKS_DETECTOR_NAME
        input_paths = find_track_files(paths)
    else:
        detector_name = options.select_detector_name(detector, model, model_path)
        input_paths = find_input_videos(paths)
    job = ExtractionJob(detector_name, model.codebook if model else None, cluster_address=cluster_address)
    report = ScanReport(report_directory, false_alerts_per_day) if report_directory else None
    label_columns = ["name"] if model and model.labels else []
    columns = ["source", "start_s", "end_s", "track", "score", *label_columns, "cause", "reason"]
    with (
        ResultPrinter(columns, "No irregular behaviour was found.") as printer,
        show_progress("Scanning") as progress,
        open_recordings(input_paths, track_format, job, progress, paths) as recordings,
        open_frames_csv(frames_path) as frames_writer,
    ):
        for result in scan_recordings(recordings, model, detector_name, false_alerts_per_day, progress):
            for alert in result.build_alerts():
                printer.add_row(alert.to_dict())
            if frames_writer:
                frames_writer.write_recording(result.recording, result.actions, result.scores)
            if report:
                report.add_scan(result)
        if report:
            page_path = report.write_report(progress, progress.error_messages)
            progress.report_note(f"Wrote {page_path}.")
