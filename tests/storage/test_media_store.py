"""The quota and retention of snapshots and clips."""

import errno
from pathlib import Path

import pytest

from monitor.alerts.alert import generate_alert_id
from monitor.alerts.near_miss import generate_near_miss_id
from monitor.common.clock import DAY_S
from monitor.storage.disk_space import BLOCK_BYTES
from monitor.storage.media_store import MediaStore

QUOTA_BYTES = 1e6


@pytest.fixture
def media_store(tmp_path):
    media_store = MediaStore(tmp_path)
    media_store.prune_files(0, QUOTA_BYTES)
    return media_store


def filter_ids_with_clip(media_store, alert_ids):
    return [alert_id for alert_id in alert_ids if media_store.find_file(alert_id, "mp4")]


def test_save_file_on_full_disk_drops_and_counts_file(tmp_path, media_store, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", raise_disk_full)
    assert not media_store.save_file("a", "mp4", b"clip")
    assert media_store.failed_write_count == 1
    assert list(tmp_path.glob("media/*")) == []


def test_media_store_deletes_oldest_files_by_size_and_age(media_store):
    alert_ids = [generate_alert_id(day * DAY_S) for day in range(1, 21)]
    for alert_id in alert_ids:
        assert media_store.save_file(alert_id, "mp4", bytes(100_000))
        assert media_store.size_bytes <= QUOTA_BYTES
    remaining_ids = filter_ids_with_clip(media_store, alert_ids)
    assert len(remaining_ids) >= 8
    assert remaining_ids == alert_ids[-len(remaining_ids) :]
    media_store.prune_files(18.5 * DAY_S, QUOTA_BYTES)
    assert filter_ids_with_clip(media_store, alert_ids) == alert_ids[-2:]


def test_media_store_evicts_newer_near_misses_before_any_alert(media_store):
    alert_ids = [generate_alert_id(day * DAY_S) for day in range(1, 10)]
    near_miss_id = generate_near_miss_id(20 * DAY_S)
    media_store.save_file(near_miss_id, "jpg", bytes(100_000))
    for alert_id in alert_ids:
        media_store.save_file(alert_id, "mp4", bytes(100_000))
    assert media_store.find_file(near_miss_id, "jpg") is None
    assert filter_ids_with_clip(media_store, alert_ids) == alert_ids

    media_store.save_file(near_miss_id, "jpg", bytes(100_000))
    assert media_store.find_file(near_miss_id, "jpg") is None
    assert filter_ids_with_clip(media_store, alert_ids) == alert_ids
    assert media_store.size_bytes <= QUOTA_BYTES


def test_prune_files_deletes_future_files_unless_protected(media_store):
    current_id, protected_id, future_id = (generate_alert_id(day * DAY_S) for day in (11, 375, 376))
    alert_ids = ["undated", current_id, protected_id, future_id]
    for alert_id in alert_ids:
        media_store.save_file(alert_id, "mp4", b"clip")
    media_store.set_protected_alert_ids({protected_id})
    media_store.prune_files(DAY_S, QUOTA_BYTES)
    assert filter_ids_with_clip(media_store, alert_ids) == alert_ids
    media_store.prune_files(DAY_S, QUOTA_BYTES, future_cutoff_utc=11 * DAY_S)
    assert filter_ids_with_clip(media_store, alert_ids) == ["undated", current_id, protected_id]
    assert media_store.size_bytes == 2 * BLOCK_BYTES


def test_media_store_deletes_partial_files_at_start(tmp_path, media_store):
    for name in ("partial", ".a.mp4.123.partial"):
        (tmp_path / "media" / name).touch()
    MediaStore(tmp_path)
    assert list(tmp_path.glob("media/*")) == []
