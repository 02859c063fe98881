"""The server's state for one reader's connection. It uses no socket and no clock."""

import math
from collections import deque

from msgspec.structs import force_setattr

from monitor.transport.errors import InvalidMessageError
from monitor.transport.messages import (
    FrameResult,
    MediaFile,
    MediaRequest,
    ReaderSettings,
    ReceivedMessage,
    ScorerRequest,
)
from monitor.transport.protocol import (
    MAX_MEDIA_FILE_BYTES,
    MAX_RESENT_MEDIA_REQUESTS,
    SEND_WINDOW_SIZE,
    Ack,
    Hello,
    MediaChunk,
    SequencedMessage,
)
from monitor.transport.validation import has_valid_shapes

ACK_INTERVAL_S = 1.0
ACK_INTERVAL_MESSAGES = SEND_WINDOW_SIZE // 4
IMMEDIATE_ACK_BYTES = 8 << 10
"""A larger message is acknowledged at once, since the client may be deferring media chunks until then."""
MAX_CLOCK_DRIFT = 5e-4
"""The maximum relative difference between the clock rates of two machines."""
MAX_FRAME_AGE_S = 86_400.0
SETTINGS_RESEND_INTERVAL_S = 10.0
"""Without this limit, each outdated heartbeat of a backlog would trigger the same `ReaderSettings`."""

_MAX_DRIFT_INTERVAL_S = 2 * ACK_INTERVAL_S


class ReaderSession:
    """Tracks sequence numbers, clock offset and media reassembly for one connection. `now_s` is a monotonic time.

    Args:
        routing_id: The ZeroMQ routing id of the connection.
        user_id: The client's public key in text form, or an empty string without authentication.
        hello: The client's hello.
        now_s: When the hello was received.
        previous_session: The last session of the same camera. If it has the same process, its state is inherited.

    Attributes:
        last_sequence_number: The number of the last message that was received.
        last_ack_time_s: When the last acknowledgement was sent.
        replaced_instance_id: The reader process that served the camera before this one, if any.
        recent_media_requests: To be resent on the next connection, since this one may already be broken.
    """

    def __init__(
        self, routing_id: bytes, user_id: str, hello: Hello, now_s: float, previous_session: ReaderSession | None
    ) -> None:
        self.routing_id = routing_id
        self.user_id = user_id
        self.hello = hello
        self.last_sequence_number = hello.acknowledged_sequence_number
        self.replaced_instance_id: int | None = None
        self.recent_media_requests: deque[MediaRequest] = deque(maxlen=MAX_RESENT_MEDIA_REQUESTS)
        self._media_buffer = bytearray()
        if previous_session is not None:
            self._inherit_state(previous_session)

        self.last_ack_time_s = now_s
        self._acknowledged_sequence_number = self.last_sequence_number
        # The server's clock minus the client's. The smallest observed value belongs to the least delayed message.
        self._clock_offset_s = now_s - hello.clock_ms / 1000
        self._last_settings_id = ""
        self._last_settings_time_s = -math.inf

    def accept_message(self, message: SequencedMessage, now_s: float) -> ReceivedMessage | None:
        """Advance the sequence number, validate `message`, and add its delays to the `age_s` of a frame.

        Returns:
            The message, or None for a media chunk that does not complete a file.

        Raises:
            InvalidMessageError: The message must be dropped.
        """
        self.last_sequence_number = message.sequence_number
        transit_delay_s = now_s - message.clock_ms / 1000 - self._clock_offset_s
        if transit_delay_s < 0:
            self._clock_offset_s += transit_delay_s
            transit_delay_s = 0

        payload = message.payload
        if isinstance(payload, FrameResult):
            # The payload has just been decoded and is not shared, so updating it in place is safe and saves a copy.
            force_setattr(payload, "age_s", payload.age_s + message.buffered_duration_s + transit_delay_s)
            if payload.age_s > MAX_FRAME_AGE_S or not has_valid_shapes(payload):
                raise InvalidMessageError("malformed")
        complete_payload = self._append_chunk(payload) if isinstance(payload, MediaChunk) else payload
        if complete_payload is None:
            return None
        hello = self.hello
        return ReceivedMessage(hello.camera_name, hello.instance_id, message.sequence_number, complete_payload)

    def is_ack_due(self, sequence_number: int, size_bytes: int, now_s: float) -> bool:
        """Return True if the arrival of a message with this number and size calls for an acknowledgement."""
        return (
            now_s - self.last_ack_time_s >= ACK_INTERVAL_S
            or sequence_number - self._acknowledged_sequence_number >= ACK_INTERVAL_MESSAGES
            or size_bytes > IMMEDIATE_ACK_BYTES
        )

    def acknowledge_messages(self, now_s: float) -> Ack:
        """Mark all received messages as acknowledged, and return the `Ack` to send."""
        # `accept_message` only lowers the offset. This lets it follow a client whose clock is slower.
        self._clock_offset_s += MAX_CLOCK_DRIFT * min(now_s - self.last_ack_time_s, _MAX_DRIFT_INTERVAL_S)
        self.last_ack_time_s = now_s
        self._acknowledged_sequence_number = self.last_sequence_number
        return Ack(self.last_sequence_number)

    def is_redundant_request(self, request: ScorerRequest, now_s: float) -> bool:
        """Return True if `request` repeats the settings that were sent within `SETTINGS_RESEND_INTERVAL_S`."""
        return (
            isinstance(request, ReaderSettings)
            and request.id == self._last_settings_id
            and now_s - self._last_settings_time_s < SETTINGS_RESEND_INTERVAL_S
        )

    def record_sent_request(self, request: ScorerRequest, now_s: float) -> None:
        """Record that `request` was sent."""
        if isinstance(request, ReaderSettings):
            self._last_settings_id = request.id
            self._last_settings_time_s = now_s
        elif isinstance(request, MediaRequest) and request.time_s is not None and request.include_clip:
            # A request for the current time cannot be served later, and a near miss must not displace an alert.
            self.recent_media_requests.append(request)

    def _inherit_state(self, previous_session: ReaderSession) -> None:
        if previous_session.hello.instance_id != self.hello.instance_id:
            self.replaced_instance_id = previous_session.hello.instance_id
            return
        self.last_sequence_number = previous_session.last_sequence_number
        self.replaced_instance_id = previous_session.replaced_instance_id
        self.recent_media_requests = previous_session.recent_media_requests
        self._media_buffer = previous_session._media_buffer

    def _append_chunk(self, chunk: MediaChunk) -> MediaFile | None:
        """Add `chunk` to the file in progress, and return the file if it is complete."""
        if chunk.byte_offset == 0:
            self._media_buffer.clear()
        if chunk.byte_offset != len(self._media_buffer):
            return None  # An earlier chunk was lost.
        if chunk.byte_offset + len(chunk.data) > MAX_MEDIA_FILE_BYTES:
            self._media_buffer.clear()
            raise InvalidMessageError("oversized")
        self._media_buffer += chunk.data
        if not chunk.is_last:
            return None
        media_file = MediaFile(chunk.alert_id, chunk.extension, bytes(self._media_buffer))
        self._media_buffer = bytearray()
        return media_file
