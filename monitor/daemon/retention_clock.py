"""Computes retention cutoffs that a wrong system clock cannot advance."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from monitor.common.clock import DAY_S, Now
from monitor.common.files import write_atomically

MAX_TRUSTED_JUMP_S = DAY_S
"""A smaller step of the clock, or a shorter downtime, counts as elapsed time."""

MAX_JUMP_COUNT = 100

logger = logging.getLogger(__name__)


class ClockJump(msgspec.Struct):
    """A change of the system clock that running time does not account for.

    Attributes:
        offset_s: Size of the change. It is negative if the clock went back.
        age_s: Trusted time since the change.
    """

    offset_s: float
    age_s: float = 0.0


class ClockRecord(msgspec.Struct):
    """The content of `clock.json`: the last reading of the system clock, and its jumps, oldest first."""

    last_utc: float
    jumps: list[ClockJump] = []


class RetentionClock:
    """Measures the age of stored data without counting jumps of the system clock.

    A long downtime is indistinguishable from a wrong clock, so both are jumps. A jump is discounted until the daemon
    has run for a whole retention period, by which time all data from before the jump has expired anyway.

    Args:
        state_directory: Holds `clock.json`. Construct this object before any database in it is opened.
        now: The current time.
    """

    def __init__(self, state_directory: Path, now: Now) -> None:
        self._record_path = state_directory / "clock.json"
        self._last_monotonic_s = now.monotonic_s
        try:
            self._record = msgspec.json.decode(self._record_path.read_bytes(), type=ClockRecord)
        except FileNotFoundError, msgspec.DecodeError:
            write_times_utc = [path.stat().st_mtime for path in state_directory.glob("*.db*")]
            self._record = ClockRecord(max(write_times_utc, default=now.unix_time_s))
        self.advance_clock(now)

    def advance_clock(self, now: Now) -> None:
        """Compare the system clock with the running time since the last call, and store the result."""
        record = self._record
        running_s = now.monotonic_s - self._last_monotonic_s
        clock_elapsed_s = now.unix_time_s - record.last_utc
        offset_s = clock_elapsed_s - running_s
        is_jump = abs(offset_s) > MAX_TRUSTED_JUMP_S
        jumps = record.jumps
        for jump in jumps:
            jump.age_s += running_s if is_jump else clock_elapsed_s
        if is_jump:
            logger.warning(
                f"The clock moved by {offset_s / DAY_S:+.1f} days since it was last read. "
                "That time does not count towards retention."
            )
            jumps.append(ClockJump(offset_s))
        if len(jumps) > MAX_JUMP_COUNT:
            oldest_jump = jumps.pop(0)
            jumps[0].offset_s += oldest_jump.offset_s
        record.last_utc = now.unix_time_s
        self._last_monotonic_s = now.monotonic_s
        with suppress(OSError):  # With a stale record, the next start discounts more time, never less.
            write_atomically(self._record_path, msgspec.json.encode(record), sync=False)

    def compute_cutoff_utc(self, max_age_s: float) -> float:
        """Return the Unix time before which data was older than `max_age_s` at the last `advance_clock`."""
        untrusted_s = sum(jump.offset_s for jump in self._list_recent_jumps(max_age_s))
        return self._record.last_utc - max(untrusted_s, 0) - max_age_s

    def compute_future_cutoff_utc(self, max_age_s: float) -> float | None:
        """Return the Unix time after which data must have been dated by a wrong clock.

        Returns:
            None if the clock has jumped within `max_age_s`, because it may be the current clock that is wrong.
        """
        if self._list_recent_jumps(max_age_s):
            return None
        return self._record.last_utc + MAX_TRUSTED_JUMP_S

    def _list_recent_jumps(self, max_age_s: float) -> list[ClockJump]:
        return [jump for jump in self._record.jumps if jump.age_s < max_age_s]
