"""The wire format of protocol version 2."""

from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given, strategies

from monitor.common.msgpack import decode_record, encode_record
from monitor.measurements.view import View
from monitor.transport.messages import (
    FrameResult,
    Heartbeat,
    MediaRequest,
    PreviewImage,
    PreviewRequest,
    ReaderCounters,
    ReaderSettings,
)
from monitor.transport.protocol import Ack, Hello, MediaChunk, SequencedMessage
from testing.transport import encode_first_message, make_row_bytes


@pytest.mark.parametrize(
    ("message", "expected_encoding"),
    [
        (
            Hello("gate", "yolox", "1 columns", 7, 8, 9),
            {
                "camera": "gate",
                "detector": "yolox",
                "features": "1 columns",
                "boot": 7,
                "acknowledged": 8,
                "clock_ms": 9,
                "trial": False,
            },
        ),
        (
            FrameResult(1, 2.0, 0.5, row_bytes=b"rows", codebook_id="c"),
            ["Analysed", 1, 2.0, 0.5, "ok", "", b"rows", "c", None, None],
        ),
        (
            Heartbeat("s", True, False, "e", 0.5, ReaderCounters(1, 2, 3, 4, 5.0, 6.0), 7.0, 8),
            ["Status", "s", True, False, "e", 0.5, [1, 2, 3, 4, 5.0, 6.0], 7.0, 8],
        ),
        (MediaChunk("a", "jpg", 0, True, b"data"), ["Piece", "a", "jpg", 0, True, b"data"]),
        (PreviewImage(1.0, b"jpeg"), ["Picture", 1.0, b"jpeg"]),
        (Ack(3), ["Ack", 3]),
        (ReaderSettings("s", None, None), ["Orders", "s", None, None]),
        (MediaRequest("a", 1, 2.0, 3), ["Capture", "a", 1, 2.0, 3, True]),
        (PreviewRequest(640, 1.0), ["Look", 640, 1.0]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_message_encoding_matches_released_protocol(message, expected_encoding):
    assert encode_record(message) == msgspec.msgpack.encode(expected_encoding)


def test_heartbeat_decodes_without_decode_progress_fields():
    released_encoding = msgspec.msgpack.encode(["Status", None, True, False, None, 0, [0, 0, 0, 0, 0, 0]])
    assert decode_record(released_encoding, Heartbeat) == Heartbeat(None, True, False, None, 0, ReaderCounters(), 0, 0)


def test_media_request_is_compatible_with_release_without_include_clip():
    released_type = msgspec.defstruct("Capture", ["name", "track", "time_s", "connection"], tag=True, array_like=True)
    released_request = released_type("a", 1, 2.0, 3)
    assert decode_record(encode_record(released_request), MediaRequest) == MediaRequest("a", 1, 2.0, 3, True)
    assert decode_record(encode_record(MediaRequest("a", 1, 2.0, 3, False)), released_type) == released_request


@given(strategies.integers(0, 400), strategies.binary(min_size=1, max_size=3))
def test_corrupted_message_decodes_or_raises_decode_error(byte_offset, replacement):
    view = View(np.zeros((2, 2), np.uint8), 1.5)
    data = encode_first_message(FrameResult(1, 1.0, 0, row_bytes=make_row_bytes(), view=view))
    byte_offset %= len(data)
    corrupted_data = data[:byte_offset] + replacement + data[byte_offset + len(replacement) :]
    with suppress(msgspec.DecodeError):
        assert isinstance(decode_record(corrupted_data, SequencedMessage), SequencedMessage)
