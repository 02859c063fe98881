"""Timeouts, TLS verification and proxy handling for live sources. All servers are mocks on the loopback interface."""

import os
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from monitor.config.urls import Address
from monitor.video import streams
from monitor.video.decoder import Decoder
from monitor.video.streams import StreamSource, open_source
from testing.marks import requires_programs
from testing.polling import wait_until
from testing.servers import CANARY_PASSWORD, MediamtxServer, find_free_port
from testing.socket_server import serve_connections
from testing.videos import get_open_error


def create_certificate(directory, name):
    """Write a self-signed certificate for the host "camera" to NAME.pem and its key to NAME.key. Return the former."""
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=camera -keyout {name}.key -out {name}.pem"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return str(directory / f"{name}.pem")


@pytest.fixture
def proxy_requests(monkeypatch):
    """Return the requests received by a mock proxy that every proxy variable names."""
    requests = []
    with serve_connections(lambda connection: requests.append(connection.recv(4096))) as port:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            for spelling in (name, name.upper(), name.title()):
                monkeypatch.setenv(spelling, f"http://127.0.0.1:{port}")
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        yield requests


@pytest.fixture(scope="module")
def camera_directory(tmp_path_factory):
    """Return a directory with an HLS playlist, its segments and a self-signed certificate."""
    directory = tmp_path_factory.mktemp("camera")
    command = "ffmpeg -f lavfi -i testsrc=s=160x120:r=10:d=4 -pix_fmt yuv420p -g 10 -hls_time 1 live.m3u8"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    create_certificate(directory, "camera")
    return directory


@contextmanager
def serve_directory(directory, use_tls):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        if use_tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(directory / "camera.pem", directory / "camera.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_open_source_times_out_on_unresponsive_server(monkeypatch, scheme):
    monkeypatch.setattr(streams, "READ_TIMEOUT_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = Address(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/a")
        assert "does not answer" in get_open_error(StreamSource(url))


def test_open_source_names_missing_webcam():
    assert "/dev/video97 cannot be read" in get_open_error(StreamSource(Address("/dev/video97")))


@requires_programs("mediamtx", "ffmpeg", "openssl")
def test_open_source_verifies_rtsps_certificate_and_host_name(tmp_path, runner_video):
    certificate = create_certificate(tmp_path, "camera")
    other_certificate = create_certificate(tmp_path, "other")
    port = find_free_port()
    settings = {
        "rtspEncryption": "optional",
        "rtspsAddress": f"127.0.0.1:{port}",
        "rtspServerKey": str(tmp_path / "camera.key"),
        "rtspServerCert": certificate,
    }
    url = Address(f"rtsps://127.0.0.1:{port}/a").with_credentials("viewer", CANARY_PASSWORD)
    with MediamtxServer(tmp_path, **settings) as server, server.publish_video(runner_video, "a"):
        wait_until(lambda: get_open_error(StreamSource(url, certificate, "camera")) is None)
        assert "`certificate_name`" in get_open_error(StreamSource(url, certificate))
        assert "`certificate`" in get_open_error(StreamSource(url))
        assert "`certificate`" in get_open_error(StreamSource(url, other_certificate, "camera"))


@requires_programs("ffmpeg", "openssl")
@pytest.mark.parametrize(
    ("scheme", "path", "expected_frame_count"),
    [("http", "live0.ts", 10), ("https", "live0.ts", 10), ("http", "live.m3u8", 40)],
)
def test_open_source_ignores_proxy_variables(camera_directory, proxy_requests, scheme, path, expected_frame_count):
    with serve_directory(camera_directory, use_tls=scheme == "https") as port:
        url = Address(f"{scheme}://viewer:c4nary@127.0.0.1:{port}/{path}")
        with open_source(StreamSource(url, str(camera_directory / "camera.pem"), "camera")) as container:
            frame_count = len(list(Decoder(container).decode_all_frames()))
    assert (frame_count, proxy_requests) == (expected_frame_count, [])
    assert "https_proxy" in os.environ  # The download of the weights reads it.


def test_open_source_starts_rtsps_handshake_with_camera_not_proxy(proxy_requests):
    camera_requests = []
    with serve_connections(lambda connection: camera_requests.append(connection.recv(4096))) as port:
        get_open_error(StreamSource(Address(f"rtsps://127.0.0.1:{port}/a")))
    assert camera_requests[0].startswith(b"\x16\x03")  # A TLS handshake record.
    assert proxy_requests == []
