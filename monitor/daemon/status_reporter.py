"""Builds the daemon's status, and reports it to other threads, the log and systemd."""

from monitor.common.clock import Now
from monitor.common.systemd import notify_systemd
from monitor.daemon.status import CameraStatus, DaemonStatus, PublishedState, ReceiverStatus, StateChangeLogger
from monitor.delivery.dispatcher import Dispatcher
from monitor.storage.alert_store import AlertStore
from monitor.storage.media_store import MediaStore
from monitor.transport.server import TransportServer


class StatusReporter:
    """Collects the counters of the daemon's components into a `DaemonStatus`."""

    def __init__(
        self,
        published_state: PublishedState,
        transport_server: TransportServer,
        dispatcher: Dispatcher,
        alert_store: AlertStore,
        media_store: MediaStore,
    ) -> None:
        self._published_state = published_state
        self._transport_server = transport_server
        self._dispatcher = dispatcher
        self._alert_store = alert_store
        self._media_store = media_store
        self._state_change_logger = StateChangeLogger()
        self._is_reload_ok = True

    def set_reload_result(self, is_ok: bool) -> None:
        """Record whether the last config reload succeeded."""
        self._is_reload_ok = is_ok

    def publish_status(self, camera_statuses: tuple[CameraStatus, ...], reader_problem: str | None, now: Now) -> None:
        """Publish a new status and log the changes. Notify the systemd watchdog once per second while healthy."""
        previous_status = self._published_state.status
        status = self._build_status(camera_statuses, reader_problem, now)
        self._published_state.status = status
        self._state_change_logger.log_changes(camera_statuses)
        if status.problem is None and int(now.monotonic_s) != int(previous_status.monotonic_s):
            up_count = sum(camera.is_up for camera in camera_statuses)
            notify_systemd(f"WATCHDOG=1\nSTATUS={up_count} of {len(camera_statuses)} cameras up")

    def _build_status(
        self, camera_statuses: tuple[CameraStatus, ...], reader_problem: str | None, now: Now
    ) -> DaemonStatus:
        receiver_statuses = tuple(
            ReceiverStatus(delivery.receiver_name, delivery.pending_event_count, dict(delivery.outcome_counts))
            for delivery in self._dispatcher.get_delivery_statuses()
        )
        return DaemonStatus(
            monotonic_s=now.monotonic_s,
            problem=reader_problem if self._dispatcher.are_workers_alive() else "delivery has stopped",
            cameras=camera_statuses,
            receivers=receiver_statuses,
            dropped_message_counts=self._transport_server.drop_counts,
            media_size_bytes=self._media_store.size_bytes,
            refused_media_count=self._media_store.failed_write_count,
            unsaved_event_count=self._alert_store.unsaved_event_count,
            is_reload_ok=self._is_reload_ok,
        )
