"""Oversized frames are rejected, with the limit in the message."""

import subprocess
from fractions import Fraction

import av
import pytest

from monitor.common.errors import UserError
from monitor.config.urls import Address
from monitor.video.decoder import Decoder
from monitor.video.files import open_video
from monitor.video.frame import Frame
from monitor.video.limits import FrameSizeError, limit_allocation_size
from monitor.video.streams import StreamSource
from testing.marks import requires_ffmpeg
from testing.socket_server import serve_connections
from testing.videos import decode_video, get_open_error

OVERSIZED = "8448x4608"
ENCODER_ARGUMENTS = {
    "h264": "-c:v libx264 -preset ultrafast -g 10 -f h264",
    "mjpeg": "-c:v mjpeg -f mjpeg",
    "flv": "-c:v libx264 -preset ultrafast -f flv",
}


def encode_video(format_name, size, frame_count):
    command = f"ffmpeg -f lavfi -i color=s={size} -frames:v {frame_count} -threads 1 {ENCODER_ARGUMENTS[format_name]} -"
    return subprocess.run(command.split(), check=True, capture_output=True).stdout


@requires_ffmpeg
@pytest.mark.parametrize("format_name", ["h264", "mjpeg"])
def test_decoder_rejects_oversized_frames_midway(tmp_path, format_name):
    path = tmp_path / f"video.{format_name}"
    path.write_bytes(encode_video(format_name, "160x120", 200) + 3 * encode_video(format_name, OVERSIZED, 1))
    sizes = []
    with pytest.raises(UserError, match=f"{path}: .*limit of 8K"), open_video(path) as container:
        sizes.extend(frame.size for frame in Decoder(container).decode_all_frames())
    assert sizes == [(160, 120)] * 200


@requires_ffmpeg
def test_decoder_treats_one_oversized_header_as_damage(tmp_path):
    valid_frames = encode_video("mjpeg", "160x120", 10)
    path = tmp_path / "video.mjpeg"
    path.write_bytes(valid_frames + encode_video("mjpeg", OVERSIZED, 1) + valid_frames)
    decoder, frames = decode_video(path)
    assert (len(frames), decoder.damaged_frame_count) == (20, 1)


@requires_ffmpeg
@pytest.mark.parametrize("format_name", ["h264", "flv"])
def test_open_source_rejects_oversized_stream(tmp_path, format_name):
    content = encode_video(format_name, OVERSIZED, 1)
    path = tmp_path / f"video.{format_name}"
    path.write_bytes(content)

    def send_video(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(content) + content)

    with serve_connections(send_video) as port:
        for url in (str(path), f"http://127.0.0.1:{port}/{path.name}"):
            message = get_open_error(StreamSource(Address(url)))
            assert OVERSIZED in message
            assert "8K" in message


def test_limit_allocation_size_rejects_oversized_frame_buffer():
    limit_allocation_size()
    assert av.VideoFrame(8192, 4320, "yuv444p").width == 8192
    with pytest.raises(MemoryError):
        av.VideoFrame(16000, 16000, "yuv420p")


def test_frame_rejects_pixel_aspect_that_exceeds_limit():
    with pytest.raises(FrameSizeError, match="489600x1080"):
        Frame(av.VideoFrame(1920, 1080, "yuv420p"), 0, 0.0, Fraction(255))
