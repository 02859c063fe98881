"""The sampling rate at different source frame rates."""

import av
import numpy as np
import pytest

from monitor.video.frame import Frame
from monitor.vision.frame_sampler import PARAMETERS, FrameSampler


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("fps", [7, 10, 12, 12.5, 15, 20, 24, 25, 29.97, 30, 50, 60])
def test_sampler_selects_seven_frames_per_second_of_motion(fps, is_busy):
    rng = np.random.default_rng(0)
    sampler = FrameSampler()
    sampled_times_s = []
    for index in range(round(6 * fps)):
        raw_frame = av.VideoFrame.from_ndarray(rng.integers(0, 256, (48, 32), np.uint8), format="yuv420p")
        if sampler.sample_frame(Frame(raw_frame, index, index / fps), is_busy=is_busy):
            sampled_times_s.append(index / fps)
    gaps_s = np.diff(sampled_times_s)
    assert gaps_s.max() <= (PARAMETERS.max_gap_s if is_busy else 1 / 7 + 1e-9)
    assert gaps_s.mean() <= 1 / 7 + 1e-9
    assert np.convolve(gaps_s, np.ones(7), "valid").max() <= 1 + PARAMETERS.max_gap_s - 1 / 7
    if is_busy and fps >= 20:
        assert gaps_s.mean() > 1 / 7.3
