"""Creates camera pipelines from their stored state."""

from pathlib import Path

from monitor.alerts.lifecycle import PublishEvent
from monitor.alerts.near_miss import PublishNearMiss
from monitor.common.clock import Now
from monitor.daemon.alert_rate_controller import AlertRateController
from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.camera_spec import CameraSpec
from monitor.learning.track_recorder import TrackRecorder
from monitor.scoring.online_scorer import ScorerBatches
from monitor.storage.alert_history import AlertHistoryStore
from monitor.storage.sqlite import Database
from monitor.storage.training_store import TrainingStore


class PipelineFactory:
    """Holds the resources that all pipelines share. Its methods may raise `sqlite3.Error` or `OSError`."""

    def __init__(
        self,
        state_directory: Path,
        training_database: Database,
        publish_event: PublishEvent,
        scorer_batches: ScorerBatches,
        publish_near_miss: PublishNearMiss,
    ) -> None:
        self._state_directory = state_directory
        self._training_database = training_database
        self._publish_event = publish_event
        self._scorer_batches = scorer_batches
        self._publish_near_miss = publish_near_miss

    def create_pipeline(self, camera_name: str, spec: CameraSpec, now: Now) -> CameraPipeline:
        """Return a new pipeline, without the operator's feedback."""
        recorder = self.create_recorder(camera_name, spec, now)
        rate_controller = AlertRateController(camera_name, AlertHistoryStore(self._training_database, camera_name))
        return CameraPipeline(
            camera_name,
            spec,
            recorder,
            rate_controller,
            self._publish_event,
            self._publish_near_miss,
            self._scorer_batches,
            now,
        )

    def create_recorder(self, camera_name: str, spec: CameraSpec, now: Now) -> TrackRecorder:
        """Return a recorder that has loaded the camera's stored learning state."""
        training_store = self.create_training_store(camera_name)
        return TrackRecorder(camera_name, spec.to_recorder_settings(), training_store, self._state_directory, now)

    def create_training_store(self, camera_name: str) -> TrainingStore:
        """Return the camera's training store."""
        return TrainingStore(self._training_database, camera_name)
