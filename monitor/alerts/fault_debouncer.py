"""Merge the occurrences of an intermittent condition, so that it raises one alert."""

from collections.abc import Hashable

RECOVERY_TIMEOUT_S = 60.0


class FaultDebouncer[Key: Hashable, Observation]:
    """Keeps each key active until it has not been observed for `recovery_timeout_s`.

    Keys are independent of each other. All times must come from one monotonic clock, such as a recording's timeline.
    """

    def __init__(self, recovery_timeout_s: float = RECOVERY_TIMEOUT_S) -> None:
        self._recovery_timeout_s = recovery_timeout_s
        self._last_times_s: dict[Key, float] = {}
        self._last_observations: dict[Key, Observation] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._last_times_s

    def get_last_observation(self, key: Key) -> Observation | None:
        """Return the value last recorded for `key`, or None if `key` is not active."""
        return self._last_observations.get(key)

    def record_observation(self, key: Key, time_s: float, observation: Observation) -> None:
        """Mark `key` as present at `time_s`, and store `observation` until it recovers."""
        self._last_times_s[key] = time_s
        self._last_observations[key] = observation

    def pop_recovered(self, time_s: float) -> list[tuple[Key, Observation]]:
        """Remove the keys whose timeout has expired at `time_s`. `math.inf` removes all of them.

        Returns:
            Each removed key with its last observation, in the order in which the keys became active.
        """
        recovered = []
        for key, last_time_s in list(self._last_times_s.items()):
            if time_s - last_time_s > self._recovery_timeout_s:
                del self._last_times_s[key]
                recovered.append((key, self._last_observations.pop(key)))
        return recovered
