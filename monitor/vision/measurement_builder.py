"""Converts tracks to measurement rows and motion descriptors."""

from math import nan

import numpy as np

from monitor.measurements.codebook import Codebook
from monitor.measurements.descriptors import DESCRIPTOR_FRAME_COUNT, DESCRIPTOR_SIZE
from monitor.measurements.schema import ABSENT_WORD, MEASUREMENT_DTYPE
from monitor.video.frame import Frame
from monitor.vision.motion_descriptor import CHANNEL_COUNT, ZERO_FLOW
from monitor.vision.tracking.track import Track

MIN_VELOCITY_DURATION_S = 0.15
"""A velocity that has been measured for a shorter time is reported as NaN."""


def build_measurements(frame: Frame, tracks: list[Track], codebook: Codebook | None) -> tuple[np.ndarray, np.ndarray]:
    """Build a measurement and a descriptor for each track.

    Args:
        frame: The frame to which the tracks were last advanced.
        tracks: Confirmed tracks.
        codebook: Quantizes the descriptors. If None, every `limb_word` is `ABSENT_WORD`.

    Returns:
        Rows of `MEASUREMENT_DTYPE` with shape (track_count,), and float16 descriptors with shape
        (track_count, DESCRIPTOR_SIZE).
    """
    if not tracks:
        return np.zeros(0, MEASUREMENT_DTYPE), np.zeros((0, DESCRIPTOR_SIZE), np.float16)
    flows = [flow for track in tracks for flow in _get_padded_flows(track)]
    descriptors = np.concatenate(flows).reshape(len(tracks), -1)
    float_descriptors = descriptors.astype(np.float32)
    limb_words = codebook.quantize_descriptors(float_descriptors).tolist() if codebook else [ABSENT_WORD] * len(tracks)
    limb_speeds = (float_descriptors.sum(axis=1) * (CHANNEL_COUNT / DESCRIPTOR_SIZE)).tolist()
    rows = [
        _build_row(frame, track, limb_word, limb_speed)
        for track, limb_word, limb_speed in zip(tracks, limb_words, limb_speeds, strict=True)
    ]
    return np.array(rows, MEASUREMENT_DTYPE), descriptors


def _get_padded_flows(track: Track) -> list[np.ndarray]:
    """Return `DESCRIPTOR_FRAME_COUNT` limb flows, newest first. A track that has fewer repeats its oldest."""
    flows = list(track.limb_flows) or [ZERO_FLOW]
    return flows + flows[-1:] * (DESCRIPTOR_FRAME_COUNT - len(flows))


def _build_row(frame: Frame, track: Track, limb_word: int, limb_speed: float) -> tuple[object, ...]:
    """Return the fields of `MEASUREMENT_DTYPE`, in order."""
    width, height = frame.size
    left, top, right, bottom = track.box.clip_to(frame.size)
    motion = track.motion
    has_flow = bool(track.limb_flows)
    has_velocity = has_flow and motion.measured_duration_s >= MIN_VELOCITY_DURATION_S and not track.is_ambiguous
    return (
        frame.time_s,
        frame.index,
        track.id,
        (left / width, top / height, right / width, bottom / height),
        (track.standing_width / width, track.standing_height / height),
        (motion.velocity.x / height, motion.velocity.y / height) if has_velocity else (nan, nan),
        limb_word if has_flow else ABSENT_WORD,
        limb_speed if has_flow else nan,
        track.detections.confidence,
    )
