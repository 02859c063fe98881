"""The commands `train`, `scan` and `classify`."""

import csv
import shutil

import av
import pytest

from monitor.cli.paths import find_input_videos
from monitor.reports.frames_csv import COLUMNS
from monitor.reports.scan_report import ScanReport
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.batch import RecordingReporter, scan_with_model
from testing.cli import assert_refused, parse_json_lines, run_cli

ACTION_LABELS = {"walk": "stroll", "run": "=dash <b>"}


@pytest.fixture(scope="session")
def empty_video(cached_file):
    return cached_file("nobody.mp4", lambda path: render_video(path, [], 2))


@pytest.fixture(scope="session")
def action_directory(cached_file):
    """Return a directory with a clip of each action for two subjects, and their labels.csv."""

    def render_clips(directory):
        directory.mkdir()
        csv_lines = ["Video;Label;Subject"]
        for seed, subject in enumerate(("first", "second")):
            render_video(directory / f"{subject}-walk.mp4", generate_scenario(seed, 7, [(0, "pacing")], 0), 7)
            render_video(directory / f"{subject}-run.mp4", generate_scenario(seed, 6, [(0, "running")], 0), 6)
            csv_lines += [f"{subject}-{action}.mp4;{label};{subject}" for action, label in ACTION_LABELS.items()]
        (directory / "labels.csv").write_text("\n".join(csv_lines))

    return cached_file("actions", render_clips)


def read_csv(path):
    with path.open(newline="") as csv_file:
        return list(csv.DictReader(csv_file))


def test_scan_reports_the_runner_once_and_writes_every_frame(synthetic_model, runner_video, tmp_path):
    result = run_cli("scan", runner_video, "--model", synthetic_model, "--frames", tmp_path / "frames.csv")
    (alert,) = parse_json_lines(result)
    assert result.returncode == 0
    assert (alert["kind"], alert["source"]) == ("behaviour", str(runner_video))
    assert 2 < alert["start_s"] < 6 < alert["end_s"] < 10
    assert "Too fast" in alert["reason"]
    rows = read_csv(tmp_path / "frames.csv")
    assert ",".join(rows[0]) == "source,frame,time_s,track,x,y,w,h,action,score"
    first_alert_row = next(row for row in rows if float(row["score"]) > 10)
    assert float(first_alert_row["time_s"]) == alert["start_s"]
    assert int(first_alert_row["track"]) == alert["track"]
    assert 50 < float(first_alert_row["h"]) < 80


def test_scan_continues_after_an_unreadable_file(synthetic_model, runner_video, tmp_path):
    (tmp_path / "a.mp4").write_text("not a video")
    (tmp_path / "labels.csv").write_text("video,label\n")
    shutil.copy(runner_video, tmp_path / "b.mp4")
    result = run_cli("scan", tmp_path, "--model", synthetic_model)
    assert_refused(result, "a.mp4")
    assert [alert["source"] for alert in parse_json_lines(result)] == [str(tmp_path / "b.mp4")]


def test_scan_without_a_model_trains_on_the_input_and_writes_a_report(runner_video, tmp_path):
    video_path = shutil.copy(runner_video, tmp_path / "<i>gate.mp4")
    render_video(tmp_path / "walkers.mp4", generate_scenario(5, 30), 30)
    output_options = ["--report", tmp_path / "report", "--frames", tmp_path / "frames.csv"]
    result = run_cli("scan", tmp_path, "--detector", "motion", *output_options)
    assert [(alert["source"], alert["cause"]) for alert in parse_json_lines(result)] == [(str(video_path), "pace")]
    actions = [row["action"] for row in read_csv(tmp_path / "frames.csv") if float(row["score"]) > 10]
    assert max(actions, key=actions.count).startswith(("walking", "running"))
    page = (tmp_path / "report/index.html").read_text()
    assert "<i>" not in page
    for expected_text in ("&lt;i&gt;gate.mp4", "Too fast", "Least regular tracks", "walking", "<polygon"):
        assert expected_text in page
    with av.open(tmp_path / "report/episode-1.mp4") as clip:
        assert clip.streams.video[0].codec_context.name == "h264"
        assert len(list(clip.decode(video=0))) > 60


