"""Deletion of expired learning data."""

import logging

from monitor.common.clock import DAY_S
from monitor.learning.retention import LearningRetention
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import HISTORY_DAYS
from testing.simulation import MONDAY_UNIX_TIME_S


def test_retention_follows_cutoff_and_logs_deletions(tmp_path, training_store, record_hour, saved_model_path, caplog):
    caplog.set_level(logging.INFO)
    retention = LearningRetention(open_training_database(tmp_path), tmp_path)
    record_hour(MONDAY_UNIX_TIME_S + 5 * DAY_S)
    wrong_unix_time_s = MONDAY_UNIX_TIME_S + 365 * DAY_S

    retention.prune_expired(MONDAY_UNIX_TIME_S - HISTORY_DAYS * DAY_S, wrong_unix_time_s, ())
    assert training_store.get_totals().person_count == 201
    assert caplog.text == ""
    retention.prune_expired(MONDAY_UNIX_TIME_S + 2 * DAY_S, wrong_unix_time_s, ())
    assert "gate: deleted 200 learning tracks and 1 hourly counts" in caplog.text
    retention.prune_expired(MONDAY_UNIX_TIME_S + 6 * DAY_S, wrong_unix_time_s, ())
    assert "gate: deleted its models" in caplog.text
    assert not saved_model_path.exists()
