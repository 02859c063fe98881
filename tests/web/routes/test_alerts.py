"""The routes for listing and exporting alerts, and for their verdicts and media."""

import csv
import io
import time
from itertools import combinations

from monitor.alerts.alert import AlertEvent
from monitor.common.clock import DAY_S, to_utc_datetime
from monitor.config.schema import ReceiverConfig
from monitor.config.urls import Address
from monitor.storage import feedback_store
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.alert_queries import AlertFilter, AlertQueries
from monitor.storage.alert_store import AlertStore
from monitor.web.routes import alerts as alert_routes
from testing.dashboard import make_alert, serve_dashboard
from testing.polling import wait_until
from testing.servers import WebhookServer


def store_in_one_transaction(alert_store, alerts):
    """Store `alerts` faster than `record_event` can. Their event numbers are negative, so that later ones are free."""
    events = [AlertEvent(number, "ended", alert) for number, alert in enumerate(alerts, -len(alerts))]
    alert_store._unsaved_events.extend(events)
    assert alert_store.flush_unsaved_events() is None


def test_list_alerts_filters_and_pages_newest_first(server):
    start_unix_time_s = round(time.time()) - 100
    kinds = ("behaviour", "presence", "camera")
    alerts = [
        server.add_alert(start_unix_time_s + index // 2, source="ab"[index % 2], kind=kinds[index % 3])
        for index in range(12)
    ]
    ids = [alert.id for alert in alerts]
    server.put_verdict(alerts[4], "real")
    assert server.list_alert_ids(limit=5) + server.list_alert_ids(before=ids[7]) == ids[::-1]
    assert server.list_alert_ids(camera="a", kind="presence") == [ids[10], ids[4]]
    assert server.list_alert_ids(camera="a", kind="presence", verdict="none") == [ids[10]]
    time_range = {
        "since": to_utc_datetime(start_unix_time_s + 1).isoformat(),
        "until": f"{to_utc_datetime(start_unix_time_s + 3):%Y-%m-%dT%H:%M:%S}",
    }
    assert server.list_alert_ids(**time_range) == ids[5:1:-1]
    assert server.list_alert_ids(**time_range, before=ids[9]) == ids[5:1:-1]
    assert server.list_alert_ids(**time_range, before=ids[4]) == ids[3:1:-1]
    assert server.list_alert_ids(camera="' OR 1 --") == []
    for invalid_parameters in ({"limit": 1001}, {"kind": "other"}, {"since": "yesterday"}):
        assert server.http_client.get("/api/alerts", params=invalid_parameters).status_code == 422


def test_every_filter_combination_uses_an_index(tmp_path):
    database = open_alerts_database(tmp_path)
    store_in_one_transaction(AlertStore(database), [make_alert(unix_time_s) for unix_time_s in range(1, 3001)])
    alert_queries = AlertQueries(database)
    progress_calls = []
    database._connection.set_progress_handler(lambda: progress_calls.append(True), 100)
    matching_values = {"camera": "gate", "kind": "behaviour", "verdict": "none"}
    unmatched_values = {"camera": "b", "kind": "camera", "verdict": "real"}
    ((middle_alert, _),) = alert_queries.list_alerts(AlertFilter(until_utc=1500), 1)
    field_combinations = [names for field_count in range(4) for names in combinations(matching_values, field_count)]
    for field_names in field_combinations:
        for unmatched_name in (None, *field_names):
            values = {name: matching_values[name] for name in field_names}
            if unmatched_name:
                values[unmatched_name] = unmatched_values[unmatched_name]
            progress_calls.clear()
            page = alert_queries.list_alerts(AlertFilter(**values, until_utc=2900), 10, middle_alert.id)
            assert len(page) == (0 if unmatched_name else 10)
            assert len(progress_calls) < 10


def test_export_includes_all_matches_and_escapes_formulas(server, monkeypatch):
    monkeypatch.setattr(alert_routes, "EXPORT_BATCH_SIZE", 2)
    alerts = [server.add_alert(source="=1+1", reason='@say "hi",\nthen go') for _ in range(5)]
    server.add_alert()
    text = server.http_client.get("/api/alerts.csv", params={"camera": "=1+1"}).content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["id"] for row in rows] == [alert.id for alert in reversed(alerts)]
    assert {(row["source"], row["reason"]) for row in rows} == {("'=1+1", '\'@say "hi",\nthen go')}


