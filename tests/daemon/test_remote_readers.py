"""The `keys`, `reader` and `scorer` commands, end to end."""

import signal
import subprocess
import time
from contextlib import ExitStack, closing
from datetime import datetime

import av
import cv2
import numpy as np
import pytest

from benchmarks.simulated import generate_frame_rows, train_square_model
from monitor.config.curve_keys import generate_secret_key
from monitor.config.schema import AuthorizedReaderConfig, RemoteCameraConfig, ScorerConfig
from monitor.daemon.camera_spec import build_camera_specs
from monitor.daemon.factory import create_daemon
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.model.serialization import save_model
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from monitor.transport.client import TransportClient
from monitor.transport.messages import FrameResult, Heartbeat, ReaderCounters
from monitor.transport.server import TransportServer
from testing.cli import assert_refused, parse_json_lines, run_cli
from testing.daemon_process import DaemonProcess
from testing.marks import requires_programs
from testing.polling import wait_until
from testing.processes import is_process_alive, list_child_pids
from testing.remote_hosts import IsolatedNetwork, RemoteHost
from testing.servers import find_free_port
from testing.simulation import SIMULATED_VIEW

COMPARED_ALERT_KEYS = ("kind", "start_s", "end_s", "track", "reason", "score")
EXTREME_VALUES_BY_COLUMN = {
    "frame": (-(1 << 62), 0),
    "box": (-2, 0, 0.5, 3),
    "upright": (2e-4, 0.1, 5),
    "velocity": (np.nan, 0, -1e4, 1e4),
    "limb_word": (-1, 0, 9999),
    "limb_speed": (np.nan, 0, 1e4),
    "confidence": (0, 1),
}


def decode_gray_images(video_path):
    """Return the time of each frame, and the frames in grayscale at half size."""
    times_s = []
    images = []
    with av.open(video_path) as container:
        for frame in container.decode(video=0):
            times_s.append(frame.time)
            images.append(frame.to_ndarray(format="gray")[::2, ::2])
    return np.array(times_s), np.stack(images)


def find_image_time_s(image, source_times_s, source_images):
    """Return the time of the source image that is most similar to `image`."""
    differing_pixel_counts = [(cv2.absdiff(image, source_image) > 25).sum() for source_image in source_images]
    return source_times_s[np.argmin(differing_pixel_counts)]


def assert_media_shows_alert(media_directory, alert, source_times_s, source_images):
    start_s = alert["start_s"]
    snapshot = cv2.imread(media_directory / f"{alert['id']}.jpg", cv2.IMREAD_GRAYSCALE)[::2, ::2]
    assert -0.3 < find_image_time_s(snapshot, source_times_s, source_images) - start_s < 1.1
    clip_times_s, clip_images = decode_gray_images(media_directory / f"{alert['id']}.mp4")
    event_image = clip_images[np.searchsorted(clip_times_s, min(5, start_s))]
    assert abs(find_image_time_s(event_image, source_times_s, source_images) - start_s) < 0.5
    assert clip_times_s[-1] < 9.5


def select_compared_fields(alerts):
    return [{key: alert[key] for key in COMPARED_ALERT_KEYS} for alert in alerts]


