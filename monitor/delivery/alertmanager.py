"""The sender for Prometheus Alertmanager, through its v2 API."""

import time
from typing import NamedTuple

import msgspec

from monitor.alerts.alert import Alert, AlertEvent, AlertKind
from monitor.common.clock import to_utc_datetime
from monitor.config.schema import ReceiverConfig
from monitor.delivery.http_client import HttpClient

RESEND_INTERVAL_S = 60.0
"""Alertmanager resolves an alert that has not been sent for five minutes."""
MAX_FIRING_ALERTS = 10_000

_ALERTS_PATH = "/api/v2/alerts"
_STATUS_PATH = "/api/v2/status"
_ALERT_NAMES: dict[AlertKind, str] = {
    "behaviour": "SldaIrregularBehaviour",
    "presence": "SldaPresence",
    "camera": "SldaCameraFault",
    "test": "SldaTest",
}


class _FiringAlert(NamedTuple):
    alert: Alert
    delivered_utc: float  # When Alertmanager first received the alert with its current labels.


class AlertmanagerSender:
    """Keeps open alerts firing in Alertmanager, and resolves them when they end.

    An alert fires for at least the receiver's `min_firing_s`, because Alertmanager sends no notification for an alert
    that is resolved during its `group_wait`.
    """

    def __init__(self, receiver: ReceiverConfig) -> None:
        self._client = HttpClient(receiver)
        self._base_path = self._client.configured_path.rstrip("/").removesuffix(_ALERTS_PATH)
        self._min_firing_s = receiver.min_firing_s
        self._firing_alerts: dict[str, _FiringAlert] = {}
        self._last_resend_monotonic_s = time.monotonic()

    def check_connection(self) -> None:
        """Request Alertmanager's status."""
        self._client.send_request("GET", self._base_path + _STATUS_PATH)

    def send_event(self, event: AlertEvent) -> None:
        """Fire, relabel or resolve the event's alert. Snapshot events are skipped."""
        unix_time_s = time.time()
        if event.event_type in ("started", "named"):
            self._fire_alert(event.alert, unix_time_s, is_relabelled=event.event_type == "named")
        elif event.event_type == "ended":
            self._resolve_alert(event.alert, unix_time_s)

    def poll_receiver(self) -> None:
        """Send the firing alerts again, once every RESEND_INTERVAL_S."""
        if self._firing_alerts and time.monotonic() - self._last_resend_monotonic_s > RESEND_INTERVAL_S:
            self._post_alerts([_build_payload(firing.alert) for firing in self._firing_alerts.values()])
            self._last_resend_monotonic_s = time.monotonic()

    def close(self) -> None:
        """Close the connection."""
        self._client.close()

    def _fire_alert(self, alert: Alert, unix_time_s: float, *, is_relabelled: bool) -> None:
        payloads = []
        if is_relabelled:
            # Alertmanager identifies an alert by its labels, so the version without `name` must be resolved.
            unlabelled_alert = msgspec.structs.replace(alert, name=None)
            payloads.append(_build_payload(unlabelled_alert, end_utc=unix_time_s))
        payloads.append(_build_payload(alert))
        self._post_alerts(payloads)
        if len(self._firing_alerts) < MAX_FIRING_ALERTS or alert.id in self._firing_alerts:
            self._firing_alerts[alert.id] = _FiringAlert(alert, unix_time_s)

    def _resolve_alert(self, alert: Alert, unix_time_s: float) -> None:
        firing_alert = self._firing_alerts.get(alert.id)
        delivered_utc = firing_alert.delivered_utc if firing_alert else unix_time_s
        self._post_alerts([_build_payload(alert, end_utc=max(delivered_utc + self._min_firing_s, unix_time_s))])
        self._firing_alerts.pop(alert.id, None)

    def _post_alerts(self, payloads: list[dict[str, object]]) -> None:
        self._client.post_json(self._base_path + _ALERTS_PATH, payloads)


def _build_payload(alert: Alert, end_utc: float | None = None) -> dict[str, object]:
    """Convert `alert` to Alertmanager's format. With `end_utc`, it is resolved at that Unix time or at its start."""
    labels = {"alertname": _ALERT_NAMES[alert.kind], "camera": alert.source, "kind": alert.kind, "id": alert.id}
    if alert.name:
        labels["name"] = alert.name
    labels["severity"] = "warning"
    summary = ": ".join(part for part in (alert.source, alert.name, alert.reason) if part)
    payload: dict[str, object] = {
        "labels": labels,
        "annotations": {"summary": summary, "cause": alert.cause},
        "startsAt": alert.start_utc,
    }
    if alert.url:
        payload["generatorURL"] = alert.url
    if end_utc is not None:
        payload["endsAt"] = to_utc_datetime(max(end_utc, alert.start_utc.timestamp()))
    return payload
