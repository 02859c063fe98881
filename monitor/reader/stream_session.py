"""Decode and analyze the packets of one connection to a camera, and shed load to stay in real time."""

import math
import secrets
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from av.container import InputContainer

from monitor.measurements.codebook import Codebook
from monitor.measurements.view import View
from monitor.transport.messages import SEND_BUFFER_DURATION_S, FrameResult, ReaderCounters
from monitor.video.decode_progress import DecodeProgress
from monitor.video.decoder import Decoder
from monitor.video.frame import Frame
from monitor.video.limits import FrameSizeError
from monitor.video.packet_buffer import DEFAULT_RETENTION_S, PacketRingBuffer
from monitor.video.packet_source import ReceivedPacket
from monitor.video.streams import StreamSource
from monitor.vision.frame_analyzer import FrameAnalyzer, Observation

VIEW_INTERVAL_S = 30.0
"""An unchanged view is resent at this interval."""
MAX_HISTORY_FRAMES = 5000

_FRAME_TIME_TOLERANCE_S = 2e-3


@dataclass(frozen=True)
class LoadSheddingParameters:
    """Limits on the time since a live packet was received. Frames of a file are never shed.

    Attributes:
        max_analysis_age_s: An older frame is not analyzed. It is still decoded, since later frames depend on it.
        max_decode_age_s: Above this age, decoding alone is too slow. Packets are skipped until the next keyframe.
    """

    max_analysis_age_s: float = 1.0
    max_decode_age_s: float = 3.0


PARAMETERS = LoadSheddingParameters()


@dataclass(frozen=True, slots=True)
class AnalyzedFrame:
    """A frame and its measurements: one `MEASUREMENT_DTYPE` row for each track."""

    frame: Frame
    rows: np.ndarray


