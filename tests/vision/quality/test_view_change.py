"""Covered, moved and patrolling cameras."""

import pytest

from monitor.vision.quality.view_change import PARAMETERS, compute_view
from testing.analysis import collect_statuses
from testing.batch import collect_alerts, read_test_recordings
from testing.marks import requires_ffmpeg
from testing.videos import apply_video_filter, decode_video

pytestmark = requires_ffmpeg
DOWNSCALE_FILTER = "scale=320:180"


@pytest.fixture
def long_video(regular_video, cached_file):
    """45 seconds of regular activity at a low resolution."""
    return cached_file(
        "regular-downscaled.mp4",
        lambda path: apply_video_filter(regular_video, path, DOWNSCALE_FILTER, "-t", 45, "-g", 20),
    )


def build_pan_filter(x_expression):
    """Return a filter that simulates a pan by cropping at `x_expression`, an FFmpeg expression in pixels."""
    return f"{DOWNSCALE_FILTER},crop=240:160:'{x_expression}':10"


@pytest.mark.parametrize(
    "filter_graph",
    ["drawbox=c=gray:t=fill:enable='gt(t,5)'", "drawbox=c=black:t=fill:enable='gt(t,5)',noise=alls=12:allf=t"],
)
def test_covered_lens_raises_one_camera_alert(synthetic_model, walkers_video, tmp_path, filter_graph):
    path = apply_video_filter(walkers_video, tmp_path / "covered.mp4", filter_graph)
    (alert,) = collect_alerts(synthetic_model, path)
    assert (alert["kind"], alert["cause"]) == ("camera", "blind")
    assert 5 < alert["start_s"] < 9


def test_camera_move_raises_one_alert_and_analysis_resumes(synthetic_model, long_video, tmp_path):
    path = apply_video_filter(long_video, tmp_path / "moved.mp4", build_pan_filter("if(gt(t,10),60,0)"))
    (alert,) = collect_alerts(synthetic_model, path)
    assert (alert["kind"], alert["cause"]) == ("camera", "moved")
    assert alert["start_s"] == pytest.approx(10 + PARAMETERS.moved_timeout_s, abs=1)
    first_recording, second_recording = read_test_recordings(path)
    assert first_recording.rows["time_s"].max() <= 10.1
    assert second_recording.rows["time_s"].min() > 10 + PARAMETERS.moved_timeout_s + PARAMETERS.resume_delay_s
    assert first_recording.view.compute_similarity(second_recording.view) < 0.6
    assert len(read_test_recordings(path, join_files=False)) == 1


def test_small_camera_shift_raises_no_alert(synthetic_model, walkers_video, tmp_path):
    shift_filter = "crop=632:356:'if(gt(t,6),8,0)':'if(gt(t,6),4,0)'"
    path = apply_video_filter(walkers_video, tmp_path / "shifted.mp4", shift_filter)
    assert collect_alerts(synthetic_model, path) == []


@pytest.mark.parametrize(("away_duration_s", "expected_fault_count"), [(5, 0), (12, 1)])
def test_patrol_is_measured_only_in_reference_view_without_repeated_faults(
    long_video, tmp_path, away_duration_s, expected_fault_count
):
    period_s = 7 + away_duration_s
    x_expression = f"80*clip(min(mod(t,{period_s})-6,{period_s}-mod(t,{period_s})),0,1)"
    path = apply_video_filter(long_video, tmp_path / "patrol.mp4", build_pan_filter(x_expression))
    (recording,) = read_test_recordings(path)
    assert sum(interval.status.is_fault for interval in recording.status_intervals) == expected_fault_count
    assert (recording.rows["time_s"] % period_s).max() < 6.7
    assert recording.rows["time_s"].max() > 2 * period_s


def test_status_is_away_when_first_view_differs_from_reference(walkers_video, tmp_path):
    left_path = apply_video_filter(walkers_video, tmp_path / "left.mp4", build_pan_filter(0))
    right_path = apply_video_filter(walkers_video, tmp_path / "right.mp4", build_pan_filter(60))
    _, left_frames = decode_video(left_path)
    reference_view = compute_view(left_frames[0])
    assert collect_statuses(left_path, reference_view=reference_view) == ["ok"]
    assert collect_statuses(right_path, reference_view=reference_view) == ["away", "moved"]
