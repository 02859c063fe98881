"""The daemon's handle on the supervisor process."""

import errno
import subprocess
from contextlib import closing
from unittest.mock import patch

from monitor.config.urls import Address
from monitor.reader import supervisor_client
from monitor.reader.spec import ReaderSpec, ScorerAddress
from monitor.reader.supervisor_client import SupervisorClient
from monitor.transport.messages import FrameResult, ReaderSettings
from monitor.transport.server import TransportServer
from monitor.video.streams import StreamSource
from testing.polling import wait_until


def test_supervisor_client_retries_failed_start(monkeypatch, caplog):
    monkeypatch.setattr(supervisor_client, "START_RETRY_DELAY_S", 0)
    with patch("subprocess.Popen", side_effect=OSError(errno.ENOMEM, "Cannot allocate memory")):
        client = SupervisorClient(ScorerAddress("inproc://scorer"))
        client.set_readers({})
        client.restart_if_exited()
    assert caplog.text.count("Cannot allocate memory") == 2
    with closing(client), patch("subprocess.Popen", wraps=subprocess.Popen) as popen:
        client.restart_if_exited()
        client.restart_if_exited()
        assert popen.call_count == 1


def test_supervisor_client_starts_reader_that_sends_frames(runner_video):
    with (
        closing(TransportServer("tcp://127.0.0.1:*")) as server,
        closing(SupervisorClient(ScorerAddress(server.endpoint))) as client,
    ):
        server.set_cameras(["gate"])
        client.set_readers({"gate": ReaderSpec(StreamSource(Address(str(runner_video))), "motion", None)})

        def has_received_frame():
            server.send_request("gate", ReaderSettings("a", None, None))
            return any(isinstance(message.payload, FrameResult) for message in server.receive_messages(0.1, 100))

        wait_until(has_received_frame)
        assert not any(server.drop_counts.values())
