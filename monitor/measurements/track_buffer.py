"""Accumulation of each active track's measurements until the track ends."""

from dataclasses import dataclass, field

import numpy as np

from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.tables import TRACK_TIMEOUT_S

MAX_TRACK_ROWS = 6000
"""About ten minutes. Later rows of a longer track are discarded."""

MAX_TRACKS = 400
"""New tracks are ignored while this many are buffered."""

MIN_PERSON_DURATION_S = 1.0
"""A shorter track is not counted as a person."""

DESCRIPTOR_STRIDE = 4
"""One descriptor is sampled in this many rows of a track."""

MAX_DESCRIPTORS = 25
"""The maximum number of descriptors sampled from one track."""

_ROW_SIZE_BYTES = MEASUREMENT_DTYPE.itemsize


@dataclass(slots=True)
class BufferedTrack:
    """The accumulated data of one track.

    Attributes:
        first_time_s: The stream time of the first row.
        last_time_s: The stream time of the latest row, whether or not that row was stored.
        row_bytes: The stored rows, as raw `MEASUREMENT_DTYPE` records.
        row_count: The number of rows in `row_bytes`.
        descriptors: The sampled motion descriptors, each as raw bytes.
        counted_hour: The hour in whose occupancy count the track was last included, if any.
        episode_id: The identifier of the irregular episode that included the track, if any.
        cause: The cause of that episode.
        is_learnable: False if the track was active while learning was suspended, so its measurements are unreliable.
    """

    first_time_s: float
    last_time_s: float
    row_bytes: bytearray = field(default_factory=bytearray)
    row_count: int = 0
    descriptors: list[bytes] = field(default_factory=list)
    counted_hour: int | None = None
    episode_id: str | None = None
    cause: str | None = None
    is_learnable: bool = True

    @property
    def is_person(self) -> bool:
        """Whether the track has lasted `MIN_PERSON_DURATION_S`."""
        return self.last_time_s - self.first_time_s >= MIN_PERSON_DURATION_S


class TrackBuffer:
    """Buffers the rows and a sample of the descriptors of one camera's active tracks.

    Attributes:
        active_tracks: The buffered tracks, by track id.
    """

    def __init__(self) -> None:
        self.active_tracks: dict[int, BufferedTrack] = {}

    def add_frame(self, rows: np.ndarray, descriptors: np.ndarray | None) -> None:
        """Append the measurements of one frame.

        Args:
            rows: The frame's measurements. Shape (row_count,).
            descriptors: The motion descriptor of each row, or None. Shape (row_count, DESCRIPTOR_SIZE).
        """
        if not len(rows):
            return
        active_tracks = self.active_tracks
        frame_bytes = rows.tobytes()
        time_s = rows["time_s"].item(0)
        for row_index, track_id in enumerate(rows["track"].tolist()):
            track = active_tracks.get(track_id)
            if track is None:
                if len(active_tracks) >= MAX_TRACKS:
                    continue
                track = BufferedTrack(time_s, time_s)
                active_tracks[track_id] = track
            track.last_time_s = time_s
            if track.row_count < MAX_TRACK_ROWS:
                track.row_bytes += frame_bytes[row_index * _ROW_SIZE_BYTES : (row_index + 1) * _ROW_SIZE_BYTES]
                track.row_count += 1
            if descriptors is not None:
                should_sample = track.row_count % DESCRIPTOR_STRIDE == 0 and len(track.descriptors) < MAX_DESCRIPTORS
                if should_sample and np.isfinite(rows["limb_speed"][row_index]):
                    track.descriptors.append(descriptors[row_index].tobytes())

    def select_person_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` whose track has lasted `MIN_PERSON_DURATION_S`."""
        tracks = self.active_tracks
        person_mask = [track_id in tracks and tracks[track_id].is_person for track_id in rows["track"].tolist()]
        return rows[person_mask]

    def pop_ended_tracks(self, time_s: float) -> list[BufferedTrack]:
        """Remove and return the tracks whose latest row is more than `TRACK_TIMEOUT_S` before `time_s`."""
        ended_track_ids = [
            track_id for track_id, track in self.active_tracks.items() if time_s - track.last_time_s > TRACK_TIMEOUT_S
        ]
        return [self.active_tracks.pop(track_id) for track_id in ended_track_ids]
