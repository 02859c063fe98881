"""The usual walking speed as a function of heading, in body heights per second, independent of image position."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct, field

from monitor.measurements.tables import compute_track_weights, compute_weighted_quantile, estimate_standing_heights

MIN_MOVING_SPEED_HEIGHTS_PER_S = 0.15
SPEED_NOISE_HEIGHTS_PER_S = 0.08
"""Added to both terms of a speed ratio, so that box jitter does not count as speed."""
DEFAULT_SPEED_HEIGHTS_PER_S = 0.75
DEFAULT_FORESHORTENING = 0.55


@dataclass(frozen=True)
class SpeedModelParameters:
    """Constants for fitting a `SpeedModel`.

    Attributes:
        foreshortening_candidates: The values of `foreshortening` that the fit compares.
        foreshortening_penalty: Cost per unit of log distance from `DEFAULT_FORESHORTENING`, in tracks.
        speed_prior_tracks: Weight of `DEFAULT_SPEED_HEIGHTS_PER_S`, in tracks.
        full_weight_duration_s: A track that moves for less time than this has a weight below 1.
        max_rows: More moving rows than this are subsampled.
        slack_half_life_s: The training duration at which `compute_speed_slack` is halved.
    """

    foreshortening_candidates: tuple[float, ...] = tuple(np.geomspace(0.3, 1.0, 13).tolist())
    foreshortening_penalty: float = 0.5
    speed_prior_tracks: float = 0.3
    full_weight_duration_s: float = 0.5
    max_rows: int = 10_000
    slack_half_life_s: float = 21.0


_PARAMETERS = SpeedModelParameters()


class SpeedModel(Struct, frozen=True):
    """An ellipse of usual velocities.

    Batched scoring also builds instances whose fields are arrays with one value per row.

    Attributes:
        horizontal_speed: Usual speed along the image's x axis, in body heights per second.
        foreshortening: Usual speed along the y axis, as a fraction of `horizontal_speed`.
    """

    horizontal_speed: float = field(default=DEFAULT_SPEED_HEIGHTS_PER_S, name="across")
    foreshortening: float = DEFAULT_FORESHORTENING

    def compute_usual_speed(self, heading_rad: np.ndarray) -> np.ndarray:
        """Return the usual speed at each heading, in body heights per second."""
        usual_speed: np.ndarray = self.horizontal_speed / np.hypot(
            np.cos(heading_rad), np.sin(heading_rad) / self.foreshortening
        )
        return usual_speed

    def compute_log_relative_speed(self, speed: np.ndarray, heading_rad: np.ndarray) -> np.ndarray:
        """Return the logarithm of `speed` (body heights per second) over the usual speed at `heading_rad`."""
        usual_speed = self.compute_usual_speed(heading_rad)
        log_relative_speed: np.ndarray = np.log(
            (speed + SPEED_NOISE_HEIGHTS_PER_S) / (usual_speed + SPEED_NOISE_HEIGHTS_PER_S)
        )
        return log_relative_speed

    def compute_speed_slack(self, duration_s: float) -> float:
        """Return the extra log relative speed that counts as usual after `duration_s` of training video.

        A short video of slow walkers is no evidence that the default walking speed is irregular.
        """
        log_deficit = max(0.0, float(np.log(DEFAULT_SPEED_HEIGHTS_PER_S / self.horizontal_speed)))
        return log_deficit * _PARAMETERS.slack_half_life_s / (_PARAMETERS.slack_half_life_s + duration_s)


def compute_speed_and_heading(rows: np.ndarray, standing_heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert the velocity of each row to polar form.

    Args:
        rows: Measurements. Shape (row_count,).
        standing_heights: Height of each person, in frame heights. Shape (row_count,).

    Returns:
        The speed in body heights per second, and the heading in radians clockwise from the positive x axis.
        An unknown velocity gives a speed of NaN and a heading of 0.
    """
    velocity_x, velocity_y = rows["velocity"].T
    speed = np.hypot(velocity_x, velocity_y) / standing_heights
    heading_rad = np.where(np.isnan(velocity_x), 0, np.arctan2(velocity_y, velocity_x))
    return speed, heading_rad


def fit_speed_model(rows: np.ndarray) -> SpeedModel:
    """Fit the ellipse with the least absolute error in log speed. With few tracks it stays near the default."""
    speed, heading_rad = compute_speed_and_heading(rows, estimate_standing_heights(rows))
    is_moving = speed > MIN_MOVING_SPEED_HEIGHTS_PER_S
    if not is_moving.any():
        return SpeedModel()
    stride = 1 + int(is_moving.sum()) // _PARAMETERS.max_rows
    speed = speed[is_moving][::stride]
    heading_rad = heading_rad[is_moving][::stride]
    weights = compute_track_weights(rows[is_moving][::stride], _PARAMETERS.full_weight_duration_s)

    candidates = []
    for foreshortening in _PARAMETERS.foreshortening_candidates:
        log_speeds = np.log(speed / SpeedModel(1, foreshortening).compute_usual_speed(heading_rad))
        median_log_speed = compute_weighted_quantile(log_speeds, weights, 0.5)
        penalty = _PARAMETERS.foreshortening_penalty * abs(np.log(foreshortening / DEFAULT_FORESHORTENING))
        loss = weights @ np.abs(log_speeds - median_log_speed) + penalty
        candidates.append((loss, median_log_speed, foreshortening))
    _, median_log_speed, foreshortening = min(candidates)

    shrinkage_weight = weights.sum() / (weights.sum() + _PARAMETERS.speed_prior_tracks)
    log_speed = shrinkage_weight * median_log_speed + (1 - shrinkage_weight) * np.log(DEFAULT_SPEED_HEIGHTS_PER_S)
    return SpeedModel(float(np.exp(log_speed)), foreshortening)
