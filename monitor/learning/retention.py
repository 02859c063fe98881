"""Deletes expired learning data. No other module deletes it by age."""

import logging
from collections.abc import Collection
from pathlib import Path

from monitor.common.clock import DAY_S
from monitor.learning.model_paths import get_model_path, get_previous_model_path
from monitor.learning.snapshots import prune_snapshots
from monitor.storage.alert_history import prune_alert_history
from monitor.storage.sqlite import Database
from monitor.storage.training_database import list_cameras_with_history, list_stale_cameras
from monitor.storage.training_store import HISTORY_DAYS, TrainingStore

logger = logging.getLogger(__name__)


class LearningRetention:
    """Applies retention to the training stores, models and snapshots of all cameras."""

    def __init__(self, training_database: Database, state_directory: Path) -> None:
        self._database = training_database
        self._state_directory = state_directory
        self._last_cutoff_day: int | None = None

    def prune_expired(self, cutoff_utc: float, unix_time_s: float, active_camera_names: Collection[str]) -> None:
        """Delete and log the expired data.

        Args:
            cutoff_utc: The Unix time `HISTORY_DAYS` before the present, by a clock that ignores jumps.
            unix_time_s: The wall clock.
            active_camera_names: The configured cameras, which keep their models however long they are down.
        """
        for camera_name in list_stale_cameras(self._database, cutoff_utc):
            if camera_name not in active_camera_names:
                self._delete_camera(camera_name)
        cutoff_day = int(cutoff_utc // DAY_S)
        if cutoff_day != self._last_cutoff_day:
            for camera_name in list_cameras_with_history(self._database):
                TrainingStore(self._database, camera_name).prune_history(cutoff_utc, unix_time_s)
            prune_alert_history(self._database, cutoff_utc)
            self._last_cutoff_day = cutoff_day
        prune_snapshots(self._state_directory, cutoff_utc + HISTORY_DAYS * DAY_S)

    def _delete_camera(self, camera_name: str) -> None:
        TrainingStore(self._database, camera_name).delete_all_rows()
        get_model_path(self._state_directory, camera_name).unlink(missing_ok=True)
        get_previous_model_path(self._state_directory, camera_name).unlink(missing_ok=True)
        logger.info(f"{camera_name}: deleted its models and training data.")
