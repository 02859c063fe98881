"""The cost of the dashboard: one page of 100,000 alerts, and the CPU overhead while it has no viewer.

python -m benchmarks.dashboard
"""

import json
import statistics
import threading
import time
from collections import Counter
from contextlib import ExitStack
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

import numpy as np

from benchmarks.daemon_kit import (
    FunctionTimer,
    read_process_tree_cpu_time_s,
    render_runner_video,
    run_daemon_for,
    run_daemon_until_up,
    train_synthetic_model,
)
from monitor.alerts.evidence_recorder import EvidenceRecorder
from monitor.common.clock import to_utc_datetime
from monitor.config.schema import CameraConfig, StandaloneConfig
from monitor.config.urls import Address
from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.camera_spec import build_camera_specs
from monitor.daemon.command_queue import CommandQueue
from monitor.daemon.factory import create_daemon
from monitor.daemon.feedback_controller import FeedbackController
from monitor.daemon.live_preview import LivePreviewCache
from monitor.reader.media_capture import CLIP_LEAD_S, CLIP_TAIL_S
from monitor.reader.stream_session import MAX_HISTORY_FRAMES
from monitor.storage.alert_queries import AlertFilter
from monitor.storage.arming_store import ArmingStore
from monitor.synthetic.renderer import render_video
from monitor.video.annotation import ClipAnnotator
from monitor.video.packet_buffer import CLIP_FPS
from monitor.web.app import create_app
from monitor.web.server import create_listener, run_server
from testing.dashboard import make_alert, serve_dashboard
from testing.walks import make_walk

SMALL_ALERT_COUNT = 100
LARGE_ALERT_COUNT = 100_000
RARE_ALERT_COUNT = 20
ALERTS_PER_TRANSACTION = 5000
PAGE_SIZE = 10
REQUEST_COUNT = 150
WARM_UP_S = 5
MEASUREMENT_DURATION_S = 60
DASHBOARD_HOOKS = (
    (EvidenceRecorder, "record_frame"),
    (EvidenceRecorder, "handle_event"),
    (EvidenceRecorder, "update_open_alerts"),
    (FeedbackController, "save_evidence"),
    (CommandQueue, "run_next_command"),
    (ArmingStore, "is_armed"),
    (CameraPipeline, "update_arming"),
    (LivePreviewCache, "pop_due_requests"),
)
"""The functions of the main loop that exist for the dashboard."""


