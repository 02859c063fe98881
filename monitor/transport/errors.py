"""The transport's exception types. No ZeroMQ exception leaves this package."""

from typing import Literal


class TransportError(OSError):
    """A socket could not be bound. `strerror` is the cause, without the address."""


class InvalidMessageError(Exception):
    """A received message must be dropped.

    Attributes:
        drop_reason: The label under which the message is counted.
    """

    def __init__(self, drop_reason: Literal["malformed", "oversized"]) -> None:
        super().__init__(drop_reason)
        self.drop_reason = drop_reason
