"""Boxes from another tracker become measurement rows."""

import numpy as np
import pytest

from monitor.measurements.box_tracks import build_box_measurements

FRAME_SIZE = (800, 400)
SPEED_PX_PER_S = 40


def convert_walk(fps, offsets_px=0, duration_s=6):
    frame_indices = np.arange(duration_s * fps)
    left_px = 50 + SPEED_PX_PER_S * frame_indices / fps + offsets_px
    boxes_px = left_px[:, None] * (1, 0, 1, 0) + (0, 100, 20, 150)
    return build_box_measurements(frame_indices, np.full(len(frame_indices), 7), boxes_px, fps, FRAME_SIZE)


@pytest.mark.parametrize("fps", [5, 10, 25, 30])
def test_box_measurements_give_true_velocity_at_any_frame_rate(fps):
    rows = convert_walk(fps)
    assert np.isnan(rows["velocity"][:3]).all()
    np.testing.assert_allclose(rows["velocity"][3:] - (0.1, 0), 0, atol=1e-5)
    np.testing.assert_allclose(rows["upright"] / (20 / 800, 50 / 400), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "offsets_px",
    [
        pytest.param(300 * (np.arange(60) == 30), id="one wrong box"),
        pytest.param(300 * (np.arange(60) >= 30), id="identity switch"),
        pytest.param(np.interp(np.arange(60), (30, 38), (0, 400)), id="interpolated switch"),
    ],
)
def test_box_measurements_give_no_speed_to_tracker_jump(offsets_px):
    assert np.nanmax(np.abs(convert_walk(10, offsets_px)["velocity"])) == pytest.approx(0.1, abs=1e-3)


def test_box_measurements_depend_on_no_later_box():
    offsets_px = np.random.default_rng(0).normal(0, 2, 60)
    assert convert_walk(10, offsets_px[:30], 3).tobytes() == convert_walk(10, offsets_px)[:30].tobytes()
