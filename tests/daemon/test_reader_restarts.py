"""The daemon while its processes are stopped, killed and restarted."""

import os
import signal
import sys
from pathlib import Path

import pytest

from benchmarks.kills import kill_random_processes
from monitor.daemon.status import DaemonStatus
from monitor.transport.messages import Heartbeat, ReaderCounters
from monitor.web.metrics import build_metric_families
from testing.daemon_process import DaemonProcess
from testing.marks import requires_data
from testing.paths import WEIGHTS_PATH
from testing.polling import wait_until
from testing.processes import is_process_alive
from testing.simulation import CameraSimulation

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="inspects processes through /proc")


def test_metrics_keep_series_and_totals_across_reader_restarts(tmp_path):
    simulation = CameraSimulation(tmp_path)
    series_counts = set()
    for instance_id in range(2, 202):
        for frame_count in (1, 3):
            heartbeat = Heartbeat(None, True, False, None, 0, ReaderCounters(analysed_frames=frame_count))
            simulation.pipeline.handle_heartbeat(instance_id, heartbeat, simulation.now)
        metric_families = build_metric_families(DaemonStatus(0, cameras=(simulation.get_status(),)))
        samples = [sample for family in metric_families for sample in family.samples]
        metrics = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
        series_counts.add(len(metrics))
    assert len(series_counts) == 1
    assert metrics["slda_reader_restarts_total", "gate"] == 200
    assert metrics["slda_frames_analysed_total", "gate"] == 600


@requires_linux
@requires_data
def test_readers_have_no_thread_pool_and_exit_while_suspended(tmp_path, runner_video):
    cameras = {name: {"url": runner_video} for name in "abcd"}
    with DaemonProcess(tmp_path, cameras=cameras, weights=WEIGHTS_PATH) as daemon:
        wait_until(lambda: all(daemon.get_metrics()["slda_frames_analysed_total", name] > 5 for name in cameras))
        worker_pids = daemon.list_supervisor_pids() + daemon.list_reader_pids()
        thread_counts = [len(list(Path(f"/proc/{pid}/task").iterdir())) for pid in worker_pids]
        assert thread_counts == [1, 4, 4, 4, 4]  # A reader has its main thread, the packet source's, and ZeroMQ's two.

        all_pids = daemon.list_all_pids()
        for pid in all_pids[1:]:
            os.kill(pid, signal.SIGSTOP)
        assert daemon.stop() == 0
        wait_until(lambda: not any(is_process_alive(pid) for pid in all_pids))


@requires_linux
@pytest.mark.slow
def test_daemon_loses_no_alert_when_processes_are_killed(tmp_path, runner_video, synthetic_model):
    result = kill_random_processes(tmp_path, runner_video, synthetic_model, 4, max_wait_s=1)
    assert result["stored"] > 0
    assert result["undelivered"] == 0
    assert result["printed_but_not_stored"] == 0
    assert result["databases"] == ["ok", "ok"]
    assert result["models_opened"] > 0
