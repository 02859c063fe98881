"""Servers on loopback that act as the daemon's cameras and receivers, and HTTP clients for them."""

import base64
import hashlib
import json
import random
import socket
import subprocess
import threading
import time
from contextlib import AbstractContextManager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import yaml

from testing.polling import wait_until

CANARY_PASSWORD = "c4nary p@ss#1%41/?"
"""To detect a leak, search for `c4nary`, which no URL encoding changes."""
SECRETS_BY_URL = {}
"""The generated secret of each server that a test has started, for a browser to sign in with."""

_HTTP_TIMEOUT_S = 30
_NON_EPHEMERAL_PORTS = range(20_000, 32_000)
_SHUTDOWN_POLL_INTERVAL_S = 0.02

http_client = httpx.Client(trust_env=False, timeout=_HTTP_TIMEOUT_S)


def create_http_client(url, secret):
    """Return an HTTP client for `url` that sends `secret`, unless it is None, as a bearer token."""
    SECRETS_BY_URL[url] = secret
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=_HTTP_TIMEOUT_S)


def is_port_open(port):
    """Return True if `port` on loopback accepts TCP connections."""
    with socket.socket() as probe_socket:
        return probe_socket.connect_ex(("127.0.0.1", port)) == 0


def find_free_port():
    """Return an unused port below the ephemeral range, so that it stays unused while its server is stopped."""
    while True:
        port = random.SystemRandom().choice(_NON_EPHEMERAL_PORTS)
        with socket.socket() as probe_socket, suppress(OSError):
            probe_socket.bind(("127.0.0.1", port))
            return port


class BackgroundProcess(AbstractContextManager):
    """A subprocess that starts on construction, and can be stopped and restarted.

    Args:
        *command: The program and its arguments, which are converted to strings.
        port: If given, `start` blocks until this port accepts connections or the process exits.
    """

    def __init__(self, *command, port=None):
        self.port = port
        self._command = [str(argument) for argument in command]
        self.start()

    def start(self):
        """Start the process, with its input and output discarded."""
        self.process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        if self.port is not None:
            wait_until(lambda: is_port_open(self.port) or self.process.poll() is not None)

    def stop(self):
        """Kill the process and wait for it to exit."""
        self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.stop()


class MediamtxServer(BackgroundProcess):
    """An RTSP server. Publishing needs no login, and the user `viewer` may read with `CANARY_PASSWORD`.

    Args:
        directory: Where the server's config file is written.
        **settings: Additional MediaMTX settings.
    """

    def __init__(self, directory, **settings):
        port = find_free_port()
        password_hash = base64.b64encode(hashlib.sha256(CANARY_PASSWORD.encode()).digest()).decode()
        settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        settings |= {
            "paths": {"all_others": {}},
            "rtspAddress": f"127.0.0.1:{port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "viewer", "pass": f"sha256:{password_hash}", "permissions": [{"action": "read"}]},
            ],
        }
        config_path = directory / f"mediamtx-{port}.yml"
        config_path.write_text(yaml.safe_dump(settings))
        super().__init__("mediamtx", config_path, port=port)

    def build_camera_config(self, stream_path, **settings):
        """Return the daemon's config entry for the stream at `stream_path`, updated with `settings`."""
        url = f"rtsp://127.0.0.1:{self.port}/{stream_path}"
        return {"url": url, "username": "viewer", "password": CANARY_PASSWORD} | settings

    def publish_video(self, video_path, stream_path, loop_count=-1):
        """Stream `video_path` in real time, and return the FFmpeg process. A `loop_count` of -1 repeats forever."""
        input_options = ("-re", "-stream_loop", loop_count, "-i", video_path)
        output_options = ("-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp")
        url = self.build_camera_config(stream_path)["url"]
        return BackgroundProcess("ffmpeg", *input_options, *output_options, url)


class WebhookServer(AbstractContextManager):
    """A webhook receiver that runs on a thread.

    Attributes:
        url: The URL to post to.
        status_code: The status of every response. Tests change it to simulate a failure.
        accepted_requests: The `body`, `headers` and `unix_time_s` of each request that was answered with 200.
        request_count: The number of complete requests, accepted or not.
    """

    def __init__(self):
        self.status_code = 200
        self.accepted_requests = []
        self.request_count = 0
        record_request = self._record_request

        class RequestHandler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ValueError, OSError):  # The sender was killed during the request.
                    body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                    self.send_response(record_request(body, dict(self.headers)))
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=(_SHUTDOWN_POLL_INTERVAL_S,), daemon=True).start()

    def get_alert_ids(self, event_type):
        """Return the alert id of each accepted request whose `event` is `event_type`, in order of arrival."""
        bodies = [request["body"] for request in self.accepted_requests]
        return [body["id"] for body in bodies if body["event"] == event_type]

    def _record_request(self, body, headers):
        """Record one request, and return the status code of its response."""
        status_code = self.status_code
        if status_code == HTTPStatus.OK:
            self.accepted_requests.append({"body": body, "headers": headers, "unix_time_s": time.time()})
        self.request_count += 1
        return status_code

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
