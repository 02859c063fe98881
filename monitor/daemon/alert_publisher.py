"""Distributes the cameras' alert events to the store, the receivers, the readers and the console."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from monitor.alerts.alert import Alert, EventType
from monitor.daemon.media_requests import MediaRequester
from monitor.daemon.status import PublishedState
from monitor.delivery.dispatcher import Dispatcher


class AlertPublisher:
    """The destination of every pipeline's events.

    Args:
        dispatcher: Stores and delivers each event.
        media_requester: Requests the media of each new alert.
        published_state: Counts the changes of alerts.
        on_alert: Called with each alert when it starts and when it ends.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        media_requester: MediaRequester,
        published_state: PublishedState,
        on_alert: Callable[[Alert], None],
    ) -> None:
        self._dispatcher = dispatcher
        self._media_requester = media_requester
        self._published_state = published_state
        self._on_alert = on_alert
        self._external_url: str | None = None

    def set_external_url(self, external_url: str | None) -> None:
        """Set the dashboard's base URL, from which the `url` of later events is built."""
        self._external_url = external_url

    def publish_event(self, event_type: EventType, alert: Alert) -> None:
        """Publish one change of `alert`."""
        if self._external_url:
            alert = replace(alert, url=f"{self._external_url}/#alerts/{alert.id}")
        self._dispatcher.publish_event(event_type, alert)
        self._published_state.increment_alert_revision()
        if event_type == "started":
            self._media_requester.request_media(alert)
        if event_type != "named":
            self._on_alert(alert)

    def end_orphaned_alerts(self, alerts: Iterable[Alert]) -> None:
        """End the `alerts` that a killed daemon left open. Their real end is unknown, so their duration is zero."""
        for alert in alerts:
            self.publish_event("ended", replace(alert, end_s=alert.start_s, end_utc=alert.start_utc))
