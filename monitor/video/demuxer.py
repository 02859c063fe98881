"""Demuxing of video files that may be corrupt or truncated."""

from collections.abc import Iterator
from datetime import datetime
from typing import cast

import av
from av.container import InputContainer

from monitor.video.stream_properties import VideoPacket

MAX_CONSECUTIVE_FAILURES = 100

TRUNCATION_TOLERANCE_S = 1.0
"""A file is truncated if it ends more than this before its declared duration."""

_FORMATS_WITH_DECLARED_DURATION = ("mov", "matroska", "flv")
_LATEST_EPOCH_YEAR = 1980  # A recorder whose clock is not set writes its epoch as the creation time.


class PacketReader:
    """An iterable of the packets of a container's first video stream, which continues past corrupt data.

    Attributes:
        byte_offset: The position of the latest packet in the file.
        is_truncated: After iteration, whether the readable data ended before the declared end.
    """

    def __init__(self, container: InputContainer) -> None:
        self.byte_offset = 0
        self.is_truncated = False
        self._container = container

    def __iter__(self) -> Iterator[VideoPacket]:
        video_stream_index = self._container.streams.video[0].index
        failure_count = 0
        end_s = 0.0  # Of any stream, because the declared duration includes audio.
        while failure_count < MAX_CONSECUTIVE_FAILURES:
            try:
                for packet in self._container.demux():
                    if packet.pts is not None:
                        end_s = max(end_s, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
                    if packet.size and packet.stream_index == video_stream_index:
                        self.byte_offset = max(self.byte_offset + 1, packet.pos or 0)
                        failure_count = 0
                        yield cast(VideoPacket, packet)
                break
            except av.FFmpegError, IndexError:  # PyAV raises IndexError when corrupt data looks like a new stream.
                failure_count += 1
        self.is_truncated = (
            failure_count == MAX_CONSECUTIVE_FAILURES
            or 0 < end_s < self._get_declared_duration_s() - TRUNCATION_TOLERANCE_S
        )

    def _get_declared_duration_s(self) -> float:
        """Return the duration in the header, or 0 for formats in which FFmpeg only estimates it."""
        container = self._container
        format_name = container.format.name.partition(",")[0]
        if format_name == "avi":
            video_stream = container.streams.video[0]
            return video_stream.frames * float(video_stream.time_base)
        if format_name in _FORMATS_WITH_DECLARED_DURATION:
            return (container.duration or 0) / av.time_base
        return 0.0


def read_creation_time(container: InputContainer) -> datetime | None:
    """Return the wall-clock time of the first frame, if the metadata has one. A naive time is local."""
    try:
        creation_time = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None
    if creation_time.year <= _LATEST_EPOCH_YEAR:
        return None
    return creation_time if creation_time.tzinfo else creation_time.astimezone()
