"""`slda-monitor run`."""

import json
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import options
from monitor.common.errors import UserError

if TYPE_CHECKING:
    from monitor.config.schema import HttpConfig

_SOURCES_FD_VARIABLE = "SLDA_MONITOR_ARGUMENTS_FD"


def run_daemon(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="RTSP or HTTP URLs, webcams (0 or /dev/video0), or video files."),
    ] = None,
    config_path: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="A config file, instead of sources and options.")
    ] = None,
    model_path: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="From `train`. Without one, each source learns its own."),
    ] = None,
    detector: options.DetectorOption = None,
    false_alerts_per_day: options.FalseAlertRateOption = options.DEFAULT_FALSE_ALERTS_PER_DAY,
    listen_address: Annotated[
        str | None,
        typer.Option("--listen", metavar="HOST:PORT", help="The dashboard's address. [default: 127.0.0.1:9180]"),
    ] = None,
    state_directory: Annotated[
        Path | None,
        typer.Option("--state-dir", metavar="DIR", help="The directory for alerts and models. [default: ./state]"),
    ] = None,
) -> None:
    """Monitor cameras until stopped. Print a line when an alert starts and when it ends.

    Example: slda-monitor run rtsp://192.0.2.10/stream
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # ServiceLoop installs the reload handler.

    from monitor.config.loader import create_cameras_from_sources, load_config
    from monitor.config.schema import StandaloneConfig

    has_custom_rate = false_alerts_per_day != options.DEFAULT_FALSE_ALERTS_PER_DAY
    if config_path and (sources or model_path or detector or listen_address or state_directory or has_custom_rate):
        raise UserError("--config takes no sources or other options. Put them in the file.")
    if not config_path and not sources:
        raise UserError("No camera was given. Give a source, such as rtsp://192.0.2.10/stream, or --config FILE.")
    http_config = _create_http_config(listen_address)
    unmasked_sources = _hide_urls_from_process_list(sources or [])

    def read_config() -> StandaloneConfig:
        if config_path:
            return load_config(StandaloneConfig, config_path)
        detector_name = options.get_detector_name(detector) if detector else None
        return StandaloneConfig(
            cameras=create_cameras_from_sources(unmasked_sources, model_path, detector_name),
            state_dir=state_directory or options.DEFAULT_STATE_DIRECTORY,
            http=http_config,
            false_alerts_per_day=false_alerts_per_day,
        )

    config = read_config()

    from monitor.cli.serve import serve_daemon
    from monitor.daemon.camera_spec import build_camera_specs
    from monitor.web.server import create_listener

    serve_daemon(config, build_camera_specs(config), create_listener(*config.http.listen), read_config)


def _create_http_config(listen_address: str | None) -> HttpConfig:
    from monitor.config.schema import HttpConfig, format_validation_error
    from monitor.config.urls import parse_listen_address

    if not listen_address:
        return HttpConfig()
    try:
        return HttpConfig(listen=parse_listen_address(listen_address))
    except ValueError as error:
        raise UserError(f"--listen: {format_validation_error(error)}.") from None


def _hide_urls_from_process_list(sources: list[str]) -> list[str]:
    """Return the unmasked sources, in a process whose command line shows no URL.

    If `sources` contains a URL, this function does not return. It re-executes the command with the URLs masked, so
    that `ps` shows no password. The new process reads the original sources from an inherited pipe.
    """
    inherited_fd = os.environ.pop(_SOURCES_FD_VARIABLE, None)
    if inherited_fd:
        with os.fdopen(int(inherited_fd)) as pipe:
            original_sources: list[str] = json.load(pipe)
        return original_sources
    masked_urls = {source: f"{source.partition('://')[0]}://***" for source in sources if "://" in source}
    if not masked_urls:
        return sources
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)  # Nothing reads the pipe yet, so a full pipe would block forever.
    payload = json.dumps(sources).encode()
    if os.write(write_fd, payload) < len(payload):
        raise UserError("Too many sources for a command line. Put them in a file, and give it as --config.")
    os.set_inheritable(read_fd, True)
    arguments = [masked_urls.get(argument, argument) for argument in sys.orig_argv[1:]]
    os.execve(sys.executable, [sys.executable, *arguments], os.environ | {_SOURCES_FD_VARIABLE: str(read_fd)})
