"""Assignment of an index and a time to each frame, despite unreliable timestamps and undecoded packets."""

from bisect import insort
from collections import deque
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import av

from monitor.video.stream_properties import VideoPacket

MAX_GAP_S = 1.5
"""A longer interval between frames is a discontinuity. Tracks do not continue across it."""

MAX_PENDING_FRAMES = 2048
"""Beyond this number of packets without a decoded frame, the oldest is counted as skipped."""

_MAX_RATE_SAMPLES = 1024


@dataclass(frozen=True)
class StreamClockParameters:
    """Thresholds for interpreting timestamps.

    Attributes:
        max_forward_step_s: Where timestamps may jump, a longer step is a jump, not elapsed time.
        max_jitter_s: A timestamp that decreases by less than this belongs to a late frame, and is not a jump.
        burst_interval_s: Frames that are closer than this, and than `burst_period_fraction` of the frame period, are
            in a burst: they were timestamped on arrival.
        burst_period_fraction: See `burst_interval_s`.
        max_burst_duration_s: A longer burst is evidence of a higher frame rate.
        max_recovery_periods: A burst followed by an interval of fewer frame periods was the recovery from a stall.
        max_lead_s: The maximum recorded lead of the clock over the timestamps.
        slew_fraction: The fraction by which each step is shortened while the clock leads.
        rate_window_s: The frame period is averaged over this duration.
        min_rate_span_s: The frame period is updated only from samples that span more than this.
    """

    max_forward_step_s: float = 10.0
    max_jitter_s: float = 0.3
    burst_interval_s: float = 0.025
    burst_period_fraction: float = 0.5
    max_burst_duration_s: float = 1.0
    max_recovery_periods: float = 1.5
    max_lead_s: float = 5.0
    slew_fraction: float = 0.05
    rate_window_s: float = 4.0
    min_rate_span_s: float = 0.5


_PARAMETERS = StreamClockParameters()


class _RateSample(NamedTuple):
    """A frame that was not in a burst, or was the first of one."""

    timestamp_s: float
    frame_number: int


class StreamClock:
    """Converts timestamps to a time that starts at 0 and increases strictly.

    Regular timestamps are followed exactly, at any frame rate. The frames of a burst are spaced at the mean frame
    period. That puts the clock ahead of the timestamps, and the lead is subtracted from the following pause.

    Args:
        frame_period_s: The nominal interval between frames.
        may_jump: True for live streams, and for containers whose timestamps can be reset midway.

    Attributes:
        frame_period_s: The recent mean interval between frames.
        discontinuity_count: The number of intervals that were unknown or longer than `MAX_GAP_S`.
    """

    def __init__(self, frame_period_s: float, may_jump: bool = False) -> None:
        self.frame_period_s = frame_period_s
        self.discontinuity_count = 0
        self._may_jump = may_jump
        self._time_s: float | None = None
        self._previous_timestamp_s: float | None = None
        self._lead_s = 0.0
        self._frame_count = 0
        self._was_in_burst = False
        self._rate_samples: deque[_RateSample] = deque(maxlen=_MAX_RATE_SAMPLES)

    def advance_frame(self, timestamp_s: float | None) -> float:
        """Return the time of the next frame. A frame without a timestamp is one period after the previous frame."""
        self._frame_count += 1
        if timestamp_s is None or self._previous_timestamp_s is None:
            step_s = self.frame_period_s
            if self._previous_timestamp_s is not None:
                timestamp_s = self._previous_timestamp_s + step_s
            if timestamp_s is not None:
                self._rate_samples.append(_RateSample(timestamp_s, self._frame_count))
        else:
            step_s = self._consume_interval(timestamp_s, timestamp_s - self._previous_timestamp_s)
        self._previous_timestamp_s = timestamp_s
        self._time_s = 0.0 if self._time_s is None else self._time_s + step_s
        return self._time_s

    def _consume_interval(self, timestamp_s: float, interval_s: float) -> float:
        """Update the lead and the frame period for an interval between timestamps, and return the clock's step."""
        parameters = _PARAMETERS
        period_s = self.frame_period_s
        is_forward_jump = self._may_jump and interval_s > parameters.max_forward_step_s
        is_jump = is_forward_jump or interval_s < -parameters.max_jitter_s
        is_in_burst = interval_s < min(parameters.burst_interval_s, period_s * parameters.burst_period_fraction)
        if is_jump:
            step_s = period_s
            self._lead_s = 0.0
        else:
            min_step_s = (1 - parameters.slew_fraction) * min(interval_s, period_s)
            step_s = period_s if is_in_burst else max(interval_s - self._lead_s, min_step_s)
            self._lead_s = min(self._lead_s + step_s - interval_s, parameters.max_lead_s)

        samples = self._rate_samples
        if is_jump or step_s > MAX_GAP_S:
            self.discontinuity_count += 1
            samples.clear()
        elif self._was_in_burst and not is_in_burst and interval_s < parameters.max_recovery_periods * period_s:
            samples.clear()  # The recovery from a single stall is no evidence of the frame rate.
        self._was_in_burst = is_in_burst
        if not samples or not is_in_burst or timestamp_s - samples[-1].timestamp_s > parameters.max_burst_duration_s:
            self._update_frame_period(timestamp_s)
        return step_s

    def _update_frame_period(self, timestamp_s: float) -> None:
        samples = self._rate_samples
        while len(samples) > 1 and timestamp_s - samples[1].timestamp_s >= _PARAMETERS.rate_window_s:
            samples.popleft()
        if samples:
            span_s = timestamp_s - samples[0].timestamp_s
            if span_s > _PARAMETERS.min_rate_span_s:
                self.frame_period_s = span_s / (self._frame_count - samples[0].frame_number)
        samples.append(_RateSample(timestamp_s, self._frame_count))


