"""The recent behaviour alerts that determine each camera's threshold, in the table `alert_history` of `learning.db`.

The table is independent of `retention.days`, and a reset of learning keeps it. Release 0.2.0 ignores it, so it does
not change the format version.
"""

import logging
import sqlite3
from typing import NamedTuple

from monitor.storage.sqlite import Database

MAX_RECORDS_PER_CAMERA = 2000

_TABLE_DEFINITION = """
CREATE TABLE IF NOT EXISTS alert_history (
    camera TEXT NOT NULL, id TEXT NOT NULL, start_utc REAL NOT NULL, score REAL NOT NULL, cause TEXT NOT NULL,
    name TEXT, codebook TEXT, people INTEGER NOT NULL, PRIMARY KEY (camera, id)) STRICT
"""

logger = logging.getLogger(__name__)


class AlertRecord(NamedTuple):
    """One behaviour alert, in the column order of `alert_history`.

    Attributes:
        alert_id: The alert's id.
        start_unix_time_s: Its start time.
        score: Its highest score so far.
        cause: Its cause.
        label_name: The label that it matched, if any.
        codebook_id: The codebook of the model that scored it, or None for the prior model.
        training_person_count: The number of people that this model was trained on.
    """

    alert_id: str
    start_unix_time_s: float
    score: float
    cause: str
    label_name: str | None
    codebook_id: str | None
    training_person_count: int


class AlertHistoryStore:
    """The rows of one camera in `alert_history`."""

    def __init__(self, database: Database, camera: str) -> None:
        self._database = database
        self._camera = camera
        database.try_execute(_TABLE_DEFINITION)

    def load_records(self) -> list[AlertRecord]:
        """Return the records in the order in which they were added. A read error is logged, and gives none."""
        try:
            rows = self._database.fetch_all(
                "SELECT id, start_utc, score, cause, name, codebook, people FROM alert_history "
                "WHERE camera = ? ORDER BY rowid",
                self._camera,
            )
        except sqlite3.Error as error:
            logger.warning(f"{self._camera}: cannot read the alert history ({error}), so its threshold is uncorrected.")
            return []
        return [AlertRecord(*row) for row in rows]

    def save_record(self, record: AlertRecord) -> None:
        """Add or update `record`, and delete the oldest beyond `MAX_RECORDS_PER_CAMERA`. Raises `sqlite3.Error`."""
        with self._database.transaction():
            self._database.execute(_TABLE_DEFINITION)  # The disk may have been full at startup.
            self._database.execute(
                """
                INSERT INTO alert_history VALUES (?, ?, ?, ?, ?, ?, ?, ?)
                ON CONFLICT (camera, id) DO UPDATE
                SET score = excluded.score, cause = excluded.cause, name = excluded.name
                """,
                self._camera,
                *record,
            )
            self._database.execute(
                """
                DELETE FROM alert_history
                WHERE rowid IN (SELECT rowid FROM alert_history WHERE camera = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)
                """,
                self._camera,
                MAX_RECORDS_PER_CAMERA,
            )


def prune_alert_history(database: Database, cutoff_utc: float) -> None:
    """Delete every camera's records that started before the Unix time `cutoff_utc`."""
    database.try_execute("DELETE FROM alert_history WHERE start_utc < ?", cutoff_utc)
