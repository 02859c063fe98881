"""Camera states and camera alerts, in simulated time."""

from dataclasses import replace

import pytest

from monitor.measurements.image_status import ImageStatus
from monitor.transport.messages import FrameResult
from testing.simulation import CameraSimulation
from testing.walks import VIEW, make_crowd, make_walk, train_test_model


@pytest.fixture(scope="module")
def model():
    return train_test_model(make_crowd(30))


def test_health_ignores_reboot_and_merges_repeated_outages(tmp_path):
    camera = CameraSimulation(tmp_path)
    for down_s, up_s in ((20, 100), (40, 10), (10, 10), (40, 100)):
        camera.is_up = False
        camera.advance_time(down_s, step_s=5)
        assert camera.get_status().state == "down"
        assert bool(camera.events) == (down_s != 20)
        camera.is_up = True
        camera.advance_time(up_s, step_s=5)
    assert [(event_type, alert.kind, alert.cause) for event_type, alert in camera.events] == [
        ("started", "camera", "down"),
        ("ended", "camera", "down"),
    ]


@pytest.mark.parametrize("image_status", [status for status in ImageStatus if status != ImageStatus.OK])
def test_health_reports_image_status_and_alerts_once_per_fault(tmp_path, image_status):
    camera = CameraSimulation(tmp_path)
    camera.image_status = image_status
    camera.advance_time(600, step_s=5)
    status = camera.get_status()
    assert (status.state, status.is_up) == (image_status, True)
    expected_causes = [image_status] if image_status.is_fault else []
    assert [alert.cause for alert in camera.get_started_alerts("camera")] == expected_causes


@pytest.mark.parametrize(("silence_s", "expected_causes"), [(60, ["pace"]), (200, ["pace", "down", "pace"])])
def test_health_waits_for_remote_reader_until_reconnect_timeout(model, tmp_path, silence_s, expected_causes):
    camera = CameraSimulation(tmp_path, model, view=VIEW)
    pipeline = camera.pipeline
    pipeline.update_config(replace(pipeline.spec, reconnect_timeout_s=135), camera.now)
    delayed_frame_index = 20
    for frame_index, row in enumerate(make_walk((4, 2.5))):
        for _ in range(silence_s if frame_index == delayed_frame_index else 0):
            camera.unix_time_s += 1
            pipeline.poll(camera.now)
        assert camera.get_status().is_up == (frame_index != delayed_frame_index)
        camera.send_frame(FrameResult(1, float(row["time_s"]), 0, row_bytes=row.tobytes()))
        pipeline.poll(camera.now)
    assert [alert.cause for alert in camera.get_started_alerts()] == expected_causes


def test_health_reports_frame_age_until_next_heartbeat(model, tmp_path):
    camera = CameraSimulation(tmp_path, model, view=VIEW)
    camera.send_frame(FrameResult(1, 0, 4.5))
    camera.poll()
    assert camera.get_status().frame_age_s == 4.5
    camera.poll()
    assert camera.get_status().frame_age_s == 0
