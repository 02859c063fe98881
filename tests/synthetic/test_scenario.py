"""Generation and rendering of synthetic scenarios."""

import numpy as np
import pytest

from monitor.synthetic.renderer import FRAME_SIZE, render_frames
from monitor.synthetic.routines import ROUTINES, generate_routine_scenario
from monitor.synthetic.scenario import EVENT_KINDS, generate_scenario


@pytest.mark.parametrize("event", EVENT_KINDS)
def test_generate_scenario_creates_requested_event(event):
    (actor,) = generate_scenario(0, 10, [(2, event)], people_per_minute=0)
    event_start_s, event_end_s = actor.event_interval_s
    assert actor.event == event
    assert 2 == actor.times_s[0] <= event_start_s < event_end_s <= actor.times_s[-1]


@pytest.mark.parametrize("name", ROUTINES)
def test_generate_routine_scenario_has_requested_irregular_fraction(name):
    instances, _, duration_s = generate_routine_scenario(name, 0, 1, instance_count=8, irregular_fraction=0.25)
    assert sum(not instance.is_regular for instance in instances) == 2
    assert all(actor.times_s[-1] < duration_s for instance in instances for actor in instance.actors)


def test_render_frames_is_deterministic():
    first_images, second_images = (np.array(list(render_frames(generate_scenario(3, 3), 3))) for _ in range(2))
    assert first_images.shape == (30, *FRAME_SIZE[::-1], 3)
    assert np.array_equal(first_images, second_images)
