"""How `train` and `scan` scale with the duration of video and with cores. Needs Linux, ffmpeg and two idle cores.

    python benchmarks/scaling.py VIDEO [--detector motion] [--scan OTHER_VIDEO] [--tiny FILES]

The long inputs are the video repeated. Each result is of a whole command, including start-up. Memory is the peak
resident size of the command's largest process.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

SCALE_FACTOR = 10
EPISODE_TOLERANCE_S = 1


@dataclass(frozen=True)
class CommandResult:
    """The resource use and the JSON lines of one command."""

    wall_time_s: float
    cpu_time_s: float
    peak_memory_mb: float
    alerts: list[dict]


def run_command(core_count, *arguments):
    """Run `slda-monitor` with `arguments` on `core_count` cores. Exit if it fails."""
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    command = [sys.executable, "-m", "monitor", *map(str, arguments)]
    start_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=lambda: os.sched_setaffinity(0, cores)) as child:
        alerts = [json.loads(line) for line in child.stdout]
        _, wait_status, usage = os.wait4(child.pid, 0)
    if wait_status:
        sys.exit(f"{' '.join(command)} failed.")
    return CommandResult(time.monotonic() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, alerts)


def repeat_video(video_path, repeat_count, output_path):
    """Write the video `repeat_count` times over without re-encoding, and return `output_path`."""
    input_options = ["-v", "error", "-stream_loop", str(repeat_count - 1), "-i", video_path]
    subprocess.run(["ffmpeg", *input_options, "-an", "-c", "copy", output_path], check=True)
    return output_path


def count_matching_alerts(alerts, reference_alerts):
    """Return how many of `alerts` start and end within `EPISODE_TOLERANCE_S` of a reference alert of their source."""

    def is_match(alert, reference):
        time_differences_s = [abs(alert[key] - reference[key]) for key in ("start_s", "end_s")]
        return alert["source"] == reference["source"] and max(time_differences_s) <= EPISODE_TOLERANCE_S

    return sum(any(is_match(alert, reference) for reference in reference_alerts) for alert in alerts)


def measure_short_files(video_path, file_count, directory, detector_name):
    """Run each command on `file_count` one-second files in random order, and on a tenth as many."""
    encoding_options = ["-an", "-g", "999", "-force_key_frames", "expr:gte(t,n_forced)", "-preset", "ultrafast"]
    segment_options = ["-f", "segment", "-segment_time", "1", "-reset_timestamps", "1", directory / "second-%d.mp4"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", video_path, *encoding_options, *segment_options], check=True)
    segment_paths = random.Random(0).choices(sorted(directory.glob("second-*")), k=file_count)
    small_file_count = file_count // SCALE_FACTOR
    small_directory = _copy_segments(segment_paths[:small_file_count], directory / "small")
    large_directory = _copy_segments(segment_paths, directory / "large")
    model_path = directory / "model"
    options_by_command = {
        "train": ("--out", model_path, "--detector", detector_name),
        "scan": ("--model", model_path),
        "classify": ("--model", model_path),
    }
    for command, options in options_by_command.items():
        small = run_command(2, command, small_directory, *options)
        large = run_command(2, command, large_directory, *options)
        print(
            f"| `{command}` on {small_file_count} and {file_count} files of one second | {small.cpu_time_s:.1f} and "
            f"{large.cpu_time_s:.1f} CPU seconds; {small.peak_memory_mb:.0f} and {large.peak_memory_mb:.0f} MB |",
            flush=True,
        )


def _copy_segments(segment_paths, output_directory):
    output_directory.mkdir()
    for index, path in enumerate(segment_paths):
        shutil.copy(path, output_directory / f"{index}.mp4")
    return output_directory


def measure_training(video_path, directory, detector_name):
    """Compare `train` on the repeated video and on the video itself, and return the path of the latter's model."""
    model_path = directory / "model"
    long_path = repeat_video(video_path, SCALE_FACTOR, directory / "long.mkv")
    core_count = os.cpu_count() or 1
    options = ("--out", model_path, "--detector", detector_name)
    large = run_command(core_count, "train", long_path, *options)
    small = run_command(core_count, "train", video_path, *options)
    print(
        f"| `train` on {SCALE_FACTOR} times the video | {large.wall_time_s / small.wall_time_s:.1f}x the time, "
        f"{large.cpu_time_s / small.cpu_time_s:.1f}x the CPU, "
        f"{large.peak_memory_mb / small.peak_memory_mb:.2f}x the memory ({large.peak_memory_mb:.0f} MB); "
        f"{large.cpu_time_s / large.wall_time_s:.1f} cores busy |",
        flush=True,
    )
    return model_path


def measure_scanning(video_path, directory, model_path):
    """Compare `scan` on one core and on two, for a directory of files and for one long file."""
    copies_directory = directory / "copies"
    copies_directory.mkdir()
    for index in range(SCALE_FACTOR):
        repeat_video(video_path, 1, copies_directory / f"{index}.mkv")
    long_path = repeat_video(video_path, SCALE_FACTOR, directory / "scan.mkv")
    for description, path in (("a directory", copies_directory), ("one long file", long_path)):
        serial = run_command(1, "scan", path, "--model", model_path)
        parallel = run_command(2, "scan", path, "--model", model_path)
        print(
            f"| `scan` on {description}, two cores against one "
            f"| {serial.wall_time_s / parallel.wall_time_s:.2f}x faster ({serial.wall_time_s:.1f} s on one), "
            f"for {parallel.cpu_time_s / serial.cpu_time_s:.2f}x the CPU; "
            f"{len(parallel.alerts)} episodes against {len(serial.alerts)}, "
            f"{count_matching_alerts(parallel.alerts, serial.alerts)} the same to within {EPISODE_TOLERANCE_S} s |",
            flush=True,
        )


def main():
    """Run the benchmark, and print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path, help="one or two minutes of video with people")
    parser.add_argument("--scan", type=Path, help="a video of the same view with events in it, to scan instead")
    parser.add_argument("--detector", choices=("yolox", "motion"), default="yolox")
    parser.add_argument("--tiny", type=int, metavar="FILES", help="time the commands on this many short files instead")
    arguments = parser.parse_args()
    print("| What | Measured |\n|---|---|")
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if arguments.tiny:
            measure_short_files(arguments.video, arguments.tiny, directory, arguments.detector)
        else:
            model_path = measure_training(arguments.video, directory, arguments.detector)
            measure_scanning(arguments.scan or arguments.video, directory, model_path)


if __name__ == "__main__":
    main()
