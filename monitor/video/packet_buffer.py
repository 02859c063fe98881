"""A buffer of the latest compressed packets of a stream, so that a clip can start before its event."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import av
import numpy as np
from av.video.stream import VideoStream

from monitor.video.encoder import write_video
from monitor.video.frame import Frame
from monitor.video.limits import DECODER_OPTIONS, FrameSizeError
from monitor.video.stream_properties import VideoPacket, get_pixel_aspect

DEFAULT_RETENTION_S = 15.0
MAX_BUFFER_BYTES = 32 << 20
MAX_GOP_PACKETS = 20_000
CLIP_MAX_SIDE_PX = 960
CLIP_FPS = 10

_MIN_CLIP_FRAME_INTERVAL_S = 0.9 / CLIP_FPS  # Below the nominal interval, to tolerate timestamp jitter.

type TimedPacket = tuple[float, bytes]
"""A stream time in seconds, and a packet's data."""


@dataclass(frozen=True)
class StreamFormat:
    """The parameters needed to decode a stream's packets without its container."""

    codec_name: str
    extradata: bytes | None
    size: tuple[int, int]
    pixel_format: str | None
    pixel_aspect: Fraction
    rotation_degrees: int

    @classmethod
    def from_stream(cls, stream: VideoStream, rotation_degrees: int) -> Self:
        """Copy the parameters of `stream`."""
        codec = stream.codec_context
        size = (codec.width, codec.height)
        return cls(codec.name, codec.extradata, size, codec.pix_fmt, get_pixel_aspect(stream), rotation_degrees)

    def create_codec(self) -> av.VideoCodecContext:
        """Return a new single-threaded decoder."""
        codec = av.CodecContext.create(self.codec_name, "r")
        assert isinstance(codec, av.VideoCodecContext)
        codec.extradata = self.extradata
        codec.thread_count = 1
        codec.options = dict(DECODER_OPTIONS)
        codec.width, codec.height = self.size  # A webcam's raw packets do not include the frame size.
        if self.pixel_format:
            codec.pix_fmt = self.pixel_format
        return codec


@dataclass(frozen=True)
class PacketRange:
    """Consecutive packets that start at a keyframe, and the format in which to decode them."""

    packets: list[TimedPacket]
    stream_format: StreamFormat

    def decode_images(self, start_s: float) -> Iterator[tuple[float, np.ndarray]]:
        """Yield upright BGR images from stream time `start_s`, at up to about `CLIP_FPS`.

        Each is paired with its time relative to `start_s`. Packets that cannot be decoded are skipped.
        """
        stream_format = self.stream_format
        codec = stream_format.create_codec()
        # Frames leave the decoder later than their packets enter, so one iterator is shared by all packets.
        relative_times_s = (time_s - start_s for time_s, _ in self.packets)
        packets = [av.Packet(data) for _, data in self.packets]
        previous_time_s = -inf
        for packet in (*packets, None):
            with suppress(av.FFmpegError, FrameSizeError):
                for raw_frame, time_s in zip(codec.decode(packet), relative_times_s, strict=False):
                    if time_s >= max(0, previous_time_s + _MIN_CLIP_FRAME_INTERVAL_S):
                        previous_time_s = time_s
                        frame = Frame(raw_frame, 0, time_s, stream_format.pixel_aspect, stream_format.rotation_degrees)
                        yield time_s, frame.render_snapshot(CLIP_MAX_SIDE_PX)

    def encode_clip(self, start_s: float, annotate: Callable[[float, np.ndarray], np.ndarray] | None = None) -> bytes:
        """Transcode the packets from stream time `start_s` to H.264 in MP4, without audio.

        Args:
            start_s: The stream time of the clip's start.
            annotate: Takes each image's stream time and the image, and returns the image to encode.

        Returns:
            The file's content. It is empty if no frame could be decoded or the temporary file could not be written.
        """
        timed_images = self.decode_images(start_s)
        if annotate is not None:
            timed_images = ((time_s, annotate(start_s + time_s, image)) for time_s, image in timed_images)
        try:
            with TemporaryDirectory(prefix="slda-monitor-") as temporary_directory:
                clip_path = Path(temporary_directory, "clip.mp4")
                write_video(clip_path, timed_images, CLIP_FPS)
                return clip_path.read_bytes()
        except OSError, av.FFmpegError:
            return b""


class PacketRingBuffer:
    """The latest packets of a stream, stored and evicted as whole GOPs (groups of pictures).

    Attributes:
        size_bytes: The total size of the buffered packets.
        retention_s: The minimum duration to keep, as far as it fits in `MAX_BUFFER_BYTES`.
    """

    def __init__(self, stream: VideoStream, rotation_degrees: int) -> None:
        self.size_bytes = 0
        self.retention_s = DEFAULT_RETENTION_S
        self._gops: deque[list[TimedPacket]] = deque()
        self._stream_format = StreamFormat.from_stream(stream, rotation_degrees)

    def add_packet(self, packet: VideoPacket, time_s: float) -> None:
        """Append `packet`, whose stream time is `time_s`. It is dropped unless its GOP's keyframe is buffered."""
        if packet.is_keyframe:
            self._gops.append([])
        if not self._gops or not packet.size:
            return
        self._gops[-1].append((time_s, bytes(packet)))
        self.size_bytes += packet.size
        while self._gops and self._should_evict_oldest_gop(time_s):
            self.size_bytes -= sum(len(data) for _, data in self._gops.popleft())

    def get_packets_since(self, start_s: float) -> PacketRange:
        """Return the packets from the last keyframe at or before `start_s`, or all packets if there is none."""
        gops = list(self._gops)
        earlier_indices = (index for index, gop in enumerate(gops) if _get_start_time_s(gop) <= start_s)
        first_index = max(earlier_indices, default=0)
        return PacketRange([packet for gop in gops[first_index:] for packet in gop], self._stream_format)

    def _should_evict_oldest_gop(self, time_s: float) -> bool:
        gops = self._gops
        if self.size_bytes > MAX_BUFFER_BYTES or len(gops[-1]) > MAX_GOP_PACKETS:
            return True
        return len(gops) > 1 and _get_start_time_s(gops[1]) < time_s - self.retention_s


def _get_start_time_s(gop: list[TimedPacket]) -> float:
    keyframe_time_s, _ = gop[0]
    return keyframe_time_s
