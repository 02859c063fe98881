"""Rate limiting for warnings that a misconfigured peer can trigger indefinitely."""

import logging
import time

THROTTLE_PERIOD_S = 600.0
MAX_MESSAGES_PER_PERIOD = 50


class ThrottledLogger:
    """Logs each distinct warning once per period, up to `MAX_MESSAGES_PER_PERIOD` warnings.

    Args:
        logger: The logger that receives the warnings.
    """

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._logged_messages: set[str] = set()
        self._period_start_s = time.monotonic()

    def log_warning(self, message: str) -> bool:
        """Log `message` unless it is throttled, and return whether it was logged."""
        now_s = time.monotonic()
        if now_s - self._period_start_s > THROTTLE_PERIOD_S:
            self._logged_messages.clear()
            self._period_start_s = now_s
        if message in self._logged_messages or len(self._logged_messages) >= MAX_MESSAGES_PER_PERIOD:
            return False
        self._logged_messages.add(message)
        if len(self._logged_messages) == MAX_MESSAGES_PER_PERIOD:
            message += f" Further warnings of this kind are suppressed for up to {THROTTLE_PERIOD_S / 60:.0f} min."
        self._logger.warning(message)
        return True
