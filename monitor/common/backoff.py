"""Exponential backoff for retry loops."""

import random


class ExponentialBackoff:
    """A retry delay that doubles up to a maximum. The caller does the waiting.

    Args:
        initial_delay_s: The delay at first, and after `reset_delay`.
        max_delay_s: The upper limit of the delay.
        min_jitter_factor: Jitter multiplies a delay by a uniform random factor between this value and 1, so that
            clients that failed together do not retry together. 1 disables jitter.
    """

    def __init__(self, initial_delay_s: float, max_delay_s: float, min_jitter_factor: float = 1.0) -> None:
        self._initial_delay_s = initial_delay_s
        self._max_delay_s = max_delay_s
        self._min_jitter_factor = min_jitter_factor
        self._delay_s = initial_delay_s

    @property
    def delay_s(self) -> float:
        """The current delay, without jitter."""
        return self._delay_s

    def increase_delay(self) -> None:
        """Double the delay, up to `max_delay_s`."""
        self._delay_s = min(2 * self._delay_s, self._max_delay_s)

    def reset_delay(self) -> None:
        """Set the delay to `initial_delay_s`."""
        self._delay_s = self._initial_delay_s

    def sample_delay_s(self) -> float:
        """Return the current delay with jitter."""
        return self.apply_jitter(self._delay_s)

    def apply_jitter(self, delay_s: float) -> float:
        """Return `delay_s` with jitter, for failures that have a fixed delay of their own."""
        return delay_s * random.uniform(self._min_jitter_factor, 1)
