"""Atomic writes, file locks and directory creation."""

import os

import pytest

from monitor.common.files import (
    LockHeldError,
    create_directory,
    delete_partial_files,
    lock_exclusively,
    write_atomically,
)


def test_write_atomically_replaces_content_and_applies_mode(tmp_path):
    path = tmp_path / "secret"
    path.write_bytes(b"old")
    (tmp_path / f".secret.{os.getpid()}.partial").touch(0o666)
    write_atomically(path, b"new", mode=0o600)
    assert path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [path]


def test_write_atomically_keeps_old_content_after_failure(tmp_path, monkeypatch):
    def fail_sync(_descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "model"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_delete_partial_files_keeps_other_files(tmp_path):
    for name in ("gate.model", ".gate.model.123.partial"):
        (tmp_path / name).touch()
    delete_partial_files(tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / "gate.model"]


def test_lock_exclusively_rejects_second_holder_until_release(tmp_path):
    lock_path = tmp_path / "lock"
    with lock_exclusively(lock_path), pytest.raises(LockHeldError), lock_exclusively(lock_path):
        pass
    with lock_exclusively(lock_path):
        pass


def test_create_directory_refuses_path_beyond_depth_limit(tmp_path):
    with pytest.raises(OSError, match="limit of 100 directory levels"):
        create_directory(tmp_path.joinpath(*["d"] * 1100))
    assert list(tmp_path.iterdir()) == []
