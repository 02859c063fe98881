"""Assigns detections to tracks by position, size and appearance."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log

import msgspec
import numpy as np
from scipy.optimize import linear_sum_assignment

from detectors.boxes import Box
from monitor.video.frame import Frame
from monitor.vision.tracking import appearance
from monitor.vision.tracking.appearance import AppearanceMetric
from monitor.vision.tracking.track import Track


@dataclass(frozen=True, slots=True)
class AssociationParameters:
    """Parameters of `associate_detections`. A height is the track's `body_length`.

    Attributes:
        base_gate_heights: Maximum distance between a track and a detection, directly after the previous detection.
        gate_growth_heights_per_s: Growth of that distance with the time since the previous detection.
        initial_gate_growth_heights_per_s: The same for a track with one detection. It allows for a sprint.
        max_gate_heights: Upper bound of that distance.
        max_log_height_ratio: Maximum absolute log ratio of the two box heights.
        nested_coverage: Two boxes are nested if the intersection exceeds this fraction of the smaller one. Nested
            boxes are exempt from the limits on distance and height ratio.
        min_confidence: A detection with no more confidence can match only a nearby active track.
        low_confidence_gate_heights: Maximum distance for such a detection.
        stationary_gate_heights: A lost stationary track within this distance gets `stationary_appearance_margin`.
        stationary_appearance_margin: Added to the maximum appearance distance.
        size_weight: Cost per unit of absolute log height ratio. The distance costs 1 at the gate.
        appearance_weight: Cost per unit of appearance distance.
        confidence_weight: Cost reduction per unit of confidence.
        lost_cost: Additional cost for a lost track.
        unconfirmed_cost: Additional cost for a track without an id.
        unmatched_cost: Cost of leaving a track without a detection.
        nested_confidence_weight: Nested boxes cost less than `unmatched_cost` by at least this times the confidence.
        infeasible_cost: Cost of a pair that must not be matched.
    """

    base_gate_heights: float = 0.3
    gate_growth_heights_per_s: float = 0.3
    initial_gate_growth_heights_per_s: float = 4.0
    max_gate_heights: float = 1.2
    max_log_height_ratio: float = 0.45
    nested_coverage: float = 0.6
    min_confidence: float = 0.35
    low_confidence_gate_heights: float = 0.25
    stationary_gate_heights: float = 0.15
    stationary_appearance_margin: float = 0.2
    size_weight: float = 1.5
    appearance_weight: float = 3.0
    confidence_weight: float = 0.5
    lost_cost: float = 0.5
    unconfirmed_cost: float = 0.4
    unmatched_cost: float = 3.6
    nested_confidence_weight: float = 0.1
    infeasible_cost: float = 1e3


PARAMETERS = AssociationParameters()


class _CandidatePair(msgspec.Struct, frozen=True, gc=False):
    """A track and a detection whose positions and sizes allow a match."""

    track_index: int
    detection_index: int
    distance_heights: float
    geometry_cost: float
    is_nested: bool


def associate_detections(
    tracks: list[Track],
    boxes: list[Box],
    confidences: list[float],
    histograms: np.ndarray,
    frame: Frame,
    metric: AppearanceMetric,
) -> dict[Track, int]:
    """Find the assignment of detections to tracks with the minimum total cost.

    Args:
        tracks: Active and lost tracks, predicted to the time of `frame`.
        boxes: The box of each detection.
        confidences: The confidence of each detection.
        histograms: The result of `compute_histograms` for `boxes`.
        frame: The frame of the detections.
        metric: The appearance distance.

    Returns:
        The index into `boxes` for each matched track, in the order of `tracks`.
    """
    pairs = list(_find_candidate_pairs(tracks, boxes, frame))
    if not pairs:
        return {}
    track_histograms = np.array([track.appearance.mean_histogram for track in tracks])
    appearance_distances = metric.compute_distance(
        track_histograms.take([pair.track_index for pair in pairs], 0),
        histograms.take([pair.detection_index for pair in pairs], 0),
    )
    # The extra columns let a track stay unmatched, so that it does not displace a neighbor from a good match.
    costs = np.full((len(tracks), len(boxes) + len(tracks)), PARAMETERS.unmatched_cost)
    costs[:, : len(boxes)] = PARAMETERS.infeasible_cost
    for pair, appearance_distance in zip(pairs, appearance_distances.tolist(), strict=True):
        track = tracks[pair.track_index]
        confidence = confidences[pair.detection_index]
        if _is_feasible(track, pair, confidence, appearance_distance):
            costs[pair.track_index, pair.detection_index] = _compute_cost(track, pair, confidence, appearance_distance)
    _, column_indices = linear_sum_assignment(costs)
    return {track: index for track, index in zip(tracks, column_indices.tolist(), strict=True) if index < len(boxes)}


def _find_candidate_pairs(tracks: list[Track], boxes: list[Box], frame: Frame) -> Iterator[_CandidatePair]:
    detections = [(index, box, box.center, box.left, box.right) for index, box in enumerate(boxes)]
    for track_index, track in enumerate(tracks):
        predicted_box = track.box.clip_to(frame.size)
        predicted_center = predicted_box.center
        predicted_height = max(predicted_box.height, 1)
        body_length = track.body_length
        gate_heights = _compute_gate_heights(track, frame.time_s)
        # The horizontal extent of the predicted box and the gate. It excludes most pairs with two comparisons.
        min_x = min(predicted_box.left, predicted_center.x - gate_heights * body_length)
        max_x = max(predicted_box.right, predicted_center.x + gate_heights * body_length)
        for detection_index, box, center, left, right in detections:
            if right < min_x or left > max_x:
                continue
            distance_heights = center.compute_distance(predicted_center) / body_length
            is_nested = track.is_active and _is_nested(box, predicted_box)
            if distance_heights < gate_heights or is_nested:
                log_height_ratio = abs(log(box.height / predicted_height))
                if log_height_ratio < PARAMETERS.max_log_height_ratio or is_nested:
                    geometry_cost = distance_heights / gate_heights + PARAMETERS.size_weight * log_height_ratio
                    yield _CandidatePair(track_index, detection_index, distance_heights, geometry_cost, is_nested)


def _is_nested(box: Box, other_box: Box) -> bool:
    intersection = box.intersection_area(other_box)
    return intersection > 0 and intersection > PARAMETERS.nested_coverage * min(box.area, other_box.area)


def _compute_gate_heights(track: Track, time_s: float) -> float:
    """Return the maximum distance between the predicted box of `track` and its detection."""
    if track.detections.hit_count == 1:
        growth_heights_per_s = PARAMETERS.initial_gate_growth_heights_per_s
    else:
        growth_heights_per_s = PARAMETERS.gate_growth_heights_per_s
    elapsed_s = time_s - track.detections.last_seen_time_s
    return min(PARAMETERS.base_gate_heights + elapsed_s * growth_heights_per_s, PARAMETERS.max_gate_heights)


def _is_feasible(track: Track, pair: _CandidatePair, confidence: float, appearance_distance: float) -> bool:
    is_confident = confidence > PARAMETERS.min_confidence
    if track.is_active:
        return is_confident or pair.distance_heights < PARAMETERS.low_confidence_gate_heights
    max_appearance_distance = appearance.PARAMETERS.same_person_max_distance
    if track.is_stationary and pair.distance_heights < PARAMETERS.stationary_gate_heights:
        max_appearance_distance += PARAMETERS.stationary_appearance_margin
    return is_confident and appearance_distance < max_appearance_distance


def _compute_cost(track: Track, pair: _CandidatePair, confidence: float, appearance_distance: float) -> float:
    cost = pair.geometry_cost + PARAMETERS.appearance_weight * appearance_distance
    if not track.is_active:
        cost += PARAMETERS.lost_cost
    if track.id is None:
        cost += PARAMETERS.unconfirmed_cost
    cost -= PARAMETERS.confidence_weight * confidence
    if pair.is_nested:
        return min(cost, PARAMETERS.unmatched_cost - PARAMETERS.nested_confidence_weight * confidence)
    return cost
