"""The main loop of a long-running command, with its logging, signal handling and systemd notifications."""

import logging
import signal
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from detectors.errors import DetectorError
from monitor.cli.output import print_error
from monitor.common.errors import UserError, format_unexpected_error
from monitor.common.systemd import notify_systemd

logger = logging.getLogger(__name__)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A log file on a full disk must not stop alerts.
            print_error(record.getMessage())


class ServiceLoop:
    """Runs a function repeatedly until SIGTERM or SIGINT, and reloads the config on SIGHUP.

    The constructor installs the log handler and the signal handlers, so a signal during startup is not lost.
    """

    def __init__(self) -> None:
        package_logger = logging.getLogger("monitor")
        package_logger.addHandler(_StderrHandler())
        package_logger.setLevel(logging.INFO)
        self._is_stop_requested = False
        self._is_reload_requested = False
        signal.signal(signal.SIGTERM, self._request_stop)
        signal.signal(signal.SIGINT, self._request_stop)
        signal.signal(signal.SIGHUP, self._request_reload)

    def run_until_stopped(
        self,
        run_iteration: Callable[[], None],
        reload_config: Callable[[], str],
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Run the loop.

        Args:
            run_iteration: Does a short unit of work. Signals take effect between calls.
            reload_config: Applies a new config, and returns a note for the log or an empty string. If it raises, it
                must leave the previous config active.
            should_stop: Returns True to end the loop without a signal.
        """
        notify_systemd("READY=1")
        while not (self._is_stop_requested or should_stop()):
            run_iteration()
            if self._is_reload_requested:
                self._is_reload_requested = False
                notify_systemd("RELOADING=1")
                _reload_and_log(reload_config)
                notify_systemd("READY=1")
        notify_systemd("STOPPING=1")

    def _request_stop(self, *_: object) -> None:
        self._is_stop_requested = True

    def _request_reload(self, *_: object) -> None:
        self._is_reload_requested = True


def _reload_and_log(reload_config: Callable[[], str]) -> None:
    try:
        note = reload_config()
    except (UserError, DetectorError) as error:
        logger.error(f"{error} The old config stays in force.")
    except Exception as error:
        logger.error(f"Reload failed ({_describe_failure(error)}). The old config stays in force.")
    else:
        logger.info(f"Reloaded. {note}".rstrip())


def _describe_failure(error: Exception) -> str:
    """Describe `error` without any text that could contain a secret from the config."""
    if isinstance(error, OSError):
        return error.strerror or type(error).__name__
    return str(error) if isinstance(error, sqlite3.Error) else format_unexpected_error(error)
