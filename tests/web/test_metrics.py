"""The conversion of the daemon's status to metrics."""

import time

from msgspec.structs import replace

from monitor.daemon.status import CameraTotals, DaemonStatus
from monitor.web.metrics import build_metric_families


def test_metrics_report_each_camera_total(server):
    totals = CameraTotals(
        analysed_frames=1,
        shed_frames=2,
        damaged_frames=3,
        connections=4,
        reader_restarts=5,
        decode_s=6,
        analyse_s=7,
        score_s=8,
    )
    (camera_status,) = server.daemon.get_status().cameras
    status = DaemonStatus(time.monotonic(), cameras=(replace(camera_status, totals=totals),))
    samples = [sample for family in build_metric_families(status) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    expected_values = {
        ("slda_frames_analysed_total", "gate"): 1,
        ("slda_frames_shed_total", "gate"): 2,
        ("slda_frames_damaged_total", "gate"): 3,
        ("slda_connections_total", "gate"): 4,
        ("slda_reader_restarts_total", "gate"): 5,
        ("slda_stage_seconds_total", "gate", "decode"): 6,
        ("slda_stage_seconds_total", "gate", "analyse"): 7,
        ("slda_stage_seconds_total", "gate", "score"): 8,
    }
    assert {key: values[key] for key in expected_values} == expected_values
    assert ("slda_score", "gate") not in values
