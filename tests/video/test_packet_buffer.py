"""The packet ring buffer, and the clips that are encoded from it."""

import io
import subprocess

import av
import pytest

from monitor.video import packet_buffer
from monitor.video.files import open_video
from monitor.video.packet_buffer import DEFAULT_RETENTION_S, PacketRingBuffer
from testing.daemon_process import DaemonProcess
from testing.marks import requires_ffmpeg, requires_programs
from testing.polling import wait_until
from testing.servers import MediamtxServer

pytestmark = requires_ffmpeg


def generate_test_pattern(path, options):
    """Encode a 160x96 test pattern at 10 fps with the FFmpeg `options`, and return `path`."""
    command = f"ffmpeg -v error -f lavfi -i testsrc=s=160x96:r=10 {options}"
    subprocess.run([*command.split(), path], check=True)
    return path


def fill_buffer(path, rotation_degrees=0):
    """Add the packets of a 10 fps video to a buffer, and yield the buffer after each."""
    with open_video(path) as container:
        ring_buffer = PacketRingBuffer(container.streams.video[0], rotation_degrees)
        for packet_index, packet in enumerate(container.demux(video=0)):
            ring_buffer.add_packet(packet, packet_index / 10)
            yield ring_buffer


@pytest.fixture
def long_gop_video(cached_file):
    """Return 120 s of video with one keyframe per minute."""
    options = "-t 120 -c:v libx264 -preset ultrafast -g 600 -sc_threshold 0 -pix_fmt yuv420p"
    return cached_file("long-gop.mp4", lambda path: generate_test_pattern(path, options))


@pytest.mark.parametrize("encoder", ["libx265 -preset ultrafast -x265-params log-level=none", "mjpeg", "rawvideo"])
def test_encode_clip_gives_upright_h264_without_audio(tmp_path, encoder):
    options = f"-f lavfi -i sine=r=8000 -t 6 -c:a pcm_alaw -pix_fmt yuvj422p -c:v {encoder}"
    *_, ring_buffer = fill_buffer(generate_test_pattern(tmp_path / "camera.nut", options), rotation_degrees=90)
    with av.open(io.BytesIO(ring_buffer.get_packets_since(2).encode_clip(2))) as clip:
        (codec,) = [stream.codec_context for stream in clip.streams]
        assert (codec.name, codec.pix_fmt, codec.width) == ("h264", "yuv420p", 96)
        assert len(list(clip.decode(video=0))) == 40


def test_ring_buffer_keeps_only_retention_period(regular_video):
    *_, ring_buffer = fill_buffer(regular_video)
    oldest_time_s, _ = ring_buffer.get_packets_since(0).packets[0]
    assert 180 - DEFAULT_RETENTION_S - 3 < oldest_time_s <= 180 - DEFAULT_RETENTION_S


def test_ring_buffer_limits_bytes_with_long_gop(long_gop_video, monkeypatch):
    monkeypatch.setattr(packet_buffer, "MAX_BUFFER_BYTES", 20_000)
    assert 15_000 < max(ring_buffer.size_bytes for ring_buffer in fill_buffer(long_gop_video)) <= 20_000


@requires_programs("mediamtx")
def test_camera_is_up_before_first_keyframe(tmp_path, long_gop_video):
    with (
        MediamtxServer(tmp_path) as server,
        server.publish_video(long_gop_video, "a"),
        DaemonProcess(tmp_path, cameras={"gate": server.build_camera_config("a")}, detector="motion") as daemon,
    ):
        wait_until(lambda: daemon.get_camera_status("gate")["up"])
        assert daemon.get_metrics()["slda_frames_analysed_total", "gate"] == 0
