"""The assembled application: its health check, its OpenAPI document and its startup."""

import re
import time
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from monitor.common.errors import UserError
from monitor.daemon.command_queue import QueueBusyError
from monitor.web.app import STATIC_DIRECTORY
from monitor.web.server import create_listener
from testing.dashboard import serve_dashboard
from testing.databases import copy_version_1_alerts_database, corrupt_stored_values
from testing.servers import WebhookServer


def test_health_check_fails_when_status_is_stale(server, monkeypatch):
    stale_status = replace(server.daemon.get_status(), monotonic_s=time.monotonic() - 60)
    monkeypatch.setattr(server.daemon.commands, "get_status", lambda: stale_status)
    assert server.http_client.get("/healthz").status_code == 503


def test_create_listener_reports_port_in_use(server):
    with pytest.raises(UserError, match="already in use"):
        create_listener("127.0.0.1", urlsplit(server.url).port)


def test_app_responds_with_503_when_command_queue_is_busy(server, monkeypatch):
    def reject_command(_command):
        raise QueueBusyError

    monkeypatch.setattr(server.daemon.command_queue, "submit_and_wait", reject_command)
    response = server.http_client.get("/api/zones?camera=gate")
    assert response.status_code == 503
    assert "nothing was changed" in response.json()["detail"]


def test_openapi_document_covers_dashboard_paths(server):
    scripts = "".join(path.read_text() for path in STATIC_DIRECTORY.glob("*.js"))
    path_literals = re.findall(r"[\"`](/api/.*?)[\"`]", scripts)
    called_paths = {re.sub(r"\$\{.*?}", "{alert_id}", literal) for literal in path_literals}
    assert len(called_paths) > 5
    assert called_paths <= set(server.http_client.get("/openapi.json").json()["paths"])


def test_openapi_document_is_complete_and_stable(server):
    response = server.http_client.get("/openapi.json")
    document = response.json()
    schemas = document["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/(\w+)", response.text)) <= set(schemas)
    server.add_alert()
    (listed_alert,) = server.http_client.get("/api/alerts").json()
    assert set(listed_alert) == set(schemas["AlertSummary"]["properties"])
    assert server.http_client.get("/openapi.json").json() == document


def test_app_ignores_opentelemetry_environment_variables(tmp_path, monkeypatch):
    with WebhookServer() as collector:
        monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        for signal_name in ("TRACER", "METER", "LOGGER"):  # Loading this provider would fail the request.
            monkeypatch.setenv(f"OTEL_PYTHON_{signal_name}_PROVIDER", "not_installed")
        with serve_dashboard(tmp_path) as server:
            assert server.http_client.get("/api/alerts").status_code == 200
        assert collector.request_count == 0


@pytest.mark.parametrize("sql_literal", ["x'c1'", "NULL", "CAST(x'ff' AS TEXT)"])
def test_daemon_starts_with_unreadable_values(tmp_path, sql_literal):
    corrupt_stored_values(copy_version_1_alerts_database(tmp_path), sql_literal)
    with serve_dashboard(tmp_path) as server:
        assert server.list_alert_ids() == []
        for route in ("zones", "names", "learned"):
            assert server.http_client.get(f"/api/{route}?camera=gate").status_code == 200
