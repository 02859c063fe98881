"""Retained MQTT messages follow `retention`, on a real broker."""

import threading
from contextlib import closing

import pytest

from monitor.alerts.alert import AlertEvent
from monitor.delivery.dispatcher import Dispatcher
from monitor.delivery.mqtt import MqttSender, MqttStateSource
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.arming_store import ArmingStore
from monitor.storage.mqtt_records import MqttRecordStore
from testing.databases import make_alert
from testing.marks import requires_programs
from testing.polling import wait_until
from testing.receivers import make_mqtt_receiver, start_mqtt_broker, subscribe_to_all_topics
from testing.servers import find_free_port

pytestmark = requires_programs("mosquitto")

SNAPSHOT_UTC = 1_000_000
GATE_SNAPSHOT_TOPIC = "slda-monitor/gate/snapshot"
YARD_SNAPSHOT_TOPIC = "slda-monitor/yard/snapshot"
SNAPSHOT_TOPICS = {GATE_SNAPSHOT_TOPIC, YARD_SNAPSHOT_TOPIC}


@pytest.fixture
def port(tmp_path):
    """The port of a running broker."""
    port = find_free_port()
    with start_mqtt_broker(tmp_path, port):
        yield port


@pytest.fixture
def create_state_source(tmp_path, media_store, port):
    """A function that returns the state of a newly started daemon with the given cameras."""

    def create_state_source(*cameras):
        database = open_alerts_database(tmp_path)
        state_source = MqttStateSource(
            ArmingStore(database), MqttRecordStore(database), media_store, lambda: dict.fromkeys(cameras, "watching")
        )
        state_source.retention_policy.namespaces = {f"127.0.0.1:{port}/slda-monitor"}
        return state_source

    return create_state_source


@pytest.fixture
def retained_snapshots(create_state_source, media_store, port):
    """Makes the broker retain a snapshot of `gate` and a newer one of `yard`."""
    with closing(MqttSender(make_mqtt_receiver(port), create_state_source("gate", "yard"))) as sender:
        sender.poll_receiver()
        for camera, start_utc in (("gate", SNAPSHOT_UTC), ("yard", SNAPSHOT_UTC + 10)):
            alert = make_alert(start_utc, source=camera)
            media_store.save_file(alert.id, "jpg", b"image")
            sender.send_event(AlertEvent(1, "snapshot", alert))


@pytest.fixture
def run_retention(create_state_source, alert_store, outbox, port):
    """A function that applies retention as a newly started daemon does."""

    def run_retention(cutoff_utc, cameras, future_cutoff_utc=None):
        state_source = create_state_source(*cameras)
        with closing(MqttSender(make_mqtt_receiver(port), state_source)) as sender:
            Dispatcher(alert_store, outbox, state_source).apply_retention(cutoff_utc, cameras, future_cutoff_utc)
            sender.poll_receiver()

    return run_retention


def get_retained_topics(port):
    with subscribe_to_all_topics(port) as (client, payloads):
        client.publish("marker", b"end")
        wait_until(lambda: "marker" in payloads)
        return {topic for topic, payload in payloads.items() if payload} - {"marker"}


def test_mqtt_sender_clears_only_expired_snapshot(retained_snapshots, run_retention, port):
    run_retention(SNAPSHOT_UTC + 5, ["gate", "yard"])
    assert get_retained_topics(port) & SNAPSHOT_TOPICS == {YARD_SNAPSHOT_TOPIC}


def test_mqtt_sender_clears_only_future_snapshot(retained_snapshots, run_retention, port):
    run_retention(0, ["gate", "yard"], future_cutoff_utc=SNAPSHOT_UTC + 5)
    assert get_retained_topics(port) & SNAPSHOT_TOPICS == {GATE_SNAPSHOT_TOPIC}


def test_mqtt_sender_clears_camera_removed_during_restart(retained_snapshots, run_retention, port):
    expected_topics = {topic for topic in get_retained_topics(port) if "yard" not in topic}
    run_retention(0, ["gate"])
    assert get_retained_topics(port) == expected_topics
    assert GATE_SNAPSHOT_TOPIC in expected_topics


def test_mqtt_sender_clears_nothing_before_cameras_are_loaded(retained_snapshots, create_state_source, port):
    expected_topics = get_retained_topics(port)
    with closing(MqttSender(make_mqtt_receiver(port), create_state_source())) as sender:
        sender.poll_receiver()
    assert get_retained_topics(port) == expected_topics


def test_mqtt_sender_clears_snapshots_of_earlier_release(alert_store, run_retention, port):
    alert_store.record_event("started", make_alert(source="yard"))
    with subscribe_to_all_topics(port) as (client, _):
        for topic in SNAPSHOT_TOPICS:
            client.publish(topic, b"image", qos=1, retain=True).wait_for_publish(10)
    run_retention(SNAPSHOT_UTC, ["gate"])
    assert not get_retained_topics(port) & SNAPSHOT_TOPICS


def test_dispatcher_clears_snapshots_of_removed_receiver(retained_snapshots, dispatcher, outbox, port):
    dispatcher.configure_receivers({"removed": make_mqtt_receiver(port)})
    dispatcher.publish_event("started", make_alert())
    wait_until(lambda: outbox.count_pending_events("removed") == 0)
    (worker,) = [thread for thread in threading.enumerate() if thread.name == "removed"]
    dispatcher.configure_receivers({})
    worker.join(30)
    assert not get_retained_topics(port) & SNAPSHOT_TOPICS
