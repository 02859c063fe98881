"""The scorer's side of the transport."""

import logging
import time
from collections.abc import Collection, Mapping

import msgspec
import zmq

from monitor.common.log_throttle import ThrottledLogger
from monitor.common.msgpack import decode_record, encode_record
from monitor.config.curve_keys import PublicKey, SecretKey
from monitor.transport import protocol
from monitor.transport.authentication import ConnectionFailure, ReaderPermissions, ZapAuthenticator, validate_hello
from monitor.transport.errors import InvalidMessageError, TransportError
from monitor.transport.messages import FrameResult, ReceivedMessage, ScorerRequest
from monitor.transport.protocol import MAX_MESSAGE_BYTES, PROTOCOL_ID, PROTOCOL_PREFIX, Ack, Hello, SequencedMessage
from monitor.transport.session import ReaderSession
from monitor.transport.sockets import create_socket, raise_open_file_limit
from monitor.transport.validation import find_invalid_messages

DROP_REASONS = (
    "lost",
    "malformed",
    "oversized",
    "failed",
    "other_version",
    "other_detector",
    "unknown_camera",
    "unknown_key",
    "second_reader",
    "handshake",
    "disconnected",
)
"""The released label values of the metric `slda_messages_dropped_total`."""

_LISTEN_BACKLOG = 4096
_ZMQ_HEARTBEAT_INTERVAL_MS = 30_000
_ZMQ_HEARTBEAT_TIMEOUT_MS = 60_000
_MAX_QUOTED_PROTOCOL_ID_BYTES = 40
_DONTWAIT = int(zmq.DONTWAIT)  # A plain int is faster than the enum member in the receive loop.

logger = logging.getLogger(__name__)


