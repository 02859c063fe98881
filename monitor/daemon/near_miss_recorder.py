"""Stores the cameras' near misses and their snapshots. It has no access to the receivers."""

import logging
import math
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, tzinfo

from monitor.alerts.near_miss import NearMiss, NearMissEventType
from monitor.common.clock import DAY_S, Now
from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.status import PublishedState
from monitor.storage.media_store import MediaStore
from monitor.storage.near_miss_store import NearMissStore
from monitor.transport.messages import MediaFile, MediaRequest
from monitor.transport.server import TransportServer

MAX_NEAR_MISS_AGE_S = 7 * DAY_S
"""Near misses show people who raised no alert, so they are kept only long enough for a weekly review."""

MAX_PENDING_SNAPSHOTS = 256
MAX_SNAPSHOT_BYTES = 1 << 20
"""A reader's snapshot is smaller than this. With `MAX_PENDING_SNAPSHOTS`, it bounds the memory in use."""

logger = logging.getLogger(__name__)


@dataclass
class _PendingSnapshot:
    """A snapshot that is requested and not yet written.

    Attributes:
        camera_name: The only camera that may send it.
        jpeg: Empty until it arrives.
        is_ranked: Whether its near miss has ended and is stored.
    """

    camera_name: str
    jpeg: bytes = b""
    is_ranked: bool = False


class NearMissRecorder:
    """The destination of every pipeline's near misses. Only the main loop may call its methods.

    A reader buffers only a few seconds of video, but the rank of an episode is unknown until it ends. Its snapshot is
    therefore requested at the start, held in memory, and written only if the episode is among the day's highest.
    Once a camera's day is full, its pipeline gets the lowest stored score, so that lower episodes cost no snapshot.

    Attributes:
        is_enabled: The setting `retention.near_misses`. Any thread may read it.
        store: The stored near misses. Any thread may query it.
    """

    def __init__(
        self,
        transport_server: TransportServer,
        cameras: CameraRegistry,
        near_miss_store: NearMissStore,
        media_store: MediaStore,
        published_state: PublishedState,
    ) -> None:
        self.is_enabled = False
        self._transport_server = transport_server
        self._cameras = cameras
        self.store = near_miss_store
        self._media_store = media_store
        self._published_state = published_state
        self._timezone: tzinfo | None = None
        self._current_day: date | None = None
        self._pending_snapshots: dict[str, _PendingSnapshot] = {}  # by near-miss id, oldest first
        self._is_failing = False

    def set_config(self, is_enabled: bool, timezone: tzinfo | None) -> None:
        """Switch recording on or off, and set the time zone whose midnight starts a day. None is the system's."""
        if is_enabled != self.is_enabled:
            self._pending_snapshots.clear()
            self._published_state.increment_alert_revision()
        self.is_enabled = is_enabled
        self._timezone = timezone
        self._current_day = None

    def poll(self, now: Now) -> None:
        """Reset every pipeline's minimum near-miss score at midnight, and after `set_config`."""
        day = datetime.fromtimestamp(now.unix_time_s, self._timezone).date()
        if day != self._current_day:
            self._current_day = day
            for camera_name in self._cameras:
                self._update_min_score(camera_name, day)

    def publish_near_miss(self, event_type: NearMissEventType, near_miss: NearMiss) -> None:
        """Handle one change of `near_miss`. A write error is logged, not raised."""
        if not self.is_enabled:
            return
        match event_type:
            case "started":
                self._request_snapshot(near_miss)
            case "ended":
                self._store_near_miss(near_miss)
            case "discarded":
                self._pending_snapshots.pop(near_miss.id, None)

    def handle_media_file(self, camera_name: str, media_file: MediaFile) -> None:
        """Accept a requested snapshot. Any other file is dropped, such as the clip that a reader of 0.2.0 adds."""
        pending = self._pending_snapshots.get(media_file.alert_id)
        if pending is None or pending.camera_name != camera_name or media_file.extension != "jpg":
            return
        if 0 < len(media_file.data) <= MAX_SNAPSHOT_BYTES:
            pending.jpeg = media_file.data
            self._write_snapshot_if_ready(media_file.alert_id)

    def apply_retention(self, cutoff_utc: float, future_cutoff_utc: float | None) -> None:
        """Delete the expired near misses, or all of them if recording is off, and each snapshot without a near miss.

        Args:
            cutoff_utc: Those that started before this Unix time have expired.
            future_cutoff_utc: Those that started after this Unix time have a wrong date, and expire too.
        """
        if not self.is_enabled:
            cutoff_utc = math.inf
        try:
            deleted_count = self.store.prune_near_misses(cutoff_utc, future_cutoff_utc)
            stored_ids = self.store.get_stored_ids()
        except sqlite3.Error:
            # The next run retries. Snapshots show people, so their deletion does not wait for the database.
            self._media_store.prune_near_miss_files(cutoff_utc)
            return
        self._media_store.prune_near_miss_files(cutoff_utc, stored_ids)
        if deleted_count:
            self._pending_snapshots = {
                near_miss_id: pending
                for near_miss_id, pending in self._pending_snapshots.items()
                if not pending.is_ranked or near_miss_id in stored_ids
            }
            self._published_state.increment_alert_revision()
            logger.info(f"Retention deleted {deleted_count} near misses.")

    def _request_snapshot(self, near_miss: NearMiss) -> None:
        pipeline = self._cameras.get(near_miss.source)
        if pipeline is None:
            return
        request = MediaRequest(
            near_miss.id, near_miss.track, near_miss.start_s, pipeline.connection_id, include_clip=False
        )
        self._transport_server.send_request(near_miss.source, request)
        self._pending_snapshots[near_miss.id] = _PendingSnapshot(near_miss.source)
        if len(self._pending_snapshots) > MAX_PENDING_SNAPSHOTS:
            oldest_id = next(iter(self._pending_snapshots))
            del self._pending_snapshots[oldest_id]

    def _store_near_miss(self, near_miss: NearMiss) -> None:
        day = near_miss.start_utc.astimezone(self._timezone).date()
        try:
            unranked_ids = self.store.add_near_miss(near_miss, day)
            self._is_failing = False
        except sqlite3.Error as error:
            if not self._is_failing:
                logger.warning(f"Near misses cannot be stored ({error}). Check the free disk space.")
            self._is_failing = True
            unranked_ids = [near_miss.id]
        for unranked_id in unranked_ids:
            self._pending_snapshots.pop(unranked_id, None)
            self._media_store.delete_file(unranked_id, "jpg")
        if near_miss.id in unranked_ids:
            return
        if day == self._current_day:
            self._update_min_score(near_miss.source, day)
        self._published_state.increment_alert_revision()
        if near_miss.id in self._pending_snapshots:
            self._pending_snapshots[near_miss.id].is_ranked = True
            self._write_snapshot_if_ready(near_miss.id)

    def _update_min_score(self, camera_name: str, day: date) -> None:
        pipeline = self._cameras.get(camera_name)
        if pipeline is None:
            return
        min_score = math.inf
        if self.is_enabled:
            min_score = -math.inf
            with suppress(sqlite3.Error):  # A minimum that is too low only costs snapshot requests.
                min_score = self.store.get_min_ranked_score(camera_name, "near_miss", day)
        pipeline.set_min_near_miss_score(min_score)

    def _write_snapshot_if_ready(self, near_miss_id: str) -> None:
        pending = self._pending_snapshots[near_miss_id]
        if pending.is_ranked and pending.jpeg:
            del self._pending_snapshots[near_miss_id]
            self._media_store.save_file(near_miss_id, "jpg", pending.jpeg)
            self._published_state.increment_alert_revision()
