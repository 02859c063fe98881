"""Rate limiting of warnings."""

import logging

from monitor.common.log_throttle import MAX_MESSAGES_PER_PERIOD, ThrottledLogger


def test_throttled_logger_limits_distinct_messages(caplog):
    logger = ThrottledLogger(logging.getLogger(__name__))
    for index in range(1000):
        logger.log_warning(f"key {index}")
    assert len(caplog.messages) == MAX_MESSAGES_PER_PERIOD


def test_throttled_logger_suppresses_repeated_message():
    logger = ThrottledLogger(logging.getLogger(__name__))
    assert [logger.log_warning("unknown key") for _ in range(2)] == [True, False]
