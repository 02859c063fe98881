"""Decoding of a container's video stream, with recovery from corrupt data and keyframe-only decoding when idle."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import av
from av.container import InputContainer
from av.format import Flags

from monitor.video.frame import Frame
from monitor.video.frame_difference import compute_change_mask
from monitor.video.idle_decoding import IdleDecodePolicy
from monitor.video.limits import DECODER_OPTIONS, FrameSizeError, is_frame_size_failure
from monitor.video.stream_properties import VideoPacket, get_frame_rate, get_pixel_aspect
from monitor.video.timestamps import FrameTimeline, StreamClock

MIN_UNFILTERED_PIXELS = 1280 * 720
"""Frames of this size skip the deblocking filter. They are downscaled for analysis, which hides the artefacts."""

MAX_DAMAGED_INTERVALS = 1000

DAMAGE_MERGE_GAP_S = 0.5
"""Damaged intervals that are closer than this are merged."""

MAX_OVERSIZED_PACKETS = 3
"""Fewer oversized packets count as damage, because a corrupt header can declare any size."""

_TIME_DECIMALS = 6


@dataclass(frozen=True)
class TimeInterval:
    """An interval of stream time."""

    start_s: float
    end_s: float


class Decoder:
    """Converts packets to frames. After corrupt data, it outputs no frame until the next intact keyframe.

    Decoding raises `FrameSizeError` while frames exceed the size limit. It can be resumed with the next packet.

    Args:
        container: An open container. Its first video stream is decoded.
        rotation_degrees: Clockwise rotation, applied in addition to the rotation in the stream's metadata.

    Attributes:
        stream: The video stream.
        fps: The nominal frame rate.
        damaged_intervals: The latest intervals whose frames were lost.
        damaged_frame_count: The total number of lost frames.
    """

    def __init__(self, container: InputContainer, rotation_degrees: int = 0) -> None:
        self.stream = container.streams.video[0]
        self.fps = get_frame_rate(self.stream)
        self.damaged_intervals: deque[TimeInterval] = deque(maxlen=MAX_DAMAGED_INTERVALS)
        self.damaged_frame_count = 0
        self._container = container
        self._rotation_degrees = rotation_degrees
        self._pixel_aspect = get_pixel_aspect(self.stream)
        self._codec = self.stream.codec_context
        _configure_codec(self._codec)
        may_jump = bool(container.format.flags & (Flags.ts_discont.value | Flags.no_file.value))
        self._clock = StreamClock(1 / self.fps, may_jump)
        self._timeline = FrameTimeline(self._clock, self._codec.has_b_frames)

        # Idle decoding. The deferred packets are the last keyframe, which was decoded, and the undecoded packets since.
        self._idle_policy = IdleDecodePolicy()
        self._deferred_packets: list[VideoPacket] = []
        self._idle_keyframe: Frame | None = None
        self._is_idle_keyframe_pending = False  # It has not been output yet.
        self._is_dropping_repeated_keyframe = False  # It was output, and is being decoded again.

        # Error recovery.
        self._is_awaiting_keyframe = True
        self._is_damaged = False
        self._has_failed_since_keyframe = False  # The decoder may output that keyframe only after the failure.
        self._is_gap_intentional = True  # Frames missing before the next one are not evidence of damage.
        self._recovery_count = 0
        self._oversized_packet_count = 0
        self._rejected_size = (0, 0)

    @property
    def frame_count(self) -> int:
        """The number of source frames so far, decoded or not."""
        return self._timeline.frame_count

    @property
    def duration_s(self) -> float:
        """The stream time at the end of the latest frame."""
        return self._timeline.time_s + self._clock.frame_period_s

    def decode_all_frames(self) -> Iterator[Frame]:
        """Demux and decode the rest of the stream."""
        for packet in self._container.demux(self.stream):
            yield from self.decode_packet(packet)

    def skip_packet(self, packet: VideoPacket) -> None:
        """Count, without decoding, a packet that precedes the keyframe at which decoding will start."""
        if packet.is_keyframe:
            self._timeline.skip_pending_frames()
        if packet.size and not packet.is_discard:
            self._timeline.add_packet(packet)

    def decode_packet(self, packet: VideoPacket, is_idle: bool = False) -> Iterator[Frame]:
        """Yield the frames that become available with `packet`.

        Args:
            packet: The next packet. An empty one without a timestamp marks the end of the stream.
            is_idle: Whether the analyzer sees no activity. If so, only keyframes may be output. When something moves,
                decoding resumes from the last keyframe, and every frame after it is output.
        """
        if not packet.size:
            if packet.dts is None:
                yield from self.flush_frames()
            return
        if packet.is_keyframe and self._is_awaiting_keyframe and not self._is_damaged:
            self._timeline.skip_pending_frames()
            self._is_awaiting_keyframe = not packet.is_discard  # A trimmed file may start with a hidden keyframe.
        if not packet.is_discard:
            self._timeline.add_packet(packet)

        self._idle_policy.record_packet(packet, is_idle)
        can_defer = (
            self._idle_policy.can_skip_packets(self._clock.frame_period_s)
            and not self._is_awaiting_keyframe
            and not packet.is_corrupt
        )
        if can_defer and packet.is_keyframe:
            yield from self._decode_idle_keyframe(packet)
        elif can_defer and self._deferred_packets:
            yield from self._defer_packet(packet)
        else:
            yield from self._decode_deferred_packets()
            yield from self._decode_in_sequence(packet)
        if self._oversized_packet_count >= MAX_OVERSIZED_PACKETS:
            raise FrameSizeError(*self._rejected_size)

    def flush_frames(self) -> Iterator[Frame]:
        """Yield the frames that are still buffered at the end of the stream."""
        yield from self._decode_deferred_packets()
        yield from self._decode_in_sequence(None)
        self._codec.flush_buffers()
        gap_start_s = self.duration_s
        lost_count = self._count_lost_frames(self._timeline.skip_pending_frames())
        if lost_count:
            self._record_damage(lost_count, gap_start_s, self.duration_s)
        if self._oversized_packet_count:
            raise FrameSizeError(*self._rejected_size)

    def _decode_idle_keyframe(self, packet: VideoPacket) -> Iterator[Frame]:
        """Decode a keyframe in isolation. If the scene is unchanged, discard the deferred packets before it."""
        if not self._deferred_packets:
            yield from self._decode_in_sequence(None)
        keyframe = self._decode_in_isolation(packet)
        is_scene_static = keyframe is not None
        if keyframe is not None and self._idle_keyframe is not None:
            change_mask = compute_change_mask(self._idle_keyframe, keyframe)
            if self._idle_policy.is_significant_change(change_mask):
                self._idle_policy.record_change(change_mask)
                is_scene_static = False
        if is_scene_static:
            yield from self._emit_idle_keyframe()
            self._deferred_packets = [packet]
            self._idle_keyframe = keyframe
            self._is_idle_keyframe_pending = True
        else:
            self._is_gap_intentional = True
            yield from self._decode_deferred_packets()
            yield from self._decode_in_sequence(packet)

    def _decode_in_isolation(self, packet: VideoPacket) -> Frame | None:
        """Return the keyframe in `packet`, or None unless it is exactly one intact frame. This resets the codec."""
        self._codec.flush_buffers()
        raw_frames = self._run_codec(packet) or []
        raw_frames += self._run_codec(None) or []
        self._codec.flush_buffers()
        if len(raw_frames) == 1 and _is_intact(raw_frames[0]):
            return self._create_frame(raw_frames[0])
        return None

    def _defer_packet(self, packet: VideoPacket) -> Iterator[Frame]:
        self._deferred_packets.append(packet)
        # In an open GOP, frames that are displayed before the keyframe follow it. Its index is known only after them.
        if (packet.pts or 0) >= (self._deferred_packets[0].pts or 0):
            yield from self._emit_idle_keyframe()

    def _emit_idle_keyframe(self) -> Iterator[Frame]:
        keyframe = self._idle_keyframe
        if keyframe is not None and self._is_idle_keyframe_pending:
            self._is_idle_keyframe_pending = False
            self._timeline.advance_to_frame(keyframe.raw)
            keyframe.index, keyframe.time_s, keyframe.segment_id = self._get_position()
            yield keyframe

    def _decode_deferred_packets(self) -> Iterator[Frame]:
        deferred_packets = self._deferred_packets
        if not deferred_packets:
            return
        self._deferred_packets = []
        self._idle_keyframe = None
        self._is_gap_intentional = self._is_idle_keyframe_pending
        self._is_dropping_repeated_keyframe = not self._is_idle_keyframe_pending
        for packet in deferred_packets:
            yield from self._decode_in_sequence(packet)

    def _run_codec(self, packet: VideoPacket | None) -> list[av.VideoFrame] | None:
        """Return the codec's output, or None if it fails. A `packet` of None drains the codec."""
        try:
            return self._codec.decode(packet)
        except av.FFmpegError as error:
            if packet is not None and is_frame_size_failure(self._codec, error):
                self._oversized_packet_count += 1
                self._rejected_size = (self._codec.width, self._codec.height)
            return None

    def _decode_in_sequence(self, packet: VideoPacket | None) -> Iterator[Frame]:
        raw_frames = self._run_codec(packet)
        if packet is not None:
            if raw_frames is None:
                self._has_failed_since_keyframe = True
                if not self._is_awaiting_keyframe:
                    self._mark_damaged()
            elif packet.is_keyframe:
                self._has_failed_since_keyframe = False
        for raw_frame in raw_frames or ():
            if raw_frame.key_frame and (raw_frame.width, raw_frame.height) == (self._codec.width, self._codec.height):
                self._oversized_packet_count = 0
            if self._is_dropping_repeated_keyframe:
                self._is_dropping_repeated_keyframe = not raw_frame.key_frame
                continue
            if self._is_damaged and self._timeline.is_already_skipped(raw_frame):
                continue
            if self._register_frame(raw_frame):
                yield self._create_frame(raw_frame)

    def _register_frame(self, raw_frame: av.VideoFrame) -> bool:
        """Advance the timeline to `raw_frame`, update the recovery state, and return whether the frame is usable."""
        gap_start_s = self.duration_s
        lost_count = self._count_lost_frames(self._timeline.advance_to_frame(raw_frame))
        has_valid_references = not self._is_awaiting_keyframe or (
            raw_frame.key_frame and not self._has_failed_since_keyframe
        )
        if _is_intact(raw_frame) and has_valid_references:
            if lost_count:
                self._record_damage(lost_count, gap_start_s, self._timeline.time_s)
            if lost_count or self._is_damaged:
                self._recovery_count += 1
            self._is_awaiting_keyframe = False
            self._is_damaged = False
            self._is_gap_intentional = False
            return True
        if self._is_damaged or not self._is_awaiting_keyframe:  # A stream that was joined mid-GOP is not damaged.
            self._mark_damaged()
            self._record_damage(lost_count + 1, gap_start_s, self.duration_s)
        return False

    def _count_lost_frames(self, skipped_count: int) -> int:
        """Return how many skipped frames count as damage. One skipped frame in an intact stream does not."""
        if self._is_gap_intentional:
            return 0
        return skipped_count if self._is_damaged or skipped_count > 1 else 0

    def _mark_damaged(self) -> None:
        self._is_damaged = True
        self._is_awaiting_keyframe = True

    def _record_damage(self, frame_count: int, start_s: float, end_s: float) -> None:
        self.damaged_frame_count += frame_count
        if self.damaged_intervals and start_s - self.damaged_intervals[-1].end_s < DAMAGE_MERGE_GAP_S:
            start_s = self.damaged_intervals.pop().start_s
        self.damaged_intervals.append(TimeInterval(start_s, end_s))

    def _get_position(self) -> tuple[int, float, int]:
        """Return the index, time and segment id of the timeline's latest frame."""
        segment_id = self._clock.discontinuity_count + self._recovery_count
        return self._timeline.frame_count - 1, round(self._timeline.time_s, _TIME_DECIMALS), segment_id

    def _create_frame(self, raw_frame: av.VideoFrame) -> Frame:
        index, time_s, segment_id = self._get_position()
        return Frame(raw_frame, index, time_s, self._pixel_aspect, self._rotation_degrees, segment_id)


def _configure_codec(codec: av.VideoCodecContext) -> None:
    codec.options = dict(DECODER_OPTIONS)
    if codec.name in ("h264", "hevc") and codec.width * codec.height >= MIN_UNFILTERED_PIXELS:
        codec.options = {**DECODER_OPTIONS, "skip_loop_filter": "all"}
    codec.thread_count = 1


def _is_intact(raw_frame: av.VideoFrame) -> bool:
    return not (raw_frame.is_corrupt or raw_frame.decode_error_flags)
