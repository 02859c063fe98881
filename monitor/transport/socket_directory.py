"""The private directory of the Unix socket through which local readers connect to the scorer."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def reserve_socket_path() -> Iterator[Path]:
    """Yield a socket path in a new temporary directory, which is deleted on exit.

    The directory is created in the systemd unit's `RuntimeDirectory` if there is one. It is locked, because
    `systemd-tmpfiles` does not clean a directory that is itself locked.
    """
    parent_directory = os.environ.get("RUNTIME_DIRECTORY")
    with TemporaryDirectory(prefix="slda-monitor-", dir=parent_directory, ignore_cleanup_errors=True) as directory:
        file_descriptor = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(file_descriptor, fcntl.LOCK_EX)
            yield Path(directory, "readers")
        finally:
            os.close(file_descriptor)
