"""Appearance features for re-identification: a color histogram for each horizontal band of a person's box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detectors.background_subtraction import Foreground
from detectors.boxes import Box
from monitor.video.frame import Frame, crop_and_concatenate


@dataclass(frozen=True, slots=True)
class AppearanceParameters:
    """Parameters of the appearance histograms and their distance.

    Attributes:
        band_count: Number of horizontal bands.
        band_height_px: Height of a band in the resampled crop.
        crop_width_px: Width of the resampled crop.
        bin_count: Number of bins for each of Y, U and V.
        luma_range: Centers of the first and last Y bins.
        luma_bin_sigma: Standard deviation of a Y bin, in gray levels.
        chroma_range: Centers of the first and last U and V bins.
        chroma_bin_sigma: Standard deviation of a U or V bin.
        crop_edge_sigmas: Pixels are weighted by a horizontal Gaussian. The crop's edges are this far from its center.
        background_weight: Added to the 0/1 foreground mask, so that a band without foreground has a histogram.
        min_sample_weight: Lower bound of the weight of a new histogram in a track's mean.
        nominal_distance: Typical distance between two different people in color video.
        distance_smoothing_weight: Weight of a new pair of people in the estimate of that distance.
        max_distance_gain: Upper bound of the factor that scales distances to `nominal_distance`.
        same_person_max_distance: Two histograms with a smaller scaled distance can be the same person.
    """

    band_count: int = 6
    band_height_px: int = 4
    crop_width_px: int = 10
    bin_count: int = 8
    luma_range: tuple[int, int] = (16, 235)
    luma_bin_sigma: float = 20.0
    chroma_range: tuple[int, int] = (100, 156)
    chroma_bin_sigma: float = 5.0
    crop_edge_sigmas: float = 2.2
    background_weight: float = 0.05
    min_sample_weight: float = 0.07
    nominal_distance: float = 0.68
    distance_smoothing_weight: float = 0.03
    max_distance_gain: float = 2.0
    same_person_max_distance: float = 0.52


PARAMETERS = AppearanceParameters()


def _build_bin_weights(value_range: tuple[int, int], sigma: float) -> np.ndarray:
    """Return the contribution of each uint8 value to each Gaussian bin. Shape (256, bin_count)."""
    offsets = np.arange(256).clip(*value_range)[:, None] - np.linspace(*value_range, PARAMETERS.bin_count)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    normalized_weights: np.ndarray = weights / weights.sum(axis=1, keepdims=True)
    return normalized_weights.astype(np.float32)


def _build_pixel_weights() -> np.ndarray:
    """Return the weight of each pixel of a band, in row-major order. It is largest in the center column."""
    offsets = np.linspace(-PARAMETERS.crop_edge_sigmas, PARAMETERS.crop_edge_sigmas, PARAMETERS.crop_width_px)
    return np.tile(np.exp(-0.5 * offsets**2), PARAMETERS.band_height_px).astype(np.float32)


_PLANE_COUNT = 3
_CROP_SIZE = (PARAMETERS.crop_width_px, PARAMETERS.band_height_px * PARAMETERS.band_count)
_LUMA_BIN_WEIGHTS = _build_bin_weights(PARAMETERS.luma_range, PARAMETERS.luma_bin_sigma)
_CHROMA_BIN_WEIGHTS = _build_bin_weights(PARAMETERS.chroma_range, PARAMETERS.chroma_bin_sigma)
_BIN_WEIGHTS = np.vstack([_LUMA_BIN_WEIGHTS, _CHROMA_BIN_WEIGHTS, _CHROMA_BIN_WEIGHTS])
_PLANE_OFFSETS = 256 * np.arange(_PLANE_COUNT)[:, None]
_PIXEL_WEIGHTS = _build_pixel_weights()


def compute_histograms(frame: Frame, foreground: Foreground, boxes: Sequence[Box]) -> np.ndarray:
    """Compute the appearance of the foreground in each of `boxes`.

    Returns:
        Square roots of the Y, U and V histograms, so that their Euclidean distance is proportional to the Hellinger
        distance. float32, with shape (box_count, band_count, 3 * bin_count).
    """
    box_count = len(boxes)
    band_count = PARAMETERS.band_count
    mask_crops = crop_and_concatenate([(foreground.mask, foreground.downscale_factor)] * box_count, boxes, _CROP_SIZE)
    plane_crops = [frame.crop_and_concatenate(boxes, _CROP_SIZE, plane_index) for plane_index in range(_PLANE_COUNT)]
    channels = np.array([mask_crops, *plane_crops])
    bands = channels.reshape(len(channels), band_count, PARAMETERS.band_height_px, box_count, PARAMETERS.crop_width_px)
    bands = bands.transpose(3, 1, 0, 2, 4).reshape(box_count, band_count, len(channels), _PIXEL_WEIGHTS.size)
    weights = (bands[:, :, :1, None] + np.float32(PARAMETERS.background_weight)) * _PIXEL_WEIGHTS
    bin_weights = _BIN_WEIGHTS.take(bands[:, :, 1:] + _PLANE_OFFSETS, axis=0)
    histograms: np.ndarray = np.sqrt((weights @ bin_weights) / weights.sum(axis=4, keepdims=True))
    return histograms.reshape(box_count, band_count, _PLANE_COUNT * PARAMETERS.bin_count)


class TrackAppearance:
    """The appearance of one track. Histograms have shape (band_count, 3 * bin_count).

    Attributes:
        mean_histogram: Moving average over the samples.
        latest_histogram: The last sample.
        sample_count: Number of samples, excluding the initial histogram, which may be occluded.
        mismatch_count: Number of consecutive samples that differed from `mean_histogram`.
    """

    def __init__(self, initial_histogram: np.ndarray) -> None:
        self.mean_histogram = initial_histogram
        self.latest_histogram = initial_histogram
        self.sample_count = 0
        self.mismatch_count = 0

    def add_sample(self, histogram: np.ndarray) -> None:
        """Add the `histogram` of an unoccluded detection. The mean is not updated while `mismatch_count` is above 0."""
        self.sample_count += 1
        self.latest_histogram = histogram
        if self.mismatch_count == 0:
            weight = max(PARAMETERS.min_sample_weight, 1 / self.sample_count)
            self.mean_histogram = self.mean_histogram + weight * (histogram - self.mean_histogram)

    def update_mismatch_count(self, *, is_mismatch: bool) -> None:
        """Record whether the latest sample differs from the mean."""
        self.mismatch_count = self.mismatch_count + 1 if is_mismatch else 0

    def restart_mean(self) -> None:
        """Discard all samples except the latest."""
        self.mean_histogram = self.latest_histogram
        self.sample_count = 1
        self.mismatch_count = 0

    def swap_mean(self, other: TrackAppearance) -> None:
        """Exchange the mean with that of `other`. Each keeps its latest sample."""
        self.mean_histogram, other.mean_histogram = other.mean_histogram, self.mean_histogram
        self.sample_count, other.sample_count = other.sample_count, self.sample_count
        self.mismatch_count = 0
        other.mismatch_count = 0


class AppearanceMetric:
    """A histogram distance that is scaled by how much people differ in this video. In grayscale they differ little."""

    def __init__(self) -> None:
        self._mean_negative_distance = PARAMETERS.nominal_distance

    def add_negative_pair(self, histogram: np.ndarray, other_histogram: np.ndarray) -> None:
        """Update the scale with the histograms of two different people."""
        error = float(_compute_unscaled_distance(histogram, other_histogram)) - self._mean_negative_distance
        self._mean_negative_distance += PARAMETERS.distance_smoothing_weight * error

    def compute_distance(self, histograms: np.ndarray, other_histograms: np.ndarray) -> np.ndarray:
        """Return about 0.3 for two samples of one person and 0.7 for two people. Leading axes are broadcast."""
        gain = min(max(PARAMETERS.nominal_distance / self._mean_negative_distance, 1), PARAMETERS.max_distance_gain)
        distances: np.ndarray = _compute_unscaled_distance(histograms, other_histograms) * gain
        return distances


def _compute_unscaled_distance(histograms: np.ndarray, other_histograms: np.ndarray) -> np.ndarray:
    """Return the mean Euclidean distance over the bands."""
    difference = histograms - other_histograms
    distances: np.ndarray = np.sqrt(np.vecdot(difference, difference)).sum(axis=-1) / PARAMETERS.band_count
    return distances
