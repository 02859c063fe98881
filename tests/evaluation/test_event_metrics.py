"""Frame scores, and the matching of episodes to annotated events."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from monitor.evaluation.event_metrics import compute_detection_metrics, compute_frame_scores
from monitor.measurements.schema import MEASUREMENT_DTYPE


def make_scan(*episode_intervals_s):
    recording = SimpleNamespace(path=Path("clip.mp4"), frame_count=200, duration_s=20.0)
    episodes = [SimpleNamespace(start_s=start_s, end_s=end_s) for start_s, end_s in episode_intervals_s]
    return SimpleNamespace(recording=recording, episodes=episodes)


def test_frame_scores_use_maximum_of_last_analysed_frame():
    rows = np.zeros(3, MEASUREMENT_DTYPE)
    rows["frame"] = (2, 2, 4)
    recording = SimpleNamespace(rows=rows, frame_indices=np.array([0, 2, 4, 6]), frame_count=7)
    frame_scores = compute_frame_scores(recording, np.array([1.0, 3.0, -2.0]))
    assert frame_scores.clip(-9).tolist() == [-9, -9, 3, 3, -2, -2, -9]


def test_detection_metrics_match_episodes_to_events():
    events = {"clip.mp4": [(10, 59), (150, 160)]}
    scan = make_scan((1.5, 2.4), (4.0, 4.9), (10.0, 11.9))
    assert compute_detection_metrics([scan], [], events).to_result_fields() == {
        "caught": "1/2",
        "false_alerts": 1,
        "alerts_outside_events": 1,
        "inside_events": 0.5,
        "most_alerts_for_one": 2,
        "delays_s": [0.5, 0.5],
    }


def test_detection_metrics_count_false_alerts_in_held_out_scans():
    metrics = compute_detection_metrics([make_scan((1, 2))], [make_scan((1, 2), (5, 6))], {})
    assert metrics.false_alert_count == 2
    assert metrics.unmatched_alert_count == 1
