"""A model of 80 people on a one-way path."""

import pytest

from testing.walks import make_crowd, train_test_model


@pytest.fixture(scope="session")
def model():
    return train_test_model(make_crowd(80))
