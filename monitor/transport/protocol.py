"""The handshake, framing and limits of the wire protocol."""

from typing import Annotated

import msgspec

from monitor.alerts.alert import MediaExtension
from monitor.measurements.schema import COLUMN_LAYOUT, FEATURES_VERSION
from monitor.transport.messages import (
    FrameResult,
    Heartbeat,
    MediaRequest,
    NonNegativeInt,
    PreviewImage,
    PreviewRequest,
    ReaderSettings,
    Seconds,
    TaggedMessage,
)

PROTOCOL_PREFIX = b"slda-monitor/"
PROTOCOL_ID = PROTOCOL_PREFIX + b"2"
"""The first line of a hello, and of a refusal, whose second line is an error message.

Every later version must keep this framing, so that a version mismatch can be reported.
"""
FEATURES_SIGNATURE = f"{FEATURES_VERSION} {COLUMN_LAYOUT}"
"""Must be equal on both sides, since measurement rows are sent as raw bytes."""

MAX_MESSAGE_BYTES = 1 << 20
MAX_ZMQ_FRAME_BYTES = 32 << 20
"""ZeroMQ disconnects a peer that sends a larger frame, without reading it."""
MAX_MEDIA_FILE_BYTES = 16 << 20
SEND_WINDOW_SIZE = 128
"""The maximum number of messages that are sent and not yet acknowledged."""
MAX_RESENT_MEDIA_REQUESTS = 8
"""The number of recent media requests that the server resends after a reconnection."""
HEARTBEAT_TIMEOUT_S = 5.0
"""A client reconnects if its connection is unresponsive for this long."""

Name = Annotated[str, msgspec.Meta(max_length=100)]


class Hello(msgspec.Struct, frozen=True):
    """A client's first message on each connection. It is encoded as a map, so its keys are part of the protocol.

    Attributes:
        camera_name: The camera that the reader serves.
        detector_name: The detector that the reader runs.
        features_signature: The reader's `FEATURES_SIGNATURE`.
        instance_id: A random id of the reader process.
        acknowledged_sequence_number: The last sequence number that any server acknowledged.
        clock_ms: The time since the client was created.
        dry_run: The client only tests whether it would be accepted.
    """

    camera_name: Name = msgspec.field(name="camera")
    detector_name: Name = msgspec.field(name="detector")
    features_signature: str = msgspec.field(name="features")
    instance_id: NonNegativeInt = msgspec.field(name="boot")
    acknowledged_sequence_number: NonNegativeInt = msgspec.field(name="acknowledged")
    clock_ms: NonNegativeInt
    dry_run: bool = msgspec.field(name="trial", default=False)


class MediaChunk(TaggedMessage, tag="Piece", frozen=True):
    """A fragment of a `MediaFile`. A whole file would delay the measurements on a slow network."""

    alert_id: str
    extension: MediaExtension
    byte_offset: NonNegativeInt
    is_last: bool
    data: bytes


type SequencedPayload = FrameResult | Heartbeat | MediaChunk | PreviewImage


class SequencedMessage(msgspec.Struct, array_like=True, frozen=True):
    """The envelope of every message that a client sends after its hello.

    Attributes:
        sequence_number: Counts from 1 in each reader process.
        clock_ms: When the message was sent, measured from the creation of the client.
        buffered_duration_s: How long the message was in the send buffer.
        payload: The message.
    """

    sequence_number: NonNegativeInt
    clock_ms: NonNegativeInt
    buffered_duration_s: Seconds
    payload: SequencedPayload


class Ack(TaggedMessage, tag="Ack", frozen=True):
    """Confirms that the scorer has processed all messages up to and including `sequence_number`."""

    sequence_number: int


type ServerMessage = Ack | ReaderSettings | MediaRequest | PreviewRequest
