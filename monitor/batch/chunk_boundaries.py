"""Decide whether a file continues the previous one, and when a chunk has overlapped the next one for long enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import cv2
import numpy as np

from detectors.boxes import compute_centers, compute_sizes
from monitor.video.frame import Frame
from monitor.vision.frame_analyzer import Observation


@dataclass(frozen=True)
class ContinuityParameters:
    """Parameters of the test for whether one file continues another. Sizes refer to the frames' thumbnails.

    Attributes:
        reference_frame_count: Number of frames at the end of the previous file that give the usual difference.
        max_difference_ratio: Largest difference across the files, as a multiple of a difference within the reference.
        changed_tolerance: Fraction of the pixels that may change in any case.
        residual_tolerance: Fraction of the pixels that may change after motion compensation in any case.
        min_contrast: Grey levels by which a pixel must change. A keyframe alters a static scene by less.
        blur_kernel_px: Side of the Gaussian kernel that is applied before the comparison.
        max_clock_gap_s: Largest difference between the recorded end of one file and the start of the next.
        flow_pyramid_scale: Farneback optical flow: scale between pyramid levels.
        flow_level_count: Farneback optical flow: number of pyramid levels.
        flow_window_px: Farneback optical flow: side of the averaging window.
        flow_iteration_count: Farneback optical flow: iterations for each level.
        flow_polynomial_px: Farneback optical flow: side of the neighbourhood of the polynomial expansion.
        flow_polynomial_sigma_px: Farneback optical flow: standard deviation of that neighbourhood's weights.
    """

    reference_frame_count: int = 6
    max_difference_ratio: float = 2.2
    changed_tolerance: float = 0.001
    residual_tolerance: float = 0.002
    min_contrast: int = 18
    blur_kernel_px: int = 5
    max_clock_gap_s: float = 3.0
    flow_pyramid_scale: float = 0.5
    flow_level_count: int = 3
    flow_window_px: int = 9
    flow_iteration_count: int = 2
    flow_polynomial_px: int = 5
    flow_polynomial_sigma_px: float = 1.1


@dataclass(frozen=True)
class OverlapParameters:
    """Parameters of `OverlapCondition`.

    Attributes:
        warm_up_s: Time for which a new frame analyzer must see good frames before its tracks are complete.
        initial_period_s: Tracks seen within this time of the boundary may be unknown to the new analyzer.
        min_travel_heights: Distance, in box heights, after which the new analyzer has certainly found such a track.
        absence_timeout_s: Time after which such a track is considered gone.
    """

    warm_up_s: float = 8.0
    initial_period_s: float = 8.0 / 3
    min_travel_heights: float = 0.7
    absence_timeout_s: float = 3.0


DEFAULT_CONTINUITY_PARAMETERS = ContinuityParameters()
DEFAULT_OVERLAP_PARAMETERS = OverlapParameters()


def is_clock_continuous(
    previous_interval: tuple[datetime, datetime] | None,
    creation_time: datetime | None,
    parameters: ContinuityParameters = DEFAULT_CONTINUITY_PARAMETERS,
) -> bool:
    """Return False if the recorded wall-clock times show a gap between two files.

    Args:
        previous_interval: Start and end of the previous file, if it records them.
        creation_time: Start of the next file, if it records one.
        parameters: The tolerance.
    """
    if previous_interval is None or creation_time is None:
        return True
    previous_start, previous_end = previous_interval
    if creation_time == previous_start:
        return True  # Files that were split from one file all carry its creation time.
    return abs((creation_time - previous_end).total_seconds()) <= parameters.max_clock_gap_s


def is_continuous(
    reference_frames: Sequence[Frame],
    first_frame: Frame,
    parameters: ContinuityParameters = DEFAULT_CONTINUITY_PARAMETERS,
) -> bool:
    """Return whether `first_frame` differs from the last of `reference_frames` about as little as they do in turn."""
    if not reference_frames or any(frame.source_size != first_frame.source_size for frame in reference_frames):
        return False
    kernel_size = (parameters.blur_kernel_px, parameters.blur_kernel_px)
    reference_images = [cv2.GaussianBlur(frame.thumbnail_luma, kernel_size, 0) for frame in reference_frames]
    first_image = cv2.GaussianBlur(first_frame.thumbnail_luma, kernel_size, 0)
    for count_pixels, tolerance in (
        (_count_changed_pixels, parameters.changed_tolerance),
        (_count_residual_pixels, parameters.residual_tolerance),
    ):
        excess_count = count_pixels(reference_images[-1], first_image, parameters) - tolerance * first_image.size
        if excess_count <= 0:
            continue
        reference_counts = (count_pixels(before, after, parameters) for before, after in pairwise(reference_images))
        if not any(excess_count <= parameters.max_difference_ratio * count for count in reference_counts):
            return False
    return True


def _count_changed_pixels(before: np.ndarray, after: np.ndarray, parameters: ContinuityParameters) -> int:
    return int(np.count_nonzero(cv2.absdiff(before, after) > parameters.min_contrast))


def _count_residual_pixels(before: np.ndarray, after: np.ndarray, parameters: ContinuityParameters) -> int:
    """Count the pixels that still differ after `before` is warped onto `after` by dense optical flow."""
    flow = cv2.calcOpticalFlowFarneback(
        after,
        before,
        np.zeros((*after.shape, 2), np.float32),
        pyr_scale=parameters.flow_pyramid_scale,
        levels=parameters.flow_level_count,
        winsize=parameters.flow_window_px,
        iterations=parameters.flow_iteration_count,
        poly_n=parameters.flow_polynomial_px,
        poly_sigma=parameters.flow_polynomial_sigma_px,
        flags=0,
    )
    y, x = np.indices(after.shape, np.float32)
    warped = cv2.remap(before, x + flow[..., 0], y + flow[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return _count_changed_pixels(warped, after, parameters)


class OverlapCondition:
    """Decides how far a chunk reads past the start of the next chunk.

    The overlap must last until the next chunk's analyzer has the same tracks. That takes a warm-up period, and longer
    while a person is stationary, because a new analyzer finds only people who move.

    Args:
        boundary_time_s: Time at which the next chunk starts.
        parameters: The durations and the distance.
    """

    def __init__(self, boundary_time_s: float, parameters: OverlapParameters = DEFAULT_OVERLAP_PARAMETERS) -> None:
        self._parameters = parameters
        self._boundary_time_s = boundary_time_s
        self._warm_up_start_s = boundary_time_s
        self._initial_centers: dict[int, np.ndarray] = {}  # by ID of a track that has not travelled yet
        self._last_seen_times_s: dict[int, float] = {}  # of the same tracks

    def observe_frame(self, time_s: float, observation: Observation) -> None:
        """Update the state with an analysed frame after the boundary."""
        if not observation.image_status.allows_tracking:
            self._warm_up_start_s = time_s
        is_initial_period = time_s - self._boundary_time_s < self._parameters.initial_period_s
        for track_id, box in zip(observation.rows["track"].tolist(), observation.rows["box"], strict=True):
            if is_initial_period:
                self._initial_centers[track_id] = compute_centers(box)
            if track_id not in self._initial_centers:
                continue
            distance = np.hypot(*(compute_centers(box) - self._initial_centers[track_id]))
            if distance > self._parameters.min_travel_heights * compute_sizes(box)[1]:
                del self._initial_centers[track_id]
                self._last_seen_times_s.pop(track_id, None)
            else:
                self._last_seen_times_s[track_id] = time_s

    def is_satisfied(self, time_s: float) -> bool:
        """Return whether the next chunk can take over at `time_s`."""
        last_stationary_time_s = max(self._last_seen_times_s.values(), default=-math.inf)
        if time_s - last_stationary_time_s < self._parameters.absence_timeout_s:
            return False
        return time_s - self._warm_up_start_s >= self._parameters.warm_up_s
