"""Atomic file replacement, exclusive file locks and directory creation."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MAX_DIRECTORY_DEPTH = 100
"""The depth limit of directory trees that are searched or created."""

_PARTIAL_SUFFIX = ".partial"


class LockHeldError(OSError):
    """Another process, or another caller in this process, holds the lock."""


def create_directory(path: Path, mode: int = 0o777) -> None:
    """Create `path` and its missing parents, unless it exists.

    `Path.mkdir` recurses once for each missing parent, so a deep path would raise `RecursionError`.

    Args:
        path: The directory to create.
        mode: The permissions of `path`. Parents get the default permissions.

    Raises:
        OSError: Creation failed, or `path` has more than `MAX_DIRECTORY_DEPTH` components.
    """
    if len(path.parts) > MAX_DIRECTORY_DEPTH:
        raise OSError(errno.ENAMETOOLONG, f"deeper than the limit of {MAX_DIRECTORY_DEPTH} directory levels")
    path.mkdir(mode=mode, parents=True, exist_ok=True)


def write_atomically(path: Path, data: bytes, *, sync: bool = True, mode: int = 0o666) -> None:
    """Write `data` to a temporary file and rename it to `path`.

    After any interruption, `path` has either its previous content or all of `data`.

    Args:
        path: The file to create or replace. Its directory must exist.
        data: The new content.
        sync: Flush the data to disk before the rename, so that the guarantee also covers a power failure.
        mode: The permissions, before the umask. They apply from the creation of the temporary file.

    Raises:
        OSError: The file could not be written. `path` is unchanged.
    """
    partial_path = path.with_name(f".{path.name}.{os.getpid()}{_PARTIAL_SUFFIX}")
    try:
        partial_path.unlink(missing_ok=True)  # A stale file would keep its own permissions.
        with open(partial_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as partial_file:
            partial_file.write(data)
            if sync:
                partial_file.flush()
                os.fsync(partial_file.fileno())
        partial_path.replace(path)
    finally:
        with suppress(OSError):
            partial_path.unlink()


def delete_partial_files(directory: Path) -> None:
    """Delete the temporary files that killed `write_atomically` calls left in `directory`.

    No other process may be writing to `directory`.
    """
    for partial_path in directory.glob(f".*{_PARTIAL_SUFFIX}"):
        partial_path.unlink(missing_ok=True)


@contextmanager
def lock_exclusively(lock_path: Path) -> Iterator[None]:
    """Hold an advisory lock on `lock_path`, creating the file if needed. The kernel releases it if the process dies.

    Raises:
        LockHeldError: The lock is already held. This function never blocks.
        OSError: The file could not be opened.
    """
    with lock_path.open("a") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise LockHeldError(error.errno, "The lock is already held", str(lock_path)) from None
        yield
