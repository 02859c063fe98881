"""The supervisor process. It forks a reader for each camera, and restarts any reader that exits or stalls.

The supervisor imports the libraries and loads the detector before it forks, so the readers share that memory. It has no
thread or socket that a fork could break. A reader holds no persistent state, so it is stopped with SIGKILL.

Each line of standard input is a `ReaderAssignment` in JSON. The supervisor exits at the end of its input.
"""

import gc
import logging
import mmap
import os
import select
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NoReturn

import msgspec
import numpy as np

from detectors.base import Detector
from detectors.errors import DetectorError
from detectors.factory import create_detector
from monitor.common.backoff import ExponentialBackoff
from monitor.common.errors import format_unexpected_error
from monitor.reader.camera_reader import CameraReader
from monitor.reader.spec import ReaderAssignment, ReaderSpec, ScorerAddress
from monitor.transport.client import TransportClient

STALL_TIMEOUT_S = 15.0
INITIAL_RESTART_DELAY_S = 0.1
MAX_RESTART_DELAY_S = 8.0
STABLE_UPTIME_S = 60.0
"""A reader that ran for longer than this is restarted with the initial delay."""
POLL_INTERVAL_S = 0.2

_STDIN_DESCRIPTOR = 0
_STDIN_READ_BYTES = 1 << 20

logger = logging.getLogger("monitor")  # `__name__` is "__main__" in this process.


class ReaderProcess:
    """Keeps one camera's reader process running. The first call of `poll_process` starts it.

    Args:
        camera_name: The camera's name in the config.
        spec: The reader's arguments.
        scorer_address: The scorer that the reader connects to.
        stall_timeout_s: The reader is killed if it completes no step for this long.

    Attributes:
        pid: The process id, or None while the reader is not running.
    """

    def __init__(
        self,
        camera_name: str,
        spec: ReaderSpec,
        scorer_address: ScorerAddress,
        stall_timeout_s: float = STALL_TIMEOUT_S,
    ) -> None:
        self.spec = spec
        self.scorer_address = scorer_address
        self.pid: int | None = None
        self._camera_name = camera_name
        self._stall_timeout_s = stall_timeout_s
        # One integer in shared memory. The forked reader increments it, and the supervisor reads it.
        self._shared_step_count = np.frombuffer(mmap.mmap(-1, np.dtype(np.int64).itemsize), np.int64)
        self._last_step_count = 0
        self._last_progress_time_s = 0.0
        self._start_time_s = 0.0
        self._next_start_time_s = 0.0
        self._backoff = ExponentialBackoff(INITIAL_RESTART_DELAY_S, MAX_RESTART_DELAY_S)

    def poll_process(self) -> None:
        """Start the reader if that is due, or schedule a restart if it has exited or stalled."""
        now_s = time.monotonic()
        if self.pid is None:
            if now_s >= self._next_start_time_s:
                self._start_process(now_s)
            return
        exited_pid, wait_status = os.waitpid(self.pid, os.WNOHANG)
        step_count = int(self._shared_step_count[0])
        if exited_pid:
            self.pid = None
            self._schedule_restart(now_s, f"exited with status {os.waitstatus_to_exitcode(wait_status)}")
        elif step_count != self._last_step_count:
            self._last_step_count = step_count
            self._last_progress_time_s = now_s
        elif now_s - self._last_progress_time_s > self._stall_timeout_s:
            self.kill_process()
            self._schedule_restart(now_s, f"made no progress for {self._stall_timeout_s:.0f} s")

    def kill_process(self) -> None:
        """Kill the reader if it is running, and wait for it to exit."""
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        self.pid = None

    def _schedule_restart(self, now_s: float, cause: str) -> None:
        logger.warning(f"{self._camera_name}: The reader {cause}. Restarting it.")
        if now_s - self._start_time_s > STABLE_UPTIME_S:
            self._backoff.reset_delay()
        else:
            self._backoff.increase_delay()
        self._next_start_time_s = self._start_time_s + self._backoff.delay_s

    def _start_process(self, now_s: float) -> None:
        self._start_time_s = now_s
        supervisor_pid = os.getpid()
        try:
            detector = _load_detector(self.spec.detector_name, self.spec.weights_path)
            gc.freeze()  # A garbage collection in the child would write to every shared page, and so copy it.
            self.pid = os.fork()
        except (DetectorError, OSError) as error:
            self._schedule_restart(now_s, f"could not start ({error})")
            return
        if self.pid == 0:
            self._run_reader(detector, supervisor_pid)
        self._last_progress_time_s = time.monotonic()

    def _run_reader(self, detector: Detector, supervisor_pid: int) -> NoReturn:
        """Run in the forked child until the supervisor exits, or until any thread raises an exception."""
        threading.excepthook = lambda arguments: self._exit_with_error(arguments.exc_value)
        try:
            address = self.scorer_address
            client = TransportClient(address.endpoint, self._camera_name, self.spec.detector_name, address.keys)
            reader = CameraReader(self.spec.source, detector, client)
            while os.getppid() == supervisor_pid:
                reader.run_step()
                if not reader.is_stalled:
                    self._shared_step_count[0] += 1
        except BaseException as error:
            self._exit_with_error(error)
        os._exit(0)

    def _exit_with_error(self, error: BaseException | None) -> NoReturn:
        if error is not None:
            logger.warning(f"{self._camera_name}: {format_unexpected_error(error)}")
        os._exit(1)


