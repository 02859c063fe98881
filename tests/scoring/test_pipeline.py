"""The grouping of given scores into alerts and near misses, and the threshold correction."""

import math

import numpy as np
import pytest

from monitor.scoring.explanations import Explanation
from monitor.scoring.pipeline import EpisodePipeline
from monitor.scoring.suppression import SuppressionRuleSet, build_suppression_rule
from testing.scripted_scores import THRESHOLD, Interval, replay_intervals
from testing.walks import VIEW, make_walk


@pytest.fixture
def pipeline(model):
    return EpisodePipeline(model, VIEW, THRESHOLD)


def make_runner(track_id, start_s=0.0, x=0.05, y=0.7):
    return make_walk((4, 2.5), track_id=track_id, start_s=start_s, x=x, y=y)


def make_stander(track_id, x=0.5, duration_s=20):
    return make_walk((duration_s, 0), track_id=track_id, x=x)


def describe_episodes(episodes):
    return [(episode.track_ids, episode.explanation.cause, episode.score) for episode in episodes]


@pytest.mark.parametrize("cause", ["place", "way", "route", "loitering", "posture"])
def test_other_cause_starts_own_episode(pipeline, cause):
    tracks = [make_runner(1), make_runner(2, 0.5), make_runner(3, 1), make_walk((6, 1), track_id=4, x=0.3)]
    intervals = [Interval(track_id, track_id, 4, "pace", 12) for track_id in (1, 2, 3)]
    alerts, _ = replay_intervals(pipeline, tracks, [*intervals, Interval(4, 3.5, 5, cause, 30)])
    assert describe_episodes(alerts) == [((1, 2, 3), "pace", 12), ((4,), cause, 30)]


@pytest.mark.parametrize("cause", ["pace", "place", "loitering", "posture"])
@pytest.mark.parametrize(("x", "expected"), [(0.15, [(1, 2)]), (0.95, [(1,), (2,)])])
def test_same_cause_joins_only_at_same_location(pipeline, cause, x, expected):
    intervals = [Interval(1, 1, 8, cause, 12), Interval(2, 2, 8, cause, 12)]
    alerts, _ = replay_intervals(pipeline, [make_stander(1, 0.05), make_stander(2, x)], intervals)
    assert [alert.track_ids for alert in alerts] == expected


def test_joining_track_changes_neither_score_nor_explanation(pipeline):
    intervals = [Interval(1, 1, 2, "limbs", 11), Interval(1, 2, 3, "pace", 15), Interval(2, 2, 4, "pace", 40)]
    (alert,), _ = replay_intervals(pipeline, [make_runner(1), make_runner(2, 0.5)], intervals)
    assert (alert.track_id, alert.track_ids, alert.score) == (1, (1, 2), 15)
    assert alert.explanation == Explanation("short", "pace", "pace of track 1")


def test_fleeing_crowd_is_one_episode_whose_members_keep_their_causes(pipeline):
    tracks = [make_runner(1), make_runner(2), make_runner(3), make_runner(4, x=0.6, y=0.2), make_runner(5, x=0.6)]
    causes = {1: "pace", 2: "limbs", 3: "pace", 4: "place", 5: "route"}
    intervals = [Interval(track_id, track_id / 4, 4, cause, 12) for track_id, cause in causes.items()]
    replay_intervals(pipeline, tracks, intervals, close=False)
    assert {track_id: pipeline.get_membership(track_id).cause for track_id in causes} == causes
    assert [alert.track_ids for alert in pipeline.close()] == [(1, 2, 3, 4, 5)]
    assert pipeline.get_membership(1) is None


@pytest.mark.parametrize(
    ("causes", "expected"),
    [
        (["route", "place", "limbs", "pace", "way"], [("way", 15)]),
        (["pace", "route", "loitering"], [("pace", 11)]),
        (["posture", "limbs", "loitering"], [("posture", 11)]),
        (["loitering", "limbs", "pacing"], [("pacing", 13)]),
        (["loitering", "pace"], [("loitering", 11), ("pace", 12)]),
        (["pace", "posture"], [("pace", 11), ("posture", 12)]),
    ],
)
def test_one_track_starts_second_episode_only_for_new_event(pipeline, causes, expected):
    intervals = [Interval(1, index + 1, index + 2, cause, 11 + index) for index, cause in enumerate(causes)]
    alerts, _ = replay_intervals(pipeline, [make_stander(1)], intervals)
    assert [(alert.explanation.cause, alert.score) for alert in alerts] == expected


@pytest.mark.parametrize(
    ("cause", "score", "expected"),
    [("pace", 12, []), ("loitering", 12, []), ("pace", 16, [True]), ("posture", 10.5, [False]), ("posture", 9, [])],
)
def test_threshold_correction_exempts_falls(pipeline, cause, score, expected):
    pipeline.set_threshold_correction(5)
    alerts, _ = replay_intervals(pipeline, [make_stander(1)], [Interval(1, 1, 3, cause, score)])
    assert [alert.is_rationed for alert in alerts] == expected


