"""The schema of `learning.db`, and the queries that span its cameras.

| Table | One row for each | Columns that need explanation |
|---|---|---|
| `cameras` | camera | `state` is a `LearningState` |
| `views` | camera orientation | `seen_utc` orders the views by last use |
| `days` | UTC day and view | `share` is the sampling fraction; `rows` counts the sampled measurements |
| `tracks` | sampled track | `lot` is its random sampling key; `rows` holds `count` measurements in `layout` |
| `descriptors` | motion descriptor | kept only until the codebook is fitted |
| `hours` | hour | `hour` is its start as a Unix time |

`watched_s` is the duration for which the camera was observed.
"""

from pathlib import Path

from monitor.storage.sqlite import Database, open_database

DATABASE_FILENAME = "learning.db"
FORMAT_VERSION = 1
COLUMNS_BY_TABLE = {
    "cameras": ("camera", "state"),
    "views": ("id", "camera", "view", "seen_utc"),
    "days": ("camera", "day", "view", "watched_s", "people", "share", "rows"),
    "tracks": ("camera", "day", "view", "utc", "lot", "episode", "cause", "count", "layout", "rows"),
    "descriptors": ("camera", "descriptor"),
    "hours": ("camera", "hour", "watched_s", "people"),
}

_SCHEMA = """
CREATE TABLE cameras (camera TEXT PRIMARY KEY, state BLOB);
CREATE TABLE views (id INTEGER PRIMARY KEY AUTOINCREMENT, camera TEXT, view BLOB, seen_utc REAL);
CREATE TABLE days (
    camera TEXT, day INTEGER, view INTEGER, watched_s REAL DEFAULT 0, people INTEGER DEFAULT 0,
    share REAL DEFAULT 1, rows INTEGER DEFAULT 0, PRIMARY KEY (camera, day, view));
CREATE TABLE tracks (
    camera TEXT, day INTEGER, view INTEGER, utc REAL, lot REAL, episode TEXT, cause TEXT, count INTEGER,
    layout TEXT, rows BLOB);
CREATE INDEX tracks_by_day ON tracks (camera, day, view);
CREATE TABLE descriptors (camera TEXT, descriptor BLOB);
CREATE INDEX descriptors_by_camera ON descriptors (camera);
CREATE TABLE hours (camera TEXT, hour INTEGER, watched_s REAL, people INTEGER, PRIMARY KEY (camera, hour))
"""


def open_training_database(state_directory: Path) -> Database:
    """Open a new connection to `learning.db`, and create the file if necessary. Raises `UserError`."""
    database = open_database(state_directory / DATABASE_FILENAME, _SCHEMA, FORMAT_VERSION)
    database.execute("PRAGMA synchronous = NORMAL")  # A power failure may lose the last tracks, but corrupts nothing.
    return database


def list_cameras(database: Database) -> list[str]:
    """Return the sorted names of the cameras that have a learning state."""
    return [camera for (camera,) in database.fetch_all("SELECT camera FROM cameras ORDER BY camera")]


def list_cameras_with_history(database: Database) -> list[str]:
    """Return the names of the cameras that have hourly counts or sampled days."""
    return [camera for (camera,) in database.fetch_all("SELECT camera FROM hours UNION SELECT camera FROM days")]


def list_stale_cameras(database: Database, cutoff_utc: float) -> list[str]:
    """Return the names of the cameras whose last observed hour started before the Unix time `cutoff_utc`."""
    rows = database.fetch_all("SELECT camera FROM hours GROUP BY camera HAVING max(hour) < ?", cutoff_utc)
    return [camera for (camera,) in rows]
