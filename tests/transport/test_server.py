"""The server's sessions, requests and endpoints."""

import errno
import time
from contextlib import closing

import pytest

from monitor.transport.errors import TransportError
from monitor.transport.messages import ReaderSettings
from monitor.transport.server import TransportServer
from testing.transport import make_frame_result


def test_server_adds_its_queue_delay_to_frame_age(harness):
    harness.connect_client().send_message(make_frame_result())
    time.sleep(0.3)
    messages = harness.poll_until(lambda: harness.received_messages)
    assert messages[0].payload.age_s > 0.25


def test_server_suppresses_repeated_settings(harness):
    harness.connect_client()
    for settings_id in "aaab":
        harness.server.send_request("gate", ReaderSettings(settings_id, None, None))
    harness.poll_until(lambda: len(harness.received_requests) > 1)
    assert [settings.id for _, settings in harness.received_requests] == ["a", "b"]


def test_server_replaces_reader_once_and_never_for_dry_run(harness, caplog):
    first_client = harness.connect_client()
    assert harness.connect_client(dry_run=True).is_connected
    assert first_client.is_connected

    second_client = harness.connect_client()
    harness.poll_until(lambda: harness.get_drop_counts().get("second_reader", 0) > 1)
    assert second_client.is_connected
    assert not first_client.is_connected
    assert caplog.text.count("Another reader has taken over gate") == 2


def test_server_raises_transport_error_for_port_in_use():
    with closing(TransportServer("tcp://127.0.0.1:*")) as server, pytest.raises(TransportError) as error_info:
        TransportServer(server.endpoint)
    assert error_info.value.errno == errno.EADDRINUSE
    assert error_info.value.strerror == "Address already in use"
