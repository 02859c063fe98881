"""The whole daemon, as a user runs it."""

import io
import os
import signal
import socket
import sys
import time
from contextlib import suppress

import av
import pytest

from monitor.video.decoder import Decoder
from monitor.video.files import open_video
from monitor.vision.quality.view_change import compute_view
from testing.cli import assert_refused, parse_json_lines, run_cli
from testing.daemon_process import DaemonProcess
from testing.marks import requires_data, requires_programs
from testing.paths import DATA_DIRECTORY
from testing.polling import wait_until
from testing.processes import is_process_alive, read_proc_file
from testing.servers import CANARY_PASSWORD, MediamtxServer, WebhookServer, find_free_port
from testing.simulation import CameraSimulation, make_person_rows

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these tests inspect processes through /proc")


def find_printed_alert(daemon, cause):
    return next((alert for alert in daemon.read_printed_alerts() if alert["cause"] == cause), None)


def test_run_on_file_matches_scan_and_delivers_media(tmp_path, synthetic_model, runner_video):
    notify_address = f"slda-test-{os.getpid()}"
    notify_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notify_socket.bind(f"\0{notify_address}")
    notify_socket.settimeout(60)
    environment = {"NOTIFY_SOCKET": f"@{notify_address}"}
    cameras = {"gate": {"url": runner_video, "model": synthetic_model}}
    with notify_socket, WebhookServer() as webhook:
        receivers = {"hook": {"type": "webhook", "url": webhook.url}}
        with DaemonProcess(tmp_path, env=environment, cameras=cameras, receivers=receivers) as daemon:
            wait_until(lambda: notify_socket.recv(200) == b"READY=1")
            wait_until(lambda: notify_socket.recv(200).startswith(b"WATCHDOG=1"))
            (scanned_alert,) = parse_json_lines(run_cli("scan", runner_video, "--model", synthetic_model))
            assert_refused(run_cli("run", "--config", daemon.config_path), "another slda-monitor")
            wait_until(lambda: daemon.get_camera_status("gate")["state"] == "ended" and webhook.get_alert_ids("ended"))
            (stored_alert,) = wait_until(
                lambda: [alert for alert in daemon.http_get("/api/alerts").json() if alert["clip"]]
            )

            started_alert, ended_alert = daemon.read_printed_alerts()
            assert started_alert["end_s"] is None
            assert (started_alert["kind"], started_alert["source"]) == ("behaviour", "gate")
            for key in ("start_s", "end_s", "track", "reason"):
                assert ended_alert[key] == stored_alert[key] == scanned_alert[key]
            assert webhook.get_alert_ids("started") == webhook.get_alert_ids("ended") == [stored_alert["id"]]
            metrics = daemon.get_metrics()
            assert metrics["slda_alerts_total", "gate", "behaviour"] == 1
            assert metrics["slda_frames_shed_total", "gate"] == 0
            assert daemon.http_get("/healthz").status_code == 200
            assert daemon.http_get(stored_alert["snapshot"]).content.startswith(b"\xff\xd8")
            with av.open(io.BytesIO(daemon.http_get(stored_alert["clip"]).content)) as clip:
                assert clip.duration / av.time_base > stored_alert["start_s"] + 3

            pids = daemon.list_all_pids()
            assert daemon.stop(signal.SIGINT) == 0
            assert len(pids) == 3
            assert not any(map(is_process_alive, pids))
            assert "Traceback" not in daemon.read_log()


@requires_programs("mediamtx", "ffmpeg")
@pytest.mark.slow
def test_run_reconnects_failed_cameras_without_exposing_secrets(tmp_path, runner_video):
    with (
        MediamtxServer(tmp_path) as server,
        server.publish_video(runner_video, "steady"),
        server.publish_video(runner_video, "c4nary-path") as flaky_publisher,
        socket.create_server(("127.0.0.1", 0)) as silent_listener,
    ):
        (tmp_path / "password").write_text(f"{CANARY_PASSWORD}\n")
        silent_port = silent_listener.getsockname()[1]
        cameras = {
            "steady": {
                "url": server.build_camera_config("steady")["url"],
                "username": "viewer",
                "password_file": "password",
                "zones": {"all": {"action": "alert"}},
            },
            "flaky": server.build_camera_config("c4nary-path?key=c4nary"),
            "unauthorized": server.build_camera_config("steady", password="c4nary"),
            "refusing": server.build_camera_config("x", url=f"rtsp://127.0.0.1:{find_free_port()}/c4nary"),
            "silent": server.build_camera_config("x", url=f"rtsp://127.0.0.1:{silent_port}/c4nary"),
        }
        receivers = {"offline": {"type": "webhook", "url": f"http://me:c4nary@127.0.0.1:{find_free_port()}/c4nary"}}
        with DaemonProcess(tmp_path, cameras=cameras, receivers=receivers, detector="motion") as daemon:
            assert daemon.get_metrics()["slda_camera_up", "silent"] == 0
            wait_until(lambda: daemon.get_camera_status("steady")["up"] and daemon.get_camera_status("flaky")["up"])
            flaky_publisher.process.send_signal(signal.SIGSTOP)
            wait_until(lambda: daemon.get_metrics()["slda_camera_up", "flaky"] == 0)
            flaky_publisher.stop()
            flaky_publisher.start()
            wait_until(lambda: daemon.get_metrics()["slda_camera_up", "flaky"] == 1)
            wait_until(lambda: "does not answer" in daemon.get_camera_status("silent")["detail"])
            wait_until(lambda: "offline: " in daemon.read_log())
            assert "401" in daemon.get_camera_status("unauthorized")["detail"]
            assert "refused the connection" in daemon.get_camera_status("refusing")["detail"]
            assert daemon.read_printed_alerts()[0]["kind"] == "presence"
            assert daemon.get_camera_status("steady")["state"] == "learning"
            assert daemon.get_metrics()["slda_connections_total", "steady"] == 1

            visible_texts = [daemon.http_get(path).text for path in ("/metrics", "/api/cameras", "/api/alerts")]
            for pid in daemon.list_all_pids():
                visible_texts += [read_proc_file(pid, "cmdline"), read_proc_file(pid, "environ")]
        output_paths = [tmp_path / "stdout", tmp_path / "stderr", *(tmp_path / "state").rglob("*.*")]
        assert not any("c4nary" in text for text in visible_texts)
        assert not any(b"c4nary" in path.read_bytes() for path in output_paths)