class _PendingFrame(NamedTuple):
    """A packet whose frame has not been decoded. The first three fields sort it into presentation order."""

    epoch: int
    """Incremented whenever the decoding timestamp decreases."""
    sort_pts: float
    """The packet's presentation timestamp, or the previous packet's if it has none."""
    sequence_number: int
    pts: int | None
    timestamp_s: float | None
    is_keyframe: bool


class FrameTimeline:
    """Counts and times every frame of a stream, including frames that are never decoded.

    Each packet represents one frame. Pending frames that precede a decoded frame are counted as skipped.

    Args:
        clock: Converts the frames' timestamps to times.
        has_reordering: Whether the decoding order differs from the presentation order.

    Attributes:
        frame_count: The number of frames decoded or skipped so far.
        time_s: The time of the latest of them.
        has_reliable_pts: Whether a presentation timestamp identifies a frame. It does not in containers that
            timestamp reordered frames in decoding order.
    """

    def __init__(self, clock: StreamClock, has_reordering: bool) -> None:
        self.frame_count = 0
        self.time_s = 0.0
        self.has_reliable_pts = not has_reordering
        self._clock = clock
        self._pending_frames: list[_PendingFrame] = []
        self._epoch = 0
        self._sequence_number = 0
        self._latest_dts = -inf
        self._latest_pts = -inf

    def add_packet(self, packet: VideoPacket) -> None:
        """Register the next packet in decoding order."""
        dts = packet.dts
        if dts is not None:
            if dts < self._latest_dts:
                self._epoch += 1
                self._latest_pts = -inf
            self._latest_dts = dts
        pts = packet.pts
        timestamp_s = None
        if pts is not None:
            self.has_reliable_pts |= pts < self._latest_pts
            self._latest_pts = pts
            timestamp_s = pts * float(packet.time_base)
        self._sequence_number += 1
        pending_frame = _PendingFrame(
            self._epoch, self._latest_pts, self._sequence_number, pts, timestamp_s, packet.is_keyframe
        )
        insort(self._pending_frames, pending_frame)
        if len(self._pending_frames) > MAX_PENDING_FRAMES:
            self._consume_frames(1)

    def is_already_skipped(self, raw_frame: av.VideoFrame) -> bool:
        """Return whether `raw_frame` is no longer pending. Corrupt data can make a decoder output a frame late."""
        if not self.has_reliable_pts or raw_frame.pts is None:
            return False
        return all(pending_frame.pts != raw_frame.pts for pending_frame in self._pending_frames)

    def advance_to_frame(self, raw_frame: av.VideoFrame) -> int:
        """Make `raw_frame` the latest frame, and return the number of frames that were skipped before it."""
        skipped_count = self._find_pending_index(raw_frame)
        if not self._pending_frames:  # One packet contained two frames.
            self._pending_frames.append(
                _PendingFrame(self._epoch, self._latest_pts, self._sequence_number, None, None, False)
            )
        self._consume_frames(skipped_count + 1)
        return skipped_count

    def skip_pending_frames(self) -> int:
        """Count all pending frames as skipped, and return their number."""
        skipped_count = len(self._pending_frames)
        self._consume_frames(skipped_count)
        return skipped_count

    def _find_pending_index(self, raw_frame: av.VideoFrame) -> int:
        """Match by presentation timestamp, or else by the keyframe flag. The default is the first pending frame."""
        pts = raw_frame.pts
        if self.has_reliable_pts and pts is not None:
            for index, pending_frame in enumerate(self._pending_frames):
                if pending_frame.pts == pts:
                    return index
        if raw_frame.key_frame:
            for index, pending_frame in enumerate(self._pending_frames):
                if pending_frame.is_keyframe:
                    return index
        return 0

    def _consume_frames(self, frame_count: int) -> None:
        for pending_frame in self._pending_frames[:frame_count]:
            self.time_s = self._clock.advance_frame(pending_frame.timestamp_s)
        del self._pending_frames[:frame_count]
        self.frame_count += frame_count
