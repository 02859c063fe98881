"""Stores the highest near misses of each day."""

import math
from datetime import date
from typing import NamedTuple

import msgspec

from monitor.alerts.near_miss import NearMiss, NearMissKind
from monitor.storage.decoding import decode_near_miss, decode_or_skip
from monitor.storage.sqlite import Database

MAX_NEAR_MISSES_PER_DAY = 10
"""For each camera and each kind. An operator can review this many snapshots in under a minute."""


class StoredNearMiss(NamedTuple):
    """A near miss, and the date in ISO 8601 on which it is ranked."""

    near_miss: NearMiss
    day: str


class NearMissStore:
    """The table `near_misses` of `alerts.db`. Any thread may use it. Its methods may raise `sqlite3.Error`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add_near_miss(self, near_miss: NearMiss, day: date) -> list[str]:
        """Rank `near_miss` among those of its camera, kind and `day`. Of two equal scores, the earlier one stays.

        Returns:
            The IDs that are not among the highest `MAX_NEAR_MISSES_PER_DAY`, and are therefore no longer stored.
            They may include the ID of `near_miss`.
        """
        group = (near_miss.source, near_miss.kind, day.isoformat())
        with self._database.transaction():
            ranked_rows = self._database.fetch_all(
                "SELECT id, score FROM near_misses WHERE camera = ? AND kind = ? AND day = ? "
                "ORDER BY score DESC, start_utc",
                *group,
            )
            lowest_rows = ranked_rows[MAX_NEAR_MISSES_PER_DAY - 1 :]
            if any(score >= near_miss.score for _, score in lowest_rows):
                return [near_miss.id]
            displaced_ids = [near_miss_id for near_miss_id, _ in lowest_rows]
            for displaced_id in displaced_ids:
                self._database.execute("DELETE FROM near_misses WHERE id = ?", displaced_id)
            self._database.execute(
                "INSERT INTO near_misses (camera, kind, day, id, score, start_utc, body) VALUES (?, ?, ?, ?, ?, ?, ?)",
                *group,
                near_miss.id,
                near_miss.score,
                near_miss.start_utc.timestamp(),
                msgspec.json.encode(near_miss).decode(),
            )
        return displaced_ids

    def get_min_ranked_score(self, camera_name: str, kind: NearMissKind, day: date) -> float:
        """Return the score that a further near miss of that camera, kind and `day` must exceed. It may be -inf."""
        score: float | None = self._database.fetch_value(
            "SELECT score FROM near_misses WHERE camera = ? AND kind = ? AND day = ? "
            "ORDER BY score DESC LIMIT 1 OFFSET ?",
            camera_name,
            kind,
            day.isoformat(),
            MAX_NEAR_MISSES_PER_DAY - 1,
        )
        return -math.inf if score is None else score

    def list_near_misses(
        self, camera_name: str | None, kind: NearMissKind | None, limit: int, offset: int = 0
    ) -> list[StoredNearMiss]:
        """Return one page, with the newest day first and the highest score first within a day.

        Args:
            camera_name: None selects all cameras.
            kind: None selects both kinds.
            limit: The maximum length of the page. Unreadable rows are omitted from it.
            offset: The number of rows before the page.
        """
        filters = {column: value for column, value in (("camera", camera_name), ("kind", kind)) if value is not None}
        condition = " AND ".join(f"{column} = ?" for column in filters) or "TRUE"
        rows = self._database.fetch_all(
            f"SELECT id, day, body FROM near_misses WHERE {condition} "
            "ORDER BY day DESC, score DESC, start_utc, id LIMIT ? OFFSET ?",
            *filters.values(),
            limit,
            offset,
        )
        return [
            StoredNearMiss(near_miss, day)
            for near_miss_id, day, body in rows
            if (near_miss := decode_or_skip(decode_near_miss, body, f"near miss {near_miss_id}"))
        ]

    def get_stored_ids(self) -> set[str]:
        """Return the IDs of all stored near misses."""
        return {near_miss_id for (near_miss_id,) in self._database.fetch_all("SELECT id FROM near_misses")}

    def prune_near_misses(self, cutoff_utc: float, future_cutoff_utc: float | None = None) -> int:
        """Delete those that started before `cutoff_utc` or after `future_cutoff_utc`, and return their count."""
        return self._database.execute(
            "DELETE FROM near_misses WHERE start_utc < ? OR start_utc > ?", cutoff_utc, future_cutoff_utc
        )