class StreamSession:
    """Turns the packets of one connection into frame results, and keeps recent video for snapshots and clips.

    There are two time bases. Frame time is the decoder's, and is what the scorer receives. Packet time is that of
    `ReceivedPacket.time_s`, and indexes `packet_buffer`.

    Args:
        container: The open connection.
        source: The settings that `container` was opened with.
        analyzer: A new analyzer for this connection.
        counters: The reader's totals, which this session increments.
        progress: The reader's decode progress, which this session updates. It persists across connections.

    Attributes:
        connection_id: A random id, sent with every frame result.
        packet_buffer: The most recent packets.
        row_history: The packet time and the rows of each analyzed frame in `packet_buffer`.
        last_analyzed_frame: None until a frame has been analyzed.
        last_packet_time_s: The packet time of the last packet.
    """

    def __init__(
        self,
        container: InputContainer,
        source: StreamSource,
        analyzer: FrameAnalyzer,
        counters: ReaderCounters,
        progress: DecodeProgress | None = None,
    ) -> None:
        self._analyzer = analyzer
        self._counters = counters
        self._progress = progress or DecodeProgress()
        self._decoder = Decoder(container, source.rotation_degrees)
        self._is_live = not source.url.is_file
        self._is_skipping_packets = False
        self._last_sent_view: View | None = None
        self._last_view_time_s = -math.inf
        self.connection_id = secrets.randbits(32)
        self.packet_buffer = PacketRingBuffer(self._decoder.stream, source.rotation_degrees)
        self.row_history: deque[tuple[float, np.ndarray]] = deque(maxlen=MAX_HISTORY_FRAMES)
        self.last_analyzed_frame: AnalyzedFrame | None = None
        self.last_packet_time_s = 0.0

    @property
    def view(self) -> View | None:
        """The camera's current view, or None if the analyzer has none yet."""
        return self._analyzer.view

    def apply_settings(self, codebook: Codebook | None) -> None:
        """Use `codebook` from the next frame on, and resend the view, since the scorer may have restarted."""
        self._analyzer.codebook = codebook
        self._last_sent_view = None

    def find_packet_time_s(self, frame_time_s: float) -> float | None:
        """Return the packet time of the frame at `frame_time_s`, or None if it has no rows in `row_history`."""
        for packet_time_s, rows in self.row_history:
            if len(rows) and abs(rows["time_s"][0] - frame_time_s) < _FRAME_TIME_TOLERANCE_S:
                return packet_time_s
        return None

    def process_packet(self, received_packet: ReceivedPacket, backlog_age_s: float = 0.0) -> Iterator[FrameResult]:
        """Buffer and decode a packet, and yield a result for each analyzed frame. Exhaust the iterator.

        Args:
            received_packet: The next packet of this connection.
            backlog_age_s: How far the scorer is behind. Packets are retained that much longer, because the scorer
                may still request clips of them.
        """
        self.packet_buffer.retention_s = DEFAULT_RETENTION_S + min(backlog_age_s, SEND_BUFFER_DURATION_S)
        self.packet_buffer.add_packet(received_packet.packet, received_packet.time_s)
        self.last_packet_time_s = received_packet.time_s

        start_time_s = time.monotonic()
        if self._is_live and start_time_s - received_packet.received_monotonic_s > PARAMETERS.max_decode_age_s:
            self._is_skipping_packets = True
        elif received_packet.packet.is_keyframe:
            self._is_skipping_packets = False
        counters = self._counters
        if self._is_skipping_packets:
            counters.shed_frames += 1
            return

        initial_damaged_count = self._decoder.damaged_frame_count
        initial_analysis_duration_s = counters.analyse_s
        yield from self._analyze_packet(received_packet)
        counters.damaged_frames += self._decoder.damaged_frame_count - initial_damaged_count
        analysis_duration_s = counters.analyse_s - initial_analysis_duration_s
        counters.decode_s += time.monotonic() - start_time_s - analysis_duration_s

    def _analyze_packet(self, received_packet: ReceivedPacket) -> Iterator[FrameResult]:
        counters = self._counters
        received_time_s = received_packet.received_monotonic_s
        timed_rows = []
        time_base_offset_s = 0.0
        for frame in self._decode_packet(received_packet):
            # Only the last frame corresponds to this packet. The decoder delayed any earlier ones.
            time_base_offset_s = frame.time_s - received_packet.time_s
            decoded_time_s = time.monotonic()
            if self._is_live and decoded_time_s - received_time_s > PARAMETERS.max_analysis_age_s:
                counters.shed_frames += 1
                continue
            observation = self._analyzer.analyze_frame(frame)
            counters.analyse_s += time.monotonic() - decoded_time_s
            if observation is None:
                continue
            counters.analysed_frames += 1
            self.last_analyzed_frame = AnalyzedFrame(frame, observation.rows)
            timed_rows.append((frame.time_s, observation.rows))
            view = self._select_view_to_send(frame.time_s)
            if view is not None:
                self._last_sent_view = view
                self._last_view_time_s = frame.time_s
            yield self._build_frame_result(frame.time_s, time.monotonic() - received_time_s, observation, view)

        self.row_history.extend((frame_time_s - time_base_offset_s, rows) for frame_time_s, rows in timed_rows)
        oldest_retained_time_s = received_packet.time_s - self.packet_buffer.retention_s
        while self.row_history and self.row_history[0][0] < oldest_retained_time_s:
            self.row_history.popleft()

    def _decode_packet(self, received_packet: ReceivedPacket) -> Iterator[Frame]:
        """Yield the frames that the packet completes, and record the decoder's progress."""
        self._progress.record_packet(received_packet)
        try:
            for frame in self._decoder.decode_packet(received_packet.packet, self._analyzer.is_idle):
                self._progress.record_frame()
                yield frame
        except FrameSizeError as error:
            self._progress.error = f"The stream cannot be decoded: {error}"

    def _select_view_to_send(self, time_s: float) -> View | None:
        """Return the current view if it has changed or is due to be resent, and otherwise None."""
        view = self._analyzer.view
        if view is not self._last_sent_view or time_s - self._last_view_time_s > VIEW_INTERVAL_S:
            return view
        return None

    def _build_frame_result(
        self, time_s: float, age_s: float, observation: Observation, view: View | None
    ) -> FrameResult:
        if len(observation.rows) == 0:
            return FrameResult(self.connection_id, time_s, age_s, observation.image_status, view=view)
        codebook = self._analyzer.codebook
        return FrameResult(
            self.connection_id,
            time_s,
            age_s,
            observation.image_status,
            row_bytes=observation.rows.tobytes(),
            codebook_id=codebook.id if codebook else None,
            descriptors=None if codebook else observation.descriptors,
            view=view,
        )
