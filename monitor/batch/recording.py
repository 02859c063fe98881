"""The measurements of one continuous video timeline, which may span many files."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.image_status import ImageStatus
from monitor.measurements.tables import MeasurementSet

DESCRIPTOR_BYTES = DESCRIPTOR_SIZE * np.dtype(np.float16).itemsize
TIME_TOLERANCE_S = 1e-6
"""Absorbs rounding errors when two times of the same frame are compared."""


class DescriptorExtent(NamedTuple):
    """A contiguous range of descriptors in a chunk file."""

    path: Path
    first_index: int
    row_count: int


@dataclass(frozen=True)
class RecordingFile:
    """One video file, and its start on the recording's timeline."""

    path: Path
    start_s: float
    first_frame_index: int


@dataclass(frozen=True)
class StatusInterval:
    """An interval of the recording's timeline in which the image status was not OK."""

    status: ImageStatus
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Recording(MeasurementSet):
    """The measurements of one view on one timeline. A camera that was moved gives one recording for each view.

    Times and frame indices count from the start of the first file.

    Attributes:
        path: The first file.
        frame_size: Initial width and height of the upright source frames, in pixels.
        frame_indices: Indices of the analysed frames.
        frame_count: Number of frames on the timeline.
        start_datetime: Wall-clock time of the first frame, if the file records it.
        descriptor_extents: Locations of the rows' descriptors, in row order. Empty if descriptors were not kept.
        problems: A message for each part that could not be analysed.
        files: All files of the timeline.
        status_intervals: Intervals with an image status other than OK.
        size_changes: Index and new size of each frame at which the frame size changes.
        has_video: False for a track file, which has no images and no descriptors.
    """

    path: Path
    frame_size: tuple[int, int]
    frame_indices: np.ndarray
    frame_count: int
    start_datetime: datetime | None
    descriptor_extents: tuple[DescriptorExtent, ...]
    problems: tuple[str, ...]
    files: tuple[RecordingFile, ...]
    status_intervals: tuple[StatusInterval, ...] = ()
    size_changes: tuple[tuple[int, tuple[int, int]], ...] = ()
    has_video: bool = True

    def find_file(self, time_s: float) -> RecordingFile:
        """Return the file that contains `time_s`."""
        next_index = bisect_right(self.files, time_s + TIME_TOLERANCE_S, key=lambda file: file.start_s)
        return self.files[max(0, next_index - 1)]

    def locate_time(self, time_s: float) -> tuple[Path, float]:
        """Return the path of the file that contains `time_s`, and the offset into that file in seconds."""
        file = self.find_file(time_s)
        return file.path, max(0.0, time_s - file.start_s)

    def get_frame_sizes(self, frame_indices: np.ndarray) -> np.ndarray:
        """Return the width and height of each frame in pixels. Shape (len(frame_indices), 2)."""
        sizes = np.array([self.frame_size, *(size for _, size in self.size_changes)])
        change_frame_indices = [frame_index for frame_index, _ in self.size_changes]
        frame_sizes: np.ndarray = sizes[np.searchsorted(change_frame_indices, frame_indices, side="right")]
        return frame_sizes

    def read_descriptors(self, row_indices: np.ndarray | None = None) -> np.ndarray:
        """Read descriptors from disk. They are available until the context of `extract_measurements` exits.

        Args:
            row_indices: Indices into `rows`, in ascending order. Defaults to all rows.

        Returns:
            A float16 array of shape (len(row_indices), DESCRIPTOR_SIZE).
        """
        if row_indices is None:
            row_indices = np.arange(len(self.rows))
        blocks = [np.empty((0, DESCRIPTOR_SIZE), np.float16)]
        first_row_index = 0
        for extent in self.descriptor_extents:
            start, end = np.searchsorted(row_indices, (first_row_index, first_row_index + extent.row_count))
            if start < end:
                byte_offset = extent.first_index * DESCRIPTOR_BYTES
                shape = (extent.row_count, DESCRIPTOR_SIZE)
                descriptors = np.memmap(extent.path, np.float16, "r", byte_offset, shape)
                blocks.append(descriptors[row_indices[start:end] - first_row_index])
            first_row_index += extent.row_count
        return np.concatenate(blocks)
