"""The ranking, snapshots and retention of near misses, in a daemon without readers."""

import math
import sqlite3
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from unittest.mock import Mock, patch
from zoneinfo import ZoneInfo

import pytest

from monitor.common.clock import DAY_S, HOUR_S, Now
from monitor.config.schema import RetentionConfig, StandaloneConfig
from monitor.daemon.camera_spec import build_camera_specs
from monitor.daemon.factory import create_daemon
from monitor.daemon.near_miss_recorder import MAX_PENDING_SNAPSHOTS
from monitor.reader.supervisor_client import SupervisorClient
from monitor.transport.messages import MediaFile
from testing.dashboard import DEFAULT_CAMERAS, make_near_miss, record_near_miss


def apply_settings(daemon, timezone=None, **retention_settings):
    cameras = {"gate": DEFAULT_CAMERAS["gate"], "yard": DEFAULT_CAMERAS["gate"]}
    retention = RetentionConfig(**retention_settings)
    config = StandaloneConfig(cameras=cameras, detector="motion", timezone=timezone, retention=retention)
    daemon.apply_config(config, build_camera_specs(config))


def list_stored_ids(daemon, camera_name=None, kind=None):
    return [near_miss.id for near_miss, _ in daemon.commands.list_near_misses(camera_name, kind, 1000, 0)]


def list_media_stems(state_directory):
    return {path.stem for path in state_directory.glob("media/*")}


@pytest.fixture
def daemon(tmp_path):
    with ExitStack() as exit_stack:
        with patch("monitor.daemon.local_readers.SupervisorClient", spec=SupervisorClient):
            daemon = create_daemon(tmp_path, lambda alert: pytest.fail(f"Printed {alert}"), exit_stack)
        apply_settings(daemon)
        yield daemon


@pytest.fixture
def recorder(daemon):
    return daemon.near_miss_recorder


def test_recorder_keeps_ten_highest_of_each_camera_kind_and_day(tmp_path, daemon, recorder):
    unix_time_s = time.time()
    other_ids = [
        record_near_miss(recorder, make_near_miss(unix_time_s, score=0.0, source="yard")),
        record_near_miss(recorder, make_near_miss(unix_time_s, score=0.0, kind="silenced")),
        record_near_miss(recorder, make_near_miss(unix_time_s - 2 * DAY_S, score=9.9)),
    ]
    scores = [(7 * index) % 25 / 4 for index in range(25)]
    ids_by_score = {score: record_near_miss(recorder, make_near_miss(unix_time_s, score=score)) for score in scores}
    expected_ids = [ids_by_score[score] for score in sorted(scores, reverse=True)[:10]]
    assert list_stored_ids(daemon, "gate", "near_miss") == [*expected_ids, other_ids[-1]]
    assert set(list_stored_ids(daemon)) == list_media_stems(tmp_path) == {*expected_ids, *other_ids}
    assert daemon.media_store.size_bytes == 13 * 4096
    assert daemon.alert_store.last_event_number == 0


def test_recorder_starts_day_at_midnight_of_configured_timezone(daemon, recorder):
    apply_settings(daemon, timezone=ZoneInfo("Asia/Tokyo"))
    midnight_unix_time_s = datetime(2030, 1, 1, 15, tzinfo=UTC).timestamp()
    for offset_s in (-1, 1):
        record_near_miss(recorder, make_near_miss(midnight_unix_time_s + offset_s))
    assert [day for _, day in daemon.commands.list_near_misses(None, None, 10, 0)] == ["2030-01-02", "2030-01-01"]


def test_recorder_sets_minimum_score_of_pipeline_until_midnight(daemon, recorder):
    now = Now(time.time(), 0)
    recorder.poll(now)
    with patch.object(daemon.cameras["gate"], "set_min_near_miss_score") as set_min_score:
        for score in range(1, 13):
            record_near_miss(recorder, make_near_miss(now.unix_time_s, score=float(score)))
        assert [call.args[0] for call in set_min_score.call_args_list] == [*[-math.inf] * 9, 1, 2, 3]
        recorder.poll(Now(now.unix_time_s + 2 * DAY_S, 0))
        set_min_score.assert_called_with(-math.inf)
        apply_settings(daemon, near_misses=False)
        set_min_score.assert_called_with(math.inf)


