"""Requests each new alert's snapshot and clip from its reader, and stores them on arrival."""

from monitor.alerts.alert import Alert
from monitor.alerts.near_miss import NEAR_MISS_ID_SUFFIX
from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.near_miss_recorder import NearMissRecorder
from monitor.daemon.status import PublishedState
from monitor.delivery.dispatcher import Dispatcher
from monitor.storage.media_store import MediaStore
from monitor.transport.messages import MediaFile, MediaRequest
from monitor.transport.server import TransportServer

MAX_REMEMBERED_REQUESTS = 1000


class MediaRequester:
    """Accepts a media file only for an alert that it requested, and only from that alert's camera."""

    def __init__(
        self,
        transport_server: TransportServer,
        cameras: CameraRegistry,
        media_store: MediaStore,
        dispatcher: Dispatcher,
        published_state: PublishedState,
        near_miss_recorder: NearMissRecorder,
    ) -> None:
        self._transport_server = transport_server
        self._cameras = cameras
        self._media_store = media_store
        self._dispatcher = dispatcher
        self._published_state = published_state
        self._near_miss_recorder = near_miss_recorder
        self._requested_alerts: dict[str, Alert] = {}  # by id, oldest first

    def request_media(self, alert: Alert) -> None:
        """Request the media at the start time of `alert` or, if it has no track, at the present time."""
        pipeline = self._cameras.get(alert.source)
        if pipeline and alert.track is not None:
            request = MediaRequest(alert.id, alert.track, alert.start_s, pipeline.connection_id)
        else:
            request = MediaRequest(alert.id, alert.track, None)
        self._transport_server.send_request(alert.source, request)
        self._requested_alerts[alert.id] = alert
        if len(self._requested_alerts) > MAX_REMEMBERED_REQUESTS:
            oldest_alert_id = next(iter(self._requested_alerts))
            del self._requested_alerts[oldest_alert_id]

    def handle_media_file(self, camera_name: str, media_file: MediaFile) -> None:
        """Store `media_file`, and publish a `snapshot` event if it is an alert's image."""
        if media_file.alert_id.endswith(NEAR_MISS_ID_SUFFIX):
            self._near_miss_recorder.handle_media_file(camera_name, media_file)
            return
        alert = self._requested_alerts.get(media_file.alert_id)
        if alert is None or alert.source != camera_name:
            return
        is_saved = self._media_store.save_file(alert.id, media_file.extension, media_file.data)
        self._published_state.increment_alert_revision()
        if is_saved and media_file.extension == "jpg":
            self._dispatcher.publish_event("snapshot", alert)
