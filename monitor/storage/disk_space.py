"""Disk space accounting for the files that the daemon can do without."""

import errno
import shutil
from pathlib import Path

RESERVED_DISK_BYTES = 100 << 20
"""The free space that is left for the databases."""
BLOCK_BYTES = 4096


def require_free_space(directory: Path, size_bytes: int = 0) -> None:
    """Raise `OSError` if writing `size_bytes` to `directory` would leave less than RESERVED_DISK_BYTES free."""
    if shutil.disk_usage(directory).free < RESERVED_DISK_BYTES + size_bytes:
        raise OSError(errno.ENOSPC, f"under {RESERVED_DISK_BYTES >> 20} MiB of disk is free")


def round_up_to_blocks(size_bytes: int) -> int:
    """Return the disk space in bytes that a file of `size_bytes` occupies."""
    block_count = (size_bytes + BLOCK_BYTES - 1) // BLOCK_BYTES
    return block_count * BLOCK_BYTES
