"""Four RTSP cameras and one that never responds, with a fault injected about every minute. Needs Linux and mediamtx.

python -m benchmarks.soak [--minutes 30]
"""

import argparse
import itertools
import json
import os
import random
import signal
import socket
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.daemon_kit import measure_disk_usage_mb, read_pss_mb, render_runner_video, train_synthetic_model
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.daemon_process import DaemonProcess
from testing.polling import wait_until
from testing.servers import MediamtxServer, WebhookServer

TARGET_CAMERA = "target"
UNAFFECTED_CAMERAS = ("runners", "regular", "learner")
FAULTS = (
    "kill_stream",
    "suspend_stream",
    "kill_reader",
    "kill_stream",
    "suspend_stream",
    "suspend_reader",
    "reload_config",
)
CAMERA_COUNTERS = ("frames_analysed", "frames_shed", "frames_damaged", "connections", "reader_restarts")


class SoakTest:
    """A daemon with its cameras and receivers, which run until `exit_stack` closes. Faults hit `TARGET_CAMERA`."""

    def __init__(self, directory, exit_stack):
        model_path = train_synthetic_model(directory)
        runner_path = render_runner_video(directory, 120)
        regular_path = render_video(directory / "regular.mp4", generate_scenario(4, 270, people_per_minute=8), 300)
        server = exit_stack.enter_context(MediamtxServer(directory))
        self._reliable_webhook = exit_stack.enter_context(WebhookServer())
        self._flaky_webhook = exit_stack.enter_context(WebhookServer())
        _, unresponsive_port = exit_stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()
        exit_stack.enter_context(server.publish_video(runner_path, "runners"))
        exit_stack.enter_context(server.publish_video(regular_path, "regular"))
        self._target_publisher = exit_stack.enter_context(server.publish_video(runner_path, TARGET_CAMERA))
        unresponsive_url = f"rtsp://127.0.0.1:{unresponsive_port}/"
        cameras = {
            "runners": server.build_camera_config("runners", model=model_path),
            "regular": server.build_camera_config("regular", model=model_path),
            "learner": server.build_camera_config("regular", detector="motion"),
            "unresponsive": server.build_camera_config("", url=unresponsive_url, model=model_path),
        }
        settings = {
            "receivers": {
                "reliable": {"type": "webhook", "url": self._reliable_webhook.url},
                "flaky": {"type": "webhook", "url": self._flaky_webhook.url},
            },
            "retention": {"max_mb": 10},
        }
        self._daemon = exit_stack.enter_context(DaemonProcess(directory, cameras=cameras, **settings))

        # The target is added by a reload, so that its reader is the only new process.
        wait_until(lambda: len(self._daemon.list_reader_pids()) == len(cameras))
        self._other_reader_pids = set(self._daemon.list_reader_pids())
        cameras[TARGET_CAMERA] = server.build_camera_config(TARGET_CAMERA, model=model_path)
        self._daemon.write_config(cameras=cameras, **settings)
        self._daemon.process.send_signal(signal.SIGHUP)
        self._wait_for_target(is_up=True)
        self._delays_s = {"to_down": [], "to_up": [], "to_replace_reader": []}

    def set_flaky_status(self, status_code):
        """Set the HTTP status with which the flaky receiver responds."""
        self._flaky_webhook.status_code = status_code

    def inject_fault(self, fault, outage_duration_s):
        """Inject one of `FAULTS`, and wait for the recovery. `outage_duration_s` applies to the stream faults."""
        match fault:
            case "kill_stream":
                self._interrupt_stream(signal.SIGKILL, outage_duration_s)
            case "suspend_stream":
                self._interrupt_stream(signal.SIGSTOP, outage_duration_s)
            case "kill_reader":
                self._interrupt_reader(signal.SIGKILL)
            case "suspend_reader":
                self._interrupt_reader(signal.SIGSTOP)
            case "reload_config":
                self._daemon.process.send_signal(signal.SIGHUP)

    def read_resource_usage(self):
        """Return the daemon's memory, open file descriptors and disk use, and the machine's load average."""
        pids = self._daemon.list_all_pids()
        descriptor_count = 0
        for pid in pids:
            with suppress(OSError):
                descriptor_count += len(list(Path(f"/proc/{pid}/fd").iterdir()))
        return {
            "pss_mb": round(read_pss_mb(pids), 1),
            "descriptors": descriptor_count,
            "disk_mb": round(measure_disk_usage_mb(self._daemon.directory / "state"), 1),
            "load": round(os.getloadavg()[0], 1),
        }

    def collect_results(self):
        """Wait until the flaky receiver has every alert, and return the summary of the run."""
        self.set_flaky_status(200)
        expected_ids = set(self._reliable_webhook.get_alert_ids("started"))
        wait_until(lambda: expected_ids <= set(self._flaky_webhook.get_alert_ids("started")))
        metrics = self._daemon.get_metrics()
        alert_counts = Counter()
        latencies_s = []
        for request in self._reliable_webhook.accepted_requests:
            alert = request["body"]
            if alert["event"] != "started":
                continue
            alert_counts[f"{alert['source']} {alert['cause']}"] += 1
            if alert["kind"] == "behaviour":
                latencies_s.append(request["unix_time_s"] - datetime.fromisoformat(alert["start_utc"]).timestamp())
        percentiles_s = {f"p{percent}": np.percentile(latencies_s, percent) for percent in (50, 99, 100)}
        return {
            "alerts": alert_counts,
            "latency_s": {"count": len(latencies_s)} | percentiles_s,
            "worst_s": {
                name: (max(delays_s, default=None), f"of {len(delays_s)}") for name, delays_s in self._delays_s.items()
            },
            "unaffected_cameras": {
                name: sum(metrics[f"slda_{name}_total", camera_name] for camera_name in UNAFFECTED_CAMERAS)
                for name in CAMERA_COUNTERS
            },
            "messages_dropped": {key[1]: value for key, value in metrics.items() if "messages_dropped" in key[0]},
            "learner": self._daemon.get_camera_status("learner")["detail"],
        }

    def _interrupt_stream(self, signal_number, outage_duration_s):
        self._target_publisher.process.send_signal(signal_number)
        self._delays_s["to_down"].append(self._wait_for_target(is_up=False))
        time.sleep(outage_duration_s)
        self._target_publisher.stop()
        self._target_publisher.start()
        self._delays_s["to_up"].append(self._wait_for_target(is_up=True))

    def _interrupt_reader(self, signal_number):
        (reader_pid,) = self._list_target_reader_pids()
        start_s = time.monotonic()
        os.kill(reader_pid, signal_number)
        wait_until(lambda: self._list_target_reader_pids() - {reader_pid})
        self._delays_s["to_replace_reader"].append(time.monotonic() - start_s)
        self._wait_for_target(is_up=True)

    def _list_target_reader_pids(self):
        return set(self._daemon.list_reader_pids()) - self._other_reader_pids

    def _wait_for_target(self, is_up):
        """Wait until the metric `slda_camera_up` equals `is_up`, and return the elapsed seconds."""
        start_s = time.monotonic()
        wait_until(lambda: self._daemon.get_metrics().get(("slda_camera_up", TARGET_CAMERA)) == is_up, interval_s=0.2)
        return time.monotonic() - start_s


def main():
    """Run the benchmark. Print the resource use before each fault as a JSON line, and then the summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    rng = random.Random(0)
    with TemporaryDirectory() as directory_name, ExitStack() as exit_stack:
        soak_test = SoakTest(Path(directory_name), exit_stack)
        start_s = time.monotonic()
        for fault in itertools.cycle(FAULTS):
            time.sleep(rng.uniform(20, 40))
            elapsed_minutes = (time.monotonic() - start_s) / 60
            print(json.dumps({"minute": round(elapsed_minutes, 1)} | soak_test.read_resource_usage()), flush=True)
            if elapsed_minutes >= arguments.minutes:
                break
            soak_test.set_flaky_status(rng.choice((200, 503)))
            soak_test.inject_fault(fault, outage_duration_s=rng.uniform(1, 40))
        print(json.dumps(soak_test.collect_results(), indent=1))


if __name__ == "__main__":
    main()
