"""The operator's labels and verdicts, through `CameraCommands`, the stores and a simulated camera."""

import math
import sqlite3
from contextlib import closing

import msgspec
import pytest

from monitor.alerts.feedback import DrawnZone
from monitor.common.clock import DAY_S
from monitor.common.errors import UserError
from monitor.daemon.errors import NotFoundError
from monitor.learning.fit_process import fit_camera_model
from monitor.storage import label_store
from monitor.storage.alert_queries import AlertFilter
from testing.operator_simulation import OperatorSimulation
from testing.people import add_noise, make_croucher, make_faller, make_gradual_faller, make_rider, resize_boxes
from testing.simulation import CAMERA_NAME
from testing.walks import VIEW, make_crowd, make_walk, train_test_model


@pytest.fixture(scope="module")
def model():
    return train_test_model(make_crowd(40))


@pytest.fixture
def start_camera(tmp_path, model):
    """Return a function that starts, or restarts, the camera."""
    return lambda: OperatorSimulation(tmp_path, model, false_alerts_per_day=20, view=VIEW)


@pytest.fixture
def camera(start_camera):
    return start_camera()


def simulate_behaviour_alerts(camera, rows):
    return [alert for alert in camera.simulate_track(rows) if alert.kind == "behaviour"]


def simulate_label_names(camera, rows):
    return [alert.name for alert in simulate_behaviour_alerts(camera, rows)]


def simulate_causes(camera, rows):
    return [alert.cause for alert in camera.simulate_track(rows)]


def add_label_examples(camera, label_name, make_track, track_count=3):
    """Simulate `track_count` tracks, label their alerts, and return those alerts."""
    alerts = []
    for seed in range(1, track_count + 1):
        alerts += simulate_behaviour_alerts(camera, make_track(seed))
    camera.store_alerts()
    for alert in alerts:
        camera.commands.assign_label(CAMERA_NAME, alert.id, label_name)
    return alerts


def test_label_survives_retention_and_restart_until_deleted(camera, start_camera):
    add_label_examples(camera, "cyclist", make_rider)
    camera.alert_store.prune_alerts(math.inf)
    assert camera.alert_queries.list_alerts(AlertFilter(), 10) == []
    camera = start_camera()
    assert camera.get_status().label_alert_counts == {"cyclist": 0}
    assert simulate_label_names(camera, make_rider()) == ["cyclist"]
    assert simulate_label_names(camera, make_faller()) == [None]
    assert camera.get_status().label_alert_counts == {"cyclist": 1}
    camera.commands.set_label_policy(CAMERA_NAME, "cyclist", "never")
    assert simulate_label_names(camera, make_rider()) == []
    camera.commands.delete_label(CAMERA_NAME, "cyclist")
    assert simulate_label_names(camera, make_rider()) == [None]


def test_late_label_match_publishes_event_and_label_alert_creates_no_suppression(camera):
    add_label_examples(camera, "fall", make_faller)
    slow_fall = resize_boxes(add_noise(make_walk((2, 1), (6, 0)), 0), 20, 0.55, 2)
    resize_boxes(slow_fall, 38, 0.72, 2)
    previous_event_count = len(camera.events)
    camera.simulate_track(slow_fall)
    assert [(event_type, alert.name) for event_type, alert in camera.events[previous_event_count:]] == [
        ("started", None),
        ("named", "fall"),
        ("ended", "fall"),
    ]

    camera.commands.set_label_policy(CAMERA_NAME, "fall", "always")
    (alert,) = camera.simulate_track(resize_boxes(add_noise(make_walk((2, 1), (6, 0)), 0), 20, 0.27, 1))
    camera.set_verdicts([alert], "normal")
    assert (alert.cause, alert.name) == ("name", "fall")
    assert camera.pipeline.feedback.suppressions == []
    assert simulate_label_names(camera, make_croucher()) == []


