"""`slda-monitor motifs`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ConsoleProgress, ResultPrinter, show_progress
from monitor.cli.paths import validate_model_output_path
from monitor.common.errors import UserError

if TYPE_CHECKING:
    from monitor.batch.recording import Recording
    from monitor.model.camera_model import CameraModel
    from monitor.model.motifs import MotifModel
    from monitor.training.motif_occurrences import MotifOccurrences

MIN_RELIABLE_TRAINING_MINUTES = 12 * 60


def find_motifs(
    paths: options.VideoPathsArgument,
    report_directory: Annotated[
        Path, typer.Option("--report", metavar="DIR", help="The directory for the HTML report.")
    ] = Path("motifs-report"),
    output_path: Annotated[
        Path | None,
        typer.Option("--out", metavar="MODEL", help="Write a model that also alerts on an irregular order."),
    ] = None,
    model_path: Annotated[
        Path | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="With --out, the model to add the motifs to. Without --out, a model whose motifs to search for.",
        ),
    ] = None,
    motif_count: Annotated[
        int | None,
        typer.Option("--count", metavar="N", min=1, max=30, help="The number of motifs. By default it is estimated."),
    ] = None,
    max_motif_duration_s: Annotated[
        int | None,
        typer.Option(
            "--seconds",
            metavar="N",
            min=4,
            max=3600,
            help="The maximum duration of a motif. The default is about the time that one person is in view.",
        ),
    ] = None,
    detector: options.DetectorOption = None,
    cluster_address: options.ClusterOption = None,
) -> None:
    """Learn the action sequences that recur in a scene, and write a report that shows each one and its start times.

    Example: slda-monitor motifs monday/ --model gate.model --out gate.model
    """
    from monitor.batch.extraction import extract_measurements
    from monitor.batch.job import ExtractionJob
    from monitor.model.serialization import load_model
    from monitor.reports.motif_report import prepare_report_path, write_motif_report
    from monitor.training.motif_occurrences import find_motif_occurrences
    from monitor.training.motifs import train_motif_model
    from monitor.video.files import find_videos

    model = load_model(model_path) if model_path else None
    detector_name = options.select_detector_name(detector, model, model_path)
    stored_motifs = model.motifs if model and not output_path else None
    if model and not output_path and (not stored_motifs or motif_count or max_motif_duration_s):
        raise UserError(f"{model_path}: to learn motifs for this model, give an output file with --out.")
    if output_path:
        validate_model_output_path(output_path)
    video_paths = find_videos(paths)
    page_path = prepare_report_path(report_directory)
    job = ExtractionJob(detector_name, model.codebook if model else None, cluster_address=cluster_address)
    with (
        ResultPrinter(("motif", "times", "length_s", "actions"), "No sequence recurs in these videos.") as printer,
        show_progress("Learning motifs") as progress,
        extract_measurements(video_paths, job, progress, paths) as extracted_recordings,
    ):
        recordings = list(extracted_recordings)
        if not recordings:
            raise typer.Exit(1)
        view_recordings = _select_view_recordings(recordings, stored_motifs)
        if not view_recordings:
            raise UserError(f"{model_path}: its motifs are of another view. Give --out to learn this view's motifs.")
        _report_skipped_recordings(recordings, view_recordings, progress)
        motifs = stored_motifs or train_motif_model(view_recordings, motif_count, max_motif_duration_s)
        if output_path:
            _save_model_with_motifs(model or _train_base_model(recordings, detector_name), motifs, output_path)
            progress.report_note(f"Wrote {output_path}. {_describe_order_alerts(motifs)}")
        occurrences = find_motif_occurrences(motifs.plsm, view_recordings, motifs.actions, motifs.step_s)
        write_motif_report(page_path, motifs, view_recordings, occurrences, progress.error_messages)
        for row in _build_result_rows(motifs, view_recordings, occurrences):
            printer.add_row(row)
        progress.report_note(f"Wrote {page_path}.")


def _select_view_recordings(recordings: Sequence[Recording], stored_motifs: MotifModel | None) -> list[Recording]:
    """Return the recordings of the view of `stored_motifs`, or else those of the busiest view."""
    from monitor.training.motifs import select_busiest_view

    if stored_motifs is None:
        return select_busiest_view(recordings)
    return [recording for recording in recordings if stored_motifs.matches_view(recording.view)]


def _report_skipped_recordings(
    recordings: Sequence[Recording], selected_recordings: Sequence[Recording], progress: ConsoleProgress
) -> None:
    selected_ids = {id(recording) for recording in selected_recordings}
    for recording in recordings:
        if id(recording) not in selected_ids and len(recording.rows):
            progress.report_note(f"{recording.path}: skipped, because it shows another view. Motifs are of one view.")


def _train_base_model(recordings: Sequence[Recording], detector_name: str) -> CameraModel:
    from monitor.batch.codebook_training import train_codebook
    from monitor.training.trainer import train_model

    codebook, quantized_recordings = train_codebook(recordings)
    return train_model(quantized_recordings, codebook, detector_name)


def _save_model_with_motifs(model: CameraModel, motifs: MotifModel, output_path: Path) -> None:
    from msgspec.structs import replace

    from monitor.model.serialization import save_model

    save_model(replace(model, motifs=motifs), output_path)


def _describe_order_alerts(motifs: MotifModel) -> str:
    from monitor.common.clock import DAY_S

    if not (motifs.within_track.reversal_costs.any() or motifs.between_tracks.reversal_costs.any()):
        return "These videos show no fixed order, so the model will not alert on order."
    description = "The model also alerts on usual actions in an unusual order."
    training_minutes = DAY_S / motifs.within_track.tail.reference_rate_per_day / 60
    if training_minutes < MIN_RELIABLE_TRAINING_MINUTES:
        description += (
            f" A regular order that is too rare to appear in {training_minutes:.0f} min also raises an alert."
            " Train on a day of video to reduce such alerts."
        )
    return description


def _build_result_rows(
    motifs: MotifModel, recordings: Sequence[Recording], occurrences: MotifOccurrences
) -> Iterator[dict[str, object]]:
    from monitor.training.motif_occurrences import count_motif_steps, describe_motif

    for motif_index, motif in enumerate(motifs.plsm.motifs):
        mask = occurrences.motif_indices == motif_index
        starts = []
        for recording_index, time_s in zip(occurrences.recording_indices[mask], occurrences.times_s[mask], strict=True):
            video_path, start_s = recordings[recording_index].locate_time(time_s)
            starts.append({"source": str(video_path), "start_s": round(start_s, 1)})
        yield {
            "motif": motif_index + 1,
            "times": len(starts),
            "length_s": round(count_motif_steps(motif) * motifs.step_s, 1),
            "actions": describe_motif(motif, motifs.actions),
            "starts": starts,
        }
