"""Frame differencing and background subtraction on a downscaled copy of each frame."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress
from math import exp

import cv2
import numpy as np

from detectors.boxes import Box

type Planes = Sequence[np.ndarray]
"""The uint8 planes Y, U and V. U and V have the resolution of Y, or half of it."""


@dataclass(frozen=True, slots=True)
class BackgroundSubtractionParameters:
    """Parameters of `BackgroundModel` and `Foreground`. Pixels are those of the downscaled planes.

    Attributes:
        min_contrast: Lower bound of the difference threshold, in gray levels.
        noise_factor: The difference threshold is this multiple of the median difference, plus `noise_offset`.
        noise_offset: In gray levels.
        noise_sample_stride_px: Spacing of the pixels from which the median difference is computed.
        min_blob_area_px: Minimum number of changed pixels. A contour must enclose half of this area.
        min_contour_length_px: Minimum number of points in a contour.
        contour_sample_count: Approximate number of contour points used by the ghost test.
        min_edge_contrast_ratio: A blob is a ghost if its contour has less than this fraction of the contrast that the
            background has at the same points.
        update_time_constant_s: Time constant with which static, unprotected pixels enter the background.
        update_interval_s: Minimum time between two background updates.
    """

    min_contrast: int = 13
    noise_factor: int = 3
    noise_offset: int = 4
    noise_sample_stride_px: int = 12
    min_blob_area_px: int = 12
    min_contour_length_px: int = 10
    contour_sample_count: int = 40
    min_edge_contrast_ratio: float = 0.8
    update_time_constant_s: float = 0.6
    update_interval_s: float = 0.35


PARAMETERS = BackgroundSubtractionParameters()

_MOTION_DILATION_KERNEL = np.ones((5, 5), np.uint8)
_BLOB_CLOSING_KERNEL = np.ones((7, 3), np.uint8)
_NEIGHBOR_OFFSETS = np.array([(-2, 0), (2, 0), (0, -2), (0, 2)])[:, None]


class Foreground:
    """The difference of one frame from the previous frame and from the background.

    All boxes are in full-resolution pixels.

    Attributes:
        downscale_factor: Full-resolution pixels per mask pixel.
        motion_mask: 1 where the frame differs from the previous frame, else 0. uint8, with the shape of the Y plane.
    """

    def __init__(
        self, planes: Planes, previous_planes: Planes, background_planes: Planes, downscale_factor: int
    ) -> None:
        self.downscale_factor = downscale_factor
        self.motion_mask = _compute_difference_mask(planes, previous_planes)
        self._planes = planes
        self._background_planes = background_planes

    @cached_property
    def mask(self) -> np.ndarray:
        """1 where the frame differs from the background, else 0. It has the shape and dtype of `motion_mask`."""
        return _compute_difference_mask(self._planes, self._background_planes)

    def find_blobs(self, region: Box, predicate: Callable[[Box], bool]) -> list[Box]:
        """Return the foreground blobs in `region` that satisfy `predicate`.

        Ghosts are excluded. A ghost is the difference that remains where a background object has been removed.
        """
        rows, columns = self.get_mask_slices(region)
        region_mask = self.mask[rows, columns]
        if not region_mask.size:
            return []
        contours = self._find_contours(region_mask, (columns.start, rows.start))
        contours_by_box = {box: contour for box, contour in contours if predicate(box)}
        if not contours_by_box:
            return []
        return list(compress(contours_by_box, self._classify_real_objects(list(contours_by_box.values()))))

    def find_motion_outside(self, excluded_boxes: Iterable[Box]) -> list[Box]:
        """Return the bounding boxes of the moving regions outside `excluded_boxes`."""
        remaining_mask = self.motion_mask.copy()
        for box in excluded_boxes:
            remaining_mask[self.get_mask_slices(box)] = 0
        if cv2.countNonZero(remaining_mask) < PARAMETERS.min_blob_area_px:
            return []
        return [box for box, _ in self._find_contours(remaining_mask, (0, 0))]

    def get_mask_slices(self, box: Box) -> tuple[slice, slice]:
        """Return the row and column slices of the masks that correspond to `box`."""
        left, top, right, bottom = box
        factor = self.downscale_factor
        rows = slice(int(top / factor + 0.5) if top > 0 else 0, int(bottom / factor + 1.5) if bottom > 0 else 1)
        columns = slice(int(left / factor + 0.5) if left > 0 else 0, int(right / factor + 1.5) if right > 0 else 1)
        return rows, columns

    def compute_foreground_fraction(self, box: Box) -> float:
        """Return the fraction of `box` that differs from the background."""
        box_mask = self.mask[self.get_mask_slices(box)]
        return cv2.countNonZero(box_mask) / box_mask.size if box_mask.size else 0.0

    def compute_motion_fraction(self, box: Box) -> float:
        """Return the fraction of `box` that differs from the previous frame."""
        box_mask = self.motion_mask[self.get_mask_slices(box)]
        return cv2.countNonZero(box_mask) / box_mask.size if box_mask.size else 0.0

    def _find_contours(self, mask: np.ndarray, offset: tuple[int, int]) -> Iterator[tuple[Box, np.ndarray]]:
        """Yield the box and the contour of each blob in `mask`, whose top left corner is at `offset` (x, y)."""
        closed_mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _BLOB_CLOSING_KERNEL)
        contours, _ = cv2.findContours(closed_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE, offset=offset)
        factor = self.downscale_factor
        min_area_px = PARAMETERS.min_blob_area_px / 2
        for contour in contours:
            if len(contour) >= PARAMETERS.min_contour_length_px and cv2.contourArea(contour) >= min_area_px:
                x, y, width, height = cv2.boundingRect(contour)
                yield Box(x * factor, y * factor, (x + width - 1) * factor, (y + height - 1) * factor), contour

    def _classify_real_objects(self, contours: Sequence[np.ndarray]) -> list[bool]:
        """Return True for each contour that is an edge in the frame. That of a ghost is an edge in the background."""
        samples = [contour[:: max(1, len(contour) // PARAMETERS.contour_sample_count), 0] for contour in contours]
        luma, chroma, _ = self._planes
        x, y = (np.concatenate(samples) + _NEIGHBOR_OFFSETS).transpose(2, 0, 1)
        chroma_shift = int(_is_subsampled(chroma, luma))
        luma_indices = np.ravel_multi_index((y, x), luma.shape, mode="clip")
        chroma_indices = np.ravel_multi_index((y >> chroma_shift, x >> chroma_shift), chroma.shape, mode="clip")
        planes = (*self._planes, *self._background_planes)
        plane_indices = (luma_indices, chroma_indices, chroma_indices) * 2
        neighbors = np.array([plane.take(indices) for plane, indices in zip(planes, plane_indices, strict=True)])
        contrast = (neighbors.max(axis=1) - neighbors.min(axis=1)).reshape(2, 3, -1).sum(axis=1)
        contour_starts = list(accumulate(map(len, samples[:-1]), initial=0))
        frame_contrast, background_contrast = np.add.reduceat(contrast, contour_starts, axis=1)
        is_real: list[bool] = (frame_contrast >= PARAMETERS.min_edge_contrast_ratio * background_contrast).tolist()
        return is_real


class BackgroundModel:
    """A running average of the pixels that are static and not covered by a person.

    Args:
        planes: The first frame, downscaled. It is the initial background.
        downscale_factor: Full-resolution pixels per pixel of the Y plane.
        time_s: The timestamp of the first frame.
    """

    def __init__(self, planes: Planes, downscale_factor: int, time_s: float) -> None:
        self._downscale_factor = downscale_factor
        self._latest_planes = planes
        self._background_planes = planes
        self._mean_planes = [plane.astype(np.float32) for plane in planes]
        self._last_update_time_s = time_s

    def apply_frame(self, planes: Planes) -> Foreground:
        """Advance to the next downscaled frame, and return its foreground."""
        foreground = Foreground(planes, self._latest_planes, self._background_planes, self._downscale_factor)
        self._latest_planes = planes
        return foreground

    def update_background(self, foreground: Foreground, protected_boxes: Iterable[Box], time_s: float) -> None:
        """Blend the latest frame into the background, except where it moves and inside `protected_boxes`."""
        elapsed_s = time_s - self._last_update_time_s
        if elapsed_s < PARAMETERS.update_interval_s:
            return
        dilated_motion = cv2.dilate(foreground.motion_mask, _MOTION_DILATION_KERNEL)
        _, luma_mask = cv2.threshold(dilated_motion, 0, 1, cv2.THRESH_BINARY_INV)
        for box in protected_boxes:
            luma_mask[foreground.get_mask_slices(box)] = 0
        chroma_mask = cv2.resize(luma_mask, self._mean_planes[1].shape[::-1])
        masks = (luma_mask, chroma_mask, chroma_mask)
        weight = 1 - exp(-elapsed_s / PARAMETERS.update_time_constant_s)
        for plane, mean_plane, mask in zip(self._latest_planes, self._mean_planes, masks, strict=True):
            cv2.accumulateWeighted(plane, mean_plane, weight, mask)
        self._background_planes = [cv2.convertScaleAbs(mean_plane) for mean_plane in self._mean_planes]
        self._last_update_time_s = time_s


def _is_subsampled(plane: np.ndarray, luma: np.ndarray) -> bool:
    return plane.size < luma.size


def _compute_difference_mask(planes: Planes, other_planes: Planes) -> np.ndarray:
    """Return a 0/1 mask of the pixels at which two images differ by more than their noise level."""
    luma, u, v = map(cv2.absdiff, planes, other_planes, strict=False)
    chroma = cv2.add(u, v, u)
    if _is_subsampled(chroma, luma):
        # Nearest-neighbor upsampling. This is several times faster than cv2.resize.
        chroma = cv2.merge([chroma, chroma]).reshape(len(chroma), -1).repeat(2, axis=0)
    difference = cv2.GaussianBlur(cv2.add(luma, chroma[: luma.shape[0], : luma.shape[1]], luma), (3, 3), 0)
    stride = PARAMETERS.noise_sample_stride_px
    sample = difference[::stride, ::stride].flatten()
    sample.sort(kind="stable")  # For uint8 this is a radix sort, which is faster than a partition.
    median_difference = sample.item(len(sample) // 2)
    threshold = max(PARAMETERS.min_contrast, PARAMETERS.noise_factor * median_difference + PARAMETERS.noise_offset)
    return cv2.threshold(difference, threshold, 1, cv2.THRESH_BINARY, difference)[1]
