"""Tracking in sensor noise and rain."""

import cv2
import numpy as np
import pytest

from detectors.base import Detections
from monitor.measurements.image_status import ImageStatus
from monitor.synthetic.renderer import render_frames
from monitor.video.encoder import write_video
from testing.analysis import analyze_video
from testing.batch import collect_alerts, read_test_recordings
from testing.marks import requires_ffmpeg
from testing.videos import apply_video_filter

pytestmark = requires_ffmpeg


class CountingDetector:
    """A stub for a neural detector. It detects nothing and counts its calls."""

    interval_s = 0.3
    classifies_people = True

    def __init__(self):
        self.call_count = 0

    def detect(self, request):
        self.call_count += 1
        return Detections(np.empty((0, 4)), np.empty(0))


def render_rain_frames():
    """Yield (time_s, image) for 5 seconds of an empty scene with 60 raindrops and one insect in each frame."""
    rng = np.random.default_rng(0)
    for index, image in enumerate(render_frames([], 5)):
        for x, y in rng.integers(0, (640, 360), (60, 2)).tolist():
            cv2.line(image, (x, y), (x + 2, y + 14), (235, 235, 235))
        cv2.circle(image, rng.integers(0, (640, 360)).tolist(), 5, (255, 255, 255), cv2.FILLED)
        yield index / 10, image


def test_sensor_noise_keeps_tracks_without_limb_motion_or_alerts(synthetic_model, walkers_video, tmp_path):
    path = apply_video_filter(walkers_video, tmp_path / "noisy.mp4", "hue=s=0,noise=alls=40:allf=t", "-t", 8)
    (recording,) = read_test_recordings(path)
    (clean_recording,) = read_test_recordings(walkers_video)
    (interval,) = recording.status_intervals
    assert (interval.status, round(interval.end_s)) == ("noisy", 8)
    assert len(recording.rows) > 0.5 * (clean_recording.rows["time_s"] < 8).sum()
    assert np.isnan(recording.rows["limb_speed"][recording.rows["time_s"] >= interval.start_s]).all()
    assert collect_alerts(synthetic_model, path) == []


@pytest.mark.parametrize("noise_strength", [0, 40])
def test_rain_and_insects_cause_no_tracks_and_few_detector_passes(tmp_path, noise_strength):
    rain_path = tmp_path / "rain.mp4"
    write_video(rain_path, render_rain_frames(), 10)
    path = apply_video_filter(rain_path, tmp_path / "noisy.mp4", f"noise=alls={noise_strength}:allf=t")
    observations = [observation for frame, observation in analyze_video(path) if frame.time_s >= 0.5]
    assert {observation.image_status for observation in observations} == {ImageStatus.NOISY}
    assert all(len(observation.rows) == 0 for observation in observations)
    detector = CountingDetector()
    assert len(list(analyze_video(path, detector))) == 50
    assert detector.call_count <= 5 * 3
