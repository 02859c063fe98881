"""The built-in model of a camera that is still learning."""

import pytest

from monitor.training.prior_model import build_prior_model
from testing.walks import detect_causes, make_fall, make_walk


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (make_walk((3.5, 3)), [("pace", "short")]),
        (make_fall((4, 1), (6, 0), fall_time_s=4), [("posture", "short")]),
        (make_walk((6, 1.7)), []),
        (make_walk((4, 1), (90, 0), fps=5), []),
    ],
)
def test_prior_model_reports_only_sprints_and_falls(rows, expected):
    rows["limb_word"] = 300  # From the camera's own codebook, which the prior does not have.
    assert detect_causes(build_prior_model("yolox"), rows) == expected
