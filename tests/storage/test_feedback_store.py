"""Storage of operator feedback."""

import pytest

from monitor.alerts.feedback import DrawnZone
from monitor.common.msgpack import encode_record
from monitor.config.schedule import WeeklyInterval
from monitor.storage import feedback_store
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.feedback_store import FeedbackStore
from monitor.storage.integrity import find_unreadable_values
from testing.databases import execute_sql

TRIANGLE = [(0, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ("Mon-Wed-Fri", WeeklyInterval(frozenset(range(5)), 0, 1440)),
        ("sat - any - MON, Wed 22:00-06:00", WeeklyInterval(frozenset({5, 6, 0, 2}), 1320, 480)),
        ("Tue--Wed", WeeklyInterval(frozenset({1, 2}), 0, 1440)),
        (", ,", WeeklyInterval(frozenset(range(7)), 0, 1440)),
    ],
)
def test_load_feedback_parses_hours_as_first_release_did(tmp_path, version_1_path, is_migrated, hours, expected):
    if is_migrated:
        open_alerts_database(tmp_path).close()
    execute_sql(version_1_path, "UPDATE zones SET body = ?", encode_record(DrawnZone("alert", TRIANGLE, [hours])))
    assert find_unreadable_values(tmp_path) == {}
    feedback = FeedbackStore(open_alerts_database(tmp_path)).load_feedback("gate")
    assert feedback.zones["lawn"].to_zone().hours == (expected,)


def test_prune_evidence_returns_deleted_count(tmp_path, version_1_path, monkeypatch):
    monkeypatch.setattr(feedback_store, "MAX_EVIDENCE_ROWS", 0)
    store = FeedbackStore(open_alerts_database(tmp_path))
    assert [store.prune_evidence() for _ in range(2)] == [1, 0]