def populate_alerts(dashboard, alert_count):
    """Store `alert_count` alerts, one per second, and return the query parameters to measure, by name.

    `RARE_ALERT_COUNT` of them, evenly spaced, are presence alerts of a second camera with the verdict `real`.
    """
    alert_store = dashboard.daemon.alert_store
    start_unix_time_s = time.time() - alert_count
    for alert_indices in batched(range(alert_count), ALERTS_PER_TRANSACTION, strict=False):
        with patch.object(alert_store, "flush_unsaved_events", lambda: None):
            for alert_index in alert_indices:
                is_rare = alert_index % (alert_count // RARE_ALERT_COUNT) == 0
                fields = {"source": "door", "kind": "presence"} if is_rare else {}
                alert_store.record_event("ended", make_alert(start_unix_time_s + alert_index, **fields))
        alert_store.flush_unsaved_events()
    for alert, _ in dashboard.daemon.alert_queries.list_alerts(AlertFilter(camera="door"), RARE_ALERT_COUNT):
        dashboard.put_verdict(alert, "real")
    middle_time = to_utc_datetime(start_unix_time_s + alert_count / 2).isoformat()
    return {
        "newest": {},
        "halfway": {"before": dashboard.list_alert_ids(until=middle_time, limit=1)[0]},
        "by time": {"until": middle_time},
        "rare camera": {"camera": "door"},
        "rare verdict": {"verdict": "real"},
        "no match": {"camera": "gate", "kind": "presence"},
    }


def measure_page_requests(directory):
    """Print the median CPU time of each query, server and client together. Requests to the two stores alternate."""
    with (
        serve_dashboard(Path(mkdtemp(dir=directory)), {}) as small_dashboard,
        serve_dashboard(Path(mkdtemp(dir=directory)), {}) as large_dashboard,
    ):
        small_queries = populate_alerts(small_dashboard, SMALL_ALERT_COUNT)
        large_queries = populate_alerts(large_dashboard, LARGE_ALERT_COUNT)
        for query_name in small_queries:
            expected_count = 0 if query_name == "no match" else PAGE_SIZE
            small_times_s = []
            large_times_s = []
            for _ in range(REQUEST_COUNT):
                small_times_s.append(_time_request(small_dashboard, small_queries[query_name], expected_count))
                large_times_s.append(_time_request(large_dashboard, large_queries[query_name], expected_count))
            large_median_s = statistics.median(large_times_s)
            ratio = large_median_s / statistics.median(small_times_s)
            result = {"page": query_name, "ms": round(1000 * large_median_s, 2), "ratio": round(ratio, 2)}
            print(json.dumps(result), flush=True)


def _time_request(dashboard, parameters, expected_count):
    start_s = time.process_time()
    alert_ids = dashboard.list_alert_ids(limit=PAGE_SIZE, **parameters)
    cpu_time_s = time.process_time() - start_s
    assert len(alert_ids) == expected_count
    return cpu_time_s


def measure_clip_annotation_s():
    """Return the CPU time that a reader needs to draw one person's boxes on one clip."""
    timed_rows = [(frame_index / 10, make_walk((0.1, 1))) for frame_index in range(MAX_HISTORY_FRAMES)]
    image = np.zeros((360, 640, 3), np.uint8)
    clip_frame_count = int((CLIP_LEAD_S + CLIP_TAIL_S) * CLIP_FPS)
    start_s = time.thread_time()
    annotator = ClipAnnotator(timed_rows, [1])
    for time_s, _ in timed_rows[-clip_frame_count:]:
        annotator.annotate_image(time_s, image)
    return time.thread_time() - start_s


def measure_idle_overhead(directory, scene_name, video_path, model_path):
    """Print the CPU time of the hooks, clip annotation and the idle HTTP server, as percentages of all other work."""
    config = StandaloneConfig(cameras={"gate": CameraConfig(url=Address(str(video_path)), model=model_path)})
    timer = FunctionTimer()
    with ExitStack() as exit_stack:
        for owner, function_name in DASHBOARD_HOOKS:
            exit_stack.enter_context(timer.patch_function(owner, function_name, "hooks"))
        daemon = create_daemon(Path(mkdtemp(dir=directory)), lambda _: None, exit_stack)
        daemon.apply_config(config, build_camera_specs(config))
        server_clock_id = _start_http_server(daemon, config.http, exit_stack)

        def read_cpu_times_s():
            totals_s = Counter(all=read_process_tree_cpu_time_s(), server=time.clock_gettime(server_clock_id))
            return totals_s + timer.cpu_times_s

        run_daemon_until_up(daemon)
        run_daemon_for(daemon, WARM_UP_S)
        initial_times_s = read_cpu_times_s()
        run_daemon_for(daemon, MEASUREMENT_DURATION_S)
        cpu_times_s = read_cpu_times_s() - initial_times_s
        assert not daemon.preview_cache.frames
    cpu_times_s["annotation"] = daemon.get_status().cameras[0].alert_counts["behaviour"] * measure_clip_annotation_s()
    other_time_s = cpu_times_s["all"] - cpu_times_s["hooks"] - cpu_times_s["annotation"]
    result = {"scene": scene_name, "cpu_s": round(cpu_times_s["all"], 2)}
    for category in ("hooks", "annotation", "server"):
        result[f"{category}_percent"] = round(100 * cpu_times_s[category] / other_time_s, 2)
    print(json.dumps(result), flush=True)


def _start_http_server(daemon, http_config, exit_stack):
    """Serve the dashboard until `exit_stack` closes, and return the id of the server thread's CPU clock."""
    existing_threads = set(threading.enumerate())
    app = create_app(daemon.commands, daemon.alert_queries, daemon.media_store, http_config)
    exit_stack.enter_context(run_server(app, create_listener("127.0.0.1", 0)))
    (server_thread,) = (thread for thread in set(threading.enumerate()) - existing_threads if thread.name == "http")
    return time.pthread_getcpuclockid(server_thread.ident)


def main():
    """Run the benchmark, and print each result as a JSON line."""
    video_duration_s = MEASUREMENT_DURATION_S + 20
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        measure_page_requests(directory)
        model_path = train_synthetic_model(directory)
        runner_path = render_runner_video(directory, video_duration_s)
        measure_idle_overhead(directory, "an alert every 15 s", runner_path, model_path)
        empty_path = render_video(directory / "empty.mp4", [], video_duration_s)
        measure_idle_overhead(directory, "empty", empty_path, model_path)


if __name__ == "__main__":
    main()
