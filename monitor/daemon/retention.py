"""Applies the `retention` settings to everything in the state directory."""

import math
import sqlite3
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from monitor.common.clock import DAY_S, Now
from monitor.config.schema import RetentionConfig
from monitor.daemon.near_miss_recorder import MAX_NEAR_MISS_AGE_S, NearMissRecorder
from monitor.daemon.retention_clock import RetentionClock
from monitor.daemon.stores import DaemonStores
from monitor.delivery.dispatcher import Dispatcher
from monitor.learning.retention import LearningRetention
from monitor.storage.state_directory import prune_state_files
from monitor.storage.track_index import prune_track_indexes
from monitor.storage.training_store import HISTORY_DAYS

RETENTION_INTERVAL_S = 60.0
_BYTES_PER_MB = 1e6


class RetentionManager:
    """Deletes expired data once per `RETENTION_INTERVAL_S`, and after each config change."""

    def __init__(
        self,
        state_directory: Path,
        retention_clock: RetentionClock,
        stores: DaemonStores,
        dispatcher: Dispatcher,
        near_miss_recorder: NearMissRecorder,
    ) -> None:
        self._state_directory = state_directory
        self._retention_clock = retention_clock
        self._alert_store = stores.alert_store
        self._media_store = stores.media_store
        self._feedback_store = stores.feedback_store
        self._learning_retention = LearningRetention(stores.training_database, state_directory)
        self._dispatcher = dispatcher
        self._near_miss_recorder = near_miss_recorder
        self._config = RetentionConfig()
        self._last_run_monotonic_s = -math.inf

    def set_config(self, config: RetentionConfig) -> None:
        """Use `config`, starting with the next `apply_retention_if_due`."""
        self._config = config
        self._last_run_monotonic_s = -math.inf

    def apply_retention_if_due(self, active_camera_names: Collection[str], now: Now) -> None:
        """Delete expired data, and retry the events that could not be saved."""
        if now.monotonic_s - self._last_run_monotonic_s < RETENTION_INTERVAL_S:
            return
        self._last_run_monotonic_s = now.monotonic_s
        self._retention_clock.advance_clock(now)
        max_age_s = self._config.days * DAY_S
        cutoff_utc = self._retention_clock.compute_cutoff_utc(max_age_s)
        future_cutoff_utc = self._retention_clock.compute_future_cutoff_utc(max_age_s)
        learning_cutoff_utc = self._retention_clock.compute_cutoff_utc(HISTORY_DAYS * DAY_S)

        self._prune_near_misses(min(max_age_s, MAX_NEAR_MISS_AGE_S))
        self._media_store.prune_files(cutoff_utc, self._config.max_mb * _BYTES_PER_MB, future_cutoff_utc)
        self._alert_store.flush_unsaved_events()
        self._alert_store.prune_alerts(cutoff_utc, future_cutoff_utc)
        self._dispatcher.apply_retention(cutoff_utc, active_camera_names, future_cutoff_utc)
        prune_state_files(self._state_directory, cutoff_utc, future_cutoff_utc)
        with suppress(sqlite3.Error, OSError):  # The next run retries.
            prune_track_indexes(self._state_directory, cutoff_utc, now.unix_time_s, future_cutoff_utc)
            self._feedback_store.prune_evidence()
            self._learning_retention.prune_expired(learning_cutoff_utc, now.unix_time_s, active_camera_names)

    def _prune_near_misses(self, max_age_s: float) -> None:
        cutoff_utc = self._retention_clock.compute_cutoff_utc(max_age_s)
        self._near_miss_recorder.apply_retention(cutoff_utc, self._retention_clock.compute_future_cutoff_utc(max_age_s))
