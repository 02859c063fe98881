"""Wait for a condition that another thread or process makes true."""

import time


def wait_until(condition, timeout_s=90.0, interval_s=0.05):
    """Call `condition` every `interval_s`, and return its first true result.

    The timeout only ends a test that has failed. It does not measure speed.
    """
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"The condition was still false after {timeout_s=}."
        time.sleep(interval_s)
    return result