class TransportServer:
    """Receives the messages of all readers on one ROUTER socket, and sends them requests. It is not thread-safe.

    Args:
        endpoint: The ZeroMQ endpoint to listen on.
        secret_key: With a key, the server accepts only the readers given to `set_permissions`. Without one,
            `endpoint` must be a Unix socket or on loopback.

    Attributes:
        endpoint: The endpoint for new readers, with any wildcard port resolved.

    Raises:
        TransportError: `endpoint` could not be bound.
    """

    def __init__(self, endpoint: str, secret_key: SecretKey | None = None) -> None:
        raise_open_file_limit()
        self._drop_counts = dict.fromkeys(DROP_REASONS, 0)
        self._throttled_logger = ThrottledLogger(logger)
        self._camera_names: set[str] = set()
        self._sessions_by_camera: dict[str, ReaderSession] = {}
        self._sessions_by_routing_id: dict[bytes, ReaderSession] = {}
        self._sessions_awaiting_ack: dict[bytes, ReaderSession] = {}

        self._context = zmq.Context()
        self._socket = create_socket(self._context, zmq.ROUTER, endpoint, is_encrypted=secret_key is not None)
        self._socket.backlog = _LISTEN_BACKLOG
        self._socket.heartbeat_ivl = _ZMQ_HEARTBEAT_INTERVAL_MS
        self._socket.heartbeat_timeout = _ZMQ_HEARTBEAT_TIMEOUT_MS
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._authenticator: ZapAuthenticator | None = None
        if secret_key is not None:
            self._authenticator = ZapAuthenticator(self._socket, secret_key)
            for socket in self._authenticator.pollable_sockets:
                self._poller.register(socket, zmq.POLLIN)
        try:
            self.bind(endpoint)
        except TransportError:
            self.close()
            raise

    @property
    def drop_counts(self) -> dict[str, int]:
        """A copy of the number of dropped messages and connections, for each of `DROP_REASONS`."""
        return dict(self._drop_counts)

    def bind(self, endpoint: str) -> None:
        """Listen on `endpoint` in addition to the current endpoints, and make it the one for new readers.

        Raises:
            TransportError: `endpoint` could not be bound.
        """
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            cause = error.strerror.partition(" (")[0]  # PyZMQ appends the address in parentheses.
            raise TransportError(error.errno, cause) from error
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def set_cameras(self, camera_names: Collection[str]) -> None:
        """Accept only the readers of `camera_names`, and disconnect all others."""
        self._camera_names = set(camera_names)
        self._close_unauthorized_sessions()

    def set_permissions(self, permissions_by_key: Mapping[PublicKey, ReaderPermissions]) -> None:
        """Replace the readers' permissions, also for open connections. A server without a key ignores them.

        This method does not raise, so a config reload can call it after its other changes are committed.
        """
        if self._authenticator is not None:
            self._authenticator.set_permissions(permissions_by_key)
            self._close_unauthorized_sessions()

    def receive_messages(self, timeout_s: float, max_count: int) -> list[ReceivedMessage]:
        """Wait up to `timeout_s` for a first message, and return the valid ones of up to `max_count` pending messages.

        Calling this method confirms that the messages of the previous call have been processed. The `age_s` of each
        `FrameResult` includes its time in buffers and in transit.
        """
        self._send_due_acks()
        ready_sockets = self._poller.poll(max(0, int(timeout_s * 1000)))
        if not ready_sockets:
            return []
        if self._authenticator and any(socket is not self._socket for socket, _ in ready_sockets):
            for failure in self._authenticator.process_pending_events():
                self._record_drop(failure.drop_reason, failure.message)

        messages = []
        receive_frame = self._socket.recv
        for _ in range(max_count):
            try:
                routing_id = receive_frame(_DONTWAIT)
            except zmq.Again:
                break
            zmq_frame = receive_frame(_DONTWAIT, copy=False)
            last_frame = zmq_frame
            while last_frame.more:  # The protocol has one frame per message. Discard any others.
                last_frame = receive_frame(_DONTWAIT, copy=False)
            message = self._handle_zmq_frame(routing_id, zmq_frame)
            if message is not None:
                messages.append(message)
        return self._drop_invalid_measurements(messages)

    def send_request(self, camera_name: str, request: ScorerRequest) -> None:
        """Send `request` to the reader of `camera_name`, without blocking.

        The request is lost if the reader is not connected. Only recent media requests are resent on reconnection.
        """
        session = self._sessions_by_camera.get(camera_name)
        now_s = time.monotonic()
        if session is not None and not session.is_redundant_request(request, now_s):
            session.record_sent_request(request, now_s)
            self._send_bytes(session.routing_id, encode_record(request))

    def record_processing_failure(self) -> None:
        """Count a message that was received but caused an error in the scorer."""
        self._drop_counts["failed"] += 1

    def close(self) -> None:
        """Close all sockets, and discard any unsent data."""
        if self._authenticator is not None:
            self._authenticator.close()
        self._context.destroy(linger=0)

    def _send_bytes(self, routing_id: bytes, data: bytes) -> None:
        # A ROUTER socket neither blocks nor fails: it discards what it cannot deliver.
        self._socket.send(routing_id, zmq.SNDMORE)
        self._socket.send(data)

    def _send_due_acks(self) -> None:
        for routing_id, session in self._sessions_awaiting_ack.items():
            self._send_bytes(routing_id, encode_record(session.acknowledge_messages(time.monotonic())))
        self._sessions_awaiting_ack.clear()

    def _record_drop(self, drop_reason: str, log_message: str) -> None:
        self._drop_counts[drop_reason] += 1
        if log_message:
            self._throttled_logger.log_warning(log_message)

    def _record_invalid_message(self, drop_reason: str, session: ReaderSession | None) -> None:
        sender = f"{session.hello.camera_name}: The reader" if session else "A reader"
        self._record_drop(drop_reason, f"{sender} sends {drop_reason} messages, which are dropped.")

    def _handle_zmq_frame(self, routing_id: bytes, zmq_frame: zmq.Frame) -> ReceivedMessage | None:
        """Process a hello or a sequenced message. Return the message if it is new, complete and well formed."""
        session = self._sessions_by_routing_id.get(routing_id)
        size_bytes = len(zmq_frame)
        now_s = time.monotonic()
        try:
            if size_bytes > MAX_MESSAGE_BYTES:
                raise InvalidMessageError("oversized")
            if session is None:
                self._handle_hello(routing_id, zmq_frame, now_s)
                return None
            message = decode_record(zmq_frame.bytes, SequencedMessage)
            if message.sequence_number <= session.last_sequence_number:
                return None  # A retransmission.
            self._drop_counts["lost"] += message.sequence_number - session.last_sequence_number - 1
            if session.is_ack_due(message.sequence_number, size_bytes, now_s):
                self._sessions_awaiting_ack[routing_id] = session
            return session.accept_message(message, now_s)
        except InvalidMessageError as error:
            self._record_invalid_message(error.drop_reason, session)
        except msgspec.DecodeError:
            self._record_invalid_message("malformed", session)
        return None

    def _drop_invalid_measurements(self, messages: list[ReceivedMessage]) -> list[ReceivedMessage]:
        """Return `messages` without the frames that have an invalid row."""
        frame_indices = []
        frames = []
        for index, message in enumerate(messages):
            if isinstance(message.payload, FrameResult) and message.payload.row_bytes:
                frame_indices.append(index)
                frames.append(message.payload)
        if frames:
            for invalid_index in sorted(find_invalid_messages(frames), reverse=True):
                invalid_message = messages.pop(frame_indices[invalid_index])
                self._record_invalid_message("malformed", self._sessions_by_camera.get(invalid_message.camera_name))
        return messages

    def _handle_hello(self, routing_id: bytes, zmq_frame: zmq.Frame, now_s: float) -> None:
        """Process a message from a connection that has no session.

        Raises:
            msgspec.DecodeError: The message is neither a hello nor a sequenced message.
        """
        user_id = str(zmq_frame.get("User-Id")) if self._authenticator else ""
        protocol_id, _, encoded_hello = zmq_frame.bytes.partition(b"\n")
        if not protocol_id.startswith(PROTOCOL_PREFIX):
            # A valid message is ignored: it was in transit when its session was replaced or refused.
            decode_record(zmq_frame.bytes, SequencedMessage)
            return
        if protocol_id != PROTOCOL_ID:
            reader_protocol = protocol_id[:_MAX_QUOTED_PROTOCOL_ID_BYTES].decode(errors="replace")
            message = (
                f"The reader uses the protocol {reader_protocol}, but the scorer uses {PROTOCOL_ID.decode()}. "
                "Install the same version on both machines."
            )
            self._refuse_connection(routing_id, user_id, ConnectionFailure("other_version", message))
            return
        hello = decode_record(encoded_hello, Hello)
        failure = self._check_authorization(hello, user_id)
        if failure is not None:
            self._refuse_connection(routing_id, user_id, failure)
        elif hello.dry_run:
            self._send_bytes(routing_id, encode_record(Ack(0)))
        else:
            self._open_session(routing_id, user_id, hello, now_s)

    def _open_session(self, routing_id: bytes, user_id: str, hello: Hello, now_s: float) -> None:
        """Assign the camera to its newest reader, since the previous one has usually exited.

        A replaced reader is refused while its replacement is active, so that two readers do not alternate.
        """
        previous_session = self._sessions_by_camera.get(hello.camera_name)
        if previous_session is not None:
            conflict_message = f"Another reader has taken over {hello.camera_name}. Stop one of the two readers."
            is_previous_active = now_s - previous_session.last_ack_time_s < protocol.HEARTBEAT_TIMEOUT_S
            if previous_session.replaced_instance_id == hello.instance_id and is_previous_active:
                self._refuse_connection(routing_id, user_id, ConnectionFailure("second_reader", conflict_message))
                return
            if previous_session.hello.instance_id != hello.instance_id:
                self._request_disconnect(previous_session.routing_id, conflict_message)
            del self._sessions_by_routing_id[previous_session.routing_id]

        session = ReaderSession(routing_id, user_id, hello, now_s, previous_session)
        self._sessions_by_camera[hello.camera_name] = session
        self._sessions_by_routing_id[routing_id] = session
        self._sessions_awaiting_ack[routing_id] = session
        for request in session.recent_media_requests:
            self._send_bytes(routing_id, encode_record(request))

    def _check_authorization(self, hello: Hello, user_id: str) -> ConnectionFailure | None:
        """Return the reason to refuse this client, or None to accept it."""
        if self._authenticator is None:
            return validate_hello(hello, self._camera_names, None)
        permissions = self._authenticator.get_permissions(user_id)
        if permissions is None:
            return ConnectionFailure("unknown_key", f"The key {user_id} is no longer under `readers`.")
        return validate_hello(hello, self._camera_names, permissions)

    def _close_unauthorized_sessions(self) -> None:
        for camera_name, session in list(self._sessions_by_camera.items()):
            failure = self._check_authorization(session.hello, session.user_id)
            if failure is None:
                continue
            del self._sessions_by_camera[camera_name]
            del self._sessions_by_routing_id[session.routing_id]
            self._sessions_awaiting_ack.pop(session.routing_id, None)
            if self._authenticator is not None:
                self._refuse_connection(session.routing_id, session.user_id, failure)
            else:  # A local reader is being stopped, which is neither logged nor counted.
                self._request_disconnect(session.routing_id, failure.message)

    def _refuse_connection(self, routing_id: bytes, user_id: str, failure: ConnectionFailure) -> None:
        permissions = self._authenticator.get_permissions(user_id) if self._authenticator else None
        reader = f"the reader {permissions.reader_name}" if permissions else "a reader"
        self._record_drop(failure.drop_reason, f"Refused {reader}. {failure.message}")
        self._request_disconnect(routing_id, failure.message)

    def _request_disconnect(self, routing_id: bytes, error_message: str) -> None:
        """Send a refusal, on which the client disconnects. A ROUTER socket cannot close one connection itself."""
        self._send_bytes(routing_id, PROTOCOL_ID + b"\n" + error_message.encode(errors="replace"))
