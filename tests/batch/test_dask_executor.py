"""Tests of `--cluster`, against real Dask processes on the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

from monitor.batch.executors import dask as dask_executor
from monitor.common.errors import UserError
from testing.batch import RecordingReporter, read_test_recordings
from testing.cli import COMMAND, assert_refused, run_cli
from testing.marks import requires_data
from testing.paths import DATA_DIRECTORY
from testing.polling import wait_until

LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


class DaskCluster:
    """A scheduler process and its workers, which are killed when `stack` closes."""

    def __init__(self, stack, directory):
        self._stack = stack
        self._directory = directory
        scheduler_path = directory / "scheduler.json"
        self.scheduler = self._start_process("scheduler", "--port", "0", "--scheduler-file", scheduler_path)
        self.client = stack.enter_context(Client(scheduler_file=scheduler_path, set_as_default=False))
        self.address = self.client.scheduler.address

    def start_worker(self, **env):
        worker_count = len(self.client.nthreads())
        process = self._start_process("worker", self.address, "--no-nanny", "--nthreads", "1", env=env)
        self.client.wait_for_workers(worker_count + 1, 60)
        return process

    def kill_last_worker(self, process):
        process.kill()
        wait_until(lambda: not self.client.nthreads())

    def _start_process(self, *arguments, env=None):
        command = [sys.executable, "-P", "-m", "dask", *arguments, *LOOPBACK_OPTIONS]
        env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._directory)} | (env or {})
        process = self._stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, env=env))
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path, checkpoint_root):
    with ExitStack() as stack:
        yield DaskCluster(stack, tmp_path)


def wait_while_running(process, condition):
    wait_until(lambda: condition() or process.poll() is not None, interval_s=0.02)
    assert process.poll() is None, process.stderr.read()


@pytest.mark.slow
def test_dask_is_required_only_with_cluster_option(synthetic_model, runner_video, tmp_path):
    for module_name in ("dask", "distributed"):
        (tmp_path / f"{module_name}.py").write_text("raise ImportError")
    arguments = ("scan", runner_video, "--model", synthetic_model)
    env = {"PYTHONPATH": str(tmp_path)}
    assert run_cli(*arguments, env=env).returncode == 0
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        assert_refused(run_cli(*arguments, "--cluster", address, env=env), "[cluster]")


@pytest.mark.parametrize("address_format", ["127.0.0.1:{closed}", "127.0.0.1:{silent}", "http://127.0.0.1:{closed}"])
def test_address_without_scheduler_raises_user_error(runner_video, monkeypatch, address_format):
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as closed_socket, socket.create_server(("127.0.0.1", 0)) as silent_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = address_format.format(closed=closed_socket.getsockname()[1], silent=silent_socket.getsockname()[1])
        with pytest.raises(UserError, match="no Dask scheduler answers"):
            read_test_recordings(runner_video, cluster_address=address)


@pytest.mark.slow
@requires_data
def test_cluster_scan_with_killed_worker_matches_local_scan(cluster, tmp_path):
    """Uses four Ped1 clips. PED1_CLIPS=36 selects all of them."""
    video_paths = sorted(DATA_DIRECTORY.glob("ped1/test/*.mp4"))[: int(os.environ.get("PED1_CLIPS", 4))]
    frames_path = tmp_path / "frames.csv"
    arguments = ["scan", *video_paths, "--frames", frames_path]
    local_result = run_cli(*arguments, timeout=900)
    local_frames = frames_path.read_bytes()
    assert '"behaviour"' in local_result.stdout
    first_worker = cluster.start_worker()
    cluster.start_worker()
    with subprocess.Popen([*COMMAND, *arguments, "--cluster", cluster.address], **PIPES) as process:
        wait_while_running(process, lambda: all(cluster.client.processing().values()))
        first_worker.kill()
        assert process.communicate(timeout=900) == (local_result.stdout, local_result.stderr)
    assert (process.returncode, frames_path.read_bytes()) == (0, local_frames)


@pytest.mark.slow
def test_training_resumes_locally_after_scheduler_loss(cluster, multi_chunk_directory, checkpoint_root, tmp_path):
    arguments = ["train", multi_chunk_directory, "--detector", "motion", "--out"]
    expected_path = tmp_path / "local.model"
    resumed_path = tmp_path / "resumed.model"
    assert run_cli(*arguments, expected_path).returncode == 0
    cluster.start_worker()
    with subprocess.Popen([*COMMAND, *arguments, resumed_path, "--cluster", cluster.address], **PIPES) as process:
        wait_while_running(process, lambda: any(checkpoint_root.glob("*/checkpoints/*")))
        cluster.scheduler.kill()
        _, stderr = process.communicate(timeout=60)
    assert "lost the connection to the Dask scheduler" in stderr.splitlines()[-1]
    assert "Resuming" in run_cli(*arguments, resumed_path).stderr
    assert resumed_path.read_bytes() == expected_path.read_bytes()


@pytest.mark.slow
def test_misconfigured_cluster_raises_specific_errors(cluster, runner_video, tmp_path, monkeypatch):
    def assert_fails(message_pattern, path=runner_video, **options):
        with pytest.raises(UserError, match=message_pattern):
            read_test_recordings(path, cluster_address=cluster.address, **options)

    with monkeypatch.context() as patch:
        patch.setattr(dask_executor, "CLUSTER_TIMEOUT_S", 1)
        assert_fails("has no workers")

    (tmp_path / "monitor.py").touch()
    worker_without_package = cluster.start_worker(PYTHONPATH=str(tmp_path))
    assert_fails("could not run the task.*Install the same slda-monitor")
    cluster.kill_last_worker(worker_without_package)

    worker_weights_path = tmp_path / "worker.onnx"
    cluster.start_worker(SLDA_MONITOR_WEIGHTS=str(worker_weights_path))
    with monkeypatch.context() as patch:
        patch.setattr(dask_executor, "compute_code_digest", lambda: "older")
        assert_fails("another version")
    monkeypatch.setenv("SLDA_MONITOR_WEIGHTS", str(runner_video))  # The client only computes the file's digest.
    assert_fails("worker.onnx: no such weights file", detector_name="yolox")
    worker_weights_path.write_text("other weights")
    assert_fails("weights differ", detector_name="yolox")

    with runner_video.open("rb") as video_file:
        file_descriptor = os.dup2(video_file.fileno(), 900)
        client_only_path = Path(f"/proc/self/fd/{file_descriptor}")
        assert_fails("cannot read it.*same path", client_only_path)
        os.close(file_descriptor)
    reporter = RecordingReporter()
    missing_path = tmp_path / "absent.mp4"
    assert (
        len(read_test_recordings(missing_path, runner_video, cluster_address=cluster.address, reporter=reporter)) == 1
    )
    assert reporter.problems == [f"{missing_path}: no such file. Check the path."]

    class SchedulerSuspendingReporter(RecordingReporter):
        def report_note(self, message):
            cluster.scheduler.send_signal(signal.SIGSTOP)

    cluster.client.retire_workers(list(cluster.client.nthreads()))
    monkeypatch.setattr(dask_executor, "CLUSTER_TIMEOUT_S", 2)
    assert_fails("lost the connection to the Dask scheduler", reporter=SchedulerSuspendingReporter())
    cluster.scheduler.send_signal(signal.SIGCONT)
