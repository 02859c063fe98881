"""`slda-monitor check` and `slda-monitor test-alert`."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from detectors.errors import DetectorError
from monitor.cli.options import ConfigOption
from monitor.cli.output import ResultPrinter
from monitor.common.errors import UserError

if TYPE_CHECKING:
    from monitor.config.schema import ReaderConfig, ReceiverConfig, ScorerConfig, StandaloneConfig
    from monitor.reader.spec import ReaderSpec, ScorerAddress
    from monitor.transport.authentication import ReaderPermissions

MAX_CONCURRENT_CHECKS = 4
HANDSHAKE_POLL_INTERVAL_S = 0.02
IMAGE_DIRECTORY_NAME = "check"


class _Check(NamedTuple):
    """One row of the output. `run` returns a description of the success, or raises an error for the user."""

    kind: str
    name: str
    run: Callable[[], str]


class _CheckResult(NamedTuple):
    """The outcome of a check. The field names are the keys of the output."""

    kind: str
    name: str
    ok: bool
    detail: str


def check_config(
    config_path: ConfigOption,
    image_directory: Annotated[
        Path | None,
        typer.Option(
            "--pictures", metavar="DIR", help="The directory for the images. [default: check/, in state_dir if any]"
        ),
    ] = None,
) -> None:
    """Validate a config, connect to each camera and receiver, and save an image of each camera with its detections.

    With a reader's config, it also tests whether the scorer accepts each camera.

    Example: slda-monitor check --config /etc/slda-monitor/config.yaml
    """
    from monitor.config.loader import load_any_config
    from monitor.config.schema import ReaderConfig

    config = load_any_config(config_path)
    if isinstance(config, ReaderConfig):
        _run_checks(_build_reader_checks(config, image_directory or Path(IMAGE_DIRECTORY_NAME)))
    else:
        _run_checks(_build_daemon_checks(config, image_directory or config.state_dir / IMAGE_DIRECTORY_NAME))


def send_test_alerts(config_path: ConfigOption) -> None:
    """Send a test alert to each receiver. The daemon does not need to be running.

    Example: slda-monitor test-alert --config /etc/slda-monitor/config.yaml
    """
    from monitor.config.loader import load_daemon_config

    receivers = load_daemon_config(config_path).receivers
    if not receivers:
        raise UserError(f"{config_path}: the config has no receivers. Add `receivers`.")
    _run_checks([_Check("receiver", name, partial(_send_test_alert, receiver)) for name, receiver in receivers.items()])


def _run_checks(checks: Sequence[_Check]) -> None:
    """Run `checks` concurrently and print all results.

    Raises:
        UserError: At least one check failed.
    """
    from concurrent.futures import ThreadPoolExecutor

    from monitor.delivery.base import DeliveryError

    def run_check(check: _Check) -> _CheckResult:
        try:
            return _CheckResult(check.kind, check.name, ok=True, detail=check.run())
        except (UserError, DetectorError, DeliveryError) as error:
            return _CheckResult(check.kind, check.name, ok=False, detail=str(error))

    with ThreadPoolExecutor(MAX_CONCURRENT_CHECKS) as executor:
        results = list(executor.map(run_check, checks))
    with ResultPrinter(_CheckResult._fields, "The config is valid. It has no cameras or receivers.") as printer:
        for result in results:
            printer.add_row(result._asdict())
    failures = [result for result in results if not result.ok]
    if failures:
        message = f"{failures[0].name}: {failures[0].detail}"
        if len(failures) > 1:
            message += f" Other checks that failed: {len(failures) - 1}."
        raise UserError(message)


def _build_daemon_checks(config: StandaloneConfig | ScorerConfig, image_directory: Path) -> list[_Check]:
    from monitor.config.schema import StandaloneConfig
    from monitor.daemon.camera_spec import build_camera_specs, build_reader_permissions
    from monitor.storage.integrity import find_unreadable_values

    camera_specs = build_camera_specs(config)
    if isinstance(config, StandaloneConfig):
        reader_specs = {name: camera_spec.reader_spec for name, camera_spec in camera_specs.items()}
        checks = _build_camera_checks(reader_specs, image_directory)
    else:
        checks = [
            _Check("reader", permissions.reader_name, partial(_describe_permissions, permissions))
            for permissions in build_reader_permissions(config, camera_specs).values()
        ]
    for name, receiver in config.receivers.items():
        checks.append(_Check("receiver", name, partial(_check_receiver, receiver)))
    for location, message in find_unreadable_values(config.state_dir).items():
        checks.append(_Check("state", location, partial(_raise_user_error, message)))
    return checks


def _build_reader_checks(config: ReaderConfig, image_directory: Path) -> list[_Check]:
    from monitor.reader.spec import build_reader_assignment

    scorer_address, reader_specs = build_reader_assignment(config)
    checks = _build_camera_checks(reader_specs, image_directory)
    for camera_name, error_message in _attempt_handshakes(scorer_address, reader_specs).items():
        checks.append(_Check("scorer", camera_name, partial(_describe_handshake, error_message)))
    return checks


def _build_camera_checks(reader_specs: Mapping[str, ReaderSpec], image_directory: Path) -> list[_Check]:
    return [
        _Check("camera", name, partial(_check_camera, name, reader_spec, image_directory))
        for name, reader_spec in reader_specs.items()
    ]


def _attempt_handshakes(scorer_address: ScorerAddress, reader_specs: Mapping[str, ReaderSpec]) -> dict[str, str | None]:
    """Return the scorer's error for each camera, if any. All connect at once, because each timeout takes seconds."""
    from monitor.transport.client import TransportClient

    clients = [
        TransportClient(scorer_address.endpoint, name, reader_spec.detector_name, scorer_address.keys, dry_run=True)
        for name, reader_spec in reader_specs.items()
    ]
    pending_clients = clients
    while pending_clients:
        time.sleep(HANDSHAKE_POLL_INTERVAL_S)
        for client in pending_clients:
            client.receive_request()
        pending_clients = [client for client in clients if not (client.is_connected or client.error_message)]
    for client in clients:
        client.close()
    return {client.camera_name: client.error_message for client in clients}


