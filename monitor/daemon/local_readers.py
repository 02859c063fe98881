"""The reader processes that a standalone daemon runs on its own machine, and their Unix socket."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress

from monitor.reader.spec import ReaderSpec, ScorerAddress
from monitor.reader.supervisor_client import SupervisorClient
from monitor.transport.server import TransportServer
from monitor.transport.socket_directory import reserve_socket_path

STALL_TIMEOUT_S = 45.0
"""Without any message for this long, the readers are stalled. The supervisor replaces hung readers sooner."""

logger = logging.getLogger(__name__)


class LocalReaders:
    """Starts the transport server and the readers' supervisor, and keeps them connected.

    Args:
        exit_stack: Closing it stops the readers and deletes the socket.

    Attributes:
        transport_server: The server to which the readers connect.
    """

    def __init__(self, exit_stack: ExitStack) -> None:
        self._socket_resources = exit_stack.enter_context(ExitStack())
        self._socket_path = self._socket_resources.enter_context(reserve_socket_path())
        self.transport_server = exit_stack.enter_context(closing(TransportServer(f"ipc://{self._socket_path}")))
        self._supervisor = SupervisorClient(ScorerAddress(self.transport_server.endpoint))
        exit_stack.callback(self._supervisor.close)
        self._reader_specs: dict[str, ReaderSpec] = {}

    def set_readers(self, reader_specs: Mapping[str, ReaderSpec]) -> None:
        """Run exactly the readers in `reader_specs`, by camera name. Unchanged readers continue."""
        self._reader_specs = dict(reader_specs)
        self._supervisor.set_readers(self._reader_specs)

    def repair_failures(self) -> None:
        """Replace the socket if it has been deleted, and restart the supervisor if it has exited."""
        if not self._socket_path.exists():
            with suppress(OSError):  # `get_problem` reports the failure, and the next call retries.
                self._replace_socket()
        self._supervisor.restart_if_exited()

    def get_problem(self, silence_s: float) -> str | None:
        """Return why the readers do not work, or None. `silence_s` is the time since the last message of any."""
        if not self._socket_path.exists():
            return "the readers' socket is missing"
        if self._reader_specs and silence_s > STALL_TIMEOUT_S:
            return "no reader is sending messages"
        return None

    def _replace_socket(self) -> None:
        """Move the readers to a new socket, after a cleaner of temporary files has deleted theirs."""
        self._socket_resources.close()
        new_socket_path = self._socket_resources.enter_context(reserve_socket_path())
        self.transport_server.bind(f"ipc://{new_socket_path}")
        logger.warning(f"The readers' socket {self._socket_path} was deleted. They now use {new_socket_path}.")
        self._socket_path = new_socket_path
        self._supervisor.set_readers(self._reader_specs, ScorerAddress(self.transport_server.endpoint))
