"""The messages that readers and the scorer exchange.

No time in a message requires the two clocks to be synchronized. A message is encoded as an array of its tag and its
fields, so the tags and the order of the fields are part of the protocol. The field names are not.
"""

from typing import Annotated

import msgspec
import numpy as np

from monitor.alerts.alert import MediaExtension
from monitor.measurements.image_status import ImageStatus
from monitor.measurements.view import View

HEARTBEAT_INTERVAL_S = 1.0
MAX_ERROR_MESSAGE_LENGTH = 1000
SEND_BUFFER_DURATION_S = 120.0
"""How long a reader keeps a message that it could not deliver."""

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
NonNegativeInt = Annotated[int, msgspec.Meta(ge=0, le=1 << 53)]
ErrorMessage = Annotated[str, msgspec.Meta(max_length=MAX_ERROR_MESSAGE_LENGTH)]


class TaggedMessage(msgspec.Struct, array_like=True, frozen=True):
    """The base class of messages. Each subclass declares its wire tag."""


class FrameResult(TaggedMessage, tag="Analysed", frozen=True):
    """The measurements of one analyzed frame.

    Attributes:
        connection_id: A random id of the connection to the camera. Times and track ids restart with each connection.
        time_s: The frame's time in the stream.
        age_s: The time since the frame reached the reader.
        image_status: The result of the image quality checks.
        reserved: Ignored. It keeps the positions of the following fields in protocol version 2.
        row_bytes: One `MEASUREMENT_DTYPE` row for each track.
        codebook_id: The id of the codebook that produced the rows' motion words.
        descriptors: Sent only while the reader has no codebook. Shape (row_count, DESCRIPTOR_SIZE), float16.
        view: Sent when the view changes, and repeated periodically.
    """

    connection_id: int
    time_s: Seconds
    age_s: Seconds
    image_status: ImageStatus = ImageStatus.OK
    reserved: str = ""
    row_bytes: bytes = b""
    codebook_id: str | None = None
    descriptors: np.ndarray | None = None
    view: View | None = None


class ReaderCounters(msgspec.Struct, array_like=True):
    """Totals since the reader process started. The field names are released as the keys of `totals` in the HTTP API.

    Attributes:
        analysed_frames: Frames that produced a `FrameResult`.
        shed_frames: Frames that were dropped because the reader was behind.
        damaged_frames: Frames that the decoder could not decode correctly.
        connections: Connections to the camera that were opened.
        decode_s: Time spent on decoding.
        analyse_s: Time spent on detection, tracking and measurement.
    """

    analysed_frames: NonNegativeInt = 0
    shed_frames: NonNegativeInt = 0
    damaged_frames: NonNegativeInt = 0
    connections: NonNegativeInt = 0
    decode_s: Seconds = 0
    analyse_s: Seconds = 0


class Heartbeat(TaggedMessage, tag="Status", frozen=True):
    """A reader's status, sent every `HEARTBEAT_INTERVAL_S`. Readers of release 0.2.0 omit the last two fields.

    Attributes:
        settings_id: The id of the last `ReaderSettings` received. A reader does not open its camera without settings.
        is_up: Packets are arriving.
        has_ended: The source reached its end without an error.
        error_message: Why the connection closed or, while `is_up`, why the decoder rejects the stream.
        max_frame_age_s: The largest `FrameResult.age_s` since the previous heartbeat.
        counters: The reader's totals.
        undecoded_duration_s: How long packets have arrived since the last decoded frame.
        failed_keyframe_count: Keyframes received since the last decoded frame.
    """

    settings_id: str | None
    is_up: bool
    has_ended: bool
    error_message: ErrorMessage | None
    max_frame_age_s: Seconds
    counters: ReaderCounters
    undecoded_duration_s: Seconds = 0
    failed_keyframe_count: NonNegativeInt = 0


class MediaFile(msgspec.Struct, frozen=True):
    """An alert's snapshot or clip. It is transmitted as a series of `MediaChunk` messages."""

    alert_id: str
    extension: MediaExtension
    data: bytes


class PreviewImage(TaggedMessage, tag="Picture", frozen=True):
    """The last analyzed frame, whose stream time is `time_s`."""

    time_s: Seconds
    jpeg: bytes


class ReaderSettings(TaggedMessage, tag="Orders", frozen=True):
    """The scorer's response to a heartbeat with an outdated `settings_id`.

    Attributes:
        id: Changes whenever the settings change.
        codewords: Shape (codebook_size, DESCRIPTOR_SIZE). If None, the reader sends descriptors instead of words.
        reference_view: The view against which the reader detects camera movement, if the scorer has one.
    """

    id: str
    codewords: np.ndarray | None
    reference_view: View | None


class MediaRequest(TaggedMessage, tag="Capture", frozen=True):
    """A request for an alert's snapshot at once, and for its clip when that is complete.

    Attributes:
        alert_id: Returned in each `MediaFile`.
        track_id: The track to annotate, if any.
        time_s: The stream time of the event. None means the current time.
        connection_id: The connection to the camera that `time_s` refers to.
        include_clip: False for a near miss. A reader of release 0.2.0 ignores it.
    """

    alert_id: str
    track_id: int | None
    time_s: float | None
    connection_id: int | None = None
    include_clip: bool = True


class PreviewRequest(TaggedMessage, tag="Look", frozen=True):
    """A request for a `PreviewImage`.

    Attributes:
        max_side_px: The maximum length of the image's longer side.
        cached_time_s: The time of the image that the scorer already has. That image is not sent again.
    """

    max_side_px: int
    cached_time_s: float | None


type ReaderMessage = FrameResult | Heartbeat | MediaFile | PreviewImage
type ScorerRequest = ReaderSettings | MediaRequest | PreviewRequest


class ReceivedMessage(msgspec.Struct, frozen=True):
    """A validated message and its origin.

    Attributes:
        camera_name: The camera that the reader is authorized for.
        instance_id: A random id of the reader process.
        sequence_number: Counts from 1 in each reader process.
        payload: The message.
    """

    camera_name: str
    instance_id: int
    sequence_number: int
    payload: ReaderMessage
