"""Unreadable values in `alerts.db` are reported and skipped."""

import pytest

from monitor.alerts.feedback import DrawnZone
from monitor.common.msgpack import encode_record
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.alert_queries import AlertFilter, AlertQueries
from monitor.storage.feedback_store import FeedbackStore
from monitor.storage.integrity import find_unreadable_values
from testing.cli import run_cli
from testing.databases import corrupt_stored_values, execute_sql, open_event_stores


@pytest.mark.parametrize("sql_literal", ["x'c1'", "NULL", "CAST(x'ff' AS TEXT)"])
def test_unreadable_values_are_reported_and_skipped(tmp_path, version_1_path, sql_literal):
    corrupted_tables = corrupt_stored_values(version_1_path, sql_literal)
    assert {location.partition("/")[0] for location in find_unreadable_values(tmp_path)} == corrupted_tables

    alert_store, outbox = open_event_stores(tmp_path)
    assert outbox.seek_next_event("hook") is None
    assert alert_store.recover_open_alerts() == []
    database = open_alerts_database(tmp_path)
    assert database.fetch_value("SELECT count(*) FROM alerts WHERE open") == 0
    assert AlertQueries(database).list_alerts(AlertFilter(), 10) == []
    feedback = FeedbackStore(database).load_feedback("gate")
    assert feedback.zones == {}
    assert feedback.suppressions == []
    assert [(label.policy, label.examples) for label in feedback.labels] == [("usual", ())]


def test_check_command_reports_unreadable_zone_without_migrating(tmp_path, version_1_path):
    invalid_zone = DrawnZone("alert", [(0, 0), (1, 0), (1, 1)], ["noon"])
    execute_sql(version_1_path, "UPDATE zones SET body = ?", encode_record(invalid_zone))
    config_path = tmp_path / "config.yaml"
    config_path.write_text(f"state_dir: {tmp_path}")
    result = run_cli("check", "--config", config_path)
    assert result.returncode != 0
    assert '"name": "zones/gate/lawn", "ok": false' in result.stdout
    assert execute_sql(version_1_path, "PRAGMA user_version") == [(1,)]
