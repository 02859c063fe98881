"""Run the daemon together with its HTTP server. The commands `run`, `scorer` and `demo` share this module."""

import logging
import socket
import sqlite3
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from detectors.errors import DetectorError
from monitor.alerts.alert import Alert
from monitor.cli.dashboard import format_dashboard_command
from monitor.cli.output import escape_control_characters, print_error
from monitor.cli.service import ServiceLoop
from monitor.common.errors import UserError
from monitor.config.dashboard import LINK_FILENAME, format_link, load_or_create_secret, write_private_file
from monitor.config.schema import ScorerConfig, StandaloneConfig
from monitor.config.secrets import Secret
from monitor.daemon.camera_spec import CameraSpec, build_camera_specs, build_reader_permissions
from monitor.daemon.daemon import Daemon
from monitor.daemon.factory import create_daemon
from monitor.daemon.status import DaemonStatus
from monitor.transport.server import TransportServer
from monitor.transport.sockets import format_tcp_endpoint
from monitor.web.app import create_app
from monitor.web.server import get_listener_url, run_server

type ServedConfig = StandaloneConfig | ScorerConfig

_SETTINGS_THAT_NEED_RESTART = ("state_dir", "http", "listen", "key_file")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _ConfigUpdater:
    """Applies a config to the daemon and, for a scorer, to the server for its remote readers."""

    daemon: Daemon
    transport_server: TransportServer | None
    initial_config: ServedConfig
    read_config: Callable[[], ServedConfig]

    def apply_config(self, config: ServedConfig, camera_specs: Mapping[str, CameraSpec]) -> None:
        """Apply all of `config`, or raise and change nothing."""
        # Every step that can fail precedes `Daemon.apply_config`, which is atomic.
        permissions = build_reader_permissions(config, camera_specs) if isinstance(config, ScorerConfig) else {}
        self.daemon.apply_config(config, camera_specs)
        if self.transport_server:
            self.transport_server.set_permissions(permissions)

    def reload_config(self) -> str:
        """Read and apply the config. Return a note on the changed settings that need a restart, if any."""
        try:
            config = self.read_config()
            self.apply_config(config, build_camera_specs(config))
        except Exception as error:
            self.daemon.set_reload_result(False)
            if isinstance(error, UserError | DetectorError):
                raise
            # The message of an unexpected exception may quote a secret from the config.
            cause = str(error) if isinstance(error, OSError | sqlite3.Error) else type(error).__name__
            raise UserError(f"Cannot reload ({cause}).") from error
        self.daemon.set_reload_result(True)
        changed_settings = [
            f"`{name}`"
            for name in _SETTINGS_THAT_NEED_RESTART
            if getattr(config, name, None) != getattr(self.initial_config, name, None)
        ]
        return f"A new {' or '.join(changed_settings)} setting needs a restart." if changed_settings else ""


def serve_daemon(
    config: ServedConfig,
    camera_specs: Mapping[str, CameraSpec],
    listener: socket.socket,
    read_config: Callable[[], ServedConfig],
    should_stop: Callable[[DaemonStatus], bool] = lambda _: False,
) -> None:
    """Run the daemon until SIGTERM or SIGINT, or until `should_stop` returns True.

    Args:
        config: The initial config.
        camera_specs: The resolved cameras of `config`.
        listener: The bound socket for the HTTP server.
        read_config: Returns the new config after a SIGHUP.
        should_stop: Called with the daemon's status before each iteration.

    Raises:
        UserError: The daemon cannot start.
    """
    service_loop = ServiceLoop()
    with ExitStack() as exit_stack:
        transport_server = None
        if isinstance(config, ScorerConfig):
            transport_server = exit_stack.enter_context(closing(_create_transport_server(config)))
        try:
            daemon = create_daemon(config.state_dir, _print_alert, exit_stack, transport_server)
            secret = None if config.http.access_secrets else load_or_create_secret(config.state_dir)
            updater = _ConfigUpdater(daemon, transport_server, config, read_config)
            updater.apply_config(config, camera_specs)
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"Cannot start ({error}). Check the free disk space, and {config.state_dir}.") from None
        app = create_app(daemon.commands, daemon.alert_queries, daemon.media_store, config.http, secret)
        exit_stack.enter_context(run_server(app, listener))
        if transport_server and isinstance(config, ScorerConfig):
            public_key = config.key_file.public_key
            logger.info(f"Accepting readers at {transport_server.endpoint}. Their `scorer_key` is {public_key}")
        _announce_dashboard(config, get_listener_url(listener), secret, exit_stack)
        service_loop.run_until_stopped(
            daemon.run_iteration, updater.reload_config, lambda: should_stop(daemon.get_status())
        )


def _create_transport_server(config: ScorerConfig) -> TransportServer:
    host, port = config.listen
    try:
        ip_address = host if ":" in host else socket.gethostbyname(host)
        return TransportServer(format_tcp_endpoint(ip_address, port), config.key_file)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UserError(f"Cannot accept readers at {host}:{port} ({cause}). Choose another `listen`.") from None


def _print_alert(alert: Alert) -> None:
    """Print `alert` as text on a terminal, and as a JSON line otherwise. A write error does not stop the daemon."""
    if sys.stdout.isatty():
        local_time = (alert.end_utc or alert.start_utc).astimezone()
        event_label = "ended" if alert.end_utc else "ALERT"
        line = escape_control_characters(f"{local_time:%H:%M:%S}  {event_label}  {alert.source}: {alert.reason}")
    else:
        line = msgspec.json.encode(alert).decode()
    with suppress(OSError):
        sys.stdout.buffer.write(f"{line}\n".encode())
        sys.stdout.buffer.flush()


def _announce_dashboard(config: ServedConfig, server_url: str, secret: Secret | None, exit_stack: ExitStack) -> None:
    """Store the dashboard link, and tell the user how to open it. Only a terminal is shown the secret."""
    dashboard_link = format_link(config.http.external_url or server_url, secret)
    _store_link(config.state_dir / LINK_FILENAME, dashboard_link, exit_stack)
    if not secret:
        logger.info(f"Listening on {server_url} - open it in a browser for the dashboard.")
    elif sys.stderr.isatty():  # The secret bypasses `logger`, so that no handler can store it.
        print_error(f"Listening on {server_url} - sign in to the dashboard: {dashboard_link}")
    else:
        command = format_dashboard_command(config.state_dir)
        logger.info(f"Listening on {server_url} - for the dashboard's sign-in link, run: {command}")


def _store_link(path: Path, dashboard_link: str, exit_stack: ExitStack) -> None:
    """Keep `dashboard_link` in `path` until `exit_stack` closes. A full disk does not stop the daemon."""

    def delete_link() -> None:
        with suppress(OSError):
            path.unlink()

    delete_link()
    exit_stack.callback(delete_link)
    try:
        write_private_file(path, dashboard_link)
    except OSError as error:
        logger.warning(f"Cannot write {path} ({error.strerror}). `slda-monitor dashboard` will fail until a restart.")
