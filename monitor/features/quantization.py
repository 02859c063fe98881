"""Quantizes measurements to words. A row's word has one channel for each property that can be irregular."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from monitor.features.density_maps import DENSITY_WORD_COUNT
from monitor.features.grid import quantize_heading
from monitor.features.scene_maps import SceneMaps
from monitor.features.scene_model import HEADING_COUNT, SceneModel, compute_log_aspects, compute_log_relative_heights
from monitor.features.speed_model import SPEED_NOISE_HEIGHTS_PER_S, SpeedModel, compute_speed_and_heading
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import compute_foot_points, estimate_standing_heights, is_truncated


class Channel(IntEnum):
    """The columns of a word. Model files depend on their order.

    Attributes:
        MOTION_WORD: The codeword of the motion descriptor. It is the paper's word.
        HEADING: One of `HEADING_COUNT` headings, or `STANDING_HEADING_WORD`.
        SPEED: Speed in body heights per second. It separates labelled actions.
        RELATIVE_SPEED: Speed over the usual speed at that position and along that axis.
        LOCATION: How rarely people are at that position.
        DIRECTION: How rarely people have that heading at that position.
        POSTURE: From upright to lying.
        SIZE: How much taller the box is than that of a usual person at that position.
        SHAPE: How much wider the box is, for its height, than that of a usual person.
    """

    MOTION_WORD = 0
    HEADING = 1
    SPEED = 2
    RELATIVE_SPEED = 3
    LOCATION = 4
    DIRECTION = 5
    POSTURE = 6
    SIZE = 7
    SHAPE = 8


# The vocabulary, which model files depend on. Steps are in natural logarithms.
SPEED_STEP = 0.1
SPEED_WORD_COUNT = 44
RELATIVE_SPEED_STEP = 0.05
RELATIVE_SPEED_WORD_COUNT = 40
POSTURE_STEP = 0.1
POSTURE_WORD_COUNT = 12
BOX_STEP = 0.05
BOX_WORD_COUNT = 24
STANDING_HEADING_WORD = HEADING_COUNT

STANDING_RELATIVE_SPEED = 0.4
"""A person below this relative speed is standing."""
WALKING_RELATIVE_SPEED = 0.6
"""A person above this relative speed is walking."""
RUNNING_RELATIVE_SPEED = 1.7
"""A person above this relative speed is running."""
WORD_DURATION_S = 0.5
"""The time that counts as one independent word. Each row counts as a fraction of it, whatever the frame rate."""
LYING_WIDTH_WEIGHT = 3
"""Weight of the log width increase against the log height decrease, in the measure of how far a person is lying."""


@dataclass(frozen=True)
class QuantizationParameters:
    """Constants that decide which channels are present, and how their values are corrected.

    Attributes:
        min_progress_relative_speed: The relative speed at which the progress vector starts to grow from 0.
        size_ratio_epsilon: Added to a box's size ratios before their logarithm is taken.
        truncated_width_allowance: The width ratio that is ignored for a box at the top or bottom edge.
        max_upright_lying_measure: Above this lying measure, relative speed, location and direction are absent.
        posture_offset_words: The number of posture steps that count as upright.
        max_posture_speed_heights_per_s: Above this speed, posture is absent.
        min_confidence: Up to this detector confidence, location and direction are absent.
        min_location_height_ratio: Up to this ratio of box height to standing height, location is absent.
        min_visible_height_fraction: If the frame's edge cuts a box to less than this fraction of the usual height, the
            position of the feet and the height are unknown, and location, direction and relative speed are absent.
        unmapped_location_level: From this location level on, the local usual speed is extrapolated.
        unmapped_speed_slack: Subtracted from the log relative speed at those locations.
        near_height: The standing height, in frame heights, at which the correction for near people starts.
        near_height_range: The additional height at which that correction is complete.
    """

    min_progress_relative_speed: float = 0.3
    size_ratio_epsilon: float = 1e-3
    truncated_width_allowance: float = 1.35
    max_upright_lying_measure: float = 0.25
    posture_offset_words: int = 2
    max_posture_speed_heights_per_s: float = 0.4
    min_confidence: float = 0.33
    min_location_height_ratio: float = 0.8
    min_visible_height_fraction: float = 0.75
    unmapped_location_level: int = 2
    unmapped_speed_slack: float = 0.35
    near_height: float = 0.45
    near_height_range: float = 0.25


_PARAMETERS = QuantizationParameters()


@dataclass(frozen=True)
class WordBatch:
    """The words of a batch of rows, with the continuous values that later stages need.

    Attributes:
        words: `ABSENT_WORD` where a channel has no value. Shape (row_count, len(Channel)).
        relative_speed: 1 at the usual speed, and NaN where it is unknown. Shape (row_count,).
        heading_rad: Clockwise from the positive x axis. Shape (row_count,).
        foot_points: Normalized. Shape (row_count, 2).
        map_levels: The scene's location level and direction level, or `ABSENT_WORD`. Shape (row_count, 2).
        log_dwell_factors: Log of the usual dwell time at the position over that of the view. Shape (row_count,).
    """

    words: np.ndarray
    relative_speed: np.ndarray
    heading_rad: np.ndarray
    foot_points: np.ndarray
    map_levels: np.ndarray
    log_dwell_factors: np.ndarray

    def select_rows(self, indices: np.ndarray | slice) -> WordBatch:
        """Return the batch of the given rows. For a slice, its arrays are views."""
        return WordBatch(*(column[indices] for column in vars(self).values()))

    def assign_rows(self, indices: np.ndarray, source: WordBatch) -> None:
        """Overwrite the given rows with those of `source`."""
        for name, column in vars(self).items():
            column[indices] = getattr(source, name)

    @property
    def progress_vectors(self) -> np.ndarray:
        """A unit vector along the heading for a walking person, and zero for a standing one. Shape (row_count, 2)."""
        min_speed = _PARAMETERS.min_progress_relative_speed
        lengths = np.minimum(np.fmax((self.relative_speed - min_speed) / (WALKING_RELATIVE_SPEED - min_speed), 0), 1)
        vectors: np.ndarray = np.array([np.cos(self.heading_rad), np.sin(self.heading_rad)]) * lengths
        return vectors.T


def get_vocabulary_sizes(codebook_size: int) -> tuple[int, ...]:
    """Return the number of words in each channel, in the order of `Channel`."""
    return (
        codebook_size,
        HEADING_COUNT + 1,
        SPEED_WORD_COUNT,
        RELATIVE_SPEED_WORD_COUNT,
        DENSITY_WORD_COUNT,
        DENSITY_WORD_COUNT,
        POSTURE_WORD_COUNT,
        BOX_WORD_COUNT,
        BOX_WORD_COUNT,
    )


def compute_size_ratios(rows: np.ndarray) -> np.ndarray:
    """Return each box's width and height over those of the same person standing. Shape (row_count, 2), positive."""
    ratios = (rows["box"][:, 2:] - rows["box"][:, :2]) / rows["upright"]
    padded_ratios: np.ndarray = ratios + _PARAMETERS.size_ratio_epsilon
    return padded_ratios


