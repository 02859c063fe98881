"""One camera's training data: a bounded sample of tracks, motion descriptors, views and hourly person counts.

Each UTC day keeps a uniform random fraction of its tracks. When the sample is full, the day with the most rows halves
its fraction. A day's observed duration is scaled by that fraction, so that false-alert rates remain unbiased.
"""

import logging
import random
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from monitor.common.clock import DAY_S
from monitor.common.msgpack import decode_record, encode_record
from monitor.measurements.codebook import UNSUPERVISED_SAMPLE_SIZE
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.schema import COLUMN_LAYOUT, FEATURES_VERSION, MEASUREMENT_DTYPE, decode_rows
from monitor.measurements.tables import MeasurementSet
from monitor.measurements.track_buffer import BufferedTrack
from monitor.measurements.view import View, find_matching_view
from monitor.model.labels import BehaviourLabel
from monitor.model.motifs import MotifModel
from monitor.storage.sqlite import Database
from monitor.storage.training_database import COLUMNS_BY_TABLE

HISTORY_DAYS = 56
MAX_SAMPLE_ROWS = 250_000
MAX_VIEWS = 8

# Tracks that raised alerts are trained on only if their cause was common on that day. The required number of episodes
# is one for every PEOPLE_PER_COMMON_EPISODE people, clipped to the two limits.
PEOPLE_PER_COMMON_EPISODE = 3
MIN_COMMON_EPISODES = 3
MAX_COMMON_EPISODES = 10

UNSCORED_EPISODE_PREFIX = "stay-"
"""Starts the episode id of a long stay that no model has scored."""

MIN_PEOPLE_PER_UNSCORED_STAY = 100
"""Such stays are trained on if they are this rare. They cannot then shift the usual dwell time, and without them the
calibration would underestimate its tail."""

_DAY_CONDITION = "camera = ? AND day = ? AND view = ?"

logger = logging.getLogger(__name__)


class LearningState(msgspec.Struct):
    """The persistent state of one camera's online learning.

    Attributes:
        detector: The detector that measured the stored tracks.
        features_version: The FEATURES_VERSION of the stored tracks.
        codewords: The codebook, shape (codebook_size, DESCRIPTOR_SIZE). None until it is fitted.
        fitted_utc: The Unix time of the last fit, or 0.
        fitted_person_count: The number of people that had been observed at the last fit.
        previous_fitted_utc: The Unix time of the fit before the last, or 0.
        labels: The last model's labels, which the next fit inherits if there is no model file.
        motifs: The last model's motifs, which are inherited in the same way.
        is_model_restored: Whether the user has restored the current model, so that it is not refitted early.
    """

    detector: str
    features_version: int = msgspec.field(default=FEATURES_VERSION, name="features")
    codewords: np.ndarray | None = None
    fitted_utc: float = 0
    fitted_person_count: int = msgspec.field(default=0, name="fitted_people")
    previous_fitted_utc: float = msgspec.field(default=0, name="previous_utc")
    labels: tuple[BehaviourLabel, ...] = msgspec.field(default=(), name="names")
    motifs: MotifModel | None = None
    is_model_restored: bool = msgspec.field(default=False, name="restored")


class ObservationTotals(NamedTuple):
    """The number of people and the duration that a camera has observed, including what was not sampled."""

    person_count: int
    duration_s: float


class _DayKey(NamedTuple):
    """The primary key of `days`, in the parameter order of _DAY_CONDITION."""

    camera: str
    day_number: int
    view_id: int


