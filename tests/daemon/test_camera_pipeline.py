"""One camera's pipeline over simulated minutes and weeks."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.common.clock import DAY_S, HOUR_S
from monitor.config.schedule import parse_weekly_interval
from monitor.config.schema import ZoneConfig
from monitor.daemon.camera_health import CameraHealth
from monitor.learning.model_paths import get_model_path
from monitor.measurements.view import View
from monitor.model.calibration import compute_threshold
from monitor.model.labels import BehaviourLabel
from monitor.model.serialization import load_model, save_model
from monitor.transport.messages import FrameResult
from testing.cli import assert_refused, run_cli
from testing.simulation import CAMERA_NAME, MONDAY_UNIX_TIME_S, SIMULATED_VIEW, CameraSimulation, make_person_rows
from testing.walks import VIEW, make_walk

LEFT_HALF = ((0.0, 0.0), (0.5, 0.0), (0.5, 1.0), (0.0, 1.0))
RUNNER = make_person_rows(1, "running")
WALKER = make_person_rows(7)


@pytest.fixture(scope="module")
def model(learned_state):
    return load_model(get_model_path(learned_state, CAMERA_NAME))


def get_causes(alerts):
    return [alert.cause for alert in alerts]


def test_pipeline_learns_in_three_days_across_restart_without_alerts(tmp_path):
    camera = CameraSimulation(tmp_path)
    camera.simulate_working_day(0, 5)
    camera.advance_to(1, 0)
    learning_before_restart = camera.get_status().learning

    camera = CameraSimulation(tmp_path, start_unix_time_s=camera.unix_time_s)
    assert camera.get_status().learning == learning_before_restart
    assert camera.get_status().state == "learning"
    camera.simulate_working_day(1, 5)
    camera.simulate_working_day(2, 5)
    camera.advance_to(3, 0)
    expected_finish_s = learning_before_restart.expected_finish_utc.timestamp()
    assert MONDAY_UNIX_TIME_S + 2.5 * DAY_S < expected_finish_s < camera.unix_time_s
    assert camera.get_status().state == "watching"
    assert camera.get_started_alerts() == []
    assert get_causes(camera.simulate_track(RUNNER)) == ["pace"]


@pytest.mark.slow
def test_pipeline_learns_daily_early_visit_but_not_loitering_or_night_visit(tmp_path):
    camera = CameraSimulation(tmp_path)
    false_alerts = []
    model_ids = set()
    for day in range(17):
        camera.advance_to(day, 5 + day % 3 / 6)
        assert camera.simulate_track(WALKER) == []
        false_alerts += camera.simulate_working_day(day, 5)
        loitering_alerts = camera.simulate_track(make_person_rows(day, "loitering", extra_dwell_s=240)[::2])
        if day >= 3:
            assert "loitering" in get_causes(loitering_alerts), day
            model_ids.add(camera.get_status().model_id)
    camera.advance_to(17, 3)
    (alert,) = camera.simulate_track(WALKER)
    assert (alert.kind, alert.cause) == ("presence", "hour")
    assert "03:00" in alert.reason
    assert len(model_ids) >= 12
    assert len(false_alerts) <= 2 * 14
    assert compute_threshold(1) < camera.get_status().calibrated_threshold <= compute_threshold(0.5)


def test_pipeline_keeps_restored_model(tmp_path, learned_state, model):
    shutil.copytree(learned_state, tmp_path / "state")
    config_path = tmp_path / "config.yaml"
    config_path.write_text(json.dumps({"cameras": {CAMERA_NAME: {"url": "0"}}}))
    assert_refused(run_cli("restore", CAMERA_NAME, "--config", config_path), "no earlier model")
    camera = CameraSimulation(tmp_path / "state", start_unix_time_s=MONDAY_UNIX_TIME_S + 3 * DAY_S)
    camera.simulate_working_day(3, 3)
    camera.advance_to(4, 0)
    assert camera.get_status().model_id != model.id
    assert run_cli("restore", CAMERA_NAME, "--config", config_path).returncode == 0
    camera.advance_time(2 * HOUR_S)
    assert camera.get_status().model_id == model.id


def test_refit_preserves_model_labels(tmp_path, learned_state, model):
    shutil.copytree(learned_state, tmp_path, dirs_exist_ok=True)
    labels = (BehaviourLabel("cyclist", "never", ()),)
    model_path = get_model_path(tmp_path, CAMERA_NAME)
    save_model(replace(model, labels=labels), model_path)
    CameraSimulation(tmp_path, start_unix_time_s=MONDAY_UNIX_TIME_S + 5 * DAY_S)
    assert load_model(model_path).duration_s > model.duration_s
    assert load_model(model_path).labels == labels


def test_pipeline_refits_corrupt_model(tmp_path, learned_state):
    shutil.copytree(learned_state, tmp_path, dirs_exist_ok=True)
    get_model_path(tmp_path, CAMERA_NAME).write_bytes(b"truncated")
    camera = CameraSimulation(tmp_path, start_unix_time_s=MONDAY_UNIX_TIME_S + 3.5 * DAY_S)
    assert get_causes(camera.simulate_track(RUNNER)) == ["pace"]


def test_pipeline_drops_rows_in_ignore_zone(tmp_path, model):
    camera = CameraSimulation(tmp_path, model, zones={"road": ZoneConfig(action="ignore", area=LEFT_HALF)})
    assert camera.simulate_track(RUNNER[RUNNER["box"][:, 2] < 0.5]) == []
    assert get_causes(camera.simulate_track(RUNNER[RUNNER["box"][:, 0] > 0.5])) == ["pace"]


def test_pipeline_raises_no_alert_while_disarmed_or_outside_alert_hours(tmp_path, model):
    camera = CameraSimulation(tmp_path, model, alert_hours=(parse_weekly_interval("22:00-06:00"),))
    camera.pipeline.update_arming(False, camera.now)
    assert camera.simulate_track(RUNNER) == []
    camera.pipeline.update_arming(True, camera.now)
    assert get_causes(camera.simulate_track(RUNNER)) == ["pace"]
    camera.advance_to(0, 6)
    assert camera.simulate_track(RUNNER) == []


def test_alert_zone_works_during_learning_and_in_repeated_dst_hour(tmp_path):
    zones = {"yard": ZoneConfig(action="alert", area=LEFT_HALF, hours=(parse_weekly_interval("02:00-03:00"),))}
    camera = CameraSimulation(tmp_path, start_unix_time_s=MONDAY_UNIX_TIME_S + 13 * DAY_S + 1.5 * HOUR_S, zones=zones)
    alert_counts = []
    for _ in range(4):  # 01:30, 02:30, 02:30 again, 03:30
        alert_counts.append(len(camera.simulate_track(WALKER) + camera.simulate_track(WALKER)))
        camera.advance_time(HOUR_S)
    first_alert, second_alert = camera.get_started_alerts("presence")
    assert alert_counts == [0, 1, 1, 0]
    assert first_alert.id[:16] < second_alert.id[:16]
    assert [person_count for _, _, person_count in camera.training_store.load_hourly_counts()][:4] == [2, 2, 2, 2]


def test_pipeline_memory_is_bounded_with_100_000_tracks(tmp_path, model):
    camera = CameraSimulation(tmp_path, model)
    camera.pipeline.set_min_near_miss_score(np.inf)
    rows = np.repeat(WALKER[20:21], 200)
    for frame_index in range(500):
        rows["track"] = 200 * frame_index + np.arange(200)
        rows["time_s"] = 6 * frame_index
        camera.unix_time_s += 6
        camera.send_frame(FrameResult(1, 6 * frame_index, 0, row_bytes=rows.tobytes()))
    recorder = camera.pipeline._recorder
    assert len(recorder.active_tracks) <= 1000
    assert len(recorder._pending_tracks) <= 1000
    assert len(camera.pipeline._model_switcher.alerter.scorer) <= 1000


def test_pipeline_scores_unknown_view_and_then_learns_it(tmp_path, learned_state):
    shutil.copytree(learned_state, tmp_path, dirs_exist_ok=True)
    camera = CameraSimulation(tmp_path, start_unix_time_s=MONDAY_UNIX_TIME_S + 3 * DAY_S)
    camera.view = View(np.roll(SIMULATED_VIEW.thumbnail, 9, axis=1), SIMULATED_VIEW.aspect_ratio)
    camera.advance_to(3, 7)
    assert get_causes(camera.simulate_track(RUNNER)) == ["pace"]
    assert "does not know this view" in camera.get_status().detail
    camera.simulate_working_day(3, 6)
    camera.advance_to(5, 1)
    assert camera.get_status().detail == "Watching."
    assert camera.pipeline.build_reader_settings().reference_view is camera.view


def test_pipeline_records_nothing_while_health_forbids_learning(tmp_path):
    camera = CameraSimulation(tmp_path, view=VIEW)
    with patch.object(CameraHealth, "allows_learning", return_value=False):
        camera.simulate_track(make_walk((6, 1)))
        camera.advance_time(HOUR_S)
    camera.pipeline.flush(camera.now)
    assert camera.training_store.get_totals() == (0, 0)
    assert camera.training_store.load_hourly_counts() == []
    camera.simulate_track(make_walk((6, 1)))
    camera.pipeline.flush(camera.now)
    assert camera.training_store.get_totals() == (1, pytest.approx(16.9))
