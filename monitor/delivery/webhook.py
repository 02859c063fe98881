"""The sender for webhooks."""

from monitor.alerts.alert import AlertEvent
from monitor.config.schema import ReceiverConfig
from monitor.delivery.base import build_event_payload
from monitor.delivery.http_client import HttpClient


class WebhookSender:
    """Posts an alert as JSON when it starts, when it gains a label after that, and when it ends."""

    def __init__(self, receiver: ReceiverConfig) -> None:
        self._client = HttpClient(receiver)

    def check_connection(self) -> None:
        """Connect without a request, because any request could trigger the webhook's action."""
        self._client.check_connection()

    def send_event(self, event: AlertEvent) -> None:
        """Post `event` with an `Idempotency-Key` header. Snapshot events are skipped."""
        if event.event_type == "snapshot":
            return
        headers = {"Idempotency-Key": f"{event.alert.id}-{event.event_type}"}
        self._client.post_json(self._client.configured_path, build_event_payload(event), headers)

    def poll_receiver(self) -> None:
        """Do nothing: a webhook needs no periodic work."""

    def close(self) -> None:
        """Close the connection."""
        self._client.close()
