"""Pytest marks that skip a test when something that it needs is not installed."""

import shutil

import pytest

from testing.paths import DATA_DIRECTORY, WEIGHTS_PATH


def requires_programs(*program_names):
    """Return a mark that skips the test unless all of `program_names` are on PATH."""
    missing_names = [name for name in program_names if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing_names), reason=f"not on PATH: {', '.join(missing_names)}")


requires_ffmpeg = requires_programs("ffmpeg")
requires_data = pytest.mark.skipif(
    not (DATA_DIRECTORY.is_dir() and WEIGHTS_PATH.is_file()), reason="no evaluation video and weights"
)