@pytest.mark.slow
def test_refit_keeps_labels_and_excludes_suppressed_tracks(tmp_path):
    camera = OperatorSimulation(tmp_path, view=VIEW)
    for _ in range(12):
        camera.simulate_track(make_walk((8, 1), fps=4))
    camera.advance_time(3 * DAY_S, step_s=DAY_S / 4)
    for _ in range(3):  # With so few people, a behaviour that occurs three times in one day would be learned.
        add_label_examples(camera, "cyclist", make_rider, track_count=1)
        camera.advance_time(DAY_S, step_s=DAY_S / 2)
    camera.commands.set_label_policy(CAMERA_NAME, "cyclist", "never")
    assert simulate_label_names(camera, make_rider()) == []
    camera.advance_time(10)

    previous_model = camera.pipeline.model
    fit_camera_model(camera.training_store, tmp_path, CAMERA_NAME, camera.unix_time_s)
    camera.poll()
    camera.commands.set_label_policy(CAMERA_NAME, "cyclist", "usual")
    assert camera.pipeline.model is not previous_model
    assert camera.pipeline.model.person_count == previous_model.person_count
    assert simulate_label_names(camera, make_rider()) == ["cyclist"]

    assert list(tmp_path.glob("tracks/*/*"))
    camera.commands.reset_learning(CAMERA_NAME)
    assert not list(tmp_path.glob("tracks/*/*"))
    assert camera.feedback_store.load_feedback(CAMERA_NAME).labels


def test_label_and_example_counts_are_bounded(camera, monkeypatch):
    monkeypatch.setattr(label_store, "MAX_LABELS", 1)
    monkeypatch.setattr(label_store, "MAX_EXAMPLES", 2)
    alerts = add_label_examples(camera, "cyclist", make_rider)
    with pytest.raises(UserError, match="at most 1 names"):
        camera.commands.assign_label(CAMERA_NAME, alerts[-1].id, "other")
    labels = camera.feedback_store.load_feedback(CAMERA_NAME).labels
    assert [(label.name, len(label.examples)) for label in labels] == [("cyclist", 2)]


def test_label_silences_fall_only_with_confirmation(camera):
    add_label_examples(camera, "resting", make_gradual_faller)
    camera.commands.set_label_policy(CAMERA_NAME, "resting", "never")
    assert simulate_causes(camera, make_gradual_faller()) == ["posture"]
    camera.commands.set_label_policy(CAMERA_NAME, "resting", "never_including_falls")
    assert simulate_causes(camera, make_gradual_faller()) == []


def test_verdict_silences_fall_only_with_confirmation(camera, start_camera):
    (alert,) = camera.simulate_track(make_gradual_faller())
    camera.set_verdicts([alert], "normal")
    assert simulate_causes(camera, make_gradual_faller()) == ["posture"]

    camera.commands.set_verdict(CAMERA_NAME, alert.id, "normal", silence_falls=True)
    evidence = camera.alert_queries.find_alert(alert.id).evidence
    camera.feedback_store.save_evidence(alert.id, evidence)  # An open alert's evidence is saved repeatedly.
    camera = start_camera()
    assert simulate_causes(camera, make_gradual_faller()) == []

    camera.set_verdicts([alert], "normal")
    assert simulate_causes(camera, make_gradual_faller()) == ["posture"]


def test_unconfirmed_fall_suppression_of_earlier_release_is_ignored(tmp_path, camera, start_camera):
    (alert,) = camera.simulate_track(make_gradual_faller())
    camera.store_alerts()
    camera.commands.set_verdict(CAMERA_NAME, alert.id, "normal", silence_falls=True)
    with closing(sqlite3.connect(tmp_path / "alerts.db")) as database, database:
        record = msgspec.msgpack.decode(database.execute("SELECT body FROM lessons").fetchone()[0])
        del record["lesson"]["silences_falls"]
        database.execute("UPDATE lessons SET body = ?", (msgspec.msgpack.encode(record),))
    assert camera.feedback_store.load_feedback(CAMERA_NAME).suppressions == []
    assert simulate_causes(start_camera(), make_gradual_faller()) == ["posture"]


@pytest.mark.parametrize(
    ("method_name", "arguments"),
    [
        ("list_zones", ("unknown",)),
        ("set_zone", ("unknown", "path", DrawnZone("alert", [(0, 0), (1, 0), (1, 1)]))),
        ("reset_learning", ("unknown",)),
        ("delete_zone", (CAMERA_NAME, "unknown")),
        ("delete_label", (CAMERA_NAME, "unknown")),
        ("delete_suppression", (CAMERA_NAME, "unknown")),
    ],
)
def test_commands_raise_not_found_for_unknown_name(camera, method_name, arguments):
    with pytest.raises(NotFoundError):
        getattr(camera.commands, method_name)(*arguments)
