"""The global options."""

import re
import subprocess
import sys
from importlib.metadata import version

from testing.cli import run_cli


def test_version_option_prints_the_installed_version():
    result = run_cli("--version")
    assert result.returncode == 0
    assert result.stdout == f"slda-monitor {version('slda-monitor')}\n"


def test_help_shows_each_summary_in_full_on_one_line():
    command_lines = run_cli("--help", env={"COLUMNS": "80"}).stdout.partition("Commands:\n")[2].splitlines()
    assert command_lines
    for line in command_lines:
        assert re.fullmatch(r"  [a-z-]+ +[A-Z].*\w\.", line), line


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "--help"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.search(r"\b(numpy|av|httpx|fastapi|pydantic|yaml|zmq)\b", import_log)
