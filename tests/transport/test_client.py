"""Delivery from a client to a server over loopback."""

import time

import numpy as np
import pytest

from monitor.transport import protocol, send_buffer
from monitor.transport.messages import FrameResult, MediaFile, MediaRequest, PreviewImage
from testing.transport import LossyProxy, make_frame_result


@pytest.mark.parametrize("sender", ["client", "server"])
def test_client_delivers_exactly_once_after_packet_loss(harness, monkeypatch, sender):
    monkeypatch.setattr(protocol, "HEARTBEAT_TIMEOUT_S", 0.5)
    proxy = harness.enter_context(LossyProxy(harness.server.endpoint))
    client = harness.connect_client(endpoint=proxy.endpoint)
    proxy.discard_traffic_from(sender)
    request_during_outage = MediaRequest("during the outage", 1, 2.0)
    harness.server.send_request("gate", request_during_outage)
    send_time_s = time.monotonic()
    for frame_index in range(300):
        client.send_message(make_frame_result(frame_index))

    harness.poll_until(lambda: len(harness.received_messages) >= 300)
    assert 0.5 < harness.received_messages[-1].payload.age_s <= time.monotonic() - send_time_s + 0.01
    assert harness.get_frame_times_s() == list(range(300))
    assert harness.get_drop_counts() == {}

    later_request = MediaRequest("after the outage", 1, 2.0)
    harness.server.send_request("gate", later_request)
    harness.poll_until(lambda: ("gate", later_request) in harness.received_requests)
    assert harness.received_requests == [("gate", request_during_outage), ("gate", later_request)]
    assert b"gate" not in proxy.captured_bytes
    assert b"Analysed" not in proxy.captured_bytes


def test_client_resends_unacknowledged_messages_to_restarted_server(harness):
    client = harness.connect_client()
    for frame_index in range(32):
        client.send_message(make_frame_result(frame_index))
    harness.poll_until(lambda: client.backlog_age_s == 0)
    harness.server.close()
    client.send_message(make_frame_result(32))
    harness.start_server(harness.server.endpoint)
    harness.poll_until(lambda: len(harness.received_messages) > 32)
    assert harness.get_frame_times_s() == list(range(33))
    assert harness.get_drop_counts() == {}


def test_client_expired_message_is_counted_as_lost(harness, monkeypatch):
    harness.server.set_cameras([])
    client = harness.connect_client()
    client.send_message(make_frame_result(1))
    monkeypatch.setattr(send_buffer, "SEND_BUFFER_DURATION_S", 0)
    client.send_message(make_frame_result(2))
    harness.server.set_cameras(["gate"])
    harness.poll_until(lambda: harness.received_messages)
    assert harness.get_frame_times_s() == [2]
    assert harness.get_drop_counts()["lost"] == 1


def test_client_sends_clip_without_delaying_frames(harness):
    client = harness.connect_client()
    clip = MediaFile("a", "mp4", np.random.default_rng(0).bytes(3 << 20))
    client.send_message(clip)
    client.send_message(PreviewImage(0, b"discarded during congestion"))
    client.send_message(make_frame_result())
    harness.poll_until(lambda: len(harness.received_messages) == 2)
    assert isinstance(harness.received_messages[0].payload, FrameResult)
    assert harness.received_messages[1].payload == clip
