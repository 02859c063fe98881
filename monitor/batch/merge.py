"""Merge the segments of all chunks into recordings."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detectors.boxes import compute_coverage
from monitor.batch.recording import TIME_TOLERANCE_S, DescriptorExtent, Recording, RecordingFile, StatusInterval
from monitor.batch.segment import MIN_SHARED_DURATION_S, Segment
from monitor.common.clock import DAY_S
from monitor.common.errors import UserError
from monitor.measurements.image_status import ImageStatus
from monitor.measurements.view import View, compute_median_view
from monitor.video.decoder import TimeInterval
from monitor.video.timestamps import MAX_GAP_S

MAX_LISTED_DAMAGED_INTERVALS = 10


@dataclass(frozen=True)
class MergeParameters:
    """Parameters of `merge_chunks`.

    Attributes:
        min_mutual_coverage: Fraction of each box that the other must cover for two chunks' tracks to be one.
        max_view_samples: Above this count, every second view sample of a timeline is dropped.
        max_recording_duration_s: To bound memory, a longer timeline ends at the next file boundary without people.
        min_empty_duration_s: Time without people that must precede such a boundary.
    """

    min_mutual_coverage: float = 0.4
    max_view_samples: int = 512
    max_recording_duration_s: float = DAY_S
    min_empty_duration_s: float = 60.0


DEFAULT_PARAMETERS = MergeParameters()


class FinishedChunk(NamedTuple):
    """The segments of one chunk.

    Attributes:
        first_file_index: Index in the job's paths of the file from which the segments count.
        segments: One segment for each file.
        descriptor_path: The chunk file, or None if descriptors were not kept.
    """

    first_file_index: int
    segments: list[Segment]
    descriptor_path: Path | None


def merge_chunks(
    chunks: Iterable[FinishedChunk],
    paths: Sequence[Path],
    split_by_view: bool,
    parameters: MergeParameters = DEFAULT_PARAMETERS,
) -> Iterator[Recording | UserError]:
    """Yield the recordings, and an error for each unreadable file, in the order of `paths`.

    Args:
        chunks: The chunks in order. Where two overlap, the measurements of the earlier one are used.
        paths: The job's files, as the user spelled them.
        split_by_view: Start a new recording wherever the camera settles on another view.
        parameters: Track matching and memory limits.
    """
    next_file_index = 0
    builder = None
    for chunk in chunks:
        for segment in chunk.segments:
            file_index = chunk.first_file_index + segment.file_index
            if file_index < next_file_index:
                continue
            if builder is not None and not builder.accepts_segment(segment):
                yield from builder.finish_recordings(split_by_view)
                builder = None
            if segment.frame_indices:
                builder = builder or _RecordingBuilder(segment.creation_time, parameters)
                builder.add_segment(segment, paths[file_index], chunk)
            else:
                yield UserError(f"{paths[file_index]}: {segment.error_message}")
            next_file_index = file_index + 1 if segment.is_complete else file_index
    if builder is not None:
        yield from builder.finish_recordings(split_by_view)


class _RecordingBuilder:
    """Accumulates the segments of one timeline."""

    def __init__(self, start_datetime: datetime | None, parameters: MergeParameters) -> None:
        self._start_datetime = start_datetime
        self._parameters = parameters
        self._files: list[RecordingFile] = []
        self._is_at_end_of_file = True
        self._end_s = 0.0
        self._end_frame_index = 0

        self._current_chunk: FinishedChunk | None = None
        self._merged_track_ids: dict[int, int] = {}  # by track ID in the current chunk
        self._track_count = 0
        self._last_row_time_s = 0.0
        self._row_blocks: list[np.ndarray] = []
        self._descriptor_extents: list[DescriptorExtent] = []

        self._frame_index_blocks: list[np.ndarray] = []
        self._frame_time_blocks: list[np.ndarray] = []
        self._size_changes: list[tuple[int, tuple[int, int]]] = []
        self._status_changes: list[tuple[float, ImageStatus]] = []
        self._view_change_times_s: list[float] = []
        self._view_samples: list[tuple[float, View]] = []
        self._problems: list[str] = []

    def accepts_segment(self, segment: Segment) -> bool:
        """Return whether `segment` belongs to this timeline."""
        if not segment.frame_indices:
            return False
        if not self._is_at_end_of_file:
            return True
        is_too_long = self._end_s > self._parameters.max_recording_duration_s
        is_empty = self._end_s > self._last_row_time_s + self._parameters.min_empty_duration_s
        should_split = is_too_long and is_empty and self._status_changes[-1][1] is ImageStatus.OK
        return segment.is_continuation and not should_split

    def add_segment(self, segment: Segment, path: Path, chunk: FinishedChunk) -> None:
        """Append the part of `segment` that lies after the current end. The segment's rows are modified."""
        if self._is_at_end_of_file:
            self._files.append(RecordingFile(path, self._end_s, self._end_frame_index))
        file = self._files[-1]
        new_from_s = self._end_s - file.start_s - TIME_TOLERANCE_S
        self._add_rows(segment, file, chunk)
        self._add_frames(segment, file)
        self._add_statuses_and_views(segment, file, new_from_s)
        damaged_intervals = [interval for interval in segment.damaged_intervals if interval.start_s >= new_from_s]
        if damaged_intervals:
            self._problems.append(_format_damage(path, damaged_intervals))
        if segment.error_message:
            self._problems.append(f"{path}: {segment.error_message}")
        self._is_at_end_of_file = segment.is_complete
        self._end_s = file.start_s + segment.end_s
        self._end_frame_index = file.first_frame_index + segment.end_frame_index

    def finish_recordings(self, split_by_view: bool) -> Iterator[Recording]:
        """Yield the timeline's recordings. The builder cannot be used afterwards."""
        rows = np.concatenate(self._row_blocks)
        self._row_blocks.clear()
        frame_indices = np.concatenate(self._frame_index_blocks)
        frame_times_s = np.concatenate(self._frame_time_blocks)
        status_intervals = self._compute_status_intervals()
        size_changes = tuple(after for before, after in pairwise(self._size_changes) if after[1] != before[1])
        # A gap in the timestamps counts only for as long as it takes to end the tracks. Skipped frames count in full.
        frame_durations_s = np.minimum(
            np.diff(frame_times_s, append=self._end_s), MAX_GAP_S * np.diff(frame_indices, append=self._end_frame_index)
        )
        split_times_s = self._view_change_times_s if split_by_view else []
        for start_s, end_s in pairwise([-math.inf, *split_times_s, math.inf]):
            start_row, end_row = np.searchsorted(rows["time_s"], (start_s, end_s)).tolist()
            frame_mask = (start_s <= frame_times_s) & (frame_times_s < end_s)
            views = [view for time_s, view in self._view_samples if start_s <= time_s < end_s]
            yield Recording(
                rows=rows[start_row:end_row],
                duration_s=float(frame_durations_s[frame_mask].sum()),
                view=compute_median_view(views or [self._view_samples[-1][1]]),
                path=self._files[0].path,
                frame_size=self._size_changes[0][1],
                frame_indices=frame_indices[frame_mask],
                frame_count=self._end_frame_index,
                start_datetime=self._start_datetime,
                descriptor_extents=tuple(_slice_extents(self._descriptor_extents, start_row, end_row)),
                problems=tuple(self._problems) if start_s == -math.inf else (),
                files=tuple(self._files),
                status_intervals=tuple(entry for entry in status_intervals if start_s <= entry.start_s < end_s),
                size_changes=size_changes,
            )

    def _add_rows(self, segment: Segment, file: RecordingFile, chunk: FinishedChunk) -> None:
        rows = segment.rows
        rows["time_s"] += file.start_s
        rows["frame"] += file.first_frame_index
        overlap_row_count = int(np.searchsorted(rows["frame"], self._end_frame_index))
        if chunk is not self._current_chunk and self._row_blocks:
            self._merged_track_ids = _match_tracks(
                self._row_blocks[-1],
                rows[:overlap_row_count],
                self._end_s - MIN_SHARED_DURATION_S,
                self._parameters.min_mutual_coverage,
            )
        self._current_chunk = chunk
        new_rows = rows[overlap_row_count:]
        self._renumber_tracks(new_rows)
        self._row_blocks.append(new_rows)
        if not len(new_rows):
            return
        self._last_row_time_s = float(new_rows["time_s"][-1])
        if chunk.descriptor_path is not None:
            first_index = segment.first_descriptor_index + overlap_row_count
            self._append_extent(DescriptorExtent(chunk.descriptor_path, first_index, len(new_rows)))

    def _renumber_tracks(self, rows: np.ndarray) -> None:
        """Replace the chunk's track IDs in `rows` with those of the recording."""
        chunk_track_ids, inverse_indices = np.unique(rows["track"], return_inverse=True)
        merged_track_ids = []
        for track_id in chunk_track_ids.tolist():
            if track_id not in self._merged_track_ids:
                self._track_count += 1
                self._merged_track_ids[track_id] = self._track_count
            merged_track_ids.append(self._merged_track_ids[track_id])
        rows["track"] = np.array(merged_track_ids, int)[inverse_indices]

    def _append_extent(self, extent: DescriptorExtent) -> None:
        if self._descriptor_extents:
            last = self._descriptor_extents[-1]
            if last.path == extent.path and last.first_index + last.row_count == extent.first_index:
                self._descriptor_extents[-1] = last._replace(row_count=last.row_count + extent.row_count)
                return
        self._descriptor_extents.append(extent)

    def _add_frames(self, segment: Segment, file: RecordingFile) -> None:
        first_new_frame_index = self._end_frame_index - file.first_frame_index
        frame_indices = np.array(segment.frame_indices)
        is_new = frame_indices >= first_new_frame_index
        self._frame_index_blocks.append(frame_indices[is_new] + file.first_frame_index)
        self._frame_time_blocks.append(np.array(segment.frame_times_s)[is_new] + file.start_s)
        for frame_index, size in segment.size_changes:
            if frame_index >= first_new_frame_index:
                self._size_changes.append((file.first_frame_index + frame_index, size))

    def _add_statuses_and_views(self, segment: Segment, file: RecordingFile, new_from_s: float) -> None:
        for time_s, status in segment.status_changes:
            if time_s >= new_from_s:
                self._status_changes.append((file.start_s + time_s, status))
        for time_s in segment.view_change_times_s:
            if time_s >= new_from_s:
                self._view_change_times_s.append(file.start_s + time_s)
        for time_s, view in segment.view_samples:
            if time_s >= new_from_s:
                self._view_samples.append((file.start_s + time_s, view))
        if len(self._view_samples) > self._parameters.max_view_samples:
            self._view_samples = self._view_samples[::2]

    def _compute_status_intervals(self) -> list[StatusInterval]:
        intervals = []
        current_status = ImageStatus.OK
        current_start_s = 0.0
        for time_s, status in [*self._status_changes, (self._end_s, ImageStatus.OK)]:
            if status is current_status:
                continue
            if current_status is not ImageStatus.OK:
                intervals.append(StatusInterval(current_status, current_start_s, time_s))
            current_status = status
            current_start_s = time_s
        return intervals