@cache
def _load_detector(detector_name: str, weights_path: str | None) -> Detector:
    return create_detector(detector_name, Path(weights_path) if weights_path else None)


def _poll_assignments() -> Iterator[ReaderAssignment | None]:
    """Yield the latest assignment on standard input, or None after `POLL_INTERVAL_S`, until the input ends."""
    unparsed_input = b""
    while True:
        readable_descriptors, _, _ = select.select([_STDIN_DESCRIPTOR], [], [], POLL_INTERVAL_S)
        if readable_descriptors:
            data = os.read(_STDIN_DESCRIPTOR, _STDIN_READ_BYTES)
            if not data:
                return
            unparsed_input += data
        *lines, unparsed_input = unparsed_input.split(b"\n")
        yield msgspec.json.decode(lines[-1], type=ReaderAssignment) if lines else None


def _apply_assignment(assignment: ReaderAssignment, processes: dict[str, ReaderProcess]) -> None:
    """Update `processes`, which is keyed by camera name, to match `assignment`. Outdated readers are killed."""
    scorer_address, reader_specs = assignment
    for camera_name, process in list(processes.items()):
        if process.spec != reader_specs.get(camera_name) or process.scorer_address != scorer_address:
            processes.pop(camera_name).kill_process()
    for camera_name, spec in reader_specs.items():
        if camera_name not in processes:
            processes[camera_name] = ReaderProcess(camera_name, spec, scorer_address)


def _delete_unix_socket(endpoint: str) -> None:
    """Delete the socket of an `ipc://` endpoint and its directory, which a killed scorer leaves behind."""
    if endpoint.startswith("ipc://"):
        socket_path = Path(endpoint.removeprefix("ipc://"))
        with suppress(OSError):
            socket_path.unlink(missing_ok=True)
            socket_path.parent.rmdir()


def main() -> None:
    """Supervise the readers until standard input ends."""
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    processes: dict[str, ReaderProcess] = {}
    scorer_address = None
    for assignment in _poll_assignments():
        if assignment is not None:
            scorer_address = assignment.scorer_address
            _apply_assignment(assignment, processes)
        for process in processes.values():
            process.poll_process()
    for process in processes.values():
        process.kill_process()
    if scorer_address is not None:
        _delete_unix_socket(scorer_address.endpoint)


if __name__ == "__main__":
    main()
