"""Divide a list of files into chunks of about equal duration, splitting long files where necessary.

A boundary can move an episode by a few frames, so the plan does not depend on the number of parallel workers.
"""

import math
import os
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from monitor.batch.digests import compute_code_digest, compute_weights_digest
from monitor.batch.job import ExtractionJob
from monitor.batch.task import ChunkResult, ChunkTask, FilePosition, can_open_video
from monitor.common.errors import UserError
from monitor.common.msgpack import encode_record
from monitor.video.files import open_video

MAX_OVERLAP_FILES = 500
"""How many files past its own a chunk may read while it waits for the overlap condition."""

_END_TOLERANCE_S = 1e-3  # Keeps a rounding error from adding a boundary at the very end.


@dataclass(frozen=True)
class PlanningParameters:
    """Parameters of `plan_boundaries`. Durations are seconds of video.

    Attributes:
        max_chunk_duration_s: Longest chunk, which is about the work that an interruption loses on each core.
        boundary_cost_s: Video that a boundary causes to be read twice. It is weighed against an idle core at the end.
        file_cost_s: Overhead of opening a file.
        min_split_file_duration_s: Shorter files are not split.
        min_fragment_duration_s: A boundary nearer than this to either end of a file moves to that end.
        max_chunks_per_file: Limit for long files, because a chunk must demultiplex all packets before its start.
        min_bytes_per_s: Lowest plausible bit rate in a file header.
        max_bytes_per_s: Highest plausible bit rate in a file header.
        default_bytes_per_s: Bit rate of a file that does not state its duration.
    """

    max_chunk_duration_s: float = 600.0
    boundary_cost_s: float = 20.0
    file_cost_s: float = 1.0
    min_split_file_duration_s: float = 80.0
    min_fragment_duration_s: float = 10.0
    max_chunks_per_file: int = 16
    min_bytes_per_s: float = 1e3
    max_bytes_per_s: float = 1e8
    default_bytes_per_s: float = 2.5e5


DEFAULT_PARAMETERS = PlanningParameters()


class _FileSignature(NamedTuple):
    size_bytes: int
    modification_time_ns: int
    change_time_ns: int


class ChunkPlan:
    """The chunks of an extraction job. `len` gives their number.

    Args:
        paths: The video files, in order.
        job: The extraction options.
        is_sequential: True if one process reads all chunks.

    Attributes:
        boundaries: The start of each chunk.
    """

    def __init__(self, paths: Sequence[Path], job: ExtractionJob, is_sequential: bool) -> None:
        self._encoded_paths = [os.fsencode(path.absolute()) for path in paths]
        self._job = job
        self._weights_digest = "" if job.custom_detector else compute_weights_digest(job.detector_name)
        self._software_versions = (compute_code_digest(), av.__version__, cv2.__version__, np.__version__)
        # Taken before any file is read, so that a change during the extraction also invalidates checkpoints.
        self._file_signatures = [_read_file_signature(path) for path in paths]
        sizes_bytes = [signature.size_bytes for signature in self._file_signatures]
        self.boundaries = plan_boundaries(paths, sizes_bytes, is_sequential) if paths else []
        # The extra byte gives empty files a part in the progress.
        self._file_offsets = [0, *accumulate(size_bytes + 1 for size_bytes in sizes_bytes)]

    def __len__(self) -> int:
        return len(self.boundaries)

    def build_task(self, chunk_index: int) -> ChunkTask:
        """Return the task for a chunk."""
        return self._build_task(chunk_index, self._get_chunk_end(chunk_index).file_index + MAX_OVERLAP_FILES)

    def find_successor(self, chunk_index: int, result: ChunkResult) -> int:
        """Return the index of the chunk that continues `result`, or `len(self)` if it reached the end."""
        end_file_index = self.boundaries[chunk_index].file_index + len(result.segments)
        if end_file_index == len(self._encoded_paths) and result.segments[-1].is_complete:
            return len(self)
        return chunk_index + result.successor_offset

    def compute_job_fraction(self, chunk_index: int, position: FilePosition | None = None) -> float:
        """Return the fraction of the whole job that a chunk has completed.

        Args:
            chunk_index: The chunk.
            position: The position that it has reached in its task's files, or None if it has finished.
        """
        start = self.boundaries[chunk_index]
        reached = self._get_chunk_end(chunk_index)
        if position is not None:
            job_position = FilePosition(start.file_index + position.file_index, position.byte_offset)
            reached = min(max(start, job_position), reached)
        return (self._get_job_offset(reached) - self._get_job_offset(start)) / self._file_offsets[-1]

    def compute_cache_key(self, chunk_index: int, result: ChunkResult) -> bytes | None:
        """Return a value that changes whenever reading the chunk again could give a result other than `result`.

        Returns:
            The key, or None if a file that failed can be opened now. Such a failure may have been transient.
        """
        first_file_index = self.boundaries[chunk_index].file_index
        end_file_index = first_file_index + len(result.segments) + 1  # A chunk also inspects the next file.
        task = self._build_task(chunk_index, end_file_index)
        for file_index, segment in enumerate(result.segments[: task.file_count]):
            if segment.error_message and can_open_video(task.get_path(file_index)):
                return None
        return encode_record((self._software_versions, task, self._file_signatures[first_file_index:end_file_index]))

    def _build_task(self, chunk_index: int, end_file_index: int) -> ChunkTask:
        first_file_index = self.boundaries[chunk_index].file_index
        end_chunk_index = bisect_left(self.boundaries, FilePosition(end_file_index, 0))
        task_boundaries = [
            FilePosition(boundary.file_index - first_file_index, boundary.byte_offset)
            for boundary in self.boundaries[chunk_index:end_chunk_index]
        ]
        codebook = self._job.codebook
        return ChunkTask(
            encoded_paths=self._encoded_paths[first_file_index:end_file_index],
            boundaries=task_boundaries,
            detector_name=self._job.detector_name,
            weights_digest=self._weights_digest,
            codewords=None if codebook is None else codebook.codewords,
            join_files=self._job.join_files,
        )

    def _get_chunk_end(self, chunk_index: int) -> FilePosition:
        if chunk_index + 1 < len(self):
            return self.boundaries[chunk_index + 1]
        return FilePosition(len(self._encoded_paths), 0)

    def _get_job_offset(self, position: FilePosition) -> int:
        return self._file_offsets[position.file_index] + position.byte_offset


