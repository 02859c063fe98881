"""Fixtures for the daemon's tests."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from testing.simulation import CameraSimulation


@pytest.fixture(scope="session")
def learned_state(cached_file):
    """Return the state directory of a camera that saw 20 people in its first three days. Tests must copy it."""

    def write_state(output_directory):
        with TemporaryDirectory() as state_directory:
            camera = CameraSimulation(Path(state_directory))
            camera.simulate_working_day(0, 20)
            camera.advance_to(3, 0)
            shutil.copytree(state_directory, output_directory)

    return cached_file("learned-state", write_state)
