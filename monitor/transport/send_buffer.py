"""A client's buffer of unacknowledged messages. It uses no socket and no clock."""

from collections import deque

import msgspec

from monitor.common.msgpack import encode_record
from monitor.transport.messages import SEND_BUFFER_DURATION_S, MediaFile, PreviewImage, ReaderMessage
from monitor.transport.protocol import (
    MAX_MEDIA_FILE_BYTES,
    MAX_MESSAGE_BYTES,
    SEND_WINDOW_SIZE,
    MediaChunk,
    SequencedPayload,
)

MAX_BUFFER_BYTES = 16 << 20
MEDIA_CHUNK_BYTES = 64 << 10
MAX_PENDING_CHUNKS = 2 * MAX_MEDIA_FILE_BYTES // MEDIA_CHUNK_BYTES
CONGESTION_THRESHOLD_BYTES = 128 << 10
"""While this much is buffered, media chunks are deferred and preview images are discarded."""

_ENVELOPE_OVERHEAD_BYTES = 64


class BufferedMessage(msgspec.Struct):
    """An encoded `SequencedPayload`, with its sequence number and the monotonic time at which it was buffered."""

    sequence_number: int
    enqueue_time_s: float
    encoded_payload: bytes


class SendBuffer:
    """Numbers messages, and keeps them until they are acknowledged or expire. Every `now_s` is a monotonic time.

    Attributes:
        acknowledged_sequence_number: The number of the last message that was acknowledged.
        evicted_count: Messages discarded because of their age or the buffer's size. The server counts the resulting
            gap in the sequence numbers as `lost`.
    """

    def __init__(self) -> None:
        self.acknowledged_sequence_number = 0
        self.evicted_count = 0
        self._last_sequence_number = 0
        self._size_bytes = 0
        self._unsent_messages: deque[BufferedMessage] = deque()
        self._in_flight_messages: deque[BufferedMessage] = deque()
        self._pending_chunks: deque[MediaChunk] = deque()

    def get_oldest_message_age_s(self, now_s: float) -> float:
        """Return the age of the oldest unacknowledged message, or 0 if there is none."""
        messages = self._in_flight_messages or self._unsent_messages
        return now_s - messages[0].enqueue_time_s if messages else 0.0

    def add_message(self, message: ReaderMessage, now_s: float) -> None:
        """Buffer `message`. Media files and preview images have a lower priority, and may be discarded."""
        if isinstance(message, MediaFile):
            self._split_media_file(message)
        elif not (isinstance(message, PreviewImage) and self._is_congested()):
            self._enqueue_payload(message, now_s)

    def advance_window(self, now_s: float) -> list[BufferedMessage]:
        """Mark as many messages as the send window allows as in flight, and return them for transmission."""
        while self._pending_chunks and not self._is_congested():
            self._enqueue_payload(self._pending_chunks.popleft(), now_s)
        messages = []
        while self._unsent_messages and len(self._in_flight_messages) < SEND_WINDOW_SIZE:
            message = self._unsent_messages.popleft()
            self._in_flight_messages.append(message)
            messages.append(message)
        return messages

    def acknowledge_messages(self, sequence_number: int) -> None:
        """Remove all messages up to and including `sequence_number`."""
        for messages in (self._in_flight_messages, self._unsent_messages):
            while messages and messages[0].sequence_number <= sequence_number:
                message = messages.popleft()
                self._size_bytes -= len(message.encoded_payload)
                self.acknowledged_sequence_number = message.sequence_number

    def requeue_unacknowledged(self) -> None:
        """Mark the messages in flight as unsent, after their connection has failed."""
        self._unsent_messages.extendleft(reversed(self._in_flight_messages))
        self._in_flight_messages.clear()

    def reset_evicted_count(self) -> None:
        """Set `evicted_count` to 0."""
        self.evicted_count = 0

    def _is_congested(self) -> bool:
        message_count = len(self._unsent_messages) + len(self._in_flight_messages)
        return self._size_bytes >= CONGESTION_THRESHOLD_BYTES or message_count >= SEND_WINDOW_SIZE

    def _split_media_file(self, media_file: MediaFile) -> None:
        byte_offsets = range(0, len(media_file.data), MEDIA_CHUNK_BYTES)
        chunk_count = len(self._pending_chunks) + len(byte_offsets)
        if len(media_file.data) > MAX_MEDIA_FILE_BYTES or chunk_count > MAX_PENDING_CHUNKS:
            return
        for byte_offset in byte_offsets:
            is_last = byte_offset == byte_offsets[-1]
            data = media_file.data[byte_offset : byte_offset + MEDIA_CHUNK_BYTES]
            chunk = MediaChunk(media_file.alert_id, media_file.extension, byte_offset, is_last, data)
            self._pending_chunks.append(chunk)

    def _enqueue_payload(self, payload: SequencedPayload, now_s: float) -> None:
        self._last_sequence_number += 1  # An oversized payload uses a number too, so the server counts it as lost.
        encoded_payload = encode_record(payload)
        if len(encoded_payload) < MAX_MESSAGE_BYTES - _ENVELOPE_OVERHEAD_BYTES:
            self._unsent_messages.append(BufferedMessage(self._last_sequence_number, now_s, encoded_payload))
            self._size_bytes += len(encoded_payload)
        self._evict_messages(now_s)

    def _evict_messages(self, now_s: float) -> None:
        while self._unsent_messages:
            age_s = now_s - self._unsent_messages[0].enqueue_time_s
            if self._size_bytes <= MAX_BUFFER_BYTES and age_s <= SEND_BUFFER_DURATION_S:
                return
            self._size_bytes -= len(self._unsent_messages.popleft().encoded_payload)
            self.evicted_count += 1
