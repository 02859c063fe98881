"""A reader's side of the transport."""

import logging
import secrets
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import zmq

from monitor.common.backoff import ExponentialBackoff
from monitor.common.log_throttle import ThrottledLogger
from monitor.common.msgpack import decode_record, encode_record
from monitor.config.curve_keys import ReaderKeys
from monitor.transport import protocol
from monitor.transport.messages import SEND_BUFFER_DURATION_S, MediaRequest, ReaderMessage, ScorerRequest
from monitor.transport.protocol import FEATURES_SIGNATURE, PROTOCOL_ID, PROTOCOL_PREFIX, Ack, Hello, ServerMessage
from monitor.transport.send_buffer import SendBuffer
from monitor.transport.sockets import Context, Socket, SocketMonitor, create_socket, raise_open_file_limit

INITIAL_RETRY_DELAY_S = 0.1
MAX_RETRY_DELAY_S = 3.0
REFUSED_RETRY_DELAY_S = 10.0
CONNECT_TIMEOUT_S = 3.0
HELLO_TIMEOUT_S = 30.0
"""How long to wait for the response to a hello, on a connection that is otherwise responsive."""
CONNECTION_CHECK_INTERVAL_S = 0.2

_MIN_JITTER_FACTOR = 0.5
_MAX_SOCKETS = 1 << 14  # Each client in a process uses three.
_MAX_REFUSAL_BYTES = 500
_MAX_RECENT_ALERT_IDS = 8 * protocol.MAX_RESENT_MEDIA_REQUESTS
_HANDSHAKE_ERROR_EVENTS = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_MONITORED_EVENTS = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH | _HANDSHAKE_ERROR_EVENTS | zmq.EVENT_DISCONNECTED | zmq.EVENT_CLOSED
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Connection:
    """One connection attempt.

    Each attempt has its own socket. ZeroMQ's automatic reconnection stops permanently after a refused key, and
    otherwise does not reveal that the connection is new.
    """

    socket: Socket
    monitor: SocketMonitor
    start_time_s: float


