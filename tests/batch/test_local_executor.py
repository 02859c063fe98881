"""Tests of the local worker processes."""

import multiprocessing
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from monitor.batch import planning
from monitor.batch.executors.worker_process import WorkerProcess
from monitor.batch.task import FilePosition
from monitor.common.errors import UserError
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.batch import RecordingReporter, collect_alerts, read_test_recordings
from testing.marks import requires_ffmpeg
from testing.polling import wait_until

UNGUARDED_SCRIPT = """
import multiprocessing, sys
from pathlib import Path
from monitor.batch import extraction
from testing.batch import RecordingReporter, read_test_recordings

class WorkerReporter(RecordingReporter):
    def report_progress(self, fraction):
        if not self.fraction:
            print(*(child.pid for child in multiprocessing.active_children()), flush=True)
        self.fraction = fraction

extraction.count_available_cores = lambda: 2
print("started", flush=True)
print(len(read_test_recordings(*map(Path, sys.argv[1:]), reporter=WorkerReporter(), join_files=False)))
"""


@pytest.fixture(autouse=True)
def use_two_cores(set_core_count):
    set_core_count(2)


@pytest.fixture
def script_command(tmp_path):
    script_path = tmp_path / "script.py"
    script_path.write_text(UNGUARDED_SCRIPT)
    return [sys.executable, script_path]


def send_sigkill(worker):
    """Kill the process without notifying its pool, as the kernel does when memory is exhausted."""
    (pid,) = worker._pool._processes
    os.kill(pid, signal.SIGKILL)


def is_process_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())  # It is empty for a zombie.
    except OSError:
        return False


def test_two_workers_find_same_episodes_as_one_process(synthetic_model, cached_file, set_core_count, monkeypatch):
    # One person stands from before the boundary until the end. Another runs through just after the boundary.
    actors = generate_scenario(6, 50, [(0, "loitering"), (27, "running")], 6)
    video_path = cached_file("loiterer-and-runner.mp4", lambda path: render_video(path, actors, 50))
    set_core_count(1)
    expected_alerts = collect_alerts(synthetic_model, video_path)

    set_core_count(2)
    parameters = planning.PlanningParameters(min_split_file_duration_s=40)
    monkeypatch.setattr(planning, "plan_boundaries", partial(planning.plan_boundaries, parameters=parameters))
    assert len(planning.plan_boundaries([video_path], [video_path.stat().st_size])) == 2
    reporter = RecordingReporter()
    alerts = collect_alerts(synthetic_model, video_path, reporter=reporter)
    assert len(alerts) == len(expected_alerts) > 0
    for alert, expected in zip(alerts, expected_alerts, strict=True):
        assert (alert["start_s"], alert["end_s"]) == pytest.approx((expected["start_s"], expected["end_s"]), abs=1)
    assert (reporter.fraction, reporter.problems) == (1, [])
    wait_until(lambda: not multiprocessing.active_children())


@requires_ffmpeg
@pytest.mark.parametrize("crash_count", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_file_is_retried_after_one_crash_and_skipped_after_two(
    runner_video, split_video, set_boundaries, monkeypatch, crash_count
):
    killed_workers = []
    get_position = WorkerProcess.get_position

    def kill_at_second_file(worker):
        position = get_position(worker)
        is_at_second_file = position is not None and position.file_index == 1
        if is_at_second_file and worker not in killed_workers and len(killed_workers) < crash_count:
            killed_workers.append(worker)
            send_sigkill(worker)
        return position

    monkeypatch.setattr(WorkerProcess, "get_position", kill_at_second_file)
    monkeypatch.setattr("monitor.batch.executors.local.PROGRESS_INTERVAL_S", 0.002)
    set_boundaries([FilePosition(0, 0), FilePosition(2, 0)])
    paths = split_video(runner_video, 4)
    reporter = RecordingReporter()
    recordings = read_test_recordings(*paths, reporter=reporter, join_files=False)
    assert len(killed_workers) == crash_count
    assert [recording.path for recording in recordings] == (paths if crash_count == 1 else paths[::2])
    assert [f"{paths[1]}: the process" in problem for problem in reporter.problems] == [True] * (crash_count - 1)


def test_repeated_crashes_before_any_file_raise_user_error(runner_video, monkeypatch):
    submit_task = WorkerProcess.submit_task

    def submit_and_kill(worker, *arguments):
        future = submit_task(worker, *arguments)
        send_sigkill(worker)
        return future

    monkeypatch.setattr(WorkerProcess, "submit_task", submit_and_kill)
    with pytest.raises(UserError, match="keep crashing"):
        read_test_recordings(runner_video, runner_video)


def test_workers_import_neither_main_script_nor_working_directory(script_command, runner_video, tmp_path):
    working_directory = tmp_path / "recordings"
    working_directory.mkdir()
    (working_directory / "multiprocessing.py").write_text("raise ImportError")
    command = [*script_command, runner_video, runner_video]
    result = subprocess.run(command, cwd=working_directory, capture_output=True, text=True, timeout=240)
    assert (result.returncode, result.stderr) == (0, "")
    first_line, worker_pids, recording_count = result.stdout.splitlines()
    assert (first_line, len(worker_pids.split()), recording_count) == ("started", 2, "2")


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_workers_exit_silently_when_parent_is_killed(script_command, regular_video, stop_signal):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*script_command, regular_video], **pipes) as parent:
        assert parent.stdout.readline() == "started\n"
        worker_pids = parent.stdout.readline().split()
        os.kill(parent.pid, stop_signal)
        assert parent.communicate(timeout=60) == ("", "")  # The pipes close when the last child has exited.
    assert len(worker_pids) == 2
    wait_until(lambda: not any(map(is_process_running, worker_pids)))


def test_daemonic_process_reads_inline(runner_video, submitted_indices, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert len(read_test_recordings(runner_video, runner_video, join_files=False)) == 2
    assert submitted_indices == [0, 1]
