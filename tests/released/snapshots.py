"""Describe the program through its public interfaces, as JSON values.

The releases ran these functions to produce the expected values, and the tests run them on the current code.
"""

import csv
import enum
import inspect
import json
import typing
from collections.abc import Iterator
from pathlib import Path

import typer
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from monitor.cli.main import app

from .daemon_process import DaemonProcess, wait_until

STORED_UNTIL = "2026-11-01T00:00:00Z"  # later than every stored alert, and earlier than any new one
ENUMERATED_LABELS = ("kind", "reason", "result", "stage", "state")


def run_cli(*arguments: object) -> list[dict]:
    """Run a command in this process, and return its JSON lines."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def omit_keys(record: dict, *keys: str) -> dict:
    """Return a copy of `record` without `keys`."""
    return {key: value for key, value in record.items() if key not in keys}


def get_model_output(directory: Path, model_name: str) -> list[dict]:
    """Classify `runner.mp4` with a supervised model, or scan it with any other.

    `id` and `source` depend on the video's path, and `reason` is prose that may be reworded, so they are omitted.
    """
    command = "classify" if model_name.startswith("classifier") else "scan"
    results = run_cli(command, directory / "runner.mp4", "--model", directory / "models" / f"{model_name}.model")
    return [omit_keys(result, "id", "source", "reason") for result in results]


def get_stored_cameras(directory: Path) -> dict[str, dict]:
    """Return the `cameras` config of a fixture. `gate` is given its model, since it would otherwise be refitted."""
    return {"gate": {"model": directory / "state" / "models" / "gate.model"}, "yard": {}, "Back Door": {}}


def get_stored_state(daemon: DaemonProcess, event_count: int) -> dict:
    """Return what the API reports of a fixture's state directory, and the `event_count` events of its outbox."""
    alerts = daemon.get_json("/api/alerts", until=STORED_UNTIL)
    details = [daemon.get_json(f"/api/alerts/{alert['id']}") for alert in alerts]
    export = daemon.client.get("/api/alerts.csv", params={"until": STORED_UNTIL}).content.decode("utf-8-sig")
    state = {
        "alerts": details,
        "export": list(csv.DictReader(export.splitlines())),
        "media": {
            alert["snapshot"]: daemon.client.get(alert["snapshot"]).text for alert in alerts if alert["snapshot"]
        },
        "zones": daemon.get_json("/api/zones", camera="gate"),
        "learned": omit_keys(daemon.get_json("/api/learned", camera="gate"), "week"),
        "cameras": {},
    }
    for camera in daemon.get_json("/api/cameras"):
        state["cameras"][camera["name"]] = {
            "armed": camera["armed"],
            "snoozed_until_utc": camera["snoozed_until_utc"],
            "learning": camera["learning"] and omit_keys(camera["learning"], "expected_finish_utc"),
        }
    example_ids = [alert["id"] for alert in details if alert.get("is_example")]
    if example_ids:
        state["names"] = daemon.get_json("/api/names", camera="gate")
        state["similar"] = daemon.get_json(f"/api/alerts/{example_ids[0]}/similar", limit=3)
    wait_until(lambda: len(daemon.webhook_requests) >= event_count, f"{event_count} webhook requests")
    state["outbox"] = daemon.webhook_requests[:event_count]
    return state


def list_cli_names() -> list[str]:
    """List every command, positional argument, option and choice."""
    return list(_walk_command(typer.main.get_command(app), "slda-monitor"))


def _walk_command(command: object, prefix: str) -> Iterator[str]:
    yield prefix
    argument_count = 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            argument_count += 1
            names = [f"ARGUMENT{argument_count}"]
        else:
            suffix = "" if parameter.is_flag else " VALUE"
            names = [name + suffix for name in (*parameter.opts, *parameter.secondary_opts)]
        for name in names:
            yield f"{prefix} {name}"
            for choice in _list_choices(parameter.type_descriptor.annotation):
                yield f"{prefix} {name}={choice}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _walk_command(subcommand, f"{prefix} {name}")


def _list_choices(annotation: object) -> list[object]:
    if isinstance(annotation, enum.EnumType):
        return [member.value for member in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for argument in typing.get_args(annotation) for choice in _list_choices(argument)]


