"""Access control for readers: authentication by CURVE key (ZAP, ZeroMQ RFC 27), then authorization of the hello."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import zmq

from monitor.config.curve_keys import PublicKey, SecretKey
from monitor.transport.protocol import FEATURES_SIGNATURE, Hello
from monitor.transport.sockets import Socket, SocketMonitor

_ZAP_ENDPOINT = "inproc://zeromq.zap.01"
_ZAP_SUCCESS = b"200"
_ZAP_FAILURE = b"400"
_MAX_QUOTED_VERSION_LENGTH = 8


@dataclass(frozen=True)
class ReaderPermissions:
    """What the holder of one key may send.

    Attributes:
        reader_name: The key's name under `readers` in the scorer's config.
        detector_by_camera: The only cameras that the reader may serve, and the detector that each must use.
    """

    reader_name: str
    detector_by_camera: Mapping[str, str]


class ConnectionFailure(NamedTuple):
    """A connection that was refused or lost.

    Attributes:
        drop_reason: The label under which it is counted.
        message: The cause and the next step. It is empty if there is nothing to report.
    """

    drop_reason: str
    message: str


class ZapAuthenticator:
    """Enables CURVE encryption on a server socket, and admits only the clients whose public keys have permissions.

    Args:
        server_socket: The socket to protect. It must not be bound yet.
        secret_key: The server's key.

    Attributes:
        pollable_sockets: Call `process_pending_events` when one of these is readable.
    """

    def __init__(self, server_socket: Socket, secret_key: SecretKey) -> None:
        self._permissions_by_user_id: dict[str, ReaderPermissions] = {}
        self._zap_socket: Socket = server_socket.context.socket(zmq.REP)
        self._zap_socket.bind(_ZAP_ENDPOINT)
        event_mask = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_DISCONNECTED
        self._monitor = SocketMonitor(server_socket, event_mask, "events")
        self.pollable_sockets = (self._zap_socket, self._monitor.event_socket)
        server_socket.curve_secretkey = secret_key.data
        server_socket.curve_server = True

    def set_permissions(self, permissions_by_key: Mapping[PublicKey, ReaderPermissions]) -> None:
        """Replace the set of authorized keys."""
        self._permissions_by_user_id = {repr(key): permissions for key, permissions in permissions_by_key.items()}

    def get_permissions(self, user_id: str) -> ReaderPermissions | None:
        """Return the permissions of a ZAP user id, which is a public key in text form, or None if it has none."""
        return self._permissions_by_user_id.get(user_id)

    def process_pending_events(self) -> list[ConnectionFailure]:
        """Answer all pending authentication requests, and return the failures since the previous call."""
        failures = self._answer_zap_requests()
        for event in self._monitor.receive_events():
            if event == zmq.EVENT_DISCONNECTED:
                failures.append(ConnectionFailure("disconnected", ""))
            else:
                message = "A handshake failed. Check that each reader's `scorer_key` is this scorer's public key."
                failures.append(ConnectionFailure("handshake", message))
        return failures

    def close(self) -> None:
        """Stop monitoring the server socket. Call this before closing that socket."""
        self._monitor.close()

    def _answer_zap_requests(self) -> list[ConnectionFailure]:
        failures = []
        with suppress(zmq.Again):
            while True:
                request_frames = self._zap_socket.recv_multipart(zmq.DONTWAIT)
                version, request_id, _domain, address, _routing_id, _mechanism, key_bytes = request_frames
                user_id = repr(PublicKey(key_bytes))
                status_code = _ZAP_SUCCESS
                if user_id not in self._permissions_by_user_id:
                    status_code = _ZAP_FAILURE
                    message = f"Refused a reader at {address.decode()}. Its key {user_id} is not under `readers`."
                    failures.append(ConnectionFailure("unknown_key", message))
                self._zap_socket.send_multipart([version, request_id, status_code, b"", user_id.encode(), b""])
        return failures


def validate_hello(
    hello: Hello, camera_names: Collection[str], permissions: ReaderPermissions | None
) -> ConnectionFailure | None:
    """Return the reason to refuse `hello`, or None to accept it.

    The result does not reveal whether another reader's camera exists.

    Args:
        hello: The client's hello.
        camera_names: All configured cameras.
        permissions: Those of the client's key. None for a server without authentication.
    """
    if hello.features_signature != FEATURES_SIGNATURE:
        reader_version = hello.features_signature.partition(" ")[0][:_MAX_QUOTED_VERSION_LENGTH]
        scorer_version = FEATURES_SIGNATURE.partition(" ")[0]
        return ConnectionFailure(
            "other_version",
            f"The reader's feature format ({reader_version}) differs from the scorer's ({scorer_version}). "
            "Install the same version on both machines.",
        )
    camera_name = hello.camera_name
    if camera_name not in camera_names or (permissions and camera_name not in permissions.detector_by_camera):
        reader_clause = f" with `reader: {permissions.reader_name}`" if permissions else ""
        return ConnectionFailure("unknown_camera", f"The scorer's config has no camera {camera_name}{reader_clause}.")
    if permissions and hello.detector_name != permissions.detector_by_camera[camera_name]:
        return ConnectionFailure(
            "other_detector",
            f"The reader of {camera_name} has `detector: {hello.detector_name}`, but the scorer's model or config "
            f"has {permissions.detector_by_camera[camera_name]}. Use the same detector on both machines.",
        )
    return None