@pytest.mark.slow
@requires_programs("ip", "datefudge")
def test_remote_alerts_are_unaffected_by_partition_clock_skew_and_unlisted_reader(tmp_path, synthetic_model):
    reader_names = ("north", "south", "east")
    partitioned_names = ("north", "south")
    with IsolatedNetwork("scorer", *reader_names, "unlisted") as network, ExitStack() as stack:
        events = [(time_s, "running") for time_s in (1, 14, 33)]
        # The video must outlast the test. `datefudge` adds its offset to the timeouts of a Python that is built
        # without `sem_clockwait`, so that reader would block as soon as no packet arrives.
        video_path = render_video(tmp_path / "video.mp4", generate_scenario(3, 35, events, 6), 90)
        expected_alerts = parse_json_lines(run_cli("scan", video_path, "--model", synthetic_model))
        assert len(expected_alerts) == len(events)
        alert_count = len(events) * len(reader_names)

        clock_skew_prefix = ("datefudge", "1 hour")
        assert float(subprocess.check_output([*clock_skew_prefix, "date", "+%s"])) - time.time() > 3590

        scorer = stack.enter_context(RemoteHost(tmp_path / "scorer", "scorer", network.get_command_prefix("scorer")))
        readers = {}
        for name in (*reader_names, "unlisted"):
            command_prefix = network.get_command_prefix(name) + (clock_skew_prefix if name == "south" else ())
            readers[name] = stack.enter_context(RemoteHost(tmp_path / name, "reader", command_prefix))
            readers[name].write_config(
                scorer=f"{network.BRIDGE_ADDRESS}:9181",
                scorer_key=scorer.public_key,
                detector="motion",
                cameras={"east" if name == "unlisted" else name: {"url": video_path}},
            )
            readers[name].start()
        scorer.write_config(
            listen="0.0.0.0:9181",
            readers={name: {"key": readers[name].public_key} for name in reader_names},
            cameras={name: {"reader": name, "model": synthetic_model} for name in reader_names},
        )
        scorer.start()
        stream_start_unix_times_s = {}
        for name in reader_names:
            wait_until(lambda name=name: "Video is arriving" in readers[name].read_log())
            stream_start_unix_times_s[name] = time.time()
        wait_until(lambda: {alert["source"] for alert in scorer.read_printed_alerts()} == set(reader_names))

        for name in partitioned_names:
            network.disconnect_host(name)
        time.sleep(30)
        assert {alert["source"] for alert in scorer.read_printed_alerts() if alert["start_s"] > 14} == {"east"}
        for name in partitioned_names:
            network.connect_host(name)
        media_directory = scorer.directory / "state" / "media"
        wait_until(lambda: len(scorer.read_printed_alerts()) >= 2 * alert_count)
        wait_until(lambda: len(list(media_directory.glob("*.mp4"))) >= alert_count)

    printed_alerts = scorer.read_printed_alerts()
    assert len(printed_alerts) == 2 * alert_count  # Each is printed when it starts and when it ends.
    source_times_s, source_images = decode_gray_images(video_path)
    for name in reader_names:
        ended_alerts = [alert for alert in printed_alerts if alert["source"] == name and alert["end_utc"]]
        assert select_compared_fields(ended_alerts) == select_compared_fields(expected_alerts)
        implied_start_times_s = [
            datetime.fromisoformat(alert["start_utc"]).timestamp() - alert["start_s"] for alert in ended_alerts
        ]
        assert np.ptp(implied_start_times_s) < 0.5
        assert abs(implied_start_times_s[0] - stream_start_unix_times_s[name]) < 5
        for alert in ended_alerts:
            assert_media_shows_alert(media_directory, alert, source_times_s, source_images)
    unlisted_reader = readers["unlisted"]
    assert "Video is arriving" not in unlisted_reader.read_log()
    assert scorer.read_log().count(unlisted_reader.public_key) == 1
    assert unlisted_reader.read_log().count("does not know") == 1
    assert all("Connected to the scorer" in readers[name].read_log() for name in partitioned_names)


@pytest.mark.slow
def test_remote_reader_survives_restart_and_reload_without_leaking_secrets(tmp_path, synthetic_model, regular_video):
    scorer = RemoteHost(tmp_path / "scorer", "scorer")
    scorer_address = f"127.0.0.1:{find_free_port()}"
    offline_address = f"127.0.0.1:{find_free_port()}"
    with RemoteHost(tmp_path / "north", "reader") as reader:
        reader_settings = {"scorer": scorer_address, "scorer_key": scorer.public_key, "detector": "motion"}
        reader_cameras = {
            "gate": {"url": regular_video},
            "offline": {"url": f"rtsp://me:c4nary@{offline_address}/c4nary"},
        }
        reader.write_config(**reader_settings, cameras=reader_cameras)
        reader.start()
        scorer_settings = {"listen": scorer_address, "http": {"listen": "127.0.0.1:0"}}
        scorer_cameras = {
            "gate": {"reader": "north", "model": synthetic_model},
            "offline": {"reader": "north", "detector": "motion"},
        }
        scorer.write_config(
            **scorer_settings,
            readers={"north": {"key": reader.public_key}},
            cameras=scorer_cameras | {"yolox": {"reader": "north"}},
        )
        without_weights = {"SLDA_MONITOR_WEIGHTS": str(tmp_path / "absent")}
        with DaemonProcess(scorer.directory, ("scorer", "--config", scorer.config_path), without_weights) as daemon:
            # The scorer learns a camera's error, but not its address.
            wait_until(lambda: daemon.get_camera_status("gate")["up"])
            wait_until(lambda: "refused the connection" in daemon.get_camera_status("offline")["detail"])
            assert offline_address not in daemon.read_log() + daemon.http_get("/api/cameras").text
            assert offline_address in reader.read_log()

            check_result = run_cli("check", "--config", reader.config_path, "--pictures", tmp_path)
            outcomes = {(line["kind"], line["name"]): line["ok"] for line in parse_json_lines(check_result)}
            assert len(outcomes) == 4
            assert [check for check, is_ok in outcomes.items() if not is_ok] == [("camera", "offline")]

            # The reader stays connected to its camera while the scorer restarts.
            daemon.stop(signal.SIGKILL)
            daemon.start()
            wait_until(lambda: daemon.get_camera_status("gate")["state"] == "watching")
            wait_until(lambda: daemon.get_camera_status("gate")["model"])
            assert daemon.get_metrics()["slda_connections_total", "gate"] == 1
            assert daemon.get_metrics()["slda_messages_dropped_total", "lost"] == 0

            # A reload of the reader adds a camera with the wrong detector.
            reader.write_config(**reader_settings, cameras=reader_cameras | {"yolox": {"url": regular_video}})
            reader.process.send_signal(signal.SIGHUP)
            wait_until(lambda: all("`detector: motion`" in host.read_log() for host in (reader, daemon)))

            # A reload of the scorer revokes the reader's key.
            other_key = repr(generate_secret_key().public_key)
            scorer.write_config(**scorer_settings, readers={"north": {"key": other_key}}, cameras=scorer_cameras)
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda: "no longer under `readers`" in reader.read_log())
            wait_until(lambda: not daemon.get_camera_status("gate")["up"])
            assert daemon.http_get("/healthz").status_code == 200
        (supervisor_pid,) = list_child_pids(reader.process.pid)
        reader_pids = list_child_pids(supervisor_pid)

    assert reader.process.returncode == 0
    assert len(reader_pids) == 3
    assert not any(is_process_alive(pid) for pid in (supervisor_pid, *reader_pids))
    all_output = reader.read_log() + daemon.read_log() + check_result.stdout + check_result.stderr
    for forbidden_text in ("c4nary", "Traceback", reader.secret_key_hex, scorer.secret_key_hex):
        assert forbidden_text not in all_output


