"""Inspect processes through Linux's /proc."""

from contextlib import suppress
from pathlib import Path


def list_child_pids(pid):
    """Return the ids of the direct children of process `pid`, or an empty list if it does not exist."""
    with suppress(OSError):
        children_paths = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(child_pid) for path in children_paths for child_pid in path.read_text().split()]
    return []


def read_proc_file(pid, name):
    """Return the content of /proc/`pid`/`name`, or an empty string if it cannot be read."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""


def is_process_alive(pid):
    """Return True if process `pid` exists and is not a zombie."""
    state_code = read_proc_file(pid, "stat").rpartition(") ")[2][:1]
    return state_code not in ("", "Z")
