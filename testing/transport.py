"""A transport server and its clients on loopback, and valid messages to send through them."""

import socket
import threading
import time
from contextlib import ExitStack, closing, suppress

import numpy as np
import zmq

from monitor.common.msgpack import encode_record
from monitor.config.curve_keys import ReaderKeys, generate_secret_key
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.transport.authentication import ReaderPermissions
from monitor.transport.client import TransportClient
from monitor.transport.messages import FrameResult
from monitor.transport.protocol import FEATURES_SIGNATURE, PROTOCOL_ID, Hello
from monitor.transport.server import TransportServer
from testing.polling import wait_until

SCORER_KEY = generate_secret_key()
NORTH_KEY = generate_secret_key()
SOUTH_KEY = generate_secret_key()
PERMISSIONS = {
    NORTH_KEY.public_key: ReaderPermissions("north", {"gate": "yolox"}),
    SOUTH_KEY.public_key: ReaderPermissions("south", {"yard": "yolox"}),
}


def make_row_bytes(time_s=1.0, row_count=2, **columns):
    """Return `row_count` encoded measurement rows, which are valid except for any values in `columns`."""
    rows = np.zeros(row_count, MEASUREMENT_DTYPE)
    defaults = {"time_s": time_s, "track": range(row_count), "box": (0, 0, 1, 1), "upright": 0.1, "velocity": np.nan}
    for column, value in (defaults | columns).items():
        rows[column] = value
    return rows.tobytes()


def make_frame_result(time_s=1.0, row_count=2, **columns):
    """Return a frame result with the rows of `make_row_bytes`."""
    return FrameResult(1, time_s, 0, row_bytes=make_row_bytes(time_s, row_count, **columns))


def encode_first_message(payload, buffered_duration_s=0):
    """Return `payload` encoded as a `SequencedMessage` with sequence number 1, without validating it."""
    return encode_record((1, 0, buffered_duration_s, payload))


class TransportHarness(ExitStack):
    """An encrypted server for the cameras `gate` and `yard`, and its clients. `poll_until` drives all of them.

    Attributes:
        server: The current server.
        received_messages: Everything that any server has returned.
        received_requests: The camera name and the request, for everything that any client has returned.
    """

    def __init__(self):
        super().__init__()
        self.received_messages = []
        self.received_requests = []
        self._clients = []
        self.start_server("tcp://127.0.0.1:*")
        self.callback(lambda: self.server.close())

    def start_server(self, endpoint):
        """Replace `server` with a new one that listens on `endpoint`."""
        self.server = TransportServer(endpoint, SCORER_KEY)
        self.server.set_cameras(["gate", "yard"])
        self.server.set_permissions(PERMISSIONS)

    def connect_client(
        self, camera_name="gate", key=NORTH_KEY, scorer_key=SCORER_KEY, detector_name="yolox", endpoint=None, **options
    ):
        """Return a new client, after it has been accepted or has failed."""
        keys = ReaderKeys(key, scorer_key.public_key)
        client = TransportClient(endpoint or self.server.endpoint, camera_name, detector_name, keys, **options)
        self._clients.append(self.enter_context(closing(client)))
        self.poll_until(lambda: client.is_connected or client.error_message)
        return client

    def connect_raw_socket(self):
        """Return a ZeroMQ socket that the server has accepted as a new reader of `gate`, to send any bytes with."""
        raw_socket = self.enter_context(zmq.Context.instance().socket(zmq.DEALER))
        raw_socket.linger = 0
        raw_socket.curve_serverkey = SCORER_KEY.public_key.data
        raw_socket.curve_secretkey = NORTH_KEY.data
        raw_socket.curve_publickey = NORTH_KEY.public_key.data
        raw_socket.connect(self.server.endpoint)
        instance_id = time.monotonic_ns() % 10**9
        hello = Hello("gate", "yolox", FEATURES_SIGNATURE, instance_id, 0, 0)
        raw_socket.send(PROTOCOL_ID + b"\n" + encode_record(hello))
        self.poll_until(lambda: raw_socket.poll(0))
        return raw_socket

    def poll_until(self, condition):
        """Poll the server and all clients until `condition()` is true, and return its result."""

        def poll_once():
            self.received_messages += self.server.receive_messages(0.005, 1000)
            for client in self._clients:
                request = client.receive_request()
                if request is not None:
                    self.received_requests.append((client.camera_name, request))
            return condition()

        return wait_until(poll_once, timeout_s=30, interval_s=0)

    def get_frame_times_s(self, camera_name="gate"):
        """Return the `time_s` of each message received from `camera_name`."""
        return [message.payload.time_s for message in self.received_messages if message.camera_name == camera_name]

    def get_drop_counts(self):
        """Return the server's non-zero drop counts, except that of disconnections."""
        drop_counts = self.server.drop_counts
        return {reason: count for reason, count in drop_counts.items() if count and reason != "disconnected"}


class LossyProxy(ExitStack):
    """A TCP proxy on loopback that can silently discard one direction of its current connection.

    Args:
        server_endpoint: A TCP endpoint on loopback.

    Attributes:
        endpoint: The endpoint for clients.
        captured_bytes: All traffic so far, in both directions.
    """

    def __init__(self, server_endpoint):
        super().__init__()
        self.captured_bytes = b""
        self._sockets_by_sender = {}
        self._discarded_sockets = set()
        listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.endpoint = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        server_port = int(server_endpoint.rpartition(":")[2])
        threading.Thread(target=self._accept_connections, args=(listener, server_port), daemon=True).start()

    def discard_traffic_from(self, sender):
        """Discard all that `sender`, which is "client" or "server", sends on the current connection from now on."""
        self._discarded_sockets.add(self._sockets_by_sender[sender])

    def _accept_connections(self, listener, server_port):
        with suppress(OSError):
            while True:
                client_socket = self.enter_context(listener.accept()[0])
                server_socket = self.enter_context(socket.create_connection(("127.0.0.1", server_port)))
                self._sockets_by_sender = {"client": client_socket, "server": server_socket}
                for socket_pair in ((client_socket, server_socket), (server_socket, client_socket)):
                    threading.Thread(target=self._forward_traffic, args=socket_pair, daemon=True).start()

    def _forward_traffic(self, source_socket, target_socket):
        with suppress(OSError):
            while data := source_socket.recv(1 << 16):
                self.captured_bytes += data
                if source_socket not in self._discarded_sockets:
                    target_socket.sendall(data)
