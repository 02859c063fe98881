"""Frame-by-frame scoring, alone and in batches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.measurements.tables import MeasurementSet, group_rows_by_frame
from monitor.measurements.view import View
from monitor.scoring.online_scorer import OnlineScorer, score_frames
from testing.walks import (
    VIEW,
    detect_causes,
    make_crowd,
    make_fall,
    make_walk,
    merge_tracks,
    score_online,
    train_test_model,
)

OTHER_VIEW = View(np.random.default_rng(1).integers(255, size=(32, 48), dtype=np.uint8), 1.5)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (make_walk((5, 2.0)), ("pace", "short")),
        (make_walk((10, -1), x=0.95), ("way", "short")),
        (make_walk((10, 1), y=0.3), ("place", "short")),
        (make_fall((4, 1), (6, 0), fall_time_s=4), ("posture", "short")),
        (make_walk((4, 1), (60, 0)), ("loitering", "long")),
    ],
)
def test_scorer_gives_one_episode_with_matching_cause(model, rows, expected):
    assert detect_causes(model, rows) == [expected]


def test_scorer_detects_pacing_on_two_way_path():
    rows = make_crowd(40).rows
    is_leftward = rows["track"] % 2 == 1
    rows["velocity"][is_leftward] *= -1
    rows["box"][is_leftward] = (rows["box"][is_leftward] * (-1, 1, -1, 1) + (1, 0, 1, 0))[:, [2, 1, 0, 3]]
    model = train_test_model(MeasurementSet(rows, 240, VIEW))
    assert detect_causes(model, make_walk(*[(5, 1), (5, -1)] * 6, x=0.3)) == [("pacing", "long")]


def test_scorer_accepts_regular_walks_and_short_stops(model):
    rows = merge_tracks(make_crowd(40, seed=9).rows, make_walk((4, 1), (15, 0), (6, 1), track_id=99))
    assert detect_causes(model, rows) == []


def test_explanation_states_relative_speed(model):
    _, (episode,) = score_online(model, make_walk((3.5, 3.1)))
    stated_speed = episode.explanation.message.removeprefix("Too fast: ").split()[0]
    assert float(stated_speed) == pytest.approx(3.1, abs=0.35)


def test_score_increases_with_speed(model):
    peaks = [score_online(model, make_walk((1.6, speed)))[0].max() for speed in (1, 1.3, 1.6, 2, 2.5, 3, 4, 6)]
    assert np.diff(peaks).min() > 0


def test_scorer_ignores_single_outlier_frame(model):
    assert detect_causes(model, make_walk((4, 1), (0.1, 9), (4, 1))) == []


def test_score_is_independent_of_frame_rate(model):
    peak_at_5_fps, peak_at_13_fps = (score_online(model, make_walk((4, 2.2), fps=fps))[0].max() for fps in (5, 13))
    assert peak_at_5_fps == pytest.approx(peak_at_13_fps, rel=0.12)


def test_scorer_uses_speed_but_no_maps_on_unknown_view(model):
    assert model.find_scene(OTHER_VIEW) is None
    assert detect_causes(model, make_walk((10, -1), x=0.95, y=0.3), view=OTHER_VIEW) == []
    assert detect_causes(model, make_walk((4, 2.5), y=0.3), view=OTHER_VIEW) == [("pace", "short")]


@given(st.lists(st.tuples(st.floats(0.2, 1), st.floats(-3, 3)), min_size=2, max_size=3))
def test_score_is_independent_of_later_frames_and_other_tracks(model, legs):
    rows = make_walk(*legs, x=0.5)
    expected_scores, _ = score_online(model, rows)
    merged_rows = merge_tracks(rows, make_walk((1, 2), track_id=2))
    merged_scores, _ = score_online(model, merged_rows)
    np.testing.assert_allclose(merged_scores[merged_rows["track"] == 1], expected_scores, atol=1e-3)
    np.testing.assert_allclose(score_online(model, rows[:3])[0], expected_scores[:3])


def test_score_frames_matches_separate_scoring_across_models(model):
    slow_crowd = make_crowd(30, seed=4)
    slow_crowd.rows["velocity"] *= 0.7
    slow_crowd.rows["box"][:, 1::2] -= 0.2
    slow_model = train_test_model(slow_crowd)
    running_model = train_test_model(make_crowd(30, runner_fraction=0.5))
    batches = {}
    OnlineScorer(running_model, running_model.scenes[0], batches).close()
    cameras = [(model, VIEW), (slow_model, VIEW), (running_model, VIEW), (slow_model, OTHER_VIEW), (model, OTHER_VIEW)]
    scorers = [OnlineScorer(camera_model, camera_model.find_scene(view), batches) for camera_model, view in cameras]
    rows = merge_tracks(make_walk((2, 1), (2, 2.4), (3, 0)), make_walk((4, -1), track_id=2, x=0.9, y=0.5, start_s=1))
    frames = [score_frames([(scorer, rows[frame]) for scorer in scorers]) for frame in group_rows_by_frame(rows)]
    assert len(batches) == 3
    for (camera_model, view), camera_frames in zip(cameras, zip(*frames, strict=True), strict=True):
        batched_scores = np.concatenate([scores.combined for scores in camera_frames])
        np.testing.assert_allclose(batched_scores, score_online(camera_model, rows, view=view)[0], atol=1e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.sampled_from(["box", "upright", "velocity", "time_s"]), st.sampled_from([-2, 0, 3, 30_000]))
def test_score_frames_isolates_invalid_measurements(model, column, value):
    valid_rows = make_walk((1.2, 2))
    invalid_rows = make_walk((1.2, 1))
    invalid_rows[column][3:] = value
    batches = {}
    valid_scorer = OnlineScorer(model, model.scenes[0], batches)
    invalid_scorer = OnlineScorer(model, model.scenes[0], batches)
    peaks = [
        score_frames([(invalid_scorer, invalid_rows[frame]), (valid_scorer, valid_rows[frame])])[1].peak
        for frame in group_rows_by_frame(valid_rows)
    ]
    np.testing.assert_allclose(peaks, score_online(model, valid_rows)[0], atol=1e-3)


def test_scorer_releases_and_clears_expired_tracks(model):
    scorer = OnlineScorer(model, model.scenes[0])
    first_scores = scorer.score_frame(make_walk((0.1, 3))).combined
    for track_id in range(2, 400):
        last_scores = scorer.score_frame(make_walk((0.1, 3), track_id=track_id, start_s=track_id)).combined
    assert len(scorer) < 15
    assert last_scores == pytest.approx(first_scores)