def test_threshold_correction_reports_window_above_corrected_threshold(pipeline):
    pipeline.set_threshold_correction(5)
    intervals = [Interval(1, 1, 3, "limbs", 12), Interval(1, 1, 3, "loitering", 16)]
    alerts, _ = replay_intervals(pipeline, [make_stander(1)], intervals)
    assert describe_episodes(alerts) == [((1,), "loitering", 16)]


@pytest.mark.parametrize("correction", [-1, math.nan])
def test_set_threshold_correction_rejects_invalid_value(pipeline, correction):
    with pytest.raises(ValueError, match="at least 0"):
        pipeline.set_threshold_correction(correction)


def test_near_misses_are_off_by_default(pipeline):
    assert replay_intervals(pipeline, [make_stander(1)], [Interval(1, 1, 3, "pace", 9.9)]) == ([], [])


def test_near_miss_is_highest_episode_of_track_and_ends_after_track_has_left(pipeline):
    pipeline.set_near_miss_floor(5)
    pipeline.set_threshold_correction(3)
    intervals = [Interval(1, 1, 2, "way", 6), Interval(1, 8, 9, "pace", 12), Interval(1, 15, 16, "place", 7)]
    tracks = [make_stander(1), make_stander(2, duration_s=31)]
    alerts, (withdrawn, near_miss) = replay_intervals(pipeline, tracks, intervals, close=False)
    assert (alerts, withdrawn.disposition, near_miss.disposition) == ([], "withdrawn", "near_miss")
    assert describe_episodes([near_miss]) == [((1,), "pace", 12)]
    assert (near_miss.start_s, near_miss.end_s) == pytest.approx((8, 8.9))


@pytest.mark.parametrize(("near_miss_s", "alert_s", "expected"), [(1, 15, ["withdrawn"]), (15, 1, [])])
def test_alerting_track_is_no_near_miss(pipeline, near_miss_s, alert_s, expected):
    pipeline.set_near_miss_floor(5)
    intervals = [Interval(1, near_miss_s, near_miss_s + 1, "way", 8), Interval(1, alert_s, alert_s + 1, "pace", 12)]
    alerts, unreported = replay_intervals(pipeline, [make_stander(1)], intervals)
    assert len(alerts) == 1
    assert [episode.disposition for episode in unreported] == expected


def test_raised_floor_withdraws_near_miss(pipeline):
    pipeline.set_near_miss_floor(5)
    intervals = [Interval(1, 1, 2, "way", 6), Interval(2, 1, 2, "pace", 8)]
    replay_intervals(pipeline, [make_stander(1), make_stander(2)], intervals, close=False)
    pipeline.set_near_miss_floor(7)
    pipeline.close()
    dispositions = {episode.track_id: episode.disposition for episode in pipeline.pop_unreported_episodes()}
    assert dispositions == {1: "withdrawn", 2: "near_miss"}


def test_group_is_one_near_miss(pipeline):
    pipeline.set_near_miss_floor(5)
    intervals = [Interval(track_id, 1, 3, "pace", score) for track_id, score in {1: 6, 2: 8, 3: 7}.items()]
    _, unreported = replay_intervals(pipeline, [make_runner(track_id) for track_id in (1, 2, 3)], intervals)
    assert [episode.track_id for episode in unreported if episode.disposition == "near_miss"] == [2]


@pytest.mark.parametrize(("cause", "expected"), [("limbs", "withdrawn"), ("way", "near_miss")])
def test_rule_withdraws_near_miss_with_its_cause(pipeline, cause, expected):
    rows = make_runner(1)
    rule = build_suppression_rule("pace", VIEW, rows, np.full(len(rows), 2.5), rows["time_s"] < 0.5)
    pipeline.set_feedback(SuppressionRuleSet([rule], VIEW), ())
    pipeline.set_near_miss_floor(5)
    _, (episode,) = replay_intervals(pipeline, [rows], [Interval(1, 3.5, 4, cause, 8)])
    assert episode.disposition == expected


def test_runner_off_path_does_not_join_earlier_runner_on_path(pipeline):
    tracks = [make_runner(1), make_runner(2, 3, x=0.3, y=0.5), make_runner(3, 3, x=0.3)]
    intervals = [Interval(1, 0, 4, "pace", 12), Interval(2, 3, 7, "pace", 20), Interval(3, 3, 7, "pace", 12)]
    alerts, _ = replay_intervals(pipeline, tracks, intervals)
    assert describe_episodes(alerts) == [((1, 3), "pace", 12), ((2,), "pace", 20)]


@pytest.mark.parametrize(("crowd_score", "expected"), [(8, [(1, 2)]), (0, [(1,), (2,)])])
def test_distant_runners_are_one_episode_if_crowd_is_near_threshold(pipeline, crowd_score, expected):
    tracks = [make_runner(1), make_runner(2, x=0.9), make_runner(3, x=0.3), make_runner(4, x=0.5)]
    intervals = [Interval(track_id, 0, 4, "pace", crowd_score) for track_id in (3, 4)]
    intervals += [Interval(1, 0, 0.5, "pace", 11), Interval(2, 1, 1.5, "pace", 11)]
    alerts, _ = replay_intervals(pipeline, tracks, intervals)
    assert [alert.track_ids for alert in alerts] == expected
