"""The thread that delivers the outbox to one receiver."""

import logging
import threading
from dataclasses import dataclass

from monitor.alerts.alert import AlertEvent
from monitor.common.backoff import ExponentialBackoff
from monitor.delivery.base import DeliveryError, RejectedError, Sender
from monitor.storage.outbox import Outbox

INITIAL_RETRY_DELAY_S = 0.5
MAX_RETRY_DELAY_S = 30.0
MIN_JITTER_FACTOR = 0.7
POLL_INTERVAL_S = 1.0
MAX_REJECTIONS = 8
"""An event is skipped after the receiver has rejected it this many times."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeliveryStatus:
    """The state of delivery to one receiver.

    Attributes:
        receiver_name: The receiver's name in the config.
        pending_event_count: The number of events that it has yet to get.
        outcome_counts: The numbers of `delivered` events, `failed` attempts and `rejected` events that were skipped.
        error_message: The last error, or None if delivery has succeeded since.
    """

    receiver_name: str
    pending_event_count: int
    outcome_counts: dict[str, int]
    error_message: str | None


class DeliveryWorker(threading.Thread):
    """Delivers events in order and at least once. Each receiver has its own thread, so it delays no other.

    Args:
        receiver_name: The receiver's name in `outbox`.
        sender: The receiver's client. The worker closes it when it exits.
        outbox: The source of events.
        predecessor: A stopping worker that this one replaces. Delivery starts after it has exited.
    """

    def __init__(
        self, receiver_name: str, sender: Sender, outbox: Outbox, predecessor: DeliveryWorker | None = None
    ) -> None:
        super().__init__(name=receiver_name, daemon=True)
        self._receiver_name = receiver_name
        self._sender = sender
        self._outbox = outbox
        self._predecessor = predecessor
        self._wake_requested = threading.Event()
        self._stop_requested = threading.Event()
        self._outcome_counts = {"delivered": 0, "failed": 0, "rejected": 0}
        self._error_message: str | None = None
        self._rejection_count = 0

    def get_status(self) -> DeliveryStatus:
        """Return the current status. Any thread may call it."""
        pending_event_count = self._outbox.count_pending_events(self._receiver_name)
        return DeliveryStatus(self._receiver_name, pending_event_count, dict(self._outcome_counts), self._error_message)

    def notify_new_event(self) -> None:
        """Wake the worker if it is waiting for an event. A retry delay is not shortened."""
        self._wake_requested.set()

    def request_stop(self) -> None:
        """Make the worker exit when no event is left, or at the first failure."""
        self._stop_requested.set()
        self._wake_requested.set()

    def run(self) -> None:
        """Deliver events until stopped, with exponential backoff after failures."""
        if self._predecessor:
            self._predecessor.join()
            self._predecessor = None
        backoff = ExponentialBackoff(INITIAL_RETRY_DELAY_S, MAX_RETRY_DELAY_S, MIN_JITTER_FACTOR)
        while True:
            self._wake_requested.clear()
            # The flag is read first, so that every event recorded before the stop request is attempted.
            is_stopping = self._stop_requested.is_set()
            try:
                event = self._outbox.seek_next_event(self._receiver_name)
                if event:
                    self._deliver_event(event)
                elif is_stopping:
                    break
                else:
                    self._sender.poll_receiver()
                    self._clear_error()
                    self._wake_requested.wait(POLL_INTERVAL_S)
                backoff.reset_delay()
            except DeliveryError as error:
                self._record_error(str(error))
                if self._stop_requested.wait(backoff.sample_delay_s()):
                    break
                backoff.increase_delay()
        self._sender.close()

    def _deliver_event(self, event: AlertEvent) -> None:
        try:
            self._sender.send_event(event)
        except RejectedError:
            self._rejection_count += 1
            if self._rejection_count < MAX_REJECTIONS:
                raise
            self._outcome_counts["rejected"] += 1
            logger.warning(
                f"{self._receiver_name}: skipped alert {event.alert.id}, which it rejected {MAX_REJECTIONS} times."
            )
        else:
            self._outcome_counts["delivered"] += 1
            self._clear_error()
        self._rejection_count = 0
        self._outbox.mark_delivered(self._receiver_name, event)

    def _record_error(self, message: str) -> None:
        self._outcome_counts["failed"] += 1
        if message != self._error_message:
            logger.warning(f"{self._receiver_name}: {message} Alerts wait in the outbox.")
        self._error_message = message

    def _clear_error(self) -> None:
        if self._error_message:
            logger.info(f"{self._receiver_name}: delivering again.")
        self._error_message = None
