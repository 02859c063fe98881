"""Assembles a `Daemon` from its components."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from monitor.alerts.alert import Alert
from monitor.common.clock import read_clock
from monitor.daemon.alert_publisher import AlertPublisher
from monitor.daemon.camera_manager import CameraManager
from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.command_queue import CommandQueue
from monitor.daemon.commands import CameraCommands
from monitor.daemon.daemon import Daemon
from monitor.daemon.feedback_controller import FeedbackController
from monitor.daemon.learning_controller import LearningController
from monitor.daemon.live_preview import LivePreviewCache
from monitor.daemon.local_readers import LocalReaders
from monitor.daemon.media_requests import MediaRequester
from monitor.daemon.message_router import MessageRouter
from monitor.daemon.near_miss_recorder import NearMissRecorder
from monitor.daemon.pipeline_factory import PipelineFactory
from monitor.daemon.retention import RetentionManager
from monitor.daemon.retention_clock import RetentionClock
from monitor.daemon.status import PublishedState
from monitor.daemon.status_reporter import StatusReporter
from monitor.daemon.stores import open_stores
from monitor.delivery.dispatcher import Dispatcher
from monitor.delivery.mqtt import MqttStateSource
from monitor.storage.state_directory import lock_state_directory
from monitor.transport.server import TransportServer


def create_daemon(
    state_directory: Path,
    on_alert: Callable[[Alert], None],
    exit_stack: ExitStack,
    transport_server: TransportServer | None = None,
) -> Daemon:
    """Lock `state_directory` and return a daemon without cameras or receivers. `Daemon.apply_config` adds them.

    Args:
        state_directory: Holds the databases, models and media. It is created if necessary.
        on_alert: Called with each alert when it starts and when it ends.
        exit_stack: Closing it stops the daemon. The cameras stop first, so that their last events are delivered.
        transport_server: A server for remote readers. Without one, the daemon runs its own readers.

    Raises:
        UserError: The state directory is unusable, or another daemon has locked it.
    """
    state_directory = state_directory.absolute()
    exit_stack.enter_context(lock_state_directory(state_directory))
    now = read_clock()
    retention_clock = RetentionClock(state_directory, now)  # It reads the databases' times before they are opened.
    stores = open_stores(state_directory)
    alert_store = stores.alert_store
    arming_store = stores.arming_store
    media_store = stores.media_store
    published_state = PublishedState(now.monotonic_s)

    mqtt_state_source = MqttStateSource(
        arming_store, stores.mqtt_record_store, media_store, published_state.get_camera_states
    )
    dispatcher = Dispatcher(alert_store, stores.outbox, mqtt_state_source)
    exit_stack.callback(dispatcher.close)

    local_readers = None
    if transport_server is None:
        local_readers = LocalReaders(exit_stack)
        transport_server = local_readers.transport_server

    cameras = CameraRegistry(transport_server.record_processing_failure)
    near_miss_recorder = NearMissRecorder(
        transport_server, cameras, stores.near_miss_store, media_store, published_state
    )
    media_requester = MediaRequester(
        transport_server, cameras, media_store, dispatcher, published_state, near_miss_recorder
    )
    alert_publisher = AlertPublisher(dispatcher, media_requester, published_state, on_alert)
    pipeline_factory = PipelineFactory(
        state_directory,
        stores.training_database,
        alert_publisher.publish_event,
        scorer_batches={},
        publish_near_miss=near_miss_recorder.publish_near_miss,
    )
    feedback_controller = FeedbackController(
        cameras, stores.feedback_store, stores.label_store, media_store, published_state
    )
    learning_controller = LearningController(
        state_directory, cameras, pipeline_factory, feedback_controller, read_clock
    )
    exit_stack.callback(learning_controller.close)
    camera_manager = CameraManager(cameras, pipeline_factory, feedback_controller, arming_store)
    exit_stack.callback(camera_manager.close)
    alert_publisher.end_orphaned_alerts(alert_store.recover_open_alerts())

    preview_cache = LivePreviewCache()
    command_queue = CommandQueue()
    return Daemon(
        stores=stores,
        transport_server=transport_server,
        local_readers=local_readers,
        cameras=cameras,
        camera_manager=camera_manager,
        message_router=MessageRouter(transport_server, cameras, arming_store, preview_cache, media_requester),
        learning_controller=learning_controller,
        alert_publisher=alert_publisher,
        near_miss_recorder=near_miss_recorder,
        dispatcher=dispatcher,
        retention_manager=RetentionManager(state_directory, retention_clock, stores, dispatcher, near_miss_recorder),
        status_reporter=StatusReporter(published_state, transport_server, dispatcher, alert_store, media_store),
        preview_cache=preview_cache,
        command_queue=command_queue,
        commands=CameraCommands(
            command_queue, feedback_controller, learning_controller, preview_cache, published_state, near_miss_recorder
        ),
    )
