"""A real daemon and its HTTP server in this process. The cameras have no readers, so it starts immediately."""

import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import httpx

from monitor.alerts.alert import Alert, generate_alert_id
from monitor.alerts.near_miss import NearMiss, generate_near_miss_id
from monitor.common.clock import to_utc_datetime
from monitor.config.dashboard import load_or_create_secret
from monitor.config.schema import CameraConfig, HttpConfig, RetentionConfig, StandaloneConfig
from monitor.config.urls import Address
from monitor.daemon.camera_spec import build_camera_specs
from monitor.daemon.daemon import Daemon
from monitor.daemon.factory import create_daemon
from monitor.reader.supervisor_client import SupervisorClient
from monitor.transport.messages import MediaFile
from monitor.web.app import create_app
from monitor.web.server import create_listener, get_listener_url, run_server
from testing.servers import create_http_client

DEFAULT_CAMERAS = {"gate": CameraConfig(url=Address("gate.mp4"))}
DEFAULT_RETENTION = RetentionConfig()

_DEFAULT_ALERT_FIELDS = {"kind": "behaviour", "source": "gate", "reason": "running", "cause": "pace", "score": 12.0}
_DEFAULT_NEAR_MISS_FIELDS = {
    "kind": "near_miss",
    "source": "gate",
    "track": 1,
    "start_s": 0.0,
    "end_s": 3.0,
    "score": 8.0,
    "reason": "running",
    "cause": "pace",
    "name": None,
    "window": "short",
    "people": 1,
    "threshold": 10.0,
    "model": None,
}
_ALERT_DURATION_S = 3
_POLL_INTERVAL_S = 0.01


def make_alert(unix_time_s=None, **fields):
    """Return an ended behaviour alert of the camera `gate` that starts at `unix_time_s`, by default now."""
    unix_time_s = unix_time_s or time.time()
    return Alert(
        id=generate_alert_id(unix_time_s),
        start_utc=to_utc_datetime(unix_time_s),
        end_utc=to_utc_datetime(unix_time_s + _ALERT_DURATION_S),
        **(_DEFAULT_ALERT_FIELDS | fields),
    )


def make_near_miss(unix_time_s=None, **fields):
    """Return an ended near miss of the camera `gate` that starts at `unix_time_s`, by default now."""
    unix_time_s = unix_time_s or time.time()
    return NearMiss(
        id=generate_near_miss_id(unix_time_s),
        start_utc=to_utc_datetime(unix_time_s),
        end_utc=to_utc_datetime(unix_time_s + _ALERT_DURATION_S),
        **(_DEFAULT_NEAR_MISS_FIELDS | fields),
    )


def record_near_miss(recorder, near_miss, jpeg=b"image"):
    """Pass the start of `near_miss`, its snapshot `jpeg` and its end to a `NearMissRecorder`, and return its id."""
    recorder.publish_near_miss("started", near_miss)
    recorder.handle_media_file(near_miss.source, MediaFile(near_miss.id, "jpg", jpeg))
    recorder.publish_near_miss("ended", near_miss)
    return near_miss.id


@dataclass
class DashboardServer:
    """A running daemon and a client for it.

    Attributes:
        daemon: The daemon. Its main loop runs on another thread.
        url: The server's base URL.
        secret: The generated secret, or None if a password or token is configured.
        http_client: A client that sends `secret`.
    """

    daemon: Daemon
    url: str
    secret: str | None
    http_client: httpx.Client

    def add_alert(self, unix_time_s=None, **fields):
        """Store and return `make_alert(unix_time_s, **fields)`."""
        alert = make_alert(unix_time_s, **fields)
        self.daemon.alert_store.record_event("ended", alert)
        return alert

    def add_near_miss(self, unix_time_s=None, jpeg=b"", **fields):
        """Record `make_near_miss(unix_time_s, **fields)` on the main loop's thread, and return its id."""
        near_miss = make_near_miss(unix_time_s, **fields)
        recorder = self.daemon.near_miss_recorder
        return self.daemon.command_queue.submit_and_wait(lambda: record_near_miss(recorder, near_miss, jpeg))

    def list_alert_ids(self, **parameters):
        """Return the ids that /api/alerts lists for the query `parameters`."""
        return [alert["id"] for alert in self.http_client.get("/api/alerts", params=parameters).json()]

    def put_verdict(self, alert, verdict, **options):
        """Send `verdict` for `alert`, and return the response."""
        return self.http_client.put(f"/api/alerts/{alert.id}/verdict", json={"verdict": verdict}, **options)


@contextmanager
def serve_dashboard(state_directory, cameras=DEFAULT_CAMERAS, retention=DEFAULT_RETENTION, **http_settings):
    """Yield a `DashboardServer` on a free loopback port, whatever `listen` in `http_settings` is."""
    config = StandaloneConfig(cameras=cameras, detector="motion", retention=retention, http=HttpConfig(**http_settings))
    stop_event = threading.Event()

    def run_main_loop():
        while not stop_event.is_set():
            daemon.run_iteration()

    with ExitStack() as exit_stack:
        with patch("monitor.daemon.local_readers.SupervisorClient", spec=SupervisorClient):
            daemon = create_daemon(state_directory, lambda _: None, exit_stack)
        exit_stack.enter_context(patch("monitor.daemon.daemon.POLL_INTERVAL_S", _POLL_INTERVAL_S))
        daemon.apply_config(config, build_camera_specs(config))
        main_loop_thread = threading.Thread(target=run_main_loop)
        main_loop_thread.start()
        exit_stack.callback(main_loop_thread.join)
        exit_stack.callback(stop_event.set)

        listener = exit_stack.enter_context(create_listener("127.0.0.1", 0))
        secret = None if config.http.access_secrets else load_or_create_secret(state_directory)
        app = create_app(daemon.commands, daemon.alert_queries, daemon.media_store, config.http, secret)
        exit_stack.enter_context(run_server(app, listener))
        url = get_listener_url(listener)
        secret_value = secret.value if secret else None
        http_client = exit_stack.enter_context(create_http_client(url, secret_value))
        yield DashboardServer(daemon, url, secret_value, http_client)
