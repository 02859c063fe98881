"""Unsupervised training."""

import numpy as np
import pytest

from monitor.common.clock import DAY_S
from monitor.common.errors import UserError
from monitor.measurements.codebook import Codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.tables import MeasurementSet
from monitor.training.trainer import train_model
from testing.walks import VIEW, detect_causes, make_crowd, make_walk, merge_tracks, train_test_model


@pytest.mark.parametrize(("runner_count", "expected_alert_count"), [(1, 1), (6, 0)])
def test_train_model_accepts_running_only_if_training_repeats_it(runner_count, expected_alert_count):
    runners = [make_walk((4, 2.8), track_id=80 + index, start_s=480 + 6 * index) for index in range(runner_count)]
    model = train_test_model(MeasurementSet(merge_tracks(make_crowd(80).rows, *runners), 520, VIEW))
    assert len(detect_causes(model, make_walk((4, 2.8)))) == expected_alert_count


def test_train_model_makes_frequent_running_regular():
    model = train_test_model(make_crowd(80, runner_fraction=0.4))
    assert "running right" in model.behaviour.topics
    assert detect_causes(model, make_walk((4, 2.5))) == []


def test_train_model_on_one_track_detects_sprint_and_accepts_other_walks():
    model = train_test_model(MeasurementSet(make_walk((11, 1)), 15, VIEW))
    assert model.person_count == 1
    assert round(model.min_measurable_rate_per_day) == 5760
    assert len(detect_causes(model, make_walk((3, 3)))) == 1
    assert detect_causes(model, make_walk((9, -1.2), x=0.9, y=0.3)) == []


def test_train_model_rejects_video_without_people():
    with pytest.raises(UserError, match="No people were detected in 60 s"):
        train_test_model(MeasurementSet(make_walk((1, 1))[:0], 60, VIEW))


def test_higher_false_alert_rate_reports_more_without_retraining(model):
    rows = make_walk((6, 1.35))
    assert [len(detect_causes(model, rows, false_alerts_per_day=rate)) for rate in (1, 5000)] == [0, 1]


def test_train_model_accepts_unseen_standing_motion_word():
    training_rows = make_crowd(60).rows
    training_rows["limb_word"] = np.arange(len(training_rows)) % 8
    codebook = Codebook(np.zeros((48, DESCRIPTOR_SIZE)))
    model = train_model([MeasurementSet(training_rows, 3 * DAY_S, VIEW)], codebook, "motion")
    rows = make_walk((3, 1), (10, 0))
    rows["limb_word"] = np.where(rows["time_s"] < 3, 0, 40)
    assert detect_causes(model, rows) == []
