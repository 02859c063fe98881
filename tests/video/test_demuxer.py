"""Detection of truncated files, as the batch pipeline reports it."""

import pytest

from testing.batch import RecordingReporter, read_test_recordings
from testing.marks import requires_ffmpeg
from testing.videos import get_walkers_video, run_ffmpeg

pytestmark = requires_ffmpeg


@pytest.mark.parametrize(
    ("filename", "declares_duration"), [("x.mp4", True), ("x.avi", True), ("x.mkv", True), ("x.ts", False)]
)
def test_truncated_file_is_read_and_reported_if_duration_is_declared(
    cached_file, tmp_path, filename, declares_duration
):
    options = ("-t", 4, "-c", "copy", "-movflags", "faststart")
    path = run_ffmpeg(get_walkers_video(cached_file), tmp_path / filename, *options)
    reporter = RecordingReporter()
    read_test_recordings(path, reporter=reporter)
    assert not reporter.problems
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (recording,) = read_test_recordings(path, reporter=reporter)
    assert 5 < recording.frame_count < 30
    assert any(": truncated" in problem for problem in reporter.problems) == declares_duration


def test_audio_longer_than_video_is_not_truncation(cached_file, tmp_path):
    audio_options = "-f lavfi -i sine=r=8000:d=15 -c:v copy -c:a pcm_alaw"
    path = run_ffmpeg(get_walkers_video(cached_file), tmp_path / "x.mkv", *audio_options.split())
    (recording,) = read_test_recordings(path)
    assert (recording.frame_count, recording.problems) == (120, ())
