"""Error handling for writes whose failure must not interrupt scoring."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


class WriteGuard:
    """Suppresses storage errors, and logs only the first of each series of consecutive failures.

    Args:
        failure_message: The log message, to which the error is appended.
    """

    def __init__(self, failure_message: str) -> None:
        self._failure_message = failure_message
        self._is_failing = False

    @contextmanager
    def suppress_errors(self) -> Iterator[None]:
        """Suppress `sqlite3.Error` and `OSError` in the body."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._is_failing:
                logger.warning(f"{self._failure_message} ({error}).")
            self._is_failing = True
        else:
            self._is_failing = False