@pytest.mark.parametrize("classifier", ["slda", "lda"])
def test_classify_generalizes_from_one_subject_to_another(action_directory, empty_video, tmp_path, classifier):
    model_path = tmp_path / "actions.model"
    training_paths = sorted(action_directory.glob("first-*"))
    options = ["--labels", action_directory / "labels.csv", "--classifier", classifier, "--detector", "motion"]
    assert run_cli("train", *training_paths, "--out", model_path, *options).returncode == 0
    test_paths = [*sorted(action_directory.glob("second-*")), empty_video]
    result = run_cli("classify", *test_paths, "--model", model_path, "--frames", tmp_path / "frames.csv")
    assert [row["action"] for row in parse_json_lines(result)] == [ACTION_LABELS["run"], ACTION_LABELS["walk"], None]
    assert {row["action"] for row in read_csv(tmp_path / "frames.csv")} == {"'=dash <b>", "stroll"}


def test_evaluate_actions_holds_out_each_subject(action_directory, tmp_path):
    labels_path = action_directory / "labels.csv"
    result = run_cli("evaluate", "actions", labels_path, "--detector", "motion", "--plots", tmp_path)
    rows_by_method = {row["method"]: row for row in parse_json_lines(result)}
    assert rows_by_method["slda"]["confusion"] == [[2, 0], [0, 2]]
    assert {"bow", "lda", "knn", "the paper's recipe"} < set(rows_by_method)
    assert (tmp_path / "confusion.png").stat().st_size


def test_train_reports_the_sample_size_and_the_measurable_rate(tmp_path):
    video_path = render_video(tmp_path / "short.mp4", generate_scenario(0, 15, [(0, "pacing")], 0), 15)
    result = run_cli("train", video_path, "--out", tmp_path / "model", "--detector", "motion")
    assert (result.returncode, result.stdout) == (0, "")
    assert "1 person in 0.2 minutes" in result.stderr
    assert "5760 false alerts a day" in result.stderr


def test_train_rejects_video_without_people_and_keeps_the_existing_model(empty_video, synthetic_model, tmp_path):
    existing_path = shutil.copy(synthetic_model, tmp_path / "existing.model")
    assert_refused(run_cli("train", empty_video, "--out", existing_path, "--detector", "motion"), "No people")
    assert existing_path.read_bytes() == synthetic_model.read_bytes()


def test_outputs_never_overwrite_a_video(runner_video, synthetic_model, tmp_path):
    video_path = shutil.copy(runner_video, tmp_path / "input.mp4")
    assert_refused(run_cli("train", video_path, "--out", video_path), "overwrite")
    assert_refused(run_cli("scan", video_path, "--model", synthetic_model, "--frames", video_path), "overwrite")
    assert video_path.read_bytes() == runner_video.read_bytes()
    clip_path = video_path.rename(tmp_path / "episode-1.mp4")
    assert_refused(run_cli("scan", clip_path, "--model", synthetic_model, "--report", tmp_path), clip_path, "overwrite")


def test_find_input_videos_skips_report_clips_unless_named(synthetic_model, runner_video, tmp_path):
    video_path = shutil.copy(runner_video, tmp_path / "gate.mp4")
    (scan_result,) = scan_with_model(synthetic_model, video_path)
    report = ScanReport(tmp_path / "report", 1)
    report.add_scan(scan_result)
    report.write_report(RecordingReporter(), [])
    clip_path = tmp_path / "report/episode-1.mp4"
    assert clip_path.is_file()
    assert find_input_videos([tmp_path]) == [video_path]
    assert find_input_videos([clip_path]) == [clip_path]


def test_invalid_input_prints_one_line(runner_video, synthetic_model, tmp_path):
    result = run_cli("train", tmp_path / "absent.mp4", "--out", tmp_path / "model", "--detector", "motion")
    assert_refused(result, "absent.mp4")
    assert_refused(run_cli("scan", runner_video, "--model", runner_video), runner_video, "not a slda-monitor model")
    result = run_cli("scan", runner_video, "--model", synthetic_model, "--detector", "yolox")
    assert_refused(result, "--detector motion")


def test_rejected_scan_keeps_the_existing_frames_file(runner_video, synthetic_model, tmp_path):
    frames_path = tmp_path / "frames.csv"
    existing_content = ",".join(COLUMNS) + "\nearlier"
    frames_path.write_text(existing_content)
    result = run_cli("scan", tmp_path / "typo", "--model", synthetic_model, "--frames", frames_path)
    assert_refused(result, "typo: no such file")
    environment = {"SLDA_MONITOR_WEIGHTS": str(tmp_path / "absent.onnx")}
    result = run_cli("scan", runner_video, "--frames", frames_path, env=environment)
    assert_refused(result, "absent.onnx", "--detector motion")
    assert frames_path.read_text() == existing_content
