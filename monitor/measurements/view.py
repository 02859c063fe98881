"""Identification of camera views by a thumbnail that is too coarse to show a person."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import msgspec
import numpy as np

THUMBNAIL_SIZE = (48, 32)
"""Width and height, in pixels."""

MIN_SAME_VIEW_SIMILARITY = 0.6
"""Two views with at least this `View.compute_similarity` show the same scene."""


@dataclass(frozen=True)
class ViewComparisonParameters:
    """Thresholds for comparing thumbnails. Contrasts and gradients are in grey levels.

    Attributes:
        gradient_saturation: The Sobel magnitude at which an edge has half its maximum weight.
        min_edge_contrast: The intensity range within 3 x 3 pixels above which a pixel is on an edge.
        max_blank_deviation: A thumbnail with a lower standard deviation is blank.
        spectrum_damping: Added to spectral magnitudes, with the standard deviation, before they are normalized.
        min_aligned_correlation: The phase correlation at zero shift above which two views can be aligned.
        min_shifted_correlation: The phase correlation at another shift above which a view can be shifted.
        min_shifted_peak_ratio: The factor by which that correlation must exceed the one at zero shift.
        max_shifted_similarity: Views with this similarity or more are not shifted.
    """

    gradient_saturation: int = 24
    min_edge_contrast: int = 12
    max_blank_deviation: float = 3
    spectrum_damping: float = 0.1
    min_aligned_correlation: float = 0.12
    min_shifted_correlation: float = 0.11
    min_shifted_peak_ratio: float = 2
    max_shifted_similarity: float = 0.45


_PARAMETERS = ViewComparisonParameters()
_MIN_NORM = 1e-6
_FFT_WINDOW = np.sqrt(cv2.createHanningWindow(THUMBNAIL_SIZE, cv2.CV_32F))


class View(msgspec.Struct, frozen=True, dict=True):
    """The signature of what a camera shows.

    Attributes:
        thumbnail: Greyscale image of uint8. Shape (32, 48).
        aspect_ratio: The frame's width divided by its height.
    """

    thumbnail: np.ndarray
    aspect_ratio: float = msgspec.field(name="aspect")

    @cached_property
    def edge_fraction(self) -> float:
        """The fraction of the thumbnail's pixels that are on an edge."""
        local_contrast = cv2.morphologyEx(self.thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        return float((local_contrast > _PARAMETERS.min_edge_contrast).mean())

    def compute_similarity(self, other: View) -> float:
        """Return the correlation of the edge orientations: 1 for identical or blank views, about 0 for unrelated."""
        if max(self.thumbnail.std(), other.thumbnail.std()) < _PARAMETERS.max_blank_deviation:
            return 1.0
        return float(np.vdot(self._edge_orientations, other._edge_orientations).real)

    def is_aligned_with(self, other: View) -> bool:
        """Return whether enough of the detail of `other` is at the same position, even if the rest is occluded."""
        aligned_peak, shifted_peak = self._compute_correlation_peaks(other)
        return aligned_peak > max(_PARAMETERS.min_aligned_correlation, shifted_peak)

    def is_shifted_from(self, other: View) -> bool:
        """Return whether this view is a translation of `other` by more than one thumbnail pixel."""
        aligned_peak, shifted_peak = self._compute_correlation_peaks(other)
        min_shifted_peak = max(_PARAMETERS.min_shifted_correlation, _PARAMETERS.min_shifted_peak_ratio * aligned_peak)
        return shifted_peak > min_shifted_peak and self.compute_similarity(other) < _PARAMETERS.max_shifted_similarity

    @cached_property
    def _edge_orientations(self) -> np.ndarray:
        """A unit vector with each pixel's gradient in double-angle form.

        Squaring the complex gradient doubles its angle. That removes the edge's polarity, which lighting can reverse.
        """
        image = self.thumbnail.astype(np.float32)
        gradient = cv2.Sobel(image, -1, 1, 0) + 1j * cv2.Sobel(image, -1, 0, 1)
        double_angle = gradient**2 / (np.abs(gradient) ** 2 + _PARAMETERS.gradient_saturation**2)
        orientations = (double_angle - double_angle.mean()).ravel()
        unit_vector: np.ndarray = orientations / max(float(np.linalg.norm(orientations)), _MIN_NORM)
        return unit_vector

    @cached_property
    def _phase_spectrum(self) -> np.ndarray:
        mean, deviation = (statistic.item() for statistic in cv2.meanStdDev(self.thumbnail))
        spectrum = np.fft.rfft2((self.thumbnail - np.float32(mean)) * _FFT_WINDOW)
        phase_spectrum: np.ndarray = spectrum / (np.abs(spectrum) + deviation + _PARAMETERS.spectrum_damping)
        return phase_spectrum

    def _compute_correlation_peaks(self, other: View) -> tuple[float, float]:
        """Return the maximum phase correlation within one pixel of zero shift, and at any other shift."""
        correlation = np.abs(np.fft.irfft2(self._phase_spectrum * other._phase_spectrum.conj()))
        small_shifts = np.ix_((-1, 0, 1), (-1, 0, 1))
        aligned_peak = float(correlation[small_shifts].max())
        correlation[small_shifts] = 0
        return aligned_peak, float(correlation.max())


def compute_median_view(views: Sequence[View]) -> View:
    """Return the per-pixel median of `views`, which removes moving people. The aspect ratio is the last view's."""
    thumbnail = np.median([view.thumbnail for view in views], axis=0).astype(np.uint8)
    return View(thumbnail, views[-1].aspect_ratio)


def find_matching_view(view: View, known_views: Sequence[View]) -> int | None:
    """Return the index of the most similar known view, or None if none shows the same scene."""
    similarities = [view.compute_similarity(known_view) for known_view in known_views]
    if similarities and max(similarities) >= MIN_SAME_VIEW_SIMILARITY:
        return int(np.argmax(similarities))
    return None


def group_views(views: Sequence[View]) -> list[int]:
    """Return a zero-based group index for each view. Each group is represented by its first view."""
    representatives: list[View] = []
    group_indices = []
    for view in views:
        group_index = find_matching_view(view, representatives)
        if group_index is None:
            group_index = len(representatives)
            representatives.append(view)
        group_indices.append(group_index)
    return group_indices
