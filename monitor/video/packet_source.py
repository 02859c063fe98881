"""Demuxing of a live source on a thread, so that slow analysis does not block the network and its lag is measurable."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from queue import Empty, Queue

from av.container import InputContainer

from monitor.common.backoff import ExponentialBackoff
from monitor.common.errors import UserError
from monitor.video.stream_properties import VideoPacket, get_frame_rate
from monitor.video.streams import READ_TIMEOUT_S, LoginRefusedError, StreamSource, open_source

MAX_QUEUED_EVENTS = 256
MIN_RETRY_DELAY_S = 0.5
MAX_RETRY_DELAY_S = 8.0
LOGIN_RETRY_DELAY_S = 300.0

STABLE_CONNECTION_S = 60
"""A connection that lasts longer than this resets the retry delay."""

STALL_TIMEOUT_S = 40.0
"""Much longer than all of FFmpeg's timeouts, which do not cover DNS resolution."""

MAX_TIMESTAMP_STEP_S = 10.0
"""A longer step between timestamps is a jump."""

_MIN_JITTER_FACTOR = 0.7
_FORMATS_WITHOUT_TIMESTAMPS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg assumes 25 fps for these.
_ARRIVAL_TIME_BASE = Fraction(1, 1000)


@dataclass(frozen=True)
class SourceOpened:
    """A connection was established."""

    container: InputContainer


@dataclass(frozen=True)
class ReceivedPacket:
    """A video packet of the current connection.

    Attributes:
        packet: The packet.
        time_s: The stream time since the connection's first packet, in decoding order.
        received_monotonic_s: The monotonic time at which the packet was received.
    """

    packet: VideoPacket
    time_s: float
    received_monotonic_s: float


@dataclass(frozen=True)
class SourceClosed:
    """A connection ended or could not be established.

    Attributes:
        error_message: The reason, or None if a file was played to its end.
    """

    error_message: str | None


type SourceEvent = SourceOpened | ReceivedPacket | SourceClosed


def demux_with_timestamps(container: InputContainer, source: StreamSource) -> Iterator[VideoPacket]:
    """Return the video packets of `container`. Those of a live stream without timestamps get their arrival time.

    Call this before creating a decoder, because it may change the stream's time base.
    """
    stream = container.streams.video[0]
    if source.url.is_file or container.format.name not in _FORMATS_WITHOUT_TIMESTAMPS:
        return container.demux(stream)
    start_monotonic_s = time.monotonic()

    def set_arrival_timestamp(packet: VideoPacket) -> VideoPacket:
        if packet.size:
            timestamp = round((time.monotonic() - start_monotonic_s) / _ARRIVAL_TIME_BASE)
            packet.time_base = _ARRIVAL_TIME_BASE
            packet.duration = 0
            packet.pts = timestamp
            packet.dts = timestamp
        return packet

    stream.time_base = _ARRIVAL_TIME_BASE
    return map(set_arrival_timestamp, container.demux(stream))


class PacketSource:
    """Reads `source` on a daemon thread, and reconnects after failures until the process exits.

    A file is played in real time.
    """

    def __init__(self, source: StreamSource) -> None:
        self._source = source
        self._events: Queue[SourceEvent] = Queue(MAX_QUEUED_EVENTS)
        self._has_unacknowledged_event = False
        # The time of the thread's latest event, or the time at which it will next wake.
        self._activity_monotonic_s = time.monotonic()
        threading.Thread(target=self._run_connection_loop, daemon=True).start()

    @property
    def is_stalled(self) -> bool:
        """Whether the thread has been blocked for more than `STALL_TIMEOUT_S`."""
        return time.monotonic() - self._activity_monotonic_s > STALL_TIMEOUT_S

    def get_next_event(self, timeout_s: float) -> SourceEvent | None:
        """Remove and return the next event, or return None if there is none within `timeout_s`.

        A container stays open until the call after the one that returned its last packet.
        """
        if self._has_unacknowledged_event:
            self._events.task_done()
        try:
            event = self._events.get(timeout=timeout_s)
        except Empty:
            event = None
        self._has_unacknowledged_event = event is not None
        return event

    def _publish_event(self, event: SourceEvent) -> None:
        self._events.put(event)
        self._activity_monotonic_s = time.monotonic()

    def _run_connection_loop(self) -> None:
        backoff = ExponentialBackoff(MIN_RETRY_DELAY_S, MAX_RETRY_DELAY_S, _MIN_JITTER_FACTOR)
        while True:
            attempt_start_s = time.monotonic()
            try:
                self._read_source()
            except UserError as error:
                self._publish_event(SourceClosed(str(error)))
                if time.monotonic() - attempt_start_s > STABLE_CONNECTION_S:
                    backoff.reset_delay()
                else:
                    backoff.increase_delay()
                delay_s = LOGIN_RETRY_DELAY_S if isinstance(error, LoginRefusedError) else backoff.delay_s
                retry_monotonic_s = attempt_start_s + backoff.apply_jitter(delay_s)
            else:
                self._publish_event(SourceClosed(None))
                if self._source.loop:
                    continue
                self._activity_monotonic_s = inf
                return
            self._activity_monotonic_s = max(retry_monotonic_s, time.monotonic() + MIN_RETRY_DELAY_S)
            _sleep_until(self._activity_monotonic_s)

    def _read_source(self) -> None:
        """Read one connection. Only a file returns normally: the end of a live stream raises `UserError`."""
        with open_source(self._source) as container:
            try:
                self._publish_packets(container)
            finally:
                self._events.join()  # The consumer needs the container until it has processed every packet.
        url = self._source.url
        if not url.is_file:
            raise UserError(f"{url} stopped sending. Check the camera's power and the network.")

    def _publish_packets(self, container: InputContainer) -> None:
        is_file = self._source.url.is_file
        frame_period_s = 1 / get_frame_rate(container.streams.video[0])
        packets = demux_with_timestamps(container, self._source)
        self._publish_event(SourceOpened(container))
        start_monotonic_s = time.monotonic()
        time_s = -frame_period_s
        previous_timestamp_s = None
        for packet in packets:
            if not is_file and time.monotonic() - self._activity_monotonic_s >= READ_TIMEOUT_S:
                return  # After a timeout, FFmpeg returns its buffered packets and would then wait for another timeout.
            timestamp_s = None if packet.dts is None else float(packet.dts * packet.time_base)
            time_s += _compute_step_s(previous_timestamp_s, timestamp_s, frame_period_s)
            previous_timestamp_s = timestamp_s
            if is_file:
                _sleep_until(start_monotonic_s + time_s)
            self._publish_event(ReceivedPacket(packet, time_s, time.monotonic()))


def _compute_step_s(previous_timestamp_s: float | None, timestamp_s: float | None, frame_period_s: float) -> float:
    """Return the interval between two timestamps, or `frame_period_s` if it is unknown or implausible."""
    if previous_timestamp_s is None or timestamp_s is None:
        return frame_period_s
    step_s = timestamp_s - previous_timestamp_s
    return step_s if 0 < step_s <= MAX_TIMESTAMP_STEP_S else frame_period_s


def _sleep_until(monotonic_s: float) -> None:
    time.sleep(max(0, monotonic_s - time.monotonic()))
