"""The effect of behaviour labels on a source's episodes."""

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.batch.example_extraction import update_model_labels
from monitor.common.errors import UserError
from monitor.scoring.pipeline import EpisodePipeline
from testing.labelling import add_labels, detect_causes_and_labels, detect_episodes
from testing.people import (
    add_noise,
    make_croucher,
    make_faller,
    make_gradual_faller,
    make_loiterer,
    make_rider,
    resize_boxes,
)
from testing.scripted_scores import THRESHOLD, Interval, replay_intervals
from testing.walks import VIEW, make_crowd, make_walk


def detect_causes(model, rows):
    return [cause for cause, _ in detect_causes_and_labels(model, rows)]


@pytest.fixture(scope="module")
def suppressing_model(model):
    return add_labels(
        model,
        "never",
        cyclist=make_rider,
        crouching=make_croucher,
        waiting=make_loiterer,
        strolling=lambda seed: add_noise(make_walk((6, 0.5)), seed),
    )


def test_labeller_labels_only_matching_episodes(model):
    labelled_model = add_labels(model, cyclist=make_rider, fall=make_faller)
    assert detect_causes_and_labels(labelled_model, make_rider()) == [("pace", "cyclist")]
    assert detect_causes_and_labels(labelled_model, make_faller()) == [("posture", "fall")]
    for rows in (make_walk((6, -1), x=0.9), make_walk((6, 1), y=0.3), make_loiterer(), make_rider(relative_speed=6)):
        assert [episode.label_name for episode in detect_episodes(labelled_model, rows)] == [None]


def test_label_with_two_examples_matches_nothing(model):
    labelled_model = add_labels(model, "never", example_count=2, cyclist=make_rider)
    assert detect_causes_and_labels(labelled_model, make_rider()) == [("pace", None)]


def test_nearer_example_of_incomplete_label_prevents_match(model):
    labelled_model = add_labels(model, cyclist=make_rider)
    assert detect_causes_and_labels(labelled_model, make_rider(1, relative_speed=2.2)) == [("pace", "cyclist")]
    labelled_model = add_labels(labelled_model, example_count=1, skater=lambda seed: make_rider(seed, 2.2))
    assert detect_causes_and_labels(labelled_model, make_rider(1, relative_speed=2.2)) == [("pace", None)]
    assert detect_causes_and_labels(labelled_model, make_rider(2)) == [("pace", "cyclist")]


def test_always_policy_triggers_one_episode_for_matching_tracks_only(model):
    labelled_model = add_labels(model, "always", crouching=make_croucher, fall=make_faller)
    assert detect_episodes(model, make_croucher()) == []
    (episode,) = detect_episodes(labelled_model, make_croucher(), make_croucher(track_id=2, x=0.5))
    assert (episode.explanation.cause, episode.label_name, episode.track_ids) == ("name", "crouching", (1, 2))
    assert 2 <= episode.start_s <= 4
    assert episode.end_s >= 5
    assert detect_causes_and_labels(labelled_model, make_faller()) == [("posture", "fall")]
    crowd_rows = add_noise(make_crowd(8, seed=5).rows, 0)
    standing_rows = add_noise(make_walk((1, 1), (9, 0), track_id=99), 0)
    assert detect_episodes(labelled_model, crowd_rows, standing_rows) == []


def test_never_policy_suppresses_matching_tracks_only(model):
    labelled_model = add_labels(model, "never", cyclist=make_rider, crouching=make_croucher, waiting=make_loiterer)
    assert detect_episodes(labelled_model, make_rider()) == []
    assert detect_episodes(labelled_model, make_loiterer()) == []
    assert detect_causes_and_labels(labelled_model, make_rider(relative_speed=4)) == [("pace", None)]
    assert len(detect_episodes(labelled_model, make_rider(y=0.3))) == 1
    assert len(detect_episodes(labelled_model, make_rider(relative_speed=-2.6, x=0.9))) == 1
    episodes = detect_episodes(labelled_model, make_rider(), make_rider(relative_speed=4, track_id=2, start_s=1))
    assert [episode.track_id for episode in episodes] == [2]
    assert detect_causes(labelled_model, make_loiterer(dwell_time_s=150)) == ["loitering"]


@pytest.mark.parametrize("relative_speed", [0, 1, 2.6])
@pytest.mark.parametrize(("height_ratio", "width_ratio"), [(0.27, 3), (0.4, 1.5)])
def test_other_labels_do_not_suppress_fall(model, suppressing_model, relative_speed, height_ratio, width_ratio):
    rows = add_noise(resize_boxes(make_walk((2, relative_speed), (4, 0)), 20, height_ratio, width_ratio), 0)
    (expected,) = (episode for episode in detect_episodes(model, rows) if episode.explanation.cause == "posture")
    episode = detect_episodes(suppressing_model, rows)[-1]
    assert (episode.explanation.cause, episode.label_name) == ("posture", None)
    assert episode.start_s <= expected.start_s + 0.5


