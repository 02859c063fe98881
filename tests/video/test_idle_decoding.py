"""Only keyframes are decoded while the scene is static, and no person is missed because of it."""

from typing import NamedTuple

import numpy as np
import pytest

from detectors.motion import MotionDetector
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from monitor.video.decoder import Decoder
from monitor.video.files import open_video
from monitor.video.idle_decoding import IdleDecodePolicy
from monitor.vision.frame_analyzer import FrameAnalyzer
from testing.analysis import analyze_video
from testing.marks import requires_ffmpeg
from testing.videos import apply_video_filter, decode_video, run_ffmpeg

pytestmark = requires_ffmpeg
ENCODER_OPTIONS = {
    "plain.mp4": "-preset ultrafast -g 20 -crf 28",
    "reordered.ts": "-c:v libx264 -preset veryfast -g 20",
    "reordered.h264": "-preset veryfast -g 20",
    "open-gop.mp4": "-c:v libx265 -preset ultrafast -x265-params log-level=0:keyint=20:min-keyint=20",
}


class TrackStart(NamedTuple):
    """The first frame with a track, the packet that produced it, and the number of frames decoded until then."""

    frame_time_s: float
    packet_time_s: float
    decoded_frame_count: int


@pytest.fixture
def late_entry_video(cached_file):
    """Return 16 s of the empty square, which one person enters after 12 s."""

    def write_file(path):
        actors = generate_scenario(3, 16, [(12.3, "wrong way")], people_per_minute=0)
        full_size_path = render_video(path.with_name("late-entry-full-size.mp4"), actors, 16)
        apply_video_filter(full_size_path, path, "scale=320:180", "-crf", 10)

    return cached_file("late-entry.mp4", write_file)


def encode_video(source, output_directory, filename):
    return run_ffmpeg(source, output_directory / filename, *ENCODER_OPTIONS[filename].split())


def find_track_start(path, allow_idle_decoding):
    analyzer = FrameAnalyzer(MotionDetector())
    decoded_frame_count = 0
    with open_video(path) as container:
        decoder = Decoder(container)
        for packet_index, packet in enumerate(container.demux(decoder.stream)):
            for frame in decoder.decode_packet(packet, allow_idle_decoding and analyzer.is_idle):
                decoded_frame_count += 1
                observation = analyzer.analyze_frame(frame)
                if observation is not None and len(observation.rows):
                    return TrackStart(frame.time_s, packet_index / 10, decoded_frame_count)
    pytest.fail(f"No track was found in {path}.")


@pytest.mark.parametrize("filename", ENCODER_OPTIONS)
def test_idle_decoding_preserves_track_start_and_frame_indices(late_entry_video, tmp_path, filename):
    path = encode_video(late_entry_video, tmp_path, filename)
    full_start = find_track_start(path, allow_idle_decoding=False)
    idle_start = find_track_start(path, allow_idle_decoding=True)
    assert idle_start.decoded_frame_count < 0.6 * full_start.decoded_frame_count
    assert idle_start.frame_time_s == pytest.approx(full_start.frame_time_s, abs=0.21)
    assert idle_start.packet_time_s - full_start.packet_time_s < 0.5

    _, all_frames = decode_video(path)
    analyzed_frames = [frame for frame, _ in analyze_video(path)]
    assert (np.diff([frame.index for frame in analyzed_frames]) > 0).all()
    assert analyzed_frames[-1].index == 159
    for frame in analyzed_frames:
        assert frame.time_s == pytest.approx(frame.index / 10)
        assert np.array_equal(frame.get_luma(), all_frames[frame.index].get_luma())


def test_idle_decoding_tracks_person_within_one_second_of_entry(late_entry_video, tmp_path):
    path = encode_video(late_entry_video, tmp_path, "plain.mp4")
    _, frames = decode_video(path)
    background = frames[0].get_luma().astype(int)
    entry_time_s = next(frame.time_s for frame in frames if (np.abs(frame.get_luma() - background) > 40).sum() > 20)
    assert find_track_start(path, allow_idle_decoding=True).packet_time_s - entry_time_s <= 1


def test_idle_decoding_finds_person_at_next_keyframe_without_packet_size_change(
    late_entry_video, tmp_path, monkeypatch
):
    path = encode_video(late_entry_video, tmp_path, "plain.mp4")
    full_start = find_track_start(path, allow_idle_decoding=False)
    monkeypatch.setattr(IdleDecodePolicy, "can_skip_packets", lambda policy, frame_period_s: policy._is_gop_idle)
    idle_start = find_track_start(path, allow_idle_decoding=True)
    assert idle_start.frame_time_s == pytest.approx(full_start.frame_time_s, abs=0.21)
    assert idle_start.packet_time_s == 14


def test_idle_decoding_ignores_clock_overlay(late_entry_video, tmp_path):
    overlay = "drawbox=8:4:5:7:white:fill:enable='lt(mod(t,3),1)',drawbox=8:4:5:3:black:fill:enable='gt(mod(t,3),2)'"
    path = apply_video_filter(late_entry_video, tmp_path / "x.mp4", overlay, "-g", 20, "-crf", 28)
    assert sum(8 <= frame.time_s < 12 for frame, _ in analyze_video(path)) == 2
