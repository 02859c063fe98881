"""The experiment of `evaluate learning`: replay tracks through a camera that starts without a model."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.batch.job import ProgressReporter
from monitor.batch.recording import Recording
from monitor.common.clock import HOUR_S
from monitor.daemon.simulated_camera import SimulatedCamera


def replay_recordings(
    recordings: Sequence[Recording], false_alerts_per_day: float, reporter: ProgressReporter
) -> dict[str, object]:
    """Play `recordings` one after another through a new camera, and return the output fields of `evaluate learning`."""
    with TemporaryDirectory(prefix="slda-monitor-replay-") as directory_name:
        camera = SimulatedCamera(Path(directory_name), recordings[0].view, false_alerts_per_day=false_alerts_per_day)
        with closing(camera):
            for recording_count, recording in enumerate(recordings, start=1):
                camera.replay_recording(recording.rows, recording.duration_s)
                reporter.report_progress(recording_count / len(recordings))
            status = camera.get_status()
        alerts = camera.get_alerts()
    return {
        "false_alerts_per_day": false_alerts_per_day,
        "hours": round(sum(recording.duration_s for recording in recordings) / HOUR_S, 2),
        "alerts": len(alerts),
        "alerts_while_learning": sum(alert.model is None for alert in alerts),
        "state": status.state,
        "fits": camera.fit_count,
        "threshold_correction": round(status.threshold_correction, 2),
        "causes": dict(Counter(alert.cause for alert in alerts).most_common()),
    }
