"""The daemon's entry point for delivery: it records events, and runs one worker for each receiver."""

import sqlite3
import ssl
import time
from collections.abc import Collection, Mapping

from monitor.alerts.alert import Alert, EventType
from monitor.common.errors import UserError
from monitor.config.schema import ReceiverConfig
from monitor.delivery.alertmanager import AlertmanagerSender
from monitor.delivery.base import Sender
from monitor.delivery.mqtt import MqttSender, MqttStateSource, StatelessMqttSender
from monitor.delivery.mqtt_retention import format_namespace
from monitor.delivery.webhook import WebhookSender
from monitor.delivery.worker import DeliveryStatus, DeliveryWorker
from monitor.storage.alert_store import AlertStore
from monitor.storage.outbox import Outbox
from monitor.storage.receiver_matching import compute_destination

SHUTDOWN_TIMEOUT_S = 1.5


def create_sender(receiver: ReceiverConfig, state_source: MqttStateSource | None = None) -> Sender:
    """Create the client for `receiver`. It does not connect until it is used.

    Args:
        receiver: The receiver's settings.
        state_source: The daemon's state. Without it, an MQTT sender publishes only alerts.

    Raises:
        UserError: The receiver's `certificate` is invalid.
    """
    try:
        match receiver.type:
            case "webhook":
                return WebhookSender(receiver)
            case "alertmanager":
                return AlertmanagerSender(receiver)
            case "mqtt":
                return MqttSender(receiver, state_source) if state_source else StatelessMqttSender(receiver)
    except ssl.SSLError:
        raise UserError(f"{receiver.certificate}: not a certificate. Use a file in PEM format.") from None


class Dispatcher:
    """Owns the delivery workers. Only the main loop uses it."""

    def __init__(self, alert_store: AlertStore, outbox: Outbox, state_source: MqttStateSource) -> None:
        self._alert_store = alert_store
        self._outbox = outbox
        self._state_source = state_source
        self._mqtt_retention_policy = state_source.retention_policy
        self._receivers: Mapping[str, ReceiverConfig] = {}
        self._workers: dict[str, DeliveryWorker] = {}

    def configure_receivers(self, receivers: Mapping[str, ReceiverConfig]) -> None:
        """Start, replace and stop workers to match `receivers`. Workers of unchanged receivers keep running.

        Raises:
            UserError: A certificate is invalid, or the receivers cannot be stored. Nothing has changed.
        """
        new_senders = {
            name: create_sender(receiver, self._state_source)
            for name, receiver in receivers.items()
            if receiver != self._receivers.get(name)
        }
        destinations = {name: compute_destination(receiver) for name, receiver in receivers.items()}
        try:
            predecessor_names = self._outbox.set_receivers(receivers, destinations)
        except sqlite3.Error as error:
            for sender in new_senders.values():
                sender.close()
            raise UserError(f"Cannot store the new receivers ({error}). The previous ones are still in use.") from None
        self._mqtt_retention_policy.namespaces = {
            format_namespace(receiver) for receiver in receivers.values() if receiver.type == "mqtt"
        }

        for name, worker in self._workers.items():
            if name in new_senders or name not in receivers:
                worker.request_stop()
        workers = {}
        for name in receivers:
            if name in new_senders:
                predecessor = self._workers.get(predecessor_names.get(name, name))
                workers[name] = DeliveryWorker(name, new_senders[name], self._outbox, predecessor)
                workers[name].start()
            else:
                workers[name] = self._workers[name]
        self._workers = workers
        self._receivers = receivers

    def publish_event(self, event_type: EventType, alert: Alert) -> None:
        """Store the event and wake the workers. It does not wait for delivery."""
        self._alert_store.record_event(event_type, alert)
        for worker in self._workers.values():
            worker.notify_new_event()

    def apply_retention(
        self, cutoff_utc: float, cameras: Collection[str], future_cutoff_utc: float | None = None
    ) -> None:
        """Prune the outbox, and have the workers clear the retained MQTT messages that have expired.

        Args:
            cutoff_utc: Retained snapshots and removed receivers from before this Unix time have expired.
            cameras: The configured cameras. All retained topics of other cameras are cleared.
            future_cutoff_utc: Those dated after this Unix time have a wrong date, and expire too.
        """
        self._outbox.prune_events(cutoff_utc, future_cutoff_utc)
        self._mqtt_retention_policy.cutoff_utc = cutoff_utc
        self._mqtt_retention_policy.future_cutoff_utc = future_cutoff_utc
        self._mqtt_retention_policy.cameras = frozenset(cameras)

    def get_delivery_statuses(self) -> list[DeliveryStatus]:
        """Return the status of each receiver, in config order."""
        return [worker.get_status() for worker in self._workers.values()]

    def are_workers_alive(self) -> bool:
        """Return False if any worker has exited, which before `close` means an unexpected exception."""
        return all(worker.is_alive() for worker in self._workers.values())

    def close(self) -> None:
        """Stop the workers. Events that are not delivered within SHUTDOWN_TIMEOUT_S wait for the next start."""
        deadline_s = time.monotonic() + SHUTDOWN_TIMEOUT_S
        for worker in self._workers.values():
            worker.request_stop()
        for worker in self._workers.values():
            worker.join(max(0, deadline_s - time.monotonic()))
