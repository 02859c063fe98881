"""The interface through which other threads, such as the HTTP server's, query and control the cameras."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType

from monitor.alerts.alert import Verdict
from monitor.alerts.feedback import DrawnZone
from monitor.alerts.near_miss import NearMissKind
from monitor.daemon.command_queue import CommandQueue
from monitor.daemon.command_results import LabelSummary, ModelSummary, ZoneSummary
from monitor.daemon.feedback_controller import FeedbackController
from monitor.daemon.learning_controller import LearningController
from monitor.daemon.live_preview import LivePreviewCache, PreviewFrame
from monitor.daemon.near_miss_recorder import NearMissRecorder
from monitor.daemon.status import DaemonStatus, PublishedState
from monitor.model.labels import AlertPolicy, LabelExample
from monitor.scoring.labelling.fisher_embedding import FisherEmbedding
from monitor.storage.near_miss_store import StoredNearMiss
from monitor.storage.track_index import TrackMatch


class CameraCommands:
    """A thread-safe facade over the cameras. It takes camera names, and returns values that never change.

    `get_status`, `get_alert_revision`, `request_preview`, `get_preview_frames` and the two near-miss methods run in
    the calling thread. Every other method blocks until the main loop has executed it, so the main loop must not call
    it. Those methods raise:

    - `NotFoundError` if the camera, or the named zone, label or suppression, does not exist.
    - `UserError` if the command conflicts with the camera's state.
    - `QueueBusyError` if the main loop did not start the command in time.
    - `sqlite3.Error` if a database write failed.
    """

    def __init__(
        self,
        command_queue: CommandQueue,
        feedback_controller: FeedbackController,
        learning_controller: LearningController,
        preview_cache: LivePreviewCache,
        published_state: PublishedState,
        near_miss_recorder: NearMissRecorder,
    ) -> None:
        self._command_queue = command_queue
        self._feedback = feedback_controller
        self._learning = learning_controller
        self._preview_cache = preview_cache
        self._published_state = published_state
        self._near_miss_recorder = near_miss_recorder

    def get_status(self) -> DaemonStatus:
        """Return the status that the main loop last published."""
        return self._published_state.status

    def get_alert_revision(self) -> int:
        """Return a number that increases whenever any alert or near miss changes."""
        return self._published_state.alert_revision

    def request_preview(self, camera_name: str, max_side_px: int) -> None:
        """Request a new preview image, which `get_preview_frames` will return once the reader has sent it."""
        self._preview_cache.request_preview(camera_name, max_side_px)

    def get_preview_frames(self) -> Mapping[str, PreviewFrame]:
        """Return the newest preview frame of each camera that has one, by camera name."""
        return MappingProxyType(self._preview_cache.frames)

    def is_recording_near_misses(self) -> bool:
        """Return the setting `retention.near_misses`."""
        return self._near_miss_recorder.is_enabled

    def list_near_misses(
        self, camera_name: str | None, kind: NearMissKind | None, limit: int, offset: int
    ) -> list[StoredNearMiss]:
        """Return one page of `NearMissStore.list_near_misses`. The camera need not be configured any more."""
        return self._near_miss_recorder.store.list_near_misses(camera_name, kind, limit, offset)

    def set_verdict(self, camera_name: str, alert_id: str, verdict: Verdict, silence_falls: bool = False) -> None:
        """Store the operator's verdict on an alert. The camera need not be configured any more.

        The verdict `normal` creates a suppression. For a possible fall it does so only with `silence_falls`.
        """
        self._execute(self._feedback.set_verdict, camera_name, alert_id, verdict, silence_falls)

    def delete_suppression(self, camera_name: str, alert_id: str) -> None:
        """Revoke a verdict of `normal`, even if retention has deleted its alert."""
        self._execute(self._feedback.delete_suppression, camera_name, alert_id)

    def snooze_alerts(self, camera_name: str, until_unix_time_s: float) -> None:
        """Raise no alerts about people before `until_unix_time_s`. 0 ends the snooze."""
        self._execute(self._feedback.snooze_alerts, camera_name, until_unix_time_s)

    def list_zones(self, camera_name: str) -> tuple[ZoneSummary, ...]:
        """Return the drawn zones and those of the config file."""
        return self._execute(self._feedback.list_zones, camera_name)

    def set_zone(self, camera_name: str, zone_name: str, zone: DrawnZone) -> None:
        """Add or replace a drawn zone. `zone.to_zone()` must succeed."""
        self._execute(self._feedback.set_zone, camera_name, zone_name, zone)

    def delete_zone(self, camera_name: str, zone_name: str) -> None:
        """Delete a drawn zone."""
        self._execute(self._feedback.delete_zone, camera_name, zone_name)

    def list_labels(self, camera_name: str) -> tuple[LabelSummary, ...]:
        """Return the operator's labels and those of the camera's model."""
        return self._execute(self._feedback.list_labels, camera_name)

    def set_label_policy(self, camera_name: str, label_name: str, policy: AlertPolicy) -> None:
        """Set whether matches of an existing label raise alerts. `label_name` is case-insensitive."""
        self._execute(self._feedback.set_label_policy, camera_name, label_name, policy)

    def delete_label(self, camera_name: str, label_name: str) -> None:
        """Delete the operator's examples and policy for a label. The model's examples remain."""
        self._execute(self._feedback.delete_label, camera_name, label_name)

    def assign_label(self, camera_name: str, alert_id: str, label_name: str) -> LabelSummary:
        """Make an alert an example of the normalized `label_name`, and return the updated label."""
        return self._execute(self._feedback.assign_label, camera_name, alert_id, label_name)

    def unassign_label(self, camera_name: str, alert_id: str) -> None:
        """Remove an alert from the examples of its label."""
        self._execute(self._feedback.unassign_label, camera_name, alert_id)

    def get_model_summary(self, camera_name: str, since_unix_time_s: float) -> ModelSummary:
        """Return the camera's model and learning state, with its observed duration since `since_unix_time_s`."""
        return self._execute(self._learning.build_model_summary, camera_name, since_unix_time_s)

    def reset_learning(self, camera_name: str) -> None:
        """Take a snapshot, then clear the models and training data. Zones, suppressions, labels and motifs remain."""
        self._execute(self._learning.reset_learning, camera_name)

    def restore_model(self, camera_name: str) -> str:
        """Undo a recent reset or else the last fit, and return a message that says which."""
        return self._execute(self._learning.restore_model, camera_name)

    def undo_operation(self, camera_name: str, snapshot_id: int | None = None) -> str:
        """Restore the snapshot `snapshot_id`, by default the newest, and return a message for the user."""
        return self._execute(self._learning.undo_operation, camera_name, snapshot_id)

    def search_similar_tracks(
        self, camera_name: str, example: LabelExample, max_match_count: int
    ) -> tuple[list[TrackMatch], int]:
        """Search the camera's ended tracks. The search itself runs in the calling thread.

        Returns:
            The tracks most similar to `example`, best first, and the number of tracks searched.
        """
        track_index, codebook = self._execute(self._learning.prepare_similarity_search, camera_name)
        embedding = FisherEmbedding(codebook)
        return track_index.search_nearest(embedding.embed_example(example), embedding, max_match_count)

    def _execute[**P, T](self, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self._command_queue.submit_and_wait(partial(method, *args, **kwargs))
