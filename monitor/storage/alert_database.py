"""The schema of `alerts.db`.

| Table | Content | Written by |
|---|---|---|
| `alerts` | the latest version of each alert | `AlertStore`; `verdict` and `name` by the feedback stores |
| `events` | the outbox: each change of an alert | `AlertStore` |
| `receivers`, `receiver_details` | each receiver's cursor in `events` | `Outbox` |
| `disarmed` | the disarmed cameras | `ArmingStore` |
| `mqtt_cameras` | what MQTT brokers retain | `MqttRecordStore` |
| `evidence`, `lessons`, `zones`, `snoozes` | evidence, suppressions, drawn zones, snoozes | `FeedbackStore` |
| `names`, `examples` | behaviour labels | `LabelStore` |
| `near_misses` | each day's highest episodes that raised no alert | `NearMissStore` |

`alerts.name` is the label that an operator assigned, or else the label that the alert matched, which is in its body.
"""

from itertools import combinations
from pathlib import Path

from monitor.storage.sqlite import Database, open_database

DATABASE_FILENAME = "alerts.db"
FORMAT_VERSION = 2

_VERSION_1_TABLES = """
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, camera TEXT, start_utc REAL, open INTEGER, body TEXT, kind TEXT,
    verdict TEXT);
CREATE INDEX open_alerts ON alerts (open) WHERE open;
CREATE TABLE events (number INTEGER PRIMARY KEY, change TEXT, body TEXT);
CREATE TABLE receivers (name TEXT PRIMARY KEY, delivered INTEGER);
CREATE TABLE disarmed (camera TEXT PRIMARY KEY);
CREATE TABLE snoozes (camera TEXT PRIMARY KEY, until_utc REAL);
CREATE TABLE zones (camera TEXT, name TEXT, body BLOB, PRIMARY KEY (camera, name));
CREATE TABLE lessons (id TEXT PRIMARY KEY, camera TEXT, body BLOB);
CREATE TABLE evidence (id TEXT PRIMARY KEY, body BLOB);
CREATE TRIGGER alert_removed AFTER DELETE ON alerts BEGIN DELETE FROM evidence WHERE id = old.id; END
"""
_FILTER_COLUMNS = ("camera", "kind", "verdict")
_MIGRATIONS = (
    """
    ALTER TABLE alerts ADD COLUMN name TEXT COLLATE NOCASE;
    CREATE INDEX by_name_time ON alerts (name, start_utc) WHERE name IS NOT NULL;
    CREATE TABLE names (camera TEXT, key TEXT, label TEXT, policy TEXT, PRIMARY KEY (camera, key));
    CREATE TABLE examples (id TEXT PRIMARY KEY, camera TEXT, key TEXT, body BLOB);
    CREATE INDEX examples_by_name ON examples (camera, key)
    """,
)
# Release 0.2.0 ignores these tables and this code works without them, so they do not change FORMAT_VERSION.
_OPTIONAL_TABLES = (
    "receiver_details (name TEXT PRIMARY KEY, type TEXT, digest TEXT, removed_utc REAL) STRICT",
    "mqtt_cameras (namespace TEXT, camera TEXT, snapshot_utc REAL, PRIMARY KEY (namespace, camera)) STRICT",
    "near_misses (id TEXT PRIMARY KEY, camera TEXT, kind TEXT, day TEXT, score REAL NOT NULL, start_utc REAL NOT NULL, "
    "body TEXT) STRICT",
)
_OPTIONAL_INDEXES = (
    "near_misses_by_camera ON near_misses (camera, kind, day)",
    "near_misses_by_rank ON near_misses (day DESC, score DESC)",
    "near_misses_by_time ON near_misses (start_utc)",
)


def open_alerts_database(state_directory: Path) -> Database:
    """Open a new connection to `alerts.db`, and create or migrate the file if necessary. Raises `UserError`."""
    schema = ";".join([_VERSION_1_TABLES, *_build_filter_index_statements(), *_MIGRATIONS])
    database = open_database(state_directory / DATABASE_FILENAME, schema, FORMAT_VERSION, _MIGRATIONS)
    for table_definition in _OPTIONAL_TABLES:
        database.try_execute(f"CREATE TABLE IF NOT EXISTS {table_definition}")
    for index_definition in _OPTIONAL_INDEXES:
        database.try_execute(f"CREATE INDEX IF NOT EXISTS {index_definition}")
    return database


def _build_filter_index_statements() -> list[str]:
    """Index each subset of _FILTER_COLUMNS, so that the cost of a page of alerts depends only on its length."""
    statements = []
    for column_count in range(len(_FILTER_COLUMNS) + 1):
        for columns in combinations(_FILTER_COLUMNS, column_count):
            index_name = f"by_{'_'.join(columns)}_time"
            column_list = ", ".join([*columns, "start_utc"])
            statements.append(f"CREATE INDEX {index_name} ON alerts ({column_list})")
    return statements
