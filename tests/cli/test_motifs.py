"""`slda-monitor motifs`, and the order alerts of its models."""

import pytest
from msgspec.structs import replace

from monitor.model.serialization import load_model, save_model
from monitor.synthetic.renderer import render_video
from monitor.synthetic.routines import generate_routine_scenario
from monitor.synthetic.scenario import generate_scenario
from monitor.training.motifs import train_motif_model
from monitor.training.trainer import train_model
from testing.cli import assert_refused, parse_json_lines, run_cli
from testing.daemon_process import DaemonProcess
from testing.polling import wait_until
from testing.scenes import measure_actors


def render_routine(path, irregular_fraction):
    (instance,), _, duration_s = generate_routine_scenario("errands", 1, 1, 1, irregular_fraction)
    return render_video(path, instance.actors, duration_s)


@pytest.mark.slow
def test_motifs_rejects_too_little_video_and_writes_nothing(tmp_path, runner_video):
    result = run_cli("motifs", runner_video, "--detector", "motion", "--report", tmp_path, "--out", tmp_path / "model")
    assert_refused(result, "Too little video", "15 people", "min or more")
    assert not list(tmp_path.iterdir())


def test_motifs_requires_out_for_a_model_without_motifs(tmp_path, runner_video, synthetic_model):
    result = run_cli("motifs", runner_video, "--model", synthetic_model, "--report", tmp_path)
    assert_refused(result, synthetic_model, "--out")


@pytest.mark.slow
def test_motifs_creates_or_extends_a_model_and_finds_stored_motifs(tmp_path, synthetic_model):
    video_path = render_video(tmp_path / "square.mp4", generate_scenario(1, 70, people_per_minute=30), 70)
    command = ["motifs", video_path, "--report", tmp_path / "report"]
    new_model_path = tmp_path / "new"
    motifs = parse_json_lines(run_cli(*command, "--detector", "motion", "--out", new_model_path))
    assert any(motif["actions"].startswith("walking right from the") for motif in motifs)
    assert all(motif["times"] == len(motif["starts"]) >= 3 for motif in motifs)
    assert (tmp_path / "report" / "index.html").read_text().count("<article") == len(motifs)
    assert parse_json_lines(run_cli(*command, "--model", new_model_path)) == motifs

    extended_model_path = tmp_path / "extended"
    result = run_cli(*command, "--model", synthetic_model, "--out", extended_model_path, "--count", 2)
    assert len(parse_json_lines(result)) == 2
    extended_model = load_model(extended_model_path)
    assert replace(extended_model, motifs=None).id == load_model(synthetic_model).id != extended_model.id


@pytest.mark.slow
def test_scan_and_daemon_raise_the_same_order_alert(tmp_path, synthetic_model):
    base_model = load_model(synthetic_model)
    _, actors, duration_s = generate_routine_scenario("errands", 1, 0, 30)
    measurements = [measure_actors(actors, duration_s, base_model.scenes[0].view)]
    model = train_model(measurements, base_model.codebook, "motion")
    model_path = tmp_path / "model"
    save_model(replace(model, motifs=train_motif_model(measurements)), model_path)
    irregular_path = render_routine(tmp_path / "irregular.mp4", 1)
    with DaemonProcess(tmp_path, cameras={"gate": {"url": irregular_path, "model": model_path}}) as daemon:
        (scan_alert,) = parse_json_lines(run_cli("scan", irregular_path, "--model", model_path))
        regular_path = render_routine(tmp_path / "regular.mp4", 0)
        assert not parse_json_lines(run_cli("scan", regular_path, "--model", model_path))
        wait_until(lambda: daemon.get_camera_status("gate")["state"] == "ended")
        wait_until(lambda: len(daemon.read_printed_alerts()) > 1)
        _, daemon_alert = daemon.read_printed_alerts()
    assert scan_alert["cause"] == daemon_alert["cause"] == "order"
    assert daemon_alert["reason"] == scan_alert["reason"]
    assert daemon_alert["start_s"] == pytest.approx(scan_alert["start_s"], abs=1.5)
