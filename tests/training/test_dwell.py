"""Dwell times are learned by position."""

import numpy as np
import pytest

from monitor.measurements.tables import MeasurementSet
from testing.walks import VIEW, detect_causes, make_crowd, make_walk, merge_tracks, score_online, train_test_model


@pytest.fixture(scope="module")
def bus_stop_model():
    """Return a model of a path on which one person in six waits for about a minute near its start."""
    wait_times_s = np.random.default_rng(0).uniform(45, 70, 12)
    waiting_tracks = [
        make_walk((2, 1), (wait_time_s, 0), (9, 1), track_id=5 * index, start_s=30 * index, fps=5)
        for index, wait_time_s in enumerate(wait_times_s)
    ]
    passing_rows = make_crowd(60).rows
    passing_rows = passing_rows[passing_rows["track"] % 5 != 0]
    return train_test_model(MeasurementSet(merge_tracks(passing_rows, *waiting_tracks), 420, VIEW))


def test_stay_alerts_only_away_from_waiting_area(bus_stop_model):
    assert detect_causes(bus_stop_model, make_walk((2, 1), (120, 0), fps=5)) == []
    assert detect_causes(bus_stop_model, make_walk((9, 1), (120, 0), fps=5)) == [("loitering", "long")]


def test_stay_score_keeps_growing_with_duration(bus_stop_model):
    rows = make_walk((2, 1), (600, 0), fps=4)
    scores, _ = score_online(bus_stop_model, rows)
    scores_by_minute = scores[np.searchsorted(rows["time_s"], [60, 180, 300, 600])]
    assert (np.diff(scores_by_minute) > 1).all()
    assert scores_by_minute[-1] > 10
