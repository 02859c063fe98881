"""Fixtures for the storage tests."""

from contextlib import closing

import pytest

from monitor.storage.alert_database import open_alerts_database
from testing.databases import copy_version_1_alerts_database


@pytest.fixture
def database(tmp_path):
    """A connection to a new `alerts.db`."""
    with closing(open_alerts_database(tmp_path)) as database:
        yield database


@pytest.fixture
def version_1_path(tmp_path):
    """The path of an `alerts.db` that release 0.1.0 wrote."""
    return copy_version_1_alerts_database(tmp_path)
