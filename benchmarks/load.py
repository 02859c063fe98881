"""The CPU cost of one camera on one core: the work of `scan`, a baseline, and decoding alone.

    python benchmarks/load.py PATH... [--repeats 3] [--variants]

Results are CPU seconds per second of video, the minimum over the repeats. They exclude imports, and loading the
network and the model. The baseline decodes with OpenCV and runs YOLOX-Nano at 416x416 on whole frames at 5 fps, with
no tracking.
"""

# ruff: noqa: E402
import os

from monitor.common.threads import limit_native_threads

limit_native_threads()  # before NumPy is imported
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnxruntime

from detectors.factory import create_detector
from detectors.yolox.weights import find_weights
from monitor.batch.codebook_training import train_codebook
from monitor.batch.extraction import extract_measurements, iterate_recordings
from monitor.batch.job import ExtractionJob
from monitor.batch.scan import scan_recording
from monitor.training.trainer import train_model
from monitor.video.files import find_videos, open_video

BASELINE_INPUT_SIDE_PX = 416
BASELINE_FPS = 5
BASELINE_PADDING_VALUE = 114
VARIANT_DURATION_S = 12
VARIANT_OPTIONS = {
    "240p": "-vf scale=-2:240 -bf 0",
    "720p with B-frames": "-vf scale=-2:720 -bf 3",
    "1080p in H.265": "-vf scale=-2:1080 -c:v libx265 -x265-params log-level=0:bframes=0",
    "4K": "-vf scale=-2:2160 -bf 0",
    "four side by side": "-vf scale=-2:360,split=4,xstack=grid=2x2 -bf 0",
}


class ProblemReporter:
    """A `ProgressReporter` that prints only problems."""

    def report_progress(self, fraction):
        """Ignore `fraction`."""

    def report_note(self, message):
        """Ignore `message`."""

    def report_problem(self, message):
        """Print `message` on standard error."""
        print(message, file=sys.stderr)


def decode_video(path):
    """Decode every frame on one thread, and discard it."""
    with open_video(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        for _ in container.decode(stream):
            pass


def run_baseline(path, session):
    """Run the network of `session` on whole frames at `BASELINE_FPS`. Only those frames are converted to BGR."""
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    fps = capture.get(cv2.CAP_PROP_FPS)
    frame_index = 0
    inference_count = 0
    while capture.grab():
        if frame_index / fps >= inference_count / BASELINE_FPS:
            _, image = capture.retrieve()
            scale = BASELINE_INPUT_SIDE_PX / max(image.shape)
            resized = cv2.resize(image, None, fx=scale, fy=scale)
            padded = np.full((BASELINE_INPUT_SIDE_PX, BASELINE_INPUT_SIDE_PX, 3), BASELINE_PADDING_VALUE, np.uint8)
            padded[: resized.shape[0], : resized.shape[1]] = resized
            session.run(None, {session.get_inputs()[0].name: padded.transpose(2, 0, 1)[None].astype(np.float32)})
            inference_count += 1
        frame_index += 1


def scan_video(path, model, detector):
    """Do the work of `scan` in this process."""
    job = ExtractionJob(model.detector, model.codebook, custom_detector=detector)
    for recording in iterate_recordings([path], job, ProblemReporter()):
        scan_recording(recording, model, 1).build_alerts()


def prepare_scan(paths, detector_name):
    """Train a model on `paths`. Return a function that scans one path with it, and the training recordings."""
    detector = create_detector(detector_name)
    job = ExtractionJob(detector_name, join_files=False, custom_detector=detector)
    with extract_measurements(paths, job, ProblemReporter()) as extracted_recordings:
        codebook, recordings = train_codebook(list(extracted_recordings))
    model = train_model(recordings, codebook, detector_name)
    return partial(scan_video, model=model, detector=detector), recordings


def encode_variants(path, output_directory):
    """Encode the start of the video with each of `VARIANT_OPTIONS`, and yield the new paths."""
    input_options = ["-v", "error", "-t", str(VARIANT_DURATION_S), "-i", path]
    for variant_name, variant_options in VARIANT_OPTIONS.items():
        output_path = output_directory / f"{path.stem}, {variant_name}.mp4"
        output_options = ["-an", "-preset", "veryfast", "-g", "50", *variant_options.split()]
        subprocess.run(["ffmpeg", *input_options, *output_options, output_path], check=True)
        yield output_path


def measure_cpu_time_s(function, path):
    """Return the CPU time of `function(path)`."""
    start_s = time.process_time()
    function(path)
    return time.process_time() - start_s


def print_comparison(paths, repeat_count):
    """Pin this process to one core, and print a Markdown table with a row for each video."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    session_options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(find_weights(), session_options, ["CPUExecutionProvider"])
    scan_with_yolox, recordings = prepare_scan(paths, "yolox")
    scan_with_motion, _ = prepare_scan(paths, "motion")
    functions = [decode_video, partial(run_baseline, session=session), scan_with_yolox, scan_with_motion]
    print("| Clip | Tracks | Decoding alone | Baseline | Product | Baseline over product | With `--detector motion` |")
    print("|---|---|---|---|---|---|---|")
    for recording in recordings:
        cpu_times_s = [
            [measure_cpu_time_s(function, recording.path) for function in functions] for _ in range(repeat_count)
        ]
        decoding_cost, baseline_cost, yolox_cost, motion_cost = np.min(cpu_times_s, axis=0) / recording.duration_s
        tracks_per_frame = len(recording.rows) / len(recording.frame_indices)
        print(
            f"| {recording.path.stem} | {tracks_per_frame:.1f} | {decoding_cost:.4f} | {baseline_cost:.4f} "
            f"| {yolox_cost:.4f} | {baseline_cost / yolox_cost:.2f} | {motion_cost:.4f} |",
            flush=True,
        )


def main():
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+", help="videos or directories; the model is trained on all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--variants", action="store_true", help="time other sizes and codecs of each; needs ffmpeg")
    arguments = parser.parse_args()
    paths = find_videos(arguments.paths)
    with TemporaryDirectory() as directory_name:
        if arguments.variants:
            paths = [variant_path for path in paths for variant_path in encode_variants(path, Path(directory_name))]
        print_comparison(paths, arguments.repeats)


if __name__ == "__main__":
    main()
