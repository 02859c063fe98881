"""The HTTP client that the webhook and Alertmanager senders share."""

import socket
from http import HTTPStatus

import httpx
import msgspec

from monitor.config.schema import ReceiverConfig
from monitor.delivery.base import NETWORK_TIMEOUT_S, DeliveryError, RejectedError, create_ssl_context

_INVALID_BODY_STATUSES = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONTENT_TOO_LARGE,
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    HTTPStatus.UNPROCESSABLE_CONTENT,
)
_AUTHENTICATION_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class HttpClient:
    """Sends requests to one receiver, with its credentials and without a proxy. Failures raise `DeliveryError`."""

    def __init__(self, receiver: ReceiverConfig) -> None:
        self._address = receiver.url  # Its string form masks secrets.
        self._url_parts = receiver.url.parts._replace(netloc=receiver.url.host)
        headers = {"Content-Type": "application/json", "User-Agent": "slda-monitor"}
        token = receiver.token or receiver.token_file
        if token:
            headers["Authorization"] = f"Bearer {token.value}"
        self._client = httpx.Client(
            auth=receiver.credentials,
            headers=headers,
            timeout=NETWORK_TIMEOUT_S,
            verify=create_ssl_context(receiver),
            trust_env=False,
        )

    @property
    def configured_path(self) -> str:
        """The path of the receiver's URL."""
        return self._url_parts.path

    def post_json(self, path: str, body: object, headers: dict[str, str] | None = None) -> None:
        """Send `body` as JSON in a POST request to `path`."""
        self.send_request("POST", path, msgspec.json.encode(body), headers)

    def send_request(
        self, method: str, path: str, content: bytes | None = None, headers: dict[str, str] | None = None
    ) -> None:
        """Send a request to the receiver's URL with its path replaced by `path`. The response body is never read.

        Raises:
            RejectedError: The response status indicates an invalid body.
            DeliveryError: The request failed, or the response has any other status outside 2xx.
        """
        url = self._url_parts._replace(path=path).geturl()
        try:
            with self._client.stream(method, url, content=content, headers=headers) as response:
                status = response.status_code
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise self._build_unreachable_error(error) from None
        if httpx.codes.is_success(status):
            return
        is_unauthorized = status in _AUTHENTICATION_STATUSES
        next_step = "Check its login or token." if is_unauthorized else "Check its `url`, and its own log."
        error_type = RejectedError if status in _INVALID_BODY_STATUSES else DeliveryError
        raise error_type(f"{self._address} answered {status} {httpx.codes.get_reason_phrase(status)}. {next_step}")

    def check_connection(self) -> None:
        """Open and close a TCP connection, without sending a request."""
        port = self._url_parts.port or socket.getservbyname(self._url_parts.scheme)
        try:
            socket.create_connection((self._url_parts.hostname, port), NETWORK_TIMEOUT_S).close()
        except (OSError, UnicodeError) as error:
            raise self._build_unreachable_error(error) from None

    def close(self) -> None:
        """Close the pooled connections."""
        self._client.close()

    def _build_unreachable_error(self, error: Exception) -> DeliveryError:
        # Only connection errors are quoted. Other messages can contain the URL or the response.
        cause = str(error) if isinstance(error, httpx.ConnectError | OSError) else type(error).__name__
        return DeliveryError(f"{self._address} cannot be reached ({cause}). Check its `url`, and that it is running.")
