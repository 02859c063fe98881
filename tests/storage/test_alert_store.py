"""Storage and retention of alerts."""

import math

import pytest

from monitor.common.clock import DAY_S
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.alert_queries import AlertFilter, AlertQueries
from monitor.storage.alert_store import AlertStore
from monitor.storage.feedback_store import FeedbackStore
from monitor.storage.outbox import Outbox
from testing.databases import drain_events, make_alert, make_ended_alert, open_event_stores


def list_stored_alerts(state_directory):
    queries = AlertQueries(open_alerts_database(state_directory))
    return [alert for alert, _ in queries.list_alerts(AlertFilter(), 99)]


def test_event_numbers_continue_after_outbox_is_emptied(tmp_path):
    alert_store, outbox = open_event_stores(tmp_path)
    outbox.set_receivers(["hook"])
    alert_store.record_event("started", make_alert())
    drain_events(outbox, "hook")
    outbox.prune_events(0)
    alert_store, outbox = open_event_stores(tmp_path)
    alert_store.record_event("started", make_alert())
    assert len(drain_events(outbox, "hook")) == 1


def test_record_event_on_full_disk_delivers_once_and_stores_later(tmp_path, database, caplog):
    alert_store = AlertStore(database)
    outbox = Outbox(database, alert_store)
    outbox.set_receivers(["hook"])
    database.fetch_all("PRAGMA max_page_count = 1")  # SQLite now raises the same error as for ENOSPC.
    alerts = [make_alert() for _ in range(50)]
    for alert in alerts:
        alert_store.record_event("started", alert)
    assert alert_store.unsaved_event_count > 0
    assert caplog.text.count("disk is full") == 1
    assert [event.alert for event in drain_events(outbox, "hook")] == alerts

    database.fetch_all("PRAGMA max_page_count = 100000")
    assert alert_store.flush_unsaved_events() is None
    assert drain_events(outbox, "hook") == []
    assert list_stored_alerts(tmp_path) == alerts[::-1]


def test_prune_alerts_returns_deleted_count(tmp_path, version_1_path):
    alert_store, _ = open_event_stores(tmp_path)
    assert [alert_store.prune_alerts(math.inf) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("future_cutoff_utc", "expected_count"), [(None, 0), (11 * DAY_S, 1)])
def test_prune_alerts_deletes_future_alerts_unless_open_or_real(tmp_path, database, future_cutoff_utc, expected_count):
    current_alert = make_ended_alert(make_alert(11 * DAY_S))
    open_alert = make_alert(375 * DAY_S)
    real_alert = make_ended_alert(make_alert(376 * DAY_S))
    future_alert = make_ended_alert(make_alert(377 * DAY_S))
    alerts = [future_alert, real_alert, open_alert, current_alert]
    alert_store = AlertStore(database)
    for alert in alerts:
        alert_store.record_event("started", alert)
    FeedbackStore(database).set_verdict(real_alert.id, "real")
    assert alert_store.prune_alerts(DAY_S, future_cutoff_utc) == expected_count
    assert list_stored_alerts(tmp_path) == alerts[expected_count:]
