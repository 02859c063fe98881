"""The server drops and counts invalid messages."""

import math

import numpy as np

from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.view import View
from monitor.transport.messages import FrameResult, Heartbeat, PreviewImage, ReaderCounters
from monitor.transport.protocol import MAX_MESSAGE_BYTES, MAX_ZMQ_FRAME_BYTES
from testing.transport import SOUTH_KEY, encode_first_message, make_frame_result, make_row_bytes


def encode_frame_with_columns(**columns):
    return encode_first_message(make_frame_result(**columns))


def encode_frame_with_descriptors(descriptors):
    return encode_first_message(FrameResult(1, 1.0, 0, row_bytes=make_row_bytes(), descriptors=descriptors))


def encode_frame_with_view(thumbnail, aspect_ratio=1.5):
    return encode_first_message(FrameResult(1, 1.0, 0, view=View(thumbnail, aspect_ratio)))


def encode_heartbeat(error_message=None, **counters):
    return encode_first_message(Heartbeat(None, True, False, error_message, 0, ReaderCounters(**counters)))


MALFORMED_MESSAGES = {
    "multipart garbage": b"\x93junk",
    "empty": b"",
    "deep nesting": encode_frame_with_descriptors(None)[:-2] + b"\x91" * 100_000,
    "NaN time": encode_first_message(FrameResult(1, math.nan, 0)),
    "excessive age": encode_first_message(make_frame_result(), buffered_duration_s=1e9),
    "partial row": encode_first_message(FrameResult(1, 1.0, 0, row_bytes=make_row_bytes()[:-1])),
    "too many rows": encode_first_message(make_frame_result(row_count=1001)),
    "duplicate track": encode_frame_with_columns(track=7),
    "mismatched row time": encode_first_message(FrameResult(1, 2.0, 0, row_bytes=make_row_bytes(time_s=1.0))),
    "NaN box": encode_frame_with_columns(box=np.nan),
    "inverted box": encode_frame_with_columns(box=(1, 0, 0, 1)),
    "one NaN velocity component": encode_frame_with_columns(velocity=(0, np.nan)),
    "zero size": encode_frame_with_columns(upright=0),
    "infinite velocity": encode_frame_with_columns(velocity=np.inf),
    "negative word": encode_frame_with_columns(limb_word=-2),
    "one-dimensional thumbnail": encode_frame_with_view(np.zeros(32 * 48, np.uint8)),
    "float thumbnail": encode_frame_with_view(np.zeros((32, 48))),
    "NaN aspect ratio": encode_frame_with_view(np.zeros((32, 48), np.uint8), math.nan),
    "too few descriptors": encode_frame_with_descriptors(np.zeros((1, DESCRIPTOR_SIZE), np.float16)),
    "NaN descriptors": encode_frame_with_descriptors(np.full((2, DESCRIPTOR_SIZE), np.nan, np.float16)),
    "object dtype": encode_frame_with_descriptors(("O", [1], bytes(8))),
    "structured dtype": encode_frame_with_descriptors(("f4,(", [1], bytes(8))),
    "unknown dtype": encode_frame_with_descriptors(("<f1", [1], bytes(1))),
    "overflowing shape": encode_frame_with_descriptors(("<f2", [1 << 63, 1 << 63], b"")),
    "negative counter": encode_heartbeat(analysed_frames=-1),
    "NaN counter": encode_heartbeat(decode_s=math.nan),
    "overlong error message": encode_heartbeat("x" * 2000),
}


def test_server_drops_malformed_messages_without_affecting_other_cameras(harness):
    valid_client = harness.connect_client("yard", SOUTH_KEY)

    def count_handled_messages():
        return len(harness.received_messages) + sum(harness.get_drop_counts().values())

    for case_count, (case_name, data) in enumerate(MALFORMED_MESSAGES.items(), 1):
        zmq_frames = [data, b"more"] if case_name == "multipart garbage" else [data]
        harness.connect_raw_socket().send_multipart(zmq_frames)
        valid_client.send_message(make_frame_result(case_count))
        harness.poll_until(lambda expected_count=2 * case_count: count_handled_messages() == expected_count)
        assert harness.get_drop_counts() == {"malformed": case_count}, case_name
        assert harness.get_frame_times_s("yard") == list(range(1, case_count + 1)), case_name

    harness.connect_raw_socket().send(encode_frame_with_descriptors(np.zeros((2, DESCRIPTOR_SIZE), np.float16)))
    harness.poll_until(lambda: harness.get_frame_times_s("gate"))


def test_server_drops_oversized_messages(harness):
    raw_socket = harness.connect_raw_socket()
    raw_socket.send(encode_first_message(PreviewImage(0, bytes(MAX_MESSAGE_BYTES))))
    raw_socket.send(encode_first_message(make_frame_result()))
    harness.poll_until(lambda: harness.received_messages)
    assert harness.get_frame_times_s() == [1]
    assert harness.get_drop_counts() == {"oversized": 1}
    assert harness.server.drop_counts["disconnected"] == 0

    raw_socket.send(bytes(MAX_ZMQ_FRAME_BYTES + 1))
    harness.poll_until(lambda: harness.server.drop_counts["disconnected"])
