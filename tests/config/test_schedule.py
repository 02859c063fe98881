"""Weekly intervals of local time."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.schedule import parse_weekly_interval

MONDAY = datetime(2026, 10, 12)


def is_in_interval(text, weekday, hour):
    return parse_weekly_interval(text).contains(MONDAY + timedelta(days=weekday, hours=hour))


def test_interval_across_midnight_belongs_to_its_start_day():
    night = "Mon-Fri 22:00-06:00"
    assert is_in_interval(night, 4, 22)
    assert is_in_interval(night, 5, 5.9)
    assert not any(is_in_interval(night, weekday, hour) for weekday, hour in ((0, 3), (5, 6), (5, 23), (1, 12)))


@pytest.mark.parametrize("text", ["sat,SUN", "Saturday - Sunday", "Sat\N{EN DASH}Sun 0:00-24:00", "Sa, Su"])
def test_parse_weekly_interval_accepts_equivalent_spellings(text):
    assert parse_weekly_interval(text) == parse_weekly_interval("Sat-Sun")


@pytest.mark.parametrize("text", ["", "S", "22-6", "25:00-26:00", "08:00-08:00", "weekdays", "22:00"])
def test_parse_weekly_interval_rejects_ambiguous_text(text):
    with pytest.raises(ValueError, match="write hours like"):
        parse_weekly_interval(text)


@given(st.lists(st.integers(0, 1439), min_size=2, max_size=2, unique=True), st.floats(0, 168))
def test_interval_and_its_reverse_partition_the_day(minutes, hour):
    start, end = (f"{minute // 60}:{minute % 60:02}" for minute in minutes)
    assert is_in_interval(f"{start}-{end}", 0, hour) != is_in_interval(f"{end}-{start}", 0, hour)
