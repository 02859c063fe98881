"""Checks of input and output paths that run before any slow work starts or any file is replaced."""

import os
from pathlib import Path

import typer

from monitor.cli.output import print_error
from monitor.common.errors import UserError


def find_input_videos(paths: list[Path]) -> list[Path]:
    """Return the videos in `paths`. The clips of an earlier report are skipped unless they are named explicitly.

    Raises:
        UserError: `paths` contains only report clips.
        typer.Exit: No video can be opened. The error of each has been printed.
    """
    from monitor.batch.track_files import is_track_file
    from monitor.reports.scan_report import is_report_clip
    from monitor.video.files import find_videos, open_video

    explicit_paths = set(paths)
    video_paths = [path for path in find_videos(paths) if path in explicit_paths or not is_report_clip(path)]
    if not video_paths:
        raise UserError(f"{paths[0]}: contains only the clips of a report. Give the paths of the recordings.")
    error_messages = []
    for video_path in video_paths:
        try:
            with open_video(video_path):
                return video_paths
        except UserError as error:
            if is_track_file(video_path) and video_path.is_file():
                error_messages.append(f"{video_path}: not a video. For a track file, add --tracks to train or scan.")
            else:
                error_messages.append(str(error))
    for message in error_messages:
        print_error(message)
    raise typer.Exit(1)


def validate_model_output_path(path: Path) -> None:
    """Check that a model can be written to `path`.

    Raises:
        UserError: The directory is not writable, or `path` is an existing file that is not a model.
    """
    from monitor.model.serialization import MAGIC

    if path.is_dir() or not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise UserError(f"{path}: cannot write the model there. Name a file in an existing, writable directory.")
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as existing_file:
            header = existing_file.read(len(MAGIC))
        if not MAGIC.startswith(header):
            raise UserError(f"{path}: --out would overwrite a file that is not a model. Name a new file.")
