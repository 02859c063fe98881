"""The bounds of the send buffer."""

from monitor.common.msgpack import encode_record
from monitor.transport.messages import SEND_BUFFER_DURATION_S
from monitor.transport.send_buffer import MAX_BUFFER_BYTES, SendBuffer
from testing.transport import make_frame_result


def test_send_buffer_is_bounded_in_time():
    send_buffer = SendBuffer()
    for time_s in range(1000):
        send_buffer.add_message(make_frame_result(time_s), now_s=time_s)
    assert send_buffer.get_oldest_message_age_s(999) == SEND_BUFFER_DURATION_S
    assert send_buffer.evicted_count == 1000 - SEND_BUFFER_DURATION_S - 1


def test_send_buffer_is_bounded_in_bytes():
    send_buffer = SendBuffer()
    for time_s in range(1000):
        send_buffer.add_message(make_frame_result(time_s, row_count=1000), now_s=0)
    message_size_bytes = len(encode_record(make_frame_result(0, row_count=1000)))
    buffered_bytes = (1000 - send_buffer.evicted_count) * message_size_bytes
    assert 0.9 < buffered_bytes / MAX_BUFFER_BYTES <= 1
