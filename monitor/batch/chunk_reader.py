"""Read one chunk: from its boundary to the frame at which a later chunk can take over."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import chain
from typing import BinaryIO

from detectors.base import Detector
from monitor.batch.chunk_boundaries import (
    DEFAULT_CONTINUITY_PARAMETERS,
    OverlapCondition,
    is_clock_continuous,
    is_continuous,
)
from monitor.batch.recording import DESCRIPTOR_BYTES
from monitor.batch.segment import MIN_SHARED_DURATION_S, Segment
from monitor.batch.task import ChunkResult, ChunkTask, FilePosition, PositionCallback, write_result
from monitor.batch.view_sampler import ViewSampler
from monitor.common.errors import UserError
from monitor.measurements.codebook import Codebook
from monitor.video.decoder import Decoder
from monitor.video.demuxer import PacketReader, read_creation_time
from monitor.video.files import get_file_size, open_video
from monitor.video.frame import Frame
from monitor.video.limits import FrameSizeError
from monitor.vision.frame_analyzer import FrameAnalyzer

PROGRESS_INTERVAL_BYTES = 1 << 16
_TIME_DECIMALS = 6
_CRASH_MESSAGE = "the process that was reading it died, possibly from lack of memory. Try this file by itself."


def read_chunk(task: ChunkTask, detector: Detector, chunk_file: BinaryIO, report_position: PositionCallback) -> None:
    """Analyse the chunk that `task` describes. Stream its descriptors to `chunk_file`, and then append its result."""
    result = _ChunkReader(task, detector, chunk_file, report_position).read_files()
    write_result(result, chunk_file)


@dataclass
class _Timeline:
    """The state that carries over from a file to the next one if that continues it.

    Attributes:
        analyzer: Holds the tracks and the background.
        recent_frames: The last decoded frames, with their times on this timeline.
        offset_s: Start of the current file.
        frame_offset: Index of the current file's first frame.
        previous_clock_interval: Wall-clock start and end of the previous file, if it records them.
        overlap: Set once the boundary of a later chunk has been passed.
    """

    analyzer: FrameAnalyzer
    recent_frames: deque[Frame] = field(
        default_factory=lambda: deque(maxlen=DEFAULT_CONTINUITY_PARAMETERS.reference_frame_count)
    )
    offset_s: float = 0.0
    frame_offset: int = 0
    previous_clock_interval: tuple[datetime, datetime] | None = None
    overlap: OverlapCondition | None = None

    def is_continued_by(self, first_frame: Frame, creation_time: datetime | None) -> bool:
        if not is_clock_continuous(self.previous_clock_interval, creation_time):
            return False
        return is_continuous(self.recent_frames, first_frame)

    def advance_past(self, segment: Segment) -> None:
        self.offset_s += segment.end_s
        self.frame_offset += segment.end_frame_index
        start = segment.creation_time
        self.previous_clock_interval = (start, start + timedelta(seconds=segment.end_s)) if start else None


class _ChunkReader:
    def __init__(
        self, task: ChunkTask, detector: Detector, chunk_file: BinaryIO, report_position: PositionCallback
    ) -> None:
        self._task = task
        self._detector = detector
        self._chunk_file = chunk_file
        self._report_position = report_position
        self._codebook = None if task.codewords is None else Codebook(task.codewords)
        self._remaining_boundaries = deque(task.boundaries[1:])
        self._timeline = self._create_timeline()

    def read_files(self) -> ChunkResult:
        """Return a segment for each file of which any part is read."""
        task = self._task
        segments: list[Segment] = []
        for file_index in range(task.file_count):
            is_own_file = file_index in task.own_file_indices
            can_overlap = task.join_files and bool(self._timeline.recent_frames)
            if not (is_own_file or can_overlap):
                break
            self._report_position(FilePosition(file_index, 0))
            segment = self._read_file(file_index, is_own_file)
            if segment is None:
                break
            segments.append(segment)
            if not segment.is_complete:
                passed_boundary_count = len(task.boundaries) - 1 - len(self._remaining_boundaries)
                return ChunkResult(segments, passed_boundary_count)
        return ChunkResult(segments, bisect_right(task.boundaries, FilePosition(len(segments), 0)) - 1)

    def _create_timeline(self) -> _Timeline:
        return _Timeline(FrameAnalyzer(self._detector, self._codebook))

    def _read_file(self, file_index: int, is_own_file: bool) -> Segment | None:
        """Return the file's segment, or None for a later chunk's file that fails or starts a new timeline."""
        segment = Segment(file_index)
        try:
            if file_index in self._task.crashing_file_indices:
                raise UserError(_CRASH_MESSAGE)
            return segment if self._fill_segment(segment, is_own_file) else None
        except UserError as error:
            if not is_own_file:
                return None
            self._timeline = self._create_timeline()
            error_message = str(error).removeprefix(f"{self._task.get_path(file_index)}: ")
            return Segment(file_index, segment.file_size_bytes, error_message=error_message)

    def _fill_segment(self, segment: Segment, is_own_file: bool) -> bool:
        """Analyse the file of `segment`. Return False if it is a later chunk's file and starts a new timeline."""
        path = self._task.get_path(segment.file_index)
        with open_video(path) as container:
            segment.file_size_bytes = get_file_size(path)
            creation_time = read_creation_time(container)
            segment.creation_time_iso = creation_time.isoformat() if creation_time else None
            decoder = Decoder(container)
            packets = PacketReader(container)
            frames = self._decode_frames(segment.file_index, decoder, packets)
            first_frame = next(frames, None)
            if first_frame is None:
                raise UserError("no frame can be decoded. Export the video again, for example as MP4.")
            if self._task.join_files:
                segment.is_continuation = self._timeline.is_continued_by(first_frame, segment.creation_time)
            if not segment.is_continuation:
                if not is_own_file:
                    return False
                self._timeline = self._create_timeline()
            view_sampler = ViewSampler()
            try:
                self._analyze_frames(segment, chain([first_frame], frames), view_sampler)
            except FrameSizeError as error:
                last_time_s = self._timeline.recent_frames[-1].time_s - self._timeline.offset_s
                segment.error_message = f"not analysed after {last_time_s:.1f} s: {error}"
            segment.view_samples = view_sampler.samples
            segment.damaged_intervals = list(decoder.damaged_intervals)
            if segment.is_complete:
                segment.end_frame_index = decoder.frame_count
                segment.end_s = decoder.duration_s
                if packets.is_truncated:
                    segment.error_message = f"truncated. The video after {segment.end_s:.1f} s was not analysed."
        self._timeline.advance_past(segment)
        return True

    def _decode_frames(self, file_index: int, decoder: Decoder, packets: PacketReader) -> Iterator[Frame]:
        """Yield the file's frames from the chunk's start, and begin an overlap at each later boundary."""
        chunk_start = self._task.boundaries[0]
        has_started = FilePosition(file_index, 0) >= chunk_start
        reported_byte_offset = 0
        for packet in packets:
            position = FilePosition(file_index, packets.byte_offset)
            has_started = has_started or (packet.is_keyframe and position >= chunk_start)
            if not has_started:
                decoder.skip_packet(packet)
                continue
            if position.byte_offset - reported_byte_offset >= PROGRESS_INTERVAL_BYTES:
                self._report_position(position)
                reported_byte_offset = position.byte_offset
            timeline = self._timeline  # It is replaced after the first frame of a file that is no continuation.
            while packet.is_keyframe and self._remaining_boundaries and position >= self._remaining_boundaries[0]:
                self._remaining_boundaries.popleft()
                timeline.overlap = OverlapCondition(timeline.offset_s + decoder.duration_s)
            yield from decoder.decode_packet(packet, timeline.analyzer.is_idle)
        yield from decoder.flush_frames()

    def _analyze_frames(self, segment: Segment, frames: Iterator[Frame], view_sampler: ViewSampler) -> None:
        """Add frames to `segment` until the file ends or the next chunk can take over."""
        timeline = self._timeline
        analyzer = timeline.analyzer
        segment.first_descriptor_index = self._chunk_file.tell() // DESCRIPTOR_BYTES
        segment_id_offset = timeline.recent_frames[-1].segment_id if timeline.recent_frames else 0
        view_change_count = analyzer.view_change_count
        for frame in frames:
            file_frame_index = frame.index
            file_time_s = frame.time_s
            frame.index += timeline.frame_offset
            frame.segment_id += segment_id_offset
            frame.time_s = round(file_time_s + timeline.offset_s, _TIME_DECIMALS)  # as it would be in a single file
            timeline.recent_frames.append(frame)
            observation = analyzer.analyze_frame(frame)
            if observation is None:
                continue
            if timeline.overlap is not None:
                timeline.overlap.observe_frame(frame.time_s, observation)
                has_shared_frames = bool(segment.frame_indices) and file_time_s >= MIN_SHARED_DURATION_S
                # A new analyzer would take whichever view a patrolling camera shows for its reference view.
                can_stop = has_shared_frames and not analyzer.is_patrolling(frame.time_s)
                if can_stop and timeline.overlap.is_satisfied(frame.time_s):
                    segment.is_complete = False
                    segment.end_frame_index = file_frame_index
                    segment.end_s = file_time_s
                    return
            is_new_view = analyzer.view_change_count != view_change_count
            if is_new_view:
                view_change_count = analyzer.view_change_count
                segment.view_change_times_s.append(file_time_s)
            segment.add_frame(file_frame_index, file_time_s, frame.source_size, observation)
            view_sampler.add_frame(frame, file_time_s, observation.image_status, is_new_view)
            if self._codebook is None:
                self._chunk_file.write(observation.descriptors.tobytes())
