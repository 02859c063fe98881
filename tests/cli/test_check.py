"""`slda-monitor check` and `slda-monitor test-alert`."""

import json
import subprocess

from testing.cli import assert_refused, parse_json_lines, run_cli
from testing.marks import requires_data, requires_ffmpeg
from testing.paths import DATA_DIRECTORY
from testing.servers import WebhookServer, find_free_port


def test_check_probes_cameras_and_receivers_without_posting(tmp_path, runner_video):
    config_path = tmp_path / "config.yaml"
    with WebhookServer() as webhook:
        receivers = {"hook": {"type": "webhook", "url": webhook.url}}
        cameras = {"gate": {"url": str(runner_video), "detector": "motion"}}
        config_path.write_text(json.dumps({"cameras": cameras, "receivers": receivers}))
        result = run_cli("check", "--config", config_path)
        assert result.returncode == 0
        assert webhook.request_count == 0
    camera_detail = parse_json_lines(result)[0]["detail"]
    assert "640x360 at 10 fps" in camera_detail
    assert "found: 0" not in camera_detail
    assert (tmp_path / "state" / "check" / "gate.jpg").read_bytes().startswith(b"\xff\xd8")


def test_test_alert_posts_to_each_receiver_and_reports_failures(tmp_path):
    config_path = tmp_path / "config.yaml"
    with WebhookServer() as webhook:
        receivers = {
            "hook": {"type": "webhook", "url": webhook.url},
            "offline": {"type": "mqtt", "url": f"mqtt://127.0.0.1:{find_free_port()}"},
        }
        config_path.write_text(json.dumps({"receivers": receivers}))
        result = run_cli("test-alert", "--config", config_path)
        assert len(webhook.get_alert_ids("started")) == 1
    assert_refused(result, "offline", "cannot be reached")
    assert [row["ok"] for row in parse_json_lines(result)] == [True, False]


@requires_data
@requires_ffmpeg
def test_check_suggests_the_rotation_of_a_sideways_camera(tmp_path):
    source_path = DATA_DIRECTORY / "load" / "busy-360p.mp4"
    arguments = ["-i", source_path, "-t", "1", "-vf", "transpose=1", tmp_path / "sideways.mp4"]
    subprocess.run(["ffmpeg", "-v", "error", *arguments], check=True)
    config_path = tmp_path / "config.yaml"
    config_path.write_text("cameras: {gate: {url: sideways.mp4}}")
    assert "`rotate: 270`" in parse_json_lines(run_cli("check", "--config", config_path))[0]["detail"]
