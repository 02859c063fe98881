"""The effect of suppression rules on words."""

import numpy as np
import pytest

from monitor.features.quantization import Channel, quantize_measurements
from monitor.scoring.suppression import SuppressionRuleSet, build_suppression_rule
from testing.people import make_gradual_faller, make_rider
from testing.walks import VIEW, make_walk


def build_rule_set(cause, rows, word_batch):
    rule = build_suppression_rule(cause, VIEW, rows, word_batch.relative_speed, np.ones(len(rows), bool))
    return SuppressionRuleSet([rule], VIEW)


@pytest.mark.parametrize("cause", ["pace", "limbs", "place", "way", "posture"])
def test_compute_effect_keeps_all_words_of_lying_person(model, cause):
    rows = make_gradual_faller()[20:]
    rows["limb_word"] = 0
    word_batch = quantize_measurements(rows, model.speed_model, model.find_scene(VIEW))
    effect = build_rule_set(cause, rows, word_batch).compute_effect(rows, word_batch, 14)
    assert not effect.channel_mask.any()


def test_compute_effect_masks_channels_of_cause_without_modifying_words(model):
    rows = make_rider()
    word_batch = quantize_measurements(rows, model.speed_model, model.find_scene(VIEW))
    original_words = word_batch.words.copy()
    effect = build_rule_set("pace", rows, word_batch).compute_effect(rows, word_batch, 14)
    masked_channels = set(np.flatnonzero(effect.channel_mask.any(axis=0)))
    assert masked_channels == {Channel.RELATIVE_SPEED, Channel.SPEED, Channel.MOTION_WORD, Channel.SIZE, Channel.SHAPE}
    np.testing.assert_array_equal(word_batch.words, original_words)


def compute_effect(model, cause, rule_rows, rows):
    rule_words, word_batch = (
        quantize_measurements(table, model.speed_model, model.find_scene(VIEW)) for table in (rule_rows, rows)
    )
    return build_rule_set(cause, rule_rows, rule_words).compute_effect(rows, word_batch, 14)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [(make_walk((4, 1)), True), (make_walk((4, -1), x=0.35), False), (make_walk((4, 1), y=0.3), False)],
)
def test_route_rule_drops_route_words_of_same_path_and_heading(model, rows, expected):
    effect = compute_effect(model, "route", make_walk((4, 1)), rows)
    assert set(effect.route_mask.tolist()) == {expected}
    assert not effect.channel_mask.any()


@pytest.mark.parametrize(("rule_y", "expected"), [(0.66, False), (0.56, True)])
def test_pace_rule_applies_off_path_only_where_it_was_made(model, rule_y, expected):
    effect = compute_effect(model, "pace", make_rider(y=rule_y), make_rider(y=0.56))
    assert effect.channel_mask.any() == expected
