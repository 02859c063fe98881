"""Combines the image quality checks into one `ImageStatus` for each analyzed frame."""

from collections import deque
from dataclasses import dataclass
from math import hypot, inf
from typing import NamedTuple

import cv2
import numpy as np

from detectors.boxes import Box
from monitor.measurements.image_status import ImageStatus
from monitor.measurements.view import View
from monitor.video.frame import Frame
from monitor.video.frame_difference import compute_change_mask, compute_integer_median, is_spread_over_frame
from monitor.vision.quality.freeze_detector import FreezeDetector
from monitor.vision.quality.noise import NOISE_FRAME_COUNT, estimate_noise_level
from monitor.vision.quality.view_change import ViewChangeDetector, compute_view


@dataclass(frozen=True, slots=True)
class ImageQualityParameters:
    """Parameters of `ImageQualityMonitor`. A view check compares the whole view with the reference and measures noise.

    Attributes:
        change_contrast: A pixel has changed if it differs from the previous frame by more gray levels than this.
        active_check_interval_s: Time between view checks in an active scene.
        crowd_check_interval_s: The same with at least `crowd_size` people, who always cause changes.
        static_check_interval_s: Time between view checks in a nearly static scene.
        crowd_size: See `crowd_check_interval_s`.
        active_change_fraction: A scene is active when its changed fractions since the last check sum to more than this.
        immediate_change_fraction: A frame with a larger changed fraction is checked immediately, unless people
            explain the change.
        unexplained_change_fraction: People do not explain it if more than this fraction changed away from them.
        person_margin_lengths: Horizontal margin around a person for that test, relative to the longer side of the box.
        jump_min_fraction: A global jump changes more than this fraction of the image.
        jump_min_ratio: It also changes more than this multiple of each of the recent changed fractions.
        jump_history_length: Number of those recent fractions.
        tone_sample_stride_px: Spacing of the downscaled pixels from which brightness and saturation are computed.
        immediate_brightness_step: A larger change of the mean gray level between two frames is checked immediately.
        infrared_saturation_ratio: Infrared has switched if the saturation of one of two consecutive frames exceeds
            this multiple of the other, plus `infrared_saturation_offset`.
        infrared_saturation_offset: In chroma levels.
        lighting_step: A median change of this many gray levels between two view checks is a lighting change.
        lighting_duration_s: Duration of the status `LIGHTING` after a lighting change.
        noisy_check_count: The status `NOISY` begins after this many consecutive checks with a noise level of 1 or more.
        noise_release_level: It continues while the noise level exceeds this.
        noise_release_delay_s: It ends this long after the last such check.
    """

    change_contrast: int = 32
    active_check_interval_s: float = 0.5
    crowd_check_interval_s: float = 1.0
    static_check_interval_s: float = 2.0
    crowd_size: int = 8
    active_change_fraction: float = 0.01
    immediate_change_fraction: float = 0.04
    unexplained_change_fraction: float = 0.01
    person_margin_lengths: float = 0.2
    jump_min_fraction: float = 0.04
    jump_min_ratio: float = 4.0
    jump_history_length: int = 4
    tone_sample_stride_px: int = 12
    immediate_brightness_step: float = 6.0
    infrared_saturation_ratio: float = 3.0
    infrared_saturation_offset: float = 1.0
    lighting_step: int = 12
    lighting_duration_s: float = 1.5
    noisy_check_count: int = 3
    noise_release_level: float = 0.7
    noise_release_delay_s: float = 3.0


PARAMETERS = ImageQualityParameters()

_NEUTRAL_CHROMA = 128


class _Tone(NamedTuple):
    """The mean gray level of a frame, and its saturation in chroma levels."""

    brightness: float
    saturation: float


