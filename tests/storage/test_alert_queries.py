"""Queries on stored alerts."""

from monitor.storage.alert_database import open_alerts_database
from monitor.storage.alert_queries import AlertFilter, AlertQueries
from testing.databases import execute_sql


def test_list_alerts_fills_page_past_unreadable_alert(tmp_path, version_1_path):
    execute_sql(version_1_path, "UPDATE alerts SET body = '{' WHERE verdict = 'real'")
    page = AlertQueries(open_alerts_database(tmp_path)).list_alerts(AlertFilter(), 1)
    assert [alert.cause for alert, _ in page] == ["pace"]
