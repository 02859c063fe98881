"""The units and channels of the limb flow."""

import av
import cv2
import numpy as np
import pytest

from detectors.boxes import Box, Vector
from monitor.measurements.descriptors import GRID_SIZE
from monitor.video.frame import Frame
from monitor.vision.motion_descriptor import compute_limb_flows
from monitor.vision.tracking.tracker import create_background_model


def create_gray_frame(luma, index):
    chroma = np.full_like(luma[: len(luma) // 2], 128)
    return Frame(av.VideoFrame.from_ndarray(np.vstack([luma, chroma]), format="yuv420p"), index, index / 10)


@pytest.mark.parametrize(
    ("limb_displacement", "channel_index"),
    [(Vector(1, 0), 0), (Vector(-1, 0), 1), (Vector(0, 1), 2), (Vector(0, -1), 3)],
)
def test_limb_flow_is_relative_to_body_in_heights_per_second(limb_displacement, channel_index):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 200)), (0, 0), 4)
    texture = cv2.normalize(noise, None, -200, 455, cv2.NORM_MINMAX).clip(16, 235).astype(np.uint8)
    body_displacement = Vector(6, 0)
    total_displacement = body_displacement + limb_displacement
    previous_frame = create_gray_frame(texture, 0)
    frame = create_gray_frame(np.roll(texture, (total_displacement.y, total_displacement.x), (0, 1)), 1)
    foreground = create_background_model(previous_frame).apply_frame(frame.downscaled_planes)
    foreground.motion_mask[:] = 1
    regions = [Box(20, 40, 84, 120), Box(110, 80, 174, 160)]

    flows = compute_limb_flows(previous_frame, frame, regions, [body_displacement, total_displacement], foreground)

    cells = flows.reshape(2, GRID_SIZE[1], GRID_SIZE[0], 4)
    limb_flow, rigid_flow = np.median(cells[:, 1:-1, 1:-1], axis=(1, 2))
    assert limb_flow == pytest.approx(np.eye(4)[channel_index] * 10 / 64, abs=0.025)
    assert rigid_flow.max() < 0.01
