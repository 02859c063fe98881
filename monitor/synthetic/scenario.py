"""Random trajectories of people in the synthetic square.

Positions are ground coordinates in metres: x to the right of the camera's axis, and y away from the camera.
A route is an array of waypoints with shape (waypoint_count, 2). A repeated waypoint is a stop.

A seed must always give the same scenario, so do not change the order of the random draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

EventKind = Literal["running", "wrong way", "off the path", "pacing", "loitering", "falling"]
EVENT_KINDS: tuple[EventKind, ...] = get_args(EventKind)

WALKING_SPEED_M_PER_S = 1.35
SPEED_SPREAD = 0.25
"""A person's walking speed differs from `WALKING_SPEED_M_PER_S` by at most this fraction."""
RUNNING_RELATIVE_SPEED = 2.0

STOP_PROBABILITY = 0.15
MIN_STOP_DURATION_S = 2
MAX_STOP_DURATION_S = 15.0
LOITERING_DURATION_S = 60.0
FALL_DURATION_S = 0.7
LYING_DURATION_S = 8.0
"""The time from the end of a fall until the person stands again. It includes `RISING_DURATION_S`."""
RISING_DURATION_S = 1.5

MAX_PEOPLE = 8
"""A regular actor is omitted if it would overlap in time with this many others."""

ONE_WAY_PATH = np.array([(-8.0, 11.0), (8.0, 11.0)])
"""Regular actors walk this path from left to right only."""
TWO_WAY_PATH = np.array([(-10.2, 14.3), (10.2, 14.3)])
CURVED_PATH = np.array([(-13.0, 19.0), (-5.0, 17.5), (-1.0, 13.0), (3.0, 11.2), (8.0, 11.0)])
PATHS = (ONE_WAY_PATH, TWO_WAY_PATH, CURVED_PATH)
LAWN_ROUTE = np.array([(15.5, 23.0), (3.0, 22.0), (2.0, 24.0), (16.5, 25.0)])
PATH_HALF_WIDTH_M = 0.6

_REGULAR_ROUTES = (ONE_WAY_PATH, TWO_WAY_PATH, TWO_WAY_PATH[::-1], CURVED_PATH)
_REGULAR_ROUTE_PROBABILITIES = (0.3, 0.25, 0.3, 0.15)
_EVENT_STOP_DURATIONS_S = {
    "running": 0.0,
    "loitering": LOITERING_DURATION_S,
    "falling": FALL_DURATION_S + LYING_DURATION_S,
}
_FIRST_ARRIVAL_S = 0.5
_MIN_ARRIVAL_INTERVAL_S = 0.6
_MIN_MEAN_EXTRA_INTERVAL_S = 0.1
_STOP_POSITION_RANGE = (0.3, 0.7)  # Fractions of the route's first segment.
_MIN_SEGMENT_DURATION_S = 1e-3  # Keeps the waypoint times strictly increasing.
_PACING_CYCLE_COUNT = 10
_PACING_PATH_FRACTION = 0.2
_HEIGHT_RANGE_M = (1.6, 1.9)
_SHIRT_CHANNEL_RANGES = ((20, 70), (20, 230), (160, 240))  # Assigned to B, G and R in random order.
_TROUSER_CHANNEL_RANGE = (15, 75)
_SKIN_BGR = np.array([120, 155, 205])
_SKIN_BRIGHTNESS_RANGE = (0.45, 1)


@dataclass(frozen=True)
class Actor:
    """One person, who moves at constant velocity from each waypoint to the next.

    Attributes:
        times_s: The time at each waypoint. Shape (waypoint_count,).
        positions_m: The waypoints. Shape (waypoint_count, 2).
        height_m: The body height.
        colours: The BGR colours of the shirt, trousers and skin. Shape (3, 3).
        event: The irregular behaviour that the actor shows, if any.
        event_interval_s: The start and end time of the event.
    """

    times_s: np.ndarray
    positions_m: np.ndarray
    height_m: float
    colours: np.ndarray
    event: EventKind | None = None
    event_interval_s: tuple[float, float] = (0.0, 0.0)

    def interpolate_position(self, time_s: float | np.ndarray) -> np.ndarray:
        """Return (x, y) at `time_s`, in metres. Shape (2,), or (2, time_count) for an array of times."""
        return np.array([np.interp(time_s, self.times_s, coordinates) for coordinates in self.positions_m.T])

    def compute_distance_walked_m(self, time_s: float) -> float:
        """Return the length of the route up to `time_s`."""
        displacements_m = np.diff(self.positions_m, axis=0, prepend=self.positions_m[:1])
        distances_m = np.cumsum(np.linalg.norm(displacements_m, axis=1))
        return float(np.interp(time_s, self.times_s, distances_m))

    def compute_fall_progress(self, time_s: float) -> float:
        """Return the posture at `time_s`, from 0 for upright to 1 for lying."""
        if self.event != "falling":
            return 0.0
        start_s, end_s = self.event_interval_s
        key_times_s = [start_s, start_s + FALL_DURATION_S, end_s - RISING_DURATION_S, end_s]
        return float(np.interp(time_s, key_times_s, [0, 1, 1, 0]))


