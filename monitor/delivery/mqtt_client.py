"""A blocking connection to an MQTT broker."""

import select
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from socket import socket
from types import SimpleNamespace

import paho.mqtt.client
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from monitor.config.schema import ReceiverConfig
from monitor.delivery.base import NETWORK_TIMEOUT_S, DeliveryError, create_ssl_context

KEEPALIVE_S = 30
DEFAULT_PORT = 1883
DEFAULT_TLS_PORT = 8883


class MqttClient:
    """Connects on demand, and waits for the acknowledgement of each message. Failures raise `DeliveryError`.

    Each connection has a new paho client, so that the outbox is the only queue and the worker has the only backoff.

    Args:
        receiver: The broker and its credentials.
        prepare_client: Called with each paho client before it connects.
        on_connected: Called with each paho client after the broker has accepted it.
    """

    def __init__(
        self,
        receiver: ReceiverConfig,
        prepare_client: Callable[[Client], None] | None = None,
        on_connected: Callable[[Client], None] | None = None,
    ) -> None:
        # paho's select() fails once 1,024 file descriptors are open, and each remote reader uses one.
        paho.mqtt.client.select = SimpleNamespace(select=_select_with_poll)  # type: ignore[attr-defined,assignment]
        self._address = receiver.url
        self._credentials = receiver.credentials
        self._ssl_context = create_ssl_context(receiver) if receiver.url.parts.scheme == "mqtts" else None
        self._prepare_client = prepare_client
        self._on_connected = on_connected
        self._client: Client | None = None

    @property
    def is_connected(self) -> bool:
        """Whether a connection is open."""
        return self._client is not None and self._client.is_connected()

    def ensure_connected(self) -> Client:
        """Connect unless a connection is open, and return its paho client."""
        if self._client and self._client.is_connected():
            return self._client
        self.disconnect()
        client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self._client = client
        if self._credentials:
            client.username_pw_set(*self._credentials)
        if self._ssl_context:
            client.tls_set_context(self._ssl_context)
        if self._prepare_client:
            self._prepare_client(client)
        self._connect_and_wait(client)
        if self._on_connected:
            self._on_connected(client)
        return client

    def publish_message(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Publish with QoS 1, and wait for the broker's acknowledgement."""
        # paho raises RuntimeError for a lost connection, and ValueError for a full queue.
        with suppress(RuntimeError, ValueError):
            message_info = self.ensure_connected().publish(topic, payload, qos=1, retain=retain)
            message_info.wait_for_publish(NETWORK_TIMEOUT_S)
            if message_info.is_published():
                return
        self.disconnect()
        raise DeliveryError(f"{self._address} did not acknowledge a message. Check the broker's log.")

    def disconnect(self) -> None:
        """Close the connection, if there is one, and stop its network thread."""
        if self._client:
            self._client.disconnect()
            self._client.loop_stop()
        self._client = None

    def _connect_and_wait(self, client: Client) -> None:
        reason_codes: list[ReasonCode] = []
        connack_received = threading.Event()

        def handle_connack(
            _client: Client, _user_data: object, _flags: object, reason_code: ReasonCode, _properties: object
        ) -> None:
            reason_codes.append(reason_code)
            connack_received.set()

        client.on_connect = handle_connack
        url_parts = self._address.parts
        port = url_parts.port or (DEFAULT_TLS_PORT if self._ssl_context else DEFAULT_PORT)
        try:
            client.connect(url_parts.hostname or "", port, KEEPALIVE_S)
        except (OSError, UnicodeError) as error:
            raise DeliveryError(
                f"{self._address} cannot be reached ({error}). Check its `url`, and that it is running."
            ) from None
        client.loop_start()
        if not connack_received.wait(NETWORK_TIMEOUT_S) or reason_codes[0].is_failure:
            self.disconnect()
            cause = reason_codes[0] if reason_codes else "no answer"
            raise DeliveryError(
                f"{self._address} refused the connection ({cause}). Check its port, `username` and `password`."
            )


def _select_with_poll(
    read_sockets: Sequence[socket], write_sockets: Sequence[socket], _error_sockets: object, timeout_s: float
) -> tuple[list[socket], list[socket], list[socket]]:
    """Implement `select.select` for paho, whose `write_sockets` are always a subset of `read_sockets`."""
    poller = select.poll()
    for read_socket in read_sockets:
        write_flag = select.POLLOUT if read_socket in write_sockets else 0
        poller.register(read_socket, select.POLLIN | write_flag)
    ready_flags = dict(poller.poll(1000 * timeout_s))
    readable = [candidate for candidate in read_sockets if ready_flags.get(candidate.fileno(), 0) & ~select.POLLOUT]
    writable = [candidate for candidate in write_sockets if ready_flags.get(candidate.fileno(), 0) & select.POLLOUT]
    return readable, writable, []
