"""Statistics of one camera view: where people walk, in which direction, how fast, and how tall they appear."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct, field
from scipy.ndimage import gaussian_filter, maximum_filter

from monitor.features.density_maps import fit_density_maps
from monitor.features.grid import MAX_FRAME_FRACTION, compute_cell_indices, quantize_heading
from monitor.features.routes import RouteModel
from monitor.features.speed_model import (
    MIN_MOVING_SPEED_HEIGHTS_PER_S,
    SpeedModel,
    compute_speed_and_heading,
    fit_speed_model,
)
from monitor.measurements.tables import (
    EDGE_MARGIN,
    compute_foot_points,
    compute_row_durations_s,
    compute_track_weights,
    compute_weighted_quantile,
    estimate_standing_heights,
    is_truncated,
)
from monitor.measurements.view import View

HEADING_COUNT = 8
LOCATION_LEVEL_COUNT = 4
DIRECTION_LEVEL_COUNT = 4
MAX_MAP_SIDE_CELLS = 48
SPEED_GRID_SHAPE = (24, 24, 12)
"""Rows, columns, and axes of travel over half a turn."""
TRAFFIC_GRID_SHAPE = (14, 24, 8)
"""Rows, columns, and headings clockwise from the positive x axis."""
DWELL_MAP_SHAPE = (16, 16)
_MIN_BOX_SIDE = 1e-3
_NEIGHBOUR_OFFSETS = np.indices((3, 3)).reshape(2, -1).T - 1


@dataclass(frozen=True)
class SceneParameters:
    """Constants for fitting and querying a `SceneModel`.

    Attributes:
        truncated_row_weight: Relative weight of truncated boxes in the fit of `height_line`.
        height_slope_ridge: Ridge penalty on the slope of `height_line`.
        max_height_slope: Upper bound of that slope.
        min_height_ratio: Lower bound of the height from `height_line`, over the measured height.
        max_height_ratio: Upper bound of the same ratio.
        speed_grid_depth: Vertical extent of the speed grid, in frame heights. It extends below the frame, to the
            feet of the nearest people.
        speed_prior_s: The time in a cell that has the same weight as the view's `SpeedModel`.
        speed_smoothing_cells: Gaussian sigma along each axis of the speed grid.
        speed_outlier_limits: For each pass, the log speed residual at which a row's weight reaches 0.
        cell_size_heights: Height and width of a cell of the location and direction maps, in body heights.
        min_map_side_cells: Minimum number of rows and columns of those maps.
        min_walking_relative_speed: Slower rows do not count in the direction and traffic maps.
        visited_fraction: A cell is visited if it has more than this fraction of the busiest cell's tracks.
        usual_fraction: A cell is usual if it has more than this fraction of them, and more than one track.
        direction_prior_count: Pseudo-count of tracks with a given heading, out of one extra track.
        direction_level_fractions: The fractions of a cell's tracks at which direction levels 1, 2 and 3 start.
    """

    truncated_row_weight: float = 0.01
    height_slope_ridge: float = 0.01
    max_height_slope: float = 0.8
    min_height_ratio: float = 0.5
    max_height_ratio: float = 3.0
    speed_grid_depth: float = 1.25
    speed_prior_s: float = 0.05
    speed_smoothing_cells: tuple[float, float, float] = (1.1, 1.1, 0.8)
    speed_outlier_limits: tuple[float, ...] = (0.6, 0.4)
    cell_size_heights: tuple[float, float] = (0.2, 0.3)
    min_map_side_cells: int = 4
    min_walking_relative_speed: float = 0.5
    visited_fraction: float = 0.004
    usual_fraction: float = 0.02
    direction_prior_count: float = 0.5
    direction_level_fractions: tuple[float, float, float] = (0.12, 0.07, 0.04)


_PARAMETERS = SceneParameters()


class SceneModel(Struct, frozen=True):
    """The maps of one view.

    Attributes:
        view: The view that the maps apply to.
        speed_model: Usual speed over the whole view.
        height_line: Slope and intercept of a person's height against the y coordinate of the foot point.
        local_log_speed: Log of the local usual speed over that of `speed_model`. Shape `SPEED_GRID_SHAPE`.
        location_levels: 0 where people walk, up to `LOCATION_LEVEL_COUNT - 1` far from there. Shape (rows, columns).
            Examples of behaviour labels store these levels, whose meaning is the same in every model.
        direction_levels: 0 for a usual heading, up to `DIRECTION_LEVEL_COUNT - 1` where many tracks pass and none has
            that heading. Shape (rows, columns, HEADING_COUNT).
        traffic: Track count, mean speed, and mean cosine and sine of the heading. Shape (4, *TRAFFIC_GRID_SHAPE).
            It is for display; no score depends on it.
        location_words: The word of the location channel in each cell. See `fit_density_maps`.
        direction_words: The word of the direction channel, with the same cells and a third axis of headings.
        usual_log_aspect: The median of `compute_log_aspects`.
        log_dwell_factors: Log of the local usual dwell time over that of the view. Shape `DWELL_MAP_SHAPE`.
        routes: The learned routes. None if too few tracks travel, or if the model was converted.
    """

    view: View
    speed_model: SpeedModel = field(name="gait")
    height_line: tuple[float, float] = field(name="stature")
    local_log_speed: np.ndarray = field(name="local_pace")
    location_levels: np.ndarray = field(name="place")
    direction_levels: np.ndarray = field(name="way")
    traffic: np.ndarray
    location_words: np.ndarray
    direction_words: np.ndarray
    usual_log_aspect: float
    log_dwell_factors: np.ndarray
    routes: RouteModel | None = None


def compute_log_aspects(rows: np.ndarray) -> np.ndarray:
    """Return the logarithm of each box's width over its height, both as fractions of the frame."""
    widths, heights = np.maximum(rows["box"][:, 2:] - rows["box"][:, :2], _MIN_BOX_SIDE).T
    log_aspects: np.ndarray = np.log(widths / heights)
    return log_aspects


