"""`slda-monitor classify`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ResultPrinter, show_progress


def classify_videos(
    paths: options.VideoPathsArgument,
    model_path: Annotated[Path, typer.Option("--model", metavar="MODEL", help="From `train --labels`.")],
    frames_path: options.FramesOption = None,
) -> None:
    """Classify the action in each video. With --frames, also classify each frame.

    Example: slda-monitor classify clips/ --model actions.model
    """
    from monitor.batch.extraction import iterate_recordings
    from monitor.batch.job import ExtractionJob
    from monitor.model.serialization import load_model
    from monitor.reports.frames_csv import open_frames_csv
    from monitor.scoring.action_classifier import (
        compute_action_durations_s,
        predict_frame_actions,
        predict_frame_scores,
    )
    from monitor.scoring.offline_scorer import score_tracks
    from monitor.video.files import find_videos

    model = load_model(model_path)
    options.validate_video_model(model, model_path)
    video_paths = find_videos(paths)
    job = ExtractionJob(model.detector, model.codebook, join_files=False)
    with (
        ResultPrinter(("source", "action", "share")) as printer,
        show_progress("Classifying") as progress,
        open_frames_csv(frames_path) as frames_writer,
    ):
        for recording in iterate_recordings(video_paths, job, progress):
            class_scores = predict_frame_scores(recording.rows, model)
            durations_s = compute_action_durations_s(recording.rows, class_scores)
            action = model.behaviour.topics[durations_s.argmax()] if durations_s.any() else None
            action_fraction = round(float(durations_s.max() / durations_s.sum()), 3) if action else None
            printer.add_row({"source": str(recording.path), "action": action, "share": action_fraction})
            if frames_writer:
                scores, _ = score_tracks(recording.rows, model, None, math.inf)
                frames_writer.write_recording(recording, predict_frame_actions(class_scores, model), scores.combined)