def list_library_names() -> list[str]:
    """List the exports of `monitor.library`, their parameters, and the estimators' methods and fitted attributes."""
    from monitor import library  # absent from 0.1.0, which also runs this module

    names = list(library.__all__)
    for name in library.__all__:
        member = getattr(library, name)
        if not (inspect.isclass(member) and issubclass(member, Exception)):
            for index, parameter in enumerate(inspect.signature(member).parameters):
                names.append(f"{name} parameter {index}: {parameter}")
    documents = [[0, 1, 0, 1, 2, 0, 1, 0], [2, 3, 2, 3, 1, 2, 3, 3]] * 2
    for estimator in (library.SLDA(), library.LDA(2, 2), library.PLSM(1, 2), library.FisherVector()):
        estimator.fit(documents, ["a", "b"] * 2)
        class_path = f"{type(estimator).__module__}.{type(estimator).__name__}"  # users' pickles contain it
        names += [f"{class_path}.{attribute}" for attribute in dir(estimator) if not attribute.startswith("_")]
    return [name for name in names if not name.endswith(("_request", "_routing"))]  # generated by scikit-learn


def list_output_names(directory: Path) -> list[str]:
    """List the JSON keys that the commands print, and the header that `--frames` writes."""
    video_path = directory / "runner.mp4"
    frames_path = directory / "frames.csv"
    model_path = directory / "models" / "names-motifs.model"
    results = {
        "scan": run_cli("scan", video_path, "--model", model_path, "--frames", frames_path),
        "motifs": run_cli("motifs", video_path, "--model", model_path, "--report", directory / "report"),
        "name": run_cli("name", "--model", model_path),
    }
    names = [f"{command}: {key}" for command, lines in results.items() for key in lines[0]]
    return names + _list_columns("--frames", frames_path.read_text())


def _list_columns(prefix: str, csv_text: str) -> list[str]:
    header = csv_text.splitlines()[0].split(",")
    return [f"{prefix} column {index}: {column}" for index, column in enumerate(header)]


def list_alert_names(daemon: DaemonProcess) -> list[str]:
    """List the keys of a new alert on stdout and in the webhook, and the header of the CSV export."""
    first_line = daemon.stdout_path.read_text().splitlines()[0]
    names = [f"stdout: {key}" for key in json.loads(first_line)]
    names += [f"webhook: {key}" for key in daemon.webhook_requests[0]["body"]]
    return names + _list_columns("export", daemon.client.get("/api/alerts.csv").content.decode("utf-8-sig"))


def wait_for_alert(daemon: DaemonProcess) -> None:
    """Block until an alert is printed and delivered, and the metrics include a score."""
    wait_until(lambda: daemon.webhook_requests and "\n" in daemon.stdout_path.read_text(), "an alert")
    wait_until(lambda: "\nslda_score{" in daemon.client.get("/metrics").text, "the metric slda_score")
    wait_until(lambda: daemon.get_json("/api/cameras")[0]["totals"].get("analysed_frames"), "the reader's counters")


def list_api_names(daemon: DaemonProcess) -> list[str]:
    """List the routes, with their query parameters, JSON keys and enumerated values."""
    document = daemon.get_json("/openapi.json")
    components = document["components"]["schemas"]
    names = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            names.append(route)
            schemas = {f"?{parameter['name']}": parameter["schema"] for parameter in operation.get("parameters", ())}
            bodies = {"request": operation.get("requestBody", {}), "response": operation["responses"].get("200", {})}
            for direction, body in bodies.items():
                schemas[direction] = body.get("content", {}).get("application/json", {}).get("schema", {})
            for name, schema in schemas.items():
                if schema:
                    names += _walk_schema(schema, components, f"{route} {name}")
    camera = daemon.get_json("/api/cameras")[0]
    for field in ("totals", "alerts"):  # mappings, whose keys are not in the schema
        names += [f"GET /api/cameras response.{field}.{key}" for key in camera[field]]
    return names


def _walk_schema(schema: dict, components: dict, prefix: str) -> Iterator[str]:
    if "$ref" in schema:
        schema = components[schema["$ref"].rpartition("/")[2]]
    yield prefix
    for value in schema.get("enum", ()):
        yield f"{prefix}={value}"
    for key, child in schema.get("properties", {}).items():
        yield from _walk_schema(child, components, f"{prefix}.{key}")
    for child in (schema.get("items"), schema.get("additionalProperties"), *schema.get("anyOf", ())):
        if isinstance(child, dict):
            yield from _walk_schema(child, components, prefix)


def list_metric_names(daemon: DaemonProcess) -> list[str]:
    """List each metric with its type, its label names, and the values of its enumerated labels."""
    names = []
    for family in text_string_to_metric_families(daemon.client.get("/metrics").text):
        names.append(f"{family.name} {family.type}")
        for sample in family.samples:
            names.append(f"{sample.name}{{{','.join(sorted(sample.labels))}}}")
            for label in sample.labels.keys() & ENUMERATED_LABELS:
                names.append(f"{sample.name} {label}={sample.labels[label]}")
    return names
