"""Schedules the fits of the running cameras, and queries, resets and restores their learning state."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from monitor.common.clock import Now
from monitor.common.errors import UserError
from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.command_results import ModelSummary
from monitor.daemon.feedback_controller import FeedbackController
from monitor.daemon.pipeline_factory import PipelineFactory
from monitor.learning.fit_scheduler import FitScheduler
from monitor.learning.restore_requests import RestoreRequest, process_restore_requests
from monitor.learning.rollback import LearningRollback
from monitor.measurements.codebook import Codebook
from monitor.storage.track_index import TrackIndex

logger = logging.getLogger(__name__)


class LearningController:
    """Implements the learning methods of `CameraCommands`. Only the main loop may use it."""

    def __init__(
        self,
        state_directory: Path,
        cameras: CameraRegistry,
        pipeline_factory: PipelineFactory,
        feedback_controller: FeedbackController,
        read_clock: Callable[[], Now],
    ) -> None:
        self._state_directory = state_directory
        self._cameras = cameras
        self._pipeline_factory = pipeline_factory
        self._feedback_controller = feedback_controller
        self._read_clock = read_clock
        self._fit_scheduler = FitScheduler(state_directory)

    def poll_restore_requests(self) -> None:
        """Execute the pending `slda-monitor restore` commands."""
        with suppress(OSError, sqlite3.Error):  # The command reports its own timeout.
            process_restore_requests(self._state_directory, self._handle_restore_request)

    def poll_fits(self, now: Now) -> None:
        """Supervise the running fit, or start the next one that is due."""
        learners = {name: pipeline.learner for name, pipeline in self._cameras.items() if pipeline.learner}
        self._fit_scheduler.poll_fits(learners, now)

    def close(self) -> None:
        """Kill the running fit, if any."""
        self._fit_scheduler.close()

    def build_model_summary(self, camera_name: str, since_unix_time_s: float) -> ModelSummary:
        """Flush the camera's hourly counts, and summarize its model and learning state."""
        pipeline = self._cameras.require_pipeline(camera_name)
        now = self._read_clock()
        pipeline.flush(now)
        hourly_counts = self._pipeline_factory.create_training_store(camera_name).load_hourly_counts()
        observed_duration_s = sum(
            duration_s
            for hour_start_utc, duration_s, _ in hourly_counts
            if since_unix_time_s <= hour_start_utc <= now.unix_time_s
        )
        rollback = self._create_rollback(pipeline) if pipeline.learner else None
        model = pipeline.scoring_model
        spec = pipeline.spec
        feedback = pipeline.feedback
        return ModelSummary(
            is_learning_enabled=pipeline.learner is not None,
            model=model,
            scene=model.find_scene(pipeline.view) if model else None,
            suppressions=tuple(feedback.suppressions),
            threshold=pipeline.threshold,
            false_alerts_per_day=spec.false_alerts_per_day,
            observed_duration_s=observed_duration_s,
            can_restore=rollback is not None and rollback.can_restore(now.unix_time_s),
            snapshots=tuple(rollback.list_snapshots()) if rollback else (),
        )

    def prepare_similarity_search(self, camera_name: str) -> tuple[TrackIndex, Codebook]:
        """Index the camera's ended tracks, and return an index handle and a codebook that any thread may use."""
        pipeline = self._cameras.require_pipeline(camera_name)
        model = pipeline.model
        if model is None:
            raise UserError("This camera is still learning. It stores tracks once it has a model.")
        pipeline.flush_track_index()
        return TrackIndex(self._state_directory, camera_name), model.codebook

    def reset_learning(self, camera_name: str) -> None:
        """Clear the camera's learning state, after a snapshot."""
        pipeline = self._cameras.require_pipeline(camera_name)
        rollback = self._create_rollback(pipeline)
        spec = pipeline.spec
        now = self._read_clock()
        with self._change_learning_state(pipeline, now):
            rollback.reset_learning(spec.detector_name, now.unix_time_s)
        logger.info(f"{camera_name}: learning was reset. To undo that, run `slda-monitor restore`.")

    def restore_model(self, camera_name: str) -> str:
        """Undo a recent reset or else the last fit, and return a message that says which."""
        pipeline = self._cameras.require_pipeline(camera_name)
        rollback = self._create_rollback(pipeline)
        now = self._read_clock()
        rollback.require_restorable(now.unix_time_s)
        with self._change_learning_state(pipeline, now):
            message = rollback.restore_model(now.unix_time_s)
        logger.info(message)
        return message

    def undo_operation(self, camera_name: str, snapshot_id: int | None = None) -> str:
        """Restore the snapshot `snapshot_id`, by default the newest, and return a message for the user."""
        pipeline = self._cameras.require_pipeline(camera_name)
        rollback = self._create_rollback(pipeline)
        snapshot = rollback.get_snapshot(snapshot_id)
        now = self._read_clock()
        with self._change_learning_state(pipeline, now):
            message = rollback.undo_operation(now.unix_time_s, snapshot.id)
        logger.info(message)
        return message

    def _handle_restore_request(self, request: RestoreRequest) -> str:
        camera_name = request.camera_name
        if camera_name not in self._cameras:
            raise UserError(f"The daemon has no camera called {camera_name}. It has: {', '.join(self._cameras)}.")
        return self.undo_operation(camera_name) if request.is_undo else self.restore_model(camera_name)

    def _create_rollback(self, pipeline: CameraPipeline) -> LearningRollback:
        if pipeline.learner is None:
            raise UserError("This camera has a `model` in the config file. Remove that setting to let it learn.")
        training_store = self._pipeline_factory.create_training_store(pipeline.name)
        return LearningRollback(training_store, self._state_directory, pipeline.name)

    @contextmanager
    def _change_learning_state(self, pipeline: CameraPipeline, now: Now) -> Iterator[None]:
        """Stop the camera's fit and flush its buffers before the body, and reload its stored state afterwards."""
        if pipeline.learner:
            self._fit_scheduler.cancel_fit(pipeline.learner)
        pipeline.end_all_tracks()
        pipeline.flush(now)
        try:
            try:
                yield
            finally:
                pipeline.replace_recorder(
                    self._pipeline_factory.create_recorder(pipeline.name, pipeline.spec, now), now
                )
            self._feedback_controller.reload_feedback(pipeline)
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"{pipeline.name}: cannot change its learning state ({error}). Nothing was lost.") from None
