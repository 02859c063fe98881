"""A thread-safe SQLite connection, and schema migration."""

import logging
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from monitor.common.errors import UserError

BACKUP_PATTERN = "*.db.format-*"
"""Matches every backup that precedes a migration, including a partial one."""
MAX_JOURNAL_BYTES = 4_000_000

logger = logging.getLogger(__name__)

type Row = tuple[Any, ...]


class Database:
    """A SQLite connection that any thread may use. Methods raise `sqlite3.Error`, for example on a full disk."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._connection.text_factory = _decode_text
        self._lock = threading.RLock()
        self._is_in_transaction = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's writes together, or roll them back if it raises. A nested block joins the outer one."""
        with self._lock:
            if self._is_in_transaction:
                yield
                return
            self._is_in_transaction = True
            try:
                with self._connection:
                    yield
            finally:
                self._is_in_transaction = False

    def fetch_all(self, statement: str, *parameters: object) -> list[Row]:
        """Run a query and return all of its rows."""
        with self._lock:
            return self._connection.execute(statement, parameters).fetchall()

    def fetch_value(self, statement: str, *parameters: object) -> Any:
        """Run a query and return the first column of its first row, or None if it has no rows."""
        rows = self.fetch_all(statement, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def stream_rows(self, statement: str, *parameters: object) -> Iterator[Iterator[Row]]:
        """Run a query and yield a lazy iterator over its rows. Other threads wait until the block ends."""
        with self._lock, closing(self._connection.execute(statement, parameters)) as cursor:
            yield cursor

    def execute(self, statement: str, *parameters: object) -> int:
        """Run a write and return the number of changed rows. Outside `transaction`, it is committed at once."""
        with self.transaction():
            return self._connection.execute(statement, parameters).rowcount

    def execute_many(self, statement: str, parameter_rows: Iterable[Row]) -> None:
        """Run a write once for each element of `parameter_rows`, in one transaction."""
        with self.transaction():
            self._connection.executemany(statement, parameter_rows)

    def try_execute(self, statement: str, *parameters: object) -> int:
        """Run a write whose loss is acceptable. Return the number of changed rows, which is 0 after an error."""
        try:
            return self.execute(statement, *parameters)
        except sqlite3.Error:
            return 0

    def close(self) -> None:
        """Close the connection."""
        with self._lock:
            self._connection.close()


def open_database(path: Path, schema: str, version: int, migrations: Sequence[str] = ()) -> Database:
    """Open the database at `path`, and create or migrate it if necessary. A migration is preceded by a backup.

    Args:
        path: The database file.
        schema: The SQL script that creates format `version` in an empty database.
        version: The current format version.
        migrations: SQL scripts. `migrations[n - 1]` converts format n to n + 1.

    Raises:
        UserError: The file has a newer format, is not a database, or cannot be written.
    """
    try:
        connection = sqlite3.connect(path, check_same_thread=False)
        try:
            _migrate_database(connection, path, schema, version, migrations)
            connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {MAX_JOURNAL_BYTES}")
        except BaseException:
            connection.close()
            raise
    except sqlite3.Error as error:
        raise UserError(f"{path}: cannot be opened ({error}). Free some disk space, or move the file away.") from None
    return Database(connection)


def open_read_only_database(path: Path) -> Database:
    """Open the existing database at the absolute `path`, without migrating it. Raises `sqlite3.Error`."""
    return Database(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True))


def _migrate_database(
    connection: sqlite3.Connection, path: Path, schema: str, version: int, migrations: Sequence[str]
) -> None:
    (stored_version,) = connection.execute("PRAGMA user_version").fetchone()
    if not 0 <= stored_version <= version:
        raise UserError(
            f"{path}: the database has format {stored_version}, and this release reads format {version}. "
            "Upgrade slda-monitor, or move the file away."
        )
    if stored_version == version:
        return
    if stored_version == 0:
        script = schema
    else:
        _back_up_database(connection, path, stored_version)
        script = ";".join(migrations[stored_version - 1 :])
    connection.executescript(
        f"PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE; {script}; PRAGMA user_version = {version}; COMMIT"
    )


def _back_up_database(connection: sqlite3.Connection, path: Path, version: int) -> None:
    """Copy the database at `path` to `<path>.format-<version>.bak`, with mode 0600.

    SQLite writes the copy itself, so `write_atomically` does not apply.

    Raises:
        UserError: The copy failed, so the migration must not run.
    """
    backup_path = path.with_name(f"{path.name}.format-{version}.bak")
    partial_path = backup_path.with_suffix(".partial")
    try:
        partial_path.unlink(missing_ok=True)
        partial_path.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(partial_path)) as backup_connection:
                connection.backup(backup_connection)
            partial_path.replace(backup_path)
        finally:
            partial_path.unlink(missing_ok=True)
    except (OSError, sqlite3.Error) as error:
        raise UserError(
            f"{path}: cannot write a backup before the migration ({error}). The database is unchanged. "
            "Check the directory's free space and permissions."
        ) from None
    logger.info(f"Copied {path} to {backup_path} before migrating it. The copy is deleted after `retention.days`.")


def _decode_text(data: bytes) -> str:
    """Decode a TEXT value. The default decoder fails the whole query if one value is invalid UTF-8."""
    return data.decode(errors="replace")
