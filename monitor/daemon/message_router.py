"""Routes the readers' messages to the components that handle them."""

from collections import defaultdict
from collections.abc import Sequence

from monitor.common.clock import Now
from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.frame_batching import score_frame_batch
from monitor.daemon.live_preview import LivePreviewCache
from monitor.daemon.media_requests import MediaRequester
from monitor.storage.arming_store import ArmingStore
from monitor.transport.messages import FrameResult, Heartbeat, MediaFile, PreviewImage, ReceivedMessage
from monitor.transport.server import TransportServer


class _MessageBatch:
    """At most one frame of each camera, and the other messages that precede those frames."""

    def __init__(self) -> None:
        self.preceding_messages: list[ReceivedMessage] = []
        self.frames: list[tuple[CameraPipeline, FrameResult]] = []


class MessageRouter:
    """Handles each camera's messages in their order of arrival, and batches the frames of different cameras."""

    def __init__(
        self,
        transport_server: TransportServer,
        cameras: CameraRegistry,
        arming_store: ArmingStore,
        preview_cache: LivePreviewCache,
        media_requester: MediaRequester,
    ) -> None:
        self._transport_server = transport_server
        self._cameras = cameras
        self._arming_store = arming_store
        self._preview_cache = preview_cache
        self._media_requester = media_requester

    def route_messages(self, messages: Sequence[ReceivedMessage], now: Now) -> None:
        """Handle `messages`. An exception in one camera does not affect the others."""
        cameras = self._cameras
        batches = defaultdict[int, _MessageBatch](_MessageBatch)
        frame_counts: dict[str, int] = {}
        for message in messages:
            camera_name = message.camera_name
            batch_index = frame_counts.get(camera_name, 0)
            if isinstance(message.payload, FrameResult):
                pipeline = cameras[camera_name]
                pipeline.update_arming(self._arming_store.is_armed(camera_name), now)
                batches[batch_index].frames.append((pipeline, message.payload))
                frame_counts[camera_name] = batch_index + 1
            else:
                batches[batch_index].preceding_messages.append(message)
        for batch in batches.values():
            for message in batch.preceding_messages:
                pipeline = cameras[message.camera_name]
                with cameras.isolate_failure(pipeline):
                    self._handle_message(pipeline, message, now)
            score_frame_batch(batch.frames, now, cameras.report_failure)

    def _handle_message(self, pipeline: CameraPipeline, message: ReceivedMessage, now: Now) -> None:
        payload = message.payload
        match payload:
            case Heartbeat():
                pipeline.handle_heartbeat(message.instance_id, payload, now)
                reader_settings = pipeline.build_reader_settings()
                if payload.settings_id != reader_settings.id:
                    self._transport_server.send_request(pipeline.name, reader_settings)
            case PreviewImage():
                self._preview_cache.store_image(pipeline.name, payload, pipeline.list_people(payload.time_s))
            case MediaFile():
                self._media_requester.handle_media_file(pipeline.name, payload)