def test_recorder_writes_late_snapshot_only_from_own_camera(tmp_path, recorder):
    near_miss = make_near_miss()
    recorder.publish_near_miss("started", near_miss)
    recorder.publish_near_miss("ended", near_miss)
    recorder.handle_media_file("yard", MediaFile(near_miss.id, "jpg", b"other camera"))
    recorder.handle_media_file("gate", MediaFile(near_miss.id, "mp4", b"clip"))
    assert list_media_stems(tmp_path) == set()
    recorder.handle_media_file("gate", MediaFile(near_miss.id, "jpg", b"image"))
    assert [path.read_bytes() for path in tmp_path.glob("media/*")] == [b"image"]


def test_recorder_writes_no_snapshot_of_open_discarded_or_displaced_episode(tmp_path, daemon, recorder):
    unix_time_s = time.time()
    still_open, discarded, displaced = (make_near_miss(unix_time_s, score=1.0) for _ in range(3))
    for near_miss in (still_open, discarded, displaced):
        recorder.publish_near_miss("started", near_miss)
    recorder.publish_near_miss("discarded", discarded)
    recorder.publish_near_miss("ended", displaced)
    expected_ids = {record_near_miss(recorder, make_near_miss(unix_time_s)) for _ in range(10)}
    for near_miss in (still_open, discarded, displaced):
        recorder.handle_media_file("gate", MediaFile(near_miss.id, "jpg", b"image"))
    assert set(list_stored_ids(daemon)) == list_media_stems(tmp_path) == expected_ids


def test_recorder_drops_oldest_pending_snapshot_and_still_lists_episode(tmp_path, daemon, recorder):
    oldest = make_near_miss()
    recorder.publish_near_miss("started", oldest)
    recorder.handle_media_file("gate", MediaFile(oldest.id, "jpg", b"image"))
    for _ in range(MAX_PENDING_SNAPSHOTS):
        recorder.publish_near_miss("started", make_near_miss())
    recorder.publish_near_miss("ended", oldest)
    assert list_stored_ids(daemon) == [oldest.id]
    assert list_media_stems(tmp_path) == set()


def test_recorder_logs_database_failure_once(tmp_path, recorder, caplog):
    with patch.object(recorder.store, "add_near_miss", side_effect=sqlite3.OperationalError("disk is full")):
        for _ in range(2):
            record_near_miss(recorder, make_near_miss())
    assert caplog.text.count("Near misses cannot be stored (disk is full)") == 1
    assert list_media_stems(tmp_path) == set()


@pytest.mark.parametrize(("retention_days", "max_age_days"), [(30, 7), (2, 2)])
def test_retention_expires_near_misses(tmp_path, daemon, recorder, retention_days, max_age_days):
    cutoff_unix_time_s = time.time() - max_age_days * DAY_S
    record_near_miss(recorder, make_near_miss(cutoff_unix_time_s - HOUR_S))
    record_near_miss(recorder, make_near_miss(time.time() + 3 * DAY_S))
    expected_id = record_near_miss(recorder, make_near_miss(cutoff_unix_time_s + HOUR_S))
    daemon.media_store.save_file(make_near_miss().id, "jpg", b"snapshot without a row")
    apply_settings(daemon, days=retention_days)
    assert set(list_stored_ids(daemon)) == list_media_stems(tmp_path) == {expected_id}


def test_retention_keeps_near_misses_after_clock_jump(tmp_path, daemon, recorder):
    expected_id = record_near_miss(recorder, make_near_miss())
    wrong_clock = Mock(time=lambda: time.time() + 20 * DAY_S, monotonic=time.monotonic)
    with patch("monitor.common.clock.time", wrong_clock):
        apply_settings(daemon)
    assert set(list_stored_ids(daemon)) == list_media_stems(tmp_path) == {expected_id}


def test_disabled_setting_deletes_near_misses_and_records_none(tmp_path, daemon, recorder):
    record_near_miss(recorder, make_near_miss())
    record_near_miss(recorder, make_near_miss(kind="silenced"))
    daemon.media_store.save_file("alert", "jpg", b"image")
    apply_settings(daemon, near_misses=False)
    record_near_miss(recorder, make_near_miss())
    assert list_stored_ids(daemon) == []
    assert list_media_stems(tmp_path) == {"alert"}
