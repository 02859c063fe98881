"""Exponential backoff."""

from monitor.common.backoff import ExponentialBackoff


def test_backoff_doubles_up_to_maximum_and_resets():
    backoff = ExponentialBackoff(0.5, 3.0)
    delays_s = []
    for _ in range(5):
        delays_s.append(backoff.sample_delay_s())
        backoff.increase_delay()
    assert delays_s == [0.5, 1.0, 2.0, 3.0, 3.0]
    backoff.reset_delay()
    assert backoff.delay_s == 0.5


def test_backoff_jitter_stays_within_range():
    backoff = ExponentialBackoff(10.0, 30.0, min_jitter_factor=0.7)
    delays_s = {backoff.sample_delay_s() for _ in range(100)}
    assert 7.0 <= min(delays_s) < max(delays_s) <= 10.0
