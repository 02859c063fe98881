"""Child processes that run a module of this package."""

import subprocess
import sys
from pathlib import Path

_IMPORT_ROOT = Path(__file__).parents[2]


def start_module(module_name: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Start `python -m module_name`, with a pipe on its standard input and its standard output discarded.

    The child imports the same copy of this package as the parent. It runs in its own process group, so Ctrl-C reaches
    only the parent.
    """
    return subprocess.Popen(
        [sys.executable, "-m", module_name, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        cwd=_IMPORT_ROOT,
        # Not a new session: Linux divides CPU time between sessions, which would override the child's niceness.
        process_group=0,
    )
