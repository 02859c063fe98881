"""The senders for MQTT: alerts, snapshots, each camera's state, and a switch that arms it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from monitor.alerts.alert import Alert, AlertEvent
from monitor.config.schema import ReceiverConfig
from monitor.delivery.base import DeliveryError, build_event_payload
from monitor.delivery.home_assistant import HOME_ASSISTANT_STATUS_TOPIC, build_discovery_messages, format_camera_topic
from monitor.delivery.mqtt_client import MqttClient
from monitor.delivery.mqtt_retention import MqttRetentionPolicy, RetainedTopicTracker
from monitor.storage.arming_store import ArmingStore
from monitor.storage.media_store import MediaStore
from monitor.storage.mqtt_records import MqttRecordStore


@dataclass(frozen=True)
class MqttStateSource:
    """The daemon's state that MQTT publishes in addition to alerts.

    Attributes:
        arming_store: The state of the `armed` switches, which MQTT commands change.
        record_store: The records of retained topics.
        media_store: The snapshots.
        get_camera_states: Returns each camera's state by name. It is called from other threads.
        retention_policy: What brokers may retain. The dispatcher updates it.
    """

    arming_store: ArmingStore
    record_store: MqttRecordStore
    media_store: MediaStore
    get_camera_states: Callable[[], Mapping[str, str]]
    retention_policy: MqttRetentionPolicy = field(default_factory=MqttRetentionPolicy)


class StatelessMqttSender:
    """Publishes alerts only, so that `check` and `test-alert` leave a running daemon's retained messages unchanged."""

    def __init__(self, receiver: ReceiverConfig) -> None:
        self._topic_prefix = receiver.topic
        self._client = MqttClient(receiver)

    def check_connection(self) -> None:
        """Connect and authenticate."""
        self._client.ensure_connected()

    def send_event(self, event: AlertEvent) -> None:
        """Publish `event`. Snapshot events are skipped."""
        if event.event_type != "snapshot":
            _publish_alert_event(self._client, self._topic_prefix, event)

    def poll_receiver(self) -> None:
        """Do nothing: there is no state to publish."""

    def close(self) -> None:
        """Disconnect."""
        self._client.disconnect()


class MqttSender:
    """Publishes alerts, keeps the retained state topics up to date, and executes `armed/set` commands."""

    def __init__(self, receiver: ReceiverConfig, state_source: MqttStateSource) -> None:
        self._topic_prefix = receiver.topic
        self._status_topic = f"{receiver.topic}/status"
        self._state_source = state_source
        self._arming_store = state_source.arming_store
        self._media_store = state_source.media_store
        self._client = MqttClient(receiver, self._prepare_client, self._subscribe_to_commands)
        self._topic_tracker = RetainedTopicTracker(
            receiver, state_source.record_store, state_source.retention_policy, self._clear_topic
        )
        self._published_payloads: dict[str, bytes] = {}
        self._needs_republish = False
        self._cameras_by_open_alert_id: dict[str, str] = {}  # Camera faults are excluded.

    def check_connection(self) -> None:
        """Connect and authenticate."""
        self._client.ensure_connected()

    def send_event(self, event: AlertEvent) -> None:
        """Publish `event` and the state that it changes, or the alert's snapshot for a snapshot event."""
        alert = event.alert
        if event.event_type == "snapshot":
            self._publish_snapshot(alert)
            return
        _publish_alert_event(self._client, self._topic_prefix, event)
        if event.event_type == "ended":
            self._cameras_by_open_alert_id.pop(alert.id, None)
        elif alert.kind != "camera":
            self._cameras_by_open_alert_id[alert.id] = alert.source
        self.poll_receiver()

    def poll_receiver(self) -> None:
        """Update the retained messages, and clear those that have expired or belong to removed cameras."""
        self._client.ensure_connected()
        camera_states = self._state_source.get_camera_states()
        self._topic_tracker.record_cameras(camera_states)
        self._topic_tracker.clear_expired_topics(camera_states)
        desired_payloads = self._build_state_payloads(camera_states)
        needs_republish = self._needs_republish
        self._needs_republish = False
        empty_payloads = dict.fromkeys(self._published_payloads, b"")  # An empty payload clears a retained topic.
        for topic, payload in (empty_payloads | desired_payloads).items():
            if needs_republish or self._published_payloads.get(topic) != payload:
                self._client.publish_message(topic, payload, retain=True)
        self._published_payloads = desired_payloads

    def close(self) -> None:
        """Publish the status `offline` if a connection is open, and disconnect."""
        if self._client.is_connected:
            with suppress(DeliveryError):
                self._topic_tracker.clear_abandoned_snapshots()
                self._client.publish_message(self._status_topic, b"offline", retain=True)
        self._client.disconnect()

    def _build_state_payloads(self, camera_states: Mapping[str, str]) -> dict[str, bytes]:
        alerting_cameras = set(self._cameras_by_open_alert_id.values())
        payloads: dict[str, bytes] = {}
        for camera, state in camera_states.items():
            camera_topic = format_camera_topic(self._topic_prefix, camera)
            payloads |= build_discovery_messages(self._topic_prefix, camera)
            payloads[f"{camera_topic}/state"] = state.encode()
            payloads[f"{camera_topic}/armed"] = b"ON" if self._arming_store.is_armed(camera) else b"OFF"
            payloads[f"{camera_topic}/active"] = b"ON" if camera in alerting_cameras else b"OFF"
        payloads[self._status_topic] = b"online"
        return payloads

    def _publish_snapshot(self, alert: Alert) -> None:
        path = self._media_store.find_file(alert.id, "jpg")
        if path is None:
            return
        try:
            image = path.read_bytes()
        except FileNotFoundError:
            return  # Retention has just deleted it.
        self._client.ensure_connected()
        self._topic_tracker.record_snapshot(alert.source, alert.start_utc.timestamp())
        camera_topic = format_camera_topic(self._topic_prefix, alert.source)
        self._client.publish_message(f"{camera_topic}/snapshot", image, retain=True)

    def _clear_topic(self, topic: str) -> None:
        self._client.publish_message(topic, b"", retain=True)

    def _prepare_client(self, client: Client) -> None:
        client.on_message = self._handle_message
        client.will_set(self._status_topic, b"offline", qos=1, retain=True)

    def _subscribe_to_commands(self, client: Client) -> None:
        client.subscribe([(f"{self._topic_prefix}/+/armed/set", 1), (HOME_ASSISTANT_STATUS_TOPIC, 0)])
        self._needs_republish = True  # The broker may have restarted and lost its retained messages.

    def _handle_message(self, _client: Client, _user_data: object, message: MQTTMessage) -> None:
        """Handle a subscribed message, on paho's network thread."""
        if message.retain:
            return  # A retained command would undo a newer one at each connection.
        if message.topic == HOME_ASSISTANT_STATUS_TOPIC:
            self._needs_republish = True
        if message.payload not in (b"ON", b"OFF"):
            return
        for camera in self._state_source.get_camera_states():
            if message.topic == f"{format_camera_topic(self._topic_prefix, camera)}/armed/set":
                self._arming_store.set_armed(camera, message.payload == b"ON")


def _publish_alert_event(client: MqttClient, topic_prefix: str, event: AlertEvent) -> None:
    camera_topic = format_camera_topic(topic_prefix, event.alert.source)
    client.publish_message(f"{camera_topic}/alert", msgspec.json.encode(build_event_payload(event)))