class TransportClient:
    """Delivers one camera's messages to the scorer, in order and without duplicates. No method blocks.

    Call `receive_request` several times per second: it also processes acknowledgements and reconnects.

    Args:
        endpoint: The scorer's ZeroMQ endpoint.
        camera_name: The camera that this reader serves.
        detector_name: The detector that this reader runs.
        keys: Required unless `endpoint` is a Unix socket or on loopback.
        dry_run: Only test whether the scorer would accept this reader, and log nothing.

    Attributes:
        is_remote: The client uses keys, so its scorer is a separate service.
        is_connected: The scorer has accepted the current connection.
        error_message: Why the client is not connected. None until an attempt has failed.
    """

    def __init__(
        self,
        endpoint: str,
        camera_name: str,
        detector_name: str = "yolox",
        keys: ReaderKeys | None = None,
        dry_run: bool = False,
    ) -> None:
        self.camera_name = camera_name
        self.is_remote = keys is not None
        self.is_connected = False
        self.error_message: str | None = None
        self._endpoint = endpoint
        self._detector_name = detector_name
        self._keys = keys
        self._dry_run = dry_run
        self._instance_id = secrets.randbits(48)
        self._start_time_s = time.monotonic()
        self._next_check_time_s = self._start_time_s
        self._send_buffer = SendBuffer()
        self._backoff = ExponentialBackoff(INITIAL_RETRY_DELAY_S, MAX_RETRY_DELAY_S, _MIN_JITTER_FACTOR)
        self._throttled_logger = ThrottledLogger(logger)
        self._has_logged_error = False
        self._recent_alert_ids: deque[str] = deque(maxlen=_MAX_RECENT_ALERT_IDS)
        self._connection: _Connection | None = None
        raise_open_file_limit()
        self._context: Context = zmq.Context.instance()
        self._context.max_sockets = _MAX_SOCKETS
        self._connect(self._start_time_s)

    @property
    def backlog_age_s(self) -> float:
        """The age of the oldest unacknowledged message, or 0 if there is none."""
        return self._send_buffer.get_oldest_message_age_s(time.monotonic())

    def send_message(self, message: ReaderMessage) -> None:
        """Buffer `message`, and transmit it as soon as the connection and the send window allow."""
        now_s = time.monotonic()
        self._send_buffer.add_message(message, now_s)
        self._flush_send_buffer(now_s)

    def receive_request(self) -> ScorerRequest | None:
        """Return the scorer's next request, or None if there is none pending."""
        while self._connection is not None:
            try:
                data = self._connection.socket.recv(zmq.DONTWAIT)
            except zmq.Again:
                break
            request = self._handle_server_message(data)
            if request is not None:
                return request
        now_s = time.monotonic()
        if now_s >= self._next_check_time_s:
            self._check_connection(now_s)
        return None

    def close(self) -> None:
        """Close the current connection."""
        if self._connection is not None:
            self._connection.monitor.close()
            self._connection.socket.close()
        self._connection = None
        self.is_connected = False

    def _compute_clock_ms(self, now_s: float) -> int:
        return round(1000 * (now_s - self._start_time_s))

    def _connect(self, now_s: float) -> None:
        socket = create_socket(self._context, zmq.DEALER, self._endpoint, is_encrypted=self.is_remote)
        routing_id = secrets.token_hex(16)  # Unguessable, so that no other reader can claim it.
        socket.routing_id = routing_id.encode()
        socket.reconnect_ivl = -1
        socket.connect_timeout = int(1000 * CONNECT_TIMEOUT_S)
        heartbeat_timeout_ms = int(1000 * protocol.HEARTBEAT_TIMEOUT_S)
        socket.heartbeat_ivl = heartbeat_timeout_ms // 2
        socket.heartbeat_timeout = heartbeat_timeout_ms
        if self._keys is not None:
            secret_key = self._keys.secret_key
            socket.curve_secretkey = secret_key.data
            socket.curve_publickey = secret_key.public_key.data
            socket.curve_serverkey = self._keys.scorer_public_key.data
        self._connection = _Connection(socket, SocketMonitor(socket, _MONITORED_EVENTS, routing_id), now_s)
        socket.connect(self._endpoint)
        hello = Hello(
            camera_name=self.camera_name,
            detector_name=self._detector_name,
            features_signature=FEATURES_SIGNATURE,
            instance_id=self._instance_id,
            acknowledged_sequence_number=self._send_buffer.acknowledged_sequence_number,
            clock_ms=self._compute_clock_ms(now_s),
            dry_run=self._dry_run,
        )
        self._send_bytes(PROTOCOL_ID + b"\n" + encode_record(hello))

    def _send_bytes(self, data: bytes) -> None:
        if self._connection is not None:
            # The send window keeps the socket's queue from filling, so `Again` means that the connection has closed.
            with suppress(zmq.Again):
                self._connection.socket.send(data, zmq.DONTWAIT)

    def _flush_send_buffer(self, now_s: float) -> None:
        if not self.is_connected:
            return
        clock_ms = self._compute_clock_ms(now_s)
        for message in self._send_buffer.advance_window(now_s):
            buffered_duration_s = (now_s - message.enqueue_time_s) or 0  # The integer 0 takes one byte, not nine.
            # These are the fields of `SequencedMessage`, whose payload is already encoded.
            fields = (message.sequence_number, clock_ms, buffered_duration_s, msgspec.Raw(message.encoded_payload))
            self._send_bytes(encode_record(fields))

    def _handle_server_message(self, data: bytes) -> ScorerRequest | None:
        """Process a refusal or an acknowledgement, or return a new request. Malformed data is ignored."""
        if data.startswith(PROTOCOL_PREFIX):
            self._handle_refusal(data)
            return None
        try:
            message: ServerMessage = decode_record(data, ServerMessage)  # type: ignore[arg-type]  # A union.
        except msgspec.DecodeError:
            return None
        if isinstance(message, Ack):
            self._handle_ack(message)
            return None
        if isinstance(message, MediaRequest):
            if message.alert_id in self._recent_alert_ids:
                return None  # The server resends recent media requests after a reconnection.
            self._recent_alert_ids.append(message.alert_id)
        return message

    def _handle_refusal(self, data: bytes) -> None:
        reason = data.partition(b"\n")[2][:_MAX_REFUSAL_BYTES].decode(errors="replace")
        printable_reason = "".join(filter(str.isprintable, reason))
        self._disconnect(f"refused this reader. {printable_reason}", REFUSED_RETRY_DELAY_S)

    def _handle_ack(self, ack: Ack) -> None:
        self._send_buffer.acknowledge_messages(ack.sequence_number)
        if not self.is_connected:
            self._mark_connected()
        self._flush_send_buffer(time.monotonic())

    def _mark_connected(self) -> None:
        if self._has_logged_error:
            evicted_count = self._send_buffer.evicted_count
            loss_note = f" {evicted_count} messages expired and were discarded." if evicted_count else ""
            logger.info(f"{self.camera_name}: Connected to the scorer.{loss_note}")
        self.is_connected = True
        self.error_message = None
        self._has_logged_error = False
        self._backoff.reset_delay()
        self._send_buffer.reset_evicted_count()

    def _check_connection(self, now_s: float) -> None:
        """Connect if there is no connection, or disconnect if the current one has failed."""
        self._next_check_time_s = now_s + CONNECTION_CHECK_INTERVAL_S
        if self._connection is None:
            self._connect(now_s)
            return
        event = next(self._connection.monitor.receive_events(), 0)
        elapsed_s = now_s - self._connection.start_time_s
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH and self._keys is not None:
            public_key = self._keys.secret_key.public_key
            cause = f"does not know the key {public_key}. Add it under `readers` in the scorer's config."
            self._disconnect(cause, REFUSED_RETRY_DELAY_S)
        elif event & _HANDSHAKE_ERROR_EVENTS and elapsed_s < protocol.HEARTBEAT_TIMEOUT_S:
            cause = "aborted the handshake. Check the port, and that `scorer_key` is the scorer's public key."
            self._disconnect(cause, MAX_RETRY_DELAY_S)
        elif event or (not self.is_connected and elapsed_s > HELLO_TIMEOUT_S):
            cause = "does not respond. Check that it is running, and check the address and the network."
            if not self._dry_run:
                cause += f" The last {SEND_BUFFER_DURATION_S:.0f} s of measurements are buffered."
            self._backoff.increase_delay()
            self._disconnect(cause, self._backoff.delay_s)

    def _disconnect(self, cause: str, retry_delay_s: float) -> None:
        """Close the connection, and schedule the next attempt.

        Args:
            cause: The rest of a message that begins with "The scorer at ADDRESS".
            retry_delay_s: The delay before jitter.
        """
        self.close()
        self._send_buffer.requeue_unacknowledged()
        self._next_check_time_s = time.monotonic() + self._backoff.apply_jitter(retry_delay_s)
        error_message = f"The scorer at {self._endpoint.partition('://')[2]} {cause}"
        is_already_logged = self._has_logged_error and error_message == self.error_message
        self.error_message = error_message
        if self.is_remote and not self._dry_run and not is_already_logged:
            self._has_logged_error |= self._throttled_logger.log_warning(f"{self.camera_name}: {error_message}")
