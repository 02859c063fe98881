"""Fixtures for the delivery tests."""

from contextlib import closing

import pytest

from monitor.delivery import worker
from monitor.delivery.dispatcher import Dispatcher
from monitor.delivery.mqtt import MqttStateSource
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.alert_store import AlertStore
from monitor.storage.arming_store import ArmingStore
from monitor.storage.media_store import MediaStore
from monitor.storage.mqtt_records import MqttRecordStore
from monitor.storage.outbox import Outbox
from testing.databases import CAMERA_NAME


@pytest.fixture
def database(tmp_path):
    return open_alerts_database(tmp_path)


@pytest.fixture
def alert_store(database):
    return AlertStore(database)


@pytest.fixture
def outbox(database, alert_store):
    return Outbox(database, alert_store)


@pytest.fixture
def media_store(tmp_path):
    media_store = MediaStore(tmp_path)
    media_store.prune_files(0, 1e6)
    return media_store


@pytest.fixture
def dispatcher(database, alert_store, outbox, media_store, monkeypatch):
    """A dispatcher for one camera, with short retry delays."""
    monkeypatch.setattr(worker, "INITIAL_RETRY_DELAY_S", 0.01)
    monkeypatch.setattr(worker, "MAX_RETRY_DELAY_S", 0.05)
    state_source = MqttStateSource(
        ArmingStore(database), MqttRecordStore(database), media_store, lambda: {CAMERA_NAME: "watching"}
    )
    with closing(Dispatcher(alert_store, outbox, state_source)) as dispatcher:
        yield dispatcher
