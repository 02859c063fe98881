"""Migration of `alerts.db`."""

from monitor.storage.alert_database import open_alerts_database
from monitor.storage.alert_queries import AlertFilter, AlertQueries
from monitor.storage.arming_store import ArmingStore
from monitor.storage.feedback_store import FeedbackStore
from testing.databases import make_alert, open_event_stores


def test_migration_preserves_alerts_and_evidence(tmp_path, version_1_path):
    queries = AlertQueries(open_alerts_database(tmp_path))
    page = queries.list_alerts(AlertFilter(), 10)
    assert [(alert.cause, alert.name, verdict) for alert, verdict in page] == [
        ("way", None, "real"),
        ("pace", None, "normal"),
    ]
    evidence = queries.find_alert(page[0][0].id).evidence
    assert evidence.explanation.scores
    assert evidence.suppression_rule.cause == "way"
    assert evidence.example is None


def test_migration_preserves_feedback(tmp_path, version_1_path):
    feedback = FeedbackStore(open_alerts_database(tmp_path)).load_feedback("gate")
    assert list(feedback.zones) == ["lawn"]
    assert [suppression.cause for suppression in feedback.suppressions] == ["pace"]
    assert feedback.labels == []


def test_migration_preserves_arming_and_outbox(tmp_path, version_1_path):
    arming_store = ArmingStore(open_alerts_database(tmp_path))
    assert arming_store.is_armed("gate")
    assert not arming_store.is_armed("yard")
    _, outbox = open_event_stores(tmp_path)
    assert outbox.count_pending_events("hook") == 4
    assert outbox.seek_next_event("hook").alert.cause == "pace"


def test_migration_enables_label_filter(tmp_path, version_1_path):
    alert_store, _ = open_event_stores(tmp_path)
    alert = make_alert(name="fall")
    alert_store.record_event("started", alert)
    queries = AlertQueries(open_alerts_database(tmp_path))
    assert queries.list_alerts(AlertFilter(label_name="fall"), 10) == [(alert, "none")]
