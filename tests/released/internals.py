"""Access to what no public interface exposes. Update these imports when modules move; the fixtures never change."""

import hashlib
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from monitor.alerts.evidence import Evidence
from monitor.alerts.feedback import DrawnZone, StoredSuppression
from monitor.common.msgpack import decode_record, encode_record
from monitor.config.loader import load_any_config
from monitor.measurements.view import View
from monitor.model.labels import LabelExample
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import LearningState, TrainingStore

RECORD_TYPES = {
    ("alerts.db", "zones", "body"): DrawnZone,
    ("alerts.db", "lessons", "body"): StoredSuppression,
    ("alerts.db", "evidence", "body"): Evidence,
    ("alerts.db", "examples", "body"): LabelExample,
    ("learning.db", "cameras", "state"): LearningState,
    ("learning.db", "views", "view"): View,
}
"""The type of each MessagePack column, by database, table and column."""


def reencode_record(data: bytes, record_type: type) -> dict:
    """Decode `data` as `record_type`, encode it again, and return the result as untyped values."""
    return msgspec.msgpack.decode(encode_record(decode_record(data, record_type)))


def load_config_file(path: Path) -> object:
    """Load a config for `run`, `scorer` or `reader`, without connecting to anything."""
    return load_any_config(path)


def list_database_columns(state_directory: Path) -> set[tuple]:
    """Create or upgrade both databases, and return each column as (table, index, name)."""
    query = """
        SELECT tables.name, columns.cid, columns.name
        FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'
    """
    columns = set()
    for open_database in (open_alerts_database, open_training_database):
        with closing(open_database(state_directory)) as database:
            columns.update(tuple(row) for row in database.fetch_all(query))
    return columns


def get_training_sample(state_directory: Path, camera: str) -> dict:
    """Return what a refit of `camera` would read from `learning.db`, with the arrays as SHA-256 digests."""
    with closing(open_training_database(state_directory)) as database:
        training_store = TrainingStore(database, camera)
        measurement_sets = training_store.load_measurement_sets()
        rows = np.concatenate([measurement_set.rows for measurement_set in measurement_sets])
        return {
            "durations_s": [measurement_set.duration_s for measurement_set in measurement_sets],
            "columns": {name: hashlib.sha256(rows[name].tobytes()).hexdigest() for name in rows.dtype.names},
            "descriptors": hashlib.sha256(training_store.load_descriptors().tobytes()).hexdigest(),
            "hours": [list(hour) for hour in training_store.load_hourly_counts()],
        }
