"""Fixtures for the tests of online learning."""

import numpy as np
import pytest

from monitor.common.clock import HOUR_S
from monitor.learning.model_paths import get_model_path
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.track_buffer import BufferedTrack
from monitor.model.serialization import save_model
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import LearningState, TrainingStore
from testing.simulation import CAMERA_NAME, MONDAY_UNIX_TIME_S
from testing.walks import VIEW, make_crowd, train_test_model


@pytest.fixture(scope="session")
def small_model():
    return train_test_model(make_crowd(20))


@pytest.fixture
def training_store(tmp_path):
    return TrainingStore(open_training_database(tmp_path), CAMERA_NAME)


@pytest.fixture
def record_hour(training_store):
    """Return a function that stores one observed hour with `person_count` tracks."""

    def store_tracks(unix_time_s, person_count=1):
        track = BufferedTrack(0, 2, bytearray(np.zeros(10, MEASUREMENT_DTYPE).tobytes()), 10)
        view_id = training_store.register_view(VIEW, unix_time_s)
        training_store.add_hourly_count(unix_time_s, HOUR_S, person_count)
        training_store.add_tracks(unix_time_s, view_id, HOUR_S, [track] * person_count)

    return store_tracks


@pytest.fixture
def saved_model_path(tmp_path, training_store, record_hour, small_model):
    """Return the model file of a camera for which a fit is due."""
    training_store.save_state(LearningState("motion", codewords=small_model.codewords))
    record_hour(MONDAY_UNIX_TIME_S, person_count=200)
    model_path = get_model_path(tmp_path, CAMERA_NAME)
    model_path.parent.mkdir()
    save_model(small_model, model_path)
    return model_path
