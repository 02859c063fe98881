"""Each receiver's cursor in the event log. A cursor is the number of the last event that was delivered."""

import logging
import sqlite3
import threading
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from monitor.alerts.alert import AlertEvent
from monitor.storage.alert_store import AlertStore
from monitor.storage.decoding import decode_cursor, decode_or_skip
from monitor.storage.receiver_matching import Destination, match_predecessors
from monitor.storage.sqlite import Database

MAX_EVENTS = 100_000

logger = logging.getLogger(__name__)


class _RemovedReceiver(NamedTuple):
    """A receiver that left the config with undelivered events."""

    cursor: int
    removed_utc: float


class Outbox:
    """Tracks which events each receiver has yet to get. Any thread may use it.

    A failed write of a cursor is ignored. Its only effect is a repeated delivery after a restart.
    """

    def __init__(self, database: Database, alert_store: AlertStore) -> None:
        self._database = database
        self._alert_store = alert_store
        self._lock = threading.RLock()
        self._cursors: dict[str, int] = {}
        self._destinations: dict[str, Destination] = {}
        self._removed_receivers: dict[str, _RemovedReceiver] = {}
        self._is_configured = False
        self._load_receivers()

    def set_receivers(
        self, names: Collection[str], destinations: Mapping[str, Destination] | None = None
    ) -> dict[str, str]:
        """Replace the set of receivers without losing undelivered events.

        A new receiver resumes at its predecessor's cursor, or else starts at the next event. The cursor of a
        removed receiver with undelivered events and no successor is kept until `prune_events` expires it.

        Args:
            names: The configured receivers.
            destinations: Their destinations by name, which identify a renamed receiver.

        Returns:
            The predecessor's name for each new receiver that has one.

        Raises:
            sqlite3.Error: A reload changed `names` and the write failed. Nothing has changed.
        """
        with self._lock:
            last_event_number = self._alert_store.last_event_number
            added_names = [name for name in names if name not in self._cursors]
            dropped_names = [name for name in self._cursors if name not in names]
            new_destinations = dict(destinations or {})
            predecessors = match_predecessors(
                added_names, dropped_names, list(self._removed_receivers), new_destinations, self._destinations
            )

            former_receivers = dict(self._removed_receivers)
            for name in dropped_names:
                former_receivers[name] = _RemovedReceiver(self._cursors[name], time.time())
            cursors = {name: self._cursors.get(name, last_event_number) for name in names}
            for name, predecessor in predecessors.items():
                cursors[name] = former_receivers.pop(predecessor).cursor
            removed_receivers = {
                name: receiver for name, receiver in former_receivers.items() if receiver.cursor < last_event_number
            }
            for name in removed_receivers.keys() & self._destinations.keys():
                new_destinations[name] = self._destinations[name]

            try:
                self._write_receivers(cursors, removed_receivers, new_destinations)
            except sqlite3.Error:
                # A full disk must block neither a start nor the correction of a receiver's URL.
                if self._is_configured and (added_names or dropped_names):
                    raise
            self._cursors = cursors
            self._removed_receivers = removed_receivers
            self._destinations = new_destinations
            self._is_configured = True
            self._log_receiver_changes(predecessors, dropped_names)
            return predecessors

    def seek_next_event(self, receiver_name: str) -> AlertEvent | None:
        """Move the receiver's cursor past unreadable or lost events, and return its next event, if it has one."""
        with self._lock:
            last_event_number = self._alert_store.last_event_number
            cursor = self._cursors.get(receiver_name, last_event_number)
            if cursor == last_event_number:
                return None
            event = self._alert_store.find_event_after(cursor)
            self._cursors[receiver_name] = event.number - 1 if event else last_event_number
            return event

    def mark_delivered(self, receiver_name: str, event: AlertEvent) -> None:
        """Move the receiver's cursor to `event`, unless the receiver has been removed."""
        with self._lock:
            if receiver_name in self._cursors:
                self._cursors[receiver_name] = event.number
                self._database.try_execute(
                    "REPLACE INTO receivers (name, delivered) VALUES (?, ?)", receiver_name, event.number
                )

    def count_pending_events(self, receiver_name: str) -> int:
        """Return the number of events that the receiver has yet to get. This method never blocks."""
        cursor = self._cursors.get(receiver_name)
        if cursor is None:
            return 0
        return min(self._alert_store.last_event_number - cursor, MAX_EVENTS)

    def prune_events(self, cutoff_utc: float, future_cutoff_utc: float | None = None) -> None:
        """Delete the events that every receiver has, and the oldest beyond MAX_EVENTS. Age does not delete an event.

        Args:
            cutoff_utc: Receivers that were removed before this Unix time lose their undelivered events.
            future_cutoff_utc: So do receivers whose removal is dated after this Unix time.
        """
        with self._lock:
            for name, receiver in list(self._removed_receivers.items()):
                is_future = future_cutoff_utc is not None and receiver.removed_utc > future_cutoff_utc
                if receiver.removed_utc < cutoff_utc or is_future:
                    self._delete_removed_receiver(name)
            last_event_number = self._alert_store.last_event_number
            cursors = [*self._cursors.values(), *(receiver.cursor for receiver in self._removed_receivers.values())]
            self._alert_store.delete_events_through(min(cursors, default=last_event_number))
            overflow_count = self._alert_store.delete_events_through(last_event_number - MAX_EVENTS)
        if overflow_count:
            logger.warning(f"Deleted {overflow_count} undelivered events, over the outbox limit of {MAX_EVENTS}.")

    def _load_receivers(self) -> None:
        for name, stored_cursor in self._database.fetch_all("SELECT name, delivered FROM receivers"):
            cursor = decode_or_skip(decode_cursor, stored_cursor, f"outbox position of receiver {name}")
            self._cursors[name] = cursor or 0
        try:
            detail_rows = self._database.fetch_all("SELECT name, type, digest, removed_utc FROM receiver_details")
        except sqlite3.Error:
            return  # The table is optional.
        for name, receiver_type, digest, removed_utc in detail_rows:
            if digest is not None:
                self._destinations[name] = Destination(receiver_type, digest)
            if removed_utc is not None and name in self._cursors:
                self._removed_receivers[name] = _RemovedReceiver(self._cursors.pop(name), removed_utc)

    def _write_receivers(
        self,
        cursors: dict[str, int],
        removed_receivers: dict[str, _RemovedReceiver],
        destinations: dict[str, Destination],
    ) -> None:
        """Replace all receiver rows in one transaction."""
        all_cursors = cursors | {name: receiver.cursor for name, receiver in removed_receivers.items()}
        with self._database.transaction():
            self._database.execute("DELETE FROM receivers")
            self._database.execute("DELETE FROM receiver_details")
            for name, cursor in all_cursors.items():
                receiver_type, digest = destinations.get(name, (None, None))
                removed_utc = removed_receivers[name].removed_utc if name in removed_receivers else None
                self._database.execute("INSERT INTO receivers (name, delivered) VALUES (?, ?)", name, cursor)
                self._database.execute(
                    "INSERT INTO receiver_details (name, type, digest, removed_utc) VALUES (?, ?, ?, ?)",
                    name,
                    receiver_type,
                    digest,
                    removed_utc,
                )

    def _delete_removed_receiver(self, name: str) -> None:
        del self._removed_receivers[name]
        self._database.try_execute("DELETE FROM receivers WHERE name = ?", name)
        self._database.try_execute("DELETE FROM receiver_details WHERE name = ?", name)
        logger.warning(f"Retention deleted the undelivered events of the removed receiver {name}.")

    def _log_receiver_changes(self, predecessors: dict[str, str], dropped_names: list[str]) -> None:
        for name, predecessor in predecessors.items():
            event_count = self.count_pending_events(name)
            if event_count:
                logger.info(f"{name}: took over {event_count} undelivered events from receiver {predecessor}.")
        for name in self._removed_receivers.keys() & dropped_names:
            event_count = self._alert_store.last_event_number - self._removed_receivers[name].cursor
            logger.warning(
                f"{name}: removed with {event_count} undelivered events. "
                "They are delivered if it is added again within `retention.days`."
            )
