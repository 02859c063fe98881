"""Undelivered events survive restarts, retention and changes of receivers."""

import math
import time

import pytest

from monitor.common.clock import DAY_S
from monitor.storage.alert_queries import AlertFilter, AlertQueries
from monitor.storage.receiver_matching import Destination
from testing.databases import drain_events, execute_sql, make_alert, make_ended_alert, open_event_stores

FIRST = Destination("webhook", "a")
SECOND = Destination("webhook", "b")
THIRD = Destination("webhook", "c")
BROKER = Destination("mqtt", "d")


def test_outbox_keeps_pending_events_after_retention_and_restart(tmp_path, database):
    alert_store, outbox = open_event_stores(tmp_path)
    outbox.set_receivers(["fast", "slow"])
    alert = make_alert(DAY_S)
    ended_alert = make_ended_alert(alert)
    alert_store.record_event("started", alert)
    alert_store.record_event("ended", ended_alert)
    assert len(drain_events(outbox, "fast")) == 2
    alert_store.prune_alerts(2 * DAY_S)
    outbox.prune_events(2 * DAY_S)

    _, outbox = open_event_stores(tmp_path)
    outbox.set_receivers(["fast", "slow", "new"])
    assert AlertQueries(database).list_alerts(AlertFilter(), 10) == []
    assert drain_events(outbox, "fast") == []
    assert drain_events(outbox, "new") == []
    assert [event.alert for event in drain_events(outbox, "slow")] == [alert, ended_alert]


def test_seek_next_event_skips_unreadable_events(tmp_path):
    alert_store, outbox = open_event_stores(tmp_path)
    outbox.set_receivers(["hook"])
    for _ in range(3):
        alert_store.record_event("started", make_alert())
    execute_sql(tmp_path / "alerts.db", "UPDATE events SET body = '{' WHERE number != 2")
    assert [event.number for event in drain_events(outbox, "hook")] == [2]
    assert outbox.count_pending_events("hook") == 0


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize(
    ("destinations", "expected_counts"),
    [
        ({"x": SECOND, "y": FIRST}, {"x": 0, "y": 1}),
        ({"current": SECOND, "x": BROKER, "y": THIRD}, {"current": 0, "x": 0, "y": 1}),
        ({"current": SECOND, "x": BROKER}, {"current": 0, "x": 0}),
    ],
)
def test_set_receivers_transfers_backlog_only_to_successor(tmp_path, is_restarted, destinations, expected_counts):
    alert_store, outbox = open_event_stores(tmp_path)
    outbox.set_receivers(["lagging", "current"], {"lagging": FIRST, "current": SECOND})
    alert_store.record_event("started", make_alert())
    drain_events(outbox, "current")
    if is_restarted:
        _, outbox = open_event_stores(tmp_path)
    outbox.set_receivers(destinations, destinations)
    outbox.prune_events(0)
    _, outbox = open_event_stores(tmp_path)
    assert {name: len(drain_events(outbox, name)) for name in destinations} == expected_counts


@pytest.mark.parametrize(
    ("cutoff_utc", "future_offset_s", "expected_count"),
    [(0, None, 1), (math.inf, None, 0), (0, DAY_S, 1), (0, -364 * DAY_S, 0)],
)
@pytest.mark.parametrize("destinations", [{"old": SECOND}, {"new": FIRST}])
def test_outbox_keeps_removed_backlog_until_retention(
    tmp_path, destinations, cutoff_utc, future_offset_s, expected_count
):
    alert_store, outbox = open_event_stores(tmp_path)
    outbox.set_receivers(["old"], {"old": FIRST})
    alert_store.record_event("started", make_alert())
    outbox.set_receivers([])
    assert outbox.seek_next_event("old") is None

    _, outbox = open_event_stores(tmp_path)
    outbox.set_receivers([])
    outbox.prune_events(cutoff_utc, time.time() + future_offset_s if future_offset_s else None)
    outbox.set_receivers(destinations, destinations)
    assert len(drain_events(outbox, *destinations)) == expected_count
