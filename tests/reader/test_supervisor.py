"""The supervisor restarts readers."""

import os

import pytest

from monitor.config.urls import Address
from monitor.reader.spec import ReaderSpec, ScorerAddress
from monitor.reader.supervisor import ReaderProcess
from monitor.video.streams import StreamSource
from testing.polling import wait_until
from testing.servers import find_free_port


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_reader_process_is_replaced_when_stalled(runner_video, monkeypatch):
    monkeypatch.setattr(ReaderProcess, "_run_reader", lambda *_: os.execv("/bin/sh", ["sh", "-c", "kill -STOP $$"]))
    spec = ReaderSpec(StreamSource(Address(str(runner_video))), "motion", None)
    scorer_address = ScorerAddress(f"tcp://127.0.0.1:{find_free_port()}")
    process = ReaderProcess("gate", spec, scorer_address, stall_timeout_s=0.2)
    process.poll_process()
    first_pid = process.pid

    def is_replaced():
        process.poll_process()
        return process.pid not in (None, first_pid)

    wait_until(is_replaced)
    process.kill_process()
    with pytest.raises(ProcessLookupError):
        os.kill(first_pid, 0)
