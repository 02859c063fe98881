"""Read and scan video files as the commands do."""

from dataclasses import dataclass, field

from monitor.batch.extraction import iterate_recordings
from monitor.batch.job import ExtractionJob
from monitor.batch.scan import scan_recording
from monitor.model.serialization import load_model


@dataclass
class RecordingReporter:
    """A `ProgressReporter` that stores what it receives."""

    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    fraction: float = 0.0

    def report_progress(self, fraction):
        """Store the latest fraction."""
        self.fraction = fraction

    def report_note(self, message):
        """Append to `notes`."""
        self.notes.append(message)

    def report_problem(self, message):
        """Append to `problems`."""
        self.problems.append(message)


def read_test_recordings(*paths, reporter=None, detector_name="motion", **job_fields):
    """Return the recordings in `paths`. `job_fields` are further arguments of `ExtractionJob`."""
    return list(iterate_recordings(paths, ExtractionJob(detector_name, **job_fields), reporter or RecordingReporter()))


def scan_with_model(model_path, *paths, reporter=None):
    """Return a `ScanResult` for each recording in `paths`, at one false alert a day."""
    model = load_model(model_path)
    recordings = read_test_recordings(*paths, reporter=reporter, codebook=model.codebook)
    return [scan_recording(recording, model, false_alerts_per_day=1) for recording in recordings]


def collect_alerts(model_path, *paths, reporter=None):
    """Return the alerts in `paths`, as the dictionaries that `scan` prints."""
    scans = scan_with_model(model_path, *paths, reporter=reporter)
    return [alert.to_dict() for scan in scans for alert in scan.build_alerts()]
