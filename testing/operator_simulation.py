"""A simulated camera with an operator: its alerts are stored, and commands run through the daemon's controllers."""

from unittest.mock import Mock

from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.command_queue import CommandQueue
from monitor.daemon.commands import CameraCommands
from monitor.daemon.feedback_controller import FeedbackController
from monitor.daemon.learning_controller import LearningController
from monitor.daemon.live_preview import LivePreviewCache
from monitor.daemon.near_miss_recorder import NearMissRecorder
from monitor.daemon.status import PublishedState
from monitor.daemon.stores import open_stores
from testing.simulation import CAMERA_NAME, CameraSimulation


class InlineCommandQueue(CommandQueue):
    """Runs each command in the calling thread."""

    def submit_and_wait(self, command, timeout_s=None):
        """Return the result of `command`."""
        return command()


class OperatorSimulation(CameraSimulation):
    """A `CameraSimulation` with stored alerts and feedback. A second one on the same directory acts like a restart.

    Attributes:
        commands: A `CameraCommands` for the camera `CAMERA_NAME`.
    """

    def __init__(self, state_directory, *arguments, **settings):
        super().__init__(state_directory, *arguments, **settings)
        stores = open_stores(state_directory)
        self.alert_store = stores.alert_store
        self.alert_queries = stores.alert_queries
        self.feedback_store = stores.feedback_store
        self._stored_event_count = 0

        cameras = CameraRegistry(count_failure=lambda: None)
        cameras.set_pipelines({CAMERA_NAME: self.pipeline})
        published_state = PublishedState(self.now.monotonic_s)
        self._feedback_controller = FeedbackController(
            cameras, stores.feedback_store, stores.label_store, stores.media_store, published_state
        )
        learning_controller = LearningController(
            state_directory, cameras, self._pipeline_factory, self._feedback_controller, lambda: self.now
        )
        self.commands = CameraCommands(
            InlineCommandQueue(),
            self._feedback_controller,
            learning_controller,
            LivePreviewCache(),
            published_state,
            Mock(NearMissRecorder),
        )
        self._feedback_controller.reload_feedback(self.pipeline)

    def store_alerts(self):
        """Store the events and the evidence that are not stored yet."""
        for event_type, alert in self.events[self._stored_event_count :]:
            self.alert_store.record_event(event_type, alert)
        self._stored_event_count = len(self.events)
        self._feedback_controller.save_evidence(self.pipeline)

    def set_verdicts(self, alerts, verdict):
        """Store all alerts, then give `verdict` to each of `alerts`."""
        self.store_alerts()
        for alert in alerts:
            self.commands.set_verdict(CAMERA_NAME, alert.id, verdict)
