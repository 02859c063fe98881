"""The daemon survives failures of the clock, the file system and its databases."""

import shutil
import signal
import sqlite3
import time
from contextlib import ExitStack, closing
from unittest.mock import Mock, patch

import pytest

from monitor.alerts.alert import Alert
from monitor.common.clock import DAY_S, to_utc_datetime
from monitor.config.schema import CameraConfig, StandaloneConfig
from monitor.config.urls import Address
from monitor.daemon.camera_spec import build_camera_specs
from monitor.daemon.factory import create_daemon
from monitor.reader.supervisor_client import SupervisorClient
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import TrainingStore
from testing.daemon_process import DaemonProcess
from testing.polling import wait_until
from testing.servers import WebhookServer, find_free_port


def create_config(*camera_names):
    cameras = {name: CameraConfig(url=Address(f"rtsp://127.0.0.1:1/{name}")) for name in camera_names}
    return StandaloneConfig(cameras=cameras, detector="motion")


def start_daemon(state_directory, exit_stack, config):
    """Return a daemon in this process. It starts no readers."""
    with patch("monitor.daemon.local_readers.SupervisorClient", spec=SupervisorClient):
        daemon = create_daemon(state_directory, lambda _: None, exit_stack)
    daemon.apply_config(config, build_camera_specs(config))
    return daemon


@pytest.mark.parametrize("offset_days", [365, -365])
def test_daemon_deletes_nothing_after_clock_jump(tmp_path, caplog, offset_days):
    unix_time_s = time.time()
    start_utc = to_utc_datetime(unix_time_s)
    alert_id = f"{start_utc:%Y%m%dT%H%M%SZ}-000000"
    alert = Alert(
        id=alert_id,
        kind="behaviour",
        source="gate",
        reason="Too fast",
        cause="pace",
        start_utc=start_utc,
        end_utc=start_utc,
    )
    with ExitStack() as exit_stack:
        daemon = start_daemon(tmp_path, exit_stack, create_config("gate", "yard"))
        daemon.alert_store.record_event("ended", alert)
        assert daemon.media_store.save_file(alert_id, "jpg", b"image")
        for camera_name in ("gate", "yard"):
            TrainingStore(open_training_database(tmp_path), camera_name).add_hourly_count(unix_time_s - 7200, 3600, 5)

    wrong_clock = Mock(time=lambda: unix_time_s + offset_days * DAY_S, monotonic=time.monotonic)
    with ExitStack() as exit_stack, patch("monitor.common.clock.time", wrong_clock):
        daemon = start_daemon(tmp_path, exit_stack, create_config("gate"))
        assert daemon.media_store.find_file(alert_id, "jpg")

    with closing(sqlite3.connect(tmp_path / "alerts.db")) as database:
        assert database.execute("SELECT id FROM alerts").fetchall() == [(alert_id,)]
    for camera_name in ("gate", "yard"):
        hourly_counts = TrainingStore(open_training_database(tmp_path), camera_name).load_hourly_counts()
        assert (int(unix_time_s - 7200), 3600, 5) in hourly_counts
    assert f"{offset_days:+.1f} days" in caplog.text


def test_apply_config_keeps_all_cameras_after_database_error(tmp_path):
    with ExitStack() as exit_stack:
        daemon = start_daemon(tmp_path, exit_stack, create_config("gate", "yard"))
        original_pipelines = dict(daemon.cameras)
        new_config = create_config("gate", "door")
        with (
            patch.object(TrainingStore, "load_hourly_counts", side_effect=sqlite3.OperationalError("disk I/O error")),
            pytest.raises(sqlite3.Error),
        ):
            daemon.apply_config(new_config, build_camera_specs(new_config))
        assert dict(daemon.cameras) == original_pipelines

        daemon.apply_config(new_config, build_camera_specs(new_config))
        assert [camera.name for camera in daemon.get_status().cameras] == ["gate", "door"]


def test_reload_keeps_running_after_database_error(tmp_path):
    camera_config = {"url": f"rtsp://127.0.0.1:{find_free_port()}/gate"}
    with (
        WebhookServer() as webhook,
        DaemonProcess(tmp_path, detector="motion", cameras={"gate": camera_config}) as daemon,
    ):
        with closing(sqlite3.connect(tmp_path / "state" / "alerts.db")) as database:
            database.execute("DROP TABLE zones")
        receivers = {"hook": {"type": "webhook", "url": webhook.url}}
        daemon.write_config(detector="motion", cameras={"yard": camera_config}, receivers=receivers)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "The old config stays in force" in daemon.read_log())
        assert "no such table: zones" in daemon.read_log()
        wait_until(lambda: daemon.get_metrics()["slda_config_reload_ok",] == 0)
        metrics = daemon.get_metrics()
        assert ("slda_camera_up", "gate") in metrics
        assert ("slda_outbox_depth", "hook") not in metrics


def test_readers_reconnect_after_socket_deletion(tmp_path, tmp_path_factory, regular_video):
    runtime_directory = tmp_path_factory.mktemp("run")
    cameras = {"gate": {"url": regular_video}}
    environment = {"RUNTIME_DIRECTORY": str(runtime_directory)}
    with DaemonProcess(tmp_path, env=environment, detector="motion", cameras=cameras) as daemon:
        wait_until(lambda: daemon.get_camera_status("gate")["up"])
        (socket_directory,) = runtime_directory.iterdir()
        shutil.rmtree(socket_directory)
        wait_until(lambda: daemon.get_metrics()["slda_reader_restarts_total", "gate"] == 1)
        wait_until(lambda: daemon.get_camera_status("gate")["up"])
        assert daemon.http_get("/healthz").status_code == 200
