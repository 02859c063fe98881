"""Stores the snapshots and clips of alerts, and the snapshots of near misses, within a quota."""

import logging
import math
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from monitor.alerts.alert import MediaExtension
from monitor.alerts.near_miss import NEAR_MISS_ID_SUFFIX
from monitor.common.clock import to_utc_datetime
from monitor.common.files import delete_partial_files, write_atomically
from monitor.storage.disk_space import require_free_space, round_up_to_blocks

EVICTION_TARGET_FRACTION = 0.9
"""A save that exceeds the quota evicts down to this fraction of it, so that the directory is seldom listed."""

_ALERT_ID_PATTERN = re.compile(r"[\w-]{1,40}", re.ASCII)
_TIMESTAMP_PATTERN = re.compile(r"\d{8}T\d{6}Z")

logger = logging.getLogger(__name__)


class MediaStore:
    """The directory `media`. One thread writes, and any thread may call `find_file`.

    A file is named after its alert's id, which starts with a timestamp, so names sort by age. The quota is 0 until
    the first call of `prune_files`. The snapshot of a near miss is evicted first, and never causes the eviction of an
    alert's file.

    Attributes:
        size_bytes: The disk space that counts towards the quota.
        failed_write_count: The number of files that were dropped because of a write error or low disk space.
    """

    def __init__(self, state_directory: Path) -> None:
        self.size_bytes = 0
        self.failed_write_count = 0
        self._directory = state_directory / "media"
        self._protected_alert_ids: frozenset[str] = frozenset()
        self._max_bytes = 0.0
        self._is_failing = False
        self._directory.mkdir(exist_ok=True)
        with suppress(OSError):
            delete_partial_files(self._directory)
            (self._directory / "partial").unlink(missing_ok=True)  # The temporary file of releases up to 0.2.0.

    def set_protected_alert_ids(self, alert_ids: Collection[str]) -> None:
        """Set the alerts whose files are never deleted and do not count towards the quota."""
        self._protected_alert_ids = frozenset(alert_ids)

    def find_file(self, alert_id: str, extension: MediaExtension) -> Path | None:
        """Return the path of the alert's file, or None if it has none. `alert_id` may be untrusted input."""
        if not _ALERT_ID_PATTERN.fullmatch(alert_id):
            return None
        path = self._directory / f"{alert_id}.{extension}"
        return path if path.is_file() else None

    def save_file(self, alert_id: str, extension: MediaExtension, data: bytes) -> bool:
        """Write the alert's file, and evict the oldest files if the quota is exceeded. Return whether it was saved."""
        if not data or len(data) > self._max_bytes:
            return False
        try:
            require_free_space(self._directory, len(data))
            write_atomically(self._directory / f"{alert_id}.{extension}", data, sync=False)
        except OSError as error:
            if not self._is_failing:
                logger.warning(f"Snapshots and clips cannot be stored ({error.strerror}). Free some disk space.")
            self._is_failing = True
            self.failed_write_count += 1
            return False
        self._is_failing = False
        self.size_bytes += round_up_to_blocks(len(data))
        if self.size_bytes > self._max_bytes:
            self._delete_oldest_files(EVICTION_TARGET_FRACTION * self._max_bytes)
        return True

    def delete_file(self, alert_id: str, extension: MediaExtension) -> None:
        """Delete the unprotected file of an alert or near miss, if it has one."""
        path = self.find_file(alert_id, extension)
        if path is not None:
            with suppress(OSError):  # The next retention run retries.
                self._unlink_file(path)

    def prune_near_miss_files(self, cutoff_utc: float, stored_ids: Collection[str] | None = None) -> None:
        """Delete the snapshots of near misses that have expired or are no longer stored.

        Args:
            cutoff_utc: Those of near misses that started before this Unix time have expired. It may be infinite.
            stored_ids: The near misses that are stored, or None if that is unknown.
        """
        cutoff_timestamp = _format_timestamp(cutoff_utc) if math.isfinite(cutoff_utc) else None
        for path in self._directory.glob(f"*{NEAR_MISS_ID_SUFFIX}.jpg"):
            is_expired = cutoff_timestamp is None or path.name < cutoff_timestamp
            if is_expired or (stored_ids is not None and path.stem not in stored_ids):
                with suppress(OSError):
                    self._unlink_file(path)

    def prune_files(self, cutoff_utc: float, max_bytes: float, future_cutoff_utc: float | None = None) -> None:
        """Set the quota, and delete the unprotected files that have expired or exceed it.

        Args:
            cutoff_utc: The files of alerts that started before this Unix time have expired.
            max_bytes: The quota, which also applies to later calls of `save_file`.
            future_cutoff_utc: The files of alerts that started after this Unix time have a wrong date, and expire too.
        """
        self._max_bytes = max_bytes
        if future_cutoff_utc is not None:
            self._delete_future_files(_format_timestamp(future_cutoff_utc))
        self._delete_oldest_files(max_bytes, _format_timestamp(cutoff_utc))

    def _list_unprotected_files(self) -> list[Path]:
        """Return the files that may be deleted, oldest first."""
        paths = [path for path in self._directory.glob("*.*") if path.stem not in self._protected_alert_ids]
        return sorted(paths)

    def _unlink_file(self, path: Path) -> None:
        file_size = round_up_to_blocks(path.stat().st_size)
        path.unlink()
        self.size_bytes = max(0, self.size_bytes - file_size)

    def _delete_future_files(self, future_timestamp: str) -> None:
        deleted_count = 0
        with suppress(OSError):
            for path in self._list_unprotected_files():
                timestamp_match = _TIMESTAMP_PATTERN.match(path.name)
                if timestamp_match and timestamp_match.group() > future_timestamp:
                    path.unlink()
                    deleted_count += 1
        if deleted_count:
            logger.info(f"Retention deleted {deleted_count} snapshots and clips dated in the future.")

    def _delete_oldest_files(self, target_bytes: float, cutoff_timestamp: str = "") -> None:
        """Recompute `size_bytes`, delete the expired files, and then evict files down to `target_bytes`.

        The files of alerts are evicted only if they alone exceed the quota.
        """
        deleted_counts_by_setting = Counter[str]()
        with suppress(OSError):
            paths = self._list_unprotected_files()
            self.size_bytes = sum(round_up_to_blocks(path.stat().st_size) for path in paths)
            near_miss_paths = []
            alert_paths = []
            for path in paths:
                if path.name < cutoff_timestamp:
                    self._unlink_file(path)
                    deleted_counts_by_setting["retention.days"] += 1
                elif path.stem.endswith(NEAR_MISS_ID_SUFFIX):
                    near_miss_paths.append(path)
                else:
                    alert_paths.append(path)
            for evictable_paths in (near_miss_paths, alert_paths):
                if self.size_bytes <= self._max_bytes:
                    break
                for path in evictable_paths:
                    if self.size_bytes <= target_bytes:
                        break
                    self._unlink_file(path)
                    deleted_counts_by_setting["retention.max_mb"] += 1
        for setting, file_count in deleted_counts_by_setting.items():
            logger.info(f"Snapshots and clips deleted under `{setting}`: {file_count}.")


def _format_timestamp(unix_time_s: float) -> str:
    """Return the prefix of the ids of alerts that start at `unix_time_s`."""
    return f"{to_utc_datetime(unix_time_s):%Y%m%dT%H%M%SZ}"