def test_label_with_minority_of_fall_examples_does_not_suppress_fall(model):
    def make_cyclist(seed):
        return make_faller(seed, 2.6) if seed < 3 else make_rider(seed)

    labelled_model = add_labels(model, "never", example_count=5, cyclist=make_cyclist)
    assert "posture" in detect_causes(labelled_model, make_faller(relative_speed=2.6))


@pytest.mark.parametrize(("policy", "expected"), [("never", [("posture", "resting")]), ("never_including_falls", [])])
def test_pipeline_silences_labelled_fall_only_with_confirmation(model, policy, expected):
    labelled_model = add_labels(model, policy, resting=make_gradual_faller, cyclist=make_rider)
    assert detect_causes_and_labels(labelled_model, make_gradual_faller()) == expected
    assert detect_episodes(labelled_model, make_rider()) == []


def test_pipeline_limits_fall_confirmation_to_its_label(model):
    labelled_model = add_labels(model, "never", resting=make_gradual_faller)
    labelled_model = add_labels(labelled_model, "never_including_falls", cyclist=make_rider)
    assert detect_causes_and_labels(labelled_model, make_gradual_faller()) == [("posture", "resting")]


def test_dwell_label_does_not_trigger_on_short_stop(model):
    labelled_model = add_labels(model, "always", waiting=make_loiterer)
    assert detect_episodes(labelled_model, make_loiterer(dwell_time_s=10)) == []
    assert detect_causes_and_labels(labelled_model, make_loiterer()) == [("loitering", "waiting")]


def test_examples_match_under_another_codebook(model):
    rows = make_rider()
    rows["limb_word"] = 0
    labelled_model = replace(add_labels(model, cyclist=make_rider), codewords=np.ones_like(model.codewords))
    assert detect_causes_and_labels(labelled_model, rows) == [("pace", "cyclist")]


def test_update_model_labels_keeps_policy_and_rejects_too_few_examples(model):
    labelled_model = add_labels(model, "always", fall=make_faller)
    (new_label,) = add_labels(model, Fall=make_faller).labels
    updated_model = update_model_labels(labelled_model, [new_label], {})
    assert [(label.name, label.policy) for label in updated_model.labels] == [("Fall", "always")]
    assert update_model_labels(labelled_model, [], {"fall": None}).labels == ()
    incomplete_label = replace(new_label, examples=new_label.examples[:1])
    with pytest.raises(UserError, match=r"1 of the 3 .* Label 2 more"):
        update_model_labels(labelled_model, [incomplete_label, replace(new_label, name="other")], {})


def replay_with_label(model, policy, rows, interval, correction=0, **track_factories):
    pipeline = EpisodePipeline(add_labels(model, policy, **track_factories), VIEW, THRESHOLD)
    pipeline.set_threshold_correction(correction)
    pipeline.set_near_miss_floor(5)
    return replay_intervals(pipeline, [rows], [interval])


def test_never_policy_silences_track_that_exceeds_threshold_before_it_matches(model):
    rows = add_noise(make_walk((1, 1), (3, 2.6)), 0)
    alerts, (episode,) = replay_with_label(model, "never", rows, Interval(1, 0.5, 4, "pace", 99), cyclist=make_rider)
    assert alerts == []
    assert (episode.disposition, episode.label_name, episode.start_s) == ("silenced", "cyclist", 0.5)


@pytest.mark.parametrize("duration_s", [1.5, 6])
def test_held_track_without_match_alerts_with_original_times(model, duration_s):
    rows = make_walk((duration_s, 1))
    (alert,), unreported = replay_with_label(model, "never", rows, Interval(1, 1, 1.25, "way", 12), cyclist=make_rider)
    assert (alert.start_s, alert.end_s, alert.label_name, unreported) == (1, 1.2, None, [])


def test_fall_is_not_held(model):
    pipeline = EpisodePipeline(add_labels(model, "never", cyclist=make_rider), VIEW, THRESHOLD)
    replay_intervals(pipeline, [make_walk((1.1, 0))], [Interval(1, 1, 2, "posture", 12)], close=False)
    assert pipeline.get_membership(1).cause == "posture"


def test_track_that_exceeds_never_label_alerts_without_its_name(model):
    interval = Interval(1, 30, 40, "loitering", 1000)
    (alert,), _ = replay_with_label(model, "never", make_loiterer(), interval, waiting=make_loiterer)
    assert alert.label_name is None


def test_track_with_never_label_is_no_near_miss(model):
    assert replay_with_label(model, "never", make_rider(), Interval(1, 2, 4, "pace", 8), cyclist=make_rider) == ([], [])


@pytest.mark.parametrize(("policy", "expected"), [("always", [("waiting", False)]), ("usual", [])])
def test_threshold_correction_exempts_always_label(model, policy, expected):
    interval = Interval(1, 30, 40, "loitering", 12)
    alerts, _ = replay_with_label(model, policy, make_loiterer(), interval, correction=5, waiting=make_loiterer)
    assert [(alert.label_name, alert.is_rationed) for alert in alerts] == expected
