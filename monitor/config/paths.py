"""Resolution of the paths in a config file."""

import os
from pathlib import Path


def resolve_path(text: str, base_directory: Path) -> Path:
    """Expand `~` in `text`, and resolve a relative path against `base_directory`. The path need not exist."""
    return base_directory / os.path.expanduser(text)  # noqa: PTH111 - Path.expanduser raises for an unknown user


def resolve_readable_file(text: str, base_directory: Path) -> Path:
    """Resolve `text` like `resolve_path`, and require a readable regular file.

    Raises:
        ValueError: The path is not a file that the current user can read.
    """
    path = resolve_path(text, base_directory)
    if not os.access(path, os.R_OK) or not path.is_file():
        raise ValueError(f"{path} is not a file that this user can read. Check the path")
    return path
