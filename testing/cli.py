"""Run the `slda-monitor` command in a subprocess, and inspect its output."""

import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "monitor"]


def run_cli(*arguments, env=None, timeout=240):
    """Run the command with `arguments` and the extra environment variables `env`, and return the completed process."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=os.environ | (env or {}))


def parse_json_lines(result):
    """Return the JSON value on each line of the standard output of `result`."""
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_refused(result, *expected_fragments):
    """Assert a non-zero exit status, and a one-line error message that contains each of `expected_fragments`."""
    assert result.returncode != 0
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    for fragment in expected_fragments:
        assert str(fragment) in result.stderr, result.stderr
