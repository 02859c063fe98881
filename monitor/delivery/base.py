"""The interface that each receiver type implements, and what the implementations share."""

import ssl
from typing import Protocol

import msgspec

from monitor.alerts.alert import AlertEvent
from monitor.config.schema import ReceiverConfig

NETWORK_TIMEOUT_S = 10.0


class DeliveryError(Exception):
    """A failure that is retried indefinitely. The message is one line and contains no secret."""


class RejectedError(DeliveryError):
    """The receiver is reachable, but rejects this particular event."""


class Sender(Protocol):
    """A client for one receiver. It connects on first use. All methods except `close` raise `DeliveryError`."""

    def check_connection(self) -> None:
        """Verify that the receiver is reachable, without sending an alert."""

    def send_event(self, event: AlertEvent) -> None:
        """Send `event`, and return when the receiver has acknowledged it."""

    def poll_receiver(self) -> None:
        """Do periodic work. It is called about once a second while there is no event to send."""

    def close(self) -> None:
        """Release the connection."""


def create_ssl_context(receiver: ReceiverConfig) -> ssl.SSLContext:
    """Return a context that trusts the receiver's `certificate`, or else the system's certificate authorities."""
    return ssl.create_default_context(cafile=receiver.certificate)


def build_event_payload(event: AlertEvent) -> dict[str, object]:
    """Return the JSON object for webhooks and MQTT: the alert's fields, and the event type under `event`."""
    return msgspec.structs.asdict(event.alert) | {"event": event.event_type}
