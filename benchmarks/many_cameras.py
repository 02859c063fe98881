"""Simulated cameras, each with its own model and connection, into `slda-monitor scorer` on one core. Needs Linux.

python -m benchmarks.many_cameras [--cameras 1000] [--people 5] [--seconds 60] [--learning]
"""

# ruff: noqa: E402
from monitor.common.threads import limit_native_threads

limit_native_threads()  # before NumPy is imported

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.daemon_kit import read_cpu_time_s, read_pss_mb
from benchmarks.simulated import MIN_RUNNER_TRACK_ID, create_model_variant, generate_frame_rows, train_square_model
from monitor.config.curve_keys import ReaderKeys, generate_secret_key, write_secret_key
from monitor.learning.model_paths import get_model_path
from monitor.model.serialization import save_model
from monitor.reader.stream_session import VIEW_INTERVAL_S
from monitor.transport.client import TransportClient
from monitor.transport.messages import FrameResult, Heartbeat, ReaderCounters, ReaderSettings
from testing.daemon_process import DaemonProcess
from testing.servers import WebhookServer, find_free_port
from testing.simulation import FPS, SIMULATED_VIEW

SCENARIO_COUNT = 100
"""The cameras share this many scenarios."""

SCENARIOS_PER_RUNNER = 10
SCRAPE_INTERVAL_S = 15
MIN_SLEEP_S = 0.002
DELIVERY_WAIT_S = 2


class SimulatedReader:
    """The transport client of one camera, which reports in its heartbeats the settings that it has received."""

    def __init__(self, port, camera_name, keys):
        self.client = TransportClient(f"tcp://127.0.0.1:{port}", camera_name, "motion", keys)
        self.settings_id = None

    def send_heartbeat(self):
        """Handle all pending requests, and send a heartbeat."""
        while request := self.client.receive_request():
            if isinstance(request, ReaderSettings):
                self.settings_id = request.id
        self.client.send_message(Heartbeat(self.settings_id, True, False, None, 0, ReaderCounters()))


def run_readers(port, keys, scenarios, camera_count, codebook_id, pipe):
    """Send the frames of all cameras in real time, spread evenly over each frame interval.

    Sends the Unix time of the start to `pipe`, and at the end this process's largest lag in seconds. It then keeps the
    connections open until it receives a value.
    """
    readers = [SimulatedReader(port, f"c{index}", keys) for index in range(camera_count)]
    while not all(reader.settings_id for reader in readers):
        for reader in readers:
            reader.send_heartbeat()
        time.sleep(0.5)
    start_unix_time_s = time.time()
    pipe.send(start_unix_time_s)
    max_lag_s = 0.0
    for frame_index in range(len(scenarios[0])):
        for camera_index, reader in enumerate(readers):
            remaining_s = start_unix_time_s + (frame_index + camera_index / camera_count) / FPS - time.time()
            if remaining_s > MIN_SLEEP_S:
                time.sleep(remaining_s)
            max_lag_s = max(max_lag_s, -remaining_s)
            phase = frame_index + camera_index
            view = SIMULATED_VIEW if frame_index == 0 or phase % (VIEW_INTERVAL_S * FPS) == 0 else None
            row_bytes = scenarios[camera_index % SCENARIO_COUNT][frame_index]
            reader.client.send_message(
                FrameResult(1, frame_index / FPS, 0, row_bytes=row_bytes, codebook_id=codebook_id, view=view)
            )
            if phase % FPS == 0:
                reader.send_heartbeat()
    pipe.send(max_lag_s)
    pipe.recv()


def generate_scenario_tables(camera_count, person_count, duration_s):
    """Return the frame rows of each scenario. The runners' start times are spread over the run."""
    tables = []
    for index in range(min(SCENARIO_COUNT, camera_count)):
        has_runner = index % SCENARIOS_PER_RUNNER == 0
        runner_time_s = 5 + (duration_s - 30) * index / SCENARIO_COUNT if has_runner else None
        tables.append(generate_frame_rows(index, duration_s, person_count, runner_time_s))
    return tables


def read_tcp_byte_counts(port):
    """Return the bytes that the sockets on `port` have received and sent, without TCP and IP headers."""
    output = subprocess.run(["ss", "-tinH", "sport", "=", f":{port}"], capture_output=True, text=True).stdout
    return np.array([sum(map(int, re.findall(rf"bytes_{name}:(\d+)", output))) for name in ("received", "sent")])


