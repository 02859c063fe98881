"""Scenarios in which people perform the three parts of a routine in a regular order, and some in another order.

One seed determines the layout and the regular order. A second seed determines the actors.
A seed must always give the same scenario, so do not change the order of the random draws.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from monitor.synthetic.scenario import Actor, create_walker, generate_scenario

PART_COUNT = 3
PASSERS_BY_PER_MINUTE = 2.0
STOP_DURATION_RANGE_S = (2.5, 5.0)
RUNNING_SPEED_FACTOR = 2.3

_OUT_OF_VIEW_SLOPE = 0.7  # A position with |x| = slope * y is just outside the field of view.
_CENTRE_RANGE_M = ((-1.5, 14), (1.5, 16))  # The minimum and maximum (x, y).
_FIRST_START_S = 1.0
_START_INTERVAL_RANGE = (0.75, 1.25)  # Fractions of the time until all earlier instances have ended.
_END_MARGIN_S = 2

type ActorFactory = Callable[[np.random.Generator, Sequence[int], float], list[Actor]]
"""Creates the actors of one instance from a random generator, the order of the parts, and the start time."""


@dataclass(frozen=True)
class Routine:
    """A kind of routine.

    Attributes:
        create_layout: Samples the geometry, and returns the factory for instances in that geometry.
        regular_order_count: The number of orders of the parts that are regular.
        only_last_part_matters: Whether two orders with the same last part give the same trajectory.
    """

    create_layout: Callable[[np.random.Generator], ActorFactory]
    regular_order_count: int = 1
    only_last_part_matters: bool = False


@dataclass(frozen=True)
class RoutineInstance:
    """One execution of a routine, by one or more actors."""

    actors: list[Actor]
    is_regular: bool


def generate_routine_scenario(
    name: str, layout_seed: int, actor_seed: int, instance_count: int, irregular_fraction: float = 0
) -> tuple[list[RoutineInstance], list[Actor], float]:
    """Generate consecutive instances of a routine. Some of them overlap in time.

    Args:
        name: A key of `ROUTINES`.
        layout_seed: The seed of the geometry and the regular order.
        actor_seed: The seed of everything else.
        instance_count: The number of instances.
        irregular_fraction: The fraction of instances with an irregular order.

    Returns:
        The instances, all actors including passers-by, and the duration of the scenario in seconds.
    """
    layout_rng = np.random.default_rng([layout_seed, *name.encode()])
    rng = np.random.default_rng(actor_seed)
    routine = ROUTINES[name]
    create_actors = routine.create_layout(layout_rng)
    orders = layout_rng.permutation(list(permutations(range(PART_COUNT)))).tolist()
    regular_orders = orders[: routine.regular_order_count]
    irregular_orders = orders[routine.regular_order_count :]
    if routine.only_last_part_matters:
        irregular_orders = [order for order in irregular_orders if order[-1] != regular_orders[0][-1]]

    instances = []
    start_s = _FIRST_START_S
    end_s = 0.0
    for is_regular in rng.permutation(np.arange(instance_count) >= irregular_fraction * instance_count).tolist():
        order = rng.choice(regular_orders if is_regular else irregular_orders).tolist()
        actors = create_actors(rng, order, start_s)
        instances.append(RoutineInstance(actors, is_regular))
        end_s = max(end_s, *(actor.times_s[-1] for actor in actors))
        start_s += (end_s - start_s) * rng.uniform(*_START_INTERVAL_RANGE)

    routine_actors = [actor for instance in instances for actor in instance.actors]
    passers_by = generate_scenario(actor_seed, end_s, people_per_minute=PASSERS_BY_PER_MINUTE)
    return instances, routine_actors + passers_by, end_s + _END_MARGIN_S


def _compute_edge_position(side: float, y_m: float) -> np.ndarray:
    """Return the position just outside the left (`side` = -1) or right (`side` = 1) edge of the view."""
    return np.array([side * _OUT_OF_VIEW_SLOPE * y_m, y_m])


def _compute_unit_vectors(angles_rad: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])


def _create_errands_layout(layout_rng: np.random.Generator) -> ActorFactory:
    """One actor walks from a hub to each of three destinations, stops there, and returns."""
    hub = layout_rng.uniform(*_CENTRE_RANGE_M)
    entry_side = layout_rng.choice((-1, 1))
    evenly_spaced_angles_rad = layout_rng.uniform(0, 2 * np.pi) + np.arange(PART_COUNT) * 2 * np.pi / PART_COUNT
    angles_rad = evenly_spaced_angles_rad + layout_rng.uniform(-0.3, 0.3, PART_COUNT)
    distances_m = layout_rng.uniform(3, 4, (PART_COUNT, 1))
    destinations = hub + _compute_unit_vectors(angles_rad) * distances_m
    entry_position = _compute_edge_position(entry_side, layout_rng.uniform(11, 14))
    exit_position = _compute_edge_position(-entry_side, layout_rng.uniform(11, 14))

    def create_actors(rng: np.random.Generator, order: Sequence[int], start_s: float) -> list[Actor]:
        waypoints = [entry_position, hub]
        for part in order:
            waypoints += [destinations[part], destinations[part], hub]
        waypoints.append(exit_position)
        stop_duration_s = rng.uniform(*STOP_DURATION_RANGE_S)
        return [create_walker(rng, start_s, np.array(waypoints), stop_duration_s, None)]

    return create_actors


def _create_stops_layout(layout_rng: np.random.Generator) -> ActorFactory:
    """One actor walks two laps of a loop in a fixed direction, with two stops in the first and one in the second."""
    centre = layout_rng.uniform(*_CENTRE_RANGE_M)
    entry_side = layout_rng.choice((-1, 1))
    direction = layout_rng.choice((-1, 1))
    angles_rad = np.pi / 2 * (1 - entry_side) + direction * np.arange(1, 5) * np.pi / 2
    corners = centre + _compute_unit_vectors(angles_rad) * layout_rng.uniform(2.3, 3, (4, 1))
    entry_position = _compute_edge_position(entry_side, centre[1])

    def create_actors(rng: np.random.Generator, order: Sequence[int], start_s: float) -> list[Actor]:
        waypoints = [entry_position, corners[-1]]
        for stop_indices in (order[:2], order[2:]):
            for corner_index, corner in enumerate(corners):
                waypoints += [corner, corner] if corner_index in stop_indices else [corner]
        waypoints.append(entry_position)
        stop_duration_s = rng.uniform(*STOP_DURATION_RANGE_S)
        return [create_walker(rng, start_s, np.array(waypoints), stop_duration_s, None)]

    return create_actors


def _create_gaits_layout(layout_rng: np.random.Generator) -> ActorFactory:
    """One actor walks a segment there and back, runs it there and back, and stands at its near end."""
    entry_side = layout_rng.choice((-1, 1))
    entry_y_m = layout_rng.uniform(11.5, 16)
    near_end = np.array([entry_side * layout_rng.uniform(3, 4.5), entry_y_m])
    far_end = np.array([-entry_side * 2.5, layout_rng.uniform(12, 17)])
    entry_position = _compute_edge_position(entry_side, entry_y_m)
    part_waypoints = ([far_end, near_end], [far_end, near_end], [near_end])
    part_speed_factors = (1, RUNNING_SPEED_FACTOR, 1)

    def create_actors(rng: np.random.Generator, order: Sequence[int], start_s: float) -> list[Actor]:
        waypoints = [entry_position, near_end]
        speed_factors: list[float] = [1]
        for part in order:
            waypoints += part_waypoints[part]
            speed_factors += [part_speed_factors[part]] * len(part_waypoints[part])
        waypoints.append(entry_position)
        speed_factors.append(1)
        stop_duration_s = 1.5 * rng.uniform(*STOP_DURATION_RANGE_S)
        actor = create_walker(rng, start_s, np.array(waypoints), stop_duration_s, None)
        segment_durations_s = np.diff(actor.times_s) / speed_factors
        return [replace(actor, times_s=start_s + np.cumsum([0, *segment_durations_s]))]

    return create_actors


def _create_turns_layout(layout_rng: np.random.Generator) -> ActorFactory:
    """Three actors cross in sequence, each on a separate route. No single trajectory is irregular."""
    route_ys_m = layout_rng.permutation([12.6, 16.5, 21])
    entry_sides = layout_rng.choice((-1, 1), PART_COUNT)
    routes = [
        np.array([_compute_edge_position(side, y_m), _compute_edge_position(-side, y_m)])
        for side, y_m in zip(entry_sides, route_ys_m, strict=True)
    ]
    interval_s = layout_rng.uniform(4, 8)

    def create_actors(rng: np.random.Generator, order: Sequence[int], start_s: float) -> list[Actor]:
        entry_times_s = start_s + interval_s * np.arange(PART_COUNT) + rng.uniform(0, 2, PART_COUNT)
        return [
            create_walker(rng, entry_time_s, routes[part], 0, None)
            for part, entry_time_s in zip(order, entry_times_s, strict=True)
        ]

    return create_actors


ROUTINES = {
    "errands": Routine(_create_errands_layout),
    "stops": Routine(_create_stops_layout, only_last_part_matters=True),
    "gaits": Routine(_create_gaits_layout),
    "turns": Routine(_create_turns_layout),
    "choices": Routine(_create_errands_layout, regular_order_count=2),
}
"""The routines by their name on the command line. The name also seeds the layout."""
