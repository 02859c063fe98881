"""Reconnection delays, and timestamps for streams that have none."""

import re
import threading
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from monitor.config.urls import Address
from monitor.video import packet_source
from monitor.video.decoder import Decoder
from monitor.video.packet_source import MAX_RETRY_DELAY_S, PacketSource, SourceClosed, demux_with_timestamps
from monitor.video.streams import StreamSource, open_source
from testing.polling import wait_until
from testing.servers import find_free_port
from testing.socket_server import serve_connections

ATTEMPT_COUNT = 8


@pytest.fixture
def retry_delays_s(monkeypatch):
    """Record a packet source's delays without sleeping. Its thread blocks permanently after `ATTEMPT_COUNT` delays."""
    delays_s = []

    def record_delay(delay_s):
        delays_s.append(delay_s)
        if len(delays_s) == ATTEMPT_COUNT:
            threading.Event().wait()

    monkeypatch.setattr(packet_source, "time", SimpleNamespace(monotonic=time.monotonic, sleep=record_delay))
    return delays_s


def test_packet_source_waits_minutes_after_rejected_login(retry_delays_s):
    login_attempts = []

    def reject_login(connection):
        while request := connection.recv(4096).decode():
            login_attempts.extend(re.findall("Authorization", request))
            sequence_header = re.search(r"CSeq: \d+", request)[0]
            response = f'RTSP/1.0 401 No\r\n{sequence_header}\r\nWWW-Authenticate: Basic realm="a"\r\n\r\n'
            connection.sendall(response.encode())

    with serve_connections(reject_login) as port:
        event = PacketSource(StreamSource(Address(f"rtsp://me:c4nary@127.0.0.1:{port}/a"))).get_next_event(60)
        wait_until(lambda: len(retry_delays_s) == ATTEMPT_COUNT)
    assert isinstance(event, SourceClosed)
    assert "(401)" in event.error_message
    assert "c4nary" not in event.error_message
    assert len(login_attempts) == ATTEMPT_COUNT
    assert min(retry_delays_s) > 120


def test_packet_source_backs_off_with_jitter(retry_delays_s):
    PacketSource(StreamSource(Address(f"rtsp://127.0.0.1:{find_free_port()}/a")))
    wait_until(lambda: len(retry_delays_s) == ATTEMPT_COUNT)
    assert retry_delays_s[0] <= 1 < max(retry_delays_s) <= MAX_RETRY_DELAY_S
    assert len({round(delay_s, 2) for delay_s in retry_delays_s[3:]}) > 1


def test_demux_with_timestamps_uses_arrival_time_for_mjpeg():
    def send_mjpeg_stream(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=next\r\n\r\n")
        for grey_level in range(250):
            jpeg = cv2.imencode(".jpg", np.full((120, 160), grey_level, np.uint8))[1].tobytes()
            part_header = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            connection.sendall(part_header.encode() + jpeg + b"\r\n")
            time.sleep(0.125)

    times_s = []
    with serve_connections(send_mjpeg_stream) as port:
        source = StreamSource(Address(f"http://127.0.0.1:{port}/a"))
        with open_source(source) as container:
            packets = demux_with_timestamps(container, source)
            decoder = Decoder(container)
            while len(times_s) < 24:
                times_s += [frame.time_s for frame in decoder.decode_packet(next(packets))]
    assert np.median(np.diff(times_s[-8:])) > 0.1
