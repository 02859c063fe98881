"""Reset, restore and undo for one camera's learning state. Each operation takes a snapshot first."""

from pathlib import Path

from msgspec.structs import replace

from monitor.common.clock import DAY_S
from monitor.common.errors import UserError
from monitor.common.msgpack import encode_record
from monitor.learning.model_paths import get_model_path, get_previous_model_path
from monitor.learning.snapshots import SNAPSHOT_TTL_S, Operation, Snapshot, SnapshotStore
from monitor.model.camera_model import CameraModel
from monitor.model.serialization import ModelCorruptError, ModelVersionError, load_model, save_model
from monitor.storage.track_index import TrackIndex
from monitor.storage.training_store import LearningState, TrainingStore

MAX_RECENT_RESET_AGE_S = DAY_S
"""`restore_model` undoes a reset of up to this age, even if the camera has fitted models since."""


class LearningRollback:
    """Changes one camera's stored learning state.

    The caller ensures that no fit runs and that nothing else writes the camera's training store meanwhile.
    Every operation may raise `UserError`, `OSError` or `sqlite3.Error`.
    """

    def __init__(self, training_store: TrainingStore, state_directory: Path, camera_name: str) -> None:
        self._training_store = training_store
        self._camera_name = camera_name
        self._model_path = get_model_path(state_directory, camera_name)
        self._previous_model_path = get_previous_model_path(state_directory, camera_name)
        self._track_index = TrackIndex(state_directory, camera_name)
        self._snapshot_store = SnapshotStore(state_directory, camera_name)

    def reset_learning(self, detector_name: str, unix_time_s: float, operation: Operation = "reset") -> None:
        """Clear the models, training store and track index. Labels and motifs are kept for the next model."""
        source = self._load_current_model() or self._training_store.load_state() or LearningState(detector_name)
        self._snapshot_store.create_snapshot(self._training_store, operation, unix_time_s, include_track_index=True)
        self._training_store.delete_all_rows(LearningState(detector_name, labels=source.labels, motifs=source.motifs))
        self._model_path.unlink(missing_ok=True)
        self._previous_model_path.unlink(missing_ok=True)
        self._track_index.delete_files()
        self._snapshot_store.evict_snapshots()

    def can_restore(self, unix_time_s: float) -> bool:
        """Return whether `restore_model` has a state to restore."""
        return self._previous_model_path.exists() or self._find_reset_snapshot(unix_time_s) is not None

    def require_restorable(self, unix_time_s: float) -> None:
        """Raise `UserError` if `restore_model` has no state to restore."""
        if not self.can_restore(unix_time_s):
            raise UserError(f"{self._camera_name} has no earlier model. One is kept each time a new model is fitted.")

    def list_snapshots(self) -> list[Snapshot]:
        """Return the snapshots that `undo_operation` can apply, newest first."""
        return self._snapshot_store.list_snapshots()

    def get_snapshot(self, snapshot_id: int | None) -> Snapshot:
        """Return the snapshot `snapshot_id`, or the newest for None. Raise `UserError` if it does not exist."""
        for snapshot in self.list_snapshots():
            if snapshot_id in (None, snapshot.id):
                return snapshot
        raise UserError(
            f"{self._camera_name} has no such change to undo. "
            f"A change can be undone for {SNAPSHOT_TTL_S / DAY_S:g} days."
        )

    def restore_model(self, unix_time_s: float) -> str:
        """Undo a recent reset, or else restore the model from before the last fit.

        Returns:
            A message that tells the user which of the two was done.
        """
        reset_snapshot = self._find_reset_snapshot(unix_time_s)
        if reset_snapshot:
            self._switch_to_snapshot(reset_snapshot, "restore", unix_time_s)
            return f"{self._camera_name}: restored the learning state from before the reset."
        self.require_restorable(unix_time_s)
        self._restore_previous_model(unix_time_s)
        return f"{self._camera_name}: restored the earlier model."

    def undo_operation(self, unix_time_s: float, snapshot_id: int | None = None) -> str:
        """Apply the snapshot `snapshot_id`, by default the newest, and return a message for the user."""
        self._switch_to_snapshot(self.get_snapshot(snapshot_id), "undo", unix_time_s)
        return f"{self._camera_name}: restored the learning state from before that change."

    def _restore_previous_model(self, unix_time_s: float) -> None:
        model = load_model(self._previous_model_path)
        current_model = self._load_current_model()
        if current_model and _encode_annotations(current_model) != _encode_annotations(model):
            model = replace(model, labels=current_model.labels, motifs=current_model.motifs)
        state = self._training_store.load_state() or LearningState(model.detector)
        self._snapshot_store.create_snapshot(self._training_store, "restore", unix_time_s, include_track_index=False)
        save_model(model, self._model_path)
        # The next fit would otherwise reproduce the rejected model from the same tracks.
        self._training_store.delete_tracks_since(state.previous_fitted_utc)
        state.codewords = model.codewords
        state.fitted_person_count = max(state.fitted_person_count, model.person_count)
        self._postpone_fit(state, unix_time_s)
        self._previous_model_path.unlink()
        self._snapshot_store.evict_snapshots()

    def _find_reset_snapshot(self, unix_time_s: float) -> Snapshot | None:
        """Return the newest reset that `restore_model` may undo, preferring one that has a model."""
        candidates = [snapshot for snapshot in self.list_snapshots() if snapshot.operation == "reset"]
        if self._previous_model_path.exists():
            candidates = [
                snapshot
                for snapshot in candidates
                if abs(unix_time_s - snapshot.created_unix_time_s) < MAX_RECENT_RESET_AGE_S
            ]
        if self._model_path.exists():
            candidates = [snapshot for snapshot in candidates if snapshot.has_model]
        return max(candidates, key=lambda snapshot: (snapshot.has_model, snapshot.id), default=None)

    def _switch_to_snapshot(self, snapshot: Snapshot, operation: Operation, unix_time_s: float) -> None:
        current_state = self._training_store.load_state()
        if current_state and snapshot.detector not in (None, current_state.detector):
            raise UserError(
                f"{self._camera_name}: that state was learned with the {snapshot.detector} detector, not "
                f"{current_state.detector}. Start the camera with `detector: {snapshot.detector}` first."
            )
        self._snapshot_store.create_snapshot(self._training_store, operation, unix_time_s, include_track_index=False)
        self._snapshot_store.apply_snapshot(snapshot, self._training_store)
        if snapshot.has_model:
            restored_state = self._training_store.load_state()
            if restored_state:
                self._postpone_fit(restored_state, unix_time_s)
        self._snapshot_store.evict_snapshots()

    def _postpone_fit(self, state: LearningState, unix_time_s: float) -> None:
        """Mark the restored model as just fitted, so that the next fit does not replace it immediately."""
        state.fitted_utc = unix_time_s
        state.is_model_restored = True
        state.fitted_person_count = max(state.fitted_person_count, self._training_store.get_totals().person_count)
        self._training_store.save_state(state)

    def _load_current_model(self) -> CameraModel | None:
        """Return None if the model is absent or undecodable. A read error propagates, as it may be transient."""
        try:
            return load_model(self._model_path) if self._model_path.exists() else None
        except ModelCorruptError, ModelVersionError:
            return None


def _encode_annotations(model: CameraModel) -> bytes:
    """Return the labels and motifs in a comparable form. A converted model keeps its file and id only if unmodified."""
    return encode_record((model.labels, model.motifs))
