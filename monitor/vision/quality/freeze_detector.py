"""Distinguishes frozen video from a static scene.

Between keyframes an encoder repeats a static scene exactly, so identical frames are no evidence. Two other signals are
used. Each keyframe of a live camera contains new sensor noise, and people do not stop completely within one frame.
"""

from dataclasses import dataclass

from monitor.video.frame import Frame
from monitor.video.frame_difference import MIN_CHANGED_PIXELS, count_changed_pixels


@dataclass(frozen=True, slots=True)
class FreezeDetectorParameters:
    """Parameters of `FreezeDetector`. Pixels are those of `Frame.thumbnail_luma`.

    Attributes:
        identical_keyframes_timeout_s: The video is frozen when keyframes have been identical for this long.
        keyframe_contrast: Keyframes are identical if no pixel differs by more gray levels than this.
        abrupt_stop_timeout_s: The video is frozen this long after an abrupt stop, if people are tracked.
        abrupt_stop_min_changed_pixels: A stop is abrupt if the last frame with motion changed this many pixels.
        residual_motion_contrast: A change of more gray levels than this after a stop shows that the video is live.
    """

    identical_keyframes_timeout_s: float = 20.0
    keyframe_contrast: int = 1
    abrupt_stop_timeout_s: float = 3.0
    abrupt_stop_min_changed_pixels: int = 20
    residual_motion_contrast: int = 4


PARAMETERS = FreezeDetectorParameters()


class FreezeDetector:
    """Detects frozen video from the keyframes and the analyzed frames of one source.

    Attributes:
        is_frozen: The current result.
    """

    def __init__(self) -> None:
        self.is_frozen = False
        self._first_identical_keyframe: Frame | None = None
        self._last_motion_frame: Frame | None = None
        self._has_stopped_abruptly = False
        self._has_new_keyframe = False  # A keyframe changes pixels slightly, even in frozen video.

    def record_keyframe(self, frame: Frame) -> None:
        """Process a keyframe. Call this for every keyframe, including those that are not analyzed."""
        self._has_new_keyframe = True
        reference = self._first_identical_keyframe
        if reference is None or count_changed_pixels(reference, frame, PARAMETERS.keyframe_contrast):
            self._first_identical_keyframe = frame
            if not self._has_stopped_abruptly:
                self.is_frozen = False
        elif frame.time_s - reference.time_s >= PARAMETERS.identical_keyframes_timeout_s:
            self.is_frozen = True

    def record_frame(self, previous_frame: Frame, frame: Frame, changed_pixel_count: int, *, has_people: bool) -> None:
        """Process an analyzed frame.

        Args:
            previous_frame: The previous analyzed frame.
            frame: The current frame.
            changed_pixel_count: The number of pixels with a high-contrast change between the two.
            has_people: Whether `previous_frame` had a confirmed track.
        """
        if changed_pixel_count >= MIN_CHANGED_PIXELS or self._last_motion_frame is None:
            self.is_frozen = False
            self._first_identical_keyframe = None
            self._last_motion_frame = frame
            self._has_stopped_abruptly = changed_pixel_count >= PARAMETERS.abrupt_stop_min_changed_pixels
        elif self._has_stopped_abruptly and not self.is_frozen:
            if self._has_residual_motion(previous_frame, frame):
                self._has_stopped_abruptly = False
            elif frame.time_s - self._last_motion_frame.time_s >= PARAMETERS.abrupt_stop_timeout_s:
                self.is_frozen = has_people
                self._has_stopped_abruptly = has_people
        self._has_new_keyframe = False

    def _has_residual_motion(self, previous_frame: Frame, frame: Frame) -> bool:
        if previous_frame is self._last_motion_frame or self._has_new_keyframe:
            return False
        return count_changed_pixels(previous_frame, frame, PARAMETERS.residual_motion_contrast) >= MIN_CHANGED_PIXELS
