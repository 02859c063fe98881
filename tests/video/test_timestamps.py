"""Conversion of unreliable timestamps to stream time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.video.timestamps import StreamClock


def run_clock(timestamps_s, frame_period_s=0.04, may_jump=False):
    """Return the time of each frame, and the clock."""
    clock = StreamClock(frame_period_s, may_jump)
    return np.array([clock.advance_frame(timestamp_s) for timestamp_s in timestamps_s]), clock


@given(st.lists(st.none() | st.floats(-1e6, 1e6) | st.floats(0, 3), min_size=2, max_size=80), st.booleans())
def test_clock_starts_at_zero_and_increases_for_any_timestamps(timestamps_s, may_jump):
    times_s, _ = run_clock(timestamps_s, may_jump=may_jump)
    assert times_s[0] == 0
    assert (np.diff(times_s) > 0).all()


@given(st.lists(st.sampled_from([1 / 30, 0.04, 0.12, 0.2, 1.0]), min_size=1, max_size=200), st.floats(0.02, 0.5))
def test_clock_follows_variable_frame_rate_exactly(intervals_s, nominal_period_s):
    timestamps_s = 500 + np.cumsum([0, *intervals_s])
    times_s, clock = run_clock(timestamps_s, nominal_period_s)
    assert times_s == pytest.approx(timestamps_s - 500)
    assert clock.discontinuity_count == 0


@pytest.mark.parametrize("fps", [5, 10, 25, 60])
def test_clock_spaces_out_bursts(fps):
    true_times_s = np.arange(20 * fps) / fps
    times_s, clock = run_clock(np.floor(true_times_s) + true_times_s % 1 / 10, 1 / fps)
    assert times_s == pytest.approx(true_times_s, abs=0.01)
    assert clock.discontinuity_count == 0


def test_clock_keeps_frame_spacing_and_resynchronizes_after_stall():
    true_times_s = np.arange(1500) / 25
    is_delayed = (true_times_s > 10) & (true_times_s < 11)
    times_s, _ = run_clock(np.where(is_delayed, 10.96 + (true_times_s - 10) / 25, true_times_s))
    assert np.diff(times_s).min() > 0.9 / 25
    assert times_s[-1] == pytest.approx(true_times_s[-1])


def test_clock_adapts_to_frame_rate_above_nominal_within_one_second():
    times_s, _ = run_clock(np.arange(1200) / 120)
    assert np.diff(times_s)[130:] == pytest.approx(1 / 120, rel=0.06)


def test_clock_removes_live_jump_but_keeps_recorded_gap():
    timestamps_s = [0, 0.04, 9800, 9800.04]
    live_times_s, live_clock = run_clock(timestamps_s, may_jump=True)
    recorded_times_s, recorded_clock = run_clock(timestamps_s)
    assert live_times_s[-1] == pytest.approx(0.12)
    assert recorded_times_s[-1] == pytest.approx(9800.04)
    assert live_clock.discontinuity_count == recorded_clock.discontinuity_count == 1
