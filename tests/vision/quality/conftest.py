"""Videos to which the image quality tests apply faults."""

import pytest

from testing.videos import get_walkers_video


@pytest.fixture
def walkers_video(cached_file):
    return get_walkers_video(cached_file)
