"""Load shedding, in simulated time."""

import pytest

from detectors.factory import create_detector
from monitor.config.urls import Address
from monitor.reader import stream_session
from monitor.reader.stream_session import PARAMETERS, StreamSession
from monitor.transport.messages import ReaderCounters
from monitor.video.files import open_video
from monitor.video.packet_source import ReceivedPacket
from monitor.video.streams import StreamSource
from monitor.vision.frame_analyzer import FrameAnalyzer

FPS = 10
ANALYSIS_DURATION_S = 0.35


class FakeClock:
    """Replaces the `time` module."""

    now_s = 0.0

    def monotonic(self):
        return self.now_s


@pytest.mark.parametrize(("url", "is_live"), [("rtsp://127.0.0.1/a", True), ("a.mp4", False)])
def test_stream_session_sheds_only_live_frames(runner_video, monkeypatch, url, is_live):
    clock = FakeClock()
    monkeypatch.setattr(stream_session, "time", clock)

    class SlowAnalyzer(FrameAnalyzer):
        def analyze_frame(self, frame):
            clock.now_s += ANALYSIS_DURATION_S
            return super().analyze_frame(frame)

    counters = ReaderCounters()
    frame_ages_s = []
    with open_video(runner_video) as container:
        analyzer = SlowAnalyzer(create_detector("motion"))
        session = StreamSession(container, StreamSource(Address(url)), analyzer, counters)
        for index, packet in enumerate(container.demux(video=0)):
            time_s = index / FPS
            clock.now_s = max(clock.now_s, time_s)
            frame_ages_s += [result.age_s for result in session.process_packet(ReceivedPacket(packet, time_s, time_s))]

    assert counters.analysed_frames > 20
    is_real_time = max(frame_ages_s) < PARAMETERS.max_analysis_age_s + ANALYSIS_DURATION_S + 0.01
    assert is_real_time == is_live
    if is_live:
        assert counters.shed_frames > 60
    else:
        assert counters.shed_frames == 0
