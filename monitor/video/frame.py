"""A decoded video frame whose pixel conversions are computed on demand and cached."""

from collections.abc import Sequence
from copy import copy
from fractions import Fraction
from functools import cached_property

import av
import cv2
import numpy as np

from detectors.boxes import Box
from monitor.video.limits import check_frame_size

DOWNSCALED_MAX_SIDE_PX = 640
"""The maximum side length of the planes on which motion is detected."""

_MIN_REDUCTION_PER_LEVEL = 1.6
"""A crop that shrinks by this factor or more is sampled from a coarser pyramid level, to prevent aliasing."""

_LUMA_PLANE, _U_PLANE, _V_PLANE = range(3)
_NEUTRAL_CHROMA = 128
_DENOISE_MEDIAN_SIZE_PX = 5
_DENOISE_BLUR_SIZE_PX = (3, 3)
_ROTATION_CODES = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
_YUV_TO_BGR = np.array([[1.164, 2.017, 0, -276.8], [1.164, -0.392, -0.813, 135.6], [1.164, 0, 1.596, -222.9]])
_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_AVCOL_RANGE_JPEG = 2  # FFmpeg's code for full-range YUV.


class Frame:
    """An upright image with square pixels, and its position in the source.

    Each YUV plane has a lazily built pyramid, in which level n is the plane halved n times.

    Args:
        raw: The decoder's output.
        index: The zero-based frame index in the source.
        time_s: The time from the start of the source.
        pixel_aspect: The width of a stored pixel divided by its height.
        rotation_degrees: Clockwise rotation, applied in addition to the rotation in the stream's metadata.
        segment_id: Changes at each timestamp jump, gap or corrupt interval. Tracks do not cross segments.

    Attributes:
        size: Width and height after rotation and aspect correction. All regions are in these pixels.
        source_size: Width and height after rotation, in the source's pixels, which may not be square.
        downscale_level: The first pyramid level whose sides are at most `DOWNSCALED_MAX_SIDE_PX`.

    Raises:
        FrameSizeError: The frame exceeds the size limit before or after aspect correction.
    """

    def __init__(
        self,
        raw: av.VideoFrame,
        index: int,
        time_s: float,
        pixel_aspect: Fraction = Fraction(1),
        rotation_degrees: int = 0,
        segment_id: int = 0,
    ) -> None:
        self.raw = raw
        self.index = index
        self.time_s = time_s
        self.segment_id = segment_id
        self._total_rotation_degrees = (rotation_degrees - raw.rotation) % 360
        self._corrected_width = round(raw.width * pixel_aspect.numerator / pixel_aspect.denominator)
        check_frame_size(max(raw.width, self._corrected_width), raw.height)
        if self._total_rotation_degrees in (90, 270):
            self.size = (raw.height, self._corrected_width)
            self.source_size = (raw.height, raw.width)
        else:
            self.size = (self._corrected_width, raw.height)
            self.source_size = (raw.width, raw.height)
        self.downscale_level = ((max(self.size) - 1) // DOWNSCALED_MAX_SIDE_PX).bit_length()
        self._pyramid: dict[tuple[int, int], np.ndarray] = {}

    def get_luma(self, level: int = 0) -> np.ndarray:
        """Return the luma plane halved `level` times, as uint8. Shape (height, width)."""
        return self._get_plane(_LUMA_PLANE, level)

    @cached_property
    def thumbnail_luma(self) -> np.ndarray:
        """The luma plane with sides of at most half of `DOWNSCALED_MAX_SIDE_PX`."""
        level = self.downscale_level
        if max(self.size) >> level > DOWNSCALED_MAX_SIDE_PX // 2:
            level += 1
        return self.get_luma(level)

    @cached_property
    def downscaled_planes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Y, U and V at the resolution of `downscale_level`. At level 0, U and V keep their stored half resolution."""
        chroma_level = max(0, self.downscale_level - 1)
        return (
            self.get_luma(self.downscale_level),
            self._get_plane(_U_PLANE, chroma_level),
            self._get_plane(_V_PLANE, chroma_level),
        )

    def rotate_clockwise(self, degrees: int) -> Frame:
        """Return a copy that is rotated by a further `degrees`, a multiple of 90."""
        pixel_aspect = Fraction(self._corrected_width, self.raw.width)
        rotation_degrees = self._total_rotation_degrees + self.raw.rotation + degrees
        return Frame(self.raw, self.index, self.time_s, pixel_aspect, rotation_degrees, self.segment_id)

    def remove_noise(self) -> Frame:
        """Return a greyscale copy without sensor noise and rain streaks. Detail below `downscale_level` is lost."""
        median_filtered = cv2.medianBlur(self.get_luma(self.downscale_level), _DENOISE_MEDIAN_SIZE_PX)
        luma = cv2.GaussianBlur(median_filtered, _DENOISE_BLUR_SIZE_PX, 0)
        neutral_chroma = np.full_like(self._get_plane(_U_PLANE, 0), _NEUTRAL_CHROMA)
        denoised = copy(self)
        denoised._pyramid = {
            (_LUMA_PLANE, 0): cv2.resize(luma, self.size),
            (_U_PLANE, 0): neutral_chroma,
            (_V_PLANE, 0): neutral_chroma,
        }
        denoised._pyramid[_LUMA_PLANE, self.downscale_level] = luma
        for cached_name in ("downscaled_planes", "thumbnail_luma"):
            vars(denoised).pop(cached_name, None)
        return denoised

    def crop_and_concatenate(self, regions: Sequence[Box], size: tuple[int, int], plane_index: int = 0) -> np.ndarray:
        """Resample regions of one plane to a common size, and concatenate them horizontally.

        Args:
            regions: The regions to crop, in pixels.
            size: The width and height of each crop.
            plane_index: 0, 1 or 2 for Y, U or V.

        Returns:
            An image of uint8. Shape (height, width * len(regions)).
        """
        width, height = size
        stored_level = 0 if plane_index == _LUMA_PLANE else 1  # Chroma is stored at half resolution.
        sources = []
        for left, top, right, bottom in regions:
            reduction = min((right - left) / width, (bottom - top) / height)
            level = max(stored_level, int(reduction / _MIN_REDUCTION_PER_LEVEL).bit_length())
            sources.append((self._get_plane(plane_index, level - stored_level), 1 << level))
        return crop_and_concatenate(sources, regions, size)

    def crop_bgr(self, region: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return `region` (left, top, right, bottom) resampled to `size` (width, height). Shape (height, width, 3)."""
        regions = [Box(*region.tolist())]
        yuv_planes = [self.crop_and_concatenate(regions, size, plane_index) for plane_index in range(3)]
        return cv2.transform(cv2.merge(yuv_planes), _YUV_TO_BGR)

    def render_snapshot(self, max_side_px: int) -> np.ndarray:
        """Return the whole frame in BGR, with sides of at most `max_side_px`. They are even, as encoders require."""
        scale = min(1.0, max_side_px / max(self.size))
        width, height = (max(2, round(side_px * scale) // 2 * 2) for side_px in self.size)
        return self.crop_bgr(np.array([0, 0, *self.size]), (width, height))

    @cached_property
    def _yuv420_frame(self) -> av.VideoFrame:
        """The frame as limited-range YUV 4:2:0 with square pixels, before rotation."""
        raw = self.raw
        is_full_range = raw.color_range == _AVCOL_RANGE_JPEG
        if raw.format.name == "yuv420p" and raw.width == self._corrected_width and not is_full_range:
            return raw
        return raw.reformat(
            self._corrected_width,
            raw.height,
            "yuv420p",
            src_color_range="JPEG" if is_full_range else "MPEG",
            dst_color_range="MPEG",
            threads=1,
        )

    def _get_plane(self, plane_index: int, level: int) -> np.ndarray:
        """Return a plane halved `level` times from its stored resolution."""
        image = self._pyramid.get((plane_index, level))
        if image is None:
            image = _halve_image(self._get_plane(plane_index, level - 1)) if level else self._read_plane(plane_index)
            self._pyramid[plane_index, level] = image
        return image

    def _read_plane(self, plane_index: int) -> np.ndarray:
        plane = self._yuv420_frame.planes[plane_index]
        padded_image = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
        image = padded_image[:, : plane.width]
        if self._total_rotation_degrees in _ROTATION_CODES:
            return cv2.rotate(image, _ROTATION_CODES[self._total_rotation_degrees])
        return image


def _halve_image(image: np.ndarray) -> np.ndarray:
    height = max(1, image.shape[0] // 2)
    width = max(1, image.shape[1] // 2)
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def crop_and_concatenate(
    sources: Sequence[tuple[np.ndarray, int]], regions: Sequence[Box], size: tuple[int, int]
) -> np.ndarray:
    """Resample one region of each source image to a common size, and concatenate the crops horizontally.

    Args:
        sources: For each region, a single-channel image and the factor by which it is smaller than the frame.
        regions: The regions to crop, in full-resolution pixels with subpixel precision.
        size: The width and height of each crop.

    Returns:
        An image of uint8. Shape (height, width * len(regions)).
    """
    width, height = size
    coefficients: list[float] = []  # One flat list, because one array conversion is faster than one for each region.
    for (_, downscale_factor), (left, top, right, bottom) in zip(sources, regions, strict=True):
        scale_x = (right - left) / downscale_factor / width
        scale_y = (bottom - top) / downscale_factor / height
        offset_x = left / downscale_factor + (scale_x - 1) / 2
        offset_y = top / downscale_factor + (scale_y - 1) / 2
        coefficients += (scale_x, 0.0, offset_x, 0.0, scale_y, offset_y)
    affine_matrices = np.array(coefficients).reshape(-1, 2, 3)
    crops = np.empty((height, width * len(regions)), np.uint8)
    x = 0
    for (image, _), matrix in zip(sources, affine_matrices, strict=True):
        cv2.warpAffine(image, matrix, size, crops[:, x : x + width], _WARP_FLAGS, cv2.BORDER_REPLICATE)
        x += width
    return crops
