"""The scorer's main loop. `factory.create_daemon` constructs it."""

import math
import time
from collections.abc import Mapping

from monitor.common.clock import Now, read_clock
from monitor.config.schema import DaemonConfig, ReceiverConfig
from monitor.daemon.alert_publisher import AlertPublisher
from monitor.daemon.camera_manager import CameraManager
from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.camera_spec import CameraSpec
from monitor.daemon.command_queue import CommandQueue
from monitor.daemon.commands import CameraCommands
from monitor.daemon.learning_controller import LearningController
from monitor.daemon.live_preview import LivePreviewCache
from monitor.daemon.local_readers import LocalReaders
from monitor.daemon.message_router import MessageRouter
from monitor.daemon.near_miss_recorder import NearMissRecorder
from monitor.daemon.retention import RetentionManager
from monitor.daemon.status import DaemonStatus
from monitor.daemon.status_reporter import StatusReporter
from monitor.daemon.stores import DaemonStores
from monitor.delivery.dispatcher import Dispatcher
from monitor.transport.server import TransportServer

POLL_INTERVAL_S = 0.25

BATCH_INTERVAL_S = 0.05
"""Messages accumulate for this long, because a batch of fifty frames costs about as much as a batch of one."""

MAX_MESSAGES_PER_BATCH = 2000

_TIMEOUT_ROUNDING_S = 0.001
"""The transport rounds a timeout down to whole milliseconds."""


class Daemon:
    """Receives reader messages, does the periodic work and runs queued commands, all on one thread.

    Attributes:
        commands: The interface to the cameras for other threads.
        alert_queries: Read access to the stored alerts, for any thread.
        alert_store: Write access to the stored alerts, for any thread.
        media_store: The snapshots and clips. Any thread may look up files.
        command_queue: The queue behind `commands`.
        preview_cache: The preview frames behind `commands`.
        cameras: The running pipelines. Only the main loop may use them.
        near_miss_recorder: The destination of their near misses. Only the main loop may use it.
    """

    def __init__(
        self,
        *,
        stores: DaemonStores,
        transport_server: TransportServer,
        local_readers: LocalReaders | None,
        cameras: CameraRegistry,
        camera_manager: CameraManager,
        message_router: MessageRouter,
        learning_controller: LearningController,
        alert_publisher: AlertPublisher,
        near_miss_recorder: NearMissRecorder,
        dispatcher: Dispatcher,
        retention_manager: RetentionManager,
        status_reporter: StatusReporter,
        preview_cache: LivePreviewCache,
        command_queue: CommandQueue,
        commands: CameraCommands,
    ) -> None:
        self.commands = commands
        self.alert_queries = stores.alert_queries
        self.alert_store = stores.alert_store
        self.media_store = stores.media_store
        self.command_queue = command_queue
        self.preview_cache = preview_cache
        self.cameras = cameras
        self.near_miss_recorder = near_miss_recorder
        self._transport_server = transport_server
        self._local_readers = local_readers
        self._camera_manager = camera_manager
        self._message_router = message_router
        self._learning_controller = learning_controller
        self._alert_publisher = alert_publisher
        self._dispatcher = dispatcher
        self._retention_manager = retention_manager
        self._status_reporter = status_reporter
        self._receiver_configs: Mapping[str, ReceiverConfig] = {}
        self._last_poll_monotonic_s = -math.inf
        self._last_batch_monotonic_s = -math.inf
        self._last_config_monotonic_s = read_clock().monotonic_s

    def get_status(self) -> DaemonStatus:
        """Return the latest status. Any thread may call this."""
        return self.commands.get_status()

    def set_reload_result(self, is_ok: bool) -> None:
        """Record whether the last config reload succeeded, for the next status."""
        self._status_reporter.set_reload_result(is_ok)

    def apply_config(self, config: DaemonConfig, camera_specs: Mapping[str, CameraSpec]) -> None:
        """Apply `config`. Only the cameras and receivers that changed are restarted.

        If this raises, the previous config remains entirely in force.
        """
        now = read_clock()
        self._dispatcher.configure_receivers(config.receivers)
        try:
            new_pipelines = self._camera_manager.create_pipelines(camera_specs, now)
        except Exception:
            self._dispatcher.configure_receivers(self._receiver_configs)
            raise
        self._receiver_configs = config.receivers
        self._camera_manager.apply_specs(camera_specs, new_pipelines, now)
        self._transport_server.set_cameras(camera_specs)
        if self._local_readers:
            self._local_readers.set_readers({name: spec.reader_spec for name, spec in camera_specs.items()})
        self._alert_publisher.set_external_url(config.http.external_url)
        self.near_miss_recorder.set_config(config.retention.near_misses, config.timezone)
        self._retention_manager.set_config(config.retention)
        self._last_config_monotonic_s = now.monotonic_s
        self._poll_components(now)

    def run_iteration(self) -> None:
        """Handle the messages that have arrived, waiting at most `POLL_INTERVAL_S` for them, and run one command."""
        self._receive_messages()
        now = read_clock()
        if now.monotonic_s - self._last_poll_monotonic_s >= POLL_INTERVAL_S:
            self._poll_components(now)
        for camera_name, preview_request in self.preview_cache.pop_due_requests(now.monotonic_s):
            self._transport_server.send_request(camera_name, preview_request)
        self.command_queue.run_next_command()

    def _receive_messages(self) -> None:
        """Receive and route one batch of messages. It does not wait while a command is pending."""
        if not self.command_queue.has_pending_commands:
            time.sleep(max(0, self._last_batch_monotonic_s + BATCH_INTERVAL_S - read_clock().monotonic_s))
        timeout_s = 0.0
        if not self.command_queue.has_pending_commands:
            next_poll_monotonic_s = self._last_poll_monotonic_s + POLL_INTERVAL_S
            timeout_s = max(0, next_poll_monotonic_s - read_clock().monotonic_s + _TIMEOUT_ROUNDING_S)
        messages = self._transport_server.receive_messages(timeout_s, MAX_MESSAGES_PER_BATCH)
        if messages:
            now = read_clock()
            self._last_batch_monotonic_s = now.monotonic_s
            self._message_router.route_messages(messages, now)

    def _poll_components(self, now: Now) -> None:
        self._last_poll_monotonic_s = now.monotonic_s
        self._camera_manager.poll_cameras(POLL_INTERVAL_S, now)
        reader_problem = None
        if self._local_readers:
            self._local_readers.repair_failures()
            silence_s = now.monotonic_s - max(self._last_batch_monotonic_s, self._last_config_monotonic_s)
            reader_problem = self._local_readers.get_problem(silence_s)
        self._learning_controller.poll_restore_requests()
        self._learning_controller.poll_fits(now)
        self._retention_manager.apply_retention_if_due(self.cameras, now)
        self.near_miss_recorder.poll(now)
        self._status_reporter.publish_status(self._camera_manager.get_camera_statuses(), reader_problem, now)
