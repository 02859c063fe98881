"""The effect of verdicts, zones and resets on a camera's alerts. The tracks are synthetic measurements."""

import math

import numpy as np
import pytest

from monitor.alerts.evidence_recorder import MAX_SAMPLE_COUNT
from monitor.alerts.feedback import DrawnZone
from monitor.common.clock import DAY_S
from monitor.common.errors import UserError
from monitor.learning.fit_process import fit_camera_model
from monitor.measurements.view import View
from monitor.storage import feedback_store
from testing.operator_simulation import OperatorSimulation
from testing.simulation import CAMERA_NAME
from testing.walks import VIEW, make_crowd, make_walk, train_test_model


def make_running_track():
    return make_walk((4, 2.6))


def make_wrong_way_track():
    return make_walk((6, -1), x=0.9)


def make_off_path_track():
    return make_walk((6, 1), y=0.3)


def make_loitering_track(x=0.3, dwell_time_s=45):
    return make_walk((2, 1), (dwell_time_s, 0), x=x, fps=5)


def make_pacing_track():
    return make_walk(*[(3, 1), (3, -1)] * 8, x=0.3, y=0.9, fps=5)


def make_falling_track():
    rows = make_walk((2, 1), (4, 0), x=0.4)
    rows["box"][20:] += (-0.04, 0.11, 0.04, 0)
    return rows


TRACK_FACTORIES_BY_CAUSE = {
    "pace": make_running_track,
    "way": make_wrong_way_track,
    "place": make_off_path_track,
    "loitering": make_loitering_track,
    "pacing": make_pacing_track,
    "posture": make_falling_track,
}


@pytest.fixture
def simulation(tmp_path, two_path_model):
    return OperatorSimulation(tmp_path, two_path_model, false_alerts_per_day=20, view=VIEW)


def simulate_causes(simulation, rows):
    """Simulate the track `rows`, and return the causes of its alerts."""
    return [alert.cause for alert in simulation.simulate_track(rows)]


def mark_tracks_normal(simulation, *tracks):
    """Simulate `tracks`, give all their alerts the verdict `normal`, and return those alerts."""
    alerts = [alert for rows in tracks for alert in simulation.simulate_track(rows)]
    simulation.set_verdicts(alerts, "normal")
    return alerts


@pytest.mark.parametrize("normal_cause", TRACK_FACTORIES_BY_CAUSE)
def test_normal_verdict_suppresses_only_its_cause(simulation, normal_cause):
    mark_tracks_normal(simulation, TRACK_FACTORIES_BY_CAUSE[normal_cause]())
    expected_causes = {cause: [cause] for cause in TRACK_FACTORIES_BY_CAUSE}
    if normal_cause != "posture":  # Suppressing a possible fall requires confirmation.
        expected_causes[normal_cause] = []
    causes = {cause: simulate_causes(simulation, make_rows()) for cause, make_rows in TRACK_FACTORIES_BY_CAUSE.items()}
    assert causes == expected_causes


def test_suppression_is_limited_in_location_speed_and_dwell_time(simulation):
    mark_tracks_normal(simulation, make_walk((1, 1), (2, 2.6)), make_loitering_track())
    assert simulate_causes(simulation, make_walk((1, 1), (2, 2.6))) == []
    assert simulate_causes(simulation, make_walk((2, 2.6), x=0.7)) == ["pace"]
    assert simulate_causes(simulation, make_walk((1, 1), (1.5, 4))) == ["pace"]
    assert simulate_causes(simulation, make_loitering_track(x=0.7)) == ["loitering"]
    assert simulate_causes(simulation, make_loitering_track(dwell_time_s=150)) == ["loitering"]


def test_location_suppression_preserves_speed_and_loitering_alerts(simulation):
    mark_tracks_normal(simulation, make_off_path_track())
    assert simulate_causes(simulation, make_walk((2, 2.6), y=0.3)) == ["pace"]
    assert simulate_causes(simulation, make_walk((2, 1), (35, 0), y=0.3, fps=4)) == ["loitering"]