def test_run_removes_password_from_process_list(tmp_path):
    url = f"rtsp://me:c4nary@127.0.0.1:{find_free_port()}/gate"
    options = ("--detector", "motion", "--listen", "127.0.0.1:0", "--state-dir", tmp_path / "state")
    with DaemonProcess(tmp_path, ("run", url, tmp_path / "absent.mp4", *options)) as daemon:
        wait_until(lambda: "refused the connection" in daemon.read_log())
        wait_until(lambda: "absent.mp4: no such file" in daemon.read_log())
        assert "c4nary" not in daemon.read_log()
        assert not any("c4nary" in read_proc_file(pid, "cmdline") for pid in daemon.list_all_pids())
        assert daemon.stop() == 0


def test_reload_restarts_only_changed_cameras_and_rejects_invalid_config(tmp_path, regular_video):
    cameras = {name: {"url": regular_video, "detector": "motion"} for name in ("kept", "rotated", "removed")}
    with DaemonProcess(tmp_path, cameras=cameras) as daemon:
        wait_until(lambda: all(daemon.get_camera_status(name)["up"] for name in cameras))
        original_pids = set(daemon.list_reader_pids())
        daemon.write_config(camras=cameras)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.get_metrics()["slda_config_reload_ok",] == 0)
        assert "Did you mean `cameras`?" in daemon.read_log()
        assert set(daemon.list_reader_pids()) == original_pids

        del cameras["removed"]
        cameras["kept"]["false_alerts_per_day"] = 0.1
        cameras["rotated"]["rotate"] = 180
        original_threshold = daemon.get_camera_status("kept")["threshold"]
        daemon.write_config(cameras=cameras)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len(set(daemon.list_reader_pids()) - original_pids) == 1)
        wait_until(lambda: daemon.get_metrics()["slda_config_reload_ok",])
        assert len(set(daemon.list_reader_pids()) & original_pids) == 1
        assert daemon.get_camera_status("kept")["threshold"] > original_threshold
        assert not any("removed" in key for key in daemon.get_metrics())


@requires_programs("mediamtx", "ffmpeg")
@pytest.mark.slow
def test_run_resumes_learning_and_then_alerts(tmp_path, runner_video):
    state_directory = tmp_path / "state"
    state_directory.mkdir()
    with open_video(runner_video) as container:
        view = compute_view(next(Decoder(container).decode_all_frames()))
    previous_run = CameraSimulation(state_directory, start_unix_time_s=time.time() - 20_000, view=view)
    for seed in range(184):
        previous_run.simulate_track(make_person_rows(seed))
    while previous_run.get_status().learning.progress < 0.996:
        previous_run.advance_time(300)
    previous_run.close()
    with (
        MediamtxServer(tmp_path) as server,
        DaemonProcess(tmp_path, cameras={"gate": server.build_camera_config("a")}, detector="motion") as daemon,
    ):
        assert daemon.get_camera_status("gate")["learning"]["people"] == 184
        with server.publish_video(runner_video, "a"):
            wait_until(
                lambda: any(alert["cause"] == "pace" and alert["model"] for alert in daemon.read_printed_alerts()), 150
            )
        assert "gate: Learning" in daemon.read_log()
        assert "gate: Watching" in daemon.read_log()


@requires_data
@requires_programs("mediamtx", "ffmpeg")
@pytest.mark.slow
def test_run_reports_ped1_cart_over_rtsp(tmp_path):
    training_videos = sorted((DATA_DIRECTORY / "ped1" / "train").iterdir())[:4]
    model_path = tmp_path / "ped1.model"
    run_cli("train", *training_videos, "--out", model_path).check_returncode()
    with (
        MediamtxServer(tmp_path) as server,
        DaemonProcess(tmp_path, cameras={"ped1": server.build_camera_config("a", model=model_path)}) as daemon,
    ):
        assert daemon.get_metrics()["slda_alerts_total", "ped1", "behaviour"] == 0
        with server.publish_video(DATA_DIRECTORY / "ped1" / "test" / "Test014.mp4", "a"):
            wait_until(lambda: find_printed_alert(daemon, "pace"))
            wait_until(lambda: daemon.get_metrics()["slda_alerts_total", "ped1", "behaviour"] >= 1)


def test_demo_reports_only_runner_while_default_port_is_in_use():
    with socket.socket() as blocking_listener:
        with suppress(OSError):  # Another process already has the port.
            blocking_listener.bind(("127.0.0.1", 9180))
            blocking_listener.listen()
        result = run_cli("demo", "--seconds", 6)
    assert result.returncode == 0, result.stderr
    events = [(alert["cause"], alert["end_s"] is None) for alert in parse_json_lines(result)]
    assert events == [("pace", True), ("pace", False)]
