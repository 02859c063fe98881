"""Routes are learned as latent topics, and an unusual composition of usual parts alerts."""

import numpy as np
import pytest

from monitor.measurements.box_tracks import build_box_measurements
from monitor.measurements.tables import MeasurementSet
from monitor.scoring.offline_scorer import score_tracks
from monitor.training.trainer import train_model
from testing.walks import CODEBOOK, VIEW, detect_causes, make_crowd, merge_tracks, train_test_model

FRAME_SIZE = (600, 400)
WEST, EAST, NORTH, SOUTH, CENTER = (30, 220), (570, 220), (300, 70), (300, 385), (300, 220)


def make_path(*waypoints_px, track_id=0, offset_px=(0, 0), speed_px_per_s=45.0):
    waypoints_px = np.array(waypoints_px) + offset_px
    distances_px = np.append(0, np.cumsum(np.linalg.norm(np.diff(waypoints_px, axis=0), axis=1)))
    travelled_px = np.arange(0, distances_px[-1], speed_px_per_s / 7)
    foot_points_px = np.column_stack([np.interp(travelled_px, distances_px, axis) for axis in waypoints_px.T])
    boxes_px = np.tile(foot_points_px, 2) + np.array([-10, -55, 10, 0])
    frame_indices = 140 * track_id + np.arange(len(boxes_px))
    return build_box_measurements(frame_indices, np.full(len(boxes_px), track_id), boxes_px, 7, FRAME_SIZE)


@pytest.fixture(scope="module")
def crossing():
    """Return 150 tracks at a crossing where nobody turns. Two thirds go east, and the others go south."""
    rng = np.random.default_rng(0)
    tracks = [
        make_path(
            *((WEST, EAST) if index % 3 else (NORTH, SOUTH)),
            track_id=index,
            offset_px=rng.normal(0, 4, 2),
            speed_px_per_s=rng.uniform(40, 50),
        )
        for index in range(150)
    ]
    return MeasurementSet(merge_tracks(*tracks), 3000, VIEW)


@pytest.fixture(scope="module")
def crossing_model(crossing):
    return train_test_model(crossing)


def test_route_alerts_on_turn_between_two_usual_paths(crossing_model):
    assert detect_causes(crossing_model, make_path(WEST, CENTER, SOUTH)) == [("route", "long")]
    assert detect_causes(crossing_model, make_path(WEST, EAST)) == []
    assert detect_causes(crossing_model, make_path(NORTH, SOUTH)) == []


def test_route_needs_inference_to_detect_turn(crossing):
    model = train_model([crossing], CODEBOOK, "motion", use_inference=False)
    _, explanations = score_tracks(make_path(WEST, CENTER, SOUTH), model, model.scenes[0], 10, use_inference=False)
    assert explanations == {}


def test_route_paths_show_direction_and_share_of_planted_routes(crossing_model):
    fractions = {"east": 0, "south": 0}
    for path in crossing_model.scenes[0].routes.paths:
        travel_x, travel_y = path.points[-1] - path.points[0]
        assert max(travel_x, travel_y) > 0.7
        fractions["east" if travel_x > travel_y else "south"] += path.track_fraction
    assert fractions == pytest.approx({"east": 2 / 3, "south": 1 / 3}, abs=0.1)


def test_emission_distributions_are_normalized(crossing_model):
    for log_beta in crossing_model.behaviour.log_betas:
        np.testing.assert_allclose(np.exp(log_beta).sum(axis=1), 1)
    routes = crossing_model.scenes[0].routes
    np.testing.assert_allclose(np.exp(routes.log_beta, dtype=float).sum(axis=0), 1, atol=0.01)


def test_view_with_few_tracks_has_no_routes():
    assert train_test_model(make_crowd(10)).scenes[0].routes is None
