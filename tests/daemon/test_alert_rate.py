"""The threshold correction and the prior model's sprint quota, in one camera's pipeline."""

import logging
import sqlite3
from unittest.mock import patch

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.alerts.alert import Alert
from monitor.common.clock import DAY_S, HOUR_S, to_utc_datetime
from monitor.config.schema import ZoneConfig
from monitor.daemon.alert_rate_controller import AlertRateController
from monitor.daemon.status import DaemonStatus, StateChangeLogger
from monitor.learning.model_paths import get_model_path
from monitor.model.calibration import compute_threshold
from monitor.model.labels import BehaviourLabel
from monitor.model.serialization import load_model
from monitor.storage import alert_history
from monitor.storage.alert_history import AlertHistoryStore, prune_alert_history
from monitor.storage.training_database import open_training_database
from monitor.web.metrics import create_registry
from testing.operator_simulation import OperatorSimulation
from testing.simulation import CAMERA_NAME, MONDAY_UNIX_TIME_S, CameraSimulation, make_person_rows

RUNNER = make_person_rows(1, "running")
RUNNER["velocity"] *= 1.3  # A sprint, which the prior model reports too.
RUNNER["time_s"] /= 1.3
WHOLE_FRAME = ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0))
EVENING_UNIX_TIME_S = MONDAY_UNIX_TIME_S + 20 * HOUR_S


def make_fall_rows():
    """Return a person who walks for 3 s, and then lies still for 4 s."""
    rows = make_person_rows(7)[:49].copy()
    standing_row = rows[21].copy()
    left, top, _, bottom = standing_row["box"]
    height = bottom - top
    rows["box"][21:] = (left, bottom - 0.3 * height, left + 0.7 * height, bottom)
    rows["upright"][21:] = standing_row["upright"]
    rows["velocity"][21:] = 0
    return rows


@pytest.fixture(scope="module")
def model(learned_state):
    return load_model(get_model_path(learned_state, CAMERA_NAME))


@pytest.fixture
def database(tmp_path):
    return open_training_database(tmp_path)


def create_controller(database):
    return AlertRateController(CAMERA_NAME, AlertHistoryStore(database, CAMERA_NAME))


def record_alerts(controller, model, **fields):
    """Record five ended alerts, two hours apart."""
    for index in range(5):
        start_utc = to_utc_datetime(MONDAY_UNIX_TIME_S + index * 2 * HOUR_S)
        defaults = {"cause": "pace", "score": compute_threshold(1) + 2, "start_utc": start_utc, "end_utc": start_utc}
        alert = Alert(id=str(index), kind="behaviour", source=CAMERA_NAME, reason="", **defaults | fields)
        controller.record_alert(alert, model)


def compute_correction(controller, model, is_learned=True, unix_time_s=EVENING_UNIX_TIME_S):
    controller.update_correction(model, is_learned, 1, unix_time_s)
    return controller.correction


def simulate_sprints(camera, sprint_count):
    """Send one runner every two hours, and return the alerts."""
    alerts = []
    for _ in range(sprint_count):
        alerts += camera.simulate_track(RUNNER)
        camera.advance_time(2 * HOUR_S)
    return alerts


@pytest.mark.parametrize("fields", [{"cause": "posture"}, {"cause": "name"}, {"name": "Climbing"}, {"end_utc": None}])
def test_controller_does_not_count_exempt_or_open_alerts(database, model, fields):
    controller = create_controller(database)
    controller.set_feedback((), [BehaviourLabel("climbing", "always", ()), BehaviourLabel("cyclist", "usual", ())])
    record_alerts(controller, model, **fields)
    assert compute_correction(controller, model) == 0
    record_alerts(controller, model, name="cyclist")
    assert compute_correction(controller, model) == pytest.approx(2 + np.log(5))


def test_controller_counts_only_alerts_of_similar_models(database, model):
    controller = create_controller(database)
    record_alerts(controller, model)
    refitted_model = replace(model, person_count=2 * model.person_count)
    assert compute_correction(controller, refitted_model) > 0
    assert compute_correction(controller, replace(model, person_count=5 * model.person_count)) == 0
    assert compute_correction(controller, refitted_model, is_learned=False) == 0
    assert compute_correction(controller, replace(model, codewords=model.codewords + 1)) == 0
    assert compute_correction(controller, None) == 0
    assert compute_correction(controller, model, is_learned=False) > 0


def test_controller_ignores_future_alerts_and_those_of_prior_model(database, model):
    controller = create_controller(database)
    record_alerts(controller, None)
    assert compute_correction(controller, model) == 0
    record_alerts(controller, model)
    assert compute_correction(controller, model, unix_time_s=MONDAY_UNIX_TIME_S - 365 * DAY_S) == 0


def test_controller_corrects_while_disk_is_full(database, model, caplog):
    controller = create_controller(database)
    with patch.object(AlertHistoryStore, "save_record", side_effect=sqlite3.OperationalError("disk is full")):
        record_alerts(controller, model)
    assert compute_correction(controller, model) > 0
    assert caplog.text.count("cannot store the alert history") == 1


def test_alert_history_is_bounded_by_count_and_age(database, model):
    with patch.object(alert_history, "MAX_RECORDS_PER_CAMERA", 3):
        record_alerts(create_controller(database), model)
    history_store = AlertHistoryStore(database, CAMERA_NAME)
    assert [record.alert_id for record in history_store.load_records()] == ["2", "3", "4"]
    prune_alert_history(database, MONDAY_UNIX_TIME_S + 7 * HOUR_S)
    assert [record.alert_id for record in history_store.load_records()] == ["4"]


