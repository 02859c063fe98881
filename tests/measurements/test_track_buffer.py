"""Buffering of active tracks."""

import numpy as np

from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.track_buffer import MAX_TRACK_ROWS, TrackBuffer


def test_track_buffer_limits_rows_of_endless_track():
    track_buffer = TrackBuffer()
    rows = np.zeros(1, MEASUREMENT_DTYPE)
    for _ in range(MAX_TRACK_ROWS + 10):
        track_buffer.add_frame(rows, None)
    (track,) = track_buffer.pop_ended_tracks(99)
    assert len(track.row_bytes) == MAX_TRACK_ROWS * MEASUREMENT_DTYPE.itemsize
