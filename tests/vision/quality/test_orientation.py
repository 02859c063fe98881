"""The rotation that is suggested for a rotated camera."""

import pytest

from detectors.factory import create_detector
from monitor.vision.quality.orientation import suggest_rotation
from testing.marks import requires_data
from testing.paths import DATA_DIRECTORY
from testing.videos import decode_video, get_walkers_video

pytestmark = requires_data


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_suggest_rotation_inverts_applied_rotation(degrees):
    _, frames = decode_video(DATA_DIRECTORY / "ped1/test/Test001.mp4")
    assert suggest_rotation(frames[100].rotate_clockwise(degrees), create_detector("yolox")) == -degrees % 360


def test_suggest_rotation_returns_none_without_people_or_person_classifier(cached_file):
    _, frames = decode_video(get_walkers_video(cached_file))
    assert suggest_rotation(frames[0].rotate_clockwise(90), create_detector("yolox")) is None
    assert suggest_rotation(frames[-1].rotate_clockwise(90), create_detector("motion")) is None
