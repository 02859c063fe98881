"""Tests of joining many files into one timeline, and of splitting a timeline into chunks."""

import csv
from functools import partial

import numpy as np
import pytest

from monitor.batch import extraction, planning
from monitor.batch.extraction import extract_with_descriptors
from monitor.batch.merge import MergeParameters, merge_chunks
from monitor.batch.task import FilePosition
from monitor.reports.frames_csv import open_frames_csv
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.batch import RecordingReporter, read_test_recordings, scan_with_model
from testing.cli import run_cli
from testing.marks import requires_data, requires_ffmpeg
from testing.paths import DATA_DIRECTORY
from testing.videos import apply_video_filter, get_walkers_video, run_ffmpeg

pytestmark = requires_ffmpeg


@pytest.fixture(autouse=True)
def use_one_core(set_core_count):
    set_core_count(1)


def test_continuous_files_form_one_timeline_and_keep_their_paths(synthetic_model, runner_video, split_video, tmp_path):
    paths = split_video(runner_video, 2)
    (expected_scan,) = scan_with_model(synthetic_model, runner_video)
    (scan,) = scan_with_model(synthetic_model, *paths)
    expected_rows = expected_scan.recording.rows
    for column in ("frame", "time_s", "track", "box"):
        assert scan.recording.rows[column] == pytest.approx(expected_rows[column], abs=1e-4)

    (alert,) = scan.build_alerts()
    (expected_alert,) = expected_scan.build_alerts()
    file_index, offset_s = divmod(expected_alert.start_s, 2)
    assert (alert.source, alert.start_s) == (str(paths[int(file_index)]), pytest.approx(offset_s))
    assert scan.recording.locate_time(7.5) == (paths[3], pytest.approx(1.5))

    with open_frames_csv(tmp_path / "frames.csv") as writer:
        writer.write_recording(scan.recording, scan.actions, scan.scores)
    with (tmp_path / "frames.csv").open() as csv_file:
        positions = [(row["source"], int(row["frame"]), float(row["time_s"])) for row in csv.DictReader(csv_file)]
    frame_indices = expected_rows["frame"].tolist()
    assert positions == [(str(paths[index // 20]), index % 20, index % 20 / 10) for index in frame_indices]


def test_timeline_ends_at_missing_file(runner_video, split_video):
    paths = split_video(runner_video, 2)
    assert [len(recording.files) for recording in read_test_recordings(*paths[:2], *paths[3:])] == [2, 3]


def test_files_stay_separate_without_join_files(runner_video, split_video):
    paths = split_video(runner_video, 2)
    assert [recording.path for recording in read_test_recordings(*paths, join_files=False)] == paths


@pytest.mark.parametrize(("second_start", "expected_count"), [("10:00:02", 1), ("11:30:00", 2)])
def test_identical_files_join_only_without_clock_gap(tmp_path, second_start, expected_count):
    video_path = render_video(tmp_path / "empty.mp4", [], 2)
    paths = [
        run_ffmpeg(
            video_path, tmp_path / f"{index}.mp4", "-c", "copy", "-metadata", f"creation_time=2026-05-01T{time}Z"
        )
        for index, time in enumerate(("10:00:00", second_start))
    ]
    assert len(read_test_recordings(*paths)) == expected_count


@requires_data
def test_clips_of_one_view_at_different_times_stay_separate():
    directory = DATA_DIRECTORY / "ped1/train"
    assert len(read_test_recordings(directory / "Train013.mp4", directory / "Train015.mp4")) == 2


def test_timestamp_gap_ends_tracks_and_adds_no_duration(cached_file, tmp_path):
    filter_graph = "setpts='PTS+gte(T,6)*600/TB'"
    source_path = get_walkers_video(cached_file)
    path = apply_video_filter(source_path, tmp_path / "gap.mkv", filter_graph, "-fps_mode", "passthrough")
    (recording,) = read_test_recordings(path)
    is_after_gap = recording.rows["time_s"] > 600
    assert is_after_gap.any()
    assert not set(recording.rows["track"][is_after_gap]) & set(recording.rows["track"][~is_after_gap])
    assert recording.duration_s < 14


def test_scan_reports_damaged_and_invalid_files_and_continues(synthetic_model, runner_video, tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    run_ffmpeg(runner_video, tmp_path / "b.mp4", "-c", "copy", "-bsf:v", "noise=amount='if(between(n,5,10),2,0)'")
    result = run_cli("scan", tmp_path, "--model", synthetic_model)
    assert result.returncode == 1
    assert "a.mp4: not a video" in result.stderr
    assert "b.mp4: damaged. Not analysed: 0.5 to 2.0 s." in result.stderr
    assert "Traceback" not in result.stderr
    assert result.stdout.count('"behaviour"') == 1


@pytest.mark.parametrize("file_duration_s", [100, 4])
def test_merge_preserves_frames_tracks_and_descriptors(cached_file, split_video, set_boundaries, file_duration_s):
    actors = [
        generate_scenario(seed, 30, [(start_s, "wrong way")], 0)[0] for seed, start_s in ((1, 0), (2, 9), (3, 18))
    ]
    paths = split_video(cached_file("three-walkers.mp4", lambda path: render_video(path, actors, 28)), file_duration_s)
    (expected,) = read_test_recordings(*paths)
    if len(paths) == 1:
        size_bytes = paths[0].stat().st_size
        set_boundaries([FilePosition(0, byte_offset) for byte_offset in (0, size_bytes // 4, size_bytes // 2)])
    else:
        set_boundaries([FilePosition(file_index, 0) for file_index in (0, 2, 3, 4)])
    with extract_with_descriptors(paths, "motion", RecordingReporter()) as (merged,):
        descriptors = merged.read_descriptors()
        assert np.array_equal(descriptors.any(axis=1), merged.rows["limb_speed"] > 0)
        assert np.array_equal(merged.read_descriptors(np.arange(5, 200, 7)), descriptors[5:200:7])
    assert (np.diff(merged.frame_indices) > 0).all()
    assert (merged.frame_count, merged.duration_s) == (280, pytest.approx(28))
    assert merged.rows["time_s"] == pytest.approx(merged.rows["frame"] / 10)
    assert len(merged.rows) == pytest.approx(len(expected.rows), rel=0.02)
    assert len(set(merged.rows["track"])) == len(set(expected.rows["track"]))


def test_chunk_covered_by_overlap_is_not_read(tmp_path, split_video, set_boundaries, submitted_indices):
    paths = split_video(render_video(tmp_path / "empty.mp4", [], 16), 2)
    set_boundaries([FilePosition(0, 0), FilePosition(1, 0), FilePosition(2, 0)])
    (recording,) = read_test_recordings(*paths)
    assert (submitted_indices, recording.frame_count, len(recording.files)) == ([0, 2], 160, 8)


def test_overlap_file_limit_loses_no_frame(runner_video, split_video, set_boundaries, monkeypatch):
    monkeypatch.setattr(planning, "MAX_OVERLAP_FILES", 1)
    set_boundaries([FilePosition(0, 0), FilePosition(2, 0)])
    (recording,) = read_test_recordings(*split_video(runner_video, 2))
    assert recording.frame_count == 120
    assert (np.diff(recording.frame_indices) > 0).all()


def test_long_timeline_splits_only_without_people(tmp_path, split_video, monkeypatch):
    parameters = MergeParameters(max_recording_duration_s=1, min_empty_duration_s=1)
    monkeypatch.setattr(extraction, "merge_chunks", partial(merge_chunks, parameters=parameters))
    video_path = render_video(tmp_path / "runner.mp4", generate_scenario(2, 14, [(0, "running")], 0), 14)
    first_recording, *later_recordings = read_test_recordings(*split_video(video_path, 2))
    assert len(first_recording.files) > 1
    assert later_recordings
    assert not any(len(recording.rows) for recording in later_recordings)
