"""Selects the frames to analyze, and detects a static scene and a low frame rate."""

from collections import deque
from dataclasses import dataclass
from math import inf

from monitor.video.frame import Frame
from monitor.video.frame_difference import MIN_CHANGED_PIXELS, count_changed_pixels


@dataclass(frozen=True, slots=True)
class FrameSamplerParameters:
    """Parameters of `FrameSampler`. Pixels are those of `Frame.thumbnail_luma`.

    Attributes:
        period_s: Target time between two sampled frames. It gives 7 frames per second.
        max_gap_s: Maximum time between two sampled frames when only the mean is limited to `period_s`.
        low_rate_fps: A source with fewer distinct frames per second has a low frame rate.
        rate_history_length: Number of recent gaps, of which a majority determines a low frame rate.
        duplicate_timeout_s: Maximum wait for a distinct frame from a source that repeats frames to pad its rate.
        duplicate_max_change_ratio: A duplicate has fewer changed pixels than this fraction of the previous change.
        duplicate_max_changed_pixels: A duplicate also has fewer changed pixels than this.
        static_timeout_s: Time without motion after which the scene is static.
    """

    period_s: float = 1 / 7.02
    max_gap_s: float = 0.17
    low_rate_fps: float = 4.5
    rate_history_length: int = 8
    duplicate_timeout_s: float = 0.55
    duplicate_max_change_ratio: float = 0.03
    duplicate_max_changed_pixels: int = 8
    static_timeout_s: float = 2.0


PARAMETERS = FrameSamplerParameters()


class FrameSampler:
    """Samples the fewest frames that keep every gap within `period_s`, and skips duplicate frames.

    Attributes:
        last_frame: The last sampled frame, or None before the first.
    """

    def __init__(self) -> None:
        self.last_frame: Frame | None = None
        self._last_input_time_s = -inf
        self._last_motion_time_s = -inf
        self._gap_credit_s = 0.0  # How much shorter than allowed the last gap was.
        self._changed_pixel_count = 0  # Between the last two sampled frames.
        self._has_skipped_duplicate = False
        self._is_long_gap = deque([False] * PARAMETERS.rate_history_length, maxlen=PARAMETERS.rate_history_length)

    @property
    def has_low_frame_rate(self) -> bool:
        """Whether the source has recently had too few distinct frames."""
        return sum(self._is_long_gap) > len(self._is_long_gap) / 2

    @property
    def is_scene_static(self) -> bool:
        """Whether there has been no motion for `static_timeout_s`. A single change, as of a clock, is not motion."""
        if self.last_frame is None:
            return False
        return self.last_frame.time_s - self._last_motion_time_s >= PARAMETERS.static_timeout_s

    @property
    def is_last_frame_unchanged(self) -> bool:
        """Whether the last two sampled frames are nearly identical."""
        return self._changed_pixel_count < MIN_CHANGED_PIXELS

    def sample_frame(self, frame: Frame, *, is_busy: bool) -> bool:
        """Process the next frame of the source, and return whether it is sampled.

        Args:
            frame: The next frame.
            is_busy: If True, only the mean gap is limited to `period_s`. A source with 25 frames per second then gives
                7 samples per second instead of 8.3.
        """
        last_frame = self.last_frame
        predicted_next_time_s = 2 * frame.time_s - self._last_input_time_s
        self._last_input_time_s = frame.time_s
        if last_frame is None or frame.time_s <= last_frame.time_s:
            self.last_frame = frame
            self._last_motion_time_s = -inf
            return True
        allowed_gap_s = PARAMETERS.period_s + (self._gap_credit_s if is_busy else 0.0)
        if predicted_next_time_s - last_frame.time_s <= allowed_gap_s:
            return False
        gap_s = frame.time_s - last_frame.time_s
        changed_pixel_count = count_changed_pixels(last_frame, frame)
        if self._is_duplicate(changed_pixel_count) and gap_s < PARAMETERS.duplicate_timeout_s:
            self._has_skipped_duplicate = True
            return False
        if min(changed_pixel_count, self._changed_pixel_count) >= MIN_CHANGED_PIXELS:
            self._last_motion_time_s = frame.time_s
        source_period_s = gap_s if self._has_skipped_duplicate else gap_s / max(1, frame.index - last_frame.index)
        self._is_long_gap.append(source_period_s > 1 / PARAMETERS.low_rate_fps)
        self._gap_credit_s = min(max(allowed_gap_s - gap_s, 0), PARAMETERS.max_gap_s - PARAMETERS.period_s)
        self.last_frame = frame
        self._changed_pixel_count = changed_pixel_count
        self._has_skipped_duplicate = False
        return True

    def _is_duplicate(self, changed_pixel_count: int) -> bool:
        relative_limit = PARAMETERS.duplicate_max_change_ratio * self._changed_pixel_count
        # Adding 1 prevents the frames of a static scene from counting as duplicates.
        return changed_pixel_count + 1 <= min(relative_limit, PARAMETERS.duplicate_max_changed_pixels)
