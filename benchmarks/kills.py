"""Send SIGKILL to the daemon's processes at seeded random times, while its receiver fails half the time. Needs Linux.

python -m benchmarks.kills [--kills 100]
"""

import argparse
import json
import os
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.daemon_kit import render_runner_video, train_synthetic_model
from monitor.common.clock import DAY_S
from monitor.model.serialization import load_model
from monitor.storage.training_store import LearningState
from testing.daemon_process import DaemonProcess
from testing.polling import wait_until
from testing.processes import is_process_alive
from testing.servers import WebhookServer
from testing.simulation import CameraSimulation, make_person_rows

TARGETS = ("reader", "scorer", "supervisor", "everything")
AWAITED_RESTART_COUNT = 3
"""The daemon may be killed again while it starts, except after the last kills."""


def kill_random_processes(directory, video_path, model_path, kill_count, max_wait_s):
    """Run a daemon, kill its processes `kill_count` times, and return counts of what was stored and delivered.

    One camera scores with the model at `model_path`. The other is fitting its first model when the kills begin.
    """
    state_directory = directory / "state"
    _prepare_pending_fit(state_directory)
    cameras = {
        "gate": {"url": video_path, "detector": "motion", "zones": {"all": {"action": "alert"}}},
        "yard": {"url": video_path, "model": model_path},
    }
    rng = random.Random(0)
    kill_counts = Counter()
    observed_pids = set()
    with (
        WebhookServer() as webhook,
        DaemonProcess(directory, cameras=cameras, receivers={"a": {"type": "webhook", "url": webhook.url}}) as daemon,
    ):
        wait_until(daemon.read_printed_alerts)
        for kill_index in range(kill_count):
            webhook.status_code = 503 if kill_index % 2 else 200
            time.sleep(rng.uniform(0, max_wait_s))
            target = TARGETS[kill_index] if kill_index < len(TARGETS) else rng.choice(TARGETS)
            kill_counts[target] += 1
            observed_pids.update(_kill_target(daemon, target))
            if target in ("scorer", "everything"):
                daemon.process.wait()
                daemon.start(wait=kill_index >= kill_count - AWAITED_RESTART_COUNT)
        webhook.status_code = 200
        daemon.wait_until_listening()
        wait_until(lambda: daemon.get_metrics()["slda_outbox_depth", "a"] == 0)
        assert daemon.stop() == 0
        wait_until(lambda: not any(map(is_process_alive, observed_pids)))
    return {"kills": kill_counts} | _check_results(state_directory, daemon, webhook)


def _prepare_pending_fit(state_directory):
    """Create a state directory in which the camera `gate` has just enough data for its first fit."""
    state_directory.mkdir()
    simulation = CameraSimulation(state_directory, start_unix_time_s=time.time() - 4 * DAY_S)
    for seed in range(12):
        simulation.simulate_track(make_person_rows(seed))
    simulation.advance_time(3 * DAY_S, step_s=DAY_S)
    simulation.training_store.save_state(LearningState("motion"))


def _kill_target(daemon, target):
    """Kill the processes of `daemon` that `target` names, and return the ids of all its processes before that."""
    reader_pids = wait_until(daemon.list_reader_pids) if target in ("reader", "supervisor") else []
    all_pids = daemon.list_all_pids()
    pids_by_target = {
        "reader": reader_pids[-1:],
        "supervisor": daemon.list_supervisor_pids(),
        "scorer": all_pids[:1],
        "everything": all_pids,
    }
    for pid in pids_by_target[target]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return all_pids


def _check_results(state_directory, daemon, webhook):
    integrity_results = [
        _query_column(state_directory / filename, "PRAGMA integrity_check")[0]
        for filename in ("learning.db", "alerts.db")
    ]
    stored_ids = set(_query_column(state_directory / "alerts.db", "SELECT id FROM alerts"))
    started_ids = webhook.get_alert_ids("started")
    delivered_ids = set(started_ids) & set(webhook.get_alert_ids("ended"))
    printed_ids = {alert["id"] for alert in daemon.read_printed_alerts()}
    return {
        "stored": len(stored_ids),
        "undelivered": len(stored_ids - delivered_ids),
        "printed_but_not_stored": len(printed_ids - stored_ids),
        "delivered_twice": len(started_ids) - len(set(started_ids)),
        "databases": integrity_results,
        "models_opened": len([load_model(path) for path in (state_directory / "models").glob("gate.*")]),
    }


def _query_column(database_path, sql):
    with closing(sqlite3.connect(database_path)) as connection:
        return [value for (value,) in connection.execute(sql)]


def main():
    """Run the benchmark, and print the result as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        video_path = render_runner_video(directory, 120)
        model_path = train_synthetic_model(directory)
        result = kill_random_processes(directory, video_path, model_path, arguments.kills, max_wait_s=8)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
