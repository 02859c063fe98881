"""Weekly recurring intervals of local time, such as "Mon-Fri 22:00-06:00"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAYS_PER_WEEK = 7
MINUTES_PER_DAY = 24 * 60
_MAX_TEXT_LENGTH = 99
_INTERVAL_PATTERN = re.compile(r"(?P<days>[a-z, -]*?) ?(?:(?P<start>\d\d?:[0-5]\d)-(?P<end>\d\d?:[0-5]\d))?")
_SYNTAX_MESSAGE = (
    'write hours like "22:00-06:00", "Sat-Sun" or "Mon-Fri 18:00-07:00", on a 24-hour clock; put several in a [list]'
)


@dataclass(frozen=True)
class WeeklyInterval:
    """An interval of local time that recurs on some weekdays. It may extend past midnight.

    Attributes:
        start_weekdays: The weekdays on which it starts. Monday is 0.
        start_minute: The start, in minutes after midnight.
        duration_minutes: The length, from 1 to MINUTES_PER_DAY.
    """

    start_weekdays: frozenset[int]
    start_minute: int
    duration_minutes: int

    def contains(self, local_time: datetime) -> bool:
        """Return whether `local_time` is in the interval, which includes its start and excludes its end."""
        minute_of_day = local_time.hour * 60 + local_time.minute
        day_offset, elapsed_minutes = divmod(minute_of_day - self.start_minute, MINUTES_PER_DAY)
        start_weekday = (local_time.weekday() + day_offset) % DAYS_PER_WEEK
        return elapsed_minutes < self.duration_minutes and start_weekday in self.start_weekdays


def is_within_schedule(intervals: Sequence[WeeklyInterval], local_time: datetime) -> bool:
    """Return whether any of `intervals` contains `local_time`. An empty schedule contains every time."""
    return not intervals or any(interval.contains(local_time) for interval in intervals)


def parse_weekly_interval(text: str) -> WeeklyInterval:
    """Parse weekdays, a time range, or both. The defaults are every weekday and the whole day.

    Raises:
        ValueError: `text` is malformed or ambiguous.
    """
    normalized_text = _normalize_separators(text.lower())
    if len(normalized_text) > _MAX_TEXT_LENGTH or not normalized_text.strip(", "):
        raise ValueError(_SYNTAX_MESSAGE)
    match = _INTERVAL_PATTERN.fullmatch(normalized_text)
    if match is None:
        raise ValueError(_SYNTAX_MESSAGE)
    start_weekdays = _parse_weekdays(match["days"])
    if match["start"] is None:
        return WeeklyInterval(start_weekdays, 0, MINUTES_PER_DAY)
    start_minute = _parse_minute_of_day(match["start"])
    end_minute = _parse_minute_of_day(match["end"])
    if start_minute >= MINUTES_PER_DAY or end_minute > MINUTES_PER_DAY or start_minute == end_minute:
        raise ValueError(_SYNTAX_MESSAGE)
    duration_minutes = (end_minute - start_minute) % MINUTES_PER_DAY or MINUTES_PER_DAY
    return WeeklyInterval(start_weekdays, start_minute, duration_minutes)


def migrate_weekly_interval(text: str) -> str:
    """Rewrite an interval that only release 0.1.0 accepted, with the meaning that it had there.

    That release read "Mon-Wed-Fri" as "Mon-Fri", and a text of only commas as the whole week.

    Returns:
        The equivalent interval, or `text` itself if it needs no migration.
    """
    normalized_text = _normalize_separators(text)
    if normalized_text and not normalized_text.strip(", "):
        return "Mon-Sun"
    migrated_text = re.sub("-[a-z-]*-", "-", normalized_text, flags=re.IGNORECASE)
    return text if migrated_text == normalized_text else migrated_text


def _normalize_separators(text: str) -> str:
    """Collapse whitespace, and replace each dash and the spaces around it with a hyphen."""
    return re.sub(" ?[-\N{EN DASH}] ?", "-", " ".join(text.split()))


def _parse_minute_of_day(text: str) -> int:
    hours, minutes = text.split(":")
    return int(hours) * 60 + int(minutes)


def _parse_weekdays(text: str) -> frozenset[int]:
    """Parse a list of weekdays and weekday ranges. A range may wrap around, as in "fri-mon"."""
    weekdays: set[int] = set()
    for weekday_range in text.replace(",", " ").split():
        bounds = weekday_range.split("-", 1)
        first_weekday = _parse_weekday(bounds[0])
        last_weekday = _parse_weekday(bounds[-1])
        day_count = (last_weekday - first_weekday) % DAYS_PER_WEEK + 1
        weekdays.update((first_weekday + offset) % DAYS_PER_WEEK for offset in range(day_count))
    return frozenset(weekdays or range(DAYS_PER_WEEK))


def _parse_weekday(prefix: str) -> int:
    """Return the weekday whose name starts with `prefix`. Two letters are the shortest unambiguous prefix."""
    for weekday, name in enumerate(WEEKDAY_NAMES):
        if len(prefix) >= 2 and name.startswith(prefix):
            return weekday
    raise ValueError(_SYNTAX_MESSAGE)
