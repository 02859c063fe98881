"""A reader's responses to media requests."""

import dataclasses
from unittest.mock import patch

import av
import numpy as np
import pytest
from msgspec.structs import replace

from detectors.factory import create_detector
from monitor.config.urls import Address
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.reader.camera_reader import CameraReader
from monitor.transport.messages import FrameResult, MediaFile, MediaRequest
from monitor.video.files import open_video
from monitor.video.packet_buffer import MAX_BUFFER_BYTES
from monitor.video.packet_source import ReceivedPacket, SourceOpened
from monitor.video.streams import StreamSource

FPS = 10


class FakeClient:
    """Replaces `TransportClient`."""

    is_connected = False
    backlog_age_s = 0.0

    def __init__(self):
        self.sent_messages = []
        self.pending_requests = []

    def send_message(self, message):
        self.sent_messages.append(message)

    def receive_request(self):
        return self.pending_requests.pop() if self.pending_requests else None


@pytest.fixture
def client():
    return FakeClient()


@pytest.fixture
def reader(runner_video, client):
    """Return a reader that has processed all 12 s of `runner_video`."""
    camera_reader = CameraReader(StreamSource(Address("a.mp4")), create_detector("motion"), client)
    with open_video(runner_video) as container:
        camera_reader.handle_source_event(SourceOpened(container))
        for index, packet in enumerate(container.demux(video=0)):
            camera_reader.handle_source_event(ReceivedPacket(packet, index / FPS, 0))
    return camera_reader


@pytest.fixture
def past_event_request(reader, client):
    """Return a media request for the first frame that has a track."""
    frame = next(message for message in client.sent_messages if isinstance(message, FrameResult) and message.row_bytes)
    track_id = int(np.frombuffer(frame.row_bytes, MEASUREMENT_DTYPE)["track"][0])
    return MediaRequest("a", track_id, frame.time_s, frame.connection_id)


def request_media(reader, client, request):
    """Return the extension of each non-empty file that `reader` sends in response to `request`."""
    client.pending_requests.append(request)
    reader.run_step()
    reader._media_encoder._executor.shutdown()  # Wait for the encoding thread.
    reader.run_step()
    return [message.extension for message in client.sent_messages if isinstance(message, MediaFile) and message.data]


def test_camera_reader_sends_media_of_past_event(reader, client, past_event_request):
    assert request_media(reader, client, past_event_request) == ["jpg", "mp4"]


def test_camera_reader_sends_only_snapshot_without_include_clip(reader, client, past_event_request):
    reader._session.last_packet_time_s += 60  # A scheduled clip would be complete.
    assert request_media(reader, client, replace(past_event_request, include_clip=False)) == ["jpg"]


def test_camera_reader_decodes_recent_near_miss_whose_track_has_ended(reader, client, past_event_request):
    request = replace(past_event_request, include_clip=False)
    session = reader._session
    latest = session.last_analyzed_frame
    session.last_analyzed_frame = dataclasses.replace(latest, rows=latest.rows[:0])
    with (
        patch("monitor.reader.camera_reader.MAX_CURRENT_EVENT_AGE_S", 60),
        patch("monitor.reader.camera_reader.render_annotated_jpeg") as render_latest_frame,
    ):
        assert request_media(reader, client, request) == ["jpg"]
    render_latest_frame.assert_not_called()


def test_camera_reader_sends_no_media_for_other_connection(reader, client, past_event_request):
    request = replace(past_event_request, connection_id=past_event_request.connection_id + 1)
    assert request_media(reader, client, request) == []


def test_camera_reader_sends_no_current_media_during_backlog(reader, client):
    client.backlog_age_s = 30
    assert request_media(reader, client, MediaRequest("a", None, None)) == []


def test_camera_reader_sends_no_media_of_evicted_video(reader, client, past_event_request):
    packet_buffer = reader._session.packet_buffer
    packet_buffer.size_bytes += MAX_BUFFER_BYTES
    packet_buffer.add_packet(av.Packet(b"triggers the eviction"), 12)
    assert request_media(reader, client, past_event_request) == []
