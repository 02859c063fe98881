"""Arguments and options that several commands share."""

import re
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from monitor.common.errors import UserError

if TYPE_CHECKING:
    from monitor.batch.track_recordings import TrackFormat
    from monitor.model.camera_model import CameraModel

MIN_FALSE_ALERTS_PER_DAY = 0.001
MAX_FALSE_ALERTS_PER_DAY = 100_000.0
DEFAULT_FALSE_ALERTS_PER_DAY = 1.0
DEFAULT_STATE_DIRECTORY = Path("state")
MIN_TRACK_FPS = 1.0
MAX_TRACK_FPS = 1000.0
MIN_FRAME_SIDE_PX = 16
MAX_FRAME_SIDE_PX = 100_000

_FRAME_SIZE_PATTERN = re.compile(r"\s*([0-9]{1,9})\s*[xX\N{MULTIPLICATION SIGN}]\s*([0-9]{1,9})\s*")


class DetectorChoice(StrEnum):
    """The values of `--detector`."""

    YOLOX = "yolox"
    MOTION = "motion"


class ClassifierChoice(StrEnum):
    """The values of `--classifier`."""

    SLDA = "slda"
    LDA = "lda"
    BOW = "bow"
    KNN = "knn"
    FISHER = "fisher"


def get_detector_name(choice: DetectorChoice | None) -> Literal["yolox", "motion"]:
    """Return the detector that `--detector` selects, or the default detector without the option."""
    return "motion" if choice == DetectorChoice.MOTION else "yolox"


def select_detector_name(choice: DetectorChoice | None, model: CameraModel | None, model_path: Path | None) -> str:
    """Return the detector of `model`, or without a model, the one that `--detector` selects.

    Raises:
        UserError: `choice` conflicts with the model's detector, or the model cannot score video.
    """
    if model is None:
        return get_detector_name(choice)
    validate_video_model(model, model_path)
    if choice and choice != model.detector:
        raise UserError(f"{model_path}: trained with --detector {model.detector}. Omit --detector, or train again.")
    return model.detector


def validate_video_model(model: CameraModel, model_path: Path | None) -> None:
    """Raise `UserError` if `model` was trained on track files."""
    from monitor.batch.track_recordings import TRACKS_DETECTOR_NAME

    if model.detector == TRACKS_DETECTOR_NAME:
        raise UserError(
            f"{model_path}: trained with --tracks, so it cannot score video. "
            "Use it with `scan --tracks`, or train a model on video."
        )


def parse_track_format(fps: float, frame_size: str) -> TrackFormat:
    """Return the format that `--fps` and `--frame-size` specify.

    Raises:
        UserError: A value is malformed or out of range.
    """
    from monitor.batch.track_recordings import TrackFormat

    if not MIN_TRACK_FPS <= fps <= MAX_TRACK_FPS:
        raise UserError(f"--fps is {fps:g}. Give a frame rate from {MIN_TRACK_FPS:g} to {MAX_TRACK_FPS:g}.")
    match = _FRAME_SIZE_PATTERN.fullmatch(frame_size)
    if not match or not all(MIN_FRAME_SIDE_PX <= int(side) <= MAX_FRAME_SIDE_PX for side in match.groups()):
        raise UserError(
            f'--frame-size is "{frame_size}". Give the width and height, such as 1920x1080, '
            f"each from {MIN_FRAME_SIDE_PX} to {MAX_FRAME_SIDE_PX:,} pixels."
        )
    return TrackFormat(fps, (int(match[1]), int(match[2])))


def select_track_format(
    is_track_input: bool, fps: float | None, frame_size: str | None, video_options: Mapping[str, object]
) -> TrackFormat | None:
    """Return the format of the track files, or None without `--tracks`.

    Args:
        is_track_input: The value of `--tracks`.
        fps: The value of `--fps`.
        frame_size: The value of `--frame-size`.
        video_options: The value of each option that needs video, by its name. None means that it was omitted.

    Raises:
        UserError: An option is missing, invalid, or does not apply to the type of input.
    """
    if not is_track_input:
        if fps is not None or frame_size is not None:
            raise UserError("--fps and --frame-size describe track files. Add --tracks, or omit them.")
        return None
    if fps is None or frame_size is None:
        raise UserError(
            "--tracks needs the frame rate and the frame size of the tracked video, "
            "such as --fps 25 --frame-size 1920x1080."
        )
    for option_name, value in video_options.items():
        if value is not None:
            raise UserError(f"{option_name} needs video, and track files contain only boxes. Omit {option_name}.")
    return parse_track_format(fps, frame_size)


def validate_false_alert_rate(value: float | None) -> float | None:
    """Return `value`, or raise `typer.BadParameter` if it is outside the accepted range."""
    if value is not None and not MIN_FALSE_ALERTS_PER_DAY <= value <= MAX_FALSE_ALERTS_PER_DAY:
        raise typer.BadParameter(f"give a number from {MIN_FALSE_ALERTS_PER_DAY} to {MAX_FALSE_ALERTS_PER_DAY:.0f}")
    return value


def _validate_cluster_address(value: str | None) -> str | None:
    if value is None:
        return None
    if not value.strip():
        raise typer.BadParameter("give the address of a Dask scheduler, such as tcp://192.0.2.1:8786")
    return value.strip()


VideoPathsArgument = Annotated[
    list[Path], typer.Argument(metavar="PATH", help="Video files, or directories to search for them.")
]
RecordingPathsArgument = Annotated[
    list[Path],
    typer.Argument(metavar="PATH", help="Video files, or directories to search for them. With --tracks, track files."),
]
TracksOption = Annotated[
    bool, typer.Option("--tracks", help="Read MOTChallenge track files (.txt or .txt.gz) instead of video.")
]
FPS_OPTION = typer.Option("--fps", metavar="N", help="The frame rate of the track files.")
FRAME_SIZE_OPTION = typer.Option("--frame-size", metavar="WxH", help="The frame size of the track files, in pixels.")
FpsOption = Annotated[float | None, FPS_OPTION]
FrameSizeOption = Annotated[str | None, FRAME_SIZE_OPTION]
NoInferenceOption = Annotated[
    bool, typer.Option("--no-inference", help="Score without the variational posteriors, to measure their effect.")
]
ConfigOption = Annotated[Path, typer.Option("--config", metavar="FILE", help="The config file.")]
ClusterOption = Annotated[
    str | None,
    typer.Option(
        "--cluster",
        metavar="ADDRESS",
        callback=_validate_cluster_address,
        help="Analyse the videos on the workers of this Dask scheduler.",
    ),
]
DetectorOption = Annotated[
    DetectorChoice | None,
    typer.Option(
        "--detector",
        help="yolox (the default) detects people. motion needs no weights, and treats any moving object as a person.",
    ),
]
FalseAlertRateOption = Annotated[
    float,
    typer.Option(
        "--false-alerts-per-day",
        metavar="N",
        callback=validate_false_alert_rate,
        help="The accepted number of false alerts per day for each camera.",
    ),
]
FramesOption = Annotated[
    Path | None, typer.Option("--frames", metavar="CSV", help="Write a row for each person in each frame.")
]
PlotsOption = Annotated[
    Path | None, typer.Option("--plots", metavar="DIR", help="Write plots of the results there, as PNG files.")
]
