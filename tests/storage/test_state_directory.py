"""Locking and retention of the state directory."""

import os
import stat

import pytest

from monitor.common.errors import UserError
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.state_directory import lock_state_directory, prune_state_files


def test_lock_state_directory_is_private_and_exclusive(tmp_path):
    state_directory = tmp_path / "state"
    with lock_state_directory(state_directory):
        assert stat.S_IMODE(state_directory.stat().st_mode) == 0o700
        with pytest.raises(UserError, match="another slda-monitor"), lock_state_directory(state_directory):
            pass
    with lock_state_directory(state_directory):
        pass


@pytest.mark.parametrize(
    ("modified_utc", "future_cutoff_utc", "is_deleted"), [(100, None, True), (900, 500, True), (900, None, False)]
)
def test_prune_state_files_deletes_only_expired_backups_and_images(
    tmp_path, version_1_path, modified_utc, future_cutoff_utc, is_deleted
):
    open_alerts_database(tmp_path).close()
    (tmp_path / "check").mkdir()
    candidate_paths = [tmp_path / "alerts.db.format-1.bak", tmp_path / "check/gate.jpg"]
    recent_path = tmp_path / "check/yard.jpg"
    for path in (*candidate_paths, recent_path):
        path.touch()
    os.utime(recent_path, (300, 300))
    for path in (*candidate_paths, version_1_path):
        os.utime(path, (modified_utc, modified_utc))
    assert prune_state_files(tmp_path, 200, future_cutoff_utc) == (2 if is_deleted else 0)
    assert [path.exists() for path in candidate_paths] == [not is_deleted] * 2
    assert recent_path.exists()
    assert version_1_path.exists()
