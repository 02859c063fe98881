"""Passes calls from other threads to the main loop."""

import queue
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

MAX_PENDING_COMMANDS = 16
DEFAULT_TIMEOUT_S = 20.0


class QueueBusyError(Exception):
    """The command has not run, and will not run."""


class CommandQueue:
    """Runs callables from other threads on the main loop, which owns all camera state."""

    def __init__(self) -> None:
        self._pending_commands: queue.Queue[tuple[Callable[[], Any], Future[Any]]] = queue.Queue(MAX_PENDING_COMMANDS)

    @property
    def has_pending_commands(self) -> bool:
        """Whether a command is waiting to run."""
        return not self._pending_commands.empty()

    def submit_and_wait[T](self, command: Callable[[], T], timeout_s: float = DEFAULT_TIMEOUT_S) -> T:
        """Enqueue `command`, block until the main loop has run it, and return its result or raise its exception.

        Raises:
            QueueBusyError: The queue is full, or `command` did not start within `timeout_s`. It will not run.
        """
        future: Future[T] = Future()
        try:
            self._pending_commands.put_nowait((command, future))
            return future.result(timeout_s)
        except queue.Full, TimeoutError:
            if future.cancel():
                queue_size = self._pending_commands.qsize()
                raise QueueBusyError(f"Command not started: {queue_size=}, {timeout_s=}.") from None
            return future.result()  # The command has started and cannot be cancelled.

    def run_next_command(self) -> None:
        """Run at most one command, so that frames are scored between commands. Only the main loop may call this."""
        if not self.has_pending_commands:
            return
        command, future = self._pending_commands.get_nowait()
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(command())
        except Exception as error:
            future.set_exception(error)
