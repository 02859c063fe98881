"""Start, update and end alerts, and publish an event for each change."""

from collections.abc import Callable, Hashable
from typing import Any

from msgspec.structs import replace

from monitor.alerts.alert import Alert, AlertKind, EventType, generate_alert_id
from monitor.common.clock import to_utc_datetime

type PublishEvent = Callable[[EventType, Alert], None]


class ActiveAlerts:
    """The alerts of one camera and one kind that have started and not ended, each under a caller-defined key.

    Args:
        camera_name: The `source` of every alert.
        kind: The `kind` of every alert.
        publish_event: Called after each change.
    """

    def __init__(self, camera_name: str, kind: AlertKind, publish_event: PublishEvent) -> None:
        self._camera_name = camera_name
        self._kind = kind
        self._publish_event = publish_event
        self._alerts: dict[Hashable, Alert] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._alerts

    def get_alert(self, key: Hashable) -> Alert:
        """Return the active alert under `key`, or raise `KeyError`."""
        return self._alerts[key]

    def start_alert(self, key: Hashable, unix_time_s: float, **fields: Any) -> None:
        """Start an alert with the `Alert` attributes in `fields`, unless one is active under `key`."""
        if key in self._alerts:
            return
        alert = Alert(
            id=generate_alert_id(unix_time_s),
            kind=self._kind,
            source=self._camera_name,
            start_utc=to_utc_datetime(unix_time_s),
            **fields,
        )
        self._alerts[key] = alert
        self._publish_event("started", alert)

    def set_label_name(self, key: Hashable, label_name: str | None) -> None:
        """Set the `name` of the alert under `key`, if it is active and has no name yet."""
        alert = self._alerts.get(key)
        if not label_name or alert is None or alert.name is not None:
            return
        named_alert = replace(alert, name=label_name)
        self._alerts[key] = named_alert
        self._publish_event("named", named_alert)

    def end_alert(self, key: Hashable, unix_time_s: float, **fields: Any) -> None:
        """End the alert under `key`, if it is active, and overwrite the `Alert` attributes in `fields`."""
        alert = self._alerts.pop(key, None)
        if alert is None:
            return
        end_utc = max(to_utc_datetime(unix_time_s), alert.start_utc)  # The system clock may have been set back.
        self._publish_event("ended", replace(alert, end_utc=end_utc, **fields))
