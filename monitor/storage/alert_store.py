"""Writes alerts and the log of their events."""

import logging
import sqlite3
import threading
from collections import deque

import msgspec

from monitor.alerts.alert import Alert, AlertEvent, EventType
from monitor.storage.decoding import decode_alert, decode_or_skip
from monitor.storage.sqlite import Database

MAX_ALERTS = 200_000
MAX_UNSAVED_EVENTS = 10_000

logger = logging.getLogger(__name__)


class AlertStore:
    """Numbers each event, and writes it to `events` and `alerts` in one transaction. Any thread may use it.

    While the disk is full, events are kept in memory. They are delivered from there, and written later.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.RLock()
        self._unsaved_events: deque[AlertEvent] = deque(maxlen=MAX_UNSAVED_EVENTS)
        last_stored_number = database.fetch_value("SELECT max(number) FROM events")
        # Delivered events are deleted, so a receiver's cursor may be the only record of the last number.
        last_delivered_number = database.fetch_value(
            "SELECT max(delivered) FROM receivers WHERE typeof(delivered) = 'integer'"
        )
        self._last_event_number: int = max(last_stored_number or 0, last_delivered_number or 0)

    @property
    def last_event_number(self) -> int:
        """The number of the newest event, or 0 before the first."""
        return self._last_event_number

    @property
    def unsaved_event_count(self) -> int:
        """The number of events that exist only in memory."""
        return len(self._unsaved_events)

    def record_event(self, event_type: EventType, alert: Alert) -> None:
        """Append an event to the log, and create or update its alert. A write error is logged, not raised."""
        with self._lock:
            self._last_event_number += 1
            self._unsaved_events.append(AlertEvent(self._last_event_number, event_type, alert))
            error = self.flush_unsaved_events()
            if error and len(self._unsaved_events) == 1:
                logger.warning(f"Alerts cannot be stored ({error}). They are still delivered. Free some disk space.")

    def flush_unsaved_events(self) -> sqlite3.Error | None:
        """Write the events that exist only in memory. Return the error if that fails."""
        with self._lock:
            try:
                with self._database.transaction():
                    for event in self._unsaved_events:
                        self._write_event(event)
            except sqlite3.Error as error:
                return error
            self._unsaved_events.clear()
            return None

    def find_event_after(self, event_number: int) -> AlertEvent | None:
        """Return the first readable event whose number exceeds `event_number`, from the database or from memory."""
        with self._lock:
            with self._database.stream_rows(
                "SELECT number, change, body FROM events WHERE number > ? ORDER BY number", event_number
            ) as rows:
                for number, event_type, body in rows:
                    alert = decode_or_skip(decode_alert, body, f"outbox event {number}")
                    if alert:
                        return AlertEvent(number, event_type, alert)
            return next((event for event in self._unsaved_events if event.number > event_number), None)

    def delete_events_through(self, event_number: int) -> int:
        """Delete the stored events up to and including `event_number`, and return their count."""
        return self._database.try_execute("DELETE FROM events WHERE number <= ?", event_number)

    def recover_open_alerts(self) -> list[Alert]:
        """Return the alerts that have not ended. Unreadable ones are closed instead, so that they can expire."""
        alerts = []
        for alert_id, body in self._database.fetch_all("SELECT id, body FROM alerts WHERE open"):
            alert = decode_or_skip(decode_alert, body, f"alert {alert_id}")
            if alert:
                alerts.append(alert)
            else:
                self._database.try_execute("UPDATE alerts SET open = 0 WHERE id = ?", alert_id)
        return alerts

    def prune_alerts(self, cutoff_utc: float, future_cutoff_utc: float | None = None) -> int:
        """Delete the expired alerts, and the oldest beyond MAX_ALERTS, with their evidence.

        Alerts with the verdict `real` are never deleted. Open alerts do not expire.

        Args:
            cutoff_utc: Alerts that started before this Unix time have expired.
            future_cutoff_utc: Alerts that started after this Unix time have a wrong date, and expire too.

        Returns:
            The number of deleted alerts.
        """
        can_expire = "NOT open AND verdict != 'real'"
        expired_count = self._database.try_execute(
            f"DELETE FROM alerts WHERE start_utc < ? AND {can_expire}", cutoff_utc
        )
        future_count = 0
        if future_cutoff_utc is not None:
            future_count = self._database.try_execute(
                f"DELETE FROM alerts WHERE start_utc > ? AND {can_expire}", future_cutoff_utc
            )
        surplus_count = self._database.try_execute(
            "DELETE FROM alerts WHERE number <= (SELECT max(number) FROM alerts) - ? AND verdict != 'real'", MAX_ALERTS
        )
        if expired_count:
            logger.info(f"Retention deleted {expired_count} alerts older than `retention.days`.")
        if future_count:
            logger.info(f"Retention deleted {future_count} alerts dated in the future.")
        if surplus_count:
            logger.info(f"Retention deleted {surplus_count} alerts, over the limit of {MAX_ALERTS}.")
        return expired_count + future_count + surplus_count

    def _write_event(self, event: AlertEvent) -> None:
        alert = event.alert
        body = msgspec.json.encode(alert).decode()
        self._database.execute(
            "INSERT INTO events (number, change, body) VALUES (?, ?, ?)", event.number, event.event_type, body
        )
        if event.event_type == "snapshot":
            return
        is_open = alert.end_utc is None
        self._database.execute(
            """
            INSERT INTO alerts (id, camera, start_utc, open, body, kind, name, verdict)
            VALUES (?, ?, ?, ?, ?, ?, ?, 'none')
            ON CONFLICT (id) DO UPDATE
            SET open = excluded.open, body = excluded.body, name = coalesce(name, excluded.name)
            """,
            alert.id,
            alert.source,
            alert.start_utc.timestamp(),
            is_open,
            body,
            alert.kind,
            alert.name,
        )
