"""Bound the number of HTTP connections and the time for which each waits for its client.

Uvicorn has no timeout for a first request, a partial request or an unread response. These are added through two of
its extension points: a protocol class, which sees connections, and an ASGI middleware, which sees requests.
"""

import asyncio
from typing import cast

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 200

REQUEST_TIMEOUT_S = 10.0
"""The time limit for a request's headers and body together. Receiving bytes does not restart it."""

SEND_TIMEOUT_S = 60.0
"""The time limit for the client to read one chunk of a response."""

type _SocketAddress = tuple[str, int]
type _ConnectionKey = tuple[_SocketAddress, _SocketAddress]
"""The client address and the server address, which both the protocol and the ASGI scope provide."""


class ConnectionLimiter:
    """ASGI middleware that aborts connections whose client is too slow.

    A connection has a timer whenever it waits for its client. Above `MAX_CONNECTIONS`, the connection that has waited
    longest is aborted, so that idle connections cannot exclude a new one.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._transports: dict[_ConnectionKey, asyncio.Transport] = {}
        self._timers: dict[_ConnectionKey, asyncio.TimerHandle] = {}  # Ordered from oldest to newest.

    def create_protocol_class(self) -> type[asyncio.Protocol]:
        """Return the class to pass to `uvicorn.Config` as `http`."""
        limiter = self

        class LimitedProtocol(H11Protocol):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                stream_transport = cast(asyncio.Transport, transport)
                super().connection_made(stream_transport)
                client_address = transport.get_extra_info("peername")[:2]
                server_address = transport.get_extra_info("sockname")[:2]
                self._limiter_key = (client_address, server_address)
                limiter._add_connection(self._limiter_key, stream_transport)

            def connection_lost(self, exc: Exception | None) -> None:
                limiter._remove_connection(self._limiter_key)
                super().connection_lost(exc)

        return LimitedProtocol

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Suspend the connection's timer from the end of the request to the start of the response."""
        key = (scope["client"], scope["server"])
        transport = self._transports.get(key)
        if transport is None:  # The client has already disconnected.
            await self._app(scope, receive, send)
            return
        has_response_started = False

        async def receive_with_timeout() -> Message:
            message = await receive()
            if not has_response_started and not message.get("more_body"):
                self._cancel_timer(key)
            return message

        async def send_with_timeout(message: Message) -> None:
            nonlocal has_response_started
            has_response_started = True
            self._start_timer(key, SEND_TIMEOUT_S)
            await send(message)
            is_last_chunk = message["type"] == "http.response.body" and not message.get("more_body")
            if is_last_chunk and not transport.get_write_buffer_size():
                self._start_timer(key, REQUEST_TIMEOUT_S)

        headers = Headers(scope=scope)
        has_body = "transfer-encoding" in headers or int(headers.get("content-length", 0)) != 0
        if not has_body:
            self._cancel_timer(key)
        await self._app(scope, receive_with_timeout, send_with_timeout)

    def _add_connection(self, key: _ConnectionKey, transport: asyncio.Transport) -> None:
        self._transports[key] = transport
        self._start_timer(key, REQUEST_TIMEOUT_S)
        if len(self._transports) > MAX_CONNECTIONS:
            self._abort_connection(next(iter(self._timers)))

    def _remove_connection(self, key: _ConnectionKey) -> None:
        self._cancel_timer(key)
        self._transports.pop(key, None)

    def _abort_connection(self, key: _ConnectionKey) -> None:
        self._transports[key].abort()
        self._remove_connection(key)

    def _start_timer(self, key: _ConnectionKey, timeout_s: float) -> None:
        self._cancel_timer(key)
        if key in self._transports:
            self._timers[key] = asyncio.get_running_loop().call_later(timeout_s, self._abort_connection, key)

    def _cancel_timer(self, key: _ConnectionKey) -> None:
        timer = self._timers.pop(key, None)
        if timer:
            timer.cancel()