def quantize_measurements(rows: np.ndarray, speed_model: SpeedModel, scene: SceneModel | None) -> WordBatch:
    """Quantize the measurements of one view.

    Args:
        rows: Measurements. Shape (row_count,).
        speed_model: Gives the usual speed if `scene` is None.
        scene: The maps of the view. If None, the location, direction, size and shape channels are absent.
    """
    return quantize_with_maps(rows, speed_model, SceneMaps.from_scene(scene) if scene else None)


def quantize_with_maps(rows: np.ndarray, speed_model: SpeedModel, maps: SceneMaps | None) -> WordBatch:
    """Quantize measurements that may come from several views. See `quantize_measurements`."""
    parameters = _PARAMETERS
    standing_heights = estimate_standing_heights(rows)
    speed, heading_rad = compute_speed_and_heading(rows, standing_heights)
    if maps:
        log_relative_speed = maps.compute_log_relative_speed(rows)
    else:
        log_relative_speed = speed_model.compute_log_relative_speed(speed, heading_rad)
    log_relative_speed = _correct_near_camera(log_relative_speed, speed, standing_heights)
    relative_speed = np.exp(log_relative_speed)
    has_speed = np.isfinite(speed)

    # Lying needs both changes: a box that is only lower is an occlusion, and one that is only wider holds two people.
    # At the frame's edge, a person who approaches the camera shows a little of both.
    width_ratio, height_ratio = compute_size_ratios(rows).T
    is_cut_off = is_truncated(rows)
    width_allowance = np.where(is_cut_off, parameters.truncated_width_allowance, 1)
    lying_measure = np.minimum(-np.log(height_ratio), LYING_WIDTH_WEIGHT * np.log(width_ratio / width_allowance))
    is_upright = has_speed & (lying_measure < parameters.max_upright_lying_measure)

    words = np.full((len(rows), len(Channel)), ABSENT_WORD, np.int16)
    foot_points = compute_foot_points(rows)
    map_levels = np.full((len(rows), 2), ABSENT_WORD, np.int8)
    log_dwell_factors = np.zeros(len(rows), np.float32)
    has_relative_speed = is_upright
    if maps:
        is_reliable = is_upright & (rows["confidence"] > parameters.min_confidence)
        has_location = is_reliable & (height_ratio > parameters.min_location_height_ratio)
        has_direction = is_reliable & (relative_speed > WALKING_RELATIVE_SPEED)
        log_relative_heights = compute_log_relative_heights(rows, maps.height_line)
        has_position = ~is_cut_off | (log_relative_heights > np.log(parameters.min_visible_height_fraction))
        has_relative_speed = is_upright & has_position
        location_words, direction_words = maps.get_words(foot_points, heading_rad)
        words[:, Channel.LOCATION] = np.where(has_location & has_position, location_words, ABSENT_WORD)
        words[:, Channel.DIRECTION] = np.where(has_direction & has_position, direction_words, ABSENT_WORD)
        size_steps = log_relative_heights / BOX_STEP
        shape_steps = (compute_log_aspects(rows) - maps.usual_log_aspect) / BOX_STEP
        words[:, Channel.SIZE] = _clip_levels(size_steps, BOX_WORD_COUNT, is_reliable)
        words[:, Channel.SHAPE] = _clip_levels(shape_steps, BOX_WORD_COUNT, has_location & ~is_cut_off)
        location_levels, direction_levels = maps.get_levels(foot_points, heading_rad)
        map_levels[:, 0] = np.where(has_location, location_levels, ABSENT_WORD)
        map_levels[:, 1] = np.where(has_direction, direction_levels, ABSENT_WORD)
        log_dwell_factors = maps.get_log_dwell_factors(foot_points)
        is_unmapped = location_levels >= parameters.unmapped_location_level
        log_relative_speed = log_relative_speed - parameters.unmapped_speed_slack * is_unmapped

    heading_words = np.where(
        relative_speed < STANDING_RELATIVE_SPEED, STANDING_HEADING_WORD, quantize_heading(heading_rad, HEADING_COUNT)
    )
    speed_steps = np.log1p(speed / SPEED_NOISE_HEIGHTS_PER_S) / SPEED_STEP
    relative_speed_steps = log_relative_speed / RELATIVE_SPEED_STEP
    posture_steps = lying_measure / POSTURE_STEP - parameters.posture_offset_words
    has_posture = ~(speed > parameters.max_posture_speed_heights_per_s)  # True for a speed of NaN.
    words[:, Channel.MOTION_WORD] = rows["limb_word"]
    words[:, Channel.HEADING] = np.where(has_speed, heading_words, ABSENT_WORD)
    words[:, Channel.SPEED] = _clip_levels(speed_steps, SPEED_WORD_COUNT, has_speed)
    words[:, Channel.RELATIVE_SPEED] = _clip_levels(relative_speed_steps, RELATIVE_SPEED_WORD_COUNT, has_relative_speed)
    words[:, Channel.POSTURE] = _clip_levels(posture_steps, POSTURE_WORD_COUNT, has_posture)
    return WordBatch(words, relative_speed, heading_rad, foot_points, map_levels, log_dwell_factors)


def _correct_near_camera(log_relative_speed: np.ndarray, speed: np.ndarray, standing_heights: np.ndarray) -> np.ndarray:
    """Limit the relative speed of near people to what it would be for horizontal motion under the default model.

    Near the lens, perspective changes with every step, so only a speed that is high in any direction counts.
    """
    proximity = (standing_heights - _PARAMETERS.near_height) / _PARAMETERS.near_height_range
    proximity = np.minimum(np.maximum(proximity, 0), 1)
    excess = np.maximum(log_relative_speed - SpeedModel().compute_log_relative_speed(speed, np.zeros(1)), 0)
    correction = proximity * excess
    corrected_speed: np.ndarray = log_relative_speed - correction
    return corrected_speed


def _clip_levels(steps: np.ndarray, word_count: int, is_present: np.ndarray) -> np.ndarray:
    """Clip `steps` to the vocabulary. Assigning the result to an integer array truncates it to a word."""
    return np.where(is_present, np.minimum(np.fmax(steps, 0), word_count - 1), ABSENT_WORD)
