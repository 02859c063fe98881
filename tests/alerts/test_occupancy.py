"""The estimate of the hours that are normally empty."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitor.alerts.occupancy import estimate_quiet_hours
from monitor.common.clock import HOUR_S
from testing.simulation import MONDAY_UNIX_TIME_S, TIMEZONE

WEEKDAY = 0
WEEKEND = 1


def make_hourly_counts(person_counts):
    return [(MONDAY_UNIX_TIME_S + hour * HOUR_S, HOUR_S, count) for hour, count in enumerate(person_counts)]


def make_office_counts(day_count):
    """Return hourly counts with a person in each hour from 08:00 to 18:00 on weekdays."""
    return make_hourly_counts(int(8 <= hour < 18 and day % 7 < 5) for day in range(day_count) for hour in range(24))


def test_quiet_hours_distinguish_weekend_from_weekday():
    quiet_mask = estimate_quiet_hours(make_office_counts(56), TIMEZONE, 0.5).quiet_mask
    assert quiet_mask[WEEKDAY, 3]
    assert quiet_mask[WEEKEND, 14]
    assert not quiet_mask[WEEKDAY, 9:17].any()


def test_quiet_hours_require_enough_observed_days():
    assert not estimate_quiet_hours(make_office_counts(3), TIMEZONE, 0.5).quiet_mask.any()


@given(st.integers(0, 99), st.floats(0.001, 5))
def test_quiet_hours_stay_within_budget(seed, budget_per_day):
    person_counts = np.random.default_rng(seed).poisson(0.05, 24 * 21).tolist()
    quiet_hours = estimate_quiet_hours(make_hourly_counts(person_counts), TIMEZONE, budget_per_day)
    assert quiet_hours.expected_alerts_per_day <= budget_per_day
