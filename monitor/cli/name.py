"""`slda-monitor name`. Users call a behaviour label a name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import options
from monitor.cli.output import ResultPrinter, print_error, show_progress
from monitor.cli.paths import validate_model_output_path
from monitor.common.errors import UserError

if TYPE_CHECKING:
    from monitor.model.camera_model import CameraModel
    from monitor.model.labels import AlertPolicy, BehaviourLabel
    from monitor.training.annotations import Annotation

LabelNames = list[str] | None


def edit_labels(
    model_path: Annotated[
        Path, typer.Option("--model", metavar="MODEL", help="From `train`. The names are stored in it.")
    ],
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH", help="Use only the labels of these videos or directories.")
    ] = None,
    labels_path: Annotated[
        Path | None,
        typer.Option("--labels", metavar="CSV", help="At least three examples of each: video,label[,start_s,end_s]."),
    ] = None,
    always_alert_names: Annotated[
        LabelNames, typer.Option("--always", metavar="NAME", help="Alert on this behaviour, whatever its score.")
    ] = None,
    never_alert_names: Annotated[
        LabelNames, typer.Option("--never", metavar="NAME", help="Do not alert on this behaviour, except for a fall.")
    ] = None,
    silence_falls_names: Annotated[
        LabelNames,
        typer.Option("--silence-falls", metavar="NAME", help="Do not alert on this behaviour, even for a fall."),
    ] = None,
    default_policy_names: Annotated[
        LabelNames, typer.Option("--usual", metavar="NAME", help="Alert according to the score, as for a new name.")
    ] = None,
    deleted_names: Annotated[LabelNames, typer.Option("--forget", metavar="NAME", help="Delete this name.")] = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="MODEL", help="Write to this file, and leave --model unchanged.")
    ] = None,
) -> None:
    """Add named behaviours to a model from labelled clips, and list its names. An alert that matches has the name.

    Example: slda-monitor name --model gate.model --labels examples.csv --always fall --never cyclist
    """
    from monitor.batch.example_extraction import update_model_labels
    from monitor.model.serialization import load_model, save_model
    from monitor.training.annotations import resolve_path

    if paths and not labels_path:
        raise UserError("Videos need --labels, a CSV file that labels each one: video,label[,start_s,end_s].")
    model = load_model(model_path)
    options.validate_video_model(model, model_path)
    annotations = _read_selected_annotations(labels_path, paths) if labels_path else []
    known_names = [label.name for label in model.labels] + [annotation.label for annotation in annotations]
    policies = _resolve_policies(
        {"always": always_alert_names, "never": never_alert_names, "usual": default_policy_names, None: deleted_names},
        known_names,
    )
    for key, policy in _resolve_policies({"never_including_falls": silence_falls_names}, known_names).items():
        if policies.get(key, "never") != "never":
            raise UserError(f'--silence-falls "{key}" conflicts with --always, --usual or --forget. Keep one.')
        policies[key] = policy
    if output_path is None and (labels_path or policies):
        output_path = resolve_path(model_path)
    if output_path:
        validate_model_output_path(output_path)
    new_labels = _extract_labels(annotations, labels_path, model) if labels_path else []
    model = update_model_labels(model, new_labels, policies)
    if output_path:
        save_model(model, output_path)
        print_error(f"Wrote {output_path}.")
    _print_labels(model.labels)


def _read_selected_annotations(labels_path: Path, paths: list[Path] | None) -> list[Annotation]:
    """Return the annotations of the videos in `paths`, or all annotations without `paths`."""
    from monitor.training.annotations import read_annotations, resolve_path
    from monitor.video.files import find_videos

    annotations = read_annotations(labels_path)
    if not paths:
        return annotations
    video_paths = {resolve_path(path) for path in find_videos(paths)}
    return [annotation for annotation in annotations if annotation.video_path in video_paths]


def _resolve_policies(
    names_by_policy: Mapping[AlertPolicy | None, LabelNames], known_names: list[str]
) -> dict[str, AlertPolicy | None]:
    """Return the requested policy for each case-folded label name. None deletes the label."""
    known_keys = {name.casefold() for name in known_names}
    policies: dict[str, AlertPolicy | None] = {}
    for policy, names in names_by_policy.items():
        for name in names or ():
            key = " ".join(name.split()).casefold()
            if key not in known_keys:
                known_names_text = ", ".join(sorted(set(known_names))) or "none"
                raise UserError(f'No name "{name}" is in the model or the labels. Known names: {known_names_text}.')
            if policies.setdefault(key, policy) != policy:
                raise UserError(f'"{name}" is given two settings. Keep one.')
    return policies


def _extract_labels(annotations: list[Annotation], labels_path: Path, model: CameraModel) -> list[BehaviourLabel]:
    from monitor.batch.example_extraction import extract_labels, validate_annotations
    from monitor.batch.extraction import iterate_recordings
    from monitor.batch.job import ExtractionJob

    validate_annotations(annotations, str(labels_path))
    video_paths = list(dict.fromkeys(annotation.video_path for annotation in annotations))
    job = ExtractionJob(model.detector, model.codebook, join_files=False)
    with show_progress("Extracting examples") as progress:
        recordings = iterate_recordings(video_paths, job, progress)
        return extract_labels(recordings, annotations, model, progress.report_note)


def _print_labels(labels: Sequence[BehaviourLabel]) -> None:
    from monitor.batch.example_extraction import format_too_few_examples

    columns = ("name", "alert", "examples", "silences_falls")
    with ResultPrinter(columns, "This model has no names. Add some with --labels.") as printer:
        for label in labels:
            if label.missing_example_count:
                print_error(format_too_few_examples(label.name, len(label.examples)))
            printer.add_row(
                {
                    "name": label.name,
                    "alert": label.public_policy,
                    "examples": len(label.examples),
                    "silences_falls": label.silences_falls,
                }
            )
