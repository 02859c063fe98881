"""Static objects and departed people must not be tracked, and stationary people must be."""

import numpy as np
import pytest

from monitor.synthetic.renderer import render_frames, render_video
from monitor.synthetic.scenario import generate_scenario
from monitor.video.encoder import write_video
from testing.batch import collect_alerts, read_test_recordings
from testing.marks import requires_data, requires_ffmpeg
from testing.paths import DATA_DIRECTORY
from testing.videos import apply_video_filter, run_ffmpeg

DETECTOR_NAMES = ["motion", pytest.param("yolox", marks=requires_data)]
LOITERING_ACTORS = generate_scenario(4, 30, [(1, "loitering")], 0)


@pytest.fixture(params=DETECTOR_NAMES)
def detector_name(request):
    return request.param


@pytest.fixture
def stopping_video(detector_name, cached_file):
    """A video that starts empty. A person is walking at 8 s, and stands from 12 s to 17 s."""
    if detector_name == "yolox":
        return DATA_DIRECTORY / "load/sparse-432p.mp4"
    return cached_file("stopping.mp4", lambda path: render_video(path, LOITERING_ACTORS, 17))


def test_static_figure_is_not_tracked(tmp_path, detector_name):
    *_, figure_image = render_frames(LOITERING_ACTORS, 4)
    *_, empty_image = render_frames([], 4)
    figure_mask = (figure_image != empty_image).any(axis=2, keepdims=True)
    images = (np.where(figure_mask, figure_image, image) for image in render_frames([], 8))
    path = tmp_path / "static.mp4"
    write_video(path, ((index / 10, image) for index, image in enumerate(images)), 10)
    (recording,) = read_test_recordings(path, detector_name=detector_name)
    assert len(recording.rows) == 0


@requires_ffmpeg
def test_stopped_person_keeps_one_track(detector_name, stopping_video, tmp_path):
    path = run_ffmpeg(stopping_video, tmp_path / "trimmed.mp4", "-t", 17, "-c", "copy")
    (recording,) = read_test_recordings(path, detector_name=detector_name)
    standing_rows = recording.rows[recording.rows["time_s"] > 12]
    assert len(set(standing_rows["track"])) == 1
    assert standing_rows["time_s"][-1] > 16.5


@requires_ffmpeg
@pytest.mark.parametrize("cut_time_s", [8, 15])
def test_track_ends_when_person_disappears(synthetic_model, detector_name, stopping_video, tmp_path, cut_time_s):
    cut_to_empty_scene = f"split[a][b];[a]trim=0:{cut_time_s}[c];[b]trim=0:1,loop=5:10,setpts=N/10/TB[d];[c][d]concat"
    path = apply_video_filter(stopping_video, tmp_path / "cut.mp4", cut_to_empty_scene, "-g", 10)
    (recording,) = read_test_recordings(path, detector_name=detector_name)
    assert cut_time_s - 0.5 < recording.rows["time_s"].max() < cut_time_s + 3
    assert not recording.status_intervals
    if detector_name == "motion":
        assert collect_alerts(synthetic_model, path) == []
