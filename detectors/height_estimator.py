"""Estimates the height of a person in pixels from recent tracks at the same image row."""

from dataclasses import dataclass
from statistics import median

from detectors.boxes import Box


@dataclass(frozen=True, slots=True)
class HeightEstimatorParameters:
    """Parameters of `HeightEstimator`.

    Attributes:
        band_count: Number of horizontal bands into which the image is divided.
        max_tracks_per_band: Number of tracks stored for a band. The oldest is evicted first.
        min_track_count: Number of tracks required for an estimate.
        max_band_radius: Number of neighboring bands on each side that may be pooled to reach `min_track_count`.
    """

    band_count: int = 12
    max_tracks_per_band: int = 15
    min_track_count: int = 3
    max_band_radius: int = 2


PARAMETERS = HeightEstimatorParameters()


class HeightEstimator:
    """Stores recent track heights by the horizontal band that contains the bottom edge of the box."""

    def __init__(self, image_height_px: int) -> None:
        self._band_height_px = image_height_px / PARAMETERS.band_count
        self._heights_by_band: list[dict[int, float]] = [{} for _ in range(PARAMETERS.band_count)]

    def add_sample(self, track_id: int, box: Box) -> None:
        """Record the `box` of an upright person who is neither occluded nor truncated."""
        heights_by_track = self._heights_by_band[self._get_band_index(box)]
        heights_by_track[track_id] = float(box.height)
        if len(heights_by_track) > PARAMETERS.max_tracks_per_band:
            oldest_track_id = next(iter(heights_by_track))
            del heights_by_track[oldest_track_id]

    def estimate_height(self, box: Box) -> float | None:
        """Return the median height in pixels of the tracks near the bottom edge of `box`, or None if too few."""
        band_index = self._get_band_index(box)
        for radius in range(PARAMETERS.max_band_radius + 1):
            heights_by_track: dict[int, float] = {}
            for band in self._heights_by_band[max(band_index - radius, 0) : band_index + radius + 1]:
                heights_by_track.update(band)
            if len(heights_by_track) >= PARAMETERS.min_track_count:
                return median(heights_by_track.values())
        return None

    def _get_band_index(self, box: Box) -> int:
        return min(max(int(box.bottom / self._band_height_px), 0), PARAMETERS.band_count - 1)