def plan_boundaries(
    paths: Sequence[Path],
    sizes_bytes: Sequence[int],
    is_sequential: bool = False,
    parameters: PlanningParameters = DEFAULT_PARAMETERS,
) -> list[FilePosition]:
    """Return the start of each chunk, in ascending order.

    In an archive of five hours or more, appending files moves no boundary, so checkpoints remain valid.

    Args:
        paths: At least one video file.
        sizes_bytes: The size of each file.
        is_sequential: True if one process reads all chunks. Boundaries then serve only as checkpoints.
        parameters: The cost model.
    """
    durations_s = np.array(_estimate_durations_s(paths, sizes_bytes, parameters)) + parameters.file_cost_s
    file_ends_s = np.cumsum(durations_s)
    total_duration_s = durations_s.sum()
    boundaries = {FilePosition(0, 0)}
    if total_duration_s < (parameters.max_chunk_duration_s if is_sequential else parameters.boundary_cost_s):
        return list(boundaries)
    chunk_duration_s = _choose_chunk_duration_s(total_duration_s, parameters)
    for time_s in np.arange(chunk_duration_s, total_duration_s - _END_TOLERANCE_S, chunk_duration_s):
        file_index = int(np.searchsorted(file_ends_s, time_s))
        file_duration_s = durations_s[file_index]
        fraction = 1 - (file_ends_s[file_index] - time_s) / file_duration_s
        fraction = _snap_file_fraction(fraction, file_duration_s, chunk_duration_s, parameters)
        if fraction == 1:
            boundaries.add(FilePosition(file_index + 1, 0))
        else:
            boundaries.add(FilePosition(file_index, int(fraction * sizes_bytes[file_index])))
    return sorted(boundaries - {FilePosition(len(paths), 0)})


def _choose_chunk_duration_s(total_duration_s: float, parameters: PlanningParameters) -> float:
    """Balance boundary costs against idle time, with a power of two as the number of chunks."""
    if total_duration_s * parameters.boundary_cost_s > parameters.max_chunk_duration_s**2:
        return parameters.max_chunk_duration_s
    optimal_chunk_count = math.sqrt(total_duration_s / parameters.boundary_cost_s)
    chunk_count = 1 << max(1, round(math.log2(optimal_chunk_count)))
    return min(parameters.max_chunk_duration_s, total_duration_s / chunk_count)


def _snap_file_fraction(
    fraction: float, file_duration_s: float, chunk_duration_s: float, parameters: PlanningParameters
) -> float:
    """Move a boundary at `fraction` of a file to the nearest permitted position."""
    fragment_duration_s = min(fraction, 1 - fraction) * file_duration_s
    if file_duration_s < parameters.min_split_file_duration_s:
        return round(fraction)
    if fragment_duration_s < parameters.min_fragment_duration_s:
        return round(fraction)
    if file_duration_s > parameters.max_chunks_per_file * chunk_duration_s:
        return round(fraction * parameters.max_chunks_per_file) / parameters.max_chunks_per_file
    return fraction


def _estimate_durations_s(
    paths: Sequence[Path], sizes_bytes: Sequence[int], parameters: PlanningParameters
) -> list[float]:
    """Estimate durations from sizes. Of the files of similar size in one directory, only the first is opened."""
    bytes_per_s_by_group: dict[tuple[Path, int], float | None] = {}
    durations_s = []
    for path, size_bytes in zip(paths, sizes_bytes, strict=True):
        group = (path.parent, size_bytes.bit_length())
        bytes_per_s = bytes_per_s_by_group.get(group) or _probe_bytes_per_s(path, size_bytes, parameters)
        bytes_per_s_by_group[group] = bytes_per_s
        durations_s.append(size_bytes / bytes_per_s if bytes_per_s else 0.0)
    return durations_s


def _probe_bytes_per_s(path: Path, size_bytes: int, parameters: PlanningParameters) -> float | None:
    try:
        with open_video(path) as container:
            duration = container.duration
    except UserError:
        return None  # The chunk that reads the file reports the error.
    if not duration:
        return parameters.default_bytes_per_s
    bytes_per_s: float = size_bytes * av.time_base / duration
    return min(max(bytes_per_s, parameters.min_bytes_per_s), parameters.max_bytes_per_s)


def _read_file_signature(path: Path) -> _FileSignature:
    try:
        status = path.stat()
    except OSError:
        return _FileSignature(0, 0, 0)
    return _FileSignature(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
