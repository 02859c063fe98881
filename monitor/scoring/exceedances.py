"""One track's high score in one frame, and the tests that decide whether two of them show the same event."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.features.quantization import WordBatch, quantize_measurements
from monitor.measurements.tables import compute_foot_points, estimate_standing_heights
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.scoring.explanations import FALL_EXPLANATION, ExplainTrack, Explanation
from monitor.scoring.scores import Scores

_CAUSE_GROUPS = {"pace": "motion", "limbs": "motion", "loitering": "dwell", "pacing": "dwell", "mix": "dwell"}
"""Causes that one behaviour alternates between from frame to frame. Any other cause is a group of its own."""


@dataclass(frozen=True)
class ExceedanceParameters:
    """Constants for building and comparing exceedances.

    Attributes:
        max_distance_heights: Tracks within this many body heights are at one location. It is about 5 m, which covers a
            group that walks or stands together.
        max_motion_distance_heights: The same for people who start to run together, because they scatter.
        explanation_ttl_s: A track's explanation is reused for this time, because it costs more than a score.
        max_cached_score_increase: It is not reused for a score that is this much higher, which may have another cause.
        default_aspect_ratio: Assumed if the view is unknown. Most cameras have it.
        min_height: Lower bound of a standing height, in frame heights, where it is a divisor.
    """

    max_distance_heights: float = 3.0
    max_motion_distance_heights: float = 6.0
    explanation_ttl_s: float = 0.3
    max_cached_score_increase: float = 1.0
    default_aspect_ratio: float = 16 / 9
    min_height: float = 1e-3


_PARAMETERS = ExceedanceParameters()


def get_cause_group(cause: str) -> str:
    """Return `motion` or `dwell` for a cause in one of those groups, and otherwise `cause`."""
    return _CAUSE_GROUPS.get(cause, cause)


def mask_off_path(word_batch: WordBatch) -> np.ndarray:
    """Return True for each row whose location level shows that few people walk there. Shape (row_count,)."""
    is_off_path: np.ndarray = word_batch.map_levels[:, 0] > 0
    return is_off_path


@dataclass(frozen=True, slots=True)
class Exceedance:
    """A row whose score exceeds a threshold.

    Attributes:
        time_s: Time of the frame.
        track_id: The row's track.
        score: The score of the window that `explanation` describes.
        explanation: Why the score is high.
        position: The foot point, with both coordinates in frame heights.
        height: The standing height, in frame heights.
        speed_heights_per_s: 0 if the velocity is unknown.
        is_off_path: Whether the foot point is outside the view's usual paths.
    """

    time_s: float
    track_id: int
    score: float
    explanation: Explanation
    position: tuple[float, float]
    height: float
    speed_heights_per_s: float
    is_off_path: bool

    @property
    def cause_group(self) -> str:
        """See `get_cause_group`."""
        return get_cause_group(self.explanation.cause)

    @property
    def is_fall(self) -> bool:
        """Whether the cause is `posture`."""
        return self.explanation.cause == "posture"

    def compute_distance_heights(self, other: Exceedance) -> float:
        """Return the distance between the two foot points, in units of the mean body height."""
        return 2 * math.dist(self.position, other.position) / (self.height + other.height)

    def has_same_cause_and_location(self, other: Exceedance) -> bool:
        """Return whether the two have one cause group and are close enough to show one event."""
        is_near = self.compute_distance_heights(other) <= _PARAMETERS.max_distance_heights
        return is_near and self.cause_group == other.cause_group and self.is_off_path == other.is_off_path

    def is_running_with(self, other: Exceedance) -> bool:
        """Return whether both are in the group `motion`, within the distance at which people react to one event."""
        is_near = self.compute_distance_heights(other) <= _PARAMETERS.max_motion_distance_heights
        return is_near and self.cause_group == other.cause_group == "motion"


class _CachedExplanation(NamedTuple):
    time_s: float
    score: float
    explanation: Explanation
    is_off_path: bool


class ExceedanceBuilder:
    """Builds the exceedances of one source, and caches their explanations.

    Args:
        model: The camera's model.
        view: The source's view, or None if it is unknown.
    """

    def __init__(self, model: CameraModel, view: View | None) -> None:
        self._speed_model = model.speed_model
        self._scene = model.find_scene(view)
        self._aspect_ratio = view.aspect_ratio if view else _PARAMETERS.default_aspect_ratio
        self._explanations: dict[tuple[int, bool], _CachedExplanation] = {}

    def start_frame(self, time_s: float, rows: np.ndarray, scores: Scores, explain_track: ExplainTrack) -> None:
        """Set the frame that the row indices of later calls refer to."""
        self._time_s = time_s
        self._rows = rows
        self._scores = scores
        self._explain_track = explain_track
        self._explanations = {
            key: entry
            for key, entry in self._explanations.items()
            if time_s - entry.time_s <= _PARAMETERS.explanation_ttl_s
        }

    def build_exceedance(self, row_index: int, threshold: float) -> Exceedance:
        """Describe a row above `threshold`.

        A fall has priority, and then the short window, so that a sudden event is reported for a loitering track.
        """
        scores = self._scores
        if scores.fall[row_index] > threshold:
            return self._describe_row(row_index, float(scores.short[row_index]), FALL_EXPLANATION, is_off_path=False)
        return self._describe_window(row_index, is_long_window=not scores.short[row_index] > threshold)

    def build_peak_exceedance(self, row_index: int) -> Exceedance:
        """Describe a row by the window with the higher score."""
        return self._describe_window(row_index, bool(self._scores.long[row_index] > self._scores.short[row_index]))

    def _describe_window(self, row_index: int, is_long_window: bool) -> Exceedance:
        key = (int(self._rows["track"][row_index]), is_long_window)
        score = float((self._scores.long if is_long_window else self._scores.short)[row_index])
        cached = self._explanations.get(key)
        if cached is None or score >= cached.score + _PARAMETERS.max_cached_score_increase:
            word_batch = quantize_measurements(self._rows[row_index : row_index + 1], self._speed_model, self._scene)
            is_off_path = bool(mask_off_path(word_batch)[0])
            cached = _CachedExplanation(self._time_s, score, self._explain_track(*key), is_off_path)
            self._explanations[key] = cached
        return self._describe_row(row_index, score, cached.explanation, cached.is_off_path)

    def _describe_row(self, row_index: int, score: float, explanation: Explanation, is_off_path: bool) -> Exceedance:
        row = self._rows[row_index : row_index + 1]
        x, y = compute_foot_points(row)[0].tolist()
        height = max(float(estimate_standing_heights(row)[0]), _PARAMETERS.min_height)
        speed = math.hypot(*row["velocity"][0].tolist()) / height
        return Exceedance(
            time_s=self._time_s,
            track_id=int(row["track"][0]),
            score=score,
            explanation=explanation,
            position=(x * self._aspect_ratio, y),
            height=height,
            speed_heights_per_s=0.0 if math.isnan(speed) else speed,
            is_off_path=is_off_path,
        )
