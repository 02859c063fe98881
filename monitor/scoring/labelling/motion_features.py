"""The continuous features by which behaviours are compared. None depends on the direction that a person faces."""

from enum import IntEnum

import numpy as np

from monitor.features.quantization import compute_size_ratios, quantize_measurements
from monitor.features.scene_model import SceneModel
from monitor.model.camera_model import CameraModel
from monitor.model.labels import LabelExample

MATCH_WINDOW_S = 1.0
"""Tracks are compared in windows of this length."""
EXAMPLE_DURATION_S = 5.0
_LIMB_SPEED_SCALE_S = 4  # The reciprocal of the limb speed of a usual walk, in body heights per second.
_LIMB_SPEED_OFFSET = 0.1  # Keeps the logarithm finite.


class MotionFeature(IntEnum):
    """The columns of a feature array. Each is about 0 for a usual walk. Stored examples depend on their order.

    Attributes:
        RELATIVE_SPEED: Log of the speed over the usual speed.
        HEIGHT_DECREASE: Log of the standing height over the box height.
        WIDTH_INCREASE: Log of the box width over the standing width.
        LIMB_SPEED: Log of the scaled limb speed.
        LOCATION: The location level.
        DIRECTION: The direction level.
    """

    RELATIVE_SPEED = 0
    HEIGHT_DECREASE = 1
    WIDTH_INCREASE = 2
    LIMB_SPEED = 3
    LOCATION = 4
    DIRECTION = 5


def compute_motion_features(rows: np.ndarray, model: CameraModel, scene: SceneModel | None) -> np.ndarray:
    """Return float32 features with shape (row_count, len(MotionFeature)), and NaN for unknown values."""
    word_batch = quantize_measurements(rows, model.speed_model, scene)
    log_width_ratio, log_height_ratio = np.log(compute_size_ratios(rows)).T
    levels = word_batch.map_levels
    columns = [
        np.log(word_batch.relative_speed),
        -log_height_ratio,
        log_width_ratio,
        np.log(_LIMB_SPEED_SCALE_S * rows["limb_speed"] + _LIMB_SPEED_OFFSET),
        np.where(levels < 0, np.nan, levels),
    ]
    return np.column_stack(columns).astype(np.float32)


def select_example_rows(rows: np.ndarray, start_s: float) -> np.ndarray:
    """Return the rows of one track that form an example of a behaviour that starts at `start_s`."""
    is_selected = (rows["time_s"] > start_s - MATCH_WINDOW_S) & (rows["time_s"] < start_s + EXAMPLE_DURATION_S)
    selected_rows: np.ndarray = rows[is_selected]
    return selected_rows


def build_example(
    rows: np.ndarray, start_s: float, model: CameraModel, scene: SceneModel | None, score: float, is_dwell: bool = False
) -> LabelExample:
    """Build an example from the result of `select_example_rows`. See `LabelExample` for `score` and `is_dwell`."""
    return LabelExample(
        times_s=(rows["time_s"] - start_s).astype(np.float32),
        motion_features=compute_motion_features(rows, model, scene).astype(np.float16),
        motion_words=rows["limb_word"].copy(),
        codebook_id=model.codebook.id,
        score=score,
        is_dwell=is_dwell,
    )
