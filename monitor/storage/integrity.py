"""A scan of `alerts.db` for values that the daemon cannot use."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from monitor.storage import decoding
from monitor.storage.alert_database import DATABASE_FILENAME, FORMAT_VERSION
from monitor.storage.sqlite import Database, open_read_only_database

MAX_REPORTED_VALUES = 50


class _EncodedColumn(NamedTuple):
    table: str
    name: str
    key_expression: str  # SQL that identifies a row for the user.
    decode: Callable[[Any], object]


_ENCODED_COLUMNS = (
    _EncodedColumn("zones", "body", "camera || '/' || name", decoding.decode_zone),
    _EncodedColumn("lessons", "body", "id", decoding.decode_suppression),
    _EncodedColumn("names", "policy", "camera || '/' || key", decoding.decode_policy),
    _EncodedColumn("examples", "body", "id", decoding.decode_example),
    _EncodedColumn("receivers", "delivered", "name", decoding.decode_cursor),
    _EncodedColumn("events", "body", "number", decoding.decode_alert),
    _EncodedColumn("alerts", "body", "id", decoding.decode_alert),
    _EncodedColumn("evidence", "body", "id", decoding.decode_evidence),
    _EncodedColumn("near_misses", "body", "id", decoding.decode_near_miss),
)


def find_unreadable_values(state_directory: Path) -> dict[str, str]:
    """Decode every stored value, without migrating or changing the database.

    Returns:
        An error message by location, for at most MAX_REPORTED_VALUES values. Empty if there is no database.
    """
    path = state_directory.absolute() / DATABASE_FILENAME
    if not path.exists():
        return {}
    try:
        with closing(open_read_only_database(path)) as database:
            version = database.fetch_value("PRAGMA user_version")
            if not 0 <= version <= FORMAT_VERSION:
                return {path.name: f"{path} has format {version}, and this release reads {FORMAT_VERSION}. Upgrade."}
            return _scan_tables(database, path)
    except sqlite3.Error as error:
        return {path.name: f"Cannot read {path} ({error}). Check its permissions, or restore it from a backup."}


def _scan_tables(database: Database, path: Path) -> dict[str, str]:
    existing_tables = {name for (name,) in database.fetch_all("SELECT name FROM sqlite_master")}
    error_messages: dict[str, str] = {}
    for table, column, key_expression, decode in _ENCODED_COLUMNS:
        if table not in existing_tables:
            continue
        with database.stream_rows(f"SELECT rowid, {key_expression}, {column} FROM {table}") as rows:
            for row_id, key, value in rows:
                try:
                    decode(value)
                except decoding.DECODE_ERRORS as error:
                    error_messages[f"{table}/{key}"] = (
                        f"The stored value is unreadable, so the daemon ignores it ({error}). Set it again, or delete "
                        f"it from {path} with the SQL `DELETE FROM {table} WHERE rowid = {row_id}`."
                    )
                if len(error_messages) == MAX_REPORTED_VALUES:
                    return error_messages
    return error_messages
