"""Tests of `FaultDebouncer`."""

import math

from monitor.alerts.fault_debouncer import FaultDebouncer


def test_debouncer_recovers_key_after_timeout_from_last_observation():
    debouncer = FaultDebouncer(recovery_timeout_s=60)
    debouncer.record_observation("frozen", 0, "first")
    debouncer.record_observation("frozen", 50, "second")
    assert debouncer.pop_recovered(110) == []
    assert debouncer.get_last_observation("frozen") == "second"
    assert debouncer.pop_recovered(110.1) == [("frozen", "second")]
    assert "frozen" not in debouncer


def test_debouncer_pops_keys_in_order_of_activation():
    debouncer = FaultDebouncer()
    for time_s, key in enumerate(("blind", None, "blind")):
        debouncer.record_observation(key, time_s, time_s)
    assert debouncer.pop_recovered(math.inf) == [("blind", 2), (None, 1)]
