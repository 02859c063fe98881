"""Tests of the commands that read track files."""

import csv
import json

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.common.errors import UserError
from testing.track_files import FORMAT_OPTIONS, write_track_file
from testing.walks import make_crowd, make_fall, make_walk, merge_tracks

TRACK_OPTIONS = ("--tracks", *FORMAT_OPTIONS)
RUNNER_ID = 4711


def invoke_cli(*arguments, expected_exit_code=0):
    """Run a command in this process, and return its result rows and its standard error."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


@pytest.fixture(scope="module")
def camera_directory(tmp_path_factory):
    """Return a directory with train/, test/ and anomalies.csv. The test file has three walkers, and then a runner."""
    directory = tmp_path_factory.mktemp("camera")
    write_track_file(directory / "train/regular.txt.gz", make_crowd(30).rows)
    runner_rows = make_walk((2.5, 4), track_id=RUNNER_ID, start_s=30)
    write_track_file(directory / "test/runner.txt", merge_tracks(make_crowd(3, seed=1).rows, runner_rows))
    (directory / "anomalies.csv").write_text("video,first_frame,last_frame,frame_count\nrunner.txt,308,324,400\n")
    return directory


@pytest.fixture(scope="module")
def track_model(camera_directory):
    model_path = camera_directory / "tracks.model"
    invoke_cli("train", camera_directory / "train", "--out", model_path, *TRACK_OPTIONS)
    return model_path


def test_scan_keeps_track_ids_and_writes_frames_and_a_report(camera_directory, track_model, tmp_path):
    output_options = ("--frames", tmp_path / "frames.csv", "--report", tmp_path / "report")
    alerts, _ = invoke_cli("scan", camera_directory / "test", "--model", track_model, *TRACK_OPTIONS, *output_options)
    assert [(alert["track"], alert["cause"]) for alert in alerts] == [(RUNNER_ID, "pace")]
    frame_rows = csv.DictReader((tmp_path / "frames.csv").read_text().splitlines())
    first_row = next(row for row in frame_rows if row["track"] == str(RUNNER_ID))
    assert (first_row["frame"], first_row["time_s"], first_row["h"]) == ("300", "30.0", "90.0")
    page = (tmp_path / "report/index.html").read_text()
    assert "<polyline" in page
    assert "<video" not in page


def test_scan_continues_after_an_invalid_track_file(camera_directory, track_model, tmp_path):
    (tmp_path / "bad.txt").write_text("1,1,10,10,20,oops\n")
    (tmp_path / "empty.txt").touch()
    arguments = ("scan", tmp_path, camera_directory / "test", "--model", track_model, *TRACK_OPTIONS)
    alerts, messages = invoke_cli(*arguments, expected_exit_code=1)
    assert 'bad.txt, line 1: height is "oops"' in messages
    assert "empty.txt: contains no tracks" in messages
    assert len(alerts) == 1


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (("scan", "--tracks", "--fps", 10), "needs the frame rate and the frame size"),
        (("scan", *FORMAT_OPTIONS), "Add --tracks"),
        (("scan", "--tracks", "--fps", "nan", "--frame-size", "900x600"), "--fps is nan"),
        (("scan", "--tracks", "--fps", 10, "--frame-size", "900"), '--frame-size is "900"'),
        (("scan", *TRACK_OPTIONS, "--cluster", "tcp://127.0.0.1:1"), "Omit --cluster"),
        (("train", *TRACK_OPTIONS, "--out", "new.model", "--labels", "labels.csv"), "Omit --labels"),
    ],
)
def test_invalid_track_options_are_refused(camera_directory, arguments, expected_text):
    with pytest.raises(UserError, match=expected_text):
        invoke_cli(*arguments, camera_directory / "test")


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (("scan",), "cannot score video"),
        (("classify",), "cannot score video"),
        (("scan", "--tracks", "--fps", 10, "--frame-size", "600x900"), "aspect ratio of 1.50"),
    ],
)
def test_track_model_is_refused_for_other_input(camera_directory, track_model, arguments, expected_text):
    with pytest.raises(UserError, match=expected_text):
        invoke_cli(*arguments, camera_directory / "test", "--model", track_model)


def test_video_model_is_refused_for_track_files(camera_directory, synthetic_model):
    with pytest.raises(UserError, match="trained on video"):
        invoke_cli("scan", camera_directory / "test", "--model", synthetic_model, *TRACK_OPTIONS)


def test_scan_without_a_model_reports_the_fall_of_the_only_track(tmp_path):
    path = write_track_file(tmp_path / "fall.txt", make_fall((4, 1), (5, 0), fall_time_s=4))
    alerts, messages = invoke_cli("scan", path, *TRACK_OPTIONS)
    assert [alert["cause"] for alert in alerts] == ["posture"]
    assert "too little footage" in messages


def test_scan_without_a_model_limits_the_sprints_of_the_prior(tmp_path):
    runners = [make_walk((2.5, 4), track_id=index, start_s=20 * index) for index in range(20)]
    alerts, messages = invoke_cli("scan", write_track_file(tmp_path / "a.txt", merge_tracks(*runners)), *TRACK_OPTIONS)
    assert [alert["cause"] for alert in alerts] == ["pace"] * 3
    assert "sprints omitted: 17" in messages


def test_evaluate_frames_agrees_with_evaluate_events(camera_directory):
    (row,), _ = invoke_cli("evaluate", "frames", camera_directory, *FORMAT_OPTIONS)
    assert row["frames"] == 400
    assert row["auc"] > 0.95
    data_options = ("--truth", camera_directory / "anomalies.csv", "--train", camera_directory / "train")
    event_rows, _ = invoke_cli("evaluate", "events", camera_directory / "test", *data_options, *TRACK_OPTIONS)
    assert event_rows[0]["auc"] == row["auc"]
    assert event_rows[1]["caught"] == "1/1"


def test_evaluate_false_alerts_sums_both_directions(camera_directory, tmp_path):
    path = write_track_file(tmp_path / "regular.txt", make_crowd(30, seed=2).rows)
    arguments = (path, "--train", camera_directory / "train", "--both-ways", *FORMAT_OPTIONS)
    (row,), _ = invoke_cli("evaluate", "false-alerts", *arguments, "--false-alerts-per-day", 1, "--no-inference")
    assert (row["hours"], row["alerts"]) == (0.1, 0)


def test_evaluate_injected_reports_each_kind(camera_directory, tmp_path):
    truth_path = tmp_path / "kinds.csv"
    truth_path.write_text(f"track,kind\n0,regular\n1,regular\n{RUNNER_ID},sprint\n")
    data_options = ("--truth", truth_path, "--train", camera_directory / "train")
    rows, _ = invoke_cli("evaluate", "injected", camera_directory / "test/runner.txt", *data_options, *FORMAT_OPTIONS)
    assert [(row["kind"], row["share"], row["auc"]) for row in rows] == [("regular", 0, None), ("sprint", 1, 1)]


def test_evaluate_routes_ranks_each_omitted_route_first(tmp_path):
    route_ys = (0.4, 0.8)
    tracks = [make_walk((10, 1), track_id=index, start_s=6 * index, y=route_ys[index % 2]) for index in range(40)]
    path = write_track_file(tmp_path / "tracks.txt", merge_tracks(*tracks))
    (tmp_path / "routes.csv").write_text("track,route\n" + "".join(f"{index},{index % 2}\n" for index in range(40)))
    rows, _ = invoke_cli("evaluate", "routes", path, "--truth", tmp_path / "routes.csv", *FORMAT_OPTIONS)
    assert [(row["route"], row["tracks"], row["auc"]) for row in rows] == [("0", 20, 1), ("1", 20, 1), ("mean", 40, 1)]


def test_evaluate_learning_counts_an_alert_before_the_first_model(camera_directory):
    (row,), _ = invoke_cli("evaluate", "learning", camera_directory / "test", *FORMAT_OPTIONS)
    assert (row["state"], row["alerts_while_learning"], row["causes"]) == ("learning", 1, {"pace": 1})
