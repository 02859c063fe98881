"""Restore requests that are passed through files."""

import os

import pytest

from monitor.learning.restore_requests import process_restore_requests


def test_process_requests_discards_expired_request(tmp_path):
    request_path = tmp_path / "requests" / "old.request"
    request_path.parent.mkdir()
    request_path.write_text('{"camera": "gate", "undo": false}')
    os.utime(request_path, (0, 0))
    process_restore_requests(tmp_path, pytest.fail)
    assert not list(request_path.parent.iterdir())
