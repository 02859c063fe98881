"""Authentication with a configured password, and the host, origin and body size checks."""

import socket

import pytest

from monitor.common.errors import UserError
from monitor.config.loader import load_daemon_config
from monitor.config.secrets import Secret
from monitor.web.security import FAILURE_WINDOW_S, MAX_BODY_BYTES, MAX_FAILURES_PER_ADDRESS, LoginRateLimiter
from testing.cli import assert_refused, run_cli
from testing.dashboard import serve_dashboard

PASSWORD = "c4nary pä:ss"
TOKEN = "c4nary-token"


@pytest.fixture
def protected_server(tmp_path):
    settings = {"password": Secret(PASSWORD), "token": Secret(TOKEN), "external_url": "https://monitor.example/cams"}
    with serve_dashboard(tmp_path, **settings) as server:
        yield server


def get_status_code_for_host(server, host):
    return server.http_client.get("/", auth=("", TOKEN), headers={"Host": host}).status_code


def test_run_rejects_public_address_without_password(tmp_path):
    assert_refused(run_cli("run", tmp_path / "a.mp4", "--listen", "0.0.0.0:0"), "http.password", "127.0.0.1")


@pytest.mark.parametrize(
    ("http_yaml", "expected_message"),
    [
        ("{listen: '[::]:9180'}", "would expose the cameras"),
        ("{listen: '0.0.0.0:9180', password: c4nary}", "at least 8"),
        ("{external_url: 'https://me:c4nary@monitor.example'}", "no credentials"),
    ],
)
def test_config_rejects_unsafe_settings_without_quoting_secrets(tmp_path, http_yaml, expected_message):
    config_path = tmp_path / "config.yaml"
    config_path.write_text(f"http: {http_yaml}")
    with pytest.raises(UserError, match=expected_message) as error_info:
        load_daemon_config(config_path)
    assert "c4nary" not in str(error_info.value)


def test_middleware_requires_password_or_token_except_for_health_check(protected_server):
    client = protected_server.http_client
    alert = protected_server.add_alert()
    protected_server.daemon.media_store.save_file(alert.id, "jpg", b"image")
    paths = ["/", "/static/main.js", "/metrics", "/openapi.json", "/api/live", "/api/alerts.csv"]
    for path in [*paths, f"/media/{alert.id}.jpg"]:
        assert client.get(path).status_code == 401
        assert client.get(path, auth=("anyone", PASSWORD)).status_code == 200
        response = client.get(path, headers={"Authorization": f"Bearer {TOKEN}"})
        assert response.status_code == 200
        assert "c4nary" not in response.text
    assert protected_server.put_verdict(alert, "real").status_code == 401
    assert client.get("/healthz").status_code == 200


def test_middleware_blocks_correct_password_after_failure_limit(protected_server):
    invalid_authorizations = ("Basic not base64", "Bearer", "Bearer wrong", "Digest x")
    for index in range(MAX_FAILURES_PER_ADDRESS):
        authorization = invalid_authorizations[index % len(invalid_authorizations)]
        headers = {"Authorization": authorization, "X-Forwarded-For": f"192.0.2.{index}"}
        assert protected_server.http_client.get("/", headers=headers).status_code == 401
    assert protected_server.http_client.get("/", auth=("", PASSWORD)).status_code == 429


def test_rate_limiter_blocks_one_address_for_one_window():
    rate_limiter = LoginRateLimiter()
    for _ in range(MAX_FAILURES_PER_ADDRESS):
        rate_limiter.record_failure("a", 1000)
    assert rate_limiter.is_blocked("a", 1001)
    assert not rate_limiter.is_blocked("b", 1001)
    assert not rate_limiter.is_blocked("a", 1000 + FAILURE_WINDOW_S)


def test_rate_limiter_counts_from_zero_in_next_window():
    rate_limiter = LoginRateLimiter()
    for window_start_s in (1000, 1000 + FAILURE_WINDOW_S):
        for _ in range(MAX_FAILURES_PER_ADDRESS):
            assert not rate_limiter.is_blocked("a", window_start_s)
            rate_limiter.record_failure("a", window_start_s)
        assert rate_limiter.is_blocked("a", window_start_s)


def test_middleware_accepts_only_own_host_names(protected_server):
    expected_status_codes = {
        "localhost:8000": 200,
        "[::1]": 200,
        "Monitor.Example": 200,
        "monitor.example.other.example": 400,
        "other.example": 400,
        "other.example@localhost": 400,
        "192.0.2.1": 400,
        "[": 400,
        "": 400,
    }
    status_codes = {host: get_status_code_for_host(protected_server, host) for host in expected_status_codes}
    assert status_codes == expected_status_codes


def test_middleware_accepts_machine_name_when_listening_publicly(tmp_path):
    with serve_dashboard(tmp_path, listen=("0.0.0.0", 0), token=Secret(TOKEN)) as server:  # It still binds to loopback.
        assert get_status_code_for_host(server, f"{socket.gethostname()}.local:9180") == 200
        assert get_status_code_for_host(server, "other.example") == 400


def test_middleware_rejects_cross_origin_writes(protected_server):
    alert = protected_server.add_alert()
    protected_server.http_client.auth = ("", PASSWORD)
    for origin in ("https://other.example", "null", "http://127.0.0.1:1", "http://monitor.example"):
        assert protected_server.put_verdict(alert, "real", headers={"Origin": origin}).status_code == 403
    assert protected_server.put_verdict(alert, "real", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert protected_server.list_alert_ids(verdict="real") == []
    for origin in (protected_server.url, "https://monitor.example"):
        assert protected_server.put_verdict(alert, "real", headers={"Origin": origin}).status_code == 204


def test_server_rejects_oversized_chunked_and_malformed_bodies(server):
    def put_body(content):
        headers = {"Content-Type": "application/json"}
        return server.http_client.put("/api/snooze?camera=gate", content=content, headers=headers)

    assert put_body(b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert put_body(iter([b"{}"])).status_code == 413
    for content in (b"[" * 10_000, b"\xff", b"", b'{"seconds": NaN}', b'{"seconds": -1}', b'{"seconds": 1e9}'):
        response = put_body(content)
        assert response.status_code in (400, 422)
        assert isinstance(response.json()["detail"], str)
