"""The policy for decoding only keyframes while a scene is static.

The sizes of the inter-frame packets show whether anything moves. A GOP (group of pictures) is a keyframe and the
packets up to the next keyframe.
"""

from collections import deque
from dataclasses import dataclass
from statistics import median_low

import cv2
import numpy as np

from monitor.video.frame_difference import MIN_CHANGED_PIXELS
from monitor.video.stream_properties import VideoPacket


@dataclass(frozen=True)
class IdleDecodeParameters:
    """Thresholds for skipping packets.

    Attributes:
        max_deferred_s: The maximum duration of undecoded packets. Decoding more at once would delay a live camera.
        max_deferred_bytes: Their maximum total size.
        baseline_gop_count: The baseline is the median of the largest packet in each of this many idle GOPs.
        size_limit_factor: A packet larger than this multiple of the baseline, plus `size_limit_margin_bytes`, indicates
            motion.
        size_limit_margin_bytes: See `size_limit_factor`.
        max_noise_fraction: If the baseline is a larger fraction of the keyframe size, a person would not be detectable
            from packet sizes.
        ignored_change_reset_gops: The mask of ignored changes is cleared at this interval.
        max_ignored_fraction: That mask must cover less than this fraction of the frame.
    """

    max_deferred_s: float = 5.0
    max_deferred_bytes: int = 16 << 20
    baseline_gop_count: int = 5
    size_limit_factor: float = 1.2
    size_limit_margin_bytes: int = 40
    max_noise_fraction: float = 0.12
    ignored_change_reset_gops: int = 300
    max_ignored_fraction: float = 0.02


_PARAMETERS = IdleDecodeParameters()
_DILATION_KERNEL = np.ones((3, 3), np.uint8)


class IdleDecodePolicy:
    """Learns the packet sizes and the keyframe differences of a static scene."""

    def __init__(self) -> None:
        self._idle_peak_sizes: deque[int] = deque(maxlen=_PARAMETERS.baseline_gop_count)
        self._size_limit_bytes = 0.0
        self._gop_count = 0
        # Pixels that change without a person, such as a clock overlay or a blinking lamp.
        self._ignored_change_mask: np.ndarray | None = None
        # The state of the current GOP. Its candidate mask is adopted if the analyzer is idle throughout.
        self._candidate_change_mask: np.ndarray | None = None
        self._is_gop_idle = False
        self._keyframe_size_bytes = 0
        self._peak_size_bytes = 0
        self._total_size_bytes = 0
        self._packet_count = 0

    def record_packet(self, packet: VideoPacket, is_idle: bool) -> None:
        """Record each packet before it is decoded. `is_idle` is whether the analyzer currently sees no activity."""
        self._is_gop_idle &= is_idle
        if packet.is_keyframe:
            self._finish_gop()
            self._start_gop(packet.size, is_idle)
        else:
            self._peak_size_bytes = max(self._peak_size_bytes, packet.size)
            self._total_size_bytes += packet.size
            self._packet_count += 1

    def can_skip_packets(self, frame_period_s: float) -> bool:
        """Return whether decoding of the packets since the last keyframe can be deferred."""
        parameters = _PARAMETERS
        max_size_limit_bytes = parameters.size_limit_factor * parameters.max_noise_fraction * self._keyframe_size_bytes
        return (
            self._is_gop_idle
            and 0 < self._size_limit_bytes <= max_size_limit_bytes
            and self._peak_size_bytes <= self._size_limit_bytes
            and self._packet_count * frame_period_s <= parameters.max_deferred_s
            and self._total_size_bytes <= parameters.max_deferred_bytes
        )

    def is_significant_change(self, change_mask: np.ndarray) -> bool:
        """Return whether the 0/1 `change_mask` between two keyframes could be a person.

        This detects people who are too small or too faint to affect the packet sizes.
        """
        unexplained_mask = cv2.subtract(change_mask, self._get_ignored_mask(change_mask))
        return cv2.countNonZero(unexplained_mask) >= MIN_CHANGED_PIXELS

    def record_change(self, change_mask: np.ndarray) -> None:
        """Record a significant change. Its pixels are ignored in future if the analyzer finds no activity."""
        candidate_mask = cv2.dilate(change_mask, _DILATION_KERNEL) | self._get_ignored_mask(change_mask)
        is_small = candidate_mask.mean() < _PARAMETERS.max_ignored_fraction
        self._candidate_change_mask = candidate_mask if is_small else None

    def _get_ignored_mask(self, change_mask: np.ndarray) -> np.ndarray:
        if self._ignored_change_mask is not None and self._ignored_change_mask.shape == change_mask.shape:
            return self._ignored_change_mask
        return np.zeros_like(change_mask)

    def _finish_gop(self) -> None:
        parameters = _PARAMETERS
        if self._is_gop_idle and self._peak_size_bytes:
            self._idle_peak_sizes.append(self._peak_size_bytes)
            baseline_bytes = median_low(self._idle_peak_sizes)
            self._size_limit_bytes = parameters.size_limit_factor * baseline_bytes + parameters.size_limit_margin_bytes
            if self._candidate_change_mask is not None:
                self._ignored_change_mask = self._candidate_change_mask
        self._gop_count += 1
        if self._gop_count % parameters.ignored_change_reset_gops == 0:
            self._ignored_change_mask = None

    def _start_gop(self, keyframe_size_bytes: int, is_idle: bool) -> None:
        self._candidate_change_mask = None
        self._is_gop_idle = is_idle
        self._keyframe_size_bytes = keyframe_size_bytes
        self._peak_size_bytes = 0
        self._total_size_bytes = 0
        self._packet_count = 0
