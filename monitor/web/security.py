"""Host, authentication, origin and body size checks, which run before any route."""

import base64
import hmac
import socket
import time
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.schema import HttpConfig
from monitor.config.secrets import Secret
from monitor.config.urls import is_loopback
from monitor.web.responses import build_error_response
from monitor.web.sessions import verify_token

MAX_BODY_BYTES = 16 * 1024
MAX_FAILURES_PER_ADDRESS = 10
MAX_FAILING_ADDRESSES = 10_000
FAILURE_WINDOW_S = 60

_SAFE_METHODS = ("GET", "HEAD")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int


_INVALID_ORIGIN = _Origin("", "", 0)


class LoginRateLimiter:
    """Counts failed logins by client address. All counts expire `FAILURE_WINDOW_S` after the first failure."""

    def __init__(self) -> None:
        self._failure_counts: dict[str, int] = {}
        self._window_start_s = 0.0

    def is_blocked(self, client_address: str, monotonic_s: float) -> bool:
        """Return whether `client_address` has too many failures, or too many addresses have any."""
        if self._has_window_expired(monotonic_s):
            return False
        return (
            self._failure_counts.get(client_address, 0) >= MAX_FAILURES_PER_ADDRESS
            or len(self._failure_counts) >= MAX_FAILING_ADDRESSES
        )

    def record_failure(self, client_address: str, monotonic_s: float) -> None:
        """Count one failed login, starting a new window if none is active."""
        if not self._failure_counts or self._has_window_expired(monotonic_s):
            self._failure_counts.clear()
            self._window_start_s = monotonic_s
        self._failure_counts[client_address] = self._failure_counts.get(client_address, 0) + 1

    def _has_window_expired(self, monotonic_s: float) -> bool:
        return monotonic_s - self._window_start_s >= FAILURE_WINDOW_S


