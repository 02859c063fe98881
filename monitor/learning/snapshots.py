"""Snapshots of one camera's learning state, so that a reset or a restore can be undone.

A snapshot is the directory `undo/CAMERA/ID` in the state directory. It is complete before the live state changes,
and it is deleted only after it has been applied, so an interrupted operation loses nothing.
"""

import logging
import shutil
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec

from monitor.common.clock import DAY_S
from monitor.common.files import write_atomically
from monitor.common.text import make_slug
from monitor.learning.model_paths import get_model_path, get_previous_model_path
from monitor.storage.track_index import TrackIndex
from monitor.storage.training_database import DATABASE_FILENAME, open_training_database
from monitor.storage.training_store import TrainingStore

MAX_SNAPSHOTS_PER_CAMERA = 3
SNAPSHOT_TTL_S = 7 * DAY_S
_METADATA_FILENAME = "snapshot.json"

Operation = Literal["reset", "restore", "undo", "detector_change"]

logger = logging.getLogger(__name__)


class Snapshot(msgspec.Struct, frozen=True):
    """The metadata of one snapshot.

    Attributes:
        id: Sequence number within the camera. It orders snapshots regardless of the wall clock.
        operation: The operation that replaced this state.
        created_unix_time_s: The time of that operation.
        detector: The detector that measured the tracks, or None if nothing was recorded.
        has_model: Whether the state includes a model.
        person_count: Number of people in the training store.
    """

    id: int
    operation: Operation
    created_unix_time_s: float = msgspec.field(name="created_utc")
    detector: str | None
    has_model: bool
    person_count: int = msgspec.field(name="people")


class SnapshotStore:
    """Creates, lists and applies the snapshots of one camera. No fit may run while it changes the state."""

    def __init__(self, state_directory: Path, camera_name: str) -> None:
        self._camera_name = camera_name
        self._directory = state_directory / "undo" / make_slug(camera_name)
        self._index_directory = TrackIndex(state_directory, camera_name).directory
        self._model_paths_by_filename = {
            "model": get_model_path(state_directory, camera_name),
            "previous": get_previous_model_path(state_directory, camera_name),
        }

    def list_snapshots(self) -> list[Snapshot]:
        """Return the complete snapshots, newest first."""
        snapshots = [_read_metadata(directory) for directory in self._directory.glob("[0-9]*")]
        return sorted((snapshot for snapshot in snapshots if snapshot), key=lambda snapshot: -snapshot.id)

    def create_snapshot(
        self, training_store: TrainingStore, operation: Operation, unix_time_s: float, *, include_track_index: bool
    ) -> Snapshot:
        """Copy the camera's training store and models, and its track index if `include_track_index` is set."""
        used_ids = [int(path.name) for path in self._directory.glob("[0-9]*") if path.name.isdecimal()]
        state = training_store.load_state()
        snapshot = Snapshot(
            id=max(used_ids, default=0) + 1,
            operation=operation,
            created_unix_time_s=unix_time_s,
            detector=state.detector if state else None,
            has_model=self._model_paths_by_filename["model"].exists(),
            person_count=training_store.get_totals().person_count,
        )
        partial_directory = self._directory / "partial"
        shutil.rmtree(partial_directory, ignore_errors=True)
        try:
            partial_directory.mkdir(parents=True)
            with closing(open_training_database(partial_directory)) as database:
                TrainingStore(database, self._camera_name).replace_rows(training_store)
            for filename, model_path in self._model_paths_by_filename.items():
                if model_path.exists():
                    _link_file(model_path, partial_directory / filename)
            if include_track_index:
                _link_files(self._index_directory.glob("*.tracks"), partial_directory / "tracks")
            write_atomically(partial_directory / _METADATA_FILENAME, msgspec.json.encode(snapshot))
            partial_directory.rename(self._directory / str(snapshot.id))
        finally:
            shutil.rmtree(partial_directory, ignore_errors=True)
        return snapshot

    def apply_snapshot(self, snapshot: Snapshot, training_store: TrainingStore) -> None:
        """Replace the training store and models with those of `snapshot`, merge its track index, and delete it."""
        snapshot_directory = self._directory / str(snapshot.id)
        database_path = snapshot_directory / DATABASE_FILENAME
        if not database_path.exists():
            raise FileNotFoundError(f"{database_path} is missing")
        with closing(open_training_database(snapshot_directory)) as database:
            training_store.replace_rows(TrainingStore(database, self._camera_name))
        for filename, model_path in self._model_paths_by_filename.items():
            if (snapshot_directory / filename).exists():
                _link_file(snapshot_directory / filename, model_path)
            else:
                model_path.unlink(missing_ok=True)
        _link_files(snapshot_directory.glob("tracks/*.tracks"), self._index_directory)
        _delete_snapshot_directory(snapshot_directory)

    def evict_snapshots(self) -> None:
        """Keep `MAX_SNAPSHOTS_PER_CAMERA`: the newest, then those that have a model, then the more recent."""
        older_snapshots = sorted(self.list_snapshots()[1:], key=lambda snapshot: (not snapshot.has_model, -snapshot.id))
        for snapshot in older_snapshots[MAX_SNAPSHOTS_PER_CAMERA - 1 :]:
            _delete_snapshot_directory(self._directory / str(snapshot.id))
            logger.info(
                f"{self._camera_name}: deleted undo snapshot {snapshot.id}. "
                f"The limit is {MAX_SNAPSHOTS_PER_CAMERA} per camera."
            )


def prune_snapshots(state_directory: Path, unix_time_s: float) -> None:
    """Delete every camera's snapshots that are incomplete, or older than `SNAPSHOT_TTL_S` at `unix_time_s`."""
    for snapshot_directory in state_directory.glob("undo/*/*/"):
        snapshot = _read_metadata(snapshot_directory)
        if snapshot is None or snapshot.created_unix_time_s + SNAPSHOT_TTL_S < unix_time_s:
            _delete_snapshot_directory(snapshot_directory)
            logger.info(f"Deleted the {'expired' if snapshot else 'incomplete'} undo snapshot {snapshot_directory}.")


def _read_metadata(snapshot_directory: Path) -> Snapshot | None:
    """Return None if the metadata is absent or invalid. Other read errors propagate, as they may be transient."""
    try:
        return msgspec.json.decode((snapshot_directory / _METADATA_FILENAME).read_bytes(), type=Snapshot)
    except FileNotFoundError, NotADirectoryError, msgspec.DecodeError:
        return None


def _delete_snapshot_directory(snapshot_directory: Path) -> None:
    """Delete the metadata first, so that a partly deleted snapshot is never applied."""
    (snapshot_directory / _METADATA_FILENAME).unlink(missing_ok=True)
    shutil.rmtree(snapshot_directory)


def _link_files(source_paths: Iterable[Path], output_directory: Path) -> None:
    for source_path in source_paths:
        _link_file(source_path, output_directory / source_path.name)


def _link_file(source_path: Path, output_path: Path) -> None:
    """Replace `output_path` atomically with a hard link to `source_path`, or a copy where links are unsupported."""
    output_path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = output_path.with_name(f".{output_path.name}.partial")
    partial_path.unlink(missing_ok=True)
    try:
        try:
            partial_path.hardlink_to(source_path)
        except OSError:
            shutil.copyfile(source_path, partial_path)
        partial_path.replace(output_path)
    finally:
        partial_path.unlink(missing_ok=True)
