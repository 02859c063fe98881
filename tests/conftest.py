"""Fixtures that all test packages share."""

import os
from pathlib import Path

from monitor.common.threads import limit_native_threads

limit_native_threads()  # before NumPy is imported
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest  # noqa: E402
from filelock import FileLock  # noqa: E402
from hypothesis import settings  # noqa: E402

from monitor.synthetic.renderer import render_video  # noqa: E402
from monitor.synthetic.scenario import generate_scenario  # noqa: E402
from testing.cli import run_cli  # noqa: E402
from testing.paths import WEIGHTS_PATH  # noqa: E402

os.environ["SLDA_MONITOR_WEIGHTS"] = str(WEIGHTS_PATH)  # set even if the file is missing, so that no test downloads it
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolate_user_cache(tmp_path_factory):
    """Keep the checkpoints of interrupted scans out of the user's cache directory."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cached_file(tmp_path_factory):
    """Return `get_cached_file(name, write_file)`, which calls `write_file(path)` once for all workers of a run.

    If SLDA_TEST_CACHE names a directory, the files are kept there between runs.
    """
    cache_directory = tmp_path_factory.getbasetemp()
    if "SLDA_TEST_CACHE" in os.environ:
        cache_directory = Path(os.environ["SLDA_TEST_CACHE"])
    elif "PYTEST_XDIST_WORKER" in os.environ:
        cache_directory = cache_directory.parent

    def get_cached_file(name, write_file):
        path = cache_directory / name
        with FileLock(cache_directory / f"{name}.lock"):
            if not path.exists():
                write_file(path)
        return path

    return get_cached_file


@pytest.fixture(scope="session")
def regular_video(cached_file):
    """Return 180 s of the synthetic square, with regular behaviour only."""
    return cached_file("regular.mp4", lambda path: render_video(path, generate_scenario(1, 180), 180))


@pytest.fixture(scope="session")
def runner_video(cached_file):
    """Return 12 s of the same square. A person enters at 2 s and runs across it."""
    return cached_file("runner.mp4", lambda path: render_video(path, generate_scenario(2, 12, [(2, "running")]), 12))


@pytest.fixture(scope="session")
def synthetic_model(cached_file, regular_video):
    """Return the path of a model trained on `regular_video` with the motion detector."""

    def train_model(path):
        result = run_cli("train", regular_video, "--out", path, "--detector", "motion")
        assert result.returncode == 0, result.stderr

    return cached_file("synthetic.model", train_model)
