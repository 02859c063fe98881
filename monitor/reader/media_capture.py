"""Encode alerts' clips, and snapshots of past events, from a reader's packet buffer."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from monitor.alerts.alert import MediaExtension
from monitor.transport.messages import MediaFile, MediaRequest
from monitor.video.annotation import MAX_BOX_TIME_OFFSET_S, ClipAnnotator, TimedRows, encode_jpeg
from monitor.video.packet_buffer import PacketRange, PacketRingBuffer

CLIP_LEAD_S = 5.0
"""The duration of a clip before its event."""
CLIP_TAIL_S = 4.0
"""The duration of a clip after its event."""
MAX_PENDING_CLIPS = 8
"""The limit on clips that are waiting for their last packet. Further alerts get only a snapshot."""
MAX_ENCODING_TASKS = 2 * MAX_PENDING_CLIPS
MAX_TASKS_BEFORE_NEAR_MISS = 4
"""With this many tasks queued, a near miss gets no snapshot, so that the rest of the queue is free for alerts."""

_SNAPSHOT_SEEK_MARGIN_S = 0.02  # Rounding must not exclude the event's own frame.
_MAX_SNAPSHOT_DELAY_S = 1.0  # A later frame would not show the event.


@dataclass(frozen=True)
class MediaEvent:
    """A media request, resolved to a position in one connection's video.

    Attributes:
        request: The scorer's request.
        packet_time_s: The time of the event in `packet_buffer`.
        packet_buffer: The connection's packets. It keeps growing while the connection is open.
        row_history: The packet time and the rows of each analyzed frame. It grows with `packet_buffer`.
    """

    request: MediaRequest
    packet_time_s: float
    packet_buffer: PacketRingBuffer
    row_history: TimedRows


@dataclass(frozen=True)
class _EncodingTask:
    alert_id: str
    extension: MediaExtension
    future: Future[bytes]


class MediaEncoder:
    """Encodes media on a background thread, so that frame analysis continues. Call its methods from one thread."""

    def __init__(self) -> None:
        self._pending_clips: list[MediaEvent] = []
        self._encoding_tasks: deque[_EncodingTask] = deque()
        self._executor = ThreadPoolExecutor(max_workers=1)

    def schedule_clip(self, event: MediaEvent) -> None:
        """Encode a clip of `event` once its last packet has arrived, if its request includes a clip."""
        if event.request.include_clip and len(self._pending_clips) < MAX_PENDING_CLIPS:
            self._pending_clips.append(event)

    def schedule_snapshot_and_clip(self, event: MediaEvent) -> None:
        """Decode a snapshot of a past `event`, and schedule its clip. Do nothing if its packets have been evicted."""
        if not event.request.include_clip and len(self._encoding_tasks) >= MAX_TASKS_BEFORE_NEAR_MISS:
            return
        packet_range = event.packet_buffer.get_packets_since(event.packet_time_s)
        if not packet_range.packets:
            return
        first_packet_time_s, _ = packet_range.packets[0]
        if first_packet_time_s <= event.packet_time_s:
            encode = partial(_encode_snapshot, packet_range, event.packet_time_s, _create_annotator(event))
            self._submit_task(event.request.alert_id, "jpg", encode)
            self.schedule_clip(event)

    def submit_complete_clips(self, open_packet_buffer: PacketRingBuffer | None, last_packet_time_s: float) -> None:
        """Start encoding each scheduled clip whose last packet has arrived, or whose connection has closed.

        Args:
            open_packet_buffer: The buffer of the open connection, or None if there is none.
            last_packet_time_s: The time of the last packet in `open_packet_buffer`.
        """
        incomplete_clips = []
        for event in self._pending_clips:
            if event.packet_buffer is open_packet_buffer and last_packet_time_s < event.packet_time_s + CLIP_TAIL_S:
                incomplete_clips.append(event)
            else:
                self._submit_clip(event)
        self._pending_clips = incomplete_clips

    def pop_encoded_files(self) -> Iterator[MediaFile]:
        """Remove and yield the finished files, in order of submission. A file is empty if it could not be encoded."""
        while self._encoding_tasks and self._encoding_tasks[0].future.done():
            task = self._encoding_tasks.popleft()
            yield MediaFile(task.alert_id, task.extension, task.future.result())

    def _submit_clip(self, event: MediaEvent) -> None:
        start_s = max(0, event.packet_time_s - CLIP_LEAD_S)
        end_s = event.packet_time_s + CLIP_TAIL_S
        packet_range = event.packet_buffer.get_packets_since(start_s)
        packets = [(time_s, data) for time_s, data in packet_range.packets if time_s <= end_s]
        clip_range = replace(packet_range, packets=packets)
        encode = partial(clip_range.encode_clip, start_s, _create_annotator(event).annotate_image)
        self._submit_task(event.request.alert_id, "mp4", encode)

    def _submit_task(self, alert_id: str, extension: MediaExtension, encode: Callable[[], bytes]) -> None:
        if len(self._encoding_tasks) < MAX_ENCODING_TASKS:
            self._encoding_tasks.append(_EncodingTask(alert_id, extension, self._executor.submit(encode)))


def _create_annotator(event: MediaEvent) -> ClipAnnotator:
    """Return an annotator for the requested track, with the rows that fall within the clip of `event`."""
    min_offset_s = -CLIP_LEAD_S - MAX_BOX_TIME_OFFSET_S
    max_offset_s = CLIP_TAIL_S + MAX_BOX_TIME_OFFSET_S
    timed_rows = [
        (time_s, rows)
        for time_s, rows in event.row_history
        if min_offset_s < time_s - event.packet_time_s < max_offset_s
    ]
    track_id = event.request.track_id
    return ClipAnnotator(timed_rows, () if track_id is None else (track_id,))


def _encode_snapshot(packet_range: PacketRange, event_time_s: float, annotator: ClipAnnotator) -> bytes:
    """Return a JPEG of the first frame at or after `event_time_s`, or no bytes if there is none soon enough."""
    timed_image = next(packet_range.decode_images(event_time_s - _SNAPSHOT_SEEK_MARGIN_S), None)
    if timed_image is None:
        return b""
    delay_s, image = timed_image
    if delay_s >= _MAX_SNAPSHOT_DELAY_S:
        return b""
    return encode_jpeg(annotator.annotate_image(event_time_s + delay_s, image))
