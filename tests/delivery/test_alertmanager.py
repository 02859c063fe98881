"""Delivery to a real Prometheus Alertmanager."""

import pytest
from msgspec.structs import replace

from monitor.delivery import alertmanager
from testing.databases import make_alert, make_ended_alert
from testing.marks import requires_programs
from testing.polling import wait_until
from testing.receivers import make_receiver
from testing.servers import BackgroundProcess, find_free_port, http_client

pytestmark = requires_programs("prometheus-alertmanager")


@pytest.fixture
def alertmanager_url(tmp_path):
    config_path = tmp_path / "alertmanager.yaml"
    config_path.write_text("route: {receiver: none}\nreceivers: [{name: none}]")
    port = find_free_port()
    with BackgroundProcess(
        "prometheus-alertmanager",
        f"--config.file={config_path}",
        f"--storage.path={tmp_path}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
        port=port,
    ):
        yield f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("min_firing_s", [0, 330])
def test_alertmanager_sender_fires_relabels_and_resolves(
    alertmanager_url, dispatcher, outbox, monkeypatch, min_firing_s
):
    def list_firing_alerts():
        return http_client.get(f"{alertmanager_url}/api/v2/alerts").json()

    monkeypatch.setattr(alertmanager, "RESEND_INTERVAL_S", 0)
    receiver = make_receiver("alertmanager", alertmanager_url, min_firing_s=min_firing_s)
    dispatcher.configure_receivers({"alertmanager": receiver})
    alert = make_alert()
    dispatcher.publish_event("started", alert)
    (firing_alert,) = wait_until(list_firing_alerts)
    assert firing_alert["labels"]["camera"] == alert.source
    assert firing_alert["labels"]["id"] == alert.id
    wait_until(lambda: list_firing_alerts()[0]["endsAt"] > firing_alert["endsAt"])

    labelled_alert = replace(alert, name="fall")
    dispatcher.publish_event("named", labelled_alert)
    wait_until(lambda: [firing["labels"].get("name") for firing in list_firing_alerts()] == ["fall"])

    dispatcher.publish_event("ended", make_ended_alert(labelled_alert))
    wait_until(lambda: outbox.count_pending_events("alertmanager") == 0)
    assert len(list_firing_alerts()) == (1 if min_firing_s else 0)