def test_stalled_export_blocks_neither_main_loop_nor_database(server):
    # The export is 20 MB, which is far larger than the socket buffers.
    store_in_one_transaction(server.daemon.alert_store, [make_alert(reason="x" * 10_000) for _ in range(2000)])
    with server.http_client.stream("GET", "/api/alerts.csv") as response:
        chunks = response.iter_raw()
        next(chunks)
        alert = server.daemon.command_queue.submit_and_wait(server.add_alert)
        assert server.put_verdict(alert, "real").status_code == 204
        assert server.list_alert_ids(verdict="real") == [alert.id]
        assert sum(len(chunk) for chunk in chunks) > 15e6


def test_real_verdict_exempts_alert_from_retention_until_cleared(tmp_path):
    with serve_dashboard(tmp_path) as server:
        real_alert = server.add_alert(unix_time_s=DAY_S)
        other_alert = server.add_alert(unix_time_s=DAY_S)
        for alert in (real_alert, other_alert):
            server.daemon.media_store.save_file(alert.id, "mp4", b"clip")
        server.put_verdict(real_alert, "real")
    with serve_dashboard(tmp_path) as server:
        (retained_alert,) = server.http_client.get("/api/alerts").json()
        assert retained_alert["id"] == real_alert.id
        assert retained_alert["verdict"] == "real"
        assert server.http_client.get(retained_alert["clip"]).content == b"clip"
        assert server.http_client.get(f"/media/{other_alert.id}.mp4").status_code == 404
        assert server.put_verdict(other_alert, "real").status_code == 404
        server.put_verdict(real_alert, "none")
    with serve_dashboard(tmp_path) as server:
        assert server.list_alert_ids() == []
        assert server.daemon.media_store.find_file(real_alert.id, "mp4") is None


def test_set_verdict_reports_limit_and_database_error(server, monkeypatch):
    monkeypatch.setattr(feedback_store, "MAX_REAL_ALERTS", 1)
    first_alert = server.add_alert()
    second_alert = server.add_alert()
    status_codes = [server.put_verdict(alert, "real").status_code for alert in (first_alert, first_alert, second_alert)]
    assert status_codes == [204, 204, 409]
    server.daemon.commands._feedback._feedback_store._database.execute("PRAGMA query_only = 1")
    response = server.put_verdict(first_alert, "none")
    assert response.status_code == 507
    assert "nothing was changed" in response.json()["detail"]
    assert server.list_alert_ids(verdict="real") == [first_alert.id]


def test_set_verdict_silences_falls_only_with_confirmation(populated_server, labelled_fall_alert):
    server, _ = populated_server
    client = server.http_client
    alert_url = f"/api/alerts/{labelled_fall_alert.id}"
    assert client.put(f"{alert_url}/verdict", json={"verdict": "real", "silence_falls": True}).status_code == 422
    for extra_fields, expected in (({}, False), ({"silence_falls": True}, True), ({}, False)):
        client.put(f"{alert_url}/verdict", json={"verdict": "normal", **extra_fields}).raise_for_status()
        alert = client.get(alert_url).json()
        assert (alert["teaches"], alert["can_silence_falls"], alert["silences_falls"]) == (False, True, expected)
        assert len(client.get("/api/learned?camera=gate").json()["lessons"]) == expected


def test_notifications_link_to_alert_page(tmp_path):
    with WebhookServer() as webhook, serve_dashboard(tmp_path, external_url="https://monitor.example/cams") as server:
        daemon = server.daemon
        receivers = {name: ReceiverConfig(type=name, url=Address(webhook.url)) for name in ("webhook", "alertmanager")}
        daemon._dispatcher.configure_receivers(receivers)
        daemon.command_queue.submit_and_wait(lambda: daemon._alert_publisher.publish_event("started", make_alert()))
        wait_until(lambda: len(webhook.accepted_requests) == 2)
        bodies = [request["body"] for request in webhook.accepted_requests]
        urls = [body["url"] if isinstance(body, dict) else body[0]["generatorURL"] for body in bodies]
        (alert_id,) = server.list_alert_ids()
        assert urls == [f"https://monitor.example/cams/#alerts/{alert_id}"] * 2
