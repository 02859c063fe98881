"""Tracking of rendered people with known trajectories."""

from dataclasses import replace

import av
import numpy as np
import pytest

from detectors.factory import create_detector
from monitor.measurements.descriptors import (
    DESCRIPTOR_FRAME_COUNT,
    GRID_SIZE,
    mirror_descriptors,
    normalize_descriptors,
)
from monitor.measurements.tables import compute_foot_points, group_rows_by_track
from monitor.synthetic.renderer import FOCAL_LENGTH_PX, FRAME_SIZE, project_to_pixels, render_frames
from monitor.synthetic.scenario import Actor
from monitor.video.frame import Frame
from monitor.vision.frame_analyzer import FrameAnalyzer

RED_CLOTHES = np.array([(30, 30, 210), (40, 40, 40), (120, 150, 200)], float)
BLUE_CLOTHES = np.array([(210, 60, 30), (40, 40, 40), (120, 150, 200)], float)
DEFAULT_DEPTH_M = 14.3


def create_actor(times_s, x_positions_m, colours=RED_CLOTHES, depth_m=DEFAULT_DEPTH_M):
    positions_m = np.array([(x_m, depth_m) for x_m in x_positions_m], float)
    return Actor(np.array(times_s, float), positions_m, 1.75, colours)


def track_actors(actors, duration_s, fps=10):
    """Return the measurement rows and the descriptors of the rendered `actors`."""
    analyzer = FrameAnalyzer(create_detector("motion"))
    observations = []
    for index, image in enumerate(render_frames(actors, duration_s, fps)):
        frame = Frame(av.VideoFrame.from_ndarray(image, format="bgr24"), index, index / fps)
        observation = analyzer.analyze_frame(frame)
        if observation is not None:
            observations.append(observation)
    rows = np.concatenate([observation.rows for observation in observations])
    return rows, np.concatenate([observation.descriptors for observation in observations])


def compute_track_endpoints(rows):
    """Return the first and last x position of each track, as fractions of the image width."""
    return [compute_foot_points(rows[indices])[[0, -1], 0] for indices in group_rows_by_track(rows)]


def compute_mean_best_similarity(descriptors, other_descriptors):
    return (normalize_descriptors(descriptors) @ normalize_descriptors(other_descriptors).T).max(axis=1).mean()


@pytest.mark.parametrize(("speed_m_per_s", "fps"), [(1.3, 10), (3.5, 10), (1.3, 25), (3.0, 5)])
def test_tracker_measures_velocity_and_position(speed_m_per_s, fps):
    actor = create_actor([0.5, 4.5], [-8, -8 + 4 * speed_m_per_s])
    rows, _ = track_actors([actor], 4, fps)
    expected_velocity = speed_m_per_s * FOCAL_LENGTH_PX / DEFAULT_DEPTH_M / FRAME_SIZE[1]
    expected_position_px = project_to_pixels(actor.interpolate_position(rows["time_s"][-1]))
    assert set(rows["track"]) == {1}
    assert np.nanmedian(rows["velocity"][:, 0]) == pytest.approx(expected_velocity, rel=0.08)
    assert np.abs(compute_foot_points(rows)[-1] * FRAME_SIZE - expected_position_px).max() < 10


def test_tracker_preserves_ids_when_people_cross():
    actors = [create_actor([0.5, 7], [-4, 4]), create_actor([0.5, 7], [4, -4], BLUE_CLOTHES, 14.0)]
    rows, _ = track_actors(actors, 6.5)
    displacements = [end_x - start_x for start_x, end_x in compute_track_endpoints(rows)]
    assert sorted(displacements) == pytest.approx([-0.4, 0.4], abs=0.05)


def test_tracker_uses_appearance_when_people_meet_and_reverse():
    actors = [
        create_actor([0.5, 3, 4, 7], [-3, 0, 0, -4]),
        create_actor([0.5, 3, 4, 7], [3, 0.1, 0.1, 4], BLUE_CLOTHES, 14.0),
    ]
    rows, _ = track_actors(actors, 6.5)
    is_in_right_half = [tuple(endpoints > 0.5) for endpoints in compute_track_endpoints(rows)]
    assert sorted(is_in_right_half) == [(False, False), (True, True)]


@pytest.mark.parametrize("colours", [RED_CLOTHES, BLUE_CLOTHES])
def test_tracker_assigns_new_id_when_person_enters_as_another_exits(colours):
    actors = [create_actor([0.5, 5], [-4, -10]), create_actor([3.2, 8], [-10, -3.6], colours, 14.1)]
    rows, _ = track_actors(actors, 7.5)
    assert rows["track"][0] != rows["track"][-1]


@pytest.mark.parametrize("other_actors", [[], [create_actor([0.5, 8], [3.6, -6], BLUE_CLOTHES, 14.0)]])
def test_tracker_preserves_id_through_fall(other_actors):
    falling_actor = replace(create_actor([0.5, 3, 30], [-3, 0, 0]), event="falling", event_interval_s=(3, 30))
    rows, _ = track_actors([falling_actor, *other_actors], 10)
    early_rows = rows[rows["frame"] < 15]
    standing_row = early_rows[np.argmin(compute_foot_points(early_rows)[:, 0])]
    last_rows = rows[rows["frame"] == 99]
    lying_row = last_rows[np.argmin(np.abs(compute_foot_points(last_rows)[:, 0] - 0.55))]
    width, height = (lying_row["box"][2:] - lying_row["box"][:2]) * FRAME_SIZE
    assert width > 2 * height
    assert lying_row["track"] == standing_row["track"]


def test_mirrored_descriptors_match_opposite_direction():
    _, rightward = track_actors([create_actor([0.5, 4], [-2, 2.5])], 3.5)
    _, leftward = track_actors([create_actor([0.5, 4], [2, -2.5])], 3.5)
    rightward = rightward[8:].astype(float)
    leftward = leftward[8:].astype(float)
    assert rightward.shape[1] == DESCRIPTOR_FRAME_COUNT * GRID_SIZE[0] * GRID_SIZE[1] * 4
    mirrored_similarity = compute_mean_best_similarity(mirror_descriptors(rightward), leftward)
    assert mirrored_similarity > max(0.95, compute_mean_best_similarity(rightward, leftward))