class TrainingStore:
    """The rows of one camera in `learning.db`. Writes raise `sqlite3.Error` on a full disk."""

    def __init__(self, database: Database, camera: str) -> None:
        self._database = database
        self._camera = camera

    def load_state(self) -> LearningState | None:
        """Return the learning state, or None if it is absent or unreadable."""
        rows = self._database.fetch_all("SELECT state FROM cameras WHERE camera = ?", self._camera)
        if not rows:
            return None
        try:
            return decode_record(rows[0][0], LearningState)
        except msgspec.DecodeError:
            return None

    def save_state(self, state: LearningState) -> None:
        """Store `state`. If it has a codebook, the descriptors are no longer needed and are deleted."""
        with self._database.transaction():
            self._database.execute(
                "REPLACE INTO cameras (camera, state) VALUES (?, ?)", self._camera, encode_record(state)
            )
            if state.codewords is not None:
                self._database.execute("DELETE FROM descriptors WHERE camera = ?", self._camera)

    def delete_all_rows(self, initial_state: LearningState | None = None) -> None:
        """Delete all of the camera's rows, and store `initial_state` in the same transaction."""
        with self._database.transaction():
            for table in COLUMNS_BY_TABLE:
                self._database.execute(f"DELETE FROM {table} WHERE camera = ?", self._camera)
            if initial_state:
                self.save_state(initial_state)

    def replace_rows(self, source: TrainingStore) -> None:
        """Replace all of the camera's rows, in one transaction, with those of `source` in another database."""
        with self._database.transaction():
            self.delete_all_rows()
            for table, columns in COLUMNS_BY_TABLE.items():
                column_list = ", ".join(columns)
                placeholders = ", ".join("?" * len(columns))
                rows = source._database.fetch_all(
                    f"SELECT {column_list} FROM {table} WHERE camera = ? ORDER BY rowid", source._camera
                )
                self._database.execute_many(f"INSERT INTO {table} ({column_list}) VALUES ({placeholders})", rows)

    def load_views(self) -> dict[int, View]:
        """Return the views by id, most recently used first."""
        rows = self._database.fetch_all(
            "SELECT id, view FROM views WHERE camera = ? ORDER BY seen_utc DESC", self._camera
        )
        return {view_id: decode_record(encoded_view, View) for view_id, encoded_view in rows}

    def register_view(self, view: View, unix_time_s: float) -> int:
        """Store `view` as the current one, and return its id.

        If it matches a stored view, it replaces that view and takes its id. Otherwise the least recently used views
        beyond MAX_VIEWS are deleted with their tracks.
        """
        stored_views = self.load_views()
        view_ids = list(stored_views)
        match_index = find_matching_view(view, list(stored_views.values()))
        # `seen_utc` only orders the views, so it must increase even if the clock was set back.
        min_seen_utc = self._database.fetch_value(
            "SELECT coalesce(max(seen_utc) + 1, 0) FROM views WHERE camera = ?", self._camera
        )
        values = (self._camera, encode_record(view), max(unix_time_s, min_seen_utc))
        with self._database.transaction():
            if match_index is not None:
                view_id = view_ids[match_index]
                self._database.execute(
                    "REPLACE INTO views (id, camera, view, seen_utc) VALUES (?, ?, ?, ?)", view_id, *values
                )
                return view_id
            for evicted_view_id in view_ids[MAX_VIEWS - 1 :]:
                self._delete_view(evicted_view_id)
            self._database.execute("INSERT INTO views (camera, view, seen_utc) VALUES (?, ?, ?)", *values)
            return int(self._database.fetch_value("SELECT max(id) FROM views WHERE camera = ?", self._camera))

    def add_hourly_count(self, hour_start_utc: float, observed_duration_s: float, person_count: int) -> None:
        """Add to the totals of the hour that starts at the Unix time `hour_start_utc`."""
        self._database.execute(
            """
            INSERT INTO hours (camera, hour, watched_s, people) VALUES (?, ?, ?, ?)
            ON CONFLICT (camera, hour) DO UPDATE
            SET watched_s = watched_s + excluded.watched_s, people = people + excluded.people
            """,
            self._camera,
            int(hour_start_utc),
            observed_duration_s,
            person_count,
        )

    def load_hourly_counts(self) -> list[tuple[int, float, int]]:
        """Return (hour_start_utc, observed_duration_s, person_count) for each observed hour."""
        return self._database.fetch_all("SELECT hour, watched_s, people FROM hours WHERE camera = ?", self._camera)

    def add_tracks(
        self, unix_time_s: float, view_id: int, observed_duration_s: float, tracks: Sequence[BufferedTrack]
    ) -> None:
        """Sample from ended tracks, and add them to the totals of their day.

        Args:
            unix_time_s: The current time, which selects the day.
            view_id: The view in which the tracks were measured, from `register_view`.
            observed_duration_s: The time observed since the previous call.
            tracks: The tracks that ended in that time.
        """
        day_key = _DayKey(self._camera, int(unix_time_s // DAY_S), view_id)
        with self._database.transaction():
            self._database.execute("INSERT OR IGNORE INTO days (camera, day, view) VALUES (?, ?, ?)", *day_key)
            sampled_row_count = self._insert_sampled_tracks(day_key, unix_time_s, tracks)
            person_count = sum(track.is_person for track in tracks)
            self._database.execute(
                f"""
                UPDATE days SET watched_s = watched_s + ?, people = people + ?, rows = rows + ?
                WHERE {_DAY_CONDITION}
                """,
                observed_duration_s,
                person_count,
                sampled_row_count,
                *day_key,
            )
            self._insert_descriptors(tracks)
            self._enforce_sample_limit()

    def prune_history(self, cutoff_utc: float, unix_time_s: float) -> None:
        """Delete and log the rows that have expired.

        Rows dated far after `unix_time_s` were written under a wrong clock, unless the clock is wrong now. They are
        therefore deleted only after the camera has been observed on HISTORY_DAYS / 2 days under the current clock.

        Args:
            cutoff_utc: The UTC days that ended before this Unix time have expired.
            unix_time_s: The wall clock.
        """
        self._delete_days("<", int(cutoff_utc // DAY_S), f"older than {HISTORY_DAYS} days")
        recent_day_count = self._database.fetch_value(
            f"SELECT count(DISTINCT hour / {DAY_S}) FROM hours WHERE camera = ? AND hour BETWEEN ? AND ?",
            self._camera,
            unix_time_s - HISTORY_DAYS * DAY_S,
            unix_time_s,
        )
        if recent_day_count >= HISTORY_DAYS / 2:
            last_plausible_day = int(unix_time_s // DAY_S) + HISTORY_DAYS
            self._delete_days(">", last_plausible_day, f"dated over {HISTORY_DAYS} days in the future")

    def delete_tracks_since(self, since_utc: float) -> None:
        """Delete the tracks and totals of the UTC day that contains `since_utc`, and of all later days."""
        first_day_number = int(since_utc // DAY_S)
        with self._database.transaction():
            self._database.execute("DELETE FROM days WHERE camera = ? AND day >= ?", self._camera, first_day_number)
            self._database.execute("DELETE FROM tracks WHERE camera = ? AND day >= ?", self._camera, first_day_number)

    def get_totals(self) -> ObservationTotals:
        """Return the totals of all stored days."""
        rows = self._database.fetch_all(
            "SELECT total(people), total(watched_s) FROM days WHERE camera = ?", self._camera
        )
        person_count, duration_s = rows[0]
        return ObservationTotals(int(person_count), duration_s)

    def count_descriptors(self) -> int:
        """Return the number of stored motion descriptors."""
        descriptor_count: int = self._database.fetch_value(
            "SELECT count(*) FROM descriptors WHERE camera = ?", self._camera
        )
        return descriptor_count

    def load_descriptors(self) -> np.ndarray:
        """Return the motion descriptors as float16, shape (descriptor_count, DESCRIPTOR_SIZE)."""
        rows = self._database.fetch_all("SELECT descriptor FROM descriptors WHERE camera = ?", self._camera)
        data = b"".join(descriptor for (descriptor,) in rows)
        return np.frombuffer(data, np.float16).reshape(-1, DESCRIPTOR_SIZE)

    def load_measurement_sets(self) -> list[MeasurementSet]:
        """Return one set for each day and view, without the tracks that raised alerts with a rare cause."""
        day_rows = self._database.fetch_all(
            "SELECT day, view, watched_s, people, share FROM days WHERE camera = ? ORDER BY day", self._camera
        )
        views = self.load_views()
        measurement_sets = []
        for day_number, view_id, observed_duration_s, person_count, sampling_fraction in day_rows:
            day_key = _DayKey(self._camera, day_number, view_id)
            common_causes = self._find_common_causes(day_key, person_count, sampling_fraction)
            has_few_stays = (
                self._count_unscored_stays(day_key) * MIN_PEOPLE_PER_UNSCORED_STAY <= person_count * sampling_fraction
            )
            rows = self._load_measurements(day_key, common_causes, include_unscored_stays=has_few_stays)
            measurement_sets.append(MeasurementSet(rows, observed_duration_s * sampling_fraction, views[view_id]))
        return measurement_sets

    def _find_common_causes(self, day_key: _DayKey, person_count: int, sampling_fraction: float) -> set[str]:
        required_episode_count = np.clip(
            person_count / PEOPLE_PER_COMMON_EPISODE * sampling_fraction,
            MIN_COMMON_EPISODES,
            max(MAX_COMMON_EPISODES * sampling_fraction, MIN_COMMON_EPISODES),
        )
        rows = self._database.fetch_all(
            f"SELECT cause, count(DISTINCT episode) FROM tracks WHERE {_DAY_CONDITION} GROUP BY cause", *day_key
        )
        return {cause for cause, episode_count in rows if episode_count >= required_episode_count}

    def _count_unscored_stays(self, day_key: _DayKey) -> int:
        statement = f"SELECT count(*) FROM tracks WHERE {_DAY_CONDITION} AND episode LIKE ?"
        return int(self._database.fetch_value(statement, *day_key, f"{UNSCORED_EPISODE_PREFIX}%"))

    def _load_measurements(self, day_key: _DayKey, common_causes: set[str], include_unscored_stays: bool) -> np.ndarray:
        """Return the day's measurements in time order. Tracks are renumbered, as ids repeat between connections."""
        track_tables = [np.empty(0, MEASUREMENT_DTYPE)]
        stored_tracks = self._database.fetch_all(
            f"SELECT episode, cause, layout, rows FROM tracks WHERE {_DAY_CONDITION}", *day_key
        )
        for episode_id, cause, layout, data in stored_tracks:
            is_unscored_stay = (episode_id or "").startswith(UNSCORED_EPISODE_PREFIX)
            if cause is None or cause in common_causes or (is_unscored_stay and include_unscored_stays):
                track_rows = decode_rows(layout, data).copy()
                track_rows["track"] = len(track_tables) + 1
                track_tables.append(track_rows)
        rows = np.concatenate(track_tables)
        return rows[np.argsort(rows["time_s"], kind="stable")]

    def _insert_sampled_tracks(self, day_key: _DayKey, unix_time_s: float, tracks: Sequence[BufferedTrack]) -> int:
        """Store each track whose random key is below the day's sampling fraction. Return their total row count."""
        sampling_fraction = self._database.fetch_value(f"SELECT share FROM days WHERE {_DAY_CONDITION}", *day_key)
        sampled_row_count = 0
        for track in tracks:
            sampling_key = random.random()
            if sampling_key >= sampling_fraction:
                continue
            self._database.execute(
                """
                INSERT INTO tracks (camera, day, view, utc, lot, episode, cause, count, layout, rows)
                VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                """,
                *day_key,
                unix_time_s,
                sampling_key,
                track.episode_id,
                track.cause,
                track.row_count,
                COLUMN_LAYOUT,
                track.row_bytes,
            )
            sampled_row_count += track.row_count
        return sampled_row_count

    def _insert_descriptors(self, tracks: Sequence[BufferedTrack]) -> None:
        rows = [(self._camera, descriptor) for track in tracks for descriptor in track.descriptors]
        if rows:
            remaining_capacity = max(0, UNSUPERVISED_SAMPLE_SIZE - self.count_descriptors())
            self._database.execute_many(
                "INSERT INTO descriptors (camera, descriptor) VALUES (?, ?)", rows[:remaining_capacity]
            )

    def _enforce_sample_limit(self) -> None:
        """Halve the sampling fraction of the largest day until the sample has at most MAX_SAMPLE_ROWS rows."""
        while self._count_sampled_rows() > MAX_SAMPLE_ROWS:
            days_by_size = self._database.fetch_all(
                "SELECT day, view, share / 2 FROM days WHERE camera = ? ORDER BY rows DESC", self._camera
            )
            day_number, view_id, sampling_fraction = days_by_size[0]
            day_key = _DayKey(self._camera, day_number, view_id)
            self._database.execute(
                f"DELETE FROM tracks WHERE {_DAY_CONDITION} AND lot >= ?", *day_key, sampling_fraction
            )
            row_count = self._database.fetch_value(f"SELECT total(count) FROM tracks WHERE {_DAY_CONDITION}", *day_key)
            self._database.execute(
                f"UPDATE days SET share = ?, rows = ? WHERE {_DAY_CONDITION}", sampling_fraction, row_count, *day_key
            )

    def _count_sampled_rows(self) -> int:
        return int(self._database.fetch_value("SELECT total(rows) FROM days WHERE camera = ?", self._camera))

    def _delete_view(self, view_id: int) -> None:
        self._database.execute("DELETE FROM views WHERE camera = ? AND id = ?", self._camera, view_id)
        self._database.execute("DELETE FROM days WHERE camera = ? AND view = ?", self._camera, view_id)
        self._database.execute("DELETE FROM tracks WHERE camera = ? AND view = ?", self._camera, view_id)

    def _delete_days(self, operator: Literal["<", ">"], day_number: int, reason: str) -> None:
        """Delete the rows whose day satisfies `day <operator> day_number`, and log them with `reason`."""
        parameters = (self._camera, day_number)
        with self._database.transaction():
            self._database.execute(f"DELETE FROM days WHERE camera = ? AND day {operator} ?", *parameters)
            track_count = self._database.execute(
                f"DELETE FROM tracks WHERE camera = ? AND day {operator} ?", *parameters
            )
            hour_count = self._database.execute(
                f"DELETE FROM hours WHERE camera = ? AND hour / {DAY_S} {operator} ?", *parameters
            )
        if track_count or hour_count:
            logger.info(
                f"{self._camera}: deleted {track_count} learning tracks and {hour_count} hourly counts {reason}."
            )
