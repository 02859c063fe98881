"""The measurements that one chunk took from one file."""

from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, field

from monitor.measurements.image_status import ImageStatus
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.view import View
from monitor.video.decoder import TimeInterval

if TYPE_CHECKING:  # The process that only merges segments does not import the tracker.
    from monitor.vision.frame_analyzer import Observation

MIN_SHARED_DURATION_S = 1.0
"""Two consecutive chunks both read this much of the file in which they meet, so that their tracks can be matched."""


class Segment(Struct):
    """The part of one file that one chunk has read. Times and frame indices count from the start of the file.

    Attributes:
        file_index: Index into the task's paths.
        file_size_bytes: Size of the file when it was read, or 0 if it could not be opened.
        is_continuation: Whether the file's first frame continues the previous file.
        is_complete: Whether the segment reaches the end of the file.
        end_frame_index: Index of the first frame after the segment.
        end_s: Time of that frame.
        creation_time_iso: Wall-clock start of the file in ISO 8601. MessagePack timestamps would lose the time zone.
        first_descriptor_index: Number of descriptors in the chunk file before those of this segment.
        error_message: Why the file, or the rest of it, could not be read. It omits the path, which is absolute in
            a worker and may differ from the user's spelling.
        damaged_intervals: Intervals that could not be decoded.
        frame_indices: Index of each analysed frame.
        frame_times_s: Time of each analysed frame.
        size_changes: Frame index and frame size at the first frame and at each change.
        status_changes: Time and image status at the first frame and at each change.
        view_change_times_s: Times at which the camera settled on another view.
        view_samples: Time and view of evenly spaced frames that allow tracking.
        row_bytes: The measurement rows, in MEASUREMENT_DTYPE.
    """

    file_index: int
    file_size_bytes: int = 0
    is_continuation: bool = False
    is_complete: bool = True
    end_frame_index: int = 0
    end_s: float = 0.0
    creation_time_iso: str | None = None
    first_descriptor_index: int = 0
    error_message: str | None = None
    damaged_intervals: list[TimeInterval] = field(default_factory=list)
    frame_indices: list[int] = field(default_factory=list)
    frame_times_s: list[float] = field(default_factory=list)
    size_changes: list[tuple[int, tuple[int, int]]] = field(default_factory=list)
    status_changes: list[tuple[float, ImageStatus]] = field(default_factory=list)
    view_change_times_s: list[float] = field(default_factory=list)
    view_samples: list[tuple[float, View]] = field(default_factory=list)
    row_bytes: bytearray = field(default_factory=bytearray)

    @property
    def creation_time(self) -> datetime | None:
        """The wall-clock start of the file, if the file records it."""
        return datetime.fromisoformat(self.creation_time_iso) if self.creation_time_iso else None

    @property
    def rows(self) -> np.ndarray:
        """A writable view of `row_bytes`. Shape (row_count,)."""
        return np.frombuffer(self.row_bytes, MEASUREMENT_DTYPE)

    def add_frame(self, frame_index: int, time_s: float, frame_size: tuple[int, int], observation: Observation) -> None:
        """Append an analysed frame. The rows of `observation` are overwritten with `frame_index` and `time_s`."""
        self.frame_indices.append(frame_index)
        self.frame_times_s.append(time_s)
        rows = observation.rows
        if len(rows):
            rows["frame"] = frame_index
            rows["time_s"] = time_s
            self.row_bytes += rows.tobytes()
        if not self.size_changes or self.size_changes[-1][1] != frame_size:
            self.size_changes.append((frame_index, frame_size))
        if not self.status_changes or self.status_changes[-1][1] is not observation.image_status:
            self.status_changes.append((time_s, observation.image_status))
