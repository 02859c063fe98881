"""Locking of the state directory, and retention of the files in it that no store owns."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from monitor.common.errors import UserError
from monitor.common.files import LockHeldError, create_directory, lock_exclusively
from monitor.storage.sqlite import BACKUP_PATTERN

_EXPIRING_FILE_PATTERNS = ("check/*.jpg", BACKUP_PATTERN)

logger = logging.getLogger(__name__)


@contextmanager
def lock_state_directory(state_directory: Path) -> Iterator[None]:
    """Create the directory with mode 0700 if necessary, and exclude other processes from it.

    Raises:
        UserError: Another process holds the lock, or the directory is not writable.
    """
    with ExitStack() as stack:
        try:
            create_directory(state_directory, 0o700)
            stack.enter_context(lock_exclusively(state_directory / "lock"))
        except LockHeldError:
            raise UserError(
                f"{state_directory}: another slda-monitor uses this directory. Stop it, or choose another directory."
            ) from None
        except OSError as error:
            raise UserError(
                f"{state_directory}: cannot keep state here ({error.strerror}). Choose another directory."
            ) from None
        yield


def prune_state_files(state_directory: Path, cutoff_utc: float, future_cutoff_utc: float | None = None) -> int:
    """Delete the expired database backups and images of `check`. A file that cannot be deleted is logged.

    Args:
        state_directory: The daemon's state directory.
        cutoff_utc: Files that were last modified before this Unix time have expired.
        future_cutoff_utc: Files that were last modified after this Unix time have a wrong date, and expire too.

    Returns:
        The number of deleted files.
    """
    deleted_count = 0
    for pattern in _EXPIRING_FILE_PATTERNS:
        for path in state_directory.glob(pattern):
            try:
                modified_utc = path.lstat().st_mtime
                is_future = future_cutoff_utc is not None and modified_utc > future_cutoff_utc
                if modified_utc < cutoff_utc or is_future:
                    path.unlink()
                    deleted_count += 1
                    logger.info(f"Retention deleted {path}.")
            except OSError as error:
                logger.warning(f"Retention cannot delete {path} ({error.strerror}). Check its directory's owner.")
    return deleted_count