class ImageQualityMonitor:
    """Determines whether the frames of one source are usable. It updates `view_change_detector` at each view check.

    Attributes:
        has_global_jump: Whether the whole of the last frame changed at once, as at a cut or a small camera movement.
    """

    def __init__(self, view_change_detector: ViewChangeDetector) -> None:
        self.has_global_jump = False
        self._view_change_detector = view_change_detector
        self._freeze_detector = FreezeDetector()
        self._recent_frames: deque[Frame] = deque(maxlen=NOISE_FRAME_COUNT)
        self._recent_change_fractions = deque([1.0], maxlen=PARAMETERS.jump_history_length)
        self._previous_tone = _Tone(0.0, 0.0)
        self._view_status = ImageStatus.OK
        self._last_checked_view: View | None = None
        self._change_since_check = 0.0  # The sum of the changed fractions.
        self._noisy_check_count = 0
        self._last_check_time_s = -inf
        self._last_lighting_change_time_s = -inf
        self._last_noise_time_s = -inf

    def record_keyframe(self, frame: Frame) -> None:
        """Process a keyframe. Call this for every keyframe, including those that are not analyzed."""
        self._freeze_detector.record_keyframe(frame)

    def update_status(self, previous_frame: Frame, frame: Frame, person_boxes: list[Box]) -> ImageStatus:
        """Process an analyzed frame, and return its status.

        Args:
            previous_frame: The `frame` of the previous call, or `frame` itself in the first call.
            frame: The current frame.
            person_boxes: The boxes of the confirmed tracks in `previous_frame`, in pixels.
        """
        is_starting = len(self._recent_frames) < NOISE_FRAME_COUNT
        self._recent_frames.append(frame)
        change_mask = compute_change_mask(previous_frame, frame, PARAMETERS.change_contrast)
        changed_pixel_count = cv2.countNonZero(change_mask)
        self._freeze_detector.record_frame(previous_frame, frame, changed_pixel_count, has_people=bool(person_boxes))
        change_fraction = changed_pixel_count / change_mask.size
        self._record_change(change_mask, change_fraction)

        tone = _compute_tone(frame)
        is_infrared_switch = not is_starting and _is_infrared_switch(self._previous_tone, tone)
        brightness_step = abs(tone.brightness - self._previous_tone.brightness)
        self._previous_tone = tone

        if (
            is_starting
            or is_infrared_switch
            or brightness_step > PARAMETERS.immediate_brightness_step
            or 0 < self._noisy_check_count < PARAMETERS.noisy_check_count
            or frame.time_s - self._last_check_time_s >= self._get_check_interval_s(len(person_boxes))
            or self._is_unexplained_change(change_mask, change_fraction, person_boxes, frame)
        ):
            self._check_view(frame, is_infrared_switch=is_infrared_switch)
        return self._get_status(frame.time_s)

    def _get_status(self, time_s: float) -> ImageStatus:
        if self._view_status is not ImageStatus.OK:
            return self._view_status
        if self._freeze_detector.is_frozen:
            return ImageStatus.FROZEN
        if time_s - self._last_lighting_change_time_s < PARAMETERS.lighting_duration_s:
            return ImageStatus.LIGHTING
        return ImageStatus.NOISY if self._is_noisy(time_s) else ImageStatus.OK

    def _is_noisy(self, time_s: float) -> bool:
        return time_s - self._last_noise_time_s < PARAMETERS.noise_release_delay_s

    def _record_change(self, change_mask: np.ndarray, change_fraction: float) -> None:
        relative_threshold = PARAMETERS.jump_min_ratio * max(self._recent_change_fractions)
        is_large_change = change_fraction > max(PARAMETERS.jump_min_fraction, relative_threshold)
        self.has_global_jump = is_large_change and is_spread_over_frame(change_mask)
        self._recent_change_fractions.append(change_fraction)
        self._change_since_check += change_fraction

    def _get_check_interval_s(self, person_count: int) -> float:
        if self._change_since_check <= PARAMETERS.active_change_fraction and self._view_status is ImageStatus.OK:
            return PARAMETERS.static_check_interval_s
        if person_count >= PARAMETERS.crowd_size:
            return PARAMETERS.crowd_check_interval_s
        return PARAMETERS.active_check_interval_s

    def _is_unexplained_change(
        self, change_mask: np.ndarray, change_fraction: float, person_boxes: list[Box], frame: Frame
    ) -> bool:
        if change_fraction <= PARAMETERS.immediate_change_fraction:
            return False
        if self.has_global_jump:
            return True
        unexplained_fraction = _compute_fraction_outside(change_mask, person_boxes, frame.size[0])
        return unexplained_fraction > PARAMETERS.unexplained_change_fraction

    def _check_view(self, frame: Frame, *, is_infrared_switch: bool) -> None:
        view = compute_view(frame)
        time_s = frame.time_s
        if is_infrared_switch or self._has_lighting_changed(view):
            self._last_lighting_change_time_s = time_s
        if is_infrared_switch and self._view_status is ImageStatus.OK:
            self._view_change_detector.record_infrared_switch(view, time_s)
        self._view_status = self._view_change_detector.update_status(view, time_s)
        self._check_noise(time_s)
        self._last_checked_view = view
        self._last_check_time_s = time_s
        self._change_since_check = 0.0

    def _has_lighting_changed(self, view: View) -> bool:
        if self._last_checked_view is None:
            return False
        difference = view.thumbnail.astype(np.int16) - self._last_checked_view.thumbnail
        return abs(compute_integer_median(difference)) >= PARAMETERS.lighting_step

    def _check_noise(self, time_s: float) -> None:
        # A pan also changes every pixel, so noise is measured only in the reference view.
        noise_level = estimate_noise_level(self._recent_frames) if self._view_status is ImageStatus.OK else 0.0
        self._noisy_check_count = self._noisy_check_count + 1 if noise_level >= 1 else 0
        is_still_noisy = noise_level > PARAMETERS.noise_release_level and self._is_noisy(time_s)
        if self._noisy_check_count >= PARAMETERS.noisy_check_count or is_still_noisy:
            self._last_noise_time_s = time_s


def _compute_fraction_outside(mask: np.ndarray, person_boxes: list[Box], image_width: int) -> float:
    """Return the fraction of the image that is set in the downscaled `mask` and is not near `person_boxes`."""
    remaining_mask = mask.copy()
    scale = mask.shape[1] / image_width
    for box in person_boxes:
        expanded_box = box.expand_by(PARAMETERS.person_margin_lengths * box.longer_side, 0)
        left, top, right, bottom = (max(round(edge * scale), 0) for edge in expanded_box)
        remaining_mask[top:bottom, left:right] = 0
    return cv2.countNonZero(remaining_mask) / remaining_mask.size


def _compute_tone(frame: Frame) -> _Tone:
    stride = PARAMETERS.tone_sample_stride_px
    luma, u, v = (plane[::stride, ::stride] for plane in frame.downscaled_planes)
    means, deviations = cv2.meanStdDev(cv2.merge([u, v]))
    u_mean, v_mean = means.ravel().tolist()
    u_deviation, v_deviation = deviations.ravel().tolist()
    saturation = hypot(u_mean - _NEUTRAL_CHROMA, v_mean - _NEUTRAL_CHROMA, u_deviation, v_deviation) / 2
    return _Tone(cv2.mean(luma)[0], saturation)


def _is_infrared_switch(previous_tone: _Tone, tone: _Tone) -> bool:
    lower, higher = sorted((previous_tone.saturation, tone.saturation))
    return higher > PARAMETERS.infrared_saturation_ratio * lower + PARAMETERS.infrared_saturation_offset
