"""Tests of resuming an interrupted extraction, which must never use a stale checkpoint."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from monitor.batch import checkpoints, planning
from monitor.batch.extraction import extract_measurements
from monitor.batch.job import ExtractionJob
from monitor.batch.task import FilePosition
from monitor.measurements.codebook import Codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.batch import RecordingReporter
from testing.cli import COMMAND, run_cli
from testing.polling import wait_until

JOB = ExtractionJob("motion", join_files=False)


class ExtractionRun(NamedTuple):
    """The chunks that one extraction read, and its output."""

    read_chunk_indices: list[int]
    measurements: list[tuple[Path, bytes, bytes]]
    reporter: RecordingReporter


@pytest.fixture
def paths(cached_file, checkpoint_root, tmp_path, set_core_count, monkeypatch):
    """Return five short files. Each is one chunk, and is read in this process."""
    actors = generate_scenario(2, 1, [(0, "running")], 0)
    video_path = cached_file("one-second.mp4", lambda path: render_video(path, actors, 1))
    set_core_count(1)
    monkeypatch.setattr(
        planning, "plan_boundaries", lambda paths, *_: [FilePosition(index, 0) for index in range(len(paths))]
    )
    return [shutil.copyfile(video_path, tmp_path / f"{index}.mp4") for index in range(5)]


@pytest.fixture
def run_extraction(submitted_indices):
    def extract_until_interrupted(paths, job=JOB, interrupt_after=None, requested_path="archive"):
        submitted_indices.clear()
        reporter = RecordingReporter()
        measurements = []
        with suppress(KeyboardInterrupt), extract_measurements(paths, job, reporter, [Path(requested_path)]) as results:
            for recording in results:
                measurements.append((recording.path, recording.rows.tobytes(), recording.read_descriptors().tobytes()))
                if len(measurements) == interrupt_after:
                    raise KeyboardInterrupt
        return ExtractionRun(list(submitted_indices), measurements, reporter)

    return extract_until_interrupted


def make_job(codeword_value):
    return ExtractionJob("motion", Codebook(np.full((2, DESCRIPTOR_SIZE), codeword_value, np.float16)), False)


def test_resume_gives_same_result_and_deletes_checkpoints(paths, checkpoint_root, run_extraction):
    expected_measurements = run_extraction(paths).measurements
    assert all(rows and descriptors for _, rows, descriptors in expected_measurements)
    assert run_extraction(paths, interrupt_after=2).read_chunk_indices == [0, 1, 2]
    assert checkpoint_root.stat().st_mode & 0o077 == 0
    resumed = run_extraction(paths)
    assert (resumed.read_chunk_indices, resumed.measurements) == ([3, 4], expected_measurements)
    assert resumed.reporter.notes == ["Resuming from the checkpoints of an interrupted run."]
    assert resumed.reporter.fraction == 1
    assert list(checkpoint_root.iterdir()) == []


def test_resume_rereads_rewritten_file_with_same_size_and_mtime(paths, run_extraction):
    run_extraction(paths, interrupt_after=3)
    status = paths[2].stat()
    paths[2].write_bytes(paths[2].read_bytes())
    os.utime(paths[2], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run_extraction(paths).read_chunk_indices == [1, 2, 4]  # Chunk 1 may have inspected file 2.


def test_resume_keeps_checkpoints_when_files_are_appended(paths, run_extraction):
    run_extraction(paths[:4], interrupt_after=2)
    assert run_extraction(paths).read_chunk_indices == [3, 4]


@pytest.mark.parametrize("change", ["code", "weights", "codebook", "corruption", "truncation"])
def test_resume_ignores_stale_or_corrupt_checkpoints(paths, checkpoint_root, run_extraction, monkeypatch, change):
    run_extraction(paths[:2], make_job(1), interrupt_after=1)
    checkpoint_paths = list(checkpoint_root.glob("*/checkpoints/*"))
    assert checkpoint_paths
    if change in ("code", "weights"):
        monkeypatch.setattr(planning, f"compute_{change}_digest", lambda *_: "different")
    for checkpoint_path in checkpoint_paths:
        content = checkpoint_path.read_bytes()
        if change == "corruption":
            checkpoint_path.write_bytes(content[:-200] + bytes(8) + content[-192:])
        elif change == "truncation":
            checkpoint_path.write_bytes(content[:-200])
    assert run_extraction(paths[:2], make_job(2 if change == "codebook" else 1)).read_chunk_indices == [0, 1]


def test_resume_reports_invalid_file_from_checkpoint(paths, run_extraction):
    paths[0].write_text("no video")
    run_extraction(paths, interrupt_after=2)
    resumed = run_extraction(paths)
    assert resumed.read_chunk_indices == [4]
    assert len(resumed.reporter.problems) == 1


def test_stores_are_bounded_in_count_age_and_size(paths, checkpoint_root, run_extraction, monkeypatch):
    for requested_path in "abcdefghij":
        run_extraction(paths[:2], interrupt_after=1, requested_path=requested_path)
    checkpoints.delete_abandoned_stores()
    assert len(list(checkpoint_root.iterdir())) == checkpoints.MAX_ABANDONED_STORES
    for store_directory in checkpoint_root.iterdir():
        os.utime(store_directory, (0, time.time() - checkpoints.MAX_ABANDONED_AGE_S - 1))
    monkeypatch.setattr(checkpoints, "MAX_STORE_BYTES", 100)
    run_extraction(paths, interrupt_after=1)
    assert list(checkpoint_root.iterdir()) == []


def test_locked_or_unwritable_store_only_disables_resuming(paths, checkpoint_root, run_extraction):
    with extract_measurements(paths[:2], JOB, RecordingReporter(), [Path("archive")]) as recordings:
        recording = next(recordings)
        concurrent_run = run_extraction(paths[:2])
        assert len(recording.read_descriptors())
    assert len(concurrent_run.measurements) == 2
    assert "already running" in concurrent_run.reporter.notes[0]

    checkpoint_root.rmdir()
    checkpoint_root.touch()
    unwritable_run = run_extraction(paths[:2])
    assert len(unwritable_run.measurements) == 2
    assert "cannot write" in unwritable_run.reporter.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("has_model", "stop_signal"), [(True, signal.SIGKILL), (True, signal.SIGINT), (False, signal.SIGTERM)]
)
def test_resumed_scan_matches_uninterrupted_scan(
    synthetic_model, multi_chunk_directory, checkpoint_root, tmp_path, has_model, stop_signal
):
    frames_path = tmp_path / "frames.csv"
    options = ("--model", synthetic_model) if has_model else ("--detector", "motion")
    arguments = ["scan", multi_chunk_directory, *options, "--frames", frames_path]
    expected_result = run_cli(*arguments)
    expected_frames = frames_path.read_bytes()
    assert len(expected_frames.splitlines()) > 100

    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *arguments], process_group=0, **pipes) as process:
        wait_until(lambda: any(checkpoint_root.glob("*/checkpoints/*")) or process.poll() is not None, interval_s=0.02)
        assert process.poll() is None
        send_signal = os.killpg if stop_signal == signal.SIGINT else os.kill  # Ctrl-C also reaches the workers.
        send_signal(process.pid, stop_signal)
        _, stderr = process.communicate(timeout=30)  # The pipe closes when the last worker has exited.
    assert b"Traceback" not in stderr

    resumed_result = run_cli(*arguments)
    assert "Resuming" in resumed_result.stderr
    assert (resumed_result.returncode, resumed_result.stdout) == (0, expected_result.stdout)
    assert frames_path.read_bytes() == expected_frames
    assert list(checkpoint_root.iterdir()) == []