class SecurityMiddleware:
    """ASGI middleware that rejects unauthorised requests, and adds security headers to every response.

    Each check returns an error response, or None if the request passes.

    Args:
        app: The application to protect.
        http_config: The credentials and host names to accept.
        generated_secret: Accepted only if `http_config` has neither a password nor a token.
    """

    def __init__(self, app: ASGIApp, http_config: HttpConfig, generated_secret: Secret) -> None:
        self._app = app
        self._generated_secret = generated_secret
        self._access_secrets = [secret.encode() for secret in http_config.access_secrets]
        self._metrics_secrets = [secret.encode() for secret in http_config.metrics_secrets]
        self._rate_limiter = LoginRateLimiter()
        self._external_origin = _parse_origin(http_config.external_url or "")
        self._allowed_hosts = _list_allowed_hosts(http_config.listen[0], self._external_origin.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Respond with the first failed check's error, or pass the request to the application."""

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        error_response = None
        if scope["path"] != "/healthz":
            error_response = self._check_host(scope, headers) or self._authenticate_request(scope, headers)
        if error_response is None and scope["method"] not in _SAFE_METHODS:
            error_response = self._check_origin(headers) or _check_body_size(headers)
        handler = error_response or self._app
        await handler(scope, receive, send_with_security_headers)

    def _check_host(self, scope: Scope, headers: Headers) -> Response | None:
        """Prevent DNS rebinding, in which another site's name resolves to this server so that its pages can read it."""
        host = _parse_origin(f"http://{headers.get('host', '')}").host
        if is_loopback(host) or host in self._allowed_hosts or host == scope["server"][0]:
            return None
        detail = "This server does not accept that host name. Set it in `http.external_url`."
        return build_error_response(HTTPStatus.BAD_REQUEST, detail)

    def _authenticate_request(self, scope: Scope, headers: Headers) -> Response | None:
        if not self._access_secrets and self._has_generated_credential(scope, headers):
            return None
        configured_secrets = self._access_secrets
        if scope["path"] == "/metrics":
            configured_secrets = self._access_secrets + self._metrics_secrets
        if configured_secrets:
            return self._attempt_login(scope, headers, configured_secrets)
        if _is_public_path(scope["path"]):
            return None
        # A 256-bit secret needs no rate limit, and a limit would let any local user lock the owner out.
        detail = "Sign in with the link that `slda-monitor dashboard` prints, or send its secret as a bearer token."
        challenge = {"WWW-Authenticate": 'Bearer realm="slda-monitor"'}
        return build_error_response(HTTPStatus.UNAUTHORIZED, detail, challenge)

    def _attempt_login(self, scope: Scope, headers: Headers, accepted_secrets: list[bytes]) -> Response | None:
        """Compare the Authorization header with `accepted_secrets`. A mismatch counts towards the rate limit."""
        client_address = scope["client"][0] if scope["client"] else ""
        monotonic_s = time.monotonic()
        if self._rate_limiter.is_blocked(client_address, monotonic_s):
            detail = "Too many incorrect passwords. Wait one minute."
            return build_error_response(HTTPStatus.TOO_MANY_REQUESTS, detail, {"Retry-After": str(FAILURE_WINDOW_S)})
        authorization = headers.get("authorization")
        if authorization:
            credential = _parse_credential(authorization)
            if any(hmac.compare_digest(credential, secret) for secret in accepted_secrets):
                return None
            self._rate_limiter.record_failure(client_address, monotonic_s)
        detail = "Send the password with any user name, or send a bearer token."
        challenge = {"WWW-Authenticate": 'Basic realm="slda-monitor", charset="UTF-8"'}
        return build_error_response(HTTPStatus.UNAUTHORIZED, detail, challenge)

    def _has_generated_credential(self, scope: Scope, headers: Headers) -> bool:
        """Return whether the request has the generated secret, or a token for its path that the secret signed."""
        secret = self._generated_secret
        unix_time_s = time.time()
        # The dashboard uses its own headers, because a reverse proxy may need Authorization for its login.
        credentials = (
            _parse_credential(headers.get("authorization", "")),
            headers.get("x-dashboard-secret", "").encode(),
        )
        if any(hmac.compare_digest(credential, secret.value.encode()) for credential in credentials):
            return True
        if verify_token(secret, "session", headers.get("x-session-token", ""), unix_time_s):
            return True
        is_media_path = scope["path"].startswith("/media/") or scope["path"] == "/api/alerts.csv"
        if not is_media_path or scope["method"] not in _SAFE_METHODS:
            return False
        media_token = QueryParams(scope["query_string"]).get("media_token", "")
        return verify_token(secret, "media", media_token, unix_time_s)

    def _check_origin(self, headers: Headers) -> Response | None:
        """Prevent cross-site request forgery. Only browsers send these headers, and only browsers are susceptible."""
        if "origin" in headers:
            origin = _parse_origin(headers["origin"])
            request_origin = _parse_origin(f"{origin.scheme}://{headers.get('host', '')}")
            is_same_origin = bool(origin.host) and origin in (self._external_origin, request_origin)
        else:
            is_same_origin = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if is_same_origin:
            return None
        return build_error_response(HTTPStatus.FORBIDDEN, "A page from another origin may not change anything here.")


def _list_allowed_hosts(listen_host: str, external_host: str) -> set[str]:
    """Return the host names to accept in addition to loopback and the server's own address."""
    allowed_hosts = {external_host}
    if not is_loopback(listen_host):
        machine_name = socket.gethostname().lower()
        allowed_hosts |= {listen_host.lower(), machine_name, f"{machine_name}.local"}
    return allowed_hosts - {""}


def _is_public_path(path: str) -> bool:
    """Return whether `path` needs no credential by default: the metrics, and the static files, which hold no data."""
    return path in ("/", "/metrics") or path.startswith("/static/")


def _check_body_size(headers: Headers) -> Response | None:
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        detail = f"A request body needs a Content-Length of at most {MAX_BODY_BYTES} bytes."
        return build_error_response(HTTPStatus.CONTENT_TOO_LARGE, detail)
    return None


def _parse_origin(url: str) -> _Origin:
    """Return the origin of `url`. The host is empty if `url` is malformed, has no host or has a user name."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return _INVALID_ORIGIN
    if parts.username is not None:
        return _INVALID_ORIGIN
    default_port = 443 if parts.scheme == "https" else 80
    return _Origin(parts.scheme, parts.hostname or "", port or default_port)


def _parse_credential(authorization: str) -> bytes:
    """Return the Basic password or the Bearer token of an Authorization header. It is empty for any other value."""
    scheme, _, value = authorization.partition(" ")
    match scheme.lower():
        case "basic":
            try:
                return base64.b64decode(value).partition(b":")[2]
            except ValueError:
                return b""
        case "bearer":
            return value.encode("latin-1")
        case _:
            return b""
