"""Fixtures for the tests of the HTTP API and the dashboard."""

import shutil
import time

import pytest
from msgspec.structs import replace

from monitor.alerts.feedback import DrawnZone
from monitor.common.clock import HOUR_S
from monitor.config.schema import CameraConfig
from monitor.config.urls import Address
from monitor.learning.model_paths import get_model_path, get_previous_model_path
from monitor.measurements.tables import MeasurementSet
from monitor.model.serialization import save_model
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import LearningState, TrainingStore
from testing.dashboard import serve_dashboard
from testing.operator_simulation import OperatorSimulation
from testing.people import make_faller, make_rider
from testing.walks import VIEW, make_crowd, make_walk, merge_tracks, train_test_model


@pytest.fixture
def server(tmp_path):
    with serve_dashboard(tmp_path) as dashboard_server:
        yield dashboard_server


@pytest.fixture(scope="session")
def two_path_model():
    """Return a model of a one-way path to the right at y = 0.7, and a two-way path at y = 0.9."""
    one_way_crowd = make_crowd(60)
    one_way_crowd.rows["track"] *= 2
    two_way_tracks = [
        make_walk((11, direction), track_id=2 * index + 1, start_s=6 * index, x=0.5 - 0.45 * direction, y=0.9)
        for index, direction in enumerate((1, -1) * 30)
    ]
    rows = merge_tracks(one_way_crowd.rows, *two_way_tracks)
    return train_test_model(MeasurementSet(rows, one_way_crowd.duration_s, VIEW))


@pytest.fixture(scope="module")
def populated_server(tmp_path_factory):
    """Yield a server and its alerts. Its camera has tracked four riders, two falls, three walkers and one intruder."""
    state_directory = tmp_path_factory.mktemp("populated")
    model = train_test_model(make_crowd(40))
    simulation = OperatorSimulation(state_directory, model, time.time() - HOUR_S, false_alerts_per_day=20, view=VIEW)
    tracks = [make_rider(seed) for seed in range(4)]
    tracks += [make_faller(seed) for seed in range(2)]
    tracks += [make_walk((5, relative_speed)) for relative_speed in (0.9, 1, 1.1)]
    alerts = [alert for rows in tracks for alert in simulation.simulate_track(rows)]
    simulation.commands.set_zone("gate", "path", DrawnZone("alert", [(0, 0), (1, 0), (1, 1), (0, 1)]))
    alerts += simulation.simulate_track(make_walk((5, 1)))
    simulation.close()
    simulation.store_alerts()

    model_path = state_directory / "gate.model"
    save_model(model, model_path)
    cameras = {"gate": CameraConfig(url=Address("gate.mp4"), model=model_path)}
    with serve_dashboard(state_directory, cameras) as dashboard_server:
        yield dashboard_server, alerts


@pytest.fixture
def labelled_fall_alert(populated_server):
    """Yield a possible fall that is an example of the label `resting`."""
    server, alerts = populated_server
    alert = next(alert for alert in alerts if alert.cause == "posture")
    server.http_client.put(f"/api/alerts/{alert.id}/name", json={"name": "resting"}).raise_for_status()
    yield alert
    server.put_verdict(alert, "none")
    server.http_client.delete("/api/names?camera=gate&name=resting")


@pytest.fixture
def stored_model_ids(tmp_path):
    """Store a current model of 999 people and a previous model in `tmp_path`, and return their ids."""
    previous_model = train_test_model(make_crowd(20))
    current_model = replace(previous_model, person_count=999)
    (tmp_path / "models").mkdir()
    save_model(current_model, get_model_path(tmp_path, "gate"))
    save_model(previous_model, get_previous_model_path(tmp_path, "gate"))
    state = LearningState("motion", codewords=previous_model.codewords, fitted_utc=time.time(), fitted_person_count=999)
    TrainingStore(open_training_database(tmp_path), "gate").save_state(state)
    return current_model.id, previous_model.id


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("not on PATH: chromium")
    from testing.browser import launch_chromium  # The API tests do not need Playwright.

    with launch_chromium() as chromium:
        yield chromium
