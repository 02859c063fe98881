"""Cut an annotated clip of an episode from the video files of its recording."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monitor.batch.recording import Recording, RecordingFile
from monitor.measurements.tables import group_rows_by_frame
from monitor.scoring.episodes import Episode
from monitor.video.annotation import ClipAnnotator, encode_jpeg
from monitor.video.decoder import Decoder
from monitor.video.demuxer import PacketReader
from monitor.video.encoder import write_video
from monitor.video.files import open_video
from monitor.video.frame import Frame
from monitor.video.stream_properties import VideoPacket

LEAD_DURATION_S = 4.0
TAIL_DURATION_S = 2.0
MAX_CLIP_DURATION_S = 20.0
CLIP_FPS = 15
CLIP_MAX_SIDE_PX = 720

_MIN_FRAME_INTERVAL_S = 0.95 / CLIP_FPS  # Slightly under one period, so that timestamp jitter drops no frame.
_MIN_ELAPSED_S = 1e-3


@dataclass(frozen=True)
class ClipSpec:
    """Everything needed to cut a clip after the recording has been released. Times are on the recording's timeline.

    Attributes:
        files: The files that overlap the clip.
        first_frame_index: Estimated index of the frame at `start_s`.
        start_s: Start of the clip.
        poster_time_s: Time of the poster image, which is the start of the episode.
        end_s: End of the clip.
        rows: The measurements of the episode's tracks within the clip.
        track_ids: The episode's tracks.
    """

    files: list[RecordingFile]
    first_frame_index: int
    start_s: float
    poster_time_s: float
    end_s: float
    rows: np.ndarray
    track_ids: tuple[int, ...]


def build_clip_spec(recording: Recording, episode: Episode) -> ClipSpec:
    """Select the interval, files and rows for a clip of `episode`."""
    start_s = max(0.0, episode.start_s - LEAD_DURATION_S)
    end_s = min((episode.end_s or episode.start_s) + TAIL_DURATION_S, start_s + MAX_CLIP_DURATION_S)
    start_row, end_row = np.searchsorted(recording.rows["time_s"], (start_s, end_s))
    rows = recording.rows[start_row:end_row]
    later_files = [file for file in recording.files if start_s < file.start_s < end_s]
    mean_fps = rows["frame"][-1] / max(rows["time_s"][-1], _MIN_ELAPSED_S)
    return ClipSpec(
        files=[recording.find_file(start_s), *later_files],
        first_frame_index=int(rows["frame"][0] - (rows["time_s"][0] - start_s) * mean_fps),
        start_s=start_s,
        poster_time_s=episode.start_s,
        end_s=end_s,
        rows=rows[np.isin(rows["track"], episode.track_ids)],
        track_ids=episode.track_ids,
    )


def write_clip(spec: ClipSpec, clip_path: Path, poster_path: Path) -> None:
    """Write the clip as MP4 and its poster image as JPEG.

    Raises:
        UserError: A source file can no longer be opened.
    """
    rows = spec.rows
    timed_rows = [(float(rows["time_s"][frame.start]), rows[frame]) for frame in group_rows_by_frame(rows)]
    annotator = ClipAnnotator(timed_rows, spec.track_ids)

    def render_images() -> Iterator[tuple[float, np.ndarray]]:
        first_time_s = None
        has_poster = False
        for time_s, frame in _select_clip_frames(spec):
            if first_time_s is None:
                first_time_s = time_s
            image = annotator.annotate_image(time_s, frame.render_snapshot(CLIP_MAX_SIDE_PX))
            if not has_poster and time_s > spec.poster_time_s - 1 / CLIP_FPS:
                poster_path.write_bytes(encode_jpeg(image))
                has_poster = True
            yield time_s - first_time_s, image

    write_video(clip_path, render_images(), CLIP_FPS)


def decode_from_frame(path: Path, frame_index: int) -> Iterator[Frame]:
    """Yield the frames of a file, starting with the last keyframe at or before `frame_index`."""
    with open_video(path) as container:
        decoder = Decoder(container)
        pending_packets: deque[VideoPacket] = deque()
        for packet_index, packet in enumerate(PacketReader(container)):
            if packet.is_keyframe and packet_index <= frame_index:
                while pending_packets:
                    decoder.skip_packet(pending_packets.popleft())
            pending_packets.append(packet)
            while pending_packets and packet_index >= frame_index:
                yield from decoder.decode_packet(pending_packets.popleft())
        yield from decoder.flush_frames()


def _select_clip_frames(spec: ClipSpec) -> Iterator[tuple[float, Frame]]:
    """Yield the clip's frames at no more than about CLIP_FPS, with their times on the recording's timeline."""
    next_time_s = spec.start_s
    for file in spec.files:
        for frame in decode_from_frame(file.path, spec.first_frame_index - file.first_frame_index):
            time_s = file.start_s + frame.time_s
            if time_s > spec.end_s:
                break
            if time_s >= next_time_s:
                next_time_s = time_s + _MIN_FRAME_INTERVAL_S
                yield time_s, frame
