"""The generated secret, the tokens derived from it, and the read-only metrics token."""

import pytest

from monitor.common.errors import UserError
from monitor.config.dashboard import SECRET_FILENAME, generate_secret, load_or_create_secret
from monitor.config.schema import HttpConfig
from monitor.config.secrets import Secret
from monitor.web.security import MAX_FAILURES_PER_ADDRESS
from monitor.web.sessions import TOKEN_LIFETIMES_S, create_session, verify_token
from testing.dashboard import serve_dashboard
from testing.servers import http_client


def get_status_code(server, path, token=None, **options):
    if token:
        options["headers"] = {"Authorization": f"Bearer {token}"}
    return http_client.get(server.url + path, **options).status_code


def test_middleware_rejects_every_api_route_without_a_credential(server):
    paths = server.http_client.get("/openapi.json").json()["paths"]
    public_paths = {
        path
        for path, methods in paths.items()
        for method in methods
        if http_client.request(method, server.url + path).status_code != 401
    }
    assert public_paths == {"/metrics", "/healthz"}
    assert [get_status_code(server, path) for path in ("/", "/static/main.js", "/metrics", "/healthz")] == [200] * 4
    assert get_status_code(server, "/static/%2e%2e/api/alerts") == 404


def test_middleware_does_not_lock_out_the_generated_secret(server):
    assert {get_status_code(server, "/api/alerts", "incorrect") for _ in range(MAX_FAILURES_PER_ADDRESS + 1)} == {401}
    assert get_status_code(server, "/api/alerts", server.secret) == 200


def test_media_token_authorises_only_media_and_the_export(server):
    alert = server.add_alert()
    server.daemon.media_store.save_file(alert.id, "jpg", b"image")
    tokens = server.http_client.post("/api/session").json()
    query = {"media_token": tokens["media_token"]}
    paths = (f"/media/{alert.id}.jpg", "/api/alerts.csv", "/api/alerts", "/api/live")
    assert [get_status_code(server, path, params=query) for path in paths] == [200, 200, 401, 401]
    assert http_client.post(f"{server.url}/api/session", params=query).status_code == 401
    assert get_status_code(server, "/api/alerts", headers={"X-Session-Token": tokens["media_token"]}) == 401
    assert get_status_code(server, "/api/alerts", headers={"X-Session-Token": tokens["session_token"]}) == 200


def test_verify_token_rejects_expired_altered_and_malformed_tokens():
    secret = generate_secret()
    token = create_session(secret, 1000).session_token
    expiry_unix_time_s = 1000 + TOKEN_LIFETIMES_S["session"]
    assert verify_token(secret, "session", token, expiry_unix_time_s - 1)
    assert not verify_token(secret, "session", token, expiry_unix_time_s)
    assert not verify_token(generate_secret(), "session", token, 1000)
    for invalid_token in ("", ".", "é.é", f"9{token}"):
        assert not verify_token(secret, "session", invalid_token, 1000)


@pytest.mark.parametrize("settings", [{}, {"password": Secret("dashboard password")}])
def test_metrics_token_authorises_only_metrics(tmp_path, settings):
    with serve_dashboard(tmp_path, metrics_token=Secret("read-only"), **settings) as server:
        assert get_status_code(server, "/metrics") == 401
        assert get_status_code(server, "/metrics", "read-only") == 200
        assert get_status_code(server, "/api/alerts", "read-only") == 401
        assert http_client.post(f"{server.url}/api/session", auth=("", "read-only")).status_code == 401


def test_metrics_token_must_differ_from_the_full_access_token():
    with pytest.raises(ValueError, match="must differ"):
        HttpConfig(token=Secret("same token"), metrics_token=Secret("same token"))


def test_configured_password_disables_the_generated_secret(tmp_path):
    secret = load_or_create_secret(tmp_path)
    with serve_dashboard(tmp_path, password=Secret("dashboard password")) as server:
        assert get_status_code(server, "/api/alerts", secret.value) == 401


def test_secret_file_is_private_persistent_and_validated(tmp_path):
    path = tmp_path / SECRET_FILENAME
    assert load_or_create_secret(tmp_path) == load_or_create_secret(tmp_path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text("")
    with pytest.raises(UserError, match="64 hexadecimal digits"):
        load_or_create_secret(tmp_path)
    path.chmod(0o644)
    with pytest.raises(UserError, match="mode 0600"):
        load_or_create_secret(tmp_path)
