"""Errors of operator commands."""

from monitor.common.errors import UserError


class NotFoundError(UserError):
    """The command names a camera, zone, label or suppression rule that does not exist."""
