"""The route that describes a camera's model."""

import time
from dataclasses import replace
from unittest.mock import patch

import msgspec
import pytest

from monitor.common.clock import DAY_S
from monitor.model.serialization import load_model
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import TrainingStore
from monitor.web.routes.model_summary import build_traffic_cells
from testing.paths import REPOSITORY_DIRECTORY
from testing.polling import wait_until
from testing.walks import VIEW

RELEASED_MODEL_PATH = REPOSITORY_DIRECTORY / "tests" / "model" / "fixtures" / "release-0.1.bin"


def get_overview_of_model(server, model, scene):
    commands = server.daemon.commands
    summary = replace(commands.get_model_summary("gate", 0), model=model, scene=scene)
    with patch.object(commands, "get_model_summary", return_value=summary):
        return server.http_client.get("/api/learned?camera=gate").json()


def test_overview_has_routes_in_order_of_travel(server, two_path_model):
    overview = get_overview_of_model(server, two_path_model, two_path_model.find_scene(VIEW))
    routes = overview["routes"]
    shares = [route["share"] for route in routes]
    assert overview["no_routes_reason"] is None
    assert shares == sorted(shares, reverse=True)
    end_points = [(route["points"][0], route["points"][-1]) for route in routes]
    directions_by_row = {(round(start[1], 1), end[0] > start[0]) for start, end in end_points}
    assert directions_by_row == {(0.7, True), (0.9, True), (0.9, False)}


def test_overview_gives_reason_for_no_routes(server, two_path_model):
    converted_model = load_model(RELEASED_MODEL_PATH)
    scene_without_routes = msgspec.structs.replace(two_path_model.find_scene(VIEW), routes=None)
    for model, scene, expected_reason in (
        (None, None, "learning"),
        (converted_model, converted_model.scenes[0], "converted"),
        (two_path_model, None, "unknown_view"),
        (two_path_model, scene_without_routes, "too_few_tracks"),
    ):
        overview = get_overview_of_model(server, model, scene)
        assert (overview["routes"], overview["no_routes_reason"]) == ([], expected_reason)


def test_weekly_statistics_count_alerts_under_stricter_budgets(server, tmp_path):
    alerts = [server.add_alert(score=score) for score in (10.0, 10.8, 12.5, 20)]
    server.add_alert(time.time() - 8 * DAY_S)
    server.add_alert(source="other")
    server.add_alert(kind="camera")
    server.add_alert(kind="presence")
    server.put_verdict(alerts[1], "real")
    server.put_verdict(alerts[3], "normal")
    TrainingStore(open_training_database(tmp_path), "gate").add_hourly_count(time.time(), DAY_S / 2, 1)
    week = server.http_client.get("/api/learned?camera=gate").json()["week"]
    assert week["alerts"] == 5
    assert week["alerts_per_day"] == pytest.approx(10)
    budget_rows = [tuple(budget.values()) for budget in week["budgets"]]
    assert budget_rows == [(1, 4, 1, 1), (0.5, 3, 1, 1), (0.2, 2, 0, 1), (0.1, 2, 0, 1), (0.01, 1, 0, 1)]


def test_weekly_statistics_ignore_threshold_correction(server):
    server.add_alert(score=10.5)
    constant_correction = property(lambda _: 2.0, lambda *_: None)
    with patch("monitor.daemon.alert_rate_controller.AlertRateController.correction", constant_correction, create=True):
        wait_until(lambda: server.daemon.get_status().cameras[0].threshold_correction)
        assert server.http_client.get("/api/learned?camera=gate").json()["week"]["budgets"][0]["kept"] == 1


def test_traffic_cells_have_location_heading_and_speed(two_path_model):
    scene = two_path_model.find_scene(VIEW)
    central_cells = [cell for cell in build_traffic_cells(scene.traffic) if 0.2 < cell.area[0] < 0.8]
    headings_by_row = set()
    for cell in central_cells:
        headings_rad = tuple(abs(flow.heading_rad) for flow in cell.flows)
        headings_by_row.add((round(cell.area[1], 1), headings_rad))
        assert all(flow.speed_heights_per_s == pytest.approx(0.8, abs=0.1) for flow in cell.flows)
    assert headings_by_row == {(0.6, (0,)), (0.7, (0,)), (0.9, (0, 3.14))}
