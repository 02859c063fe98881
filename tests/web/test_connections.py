"""Timeouts and eviction of connections that wait for their client."""

import asyncio
import select
import socket
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

from monitor.web import connections
from monitor.web.server import create_listener, get_listener_url, run_server
from testing.polling import wait_until
from testing.servers import SECRETS_BY_URL, http_client

PARTIAL_HEADERS = "GET / HTTP/1.1\r\nHost: localhost\r\nX-Padding: "
PARTIAL_BODY = (
    "PUT /api/snooze?camera=gate HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {secret}\r\n"
    "Content-Type: application/json\r\nContent-Length: 16000\r\n\r\n"
)
UNAUTHORISED_BODY = PARTIAL_BODY.format(secret="incorrect")


def open_connection(url, request):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)
    connection.sendall(request.format(secret=SECRETS_BY_URL.get(url)).encode())
    return connection


def is_closed(connection, data=b""):
    """Send `data`, and return whether the server has closed `connection`."""
    with suppress(ConnectionError):
        connection.sendall(data)
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(65_536)
    return True


@pytest.mark.parametrize(
    ("request_start", "trickled_data"),
    [("", b""), (PARTIAL_HEADERS, b""), (PARTIAL_HEADERS, b"a"), (PARTIAL_BODY, b" "), (UNAUTHORISED_BODY, b" ")],
    ids=["idle", "partial headers", "trickled headers", "trickled body", "trickled body after a 401"],
)
def test_server_times_out_an_incomplete_request(server, monkeypatch, request_start, trickled_data):
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT_S", 0.3)
    with open_connection(server.url, request_start) as connection:
        wait_until(lambda: is_closed(connection, trickled_data), timeout_s=30)


@pytest.mark.parametrize("request_start", ["", PARTIAL_BODY], ids=["idle", "partial body"])
def test_server_responds_while_the_connection_limit_is_reached(server, monkeypatch, request_start):
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT_S", 600)
    with ExitStack() as exit_stack:
        connection_count = connections.MAX_CONNECTIONS + 50
        clients = [
            exit_stack.enter_context(open_connection(server.url, request_start)) for _ in range(connection_count)
        ]
        assert [http_client.get(server.url + path).status_code for path in ("/", "/metrics", "/healthz")] == [200] * 3
        wait_until(lambda: is_closed(clients[0]))
        assert not is_closed(clients[-1])


def test_server_times_out_unread_response_but_not_slow_handler(monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT_S", 1)
    monkeypatch.setattr(connections, "SEND_TIMEOUT_S", 1)
    app = FastAPI()
    finished_streams = []

    @app.put("/slow")
    async def echo_body_after_delay(body: dict):
        await asyncio.sleep(1.5)
        return body

    @app.get("/stream")
    async def get_endless_stream():
        async def generate_chunks():
            try:
                while True:
                    yield bytes(65_536)
                    await asyncio.sleep(0)
            finally:
                finished_streams.append(True)

        return StreamingResponse(generate_chunks())

    with create_listener("127.0.0.1", 0) as listener, run_server(app, listener):
        url = get_listener_url(listener)
        with open_connection(url, "GET /stream HTTP/1.1\r\nHost: localhost\r\n\r\n"):
            assert http_client.put(f"{url}/slow", json={"key": 1}).json() == {"key": 1}
            wait_until(lambda: finished_streams, timeout_s=30)
