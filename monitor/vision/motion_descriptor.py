"""The motion descriptor of Efros et al. (section 3.1 of the paper): blurred, rectified flow of a stabilized person."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from detectors.background_subtraction import Foreground
from detectors.boxes import Box, Vector
from monitor.measurements.descriptors import FLOW_SIZE, GRID_SIZE
from monitor.video.frame import Frame, crop_and_concatenate


@dataclass(frozen=True, slots=True)
class MotionDescriptorParameters:
    """Parameters of the limb flow. Changing one requires a new `FEATURES_VERSION`.

    Attributes:
        crop_size: Width and height in pixels to which a region is resampled. The width is one body length.
        region_above_lengths: Extent of the region above the bottom of the box, in body lengths.
        region_below_lengths: Extent of the region below the bottom of the box, in body lengths.
        kernel_size_px: Side of the Gaussian kernels and of the Lucas-Kanade window.
        image_blur_sigma_px: Standard deviation of the blur before the flow is computed.
        flow_blur_sigma_px: Standard deviation of the blur of the rectified channels.
        damping: Added to the diagonal of the structure tensor, for windows without texture.
    """

    crop_size: tuple[int, int] = (32, 40)
    region_above_lengths: float = 1.17
    region_below_lengths: float = 0.08
    kernel_size_px: int = 5
    image_blur_sigma_px: float = 1.0
    flow_blur_sigma_px: float = 1.2
    damping: int = 2


PARAMETERS = MotionDescriptorParameters()

ZERO_FLOW = np.zeros(FLOW_SIZE, np.float16)
"""The limb flow of a person who does not move."""

CHANNEL_COUNT = 4
"""The rectified flow channels Fx+, Fx-, Fy+ and Fy-."""


def _build_pooling_matrix(pixel_count: int, cell_count: int) -> np.ndarray:
    """Return a Gaussian blur followed by the mean over each cell, along one axis. Shape (cell_count, pixel_count)."""
    identity = np.eye(pixel_count, dtype=np.float32)
    blur = cv2.GaussianBlur(identity, (1, PARAMETERS.kernel_size_px), 0, sigmaY=PARAMETERS.flow_blur_sigma_px)
    pooling: np.ndarray = blur.reshape(cell_count, -1, pixel_count).mean(axis=1)
    return pooling


_HORIZONTAL_POOLING = _build_pooling_matrix(PARAMETERS.crop_size[0], GRID_SIZE[0]).T.copy()
_VERTICAL_POOLING = _build_pooling_matrix(PARAMETERS.crop_size[1], GRID_SIZE[1])
_IMAGE_BLUR_KERNEL = cv2.getGaussianKernel(PARAMETERS.kernel_size_px, PARAMETERS.image_blur_sigma_px, cv2.CV_32F)
_DILATION_KERNEL = np.ones((3, 3), np.uint8)
_GRADIENT_SCALE = 1 / 16  # The Sobel kernel has a gain of 8, and it is applied to the sum of two images.


def compute_descriptor_region(box: Box, body_length: float) -> Box:
    """Return the region that the descriptor covers, for a person in `box`. All values are in pixels."""
    center_x = (box.left + box.right) / 2
    return Box(
        center_x - body_length / 2,
        box.bottom - PARAMETERS.region_above_lengths * body_length,
        center_x + body_length / 2,
        box.bottom + PARAMETERS.region_below_lengths * body_length,
    )


def compute_limb_flows(
    previous_frame: Frame, frame: Frame, regions: Sequence[Box], displacements: Sequence[Vector], foreground: Foreground
) -> np.ndarray:
    """Compute the flow of each person's limbs relative to the body.

    The background moves relative to a stabilized person, so pixels that did not change in the frame are excluded.

    Args:
        previous_frame: The previous analyzed frame.
        frame: The current frame.
        regions: The result of `compute_descriptor_region` for each person in `frame`.
        displacements: The displacement of each body since `previous_frame`, in pixels.
        foreground: The foreground of `frame`.

    Returns:
        Flow in body heights per second. float16, with shape (region_count, FLOW_SIZE). Each row is ordered by grid
        row, grid column and channel.
    """
    crop_size = PARAMETERS.crop_size
    crop_width, _ = crop_size
    grid_width, grid_height = GRID_SIZE
    region_count = len(regions)
    previous_regions = [
        region.translate_by(-displacement) for region, displacement in zip(regions, displacements, strict=True)
    ]
    mask_sources = [(foreground.motion_mask, foreground.downscale_factor)] * region_count
    motion_mask = cv2.dilate(crop_and_concatenate(mask_sources, regions, crop_size), _DILATION_KERNEL)
    previous_crops = previous_frame.crop_and_concatenate(previous_regions, crop_size)
    flow = _compute_dense_flow(previous_crops, frame.crop_and_concatenate(regions, crop_size), motion_mask)
    channels = np.empty((2, 2, *motion_mask.shape), np.float32)  # Axis (x, y), sign (+, -), row, column.
    np.maximum(flow, 0, out=channels[:, 0])
    np.subtract(channels[:, 0], flow, out=channels[:, 1])
    elapsed_s = frame.time_s - previous_frame.time_s
    pooled_rows = (_VERTICAL_POOLING / (crop_width * elapsed_s)) @ channels
    cells: np.ndarray = pooled_rows.reshape(-1, crop_width) @ _HORIZONTAL_POOLING
    cells = cells.reshape(CHANNEL_COUNT, grid_height, region_count, grid_width).transpose(2, 1, 3, 0)
    return cells.astype(np.float16, order="C").reshape(region_count, FLOW_SIZE)


def _compute_dense_flow(previous_image: np.ndarray, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the Lucas-Kanade flow in pixels where the 0/1 `mask` is 1, and 0 elsewhere. Shape (2, height, width)."""
    previous_blurred = cv2.sepFilter2D(previous_image, cv2.CV_32F, _IMAGE_BLUR_KERNEL, _IMAGE_BLUR_KERNEL)
    blurred = cv2.sepFilter2D(image, cv2.CV_32F, _IMAGE_BLUR_KERNEL, _IMAGE_BLUR_KERNEL)
    image_sum = previous_blurred + blurred
    dt = blurred - previous_blurred
    dx = cv2.Sobel(image_sum, -1, 1, 0, scale=_GRADIENT_SCALE)
    dy = cv2.Sobel(image_sum, -1, 0, 1, scale=_GRADIENT_SCALE)
    window_size = (PARAMETERS.kernel_size_px, PARAMETERS.kernel_size_px)
    xx, xy, yy, xt, yt = (cv2.blur(product, window_size) for product in (dx * dx, dx * dy, dy * dy, dx * dt, dy * dt))
    xx += PARAMETERS.damping
    yy += PARAMETERS.damping
    flow = np.array([xy * yt - yy * xt, xy * xt - xx * yt])
    flow *= mask / (xx * yy - xy * xy)
    return flow
