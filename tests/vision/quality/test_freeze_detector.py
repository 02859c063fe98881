"""Frozen video, and static scenes that resemble it."""

from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.analysis import collect_statuses
from testing.batch import collect_alerts
from testing.marks import requires_ffmpeg
from testing.videos import apply_video_filter

pytestmark = requires_ffmpeg


def test_freeze_with_people_raises_only_camera_alert(synthetic_model, walkers_video, tmp_path):
    path = apply_video_filter(walkers_video, tmp_path / "frozen.mp4", "tpad=stop_mode=clone:stop_duration=30")
    (alert,) = collect_alerts(synthetic_model, path)
    assert (alert["kind"], alert["cause"], alert["end_s"]) == ("camera", "frozen", 42)
    assert 12 < alert["start_s"] < 17


def test_freeze_detector_distinguishes_frozen_from_static_empty_scene(tmp_path):
    empty_path = render_video(tmp_path / "empty.mp4", [], 3)
    loop_filter = "scale=320:180,loop=12:29,setpts=N/10/TB"
    static_path = apply_video_filter(empty_path, tmp_path / "static.mp4", loop_filter, "-g", 20, "-crf", 35)
    freeze_filter = "scale=320:180,tpad=stop_mode=clone:stop_duration=40"
    frozen_path = apply_video_filter(empty_path, tmp_path / "frozen.mp4", freeze_filter, "-g", 20)
    assert collect_statuses(static_path) == ["ok"]
    assert collect_statuses(frozen_path) == ["ok", "frozen"]


def test_status_returns_to_ok_after_freeze(walkers_video, tmp_path):
    path = apply_video_filter(walkers_video, tmp_path / "paused.mp4", "loop=80:1:60,setpts=N/10/TB")
    assert collect_statuses(path) == ["ok", "frozen", "ok"]


def test_motionless_lying_person_is_not_freeze(tmp_path):
    path = render_video(tmp_path / "fall.mp4", generate_scenario(4, 16, [(0, "falling")], 0), 16)
    assert collect_statuses(path) == ["ok"]
