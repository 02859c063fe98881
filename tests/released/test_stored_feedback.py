"""The suppression rules and label examples that 0.2.0 stored still match, with its model and with a new one."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from monitor.alerts.feedback import CameraFeedback
from monitor.common.msgpack import decode_record
from monitor.library import load_model
from monitor.measurements.tables import MeasurementSet
from monitor.model.labels import BehaviourLabel
from monitor.training.trainer import train_model
from testing.simulation import SIMULATED_VIEW, CameraSimulation, make_person_rows
from tests.released import internals

REGULAR_TRACK_COUNT = 60
TRACK_INTERVAL_S = 60.0


@pytest.fixture(scope="module")
def state_directory(latest_release, tmp_path_factory):
    return latest_release.extract_files(tmp_path_factory.mktemp("release")) / "state"


@pytest.fixture(scope="module", params=["stored", "retrained"])
def model(request, state_directory):
    stored_model = load_model(state_directory / "models" / "gate.model")
    if request.param == "stored":
        return stored_model
    tracks = [make_person_rows(seed) for seed in range(REGULAR_TRACK_COUNT)]
    for index, rows in enumerate(tracks):
        rows["track"] = index
        rows["time_s"] += index * TRACK_INTERVAL_S
    measurement_set = MeasurementSet(np.concatenate(tracks), len(tracks) * TRACK_INTERVAL_S, SIMULATED_VIEW)
    return train_model([measurement_set], stored_model.codebook, "motion")


@pytest.fixture
def camera(model, tmp_path):
    return CameraSimulation(tmp_path, model, false_alerts_per_day=20)


def load_records(state_directory, table):
    record_type = internals.RECORD_TYPES["alerts.db", table, "body"]
    with closing(sqlite3.connect(state_directory / "alerts.db")) as database:
        return [decode_record(data, record_type) for (data,) in database.execute(f"SELECT body FROM {table}")]


def test_stored_rule_suppresses_only_its_behaviour(camera, state_directory):
    runner_rows = make_person_rows(3, "running")  # The track that was marked as normal.
    assert len(camera.simulate_track(runner_rows)) == 1
    camera.pipeline.apply_feedback(CameraFeedback(suppressions=load_records(state_directory, "lessons")))
    assert camera.simulate_track(runner_rows) == []
    assert [alert.cause for alert in camera.simulate_track(make_person_rows(5, "wrong way"))] == ["way"]


@pytest.mark.parametrize(("policy", "expected"), [("usual", ["Sprint"]), ("never", [])])
def test_stored_examples_match_new_track(camera, state_directory, policy, expected):
    label = BehaviourLabel("Sprint", policy, tuple(load_records(state_directory, "examples")))
    camera.pipeline.apply_feedback(CameraFeedback(labels=[label]))
    camera.simulate_track(make_person_rows(9, "running"))
    camera.simulate_track(make_person_rows(5, "wrong way"))
    assert [alert.name for alert in camera.get_alerts()] == [*expected, None]