def test_pipeline_correction_is_shown_survives_restart_and_decays(tmp_path, model, caplog):
    camera = CameraSimulation(tmp_path, model)
    simulate_sprints(camera, 3)
    assert camera.get_status().threshold_correction == 0
    simulate_sprints(camera, 1)
    status = camera.get_status()
    assert status.threshold_correction > 1
    assert status.calibrated_threshold == compute_threshold(1)
    assert status.threshold == status.calibrated_threshold + status.threshold_correction
    registry = create_registry(lambda: DaemonStatus(0, cameras=(status,)))
    assert (
        registry.get_sample_value("slda_threshold_correction", {"camera": CAMERA_NAME}) == status.threshold_correction
    )
    with caplog.at_level(logging.INFO):
        StateChangeLogger().log_changes([status])
    assert f"The threshold is raised by {status.threshold_correction:.1f}" in caplog.text

    camera = CameraSimulation(tmp_path, model, start_unix_time_s=camera.unix_time_s)
    assert camera.get_status().threshold == status.threshold
    camera.advance_time(4 * DAY_S, step_s=DAY_S)
    assert camera.get_status().threshold_correction == 0


def test_pipeline_correction_follows_verdicts(tmp_path, model):
    camera = OperatorSimulation(tmp_path, model)
    alerts = simulate_sprints(camera, 4)
    correction = camera.get_status().threshold_correction
    assert correction > 0
    camera.set_verdicts(alerts[:1], "real")
    camera.poll()
    assert camera.get_status().threshold_correction == 0

    camera = OperatorSimulation(tmp_path, model, start_unix_time_s=camera.unix_time_s)
    camera.poll()
    assert camera.get_status().threshold_correction == 0
    camera.set_verdicts(alerts[:1], "none")
    camera.poll()
    assert camera.get_status().threshold_correction == correction


def test_pipeline_correction_applies_to_sprint_but_not_to_fall(tmp_path, model):
    camera = CameraSimulation(tmp_path, model)
    with patch("monitor.daemon.alert_rate_controller.compute_threshold_correction", return_value=1000.0):
        assert len(camera.simulate_track(RUNNER)) == 1
        assert camera.simulate_track(RUNNER) == []
        assert [alert.cause for alert in camera.simulate_track(make_fall_rows())] == ["posture"]
    assert [near_miss.cause for event_type, near_miss in camera.near_miss_events if event_type == "ended"] == ["pace"]


def test_pipeline_reports_only_near_misses_above_min_score(tmp_path, model):
    camera = CameraSimulation(tmp_path, model)
    camera.pipeline.set_min_near_miss_score(np.inf)
    camera.pipeline.end_all_tracks()  # The next alerter must inherit the score.
    camera.simulate_track(RUNNER)
    with patch("monitor.daemon.alert_rate_controller.compute_threshold_correction", return_value=1000.0):
        camera.advance_time(HOUR_S)
        assert camera.simulate_track(RUNNER) == []
    assert camera.near_miss_events == []


def test_pipeline_does_not_count_zone_alerts(tmp_path, model):
    camera = CameraSimulation(tmp_path, model, zones={"yard": ZoneConfig(action="alert", area=WHOLE_FRAME)})
    for _ in range(6):
        camera.simulate_track(make_person_rows(7))
        camera.advance_time(2 * HOUR_S)
    assert len(camera.get_started_alerts("presence")) == 6
    assert camera.get_status().threshold_correction == 0


def test_learning_camera_reports_three_sprints_per_day_and_every_fall(tmp_path):
    camera = CameraSimulation(tmp_path)
    assert camera.get_status().watched_causes == ("posture", "pace")
    assert "Watching for falls and sprints" in camera.get_status().detail
    assert [(alert.cause, alert.model) for alert in simulate_sprints(camera, 2)] == [("pace", None)] * 2

    camera = CameraSimulation(tmp_path, start_unix_time_s=camera.unix_time_s)
    assert len(simulate_sprints(camera, 2)) == 1
    status = camera.get_status()
    assert (status.state, status.model_id, status.watched_causes) == ("learning", None, ("posture",))
    assert "Sprints are paused" in status.detail
    assert "Other behaviour alerts should begin at" in status.detail
    for _ in range(4):
        assert [alert.cause for alert in camera.simulate_track(make_fall_rows())] == ["posture"]
    camera.advance_to(1, 0.5)
    assert len(simulate_sprints(camera, 1)) == 1


def test_learning_camera_trains_on_sprints_but_not_on_rare_fall(tmp_path):
    camera = CameraSimulation(tmp_path)
    camera.simulate_track(RUNNER)
    camera.simulate_track(make_fall_rows())
    camera.close()
    assert len(camera.get_alerts()) == 2
    assert sum(len(recording.rows) for recording in camera.training_store.load_measurement_sets()) == len(RUNNER)


def test_disarmed_camera_uses_no_sprint_quota_and_has_no_near_miss(tmp_path):
    camera = CameraSimulation(tmp_path)
    camera.pipeline.update_arming(False, camera.now)
    assert simulate_sprints(camera, 3) == []
    assert camera.near_miss_events == []
    camera.pipeline.update_arming(True, camera.now)
    assert len(simulate_sprints(camera, 3)) == 3


def test_simulated_camera_replays_recordings_with_repeated_track_id(tmp_path, model):
    camera = CameraSimulation(tmp_path, model)
    rows = RUNNER.copy()
    rows["time_s"] += 30
    alerts = camera.replay_recording(rows, 60) + camera.replay_recording(rows, 60)
    assert (alerts[1].start_utc - alerts[0].start_utc).total_seconds() == pytest.approx(60, abs=0.2)
    assert [alert.end_utc is not None for alert in camera.get_alerts()] == [True, True]
    assert camera.unix_time_s == MONDAY_UNIX_TIME_S + 120
