"""Model loading and fit scheduling under read errors, other format versions and wrong clocks."""

import errno
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from monitor.common.clock import DAY_S
from monitor.learning.learner import Learner
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.track_buffer import BufferedTrack
from monitor.measurements.view import View
from monitor.model.serialization import FORMAT_VERSION
from monitor.storage.training_store import HISTORY_DAYS
from testing.simulation import CAMERA_NAME, MONDAY_UNIX_TIME_S
from testing.walks import VIEW


def test_learner_retries_read_error_and_delays_fit(tmp_path, training_store, saved_model_path, small_model):
    with patch.object(Path, "open", side_effect=OSError(errno.EMFILE, "Too many open files")):
        learner = Learner(training_store, tmp_path, CAMERA_NAME, "motion")
        learner.reload_model()
        assert "Too many open files" in learner.error_message
        assert not learner.try_start_fit(MONDAY_UNIX_TIME_S)
    learner.reload_model()
    assert learner.model.id == small_model.id
    assert learner.error_message is None
    assert list(saved_model_path.parent.iterdir()) == [saved_model_path]


def test_learner_keeps_model_of_newer_version(tmp_path, training_store, saved_model_path):
    saved_model_path.write_bytes(
        saved_model_path.read_bytes().replace(f"model {FORMAT_VERSION} ".encode(), b"model 9 ", 1)
    )
    learner = Learner(training_store, tmp_path, CAMERA_NAME, "motion")
    learner.reload_model()
    assert "newer" in learner.error_message
    assert not learner.try_start_fit(MONDAY_UNIX_TIME_S)
    assert saved_model_path.exists()


def test_learner_waits_for_partially_copied_model(tmp_path, training_store, saved_model_path, small_model):
    model_bytes = saved_model_path.read_bytes()
    saved_model_path.write_bytes(model_bytes[:100])
    learner = Learner(training_store, tmp_path, CAMERA_NAME, "motion")
    assert not learner.try_start_fit(MONDAY_UNIX_TIME_S)
    saved_model_path.write_bytes(model_bytes)
    learner.reload_model()
    assert learner.model.id == small_model.id


def test_future_dated_rows_delete_nothing_and_do_not_block_fit(tmp_path, training_store, record_hour, saved_model_path):
    future_unix_time_s = MONDAY_UNIX_TIME_S + 365 * DAY_S
    record_hour(future_unix_time_s)
    state = training_store.load_state()
    state.fitted_utc = future_unix_time_s
    state.fitted_person_count = 201
    training_store.save_state(state)

    training_store.prune_history(MONDAY_UNIX_TIME_S - HISTORY_DAYS * DAY_S, MONDAY_UNIX_TIME_S)
    assert training_store.get_totals().person_count == 201
    assert len(training_store.load_hourly_counts()) == 2
    assert Learner(training_store, tmp_path, CAMERA_NAME, "motion").try_start_fit(MONDAY_UNIX_TIME_S + DAY_S)
    new_view = View(np.roll(VIEW.thumbnail, 9, axis=1), VIEW.aspect_ratio)
    new_view_id = training_store.register_view(new_view, MONDAY_UNIX_TIME_S + DAY_S)
    assert next(iter(training_store.load_views())) == new_view_id


@pytest.mark.parametrize(("person_count", "expected_track_count"), [(50, 50), (150, 151)])
def test_learner_trains_on_unscored_stay_only_among_many_people(
    tmp_path, training_store, record_hour, person_count, expected_track_count
):
    learner = Learner(training_store, tmp_path, CAMERA_NAME, "motion")
    record_hour(MONDAY_UNIX_TIME_S, person_count)
    long_stay = BufferedTrack(0, 150, bytearray(np.zeros(10, MEASUREMENT_DTYPE).tobytes()), 10)
    learner.add_tracks(MONDAY_UNIX_TIME_S, training_store.register_view(VIEW, MONDAY_UNIX_TIME_S), 150, [long_stay])
    (measurement_set,) = training_store.load_measurement_sets()
    assert len(np.unique(measurement_set.rows["track"])) == expected_track_count
