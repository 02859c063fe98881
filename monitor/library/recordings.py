"""The `train` and `scan` commands, as functions."""

import logging
import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from monitor.batch.codebook_training import train_codebook
from monitor.batch.extraction import extract_measurements
from monitor.batch.job import ExtractionJob
from monitor.batch.scan import scan_recordings
from monitor.batch.track_recordings import TRACKS_DETECTOR_NAME
from monitor.common.errors import UserError
from monitor.library.detector import Detector
from monitor.library.validation import validate_number
from monitor.model import serialization
from monitor.model.camera_model import CameraModel
from monitor.training.trainer import train_model
from monitor.video.files import find_videos

type PathArgument = str | PathLike[str]

DEFAULT_DETECTOR_NAME = "yolox"
BUILT_IN_DETECTOR_NAMES = ("yolox", "motion")
CUSTOM_DETECTOR_PREFIX = "own:"
MIN_FALSE_ALERTS_PER_DAY = 0.001


class _WarningReporter:
    """A `ProgressReporter` that logs notes, issues problems as warnings, and ignores progress."""

    def report_progress(self, fraction: float) -> None:
        pass

    def report_note(self, message: str) -> None:
        logging.getLogger("monitor").info(message)

    def report_problem(self, message: str) -> None:
        warnings.warn(message, stacklevel=1)


def train(paths: PathArgument | Iterable[PathArgument], detector: Detector | str = "yolox") -> CameraModel:
    """Learn regular behaviour from videos. An unreadable file causes a warning and is skipped.

    Args:
        paths: Video files, or directories to search for them.
        detector: "yolox", "motion" or a `Detector`.

    Raises:
        UserError: No video is readable, or the videos contain no people.
        DetectorError: The detector's weights cannot be loaded.
    """
    job = _create_job(detector, None)
    with extract_measurements(_find_videos(paths), job, _WarningReporter()) as extracted_recordings:
        recordings = list(extracted_recordings)
        if not recordings:
            raise UserError("None of the videos could be read. The warnings give the causes.")
        codebook, recordings = train_codebook(recordings)
    return train_model(recordings, codebook, job.detector_name)


def scan(
    paths: PathArgument | Iterable[PathArgument],
    model: CameraModel | None = None,
    detector: Detector | str | None = None,
    false_alerts_per_day: float = 1.0,
) -> list[dict[str, object]]:
    """Return the alerts that `slda-monitor scan` prints. An unreadable file causes a warning and is skipped.

    Args:
        paths: Video files, or directories to search for them.
        model: From `train` or `load_model`. Without one, each view is learned from the videos themselves.
        detector: Must match the model's. The default is the model's built-in detector, or else "yolox".
        false_alerts_per_day: The accepted false-alert rate, which determines the score threshold.

    Raises:
        UserError: `model` was trained with another detector.
        DetectorError: The detector's weights cannot be loaded.
    """
    if not isinstance(model, CameraModel | None):
        raise ValueError(f"model must come from train or load_model, and not be a {type(model).__name__}.")
    false_alerts_per_day = validate_number(false_alerts_per_day, "false_alerts_per_day", MIN_FALSE_ALERTS_PER_DAY)
    job = _create_job(detector, model)
    reporter = _WarningReporter()
    with extract_measurements(_find_videos(paths), job, reporter) as recordings:
        scan_results = scan_recordings(recordings, model, job.detector_name, false_alerts_per_day, reporter)
        return [alert.to_dict() for scan_result in scan_results for alert in scan_result.build_alerts()]


def save_model(model: CameraModel, path: PathArgument) -> None:
    """Write `model` in the format of `slda-monitor train`."""
    serialization.save_model(model, Path(path))


def load_model(path: PathArgument) -> CameraModel:
    """Read a model file.

    Raises:
        UserError: The file is unreadable, damaged or incompatible.
    """
    return serialization.load_model(Path(path))


def _find_videos(paths: PathArgument | Iterable[PathArgument]) -> list[Path]:
    if isinstance(paths, str | PathLike):
        paths = [paths]
    video_paths = find_videos(Path(path) for path in paths)
    if not video_paths:
        raise ValueError("paths is empty.")
    return video_paths


def _create_job(detector: Detector | str | None, model: CameraModel | None) -> ExtractionJob:
    if model and model.detector == TRACKS_DETECTOR_NAME:
        raise UserError("The model was trained on track files, so it cannot score video. Train a model on video.")
    if isinstance(detector, Detector):
        custom_detector = detector
        detector_name = f"{CUSTOM_DETECTOR_PREFIX}{detector.name}"
    else:
        custom_detector = None
        detector_name = detector or (model.detector if model else DEFAULT_DETECTOR_NAME)
    is_available = custom_detector is not None or detector_name in BUILT_IN_DETECTOR_NAMES
    if model and (detector_name != model.detector or not is_available):
        raise UserError(f'The model was trained with the detector "{model.detector}". Give that one, or train again.')
    if not is_available:
        raise ValueError(f'detector must be "yolox", "motion" or a Detector, not {detector!r}.')
    return ExtractionJob(str(detector_name), model.codebook if model else None, custom_detector=custom_detector)
