"""Transactions, and the opening and backup of databases."""

import sqlite3
import stat

import pytest

from monitor.common.errors import UserError
from monitor.storage.alert_database import open_alerts_database
from testing.databases import execute_sql

INSERT_CAMERA = "INSERT INTO disarmed (camera) VALUES (?)"


def test_execute_commits_outside_transaction(tmp_path, database):
    assert database.execute(INSERT_CAMERA, "gate") == 1
    assert execute_sql(tmp_path / "alerts.db", "SELECT camera FROM disarmed") == [("gate",)]


def test_transaction_rolls_back_nested_writes(database):
    with pytest.raises(sqlite3.IntegrityError), database.transaction():
        with database.transaction():
            database.execute(INSERT_CAMERA, "gate")
        database.execute(INSERT_CAMERA, "gate")
    assert database.fetch_value("SELECT camera FROM disarmed") is None


def test_try_execute_returns_zero_after_error(database):
    assert [database.try_execute(INSERT_CAMERA, "gate") for _ in range(2)] == [1, 0]


def test_open_database_rejects_newer_format(tmp_path):
    execute_sql(tmp_path / "alerts.db", "PRAGMA user_version = 99")
    with pytest.raises(UserError, match="format 99"):
        open_alerts_database(tmp_path)


def test_open_database_leaves_foreign_file_unchanged(tmp_path):
    path = tmp_path / "alerts.db"
    content = b"not a database" * 100
    path.write_bytes(content)
    with pytest.raises(UserError, match="move the file away"):
        open_alerts_database(tmp_path)
    assert path.read_bytes() == content


def test_open_database_backs_up_before_migration(tmp_path, version_1_path):
    expected_rows = execute_sql(version_1_path, "SELECT * FROM alerts")
    open_alerts_database(tmp_path).close()
    (backup_path,) = tmp_path.glob("*.format-*")
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600
    assert execute_sql(backup_path, "PRAGMA user_version") == [(1,)]
    assert execute_sql(backup_path, "SELECT * FROM alerts") == expected_rows


def test_open_database_does_not_migrate_without_backup(tmp_path, version_1_path):
    (tmp_path / "alerts.db.format-1.bak").mkdir()
    with pytest.raises(UserError, match="cannot write a backup"):
        open_alerts_database(tmp_path)
    assert execute_sql(version_1_path, "PRAGMA user_version") == [(1,)]
