"""Start, configure and restart the supervisor process from the daemon."""

import logging
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from monitor.common.processes import start_module
from monitor.reader.spec import ReaderAssignment, ReaderSpec, ScorerAddress

SUPERVISOR_MODULE = "monitor.reader.supervisor"
START_RETRY_DELAY_S = 5.0
_STOP_TIMEOUT_S = 1.0

logger = logging.getLogger(__name__)


class SupervisorClient:
    """Owns the supervisor process, which starts on construction.

    Assignments contain passwords and keys, so they are written to the supervisor's standard input, never to its
    command line. The supervisor exits when that pipe closes.

    Args:
        scorer_address: The scorer that the readers connect to.
    """

    def __init__(self, scorer_address: ScorerAddress) -> None:
        self._assignment = ReaderAssignment(scorer_address, {})
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start_time_s = 0.0
        self._start_supervisor()

    def set_readers(self, reader_specs: Mapping[str, ReaderSpec], scorer_address: ScorerAddress | None = None) -> None:
        """Run exactly one reader for each entry of `reader_specs`. Readers whose arguments are unchanged keep running.

        Args:
            reader_specs: The arguments of each reader, by camera name.
            scorer_address: A new address, which restarts all readers. None keeps the current one.
        """
        self._assignment = ReaderAssignment(scorer_address or self._assignment.scorer_address, dict(reader_specs))
        self._send_assignment()

    def restart_if_exited(self) -> None:
        """Restart the supervisor if it has exited or could not be started. Call this periodically."""
        if self._process is not None and self._process.poll() is not None:
            logger.warning(f"The reader supervisor exited with status {self._process.returncode}. Restarting it.")
            self.close()
        if self._process is None and time.monotonic() >= self._next_start_time_s:
            self._start_supervisor()
            self._send_assignment()

    def close(self) -> None:
        """Stop the supervisor and its readers, and kill those that do not exit in time."""
        if self._process is None:
            return
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_STOP_TIMEOUT_S)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process = None

    def _start_supervisor(self) -> None:
        try:
            self._process = start_module(SUPERVISOR_MODULE)
        except OSError as error:
            logger.error(f"Cannot start the reader supervisor ({error}). Retrying in {START_RETRY_DELAY_S:.0f} s.")
            self._next_start_time_s = time.monotonic() + START_RETRY_DELAY_S

    def _send_assignment(self) -> None:
        if self._process is None:
            return
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `restart_if_exited` sends the assignment to the next supervisor.
            self._process.stdin.write(msgspec.json.encode(self._assignment) + b"\n")
            self._process.stdin.flush()
