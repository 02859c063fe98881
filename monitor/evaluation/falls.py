"""Whether one track covers a person from standing to lying, and whether the fall raises an alert."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.batch.recording import Recording
from monitor.batch.scan import scan_cross_validated
from monitor.measurements.tables import group_rows_by_track
from monitor.training.annotations import Annotation, resolve_path

COVERAGE_TOLERANCE_S = 0.5
"""A track may start this long after the annotated interval starts, and end this long before it ends."""

MAX_LYING_HEIGHT_FRACTION = 0.6
"""A person is lying if the track's last box is lower than this fraction of its tallest box."""


def run_fall_experiment(
    recordings: Sequence[Recording], annotations: Sequence[Annotation], detector_name: str
) -> Iterator[dict[str, object]]:
    """Yield an output row of `evaluate falls` for each annotation. Each video is scanned alone, without a model."""
    for recording in recordings:
        (scan,) = scan_cross_validated([recording], detector_name, 1.0)
        causes = [episode.explanation.cause for episode in scan.episodes]
        tracks = [recording.rows[row_indices] for row_indices in group_rows_by_track(recording.rows)]
        for annotation in annotations:
            if annotation.video_path != resolve_path(recording.path):
                continue
            end_s = min(annotation.end_s, recording.duration_s)
            yield {
                "source": str(recording.path),
                "label": annotation.label,
                "one_track_to_lying": any(_covers_fall(rows, annotation.start_s, end_s) for rows in tracks),
                "alerts": causes,
            }


def _covers_fall(track_rows: np.ndarray, start_s: float, end_s: float) -> bool:
    times_s = track_rows["time_s"]
    heights = track_rows["box"][:, 3] - track_rows["box"][:, 1]
    covers_interval = times_s[0] <= start_s + COVERAGE_TOLERANCE_S and times_s[-1] >= end_s - COVERAGE_TOLERANCE_S
    return bool(covers_interval and heights[-1] < MAX_LYING_HEIGHT_FRACTION * heights.max())
