"""Delivery to webhooks through outages and changes of receivers."""

import socket

import pytest

from monitor.common.errors import UserError
from monitor.config.secrets import Secret
from testing.databases import make_alert
from testing.polling import wait_until
from testing.receivers import make_receiver
from testing.servers import WebhookServer, find_free_port


@pytest.fixture
def webhook():
    with WebhookServer() as server:
        yield server


def publish_alert(dispatcher):
    alert = make_alert()
    dispatcher.publish_event("started", alert)
    return alert


def wait_for_alert_ids(webhook):
    return wait_until(lambda: webhook.get_alert_ids("started"))


def test_dispatcher_delivers_in_order_after_outage_while_another_receiver_hangs(dispatcher, outbox, webhook):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        webhook.status_code = 503
        dispatcher.configure_receivers(
            {
                "unresponsive": make_receiver("webhook", f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}"),
                "hook": make_receiver("webhook", webhook.url, token=Secret("word")),
            }
        )
        alerts = [publish_alert(dispatcher) for _ in range(3)]
        wait_until(lambda: webhook.request_count > 10)
        webhook.status_code = 200
        wait_until(lambda: outbox.count_pending_events("hook") == 0)
        assert webhook.get_alert_ids("started") == [alert.id for alert in alerts]
        assert outbox.count_pending_events("unresponsive") == 3
        headers = webhook.accepted_requests[0]["headers"]
        assert headers["Authorization"] == "Bearer word"
        assert headers["Idempotency-Key"] == f"{alerts[0].id}-started"


def test_dispatcher_skips_repeatedly_rejected_event(dispatcher, webhook):
    webhook.status_code = 400
    dispatcher.configure_receivers({"hook": make_receiver("webhook", webhook.url)})
    publish_alert(dispatcher)
    wait_until(lambda: dispatcher.get_delivery_statuses()[0].outcome_counts["rejected"])
    webhook.status_code = 200
    alert = publish_alert(dispatcher)
    assert wait_for_alert_ids(webhook) == [alert.id]


def test_dispatcher_delivers_backlog_to_corrected_url(dispatcher, webhook):
    dispatcher.configure_receivers({"hook": make_receiver("webhook", f"http://127.0.0.1:{find_free_port()}")})
    alert = publish_alert(dispatcher)
    dispatcher.configure_receivers({"hook": make_receiver("webhook", webhook.url)})
    assert wait_for_alert_ids(webhook) == [alert.id]


def test_dispatcher_delivers_backlog_after_rename(dispatcher, webhook):
    with WebhookServer() as failing_webhook:
        failing_webhook.status_code = 503
        dispatcher.configure_receivers({"old": make_receiver("webhook", failing_webhook.url)})
        alert = publish_alert(dispatcher)
        dispatcher.configure_receivers({"new": make_receiver("webhook", webhook.url)})
        assert wait_for_alert_ids(webhook) == [alert.id]


def test_dispatcher_keeps_receivers_after_sqlite_error(dispatcher, database, webhook):
    dispatcher.configure_receivers({"old": make_receiver("webhook", webhook.url)})
    database.execute("CREATE TRIGGER fail BEFORE INSERT ON receiver_details BEGIN SELECT RAISE(FAIL, 'full'); END")
    with pytest.raises(UserError, match="previous ones are still in use"):
        dispatcher.configure_receivers({"new": make_receiver("webhook", webhook.url)})
    alert = publish_alert(dispatcher)
    assert wait_for_alert_ids(webhook) == [alert.id]
    assert [status.receiver_name for status in dispatcher.get_delivery_statuses()] == ["old"]
    assert database.fetch_all("SELECT name FROM receivers") == [("old",)]
