"""Vectorized look-ups in scene maps, for rows of one scene or of many."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import astuple

from monitor.common.array_pool import ArrayPool, ColumnGroup, create_column
from monitor.features.density_maps import DENSITY_HEADING_COUNT, DENSITY_MAP_SHAPE
from monitor.features.grid import compute_cell_indices, quantize_heading
from monitor.features.scene_model import (
    DWELL_MAP_SHAPE,
    HEADING_COUNT,
    MAX_MAP_SIDE_CELLS,
    SPEED_GRID_SHAPE,
    SceneModel,
    compute_speed_grid_indices,
    estimate_position_and_height,
)
from monitor.features.speed_model import SpeedModel, compute_speed_and_heading


@dataclass(frozen=True)
class SceneMaps:
    """The fields of `SceneModel` for a batch of rows. With several scenes, each scalar is an array over the rows.

    Attributes:
        speed_model: Usual speed over the whole view.
        height_line: Slope and intercept of height against the y coordinate of the foot point.
        map_shape: The part of `location_levels` and `direction_levels` that is in use.
        local_log_speed: The map of each scene, stacked along the first axis.
        location_levels: The map of each scene, stacked along the first axis.
        direction_levels: The map of each scene, stacked along the first axis.
        word_map_shape: The part of `direction_words` that is in use. Its first two values apply to `location_words`.
        location_words: The map of each scene, stacked along the first axis.
        direction_words: The map of each scene, stacked along the first axis.
        usual_log_aspect: The usual shape of a box.
        log_dwell_factors: The map of each scene, stacked along the first axis.
        scene_indices: Index of each row's scene along that axis.
    """

    speed_model: SpeedModel
    height_line: tuple[float, float] | np.ndarray
    map_shape: tuple[int, ...] | np.ndarray
    local_log_speed: np.ndarray
    location_levels: np.ndarray
    direction_levels: np.ndarray
    word_map_shape: np.ndarray
    location_words: np.ndarray
    direction_words: np.ndarray
    usual_log_aspect: float | np.ndarray
    log_dwell_factors: np.ndarray
    scene_indices: np.ndarray | int = 0

    @classmethod
    def from_scene(cls, scene: SceneModel) -> Self:
        """Return the maps for rows that all belong to `scene`."""
        return cls(
            speed_model=scene.speed_model,
            height_line=scene.height_line,
            map_shape=scene.location_levels.shape,
            local_log_speed=scene.local_log_speed[None],
            location_levels=scene.location_levels[None],
            direction_levels=scene.direction_levels[None],
            word_map_shape=np.array(scene.direction_words.shape),
            location_words=scene.location_words[None],
            direction_words=scene.direction_words[None],
            usual_log_aspect=scene.usual_log_aspect,
            log_dwell_factors=scene.log_dwell_factors[None],
        )

    def compute_log_relative_speed(self, rows: np.ndarray) -> np.ndarray:
        """Return the logarithm of each row's speed over the usual speed at its position and heading."""
        foot_points, heights = estimate_position_and_height(rows, self.height_line)
        speed, heading_rad = compute_speed_and_heading(rows, heights)
        local_log_speed: np.ndarray = self.local_log_speed[
            self.scene_indices, *compute_speed_grid_indices(foot_points, heading_rad)
        ]
        log_relative_speed: np.ndarray = (
            self.speed_model.compute_log_relative_speed(speed, heading_rad) - local_log_speed
        )
        return log_relative_speed

    def get_levels(self, foot_points: np.ndarray, heading_rad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the location level and the direction level of each row. Higher levels are rarer."""
        indices = (self.scene_indices, *compute_cell_indices(foot_points, self.map_shape))
        heading_indices = quantize_heading(heading_rad, HEADING_COUNT)
        return self.location_levels[indices], self.direction_levels[*indices, heading_indices]

    def get_words(self, foot_points: np.ndarray, heading_rad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the location word and the direction word of each row. Higher words are rarer."""
        indices = (self.scene_indices, *compute_cell_indices(foot_points, self.word_map_shape[..., :2]))
        heading_indices = quantize_heading(heading_rad, self.word_map_shape[..., 2])
        return self.location_words[indices], self.direction_words[*indices, heading_indices]

    def get_log_dwell_factors(self, foot_points: np.ndarray) -> np.ndarray:
        """Return the log of the usual dwell time at each row's position over that of its view."""
        cell_indices = compute_cell_indices(foot_points, DWELL_MAP_SHAPE)
        log_factors: np.ndarray = self.log_dwell_factors[self.scene_indices, *cell_indices]
        return log_factors


class _SceneColumns(ColumnGroup):
    def __init__(self) -> None:
        self.speed_model = create_column(float, 2)
        self.height_line = create_column(float, 2)
        self.map_shape = create_column(int, 2)
        self.local_log_speed = create_column(np.float32, *SPEED_GRID_SHAPE)
        self.location_levels = create_column(np.int8, MAX_MAP_SIDE_CELLS, MAX_MAP_SIDE_CELLS)
        self.direction_levels = create_column(np.int8, MAX_MAP_SIDE_CELLS, MAX_MAP_SIDE_CELLS, HEADING_COUNT)
        self.word_map_shape = create_column(int, 3)
        self.location_words = create_column(np.int8, *DENSITY_MAP_SHAPE)
        self.direction_words = create_column(np.int8, *DENSITY_MAP_SHAPE, DENSITY_HEADING_COUNT)
        self.usual_log_aspect = create_column(float)
        self.log_dwell_factors = create_column(np.float32, *DWELL_MAP_SHAPE)


class SceneMapPool:
    """Stores the maps of many scenes in shared arrays, so that one look-up serves all cameras."""

    def __init__(self) -> None:
        self._pool = ArrayPool()
        self._scenes = self._pool.register_columns(_SceneColumns())

    def add_scene(self, scene: SceneModel) -> int:
        """Copy the maps of `scene` into the pool, and return its scene index."""
        scene_index = self._pool.allocate_slot()
        row_count, column_count = scene.location_levels.shape
        self._scenes.speed_model[scene_index] = astuple(scene.speed_model)
        self._scenes.height_line[scene_index] = scene.height_line
        self._scenes.map_shape[scene_index] = (row_count, column_count)
        self._scenes.local_log_speed[scene_index] = scene.local_log_speed
        self._scenes.location_levels[scene_index, :row_count, :column_count] = scene.location_levels
        self._scenes.direction_levels[scene_index, :row_count, :column_count] = scene.direction_levels
        row_count, column_count, heading_count = scene.direction_words.shape
        self._scenes.word_map_shape[scene_index] = scene.direction_words.shape
        self._scenes.location_words[scene_index, :row_count, :column_count] = scene.location_words
        self._scenes.direction_words[scene_index, :row_count, :column_count, :heading_count] = scene.direction_words
        self._scenes.usual_log_aspect[scene_index] = scene.usual_log_aspect
        self._scenes.log_dwell_factors[scene_index] = scene.log_dwell_factors
        return scene_index

    def remove_scene(self, scene_index: int) -> None:
        """Release `scene_index` for reuse."""
        self._pool.release_slot(scene_index)

    def get_maps(self, scene_indices: np.ndarray) -> SceneMaps:
        """Return the maps for a batch of rows, given the scene index of each row."""
        scenes = self._scenes
        return SceneMaps(
            speed_model=SpeedModel(*scenes.speed_model.take(scene_indices, 0).T),
            height_line=scenes.height_line.take(scene_indices, 0).T,
            map_shape=scenes.map_shape.take(scene_indices, 0),
            local_log_speed=scenes.local_log_speed,
            location_levels=scenes.location_levels,
            direction_levels=scenes.direction_levels,
            word_map_shape=scenes.word_map_shape.take(scene_indices, 0),
            location_words=scenes.location_words,
            direction_words=scenes.direction_words,
            usual_log_aspect=scenes.usual_log_aspect.take(scene_indices),
            log_dwell_factors=scenes.log_dwell_factors,
            scene_indices=scene_indices,
        )