def _format_damage(path: Path, intervals: Sequence[TimeInterval]) -> str:
    listed_intervals = intervals[:MAX_LISTED_DAMAGED_INTERVALS]
    text = ", ".join(f"{interval.start_s:.1f} to {interval.end_s:.1f} s" for interval in listed_intervals)
    if len(intervals) > len(listed_intervals):
        text += f" and {len(intervals) - len(listed_intervals)} more"
    return f"{path}: damaged. Not analysed: {text}."


def _slice_extents(extents: list[DescriptorExtent], start_row: int, end_row: int) -> Iterator[DescriptorExtent]:
    """Yield the parts of `extents` that hold the descriptors of rows `start_row` to `end_row - 1`."""
    first_row = 0
    for extent in extents:
        start = max(start_row - first_row, 0)
        end = min(end_row - first_row, extent.row_count)
        if start < end:
            yield DescriptorExtent(extent.path, extent.first_index + start, end - start)
        first_row += extent.row_count


def _match_tracks(
    earlier_rows: np.ndarray, later_rows: np.ndarray, since_s: float, min_mutual_coverage: float
) -> dict[int, int]:
    """Match the tracks of two overlapping chunks greedily, by their last boxes at or after `since_s`.

    Returns:
        The track ID in `earlier_rows` for each matched track ID in `later_rows`.
    """
    earlier = _select_last_rows(earlier_rows[earlier_rows["time_s"] >= since_s])
    later = _select_last_rows(later_rows[later_rows["time_s"] >= since_s])
    coverage = np.minimum(
        compute_coverage(earlier["box"], later["box"]), compute_coverage(later["box"], earlier["box"]).T
    )
    matches = {}
    while coverage.max(initial=0) >= min_mutual_coverage:
        earlier_index, later_index = np.unravel_index(coverage.argmax(), coverage.shape)
        matches[int(later["track"][later_index])] = int(earlier["track"][earlier_index])
        coverage[earlier_index] = 0
        coverage[:, later_index] = 0
    return matches


def _select_last_rows(rows: np.ndarray) -> np.ndarray:
    """Return the last row of each track, in order of track ID."""
    reversed_rows = rows[::-1]
    _, first_indices = np.unique(reversed_rows["track"], return_index=True)
    return reversed_rows[first_indices]
