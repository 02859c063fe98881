"""Tests of `ClipAnnotator`."""

import numpy as np
import pytest

from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.video.annotation import ClipAnnotator


@pytest.mark.parametrize(
    ("time_s", "track_ids", "expected_halves"),
    [(1.2, [1], [True, False]), (1.2, [1, 2], [True, True]), (1.2, [], [False, False]), (1.4, [1], [False, False])],
)
def test_annotator_draws_selected_tracks_of_nearby_frame(time_s, track_ids, expected_halves):
    rows = np.zeros(2, MEASUREMENT_DTYPE)
    rows["track"] = [1, 2]
    rows["box"] = [(0.1, 0.1, 0.3, 0.9), (0.7, 0.1, 0.9, 0.9)]
    annotator = ClipAnnotator([(0.0, rows[:0]), (1.0, rows)], track_ids)
    image = annotator.annotate_image(time_s, np.zeros((100, 100, 3), np.uint8))
    assert [half.any() for half in np.hsplit(image, 2)] == expected_halves
