"""Frame indices, times, rotation and error recovery."""

import av
import numpy as np
import pytest

from testing.analysis import analyze_video
from testing.marks import requires_ffmpeg
from testing.videos import apply_video_filter, concatenate_files, decode_video, get_walkers_video, run_ffmpeg

pytestmark = requires_ffmpeg
X265_PARAMETERS = "log-level=0:keyint=30:min-keyint=30:bframes=0"
X265_OPTIONS = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", X265_PARAMETERS)


@pytest.fixture
def reordered_video(cached_file):
    """Return 120 small frames at 10 fps, with B-frames and a keyframe interval of 20."""
    options = ("-vf", "scale=320:180", "-preset", "veryfast", "-g", 20)
    return cached_file("reordered.mp4", lambda path: run_ffmpeg(get_walkers_video(cached_file), path, *options))


def remux_video(source, target, *options):
    return run_ffmpeg(source, target, "-c", "copy", *options)


@pytest.mark.parametrize(
    ("filename", "format_name"), [("x.mkv", "matroska"), ("x.ts", "mpegts"), ("x.flv", "flv"), ("x.dav", "h264")]
)
def test_decoder_assigns_indices_and_times_in_any_container(reordered_video, tmp_path, filename, format_name):
    decoder, frames = decode_video(remux_video(reordered_video, tmp_path / filename, "-f", format_name))
    assert [frame.index for frame in frames] == list(range(120))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(120) / 10, abs=0.002)
    assert not decoder.damaged_intervals


def test_decoder_starts_immediately_in_file_trimmed_between_keyframes(reordered_video, tmp_path):
    decoder, frames = decode_video(remux_video(reordered_video, tmp_path / "x.mp4", "-output_ts_offset", -0.5))
    assert (frames[0].index, len(frames), decoder.damaged_frame_count) == (0, 115, 0)


def test_timestamp_jump_ends_tracks_and_analysis_continues(reordered_video, tmp_path):
    normal_part = remux_video(reordered_video, tmp_path / "a.ts")
    offset_part = remux_video(reordered_video, tmp_path / "j.ts", "-output_ts_offset", 9800)
    path = concatenate_files(tmp_path / "all.ts", normal_part, offset_part, normal_part)
    track_ids_by_part = [set(), set(), set()]
    for frame, observation in analyze_video(path):
        assert frame.time_s == pytest.approx(frame.index / 10)
        track_ids_by_part[frame.index // 120].update(observation.rows["track"].tolist())
    assert all(track_ids_by_part)
    assert sum(map(len, track_ids_by_part)) == len(set.union(*track_ids_by_part))


def test_decoder_applies_rotation_metadata(reordered_video, tmp_path):
    sideways_path = apply_video_filter(reordered_video, tmp_path / "sideways.mp4", "transpose=1", "-frames", 1)
    tagged_path = tmp_path / "tagged.mp4"
    with av.open(sideways_path) as input_container, av.open(tagged_path, "w") as output_container:
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        stream.set_display_rotation(90)
        packet = next(input_container.demux())
        packet.stream = stream
        output_container.mux(packet)
    _, (frame, *_) = decode_video(tagged_path)
    _, (original_frame, *_) = decode_video(reordered_video)
    assert frame.size == original_frame.size
    assert np.abs(frame.get_luma().astype(int) - original_frame.get_luma()).mean() < 3


@pytest.mark.parametrize("filename", ["x.mp4", "x.hevc"])
def test_decoder_skips_and_counts_frames_after_lost_keyframe(reordered_video, cached_file, tmp_path, filename):
    hevc_video = cached_file("hevc.mp4", lambda path: run_ffmpeg(reordered_video, path, *X265_OPTIONS))
    decoder, frames = decode_video(remux_video(hevc_video, tmp_path / filename, "-bsf:v", "noise=drop='eq(n,30)'"))
    assert [frame.index for frame in frames] == [*range(30), *range(59, 119)]
    assert decoder.damaged_frame_count == 29
    assert frames[29].segment_id != frames[30].segment_id


@pytest.mark.parametrize("noise_amount", [2, 50])
def test_decoder_recovers_from_corruption_at_next_keyframe(reordered_video, tmp_path, noise_amount):
    bitstream_filter = f"noise=amount='if(between(n,40,50),{noise_amount},0)'"
    decoder, frames = decode_video(remux_video(reordered_video, tmp_path / "x.mp4", "-bsf:v", bitstream_filter))
    (interval,) = decoder.damaged_intervals
    assert (interval.start_s, interval.end_s) == pytest.approx((4, 6), abs=0.3)
    assert [frame.index for frame in frames if frame.time_s > 4.5] == list(range(60, 120))
    assert decoder.damaged_frame_count == 120 - len(frames)


def test_decoder_reports_no_damage_for_stream_joined_mid_gop(reordered_video, tmp_path):
    decoder, frames = decode_video(remux_video(reordered_video, tmp_path / "x.ts", "-bsf:v", "noise=drop='lt(n,7)'"))
    assert (frames[0].index, len(frames), decoder.damaged_frame_count) == (13, 100, 0)
