"""A model that release 0.2.0 trains on real video keeps detecting events after its conversion."""

import os
import subprocess
import tarfile

import pytest

from monitor.batch.extraction import iterate_recordings
from monitor.batch.job import ExtractionJob
from monitor.batch.scan import scan_recording
from monitor.evaluation.event_metrics import compute_detection_metrics, read_event_intervals
from monitor.model.serialization import load_model
from testing.batch import RecordingReporter
from testing.cli import COMMAND
from testing.marks import requires_data, requires_programs
from testing.paths import DATA_DIRECTORY, REPOSITORY_DIRECTORY

RELEASE_COMMIT = "662fe2a"


@requires_data
@requires_programs("git")
@pytest.mark.slow
def test_converted_ped1_model_detects_28_events(tmp_path):
    archive_path = tmp_path / "release.tar"
    archive_command = ["git", "archive", "--output", archive_path, RELEASE_COMMIT, "monitor", "detectors"]
    if subprocess.run(archive_command, cwd=REPOSITORY_DIRECTORY, capture_output=True).returncode:
        pytest.skip(f"the repository does not have commit {RELEASE_COMMIT}")
    with tarfile.open(archive_path) as archive:
        archive.extractall(tmp_path)
    model_path = tmp_path / "ped1.model"
    ped1_directory = DATA_DIRECTORY / "ped1"
    train_command = [*COMMAND, "train", ped1_directory / "train", "--out", model_path]
    subprocess.run(train_command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)
    assert model_path.read_bytes().startswith(b"slda-monitor model 1 ")

    model = load_model(model_path)
    job = ExtractionJob(model.detector, codebook=model.codebook, join_files=False)
    recordings = iterate_recordings(sorted((ped1_directory / "test").iterdir()), job, RecordingReporter())
    scans = [scan_recording(recording, model, false_alerts_per_day=1) for recording in recordings]
    metrics = compute_detection_metrics(scans, [], read_event_intervals(ped1_directory / "anomalies.csv"))
    assert metrics.event_count == 40
    assert metrics.detected_event_count >= 28
