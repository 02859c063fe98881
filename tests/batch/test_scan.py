"""Tests of the alerts that a scan builds."""

from dataclasses import replace

from monitor.batch.recording import StatusInterval
from monitor.batch.scan import debounce_faults, scan_recordings
from monitor.measurements.image_status import ImageStatus
from monitor.model.serialization import load_model
from testing.batch import RecordingReporter, scan_with_model
from testing.paths import REPOSITORY_DIRECTORY

COMMON_KEYS = ["id", "kind", "source", "track", "start_s", "end_s", "score", "reason", "cause", "name"]


def test_scan_alerts_have_released_keys_and_time_order(synthetic_model, runner_video):
    (scan,) = scan_with_model(synthetic_model, runner_video)
    recording = replace(scan.recording, status_intervals=(StatusInterval(ImageStatus.BLIND, 0.5, 1.0),))
    camera_alert, behaviour_alert = (alert.to_dict() for alert in replace(scan, recording=recording).build_alerts())
    assert list(camera_alert) == COMMON_KEYS
    assert (camera_alert["kind"], camera_alert["cause"], camera_alert["end_s"]) == ("camera", "blind", 1.0)
    assert list(behaviour_alert) == [*COMMON_KEYS, "window", "people"]


def test_scan_notes_that_a_converted_model_has_no_routes():
    model = load_model(REPOSITORY_DIRECTORY / "tests/model/fixtures/release-0.1.bin")
    reporter = RecordingReporter()
    assert not list(scan_recordings([], model, model.detector, 1, reporter))
    (note,) = reporter.notes
    assert "`route` is off" in note


def test_debounce_faults_merges_each_status_independently():
    intervals = [
        StatusInterval(ImageStatus.FROZEN, 0, 10),
        StatusInterval(ImageStatus.LIGHTING, 10, 13),
        StatusInterval(ImageStatus.BLIND, 13, 20),
        StatusInterval(ImageStatus.FROZEN, 70, 100),
        StatusInterval(ImageStatus.FROZEN, 161, 170),
    ]
    assert debounce_faults(intervals) == [
        StatusInterval(ImageStatus.FROZEN, 0, 100),
        StatusInterval(ImageStatus.BLIND, 13, 20),
        StatusInterval(ImageStatus.FROZEN, 161, 170),
    ]
