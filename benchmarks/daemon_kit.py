"""Synthetic inputs and resource measurements for the daemon's benchmarks. The measurements need Linux."""

import os
import re
import time
from collections import Counter
from unittest.mock import patch

from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.cli import run_cli
from testing.processes import list_child_pids, read_proc_file

TRAINING_DURATION_S = 300
RUNNER_INTERVAL_S = 15


def render_training_video(output_directory):
    """Render regular behaviour in the synthetic square, and return the video's path."""
    actors = generate_scenario(1, TRAINING_DURATION_S)
    return render_video(output_directory / "training.mp4", actors, TRAINING_DURATION_S)


def train_synthetic_model(output_directory):
    """Train a model of the synthetic square with the motion detector, and return its path."""
    model_path = output_directory / "synthetic.model"
    video_path = render_training_video(output_directory)
    run_cli("train", video_path, "--out", model_path, "--detector", "motion").check_returncode()
    return model_path


def render_runner_video(output_directory, duration_s):
    """Render the synthetic square with a runner every `RUNNER_INTERVAL_S`, and return the video's path."""
    events = [(time_s, "running") for time_s in range(1, duration_s - 10, RUNNER_INTERVAL_S)]
    actors = generate_scenario(3, duration_s - RUNNER_INTERVAL_S, events, people_per_minute=6)
    return render_video(output_directory / "runners.mp4", actors, duration_s)


def read_pss_mb(pids):
    """Return the total proportional set size of the processes, in MB."""
    sizes_kb = []
    for pid in pids:
        sizes_kb += re.findall(r"^Pss: +(\d+)", read_proc_file(pid, "smaps_rollup"), re.MULTILINE)
    return sum(map(int, sizes_kb)) / 1e3


def read_cpu_time_s(pids):
    """Return the total user and system CPU time of the processes."""
    tick_counts = []
    for pid in pids:
        fields_after_name = read_proc_file(pid, "stat").rpartition(") ")[2].split()
        tick_counts += fields_after_name[11:13]  # utime and stime
    return sum(map(int, tick_counts)) / os.sysconf("SC_CLK_TCK")


def read_process_tree_cpu_time_s():
    """Return the CPU time of this process, its children and its grandchildren, which include the readers."""
    child_pids = list_child_pids(os.getpid())
    grandchild_pids = [pid for child_pid in child_pids for pid in list_child_pids(child_pid)]
    return time.process_time() + read_cpu_time_s(child_pids + grandchild_pids)


def measure_disk_usage_mb(directory):
    """Return the total size of the files under `directory`, in MB."""
    return sum(path.stat().st_size for path in directory.rglob("*.*")) / 1e6


def run_daemon_for(daemon, duration_s):
    """Run the main loop of an in-process daemon for `duration_s`."""
    deadline_s = time.monotonic() + duration_s
    while time.monotonic() < deadline_s:
        daemon.run_iteration()


def run_daemon_until_up(daemon):
    """Run the main loop of an in-process daemon until its first camera is up."""
    while not daemon.get_status().cameras[0].is_up:
        run_daemon_for(daemon, 1)


class FunctionTimer:
    """Accumulates the thread CPU time of selected functions, by category.

    Two runs of a daemon differ by a few percent, so a small cost cannot be measured by subtracting their totals.

    Attributes:
        cpu_times_s: The time so far in each category.
    """

    def __init__(self):
        self.cpu_times_s = Counter()

    def patch_function(self, owner, function_name, category):
        """Return a context manager in which the function of the class or module `owner` is timed."""
        function = getattr(owner, function_name)

        def timed_function(*arguments, **keyword_arguments):
            start_s = time.thread_time()
            result = function(*arguments, **keyword_arguments)
            self.cpu_times_s[category] += time.thread_time() - start_s
            return result

        return patch.object(owner, function_name, timed_function)
