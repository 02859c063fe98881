"""The vocabulary of motifs and order scores. An action is a motion topic within an ellipse in the frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct, field
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from monitor.features.grid import MAX_FRAME_FRACTION
from monitor.features.motion_topics import MOTION_TOPICS, STANDING_TOPIC, classify_motion
from monitor.features.speed_model import SpeedModel, compute_speed_and_heading, fit_speed_model
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import (
    compute_foot_points,
    compute_row_durations_s,
    compute_track_weights,
    compute_weighted_quantile,
    estimate_standing_heights,
)

MIN_VISITS_PER_ACTION = 3
VISIT_DURATION_S = 60.0
"""A longer track is split into visits of this length, so that one person who repeats a routine counts repeatedly."""
_GRID_SHAPE = (64, 64)  # Columns, rows.
_MAP_SHAPE = (len(MOTION_TOPICS), *_GRID_SHAPE)
_CELL_CENTERS = (np.indices(_GRID_SHAPE).transpose(1, 2, 0) + 0.5) / _GRID_SHAPE
_REGION_NAMES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)


@dataclass(frozen=True)
class LocalizedActionParameters:
    """Constants for fitting and counting localized actions.

    Attributes:
        radii_heights: Horizontal and vertical radius of an action, in body heights. No two centers are closer.
        radius_limits: Minimum and maximum radius, as fractions of the frame.
        smoothing_radii: Gaussian sigma of the density map, in radii.
        max_actions: Only this many of the most frequent actions are kept.
        min_moving_duration_s: A shorter moving action is jitter.
        min_standing_duration_s: A shorter standing action is the pause in a turn.
        standing_weight: Weight of a standing action. A stop is one action, while a walk consists of several.
    """

    radii_heights: tuple[float, float] = (0.9, 0.55)
    radius_limits: tuple[float, float] = (1 / 16, 1 / 4)
    smoothing_radii: float = 0.3
    max_actions: int = 300
    min_moving_duration_s: float = 0.3
    min_standing_duration_s: float = 1.5
    standing_weight: int = 3


_PARAMETERS = LocalizedActionParameters()


class LocalizedActions(Struct, frozen=True, dict=True):
    """The actions of one view.

    Attributes:
        speed_model: Converts speeds to relative speeds.
        motion_topics: Each action's index into `MOTION_TOPICS`. Shape (action_count,).
        centers: Normalized x and y of each action's foot point. Shape (action_count, 2).
        headings_rad: Mean heading of each action, clockwise from the positive x axis. Shape (action_count,).
        radii: Normalized semi-axes of the ellipse around every center. Shape (2,).
    """

    speed_model: SpeedModel = field(name="gait")
    motion_topics: np.ndarray = field(name="movements")
    centers: np.ndarray = field(name="spots")
    headings_rad: np.ndarray = field(name="angles")
    radii: np.ndarray = field(name="reach")

    def __len__(self) -> int:
        return len(self.motion_topics)

    @cached_property
    def min_durations_s(self) -> np.ndarray:
        """The time for which each action must last to count as performed. Shape (action_count,)."""
        is_standing = self.motion_topics == STANDING_TOPIC
        durations_s: np.ndarray = np.where(
            is_standing, _PARAMETERS.min_standing_duration_s, _PARAMETERS.min_moving_duration_s
        )
        return durations_s

    @cached_property
    def weights(self) -> np.ndarray:
        """The integer weight of each action in order scores. Shape (action_count,)."""
        weights: np.ndarray = np.where(self.motion_topics == STANDING_TOPIC, _PARAMETERS.standing_weight, 1)
        return weights

    @cached_property
    def _action_map(self) -> np.ndarray:
        """For each motion topic and cell, the nearest action whose ellipse contains the cell."""
        action_map = np.full(_MAP_SHAPE, ABSENT_WORD, np.int16)
        for topic in np.unique(self.motion_topics):
            actions = np.flatnonzero(self.motion_topics == topic)
            distances, nearest = KDTree(self.centers[actions] / self.radii).query(_CELL_CENTERS / self.radii)
            action_map[topic] = np.where(distances < 1, actions[nearest], ABSENT_WORD)
        return action_map

    def assign_actions(self, rows: np.ndarray) -> np.ndarray:
        """Return the action of each row. Rare motion gets `ABSENT_WORD`, and is left to the S-LDA channels."""
        map_indices, has_speed = _compute_map_indices(rows, self.speed_model)
        actions: np.ndarray = np.where(has_speed, self._action_map[map_indices], ABSENT_WORD)
        return actions

    def describe_action(self, action: int, last_action: int | None = None) -> str:
        """Return a phrase for `action`, or for its motion continued to the center of `last_action`."""
        topic = self.motion_topics[action]
        first_region = self._get_region_name(action)
        last_region = self._get_region_name(action if last_action is None else last_action)
        if first_region == last_region or topic == STANDING_TOPIC:
            return f"{MOTION_TOPICS[topic]} {first_region}"
        _, _, origin = first_region.partition(" ")  # Remove the preposition.
        _, _, destination = last_region.partition(" ")
        return f"{MOTION_TOPICS[topic]} from {origin} to {destination}"

    def _get_region_name(self, action: int) -> str:
        x, y = self.centers[action]
        return _REGION_NAMES[int(len(_REGION_NAMES) * y)][int(len(_REGION_NAMES) * x)]


def fit_localized_actions(rows: np.ndarray, aspect_ratio: float) -> LocalizedActions:
    """Find the actions that recur in `rows`, most frequent first.

    Centers are density peaks, because a fixed grid would split paths and stops between cells.

    Args:
        rows: Measurements of one view, with each track in time order.
        aspect_ratio: Frame width over frame height.
    """
    speed_model = fit_speed_model(rows)
    median_height = compute_weighted_quantile(rows["upright"][:, 1], compute_track_weights(rows), 0.5)
    radii = np.clip(median_height * np.array(_PARAMETERS.radii_heights) / (aspect_ratio, 1), *_PARAMETERS.radius_limits)
    durations_s = compute_row_durations_s(rows)
    topics, centers = _find_density_peaks(rows, durations_s, speed_model, radii)
    candidates = LocalizedActions(speed_model, topics, centers, np.zeros(len(topics)), radii)

    row_actions = candidates.assign_actions(rows)
    has_action = row_actions != ABSENT_WORD
    visit_action_keys = assign_visit_ids(rows) * len(candidates) + row_actions
    unique_keys, key_indices = np.unique(visit_action_keys[has_action], return_inverse=True)
    key_actions = unique_keys % len(candidates)
    is_performed = np.bincount(key_indices, durations_s[has_action]) >= candidates.min_durations_s[key_actions]
    visit_counts = np.bincount(key_actions[is_performed], minlength=len(candidates))
    action_count = min(_PARAMETERS.max_actions, int(np.count_nonzero(visit_counts >= MIN_VISITS_PER_ACTION)))
    selected = np.argsort(-visit_counts, kind="stable")[:action_count]

    velocity_x, velocity_y = rows["velocity"][has_action].T
    total_velocity_x = np.bincount(row_actions[has_action], velocity_x, len(candidates))
    total_velocity_y = np.bincount(row_actions[has_action], velocity_y, len(candidates))
    headings_rad = np.arctan2(total_velocity_y, total_velocity_x)
    return LocalizedActions(speed_model, topics[selected], centers[selected], headings_rad[selected], radii)


def assign_visit_ids(rows: np.ndarray) -> np.ndarray:
    """Return an id for each row that is constant over each `VISIT_DURATION_S` of a track, which is in time order."""
    _, first_row_indices, track_indices = np.unique(rows["track"], return_index=True, return_inverse=True)
    elapsed_s = rows["time_s"] - rows["time_s"][first_row_indices][track_indices]
    visit_numbers = (elapsed_s // VISIT_DURATION_S).astype(int)
    visit_keys = track_indices * (visit_numbers.max(initial=0) + 1) + visit_numbers
    visit_ids: np.ndarray = np.unique(visit_keys, return_inverse=True)[1]
    return visit_ids


def _find_density_peaks(
    rows: np.ndarray, durations_s: np.ndarray, speed_model: SpeedModel, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Apply non-maximum suppression to the time spent in each cell. Return the topic and center of each peak."""
    map_indices, has_speed = _compute_map_indices(rows, speed_model)
    flat_indices = np.ravel_multi_index(map_indices, _MAP_SHAPE)
    time_per_cell_s = np.bincount(flat_indices, durations_s * has_speed, int(np.prod(_MAP_SHAPE))).reshape(_MAP_SHAPE)
    sigma_cells = _PARAMETERS.smoothing_radii * radii * _GRID_SHAPE
    density = gaussian_filter(time_per_cell_s, (0, *sigma_cells), mode="constant")
    peaks = []
    while density.any():
        topic, column, row = np.unravel_index(density.argmax(), _MAP_SHAPE)
        peaks.append((topic, column, row))
        distances = np.linalg.norm((_CELL_CENTERS - _CELL_CENTERS[column, row]) / radii, axis=2)
        density[topic][distances < 1] = 0
    topics, peak_columns, peak_rows = np.array(peaks, int).reshape(-1, 3).T
    return topics, _CELL_CENTERS[peak_columns, peak_rows]


def _compute_map_indices(rows: np.ndarray, speed_model: SpeedModel) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Return each row's motion topic, cell column and cell row, and whether its speed is known."""
    speed, heading_rad = compute_speed_and_heading(rows, estimate_standing_heights(rows))
    relative_speed = np.exp(speed_model.compute_log_relative_speed(speed, heading_rad))
    foot_points = np.minimum(np.maximum(compute_foot_points(rows), 0), MAX_FRAME_FRACTION)
    cell_columns, cell_rows = (foot_points * _GRID_SHAPE).astype(int).T
    return (classify_motion(relative_speed, heading_rad), cell_columns, cell_rows), np.isfinite(relative_speed)
