"""`slda-monitor name`, and its labels in the output of `scan`, the daemon and `evaluate`."""

import shutil

import pytest

from monitor.model.serialization import load_model, save_model
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.cli import assert_refused, parse_json_lines, run_cli
from testing.daemon_process import DaemonProcess
from testing.labelling import add_labels, detect_causes_and_labels
from testing.marks import requires_data
from testing.paths import DATA_DIRECTORY
from testing.people import make_gradual_faller
from testing.polling import wait_until
from testing.servers import WebhookServer
from testing.walks import make_crowd, train_test_model


def test_name_rejects_too_few_examples_before_reading_video(tmp_path, synthetic_model):
    model_path = shutil.copy(synthetic_model, tmp_path / "gate.model")
    (tmp_path / "a.mp4").touch()
    labels_path = tmp_path / "labels.csv"
    labels_path.write_text("video,label,start_s,end_s\na.mp4,fall,0,1\na.mp4,Fall,2,3")
    command = ["name", "--model", model_path, "--labels", labels_path]
    assert_refused(run_cli(*command), "has 2 of the 3", "Label 1 more")
    assert_refused(run_cli(*command, "--never", "fell"), '"fell"', "fall")
    assert model_path.read_bytes() == synthetic_model.read_bytes()


def test_name_silences_falls_only_with_the_option(tmp_path):
    model_path = tmp_path / "gate.model"
    model = add_labels(train_test_model(make_crowd(40)), "never", resting=make_gradual_faller)
    save_model(model, model_path)
    command = ["name", "--model", model_path]
    result = run_cli(*command, "--silence-falls", "Resting")
    assert parse_json_lines(result) == [{"name": "resting", "alert": "never", "examples": 3, "silences_falls": True}]
    assert detect_causes_and_labels(load_model(model_path), make_gradual_faller()) == []
    assert_refused(run_cli(*command, "--silence-falls", "resting", "--always", "resting"), "conflicts")
    run_cli(*command, "--never", "resting").check_returncode()
    assert load_model(model_path).id == model.id


@pytest.mark.slow
def test_label_from_clips_appears_in_scan_webhook_and_metrics(tmp_path, synthetic_model, runner_video):
    for seed in (11, 12, 13):
        render_video(tmp_path / f"{seed}.mp4", generate_scenario(seed, 0, [(0.5, "running")]), 7)
    labels_path = tmp_path / "labels.csv"
    labels_path.write_text("video,label\n11.mp4,jogger\n12.mp4,jogger\n13.mp4,jogger")
    model_path = tmp_path / "named.model"
    result = run_cli("name", "--model", synthetic_model, "--labels", labels_path, "--out", model_path)
    assert parse_json_lines(result) == [{"name": "jogger", "alert": "usual", "examples": 3, "silences_falls": False}]
    scan_command = ["scan", runner_video, "--model", model_path]
    assert [alert["name"] for alert in parse_json_lines(run_cli(*scan_command))] == ["jogger"]

    with WebhookServer() as webhook:
        cameras = {"gate": {"url": runner_video, "model": model_path}}
        receivers = {"hook": {"type": "webhook", "url": webhook.url}}
        with DaemonProcess(tmp_path, cameras=cameras, receivers=receivers) as daemon:
            wait_until(lambda: webhook.get_alert_ids("ended") and daemon.get_camera_status("gate")["state"] == "ended")
            assert webhook.accepted_requests[-1]["body"]["name"] == "jogger"
            assert daemon.read_printed_alerts()[-1]["name"] == "jogger"
            assert daemon.get_metrics()["slda_named_alerts_total", "gate", "jogger"] == 1
            alert_id = webhook.get_alert_ids("ended")[0]
            assert wait_until(lambda: daemon.http_get(f"/api/alerts/{alert_id}/similar").json()["tracks"])

    run_cli("name", "--model", model_path, "--never", "Jogger").check_returncode()
    assert parse_json_lines(run_cli(*scan_command)) == []


@requires_data
@pytest.mark.slow
def test_fall_label_generalizes_from_one_subject_to_another():
    command = ["evaluate", "names", DATA_DIRECTORY / "falls/labels.csv", "--name", "fall"]
    for path in sorted(DATA_DIRECTORY.glob("weizmann/*_bend.avi")):
        command += ["--against", path]
    summary = parse_json_lines(run_cli(*command))[-1]
    assert summary["named"] in ("5/6", "6/6")
    assert summary["false"] <= 1
