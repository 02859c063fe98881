"""Runs the cameras' fit processes in the background, one at a time."""

import logging
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from monitor.common.clock import Now
from monitor.common.processes import start_module
from monitor.learning.learner import RETRY_DELAY_S, Learner

FIT_TIMEOUT_S = 3600.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _RunningFit:
    learner: Learner
    process: subprocess.Popen[bytes]
    start_monotonic_s: float


class FitScheduler:
    """Starts a fit process for the first camera that is due for one, and supervises it."""

    def __init__(self, state_directory: Path) -> None:
        self._state_directory = state_directory
        self._running_fit: _RunningFit | None = None

    def poll_fits(self, learners: Mapping[str, Learner], now: Now) -> None:
        """Check the running fit, or start one if none is running.

        Args:
            learners: The learner of each camera that learns, by camera name. The fit of any other learner is killed.
            now: The current time.
        """
        if self._running_fit:
            self._check_running_fit(self._running_fit, learners, now)
            return
        for camera_name, learner in learners.items():
            if learner.try_start_fit(now.unix_time_s):
                self._start_process(camera_name, learner, now)
                return

    def cancel_fit(self, learner: Learner) -> None:
        """Kill the running fit if it belongs to `learner`."""
        if self._running_fit and self._running_fit.learner is learner:
            self.close()

    def close(self) -> None:
        """Kill and reap the running fit, if any."""
        if self._running_fit:
            process = self._running_fit.process
            process.kill()
            process.communicate()
        self._running_fit = None

    def _check_running_fit(self, fit: _RunningFit, learners: Mapping[str, Learner], now: Now) -> None:
        exit_code = fit.process.poll()
        if exit_code == 0:
            fit.learner.handle_fit_success()
        has_timed_out = now.monotonic_s - fit.start_monotonic_s >= FIT_TIMEOUT_S
        if exit_code is not None or has_timed_out or fit.learner not in learners.values():
            self.close()

    def _start_process(self, camera_name: str, learner: Learner, now: Now) -> None:
        arguments = (str(self._state_directory), camera_name, str(now.unix_time_s))
        try:
            process = start_module("monitor.learning.fit_process", *arguments)
        except OSError as error:
            logger.warning(f"{camera_name}: cannot start the fit process ({error}). Retrying in {RETRY_DELAY_S:g} s.")
            return
        self._running_fit = _RunningFit(learner, process, now.monotonic_s)
