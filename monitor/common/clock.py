"""The current time as a value. Components take it as an argument, so that tests can simulate weeks."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

HOUR_S = 3600
DAY_S = 86_400


@dataclass(frozen=True)
class Now:
    """One reading of both system clocks.

    Attributes:
        unix_time_s: Wall-clock time, for timestamps.
        monotonic_s: Monotonic time, for intervals. It does not jump when the wall clock is set.
    """

    unix_time_s: float
    monotonic_s: float


def read_clock() -> Now:
    """Return the current time."""
    return Now(time.time(), time.monotonic())


def to_utc_datetime(unix_time_s: float) -> datetime:
    """Convert a Unix time to a `datetime` in UTC, rounded to milliseconds."""
    return datetime.fromtimestamp(round(unix_time_s, 3), UTC)
