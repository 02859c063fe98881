"""Lower bounds on the documented accuracy, on public video."""

import pytest

from testing.cli import parse_json_lines, run_cli
from testing.marks import requires_data
from testing.paths import DATA_DIRECTORY

pytestmark = [requires_data, pytest.mark.slow]


def test_tracker_preserves_identities_on_pets():
    pets_directory = DATA_DIRECTORY / "pets"
    result = run_cli("evaluate", "tracking", pets_directory / "s2l1.mp4", "--truth", pets_directory / "gt.txt")
    (metrics,) = parse_json_lines(result)
    assert metrics["mota"] >= 0.8
    assert metrics["idf1"] >= 0.75


def test_each_fall_has_one_track_and_daily_activity_has_no_alert():
    rows = parse_json_lines(run_cli("evaluate", "falls", DATA_DIRECTORY / "falls/labels.csv"))
    assert [row["one_track_to_lying"] for row in rows if row["label"] == "fall"] == [True] * 6
    assert [row["alerts"] for row in rows if row["label"] == "daily"] == [[]] * 3


def test_crowd_panic_is_detected_within_two_seconds():
    video_paths = sorted(DATA_DIRECTORY.glob("umn/lawn-*"))
    truth_path = DATA_DIRECTORY / "umn/anomalies.csv"
    rows = parse_json_lines(run_cli("evaluate", "events", *video_paths, "--truth", truth_path, "--train-frames", 250))
    default_row = next(row for row in rows if row.get("false_alerts_per_day") == 1)
    assert (default_row["caught"], default_row["false_alerts"]) == ("2/2", 0)
    assert -1.5 <= default_row["delays_s"][0] <= default_row["delays_s"][1] <= 2


def test_people_standing_near_camera_raise_no_fall_alert():
    result = run_cli("scan", DATA_DIRECTORY / "load/sparse-432p.mp4")
    assert (result.returncode, parse_json_lines(result)) == (0, [])
