"""Run `slda-monitor run` as a subprocess, with a webhook receiver, on loopback only."""

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

PASSWORD = "released-test-password"
TIMEOUT_S = 120.0
MAX_RETENTION_DAYS = 3650


@dataclass(frozen=True)
class DaemonProcess:
    """A running daemon, as its clients observe it."""

    client: httpx.Client
    state_directory: Path
    stdout_path: Path
    webhook_requests: list[dict]

    def get_json(self, path: str, **parameters: object) -> dict | list:
        """Return the decoded body of a successful GET request."""
        return self.client.get(path, params=parameters).raise_for_status().json()


def wait_until(condition: Callable[[], object], description: str) -> None:
    """Poll `condition` until it is true, and fail with `description` after `TIMEOUT_S`."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline_s, f"Timed out after {TIMEOUT_S} s waiting for {description}."
        time.sleep(0.05)


@contextmanager
def reserve_port() -> Iterator[int]:
    """Yield a loopback port that refuses connections until a server binds it with `SO_REUSEADDR`."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


@contextmanager
def serve_webhook(requests: list[dict]) -> Iterator[str]:
    """Yield the URL of a server that appends each POST request to `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({"body": body, "idempotency_key": self.headers["Idempotency-Key"]})
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def run_daemon(directory: Path, cameras: dict[str, dict]) -> Iterator[DaemonProcess]:
    """Start a daemon, and yield it once it answers HTTP requests.

    Args:
        directory: Receives the config file and the output. The state directory is its subdirectory `state`.
        cameras: The config's `cameras`. A camera without a `url` gets one that refuses connections.
    """
    config_path = directory / "config.yaml"
    stdout_path = directory / "stdout"
    stderr_path = directory / "stderr"
    webhook_requests: list[dict] = []
    with ExitStack() as stack:
        address = f"127.0.0.1:{stack.enter_context(reserve_port())}"
        offline_url = f"rtsp://127.0.0.1:{stack.enter_context(reserve_port())}/offline"
        config = {
            "cameras": {name: {"url": offline_url} | camera for name, camera in cameras.items()},
            "receivers": {"hook": {"type": "webhook", "url": stack.enter_context(serve_webhook(webhook_requests))}},
            "http": {"listen": address, "password": PASSWORD},
            "retention": {"days": MAX_RETENTION_DAYS},
            "state_dir": "state",
            "detector": "motion",
            "timezone": "Europe/Berlin",
        }
        config_path.write_text(json.dumps(config, default=str))
        config_path.chmod(0o600)
        command = [sys.executable, "-m", "monitor", "run", "--config", str(config_path)]
        with stdout_path.open("w") as stdout, stderr_path.open("w") as stderr:
            process = stack.enter_context(subprocess.Popen(command, stdout=stdout, stderr=stderr))
        stack.callback(process.terminate)
        client = httpx.Client(base_url=f"http://{address}", auth=("", PASSWORD), trust_env=False, timeout=TIMEOUT_S)
        stack.enter_context(client)

        def is_ready() -> bool:
            assert process.poll() is None, stderr_path.read_text()
            with suppress(httpx.TransportError):
                return bool(client.get("/api/cameras").raise_for_status().json())
            return False

        wait_until(is_ready, "the HTTP server")
        yield DaemonProcess(client, directory / "state", stdout_path, webhook_requests)
