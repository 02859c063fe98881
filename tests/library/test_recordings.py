"""The library's `train` and `scan`."""

import pytest

from monitor.library import Detector, UserError, load_model, scan, train
from testing.cli import parse_json_lines, run_cli


def test_scan_matches_the_command_and_warns_about_a_missing_file(synthetic_model, runner_video):
    with pytest.warns(UserWarning, match="absent.mp4: no such file"):
        alerts = scan([str(runner_video), "absent.mp4"], load_model(synthetic_model))
    assert alerts
    assert alerts == parse_json_lines(run_cli("scan", runner_video, "--model", synthetic_model))


def test_scan_rejects_a_custom_detector_with_a_built_in_name(synthetic_model, runner_video):
    with pytest.raises(UserError, match='"motion"'):
        scan(runner_video, load_model(synthetic_model), Detector("motion", print))


@pytest.mark.parametrize(
    ("detector_result", "expected_message"),
    [
        (None, "two arrays"),
        (([[0, 0, 9, 9]], [0.5, 0.5]), r"\[n, 4\]"),
        (([[50, 50, 20, 40]], [0.5]), "left, top, right, bottom"),
        (([[0, 0, 20, 40]], [80]), "from 0 to 1"),
    ],
)
def test_train_describes_an_invalid_detector_result(runner_video, detector_result, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        train(runner_video, Detector("invalid", lambda image: detector_result))