def generate_scenario(
    seed: int, duration_s: float, events: Sequence[tuple[float, EventKind]] = (), people_per_minute: float = 16
) -> list[Actor]:
    """Generate the actors of one video.

    Args:
        seed: The random seed.
        duration_s: Regular actors enter until this time.
        events: The entry time and the behaviour of each irregular actor.
        people_per_minute: The mean arrival rate of regular actors. It may be 0.

    Returns:
        The irregular actors in the order of `events`, followed by the regular actors.
    """
    rng = np.random.default_rng(seed)
    actors = [_create_irregular_actor(rng, start_s, event) for start_s, event in events]
    start_s = _FIRST_ARRIVAL_S
    while people_per_minute and start_s < duration_s:
        actor = _create_regular_actor(rng, start_s)
        overlap_count = sum(other.times_s[0] < actor.times_s[-1] and start_s < other.times_s[-1] for other in actors)
        if overlap_count < MAX_PEOPLE:
            actors.append(actor)
        mean_extra_interval_s = max(60 / people_per_minute - _MIN_ARRIVAL_INTERVAL_S, _MIN_MEAN_EXTRA_INTERVAL_S)
        start_s += _MIN_ARRIVAL_INTERVAL_S + rng.exponential(mean_extra_interval_s)
    return actors


def create_walker(
    rng: np.random.Generator, start_s: float, route: np.ndarray, stop_duration_s: float, event: EventKind | None
) -> Actor:
    """Create an actor with a random speed, appearance and lateral offset.

    Args:
        rng: The random generator.
        start_s: The time at the first waypoint.
        route: The waypoints, in metres. Shape (waypoint_count, 2).
        stop_duration_s: The duration of each stop.
        event: The actor's irregular behaviour. It lasts from the second to the third waypoint if `stop_duration_s` is
            positive, and otherwise for the whole route.
    """
    relative_speed = RUNNING_RELATIVE_SPEED if event == "running" else 1 + rng.uniform(-SPEED_SPREAD, SPEED_SPREAD)
    segment_lengths_m = np.linalg.norm(np.diff(route, axis=0), axis=1)
    walking_durations_s = segment_lengths_m / (relative_speed * WALKING_SPEED_M_PER_S)
    durations_s = np.where(segment_lengths_m > 0, walking_durations_s, stop_duration_s + _MIN_SEGMENT_DURATION_S)
    times_s = start_s + np.cumsum([0, *durations_s])
    event_start_s, event_end_s = times_s[1:3] if stop_duration_s else times_s[[0, -1]]
    colours = _sample_colours(rng)
    positions_m = route + np.array([0, rng.uniform(-PATH_HALF_WIDTH_M, PATH_HALF_WIDTH_M)])
    height_m = rng.uniform(*_HEIGHT_RANGE_M)
    return Actor(times_s, positions_m, height_m, colours, event, (float(event_start_s), float(event_end_s)))


def _sample_colours(rng: np.random.Generator) -> np.ndarray:
    shirt = rng.permutation([rng.uniform(low, high) for low, high in _SHIRT_CHANNEL_RANGES])
    trousers = rng.uniform(*_TROUSER_CHANNEL_RANGE, size=3)
    skin = _SKIN_BGR * rng.uniform(*_SKIN_BRIGHTNESS_RANGE)
    return np.array([shirt, trousers, skin])


def _create_regular_actor(rng: np.random.Generator, start_s: float) -> Actor:
    route = _REGULAR_ROUTES[rng.choice(len(_REGULAR_ROUTES), p=_REGULAR_ROUTE_PROBABILITIES)]
    has_stop = rng.random() < STOP_PROBABILITY
    stop_duration_s = rng.uniform(MIN_STOP_DURATION_S, MAX_STOP_DURATION_S) if has_stop else 0.0
    return create_walker(rng, start_s, _insert_stop(rng, route), stop_duration_s, None)


def _create_irregular_actor(rng: np.random.Generator, start_s: float, event: EventKind) -> Actor:
    direction = rng.choice((-1, 1))
    route = TWO_WAY_PATH[::direction]
    if event == "wrong way":
        return create_walker(rng, start_s, ONE_WAY_PATH[::-1], 0.0, event)
    if event == "off the path":
        return create_walker(rng, start_s, LAWN_ROUTE, 0.0, event)
    if event == "pacing":
        turning_points = [route[0] * (side * _PACING_PATH_FRACTION, 1) for side in (-1, 1) * _PACING_CYCLE_COUNT]
        return create_walker(rng, start_s, np.array([route[0], *turning_points, route[1]]), 0.0, event)
    return create_walker(rng, start_s, _insert_stop(rng, route), _EVENT_STOP_DURATIONS_S[event], event)


def _insert_stop(rng: np.random.Generator, route: np.ndarray) -> np.ndarray:
    """Return `route` with a stop at a random point of its first segment."""
    stop_position = route[0] + rng.uniform(*_STOP_POSITION_RANGE) * (route[1] - route[0])
    return np.vstack([route[0], stop_position, stop_position, route[1:]])