def write_scorer_files(directory, model, camera_count, is_learning, port, webhook_url):
    """Write scorer.yaml, the scorer's key and a model for each camera, and return the readers' keys."""
    scorer_key = generate_secret_key()
    reader_key = generate_secret_key()
    write_secret_key(scorer_key, directory / "scorer.key")
    (directory / "state/models").mkdir(parents=True)
    cameras = {}
    for camera_index in range(camera_count):
        camera_name = f"c{camera_index}"
        cameras[camera_name] = {"reader": "all"}
        if is_learning:
            model_path = get_model_path(directory / "state", camera_name)
        else:
            model_path = directory / f"{camera_index}.model"
            cameras[camera_name]["model"] = str(model_path)
        save_model(create_model_variant(model, camera_index), model_path)
    config = {
        "listen": f"127.0.0.1:{port}",
        "key_file": "scorer.key",
        "readers": {"all": {"key": repr(reader_key.public_key)}},
        "http": {"listen": "127.0.0.1:0"},
        "receivers": {"hook": {"type": "webhook", "url": webhook_url}},
        "detector": "motion",
        "cameras": cameras,
    }
    (directory / "scorer.yaml").write_text(json.dumps(config))
    return ReaderKeys(reader_key, scorer_key.public_key)


def measure_scorer(scorer, port, keys, tables, camera_count, codebook_id):
    """Run the readers in another process. Return the Unix time of their start, and the scorer's resource use."""
    scenarios = [[rows.tobytes() for rows in table] for table in tables]
    pipe, child_pipe = multiprocessing.Pipe()
    reader_process = multiprocessing.Process(
        target=run_readers, args=(port, keys, scenarios, camera_count, codebook_id, child_pipe)
    )
    reader_process.start()
    start_unix_time_s = pipe.recv()
    pids = [scorer.process.pid]
    initial_cpu_time_s = read_cpu_time_s(pids)
    initial_byte_counts = read_tcp_byte_counts(port)
    while not pipe.poll(SCRAPE_INTERVAL_S):
        scorer.http_get("/metrics")
    elapsed_s = time.time() - start_unix_time_s
    cpu_time_s = read_cpu_time_s(pids) - initial_cpu_time_s
    upstream_rate, downstream_rate = (read_tcp_byte_counts(port) - initial_byte_counts) / camera_count / elapsed_s
    time.sleep(DELIVERY_WAIT_S)
    usage = {
        "scorer_cores": round(cpu_time_s / elapsed_s, 2),
        "dropped": {
            key[1]: value for key, value in scorer.get_metrics().items() if "dropped_total" in key[0] and value
        },
        "pss_mb": round(read_pss_mb(pids)),
        "bytes_per_camera_s": {"up": round(upstream_rate), "down": round(downstream_rate)},
        "simulation_late_s": round(pipe.recv(), 2),
    }
    pipe.send(None)
    reader_process.join()
    return start_unix_time_s, usage


def summarize_alerts(webhook_requests, tables, camera_count, start_unix_time_s):
    """Return the number of alerts, their latency, and how many of the runners raised one."""
    latencies_s = []
    reporting_cameras = set()
    for request in webhook_requests:
        alert = request["body"]
        if alert["event"] != "started":
            continue
        send_offset_s = int(alert["source"].removeprefix("c")) / camera_count / FPS
        latencies_s.append(request["unix_time_s"] - start_unix_time_s - alert["start_s"] - send_offset_s)
        if alert["track"] >= MIN_RUNNER_TRACK_ID:
            reporting_cameras.add(alert["source"])
    runner_count = sum(
        tables[index % SCENARIO_COUNT]["track"].max() >= MIN_RUNNER_TRACK_ID for index in range(camera_count)
    )
    return {
        "runners_reported": f"{len(reporting_cameras)}/{runner_count}",
        "alerts": len(latencies_s),
        "frame_to_webhook_s": {"median": round(np.median(latencies_s), 2), "worst": round(max(latencies_s), 2)},
    }


def main():
    """Run the benchmark, and print the result as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=1000)
    parser.add_argument("--people", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--learning", action="store_true", help="the cameras have models, and continue to learn")
    arguments = parser.parse_args()
    camera_count = arguments.cameras
    model = train_square_model()
    tables = generate_scenario_tables(camera_count, arguments.people, arguments.seconds)
    port = find_free_port()
    cores = sorted(os.sched_getaffinity(0))
    with TemporaryDirectory() as directory_name, WebhookServer() as webhook:
        directory = Path(directory_name)
        keys = write_scorer_files(directory, model, camera_count, arguments.learning, port, webhook.url)
        os.sched_setaffinity(0, cores[:1])  # The scorer inherits this core.
        with DaemonProcess(directory, ("scorer", "--config", directory / "scorer.yaml")) as scorer:
            os.sched_setaffinity(0, cores[1:])
            start_unix_time_s, usage = measure_scorer(scorer, port, keys, tables, camera_count, model.codebook.id)
    load = {"cameras": camera_count, "words_per_s": camera_count * arguments.people * FPS}
    alert_summary = summarize_alerts(webhook.accepted_requests, tables, camera_count, start_unix_time_s)
    print(json.dumps(load | usage | alert_summary, indent=1))


if __name__ == "__main__":
    main()