def test_keys_command_creates_private_file_once_and_prints_only_public_key(tmp_path):
    key_path = tmp_path / "secrets" / "a.key"
    first_result = run_cli("keys", key_path)
    second_result = run_cli("keys", key_path)
    assert first_result.stdout.startswith("slda-public-")
    assert second_result.stdout == first_result.stdout
    assert not second_result.stderr
    assert key_path.stat().st_mode & 0o777 == 0o600
    assert key_path.read_text()[-30:-1] not in first_result.stdout + first_result.stderr

    key_path.write_text("my notes")
    assert_refused(run_cli("keys", key_path), "not a secret key")
    assert key_path.read_text() == "my notes"


def make_extreme_rows(rng, time_s):
    """Return random rows at the limits of what the transport's validation accepts."""
    rows = np.zeros(rng.choice((1, 3, 50)), MEASUREMENT_DTYPE)
    rows["time_s"] = time_s
    rows["track"] = np.arange(len(rows)) + rng.choice((0, 0, 0, rng.integers(1 << 47)))
    for column, values in EXTREME_VALUES_BY_COLUMN.items():
        rows[column] = rng.choice(values, rows[column].shape)
    rows["velocity"][np.isnan(rows["velocity"]).any(axis=1)] = np.nan
    rows["box"] = np.sort(rows["box"].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    return rows


def score_remote_frames(state_directory, config, frames_by_camera):
    """Send each camera's frame results to a new daemon through the transport, and return its alerts."""
    alerts = []
    heartbeat = Heartbeat(None, True, False, None, 0, ReaderCounters())
    with ExitStack() as stack:
        server = stack.enter_context(closing(TransportServer("tcp://127.0.0.1:*")))
        daemon = create_daemon(state_directory, alerts.append, stack, server)
        daemon.apply_config(config, build_camera_specs(config))
        clients = []
        for camera_name, frame_results in frames_by_camera.items():
            client = stack.enter_context(closing(TransportClient(server.endpoint, camera_name)))
            clients.append(client)
            for message in (heartbeat, *frame_results):
                client.send_message(message)
        last_frame_send_time_s = time.monotonic()

        def are_all_frames_acknowledged():
            daemon.run_iteration()
            for client in clients:
                client.receive_request()
                client.send_message(heartbeat)
            oldest_send_times_s = [time.monotonic() - client.backlog_age_s for client in clients]
            return min(oldest_send_times_s) > last_frame_send_time_s + 0.001

        wait_until(are_all_frames_acknowledged, interval_s=0)
        assert not any(server.drop_counts.values())
    return alerts


@pytest.mark.slow
def test_extreme_measurements_do_not_change_alerts_of_other_camera(tmp_path):
    model = train_square_model()
    model_path = tmp_path / "model"
    save_model(model, model_path)
    config = ScorerConfig(
        listen=("127.0.0.1", 0),
        key_file=generate_secret_key(),
        readers={"north": AuthorizedReaderConfig(key=generate_secret_key().public_key)},
        cameras=dict.fromkeys(("regular", "extreme"), RemoteCameraConfig(reader="north", model=model_path)),
    )

    def make_frame_result(time_s, rows):
        return FrameResult(1, time_s, 0, row_bytes=rows.tobytes(), codebook_id=model.codebook.id, view=SIMULATED_VIEW)

    rng = np.random.default_rng(0)
    regular_frames = []
    extreme_frames = []
    for rows in generate_frame_rows(0, 40, 3, runner_time_s=5):
        time_s = float(rows["time_s"][0])
        regular_frames.append(make_frame_result(time_s, rows))
        extreme_time_s = float(rng.choice((time_s, 0, 1e9), p=(0.96, 0.02, 0.02)))
        extreme_frames.append(make_frame_result(extreme_time_s, make_extreme_rows(rng, extreme_time_s)))

    def get_regular_camera_alerts(run_name, **frames_by_camera):
        alerts = score_remote_frames(tmp_path / run_name, config, frames_by_camera)
        return [(alert.track, alert.start_s, alert.end_s, alert.score) for alert in alerts if alert.source == "regular"]

    expected_alerts = get_regular_camera_alerts("alone", regular=regular_frames)
    assert expected_alerts
    assert get_regular_camera_alerts("together", regular=regular_frames, extreme=extreme_frames) == expected_alerts
