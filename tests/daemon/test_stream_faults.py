"""The `overloaded` and `undecodable` camera states, in simulated time."""

import logging
import subprocess

import av
import msgspec
import pytest

from detectors.factory import create_detector
from monitor.config.urls import Address
from monitor.daemon.status import DaemonStatus, StateChangeLogger
from monitor.reader import camera_reader, stream_session
from monitor.transport.messages import Heartbeat, ReaderCounters
from monitor.video.files import open_video
from monitor.video.packet_source import ReceivedPacket, SourceOpened
from monitor.video.streams import StreamSource
from monitor.web.metrics import build_metric_families
from testing.marks import requires_ffmpeg
from testing.simulation import CAMERA_NAME, CameraSimulation

FRAME_PERIOD_S = 0.1
OVERSIZED_DIMENSIONS = "8448x4608"
IDR_START_CODE = b"\0\0\1\x65"


def encode_h264(dimensions, frame_count):
    """Return a raw H.264 stream of blank frames."""
    source_options = f"-f lavfi -i color=s={dimensions} -frames:v {frame_count}"
    command = f"ffmpeg {source_options} -threads 1 -c:v libx264 -preset ultrafast -g 10 -f h264 -"
    return subprocess.run(command.split(), check=True, capture_output=True).stdout


class CameraHarness:
    """Connects a `CameraReader` to a `CameraPipeline`. It acts as the reader's clock and transport client."""

    camera_name = CAMERA_NAME
    is_connected = True
    is_remote = False
    backlog_age_s = 0.0

    def __init__(self, state_directory):
        self.simulation = CameraSimulation(state_directory)
        source = StreamSource(Address("rtsp://127.0.0.1/a"))
        self.reader = camera_reader.CameraReader(source, create_detector("motion"), self)
        self.states = []
        self._pipeline = self.simulation.pipeline
        self._state_change_logger = StateChangeLogger()
        self._counters = ReaderCounters()

    def monotonic(self):
        return self.simulation.now.monotonic_s

    def send_message(self, message):
        if not isinstance(message, Heartbeat):
            return
        self._pipeline.handle_heartbeat(1, message, self.simulation.now)
        self._pipeline.poll(self.simulation.now)
        status = self.simulation.get_status()
        self._state_change_logger.log_changes([status])
        if self.states[-1:] != [status.state]:
            self.states.append(status.state)

    def send_heartbeats(self, heartbeat_count, analysed_per_s, shed_per_s):
        for _ in range(heartbeat_count):
            self.simulation.unix_time_s += 1
            self._counters.analysed_frames += analysed_per_s
            self._counters.shed_frames += shed_per_s
            self.send_message(Heartbeat(None, True, False, None, 0, msgspec.structs.replace(self._counters)))

    def send_packets(self, payloads, is_keyframe=None):
        for payload in payloads:
            self.simulation.unix_time_s += FRAME_PERIOD_S
            packet = av.Packet(payload)
            packet.is_keyframe = IDR_START_CODE in payload if is_keyframe is None else is_keyframe
            self.reader.handle_source_event(ReceivedPacket(packet, self.monotonic(), self.monotonic()))

    def allows_learning(self):
        return self._pipeline.allows_learning(self.simulation.now)

    def get_alert_events(self):
        return [(event_type, alert.kind, alert.cause) for event_type, alert in self.simulation.events]

    def get_metric_states(self):
        families = build_metric_families(DaemonStatus(0, cameras=(self.simulation.get_status(),)))
        (state_family,) = (family for family in families if family.name == "slda_camera_state")
        return [sample.labels["state"] for sample in state_family.samples if sample.value]


@pytest.fixture
def camera(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    harness = CameraHarness(tmp_path)
    monkeypatch.setattr(camera_reader, "time", harness)
    monkeypatch.setattr(stream_session, "time", harness)
    return harness


@pytest.fixture
def packets(camera, tmp_path):
    """Return one group of H.264 packets, keyframe first, of the stream that `camera` has opened."""
    video_path = tmp_path / "video.h264"
    video_path.write_bytes(encode_h264("160x120", 10))
    with open_video(video_path) as container:
        camera.reader.handle_source_event(SourceOpened(container))
        yield [bytes(packet) for packet in container.demux() if packet.size]


def test_health_reports_sustained_overload_once(camera, caplog):
    for _ in range(3):
        camera.send_heartbeats(34, analysed_per_s=4, shed_per_s=21)
        camera.send_heartbeats(10, analysed_per_s=7, shed_per_s=0)
    assert camera.get_metric_states() == ["overloaded"]
    assert not camera.allows_learning()
    camera.send_heartbeats(90, analysed_per_s=7, shed_per_s=0)
    assert camera.states == ["learning", "overloaded", "learning"]
    assert camera.get_alert_events() == [("started", "camera", "overloaded"), ("ended", "camera", "overloaded")]
    assert caplog.text.count("is overloaded") == 1
    assert camera.allows_learning()


@pytest.mark.parametrize(("duration_s", "analysed_per_s", "shed_per_s"), [(10, 0, 25), (100, 7, 12), (100, 0, 0)])
def test_health_ignores_short_or_harmless_shedding(camera, duration_s, analysed_per_s, shed_per_s):
    camera.send_heartbeats(duration_s, analysed_per_s, shed_per_s)
    camera.send_heartbeats(1, analysed_per_s=7, shed_per_s=0)
    assert camera.states == ["learning"]
    assert camera.get_alert_events() == []
    assert camera.allows_learning()


@requires_ffmpeg
@pytest.mark.parametrize(("is_keyframe", "packet_count"), [(True, 200), (False, 1250)])
def test_health_reports_undecodable_stream_once(camera, packets, caplog, is_keyframe, packet_count):
    camera.send_packets([b"\xff" * 100] * packet_count, is_keyframe)
    assert camera.get_metric_states() == ["undecodable"]
    assert not camera.allows_learning()
    camera.send_packets(packets * 65)
    assert camera.get_alert_events() == [("started", "camera", "undecodable"), ("ended", "camera", "undecodable")]
    assert caplog.text.count("Packets arrive but") == 1
    assert camera.allows_learning()


@requires_ffmpeg
def test_health_accepts_long_keyframe_interval(camera, packets):
    camera.send_packets(packets[1:] * 110)
    assert not camera.allows_learning()
    camera.send_packets(packets * 2)
    assert camera.states == ["learning", "connecting", "learning"]
    assert camera.get_alert_events() == []


@requires_ffmpeg
def test_reader_reports_oversized_frames_and_recovers(camera, packets):
    camera.send_packets(packets + [encode_h264(OVERSIZED_DIMENSIONS, 1)] * 15)
    assert f"{OVERSIZED_DIMENSIONS} exceeds the limit of 8K" in camera.simulation.get_status().detail
    camera.send_packets(packets * 2)
    assert camera.states == ["learning", "undecodable", "learning"]
