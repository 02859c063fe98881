"""Tests that a video gives the same alerts in every container, codec, size and frame timing."""

import csv

import numpy as np
import pytest

from monitor.reports.frames_csv import open_frames_csv
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.batch import collect_alerts, scan_with_model
from testing.marks import requires_ffmpeg
from testing.videos import FAST_H264_OPTIONS, apply_video_filter, concatenate_files, get_walkers_video, run_ffmpeg

pytestmark = requires_ffmpeg

H264 = " ".join(FAST_H264_OPTIONS)
KEEP_TIMESTAMPS = "-fps_mode passthrough -enc_time_base 1:1000"
FFMPEG_OPTIONS = {
    "10-bit-h265.mkv": "-c:v libx265 -preset ultrafast -pix_fmt yuv420p10le -x265-params log-level=0",
    "vp9.webm": "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -b:v 1M",
    "full-range-mjpeg.avi": "-c:v mjpeg -q:v 4",
    "mpeg4.avi": "-c:v mpeg4 -q:v 3 -bf 2",
    "no-timestamps.h264": H264,
    "large-444.mov": f"-vf scale=960:540 -pix_fmt yuv444p {H264}",
    "small.mp4": f"-vf scale=480:270 {H264}",
    "non-square-pixels.ts": f"-vf scale=480:360,setsar=4/3 {H264}",
    "5-fps.mp4": f"-vf fps=5 {H264}",
    "5-fps-padded.mp4": f"-vf fps=5,fps=25 {H264}",
    "50-fps-padded.mp4": f"-vf fps=50 {H264}",
    "variable-rate.mp4": f"-vf select='lt(t,2)+not(mod(n,2))' -fps_mode vfr {H264}",
    "bursts.mkv": f"-vf settb=1/1000,setpts='floor(T)*1000+mod(T,1)*100' {KEEP_TIMESTAMPS} {H264}",
}


@pytest.fixture(scope="module")
def lone_runner_video(cached_file):
    actors = generate_scenario(2, 7, [(1, "running")], 0)
    return cached_file("lone-runner.mp4", lambda path: render_video(path, actors, 7))


@pytest.fixture(scope="module")
def expected_alert(synthetic_model, lone_runner_video):
    (alert,) = collect_alerts(synthetic_model, lone_runner_video)
    return alert


def transcode_video(source_path, output_path):
    return run_ffmpeg(source_path, output_path, *FFMPEG_OPTIONS[output_path.name].split())


@pytest.mark.parametrize("file_name", FFMPEG_OPTIONS)
def test_runner_raises_one_alert_in_each_format(
    synthetic_model, lone_runner_video, expected_alert, tmp_path, file_name
):
    (alert,) = collect_alerts(synthetic_model, transcode_video(lone_runner_video, tmp_path / file_name))
    assert alert["cause"] == expected_alert["cause"]
    assert alert["start_s"] == pytest.approx(expected_alert["start_s"], abs=1)


@pytest.mark.parametrize("file_name", ["5-fps-padded.mp4", "variable-rate.mp4", "bursts.mkv"])
def test_walkers_raise_no_alert_with_irregular_timing(synthetic_model, cached_file, tmp_path, file_name):
    assert collect_alerts(synthetic_model, transcode_video(get_walkers_video(cached_file), tmp_path / file_name)) == []


def test_resolution_change_keeps_alert_and_rescales_boxes(
    synthetic_model, cached_file, lone_runner_video, expected_alert, tmp_path
):
    first_part = run_ffmpeg(get_walkers_video(cached_file), tmp_path / "a.ts", "-c", "copy")
    second_part = apply_video_filter(lone_runner_video, tmp_path / "b.ts", "scale=480:270", "-output_ts_offset", 12)
    (scan,) = scan_with_model(synthetic_model, concatenate_files(tmp_path / "both.ts", first_part, second_part))
    (alert,) = scan.build_alerts()
    assert alert.start_s == pytest.approx(12 + expected_alert["start_s"], abs=1)

    with open_frames_csv(tmp_path / "frames.csv") as writer:
        writer.write_recording(scan.recording, scan.actions, scan.scores)
    with (tmp_path / "frames.csv").open() as csv_file:
        left_edges_px = np.array([float(row["x"]) for row in csv.DictReader(csv_file)])
    rows = scan.recording.rows
    frame_widths_px = np.where(rows["frame"] < 120, 640, 480)
    assert left_edges_px == pytest.approx(rows["box"][:, 0] * frame_widths_px, abs=0.06)
