"""The directory of the local readers' Unix socket."""

import fcntl
import os

import pytest

from monitor.transport.socket_directory import reserve_socket_path


def test_socket_directory_is_locked_inside_runtime_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    with reserve_socket_path() as socket_path:
        assert socket_path.parent.parent == tmp_path
        file_descriptor = os.open(socket_path.parent, os.O_RDONLY)
        with pytest.raises(BlockingIOError):
            fcntl.flock(file_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.close(file_descriptor)
    assert not list(tmp_path.iterdir())
