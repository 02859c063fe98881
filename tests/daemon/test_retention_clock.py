"""Retention cutoffs under jumps of the system clock."""

import os

import pytest

from monitor.common.clock import DAY_S, Now
from monitor.daemon.retention_clock import MAX_JUMP_COUNT, RetentionClock

START_UNIX_TIME_S = 1_800_000_000
RETENTION_S = 30 * DAY_S


def run_clock(state_directory, start_day, running_days):
    """Return the clock of a daemon that starts `start_day` days after `START_UNIX_TIME_S` and runs `running_days`."""
    start_unix_time_s = START_UNIX_TIME_S + start_day * DAY_S
    retention_clock = RetentionClock(state_directory, Now(start_unix_time_s, 0))
    for day in range(1, running_days + 1):
        retention_clock.advance_clock(Now(start_unix_time_s + day * DAY_S, day * DAY_S))
    return retention_clock


def compute_cutoff_day(state_directory, start_day, running_days):
    """Return the cutoff at the end of `run_clock`, in days after `START_UNIX_TIME_S`."""
    cutoff_utc = run_clock(state_directory, start_day, running_days).compute_cutoff_utc(RETENTION_S)
    return (cutoff_utc - START_UNIX_TIME_S) / DAY_S


def test_cutoff_follows_clock_over_short_downtime(tmp_path):
    assert compute_cutoff_day(tmp_path, 0, 10) == -20
    assert compute_cutoff_day(tmp_path, 10.5, 1) == -18.5


def test_cutoff_ignores_start_one_year_ahead(tmp_path, caplog):
    run_clock(tmp_path, 0, 10)
    assert compute_cutoff_day(tmp_path, 375, 0) == -20
    assert "+365.0 days" in caplog.text
    assert compute_cutoff_day(tmp_path, 375, 2) == -18
    assert compute_cutoff_day(tmp_path, 12, 1) == -17


def test_cutoff_ignores_jump_while_running(tmp_path):
    retention_clock = RetentionClock(tmp_path, Now(START_UNIX_TIME_S, 0))
    retention_clock.advance_clock(Now(START_UNIX_TIME_S + 365 * DAY_S, 60))
    assert retention_clock.compute_cutoff_utc(RETENTION_S) == START_UNIX_TIME_S + 60 - RETENTION_S


def test_cutoff_accepts_jump_after_one_retention_period(tmp_path):
    run_clock(tmp_path, 0, 0)
    assert compute_cutoff_day(tmp_path, 100, 29) == -1
    assert compute_cutoff_day(tmp_path, 129, 1) == 100


def test_cutoff_recovers_from_start_in_1970(tmp_path):
    run_clock(tmp_path, 0, 10)
    run_clock(tmp_path, -START_UNIX_TIME_S / DAY_S, 0)
    assert compute_cutoff_day(tmp_path, 10, 0) == pytest.approx(-20)


def test_cutoff_survives_more_jumps_than_are_stored(tmp_path):
    for start_index in range(MAX_JUMP_COUNT + 5):
        assert compute_cutoff_day(tmp_path, 2 * start_index, 0) == -30


@pytest.mark.parametrize("record_text", [None, "", "{"])
def test_cutoff_uses_database_times_without_valid_record(tmp_path, record_text):
    (tmp_path / "alerts.db").touch()
    os.utime(tmp_path / "alerts.db", (START_UNIX_TIME_S, START_UNIX_TIME_S))
    if record_text is not None:
        (tmp_path / "clock.json").write_text(record_text)
    assert compute_cutoff_day(tmp_path, 365, 0) == -30


def test_future_cutoff_is_absent_for_one_retention_period_after_jump(tmp_path):
    assert run_clock(tmp_path, 0, 0).compute_future_cutoff_utc(RETENTION_S) == START_UNIX_TIME_S + DAY_S
    assert run_clock(tmp_path, -365, 29).compute_future_cutoff_utc(RETENTION_S) is None
    assert run_clock(tmp_path, -336, 1).compute_future_cutoff_utc(RETENTION_S) == START_UNIX_TIME_S - 334 * DAY_S