def compute_log_relative_heights(rows: np.ndarray, height_line: tuple[float, float] | np.ndarray) -> np.ndarray:
    """Return the logarithm of each box's height over the usual height of a person at its foot point."""
    slope, intercept = height_line
    _, top, _, bottom = rows["box"].T
    expected_heights = np.maximum(slope * bottom + intercept, _MIN_BOX_SIDE)
    log_ratios: np.ndarray = np.log(np.maximum(bottom - top, _MIN_BOX_SIDE) / expected_heights)
    return log_ratios


def compute_speed_grid_indices(points: np.ndarray, heading_rad: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the index into `SceneModel.local_log_speed` of each point. Opposite headings share an index."""
    cell_rows, cell_columns = compute_cell_indices(points / (1, _PARAMETERS.speed_grid_depth), SPEED_GRID_SHAPE[:2])
    return cell_rows, cell_columns, quantize_heading(2 * heading_rad, SPEED_GRID_SHAPE[2])


def estimate_position_and_height(
    rows: np.ndarray, height_line: tuple[float, float] | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate each person's foot point and height with the perspective of the view.

    Args:
        rows: Measurements. Shape (row_count,).
        height_line: Slope and intercept, either for all rows or with shape (2, row_count).

    Returns:
        The normalized foot points, which may lie below the frame, with shape (row_count, 2), and the heights in frame
        heights. A box can be wrong, so each height is the geometric mean of the measured and the expected height.
    """
    slope, intercept = height_line
    foot_points = compute_foot_points(rows)
    measured_heights = estimate_standing_heights(rows)
    foot_y_from_head = np.maximum((rows["box"][:, 1] + intercept) / (1 - slope), foot_points[:, 1])
    foot_points[:, 1] = np.where(foot_points[:, 1] > 1 - EDGE_MARGIN, foot_y_from_head, foot_points[:, 1])
    expected_heights = np.maximum(
        slope * foot_points[:, 1] + intercept, measured_heights * _PARAMETERS.min_height_ratio
    )
    expected_heights = np.minimum(expected_heights, measured_heights * _PARAMETERS.max_height_ratio)
    full_heights = np.where(is_truncated(rows), np.maximum(measured_heights, expected_heights), measured_heights)
    return foot_points, np.sqrt(expected_heights * full_heights)


def fit_scene_model(view: View, rows: np.ndarray) -> SceneModel:
    """Fit the maps of `view` to the measurements `rows`, which must not be empty.

    The dwell factors and the routes need these maps, and are added by `monitor.training.scenes`.
    """
    weights = compute_track_weights(rows)
    height_line = _fit_height_line(rows, weights)
    speed_model = fit_speed_model(rows)
    foot_points, heights = estimate_position_and_height(rows, height_line)
    speed, heading_rad = compute_speed_and_heading(rows, heights)

    is_moving = speed > MIN_MOVING_SPEED_HEIGHTS_PER_S
    local_log_speed = _fit_local_log_speed(
        compute_speed_grid_indices(foot_points[is_moving], heading_rad[is_moving]),
        speed_model.compute_log_relative_speed(speed, heading_rad)[is_moving],
        compute_row_durations_s(rows)[is_moving],
    )

    median_height = compute_weighted_quantile(rows["upright"][:, 1], weights, 0.5)
    cell_counts = np.array([1, view.aspect_ratio]) / _PARAMETERS.cell_size_heights / median_height
    map_shape = tuple(np.clip(cell_counts, _PARAMETERS.min_map_side_cells, MAX_MAP_SIDE_CELLS).astype(int))
    is_walking = speed > _PARAMETERS.min_walking_relative_speed * speed_model.compute_usual_speed(heading_rad)
    walking_rows = rows[is_walking]
    location_words, direction_words = fit_density_maps(rows, heading_rad, is_walking)
    return SceneModel(
        view=view,
        speed_model=speed_model,
        height_line=height_line,
        local_log_speed=local_log_speed,
        location_levels=_fit_location_levels(rows, map_shape),
        direction_levels=_fit_direction_levels(
            walking_rows, quantize_heading(heading_rad[is_walking], HEADING_COUNT), map_shape
        ),
        traffic=_fit_traffic(walking_rows, speed[is_walking], heading_rad[is_walking]),
        location_words=location_words,
        direction_words=direction_words,
        usual_log_aspect=compute_weighted_quantile(compute_log_aspects(rows), weights, 0.5),
        log_dwell_factors=np.zeros(DWELL_MAP_SHAPE, np.float32),
    )


def _fit_height_line(rows: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Regress standing height on the y coordinate of the foot point, by weighted ridge regression."""
    weights = np.where(is_truncated(rows), _PARAMETERS.truncated_row_weight * weights, weights)
    foot_y = rows["box"][:, 3].astype(float)
    heights = estimate_standing_heights(rows).astype(float)
    mean_foot_y = np.average(foot_y, weights=weights)
    mean_height = np.average(heights, weights=weights)
    covariance = weights @ ((foot_y - mean_foot_y) * (heights - mean_height))
    variance = weights @ (foot_y - mean_foot_y) ** 2
    slope = np.clip(covariance / (variance + _PARAMETERS.height_slope_ridge), 0, _PARAMETERS.max_height_slope)
    return float(slope), float(mean_height - slope * mean_foot_y)


def _fit_local_log_speed(
    grid_indices: tuple[np.ndarray, ...], log_relative_speed: np.ndarray, durations_s: np.ndarray
) -> np.ndarray:
    """Compute a smoothed mean per cell. Each pass reduces the weight of the previous pass's outliers."""
    flat_indices = np.ravel_multi_index(grid_indices, SPEED_GRID_SHAPE)

    def compute_smoothed_sums(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(flat_indices, values, int(np.prod(SPEED_GRID_SHAPE))).astype(float)
        smoothed_sums: np.ndarray = gaussian_filter(
            sums.reshape(SPEED_GRID_SHAPE), _PARAMETERS.speed_smoothing_cells, mode=("constant", "constant", "wrap")
        )
        return smoothed_sums

    local_log_speed: np.ndarray = np.zeros(SPEED_GRID_SHAPE)
    for outlier_limit in _PARAMETERS.speed_outlier_limits:
        residuals = log_relative_speed - local_log_speed[grid_indices]
        weights = durations_s * np.maximum(1 - (residuals / outlier_limit) ** 2, 0)
        total_weights = compute_smoothed_sums(weights) + _PARAMETERS.speed_prior_s
        local_log_speed = compute_smoothed_sums(weights * log_relative_speed) / total_weights
    return local_log_speed.astype(np.float32)


def _count_tracks_per_cell(rows: np.ndarray, map_shape: tuple[int, ...]) -> np.ndarray:
    """Count the distinct tracks that entered each cell or one of its eight neighbours."""
    cell_count = map_shape[0] * map_shape[1]
    row_cells = np.ravel_multi_index(compute_cell_indices(compute_foot_points(rows), map_shape), map_shape)
    track_ids, cells = np.divmod(np.unique(rows["track"] * cell_count + row_cells), cell_count)
    neighbours = np.column_stack(np.unravel_index(cells, map_shape))[:, None] + _NEIGHBOUR_OFFSETS
    neighbour_cells = np.ravel_multi_index((neighbours[..., 0], neighbours[..., 1]), map_shape, mode="clip")
    track_cell_pairs = np.unique(track_ids[:, None] * cell_count + neighbour_cells)
    return np.bincount(track_cell_pairs % cell_count, minlength=cell_count).reshape(map_shape)


def _fit_location_levels(rows: np.ndarray, map_shape: tuple[int, ...]) -> np.ndarray:
    """Assign level 0 to usual cells, 1 to visited cells, 2 to their neighbours and 3 to the rest."""
    track_counts = _count_tracks_per_cell(rows, map_shape)
    is_visited = track_counts > _PARAMETERS.visited_fraction * track_counts.max()
    is_usual = track_counts > max(1, _PARAMETERS.usual_fraction * track_counts.max())
    is_near_visited = maximum_filter(is_visited, size=3)
    levels: np.ndarray = LOCATION_LEVEL_COUNT - 1 - is_usual.astype(np.int8) - is_visited - is_near_visited
    return levels.astype(np.int8)


def _fit_direction_levels(rows: np.ndarray, heading_indices: np.ndarray, map_shape: tuple[int, ...]) -> np.ndarray:
    """Quantize the fraction of each cell's tracks that had each heading or an adjacent one."""
    counts_by_heading = []
    for heading_index in range(HEADING_COUNT):
        is_similar_heading = (heading_indices - heading_index + 1) % HEADING_COUNT <= 2
        counts_by_heading.append(_count_tracks_per_cell(rows[is_similar_heading], map_shape))
    total_counts = _count_tracks_per_cell(rows, map_shape)[..., None]
    fractions = (np.dstack(counts_by_heading) + _PARAMETERS.direction_prior_count) / (total_counts + 1)
    levels: np.ndarray = np.digitize(-fractions, np.negative(_PARAMETERS.direction_level_fractions)).astype(np.int8)
    return levels


def _fit_traffic(rows: np.ndarray, speed: np.ndarray, heading_rad: np.ndarray) -> np.ndarray:
    """Compute `SceneModel.traffic`."""
    row_count, column_count, heading_count = TRAFFIC_GRID_SHAPE
    cell_count = row_count * column_count * heading_count
    foot_points = np.clip(compute_foot_points(rows), 0, MAX_FRAME_FRACTION)
    cell_columns, cell_rows = (foot_points * (column_count, row_count)).astype(int).T
    heading_indices = np.round(heading_rad * heading_count / (2 * np.pi)).astype(int)
    cells = np.ravel_multi_index((cell_rows, cell_columns, heading_indices), TRAFFIC_GRID_SHAPE, mode="wrap")
    track_counts = np.bincount(np.unique(rows["track"] * cell_count + cells) % cell_count, minlength=cell_count)
    sample_counts = np.maximum(np.bincount(cells, minlength=cell_count), 1)
    means = [
        np.bincount(cells, values, cell_count) / sample_counts
        for values in (speed, np.cos(heading_rad), np.sin(heading_rad))
    ]
    return np.array([track_counts, *means], np.float32).reshape(-1, *TRAFFIC_GRID_SHAPE)
