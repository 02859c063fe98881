"""Fixtures for the batch tests."""

import shutil

import pytest

from monitor.batch import extraction, planning
from monitor.batch.executors.local import InlineExecutor
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from monitor.video.files import find_videos
from testing.videos import run_ffmpeg


@pytest.fixture
def checkpoint_root(tmp_path, monkeypatch):
    """Return the directory that holds the checkpoint stores of this test."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/slda-monitor/unfinished"


@pytest.fixture(scope="session")
def multi_chunk_directory(cached_file):
    """Return a directory of eight videos that are cheap to read, and long enough for four chunks."""

    def write_videos(directory):
        directory.mkdir()
        for index, event in enumerate(("wrong way", "running")):
            path = render_video(directory / f"{index}.mp4", generate_scenario(2, 20, [(1, event)], 0), 20, fps=5)
            for copy_index in range(index + 2, 8, 2):
                shutil.copyfile(path, directory / f"{copy_index}.mp4")

    return cached_file("multi-chunk", write_videos)


@pytest.fixture
def set_core_count(monkeypatch):
    """Return a function that overrides the number of available cores."""
    return lambda core_count: monkeypatch.setattr(extraction, "count_available_cores", lambda: core_count)


@pytest.fixture
def set_boundaries(monkeypatch):
    """Return a function that overrides the planned chunk boundaries."""
    return lambda boundaries: monkeypatch.setattr(planning, "plan_boundaries", lambda *_: boundaries)


@pytest.fixture
def submitted_indices(monkeypatch):
    """Return a list that receives the index of each chunk that `InlineExecutor` reads."""
    chunk_indices = []
    submit_chunk = InlineExecutor.submit_chunk

    def record_and_submit(executor, chunk_index, *arguments):
        chunk_indices.append(chunk_index)
        submit_chunk(executor, chunk_index, *arguments)

    monkeypatch.setattr(InlineExecutor, "submit_chunk", record_and_submit)
    return chunk_indices


@pytest.fixture
def split_video(tmp_path):
    """Return a function that splits a video into files of a given duration, without encoding it again."""

    def split_into_files(video_path, duration_s):
        directory = tmp_path / "segments"
        directory.mkdir()
        options = ("-c", "copy", "-f", "segment", "-segment_time", duration_s, "-reset_timestamps", 1)
        run_ffmpeg(video_path, directory / "s%d.mp4", *options)
        return find_videos([directory])

    return split_into_files
