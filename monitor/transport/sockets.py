"""ZeroMQ socket setup that the client and the server share."""

import resource
from collections.abc import Iterator
from contextlib import suppress

import zmq
from zmq.utils.monitor import parse_monitor_message

from monitor.config.urls import is_loopback
from monitor.transport import protocol

_HIGH_WATER_MARK = 4 * protocol.SEND_WINDOW_SIZE
_DESIRED_OPEN_FILE_LIMIT = 1 << 16

type Socket = zmq.Socket[bytes]
type Context = zmq.Context[Socket]


def format_tcp_endpoint(host: str, port: int) -> str:
    """Return the ZeroMQ endpoint for `host` and `port`. Port 0 selects any free port."""
    if ":" in host:
        host = f"[{host}]"
    return f"tcp://{host}:{port or '*'}"


def create_socket(context: Context, socket_type: int, endpoint: str, is_encrypted: bool) -> Socket:
    """Create a socket with the protocol's limits. The caller binds or connects it to `endpoint`.

    Raises:
        ValueError: `is_encrypted` is False, and `endpoint` is neither a Unix socket nor on loopback.
    """
    host = endpoint.removeprefix("tcp://").rpartition(":")[0].strip("[]")
    if not (is_encrypted or endpoint.startswith("ipc://") or is_loopback(host)):
        raise ValueError(f"The endpoint {endpoint} is not on loopback, so it requires keys.")
    socket = context.socket(socket_type)
    socket.linger = 0
    socket.hwm = _HIGH_WATER_MARK
    socket.maxmsgsize = protocol.MAX_ZMQ_FRAME_BYTES
    socket.ipv6 = ":" in host
    socket.handshake_ivl = int(protocol.HEARTBEAT_TIMEOUT_S * 1000)
    return socket


def raise_open_file_limit() -> None:
    """Raise this process's soft limit on file descriptors. Each connection uses one, and the default is 1,024."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    # A negative limit is RLIM_INFINITY.
    desired_limit = _DESIRED_OPEN_FILE_LIMIT if hard_limit < 0 else min(hard_limit, _DESIRED_OPEN_FILE_LIMIT)
    if 0 <= soft_limit < desired_limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (desired_limit, hard_limit))


class SocketMonitor:
    """Receives the connection events of a socket. Close it before that socket.

    Args:
        monitored_socket: The socket to monitor.
        event_mask: The `zmq.EVENT_*` flags to receive.
        name: A name that is unique in the socket's context.

    Attributes:
        event_socket: Readable when an event is pending.
    """

    def __init__(self, monitored_socket: Socket, event_mask: int, name: str) -> None:
        self._monitored_socket = monitored_socket
        self.event_socket: Socket = monitored_socket.context.socket(zmq.PAIR)
        self.event_socket.rcvhwm = 0  # A full queue would block ZeroMQ's I/O thread, and with it every connection.
        monitored_socket.monitor(f"inproc://{name}", event_mask)
        self.event_socket.connect(f"inproc://{name}")

    def receive_events(self) -> Iterator[int]:
        """Yield the `zmq.EVENT_*` value of each pending event, without blocking."""
        with suppress(zmq.Again):
            while True:
                yield parse_monitor_message(self.event_socket.recv_multipart(zmq.DONTWAIT))["event"]

    def close(self) -> None:
        """Stop monitoring."""
        self._monitored_socket.disable_monitor()
        self.event_socket.close(linger=0)
