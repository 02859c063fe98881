"""Lighting changes, low frame rates and valid video: the image status, and its effect on a scan."""

import pytest

from monitor.measurements.image_status import ImageStatus
from testing.analysis import collect_statuses
from testing.batch import RecordingReporter, collect_alerts, read_test_recordings
from testing.marks import requires_data, requires_ffmpeg
from testing.paths import DATA_DIRECTORY
from testing.videos import apply_video_filter

pytestmark = requires_ffmpeg


def test_image_status_messages_are_distinct():
    assert len({status.message for status in ImageStatus}) == len(ImageStatus)


@pytest.mark.parametrize(
    "filter_graph",
    [
        "hue=s=0:enable='gt(t,5)'",
        "hue=s=0:enable='gt(t,5)',eq=brightness=0.4:enable='gt(t,5)'",
        "eq=brightness=-0.3:contrast=0.4:enable='gt(t,5)'",
        "drawbox=c=black:t=fill:enable='between(t,5,6)'",
    ],
)
def test_lighting_change_pauses_scoring_and_is_reported(synthetic_model, walkers_video, tmp_path, filter_graph):
    path = apply_video_filter(walkers_video, tmp_path / "lighting.mp4", filter_graph)
    (recording,) = read_test_recordings(path)
    (interval,) = recording.status_intervals
    times_s = recording.rows["time_s"]
    assert interval.status is ImageStatus.LIGHTING
    assert 5 <= interval.start_s < 5.6 < interval.end_s < 8
    assert not ((times_s >= interval.start_s) & (times_s < interval.end_s)).any()
    assert times_s.max() > 11
    reporter = RecordingReporter()
    assert collect_alerts(synthetic_model, path, reporter=reporter) == []
    assert ImageStatus.LIGHTING.message in reporter.notes[0]


@pytest.mark.parametrize(
    ("filter_graph", "expected_status"),
    [("fps=5", "ok"), ("fps=5,fps=25", "ok"), ("fps=3", "slow"), ("fps=3,fps=25", "slow")],
)
def test_status_is_slow_below_five_distinct_frames_per_second(runner_video, tmp_path, filter_graph, expected_status):
    path = apply_video_filter(runner_video, tmp_path / "resampled.mp4", filter_graph, "-t", 8)
    assert collect_statuses(path)[-1] == expected_status


@requires_data
@pytest.mark.parametrize(
    "relative_path",
    ["kth/person03_boxing_d4_uncomp.mp4", "kth/person07_walking_d2_uncomp.avi", "falls/s1-fall-14.mp4"],
)
def test_status_is_ok_with_shake_zoom_and_close_people(relative_path):
    (recording,) = read_test_recordings(DATA_DIRECTORY / relative_path)
    assert recording.status_intervals == ()
    assert recording.problems == ()
