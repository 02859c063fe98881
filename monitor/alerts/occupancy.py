"""Estimates which hours of the week are normally empty.

Arrays have the shape (2, 24). The first axis is the day type (weekday, weekend) and the second is the local hour.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np

from monitor.common.clock import HOUR_S

_SLOTS_SHAPE = (2, 24)
_DAYS_PER_WEEK_BY_TYPE = np.array([[5], [2]])
_DAY_TYPE_NAMES = ("weekdays", "weekend days")
_SATURDAY = 5


@dataclass(frozen=True)
class OccupancyParameters:
    """Parameters of the estimate of the probability that a person appears in an hour.

    Attributes:
        min_observed_days: An hour must have been observed on this many days before it can be quiet.
        max_probability: A quiet hour has a lower probability than this.
        adjacent_hour_weight: Weight of the busier adjacent hour, since regular visitors are sometimes early or late.
        prior_count: Pseudo-count of occupied hours.
        other_day_type_weight: Pseudo-count that is scaled by the occupancy of the same hour on the other day type.
        other_day_type_prior_count: Pseudo-count of occupied hours in the estimate of that occupancy.
    """

    min_observed_days: int = 5
    max_probability: float = 0.12
    adjacent_hour_weight: float = 0.08
    prior_count: float = 0.2
    other_day_type_weight: float = 0.4
    other_day_type_prior_count: float = 0.3


DEFAULT_OCCUPANCY_PARAMETERS = OccupancyParameters()


def get_hour_slot(local_time: datetime) -> tuple[int, int]:
    """Return the day type (0 for Monday to Friday, 1 for the weekend) and the hour."""
    return int(local_time.weekday() >= _SATURDAY), local_time.hour


@dataclass(frozen=True)
class QuietHours:
    """The hours in which any person raises a presence alert.

    Attributes:
        quiet_mask: Whether each hour is normally empty. Shape (2, 24).
        observed_counts: The number of days on which each hour was observed. Shape (2, 24).
        occupied_counts: The number of days on which a person appeared in each hour. Shape (2, 24).
        expected_alerts_per_day: The rate of alerts that regular visitors are expected to raise in the quiet hours.
    """

    quiet_mask: np.ndarray
    observed_counts: np.ndarray
    occupied_counts: np.ndarray
    expected_alerts_per_day: float

    def get_alert_reason(self, local_time: datetime) -> str | None:
        """Return the alert message for a person at `local_time`, or None if that hour is not quiet."""
        if not self.expected_alerts_per_day:
            return None
        slot = get_hour_slot(local_time)
        if not self.quiet_mask[slot]:
            return None
        return (
            f"Person present at {local_time:%H:%M}, when the scene is normally empty. "
            f"That hour was occupied on {self.occupied_counts[slot]:.0f} of the last "
            f"{self.observed_counts[slot]:.0f} {_DAY_TYPE_NAMES[slot[0]]}"
        )


def estimate_quiet_hours(
    hourly_counts: Iterable[tuple[int, float, int]],
    timezone: tzinfo | None,
    budget_per_day: float,
    parameters: OccupancyParameters = DEFAULT_OCCUPANCY_PARAMETERS,
) -> QuietHours:
    """Select the least occupied hours, for as long as their expected alert rate is within `budget_per_day`.

    Args:
        hourly_counts: For each recorded hour, its start as a Unix time, the observed seconds and the person count.
        timezone: The time zone of the hour slots. None is the system's.
        budget_per_day: The maximum expected number of presence alerts per day.
        parameters: The priors and limits of the estimate.
    """
    observed_counts = np.zeros(_SLOTS_SHAPE)
    occupied_counts = np.zeros(_SLOTS_SHAPE)
    for hour_start_utc, observed_duration_s, person_count in hourly_counts:
        slot = get_hour_slot(datetime.fromtimestamp(hour_start_utc, timezone))
        observed_counts[slot] += 1 if person_count else min(observed_duration_s / HOUR_S, 1)
        occupied_counts[slot] += person_count > 0

    probabilities = _estimate_probabilities(observed_counts, occupied_counts, parameters)
    has_enough_days = observed_counts.sum(axis=0) >= parameters.min_observed_days
    candidate_mask = (probabilities < parameters.max_probability) & has_enough_days
    order = np.argsort(np.where(candidate_mask, probabilities, np.inf), axis=None, kind="stable")
    alerts_per_day = probabilities * _DAYS_PER_WEEK_BY_TYPE / 7
    is_within_budget = np.cumsum(alerts_per_day.flat[order]) <= budget_per_day
    quiet_mask = np.zeros(_SLOTS_SHAPE, bool)
    quiet_mask.flat[order] = candidate_mask.flat[order] & is_within_budget
    return QuietHours(quiet_mask, observed_counts, occupied_counts, float(alerts_per_day[quiet_mask].sum()))


def _estimate_probabilities(
    observed_counts: np.ndarray, occupied_counts: np.ndarray, parameters: OccupancyParameters
) -> np.ndarray:
    """Return the smoothed probability that a person appears in each hour. Shape (2, 24)."""
    adjacent_counts = np.maximum(np.roll(occupied_counts, 1, axis=1), np.roll(occupied_counts, -1, axis=1))
    other_day_type_rates = (occupied_counts[::-1] + parameters.other_day_type_prior_count) / (observed_counts[::-1] + 1)
    smoothed_counts = (
        occupied_counts
        + parameters.adjacent_hour_weight * adjacent_counts
        + parameters.prior_count
        + parameters.other_day_type_weight * other_day_type_rates
    )
    probabilities: np.ndarray = smoothed_counts / (observed_counts + 1)
    return probabilities
