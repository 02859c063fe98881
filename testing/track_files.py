"""Write the synthetic walks of `testing.walks` as MOTChallenge track files."""

import numpy as np

from monitor.batch.track_recordings import TrackFormat

TRACK_FORMAT = TrackFormat(fps=10, frame_size=(900, 600))
FORMAT_OPTIONS = ("--fps", "10", "--frame-size", "900x600")


def write_track_file(path, rows):
    """Write the boxes of `rows` to `path`, compressed if its name ends with .gz, and return `path`."""
    boxes_px = rows["box"] * np.tile(TRACK_FORMAT.frame_size, 2)
    table = np.column_stack([rows["frame"] + 1, rows["track"], boxes_px[:, :2], boxes_px[:, 2:] - boxes_px[:, :2]])
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, table, fmt="%d,%d,%.2f,%.2f,%.2f,%.2f,1,1,1")
    return path
