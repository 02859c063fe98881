"""Measures sensor noise and rain, and filters the tracks that they cause."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from monitor.video.frame import Frame
from monitor.video.frame_difference import compute_change_mask, compute_integer_median, is_spread_over_frame
from monitor.vision.tracking.track import Track

NOISE_FRAME_COUNT = 3
"""The number of consecutive analyzed frames that `estimate_noise_level` requires."""


@dataclass(frozen=True, slots=True)
class NoiseParameters:
    """Parameters of `estimate_noise_level` and `filter_moving_tracks`.

    Attributes:
        sensor_noise_gray_levels: The median difference between two frames that gives a noise level of 1.
        sample_stride_px: Spacing of the downscaled pixels from which that median is computed.
        raindrop_contrast: A raindrop differs from the previous and the next frame by more gray levels than this.
        unchanged_contrast: At a raindrop, those two frames differ from each other by at most this.
        raindrop_fraction: The fraction of the image covered by raindrops that gives a noise level of 1.
        min_transient_fraction: In rain, more than this fraction of the changed pixels last for only one frame.
        min_track_age_s: In noise, younger tracks are filtered.
        min_travel_heights: In noise, tracks closer than this to their start position are filtered. In body lengths.
    """

    sensor_noise_gray_levels: int = 7
    sample_stride_px: int = 8
    raindrop_contrast: int = 20
    unchanged_contrast: int = 10
    raindrop_fraction: float = 0.002
    min_transient_fraction: float = 0.25
    min_track_age_s: float = 1.0
    min_travel_heights: float = 0.5


PARAMETERS = NoiseParameters()


def estimate_noise_level(frames: Sequence[Frame]) -> float:
    """Return the level of sensor noise or rain. From a level of 1, it would be detected as motion.

    Args:
        frames: The last `NOISE_FRAME_COUNT` analyzed frames. With fewer, or with different sizes, the level is 0.
    """
    if len(frames) < NOISE_FRAME_COUNT or len({frame.size for frame in frames}) > 1:
        return 0.0
    first_frame, middle_frame, last_frame = frames
    return max(
        _estimate_sensor_noise_level(middle_frame, last_frame),
        _estimate_rain_level(first_frame, middle_frame, last_frame),
    )


def filter_moving_tracks(tracks: list[Track], time_s: float) -> list[Track]:
    """Return the tracks that have persisted and changed position, which tracks caused by noise do not."""
    return [
        track
        for track in tracks
        if time_s - track.start_time_s >= PARAMETERS.min_track_age_s
        and track.start_position.compute_distance(track.last_seen_position)
        >= PARAMETERS.min_travel_heights * track.body_length
    ]


def _estimate_sensor_noise_level(previous_frame: Frame, frame: Frame) -> float:
    stride = PARAMETERS.sample_stride_px
    previous_luma = previous_frame.downscaled_planes[0][::stride, ::stride]
    luma = frame.downscaled_planes[0][::stride, ::stride]
    return compute_integer_median(cv2.absdiff(previous_luma, luma)) / PARAMETERS.sensor_noise_gray_levels


def _estimate_rain_level(first_frame: Frame, middle_frame: Frame, last_frame: Frame) -> float:
    """Raindrops last for one frame and occur everywhere. People take longer to pass and stay on the ground."""
    appeared_mask = compute_change_mask(first_frame, middle_frame, PARAMETERS.raindrop_contrast)
    appeared_count = cv2.countNonZero(appeared_mask)
    unit_level_count = PARAMETERS.raindrop_fraction * appeared_mask.size
    if appeared_count < unit_level_count:
        return 0.0
    disappeared_mask = compute_change_mask(middle_frame, last_frame, PARAMETERS.raindrop_contrast)
    persistent_mask = compute_change_mask(first_frame, last_frame, PARAMETERS.unchanged_contrast)
    transient_mask = cv2.subtract(appeared_mask & disappeared_mask, persistent_mask)
    transient_count = cv2.countNonZero(transient_mask)
    if transient_count > PARAMETERS.min_transient_fraction * appeared_count and is_spread_over_frame(transient_mask):
        return transient_count / unit_level_count
    return 0.0