def test_suppression_persists_across_retention_restart_and_new_model(tmp_path, simulation, two_path_model):
    alerts = mark_tracks_normal(simulation, make_running_track())
    simulation.alert_store.prune_alerts(math.inf)
    assert simulation.alert_queries.find_alert(alerts[0].id) is None

    other_view = View(VIEW.thumbnail[::-1].copy(), VIEW.aspect_ratio)
    moved_simulation = OperatorSimulation(tmp_path, two_path_model, view=other_view)
    assert simulate_causes(moved_simulation, make_running_track()) == ["pace"]

    retrained_simulation = OperatorSimulation(tmp_path, train_test_model(make_crowd(60, seed=1)), view=VIEW)
    assert simulate_causes(retrained_simulation, make_running_track()) == []
    retrained_simulation.set_verdicts(alerts, "none")
    assert simulate_causes(retrained_simulation, make_running_track()) == ["pace"]


def test_suppression_limit_evicts_oldest(simulation, monkeypatch):
    monkeypatch.setattr(feedback_store, "MAX_SUPPRESSIONS_PER_CAMERA", 1)
    mark_tracks_normal(simulation, make_running_track(), make_wrong_way_track())
    assert [suppression.cause for suppression in simulation.pipeline.feedback.suppressions] == ["way"]


def test_evidence_has_peak_score_and_action_fractions(simulation):
    (running_alert,) = simulation.simulate_track(make_running_track())
    (loitering_alert,) = simulation.simulate_track(make_loitering_track())
    simulation.store_alerts()

    stored_alert, _, evidence = simulation.alert_queries.find_alert(running_alert.id)
    explanation = evidence.explanation
    assert max(explanation.scores) == pytest.approx(stored_alert.score, abs=0.02)
    assert explanation.times_s[0] < 0
    fractions = {entry.action: (entry.fraction, entry.usual_fraction) for entry in explanation.action_fractions}
    assert fractions["running right"] == (1, None)
    assert fractions["walking right"] == (0, pytest.approx(0.75, abs=0.03))

    explanation = simulation.alert_queries.find_alert(loitering_alert.id).evidence.explanation
    assert len(explanation.scores) <= MAX_SAMPLE_COUNT
    assert np.ptp(explanation.times_s) > 45
    assert max(explanation.action_fractions, key=lambda entry: entry.fraction).action == "standing"


def test_drawn_zone_applies_immediately(simulation):
    simulation.commands.set_zone(CAMERA_NAME, "lawn", DrawnZone("ignore", [(0, 0), (1, 0), (1, 0.5), (0, 0.5)]))
    simulation.commands.set_zone(CAMERA_NAME, "path", DrawnZone("alert", [(0, 0.6), (1, 0.6), (1, 1), (0, 1)]))
    assert simulate_causes(simulation, make_off_path_track()) == []
    assert simulate_causes(simulation, make_walk((3, 1))) == ["zone"]


def test_normal_verdict_suppresses_quiet_hour_alerts(simulation):
    for day in range(12):
        simulation.advance_to(day, 12)
    simulation.advance_to(14, 3)
    alerts = mark_tracks_normal(simulation, make_walk((3, 1)))
    simulation.advance_time(600)
    assert [alert.cause for alert in alerts] == ["hour"]
    assert simulate_causes(simulation, make_walk((3, 1))) == []


def test_reset_is_rejected_for_fixed_model(simulation):
    with pytest.raises(UserError, match="has a `model`"):
        simulation.commands.reset_learning(CAMERA_NAME)


def test_fit_excludes_suppressed_tracks_and_reset_is_reversible(tmp_path):
    simulation = OperatorSimulation(tmp_path, view=VIEW)
    for _ in range(12):
        simulation.simulate_track(make_walk((3, 1), (3, 0), (3, 1), fps=4))
    simulation.advance_time(3 * DAY_S, step_s=DAY_S / 4)
    alerts = simulation.simulate_track(make_loitering_track())
    simulation.set_verdicts([alert for alert in alerts if alert.kind == "behaviour"], "normal")
    assert "loitering" not in simulate_causes(simulation, make_loitering_track())
    simulation.advance_time(10)
    fit_camera_model(simulation.training_store, tmp_path, CAMERA_NAME, simulation.unix_time_s)
    simulation.poll()
    assert simulation.pipeline.model.person_count == 12

    simulation.commands.reset_learning(CAMERA_NAME)
    status = simulation.get_status()
    assert (status.state, status.learning.person_count) == ("learning", 0)
    simulation.commands.restore_model(CAMERA_NAME)
    simulation.poll()
    assert simulation.get_status().state == "watching"
