"""Counts the people and the observed time in the current local hour."""

from collections.abc import Iterable
from datetime import datetime, tzinfo

from monitor.measurements.track_buffer import BufferedTrack


class HourlyCounter:
    """Accumulates the counts that have not been written to the training store yet.

    Attributes:
        hour_start_utc: The Unix time at which the counted hour started.
        observed_duration_s: The duration of usable video since the last `clear_counts`.
        person_count: The number of people counted since the last `clear_counts`.
    """

    def __init__(self) -> None:
        self.hour_start_utc = 0
        self.observed_duration_s = 0.0
        self.person_count = 0

    def start_hour(self, unix_time_s: float, timezone: tzinfo | None) -> None:
        """Attribute further counts to the local hour that contains `unix_time_s`."""
        self.hour_start_utc = _compute_hour_start(unix_time_s, timezone)

    def has_hour_changed(self, unix_time_s: float, timezone: tzinfo | None) -> bool:
        """Return whether `unix_time_s` is outside the counted hour."""
        return _compute_hour_start(unix_time_s, timezone) != self.hour_start_utc

    def add_observed_time(self, duration_s: float) -> None:
        """Count `duration_s` of usable video."""
        self.observed_duration_s += duration_s

    def count_people(self, active_tracks: Iterable[BufferedTrack]) -> None:
        """Count each person once in every hour in which their track is active."""
        for track in active_tracks:
            if track.is_learnable and track.is_person and track.counted_hour != self.hour_start_utc:
                track.counted_hour = self.hour_start_utc
                self.person_count += 1

    def clear_counts(self) -> None:
        """Reset both counts to zero."""
        self.observed_duration_s = 0.0
        self.person_count = 0


def _compute_hour_start(unix_time_s: float, timezone: tzinfo | None) -> int:
    """Return the Unix time at which the local hour started. Some time zones have a fractional-hour offset."""
    whole_seconds = int(unix_time_s)
    local_time = datetime.fromtimestamp(whole_seconds, timezone)
    return whole_seconds - 60 * local_time.minute - local_time.second
