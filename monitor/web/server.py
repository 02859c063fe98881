"""Runs the HTTP server on a background thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from monitor.common.errors import UserError
from monitor.web.connections import MAX_CONNECTIONS, ConnectionLimiter

_ACCEPT_BACKLOG = 128
_MAX_CONCURRENT_HANDLERS = 3 * MAX_CONNECTIONS
"""A handler can outlive its connection, so the connection limit alone does not bound the handlers."""

_SHUTDOWN_TIMEOUT_S = 0.5


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket. Port 0 selects any free port.

    Raises:
        UserError: The address cannot be bound.
    """
    address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=address_family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UserError(f"Cannot listen on {host}:{port} ({cause}). Choose another address with `listen`.") from None


def get_listener_url(listener: socket.socket) -> str:
    """Return the HTTP URL of the address that `listener` is bound to."""
    host, port = listener.getsockname()[:2]
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}"


@contextmanager
def run_server(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    """Serve `app` on `listener` until the context exits. Open connections do not delay the exit."""
    limiter = ConnectionLimiter(app)
    config = uvicorn.Config(
        limiter,
        http=limiter.create_protocol_class(),
        backlog=_ACCEPT_BACKLOG,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        proxy_headers=False,  # Otherwise a client could evade the login rate limit with X-Forwarded-For.
        limit_concurrency=_MAX_CONCURRENT_HANDLERS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.force_exit = True
        server.should_exit = True
        thread.join(_SHUTDOWN_TIMEOUT_S)
