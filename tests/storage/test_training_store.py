"""The training sample, and the rows that it stores."""

import shutil
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from monitor.common.clock import DAY_S, HOUR_S
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.track_buffer import BufferedTrack
from monitor.storage import training_store
from monitor.storage.training_database import COLUMNS_BY_TABLE, open_training_database
from monitor.storage.training_store import HISTORY_DAYS, TrainingStore
from testing.scenes import SCENE_VIEW

MONDAY_UTC = datetime(2026, 10, 12, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
ROWS_PER_TRACK = 10


@pytest.fixture
def store(tmp_path):
    return TrainingStore(open_training_database(tmp_path), "gate")


def make_track(episode_id=None, cause=None):
    row_bytes = bytearray(np.zeros(ROWS_PER_TRACK, MEASUREMENT_DTYPE).tobytes())
    return BufferedTrack(0, 2, row_bytes, ROWS_PER_TRACK, episode_id=episode_id, cause=cause)


def record_one_person(store, unix_time_s):
    store.add_tracks(unix_time_s, store.register_view(SCENE_VIEW, unix_time_s), HOUR_S, [make_track()])
    store.add_hourly_count(unix_time_s, HOUR_S, 1)


def test_columns_by_table_matches_schema(tmp_path):
    database = open_training_database(tmp_path)
    tables = database.fetch_all("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    schema_columns = {
        table: tuple(name for (name,) in database.fetch_all("SELECT name FROM pragma_table_info(?)", table))
        for (table,) in tables
    }
    assert schema_columns == COLUMNS_BY_TABLE


def test_training_store_reads_database_of_first_release(tmp_path):
    shutil.copy(Path(__file__).with_name("learning-format-1.bin"), tmp_path / "learning.db")
    store = TrainingStore(open_training_database(tmp_path), "gate")
    (measurement_set,) = store.load_measurement_sets()
    assert len(measurement_set.rows) == 60
    assert measurement_set.rows["box"].sum() == pytest.approx(122.3, abs=0.01)
    assert measurement_set.view.compute_similarity(SCENE_VIEW) > 0.99
    assert store.load_hourly_counts() == [(MONDAY_UTC, pytest.approx(141.14, abs=0.01), 3)]
    assert store.get_totals().person_count == 3
    assert store.load_state().detector == "motion"


def test_full_sample_is_subsampled_evenly_and_preserves_person_rate(store, monkeypatch):
    monkeypatch.setattr(training_store, "MAX_SAMPLE_ROWS", 30_000)
    view_id = store.register_view(SCENE_VIEW, 0)
    for hour in range(5 * 24):
        store.add_tracks(hour * HOUR_S, view_id, HOUR_S, [make_track() for _ in range(100)])
    measurement_sets = store.load_measurement_sets()
    row_counts = [len(measurement_set.rows) for measurement_set in measurement_sets]
    assert sum(row_counts) <= 30_000
    assert min(row_counts) > 2000
    assert store.get_totals() == (12_000, 5 * DAY_S)
    sampled_duration_s = sum(measurement_set.duration_s for measurement_set in measurement_sets)
    assert sum(row_counts) / ROWS_PER_TRACK / sampled_duration_s == pytest.approx(100 / HOUR_S, rel=0.12)

    store.add_tracks(100 * DAY_S, view_id, HOUR_S, [])
    store.prune_history(44 * DAY_S, 100 * DAY_S)
    assert store.get_totals() == (0, HOUR_S)


@pytest.mark.parametrize(
    ("regular_count", "alerted_count", "is_included"), [(5, 1, False), (2, 3, True), (200, 9, False), (200, 10, True)]
)
def test_load_measurement_sets_includes_alerted_tracks_only_if_common(store, regular_count, alerted_count, is_included):
    regular_tracks = [make_track() for _ in range(regular_count)]
    alerted_tracks = [make_track(str(number), "place") for number in range(alerted_count)]
    store.add_tracks(0, store.register_view(SCENE_VIEW, 0), HOUR_S, regular_tracks + alerted_tracks)
    expected_track_count = regular_count + (alerted_count if is_included else 0)
    assert len(store.load_measurement_sets()[0].rows) == ROWS_PER_TRACK * expected_track_count


def test_prune_history_deletes_future_rows_only_under_established_clock(store):
    record_one_person(store, MONDAY_UTC + 365 * DAY_S)
    for day in range(HISTORY_DAYS // 2):
        store.prune_history(0, MONDAY_UTC + day * DAY_S)
        assert store.get_totals().person_count == day + 1
        record_one_person(store, MONDAY_UTC + day * DAY_S)
    store.prune_history(0, MONDAY_UTC + 30 * DAY_S)
    assert store.get_totals().person_count == len(store.load_hourly_counts()) == HISTORY_DAYS // 2
