"""Delivery to a real MQTT broker."""

import json
import os
from contextlib import ExitStack, closing

from msgspec.structs import replace

from monitor.alerts.alert import AlertEvent
from monitor.delivery.dispatcher import create_sender
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.arming_store import ArmingStore
from monitor.transport.sockets import raise_open_file_limit
from testing.databases import CAMERA_NAME, make_alert, make_ended_alert
from testing.marks import requires_programs
from testing.polling import wait_until
from testing.receivers import make_mqtt_receiver, start_mqtt_broker, subscribe_to_all_topics
from testing.servers import find_free_port

pytestmark = requires_programs("mosquitto")

STATUS_TOPIC = "slda-monitor/status"


def get_delivery_status(dispatcher):
    (status,) = dispatcher.get_delivery_statuses()
    return status


def test_mqtt_sender_supports_home_assistant_discovery_state_and_arming(tmp_path, dispatcher, media_store):
    port = find_free_port()
    dispatcher.configure_receivers({"home": make_mqtt_receiver(port)})
    with start_mqtt_broker(tmp_path, port) as broker:
        with subscribe_to_all_topics(port) as (client, payloads):
            wait_until(lambda: payloads.get(STATUS_TOPIC) == b"online" and len(payloads) == 8)
            entities = {
                topic.split("/")[1]: json.loads(payloads[topic]) for topic in payloads if topic.endswith("/config")
            }
            active_topic = entities["binary_sensor"]["state_topic"]
            alert_topic = entities["binary_sensor"]["json_attributes_topic"]
            assert entities["switch"]["device"]["name"] == CAMERA_NAME
            assert payloads[entities["sensor"]["state_topic"]] == b"watching"

            alert = make_alert()
            media_store.save_file(alert.id, "jpg", b"image")
            dispatcher.publish_event("started", alert)
            dispatcher.publish_event("snapshot", alert)
            wait_until(lambda: payloads.get(entities["image"]["image_topic"]) == b"image")
            assert payloads[active_topic] == b"ON"
            assert json.loads(payloads[alert_topic])["id"] == alert.id

            dispatcher.publish_event("named", replace(alert, name="fall"))
            wait_until(lambda: json.loads(payloads[alert_topic])["name"] == "fall")

            client.publish(entities["switch"]["command_topic"], "OFF")
            wait_until(lambda: payloads[entities["switch"]["state_topic"]] == b"OFF")
            assert not ArmingStore(open_alerts_database(tmp_path)).is_armed(CAMERA_NAME)

        broker.stop()
        dispatcher.publish_event("ended", make_ended_alert(alert))
        wait_until(lambda: get_delivery_status(dispatcher).error_message)
        broker.start()
        with subscribe_to_all_topics(port) as (_, payloads):
            wait_until(lambda: payloads.get(active_topic) == b"OFF" and len(payloads) >= 8)
            dispatcher.close()
            wait_until(lambda: payloads.get(STATUS_TOPIC) == b"offline")


def test_stateless_mqtt_sender_publishes_only_alerts(tmp_path):
    port = find_free_port()
    with start_mqtt_broker(tmp_path, port), subscribe_to_all_topics(port) as (client, payloads):
        client.publish("start", b"marker")
        wait_until(lambda: "start" in payloads)
        with closing(create_sender(make_mqtt_receiver(port))) as sender:
            sender.send_event(AlertEvent(0, "started", make_alert(source="gate")))
        client.publish("end", b"marker")
        wait_until(lambda: "end" in payloads)
        assert set(payloads) == {"start", "slda-monitor/gate/alert", "end"}


def test_mqtt_sender_delivers_with_over_1024_open_files(tmp_path, dispatcher, outbox):
    port = find_free_port()
    raise_open_file_limit()
    with start_mqtt_broker(tmp_path, port), ExitStack() as open_files:
        for _ in range(1100):
            open_files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        dispatcher.configure_receivers({"home": make_mqtt_receiver(port)})
        dispatcher.publish_event("started", make_alert())
        wait_until(lambda: outbox.count_pending_events("home") == 0 or get_delivery_status(dispatcher).error_message)
        assert get_delivery_status(dispatcher).outcome_counts["failed"] == 0
