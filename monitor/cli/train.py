"""`slda-monitor train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import options
from monitor.cli.output import print_error, show_progress
from monitor.cli.paths import find_input_videos, validate_model_output_path
from monitor.common.errors import UserError

if TYPE_CHECKING:
    from monitor.model.camera_model import CameraModel


def train_from_videos(
    paths: options.RecordingPathsArgument,
    output_path: Annotated[Path, typer.Option("--out", metavar="MODEL", help="The model file to write.")],
    labels_path: Annotated[
        Path | None,
        typer.Option("--labels", metavar="CSV", help="Actions to learn: video,label[,start_s,end_s][,subject]."),
    ] = None,
    classifier: Annotated[
        options.ClassifierChoice,
        typer.Option("--classifier", help="The method that `classify` uses. All except slda need --labels."),
    ] = options.ClassifierChoice.SLDA,
    detector: options.DetectorOption = None,
    cluster_address: options.ClusterOption = None,
    is_track_input: options.TracksOption = False,
    fps: options.FpsOption = None,
    frame_size: options.FrameSizeOption = None,
) -> None:
    """Learn regular behaviour from recordings. With --labels, also learn to classify actions.

    Example: slda-monitor train monday/ --out gate.model
    """
    from monitor.batch.codebook_training import train_codebook
    from monitor.batch.extraction import open_recordings
    from monitor.batch.job import ExtractionJob
    from monitor.batch.supervised_training import train_supervised_model
    from monitor.batch.track_files import find_track_files
    from monitor.batch.track_recordings import TRACKS_DETECTOR_NAME
    from monitor.model.serialization import save_model
    from monitor.training.annotations import read_class_annotations, resolve_path, validate_class_count
    from monitor.training.trainer import train_model

    if classifier != options.ClassifierChoice.SLDA and not labels_path:
        raise UserError(f"--classifier {classifier} needs labels. Give --labels, or omit --classifier.")
    validate_model_output_path(output_path)
    video_options = {"--labels": labels_path, "--detector": detector, "--cluster": cluster_address}
    track_format = options.select_track_format(is_track_input, fps, frame_size, video_options)
    input_paths = find_track_files(paths) if track_format else find_input_videos(paths)
    annotations = []
    if labels_path:
        resolved_paths = {resolve_path(path) for path in input_paths}
        annotations = [
            annotation for annotation in read_class_annotations(labels_path) if annotation.video_path in resolved_paths
        ]
        validate_class_count(annotations, str(labels_path))
    detector_name = TRACKS_DETECTOR_NAME if track_format else options.get_detector_name(detector)
    job = ExtractionJob(detector_name, join_files=not labels_path, cluster_address=cluster_address)
    with (
        show_progress("Training") as progress,
        open_recordings(input_paths, track_format, job, progress, paths) as extracted_recordings,
    ):
        recordings = list(extracted_recordings)
        if not recordings:
            raise typer.Exit(1)
        if labels_path:
            model = train_supervised_model(recordings, annotations, detector_name).fit_classifier(classifier)
        else:
            codebook, recordings = train_codebook(recordings)
            model = train_model(recordings, codebook, detector_name)
        save_model(model, output_path)
        _print_summary(model, output_path)


def _print_summary(model: CameraModel, output_path: Path) -> None:
    noun = "person" if model.person_count == 1 else "people"
    duration_minutes = model.duration_s / 60
    print_error(
        f"Trained on {model.person_count} {noun} in {duration_minutes:.1f} minutes of video. Wrote {output_path}."
    )
    min_rate = model.min_measurable_rate_per_day
    if min_rate > options.DEFAULT_FALSE_ALERTS_PER_DAY:
        print_error(
            f"The lowest rate that this much video can measure is about {min_rate:.0f} false alerts a day. "
            "The threshold for a lower rate, such as the default of 1, is extrapolated. "
            "Train on a day of video to measure that rate."
        )
    else:
        print_error(f"The lowest rate that this much video can measure is about {min_rate:.2g} false alerts a day.")
