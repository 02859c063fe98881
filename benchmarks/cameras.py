"""The daemon's CPU and memory with one RTSP camera and with many, all streaming VIDEO. Needs Linux and mediamtx.

python -m benchmarks.cameras VIDEO [--cameras 16] [--seconds 60]
"""

import argparse
import json
import os
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.daemon_kit import read_cpu_time_s, read_pss_mb
from testing.cli import run_cli
from testing.daemon_process import DaemonProcess
from testing.polling import wait_until
from testing.servers import MediamtxServer

# The streams start at different times, so that people do not enter all cameras at once.
STREAM_COUNT = 8
STREAM_OFFSET_S = 2.3
WARM_UP_S = 5


def measure_daemon(directory, server, model_path, camera_count, duration_s):
    """Run a daemon with `camera_count` cameras in the new `directory`, and return its resource use."""
    directory.mkdir()
    cameras = {
        f"c{index}": server.build_camera_config(f"p{index % STREAM_COUNT}", model=model_path)
        for index in range(camera_count)
    }
    with DaemonProcess(directory, cameras=cameras) as daemon:
        wait_until(lambda: all(camera["up"] for camera in daemon.http_get("/api/cameras").json()))
        time.sleep(WARM_UP_S)
        pids = daemon.list_all_pids()
        initial_counters = _read_counters(daemon, pids)
        deadline_s = time.monotonic() + duration_s
        frame_ages_s = []
        while time.monotonic() < deadline_s:
            time.sleep(1)
            frame_ages_s += [camera["frame_age_s"] for camera in daemon.http_get("/api/cameras").json()]
        elapsed_s, cpu_time_s, scorer_cpu_time_s, shed_count = _read_counters(daemon, pids) - initial_counters
        return {
            "cameras": camera_count,
            "cores": round(cpu_time_s / elapsed_s, 3),
            "scorer_cores": round(scorer_cpu_time_s / elapsed_s, 3),
            "pss_mb": round(read_pss_mb(pids)),
            "shed_frames": shed_count,
            "worst_age_s": round(max(frame_ages_s), 2),
            "load": round(os.getloadavg()[0], 1),
        }


def _read_counters(daemon, pids):
    """Return the monotonic time, the total CPU time, the scorer's CPU time and the number of shed frames."""
    shed_count = sum(value for key, value in daemon.get_metrics().items() if key[0] == "slda_frames_shed_total")
    return np.array([time.monotonic(), read_cpu_time_s(pids), read_cpu_time_s(pids[:1]), shed_count])


def main():
    """Run the benchmark, and print the result as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--cameras", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory_name, ExitStack() as exit_stack:
        directory = Path(directory_name)
        model_path = directory / "model"
        run_cli("train", arguments.video, "--out", model_path).check_returncode()
        server = exit_stack.enter_context(MediamtxServer(directory))
        for stream_index in range(STREAM_COUNT):
            exit_stack.enter_context(server.publish_video(arguments.video, f"p{stream_index}"))
            time.sleep(STREAM_OFFSET_S)
        single_result = measure_daemon(directory / "one", server, model_path, 1, arguments.seconds)
        multiple_result = measure_daemon(directory / "many", server, model_path, arguments.cameras, arguments.seconds)
    pss_per_camera_mb = (multiple_result["pss_mb"] - single_result["pss_mb"]) / (arguments.cameras - 1)
    result = {"one": single_result, "many": multiple_result, "pss_mb_per_added_camera": round(pss_per_camera_mb, 1)}
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