def _describe_handshake(error_message: str | None) -> str:
    if error_message:
        raise UserError(error_message)
    return "The scorer accepts this camera."


def _describe_permissions(permissions: ReaderPermissions) -> str:
    return f"Authorised for the cameras: {', '.join(permissions.detector_by_camera) or 'none'}."


def _raise_user_error(message: str) -> str:
    raise UserError(message)


def _check_camera(camera_name: str, reader_spec: ReaderSpec, image_directory: Path) -> str:
    from detectors.factory import create_detector
    from monitor.common.files import create_directory
    from monitor.common.text import make_slug
    from monitor.reader.probe import probe_camera

    weights_path = Path(reader_spec.weights_path) if reader_spec.weights_path else None
    result = probe_camera(reader_spec.source, create_detector(reader_spec.detector_name, weights_path))
    image_path = image_directory / f"{make_slug(camera_name)}.jpg"
    try:
        create_directory(image_directory, 0o700)
        image_path.write_bytes(result.jpeg)
    except OSError as error:
        raise UserError(
            f"{image_path}: cannot be written ({error.strerror}). Choose a directory with --pictures."
        ) from None
    return f"{result.summary} See {image_path}"


def _check_receiver(receiver: ReceiverConfig) -> str:
    from monitor.delivery.dispatcher import create_sender

    with closing(create_sender(receiver)) as sender:
        sender.check_connection()
    return f"{receiver.url} is reachable. Run `test-alert` to send it an alert."


def _send_test_alert(receiver: ReceiverConfig) -> str:
    from msgspec.structs import replace

    from monitor.alerts.alert import AlertEvent, create_test_alert
    from monitor.delivery.dispatcher import create_sender

    with closing(create_sender(receiver)) as sender:
        alert = create_test_alert(time.time())
        sender.send_event(AlertEvent(0, "started", alert))
        sender.send_event(AlertEvent(1, "ended", replace(alert, end_utc=alert.start_utc)))
    return f"{receiver.url} accepted alert {alert.id}."
