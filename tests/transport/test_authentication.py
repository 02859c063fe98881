"""Which readers the server accepts, and what both sides log about a refusal."""

from contextlib import closing

import pytest
import zmq

from monitor.config.curve_keys import generate_secret_key
from monitor.transport import client as client_module
from monitor.transport.client import TransportClient
from monitor.transport.messages import MediaRequest
from monitor.transport.server import TransportServer
from testing.transport import NORTH_KEY, PERMISSIONS, SCORER_KEY, SOUTH_KEY, make_frame_result

UNLISTED_KEY = generate_secret_key()
MEDIA_REQUEST = MediaRequest("a", 1, 2.0)


def assert_client_refused(harness, caplog, client, drop_reason, client_fragment, server_fragment):
    """Assert that nothing is exchanged during three attempts, and that each side logs one line without a secret."""
    client.send_message(make_frame_result())

    def is_refused_three_times():
        harness.server.send_request(client.camera_name, MEDIA_REQUEST)
        return harness.get_drop_counts().get(drop_reason, 0) >= 3

    harness.poll_until(is_refused_three_times)
    assert harness.received_messages == []
    assert harness.received_requests == []
    assert list(harness.get_drop_counts()) == [drop_reason]
    client_prefix = f"{client.camera_name}: The scorer at 127.0.0.1"
    (client_line,) = [line for line in caplog.messages if line.startswith(client_prefix)]
    (server_line,) = [line for line in caplog.messages if line != client_line]
    assert client_fragment in client_line
    assert server_fragment in server_line
    assert not any(key.data.hex() in caplog.text for key in (SCORER_KEY, NORTH_KEY, SOUTH_KEY, UNLISTED_KEY))


def test_server_refuses_unlisted_key(harness, caplog):
    client = harness.connect_client(key=UNLISTED_KEY)
    public_key = UNLISTED_KEY.public_key
    client_fragment = f"does not know the key {public_key}"
    assert_client_refused(harness, caplog, client, "unknown_key", client_fragment, f"{public_key} is not under")


@pytest.mark.parametrize(
    ("client_options", "drop_reason", "expected_fragment"),
    [
        ({"scorer_key": generate_secret_key()}, "handshake", "`scorer_key`"),
        ({"key": SOUTH_KEY}, "unknown_camera", "no camera gate with `reader: south`"),
        ({"camera_name": "shed"}, "unknown_camera", "no camera shed with `reader: north`"),
        ({"detector_name": "motion"}, "other_detector", "`detector: motion`, but the scorer's model"),
    ],
    ids=["wrong scorer key", "camera of another reader", "unknown camera", "wrong detector"],
)
def test_server_refuses_misconfigured_reader(harness, caplog, client_options, drop_reason, expected_fragment):
    client = harness.connect_client(**client_options)
    assert_client_refused(harness, caplog, client, drop_reason, expected_fragment, expected_fragment)


@pytest.mark.parametrize(
    ("constant_name", "value", "expected_fragment"),
    [
        ("PROTOCOL_ID", b"slda-monitor/99", "protocol slda-monitor/99, but the scorer uses slda-monitor/2"),
        ("FEATURES_SIGNATURE", "99 columns", "feature format (99) differs"),
    ],
    ids=["protocol", "features"],
)
def test_server_refuses_other_version(harness, caplog, monkeypatch, constant_name, value, expected_fragment):
    monkeypatch.setattr(client_module, constant_name, value)
    client = harness.connect_client()
    assert_client_refused(harness, caplog, client, "other_version", expected_fragment, expected_fragment)


def test_server_ignores_client_without_keys(harness):
    with closing(TransportClient(harness.server.endpoint, "gate")) as client:
        client.send_message(make_frame_result())
        harness.poll_until(lambda: client.receive_request() or client.error_message)
        assert not client.is_connected
    assert not harness.received_messages


def test_transport_without_keys_requires_loopback(monkeypatch):
    for method_name in ("bind", "connect"):
        monkeypatch.setattr(zmq.Socket, method_name, lambda *_: pytest.fail("The endpoint was not rejected."))
    with pytest.raises(ValueError, match="requires keys"):
        TransportServer("tcp://0.0.0.0:9181")
    with pytest.raises(ValueError, match="requires keys"):
        TransportClient("tcp://192.0.2.1:9181", "gate")


def test_set_permissions_disconnects_only_revoked_key(harness):
    north_client = harness.connect_client()
    south_client = harness.connect_client("yard", SOUTH_KEY)
    harness.server.set_permissions({SOUTH_KEY.public_key: PERMISSIONS[SOUTH_KEY.public_key]})
    for client in (north_client, south_client):
        client.send_message(make_frame_result())
        harness.server.send_request(client.camera_name, MEDIA_REQUEST)
    harness.poll_until(lambda: harness.received_messages and harness.received_requests)
    harness.poll_until(lambda: "does not know" in (north_client.error_message or ""))
    assert [message.camera_name for message in harness.received_messages] == ["yard"]
    assert [camera_name for camera_name, _ in harness.received_requests] == ["yard"]


def test_set_permissions_is_ignored_without_server_key():
    with closing(TransportServer("tcp://127.0.0.1:*")) as server:
        server.set_permissions(PERMISSIONS)
        assert not any(server.drop_counts.values())
