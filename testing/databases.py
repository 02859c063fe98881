"""Alerts and `alerts.db` files for tests."""

import gzip
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from monitor.alerts.alert import create_test_alert
from monitor.storage.alert_database import open_alerts_database
from monitor.storage.alert_store import AlertStore
from monitor.storage.outbox import Outbox

CAMERA_NAME = "Front/#door"
"""It contains characters that are special in paths and in MQTT topics."""

_VERSION_1_DATABASE_PATH = Path(__file__).parent / "fixtures" / "alerts-1.db.gz"


def make_alert(start_utc=None, **fields):
    """Return an open behaviour alert of CAMERA_NAME that starts at `start_utc`, by default now."""
    alert = create_test_alert(start_utc or time.time())
    return replace(alert, **{"kind": "behaviour", "source": CAMERA_NAME, **fields})


def make_ended_alert(alert):
    """Return `alert` with an end time."""
    return replace(alert, end_utc=alert.start_utc)


def open_event_stores(state_directory):
    """Return an `AlertStore` and its `Outbox` on a new connection, as after a restart of the daemon."""
    database = open_alerts_database(state_directory)
    alert_store = AlertStore(database)
    return alert_store, Outbox(database, alert_store)


def drain_events(outbox, receiver_name):
    """Mark all of the receiver's pending events as delivered, and return them."""
    events = []
    while event := outbox.seek_next_event(receiver_name):
        events.append(event)
        outbox.mark_delivered(receiver_name, event)
    return events


def copy_version_1_alerts_database(state_directory):
    """Copy an `alerts.db` that release 0.1.0 wrote into `state_directory`, and return its path."""
    path = state_directory / "alerts.db"
    path.write_bytes(gzip.decompress(_VERSION_1_DATABASE_PATH.read_bytes()))
    return path


def execute_sql(database_path, statement, *parameters):
    """Run and commit `statement` on a plain connection that migrates nothing, and return its rows."""
    with closing(sqlite3.connect(database_path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def corrupt_stored_values(database_path, sql_literal):
    """Migrate the database, open its alerts, and set every encoded value to `sql_literal`. Return the table names."""
    open_alerts_database(database_path.parent).close()
    execute_sql(database_path, "UPDATE alerts SET open = 1")
    execute_sql(database_path, "INSERT INTO names (camera, key, label, policy) VALUES ('gate', 'a', 'a', 'usual')")
    execute_sql(database_path, "INSERT INTO examples (id, camera, key) VALUES ('id', 'gate', 'a')")
    columns_by_table = dict.fromkeys(("zones", "lessons", "examples", "events", "alerts", "evidence"), "body")
    columns_by_table |= {"names": "policy", "receivers": "delivered"}
    for table, column in columns_by_table.items():
        execute_sql(database_path, f"UPDATE {table} SET {column} = {sql_literal}")
    return set(columns_by_table)
