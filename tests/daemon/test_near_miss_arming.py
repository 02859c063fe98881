"""A camera's near misses obey the settings that stop its alerts."""

import math

import pytest

from monitor.common.clock import HOUR_S
from monitor.config.schedule import parse_weekly_interval
from monitor.config.schema import ZoneConfig
from monitor.model.calibration import ONCE_PER_DAY_SCORE
from testing.operator_simulation import OperatorSimulation
from testing.simulation import CAMERA_NAME
from testing.walks import VIEW, make_crowd, make_walk, score_online, train_test_model

FAST_WALK = make_walk((5, 1.4))


@pytest.fixture(scope="module")
def create_camera():
    """Return `create_camera(state_directory, **settings)`. Its threshold is 1 above the peak score of `FAST_WALK`."""
    model = train_test_model(make_crowd(40))
    scores, _ = score_online(model, FAST_WALK)
    false_alerts_per_day = math.exp(ONCE_PER_DAY_SCORE - scores.max() - 1)

    def create_simulation(state_directory, **settings):
        return OperatorSimulation(
            state_directory, model, false_alerts_per_day=false_alerts_per_day, view=VIEW, **settings
        )

    return create_simulation


def list_event_types(camera):
    assert camera.simulate_track(FAST_WALK) == []
    return [event_type for event_type, _ in camera.near_miss_events]


def test_track_under_threshold_is_near_miss_and_not_counted_as_alert(tmp_path, create_camera):
    camera = create_camera(tmp_path)
    assert list_event_types(camera) == ["started", "ended"]
    _, near_miss = camera.near_miss_events[-1]
    assert near_miss.threshold - near_miss.score == pytest.approx(1, abs=0.2)
    assert sum(camera.get_status().alert_counts.values()) == 0


@pytest.mark.parametrize(
    "settings",
    [{"zones": {"all": ZoneConfig(action="ignore")}}, {"alert_hours": (parse_weekly_interval("Sun 10:00-11:00"),)}],
    ids=["ignore zone", "alert hours"],
)
def test_config_excludes_near_miss(tmp_path, create_camera, settings):
    assert list_event_types(create_camera(tmp_path, **settings)) == []


@pytest.mark.parametrize("is_snoozed", [True, False], ids=["snoozed", "disarmed"])
def test_operator_excludes_near_miss(tmp_path, create_camera, is_snoozed):
    camera = create_camera(tmp_path)
    if is_snoozed:
        camera.commands.snooze_alerts(CAMERA_NAME, camera.now.unix_time_s + HOUR_S)
    camera.pipeline.update_arming(is_snoozed, camera.now)
    assert list_event_types(camera) == []
