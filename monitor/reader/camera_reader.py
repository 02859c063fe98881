"""The main loop of a reader process."""

import logging
import math
import time

import numpy as np

from detectors.base import Detector
from monitor.measurements.codebook import Codebook
from monitor.reader.media_capture import MediaEncoder, MediaEvent
from monitor.reader.stream_session import StreamSession
from monitor.transport.client import TransportClient
from monitor.transport.messages import (
    HEARTBEAT_INTERVAL_S,
    MAX_ERROR_MESSAGE_LENGTH,
    Heartbeat,
    MediaFile,
    MediaRequest,
    PreviewImage,
    PreviewRequest,
    ReaderCounters,
    ReaderSettings,
)
from monitor.video.annotation import render_annotated_jpeg
from monitor.video.decode_progress import DecodeProgress
from monitor.video.packet_source import PacketSource, ReceivedPacket, SourceClosed, SourceEvent, SourceOpened
from monitor.video.streams import READ_TIMEOUT_S, StreamSource
from monitor.vision.frame_analyzer import FrameAnalyzer

PACKET_TIMEOUT_S = 0.1
PREVIEW_JPEG_QUALITY = 70
MAX_CURRENT_EVENT_AGE_S = 1.0
"""The last analyzed frame serves as the snapshot of an event that is more recent than this."""
MAX_CURRENT_BACKLOG_AGE_S = 5.0
"""A scorer that is further behind is processing a backlog, so its current time is not the reader's."""

_NO_BOXES = np.empty((0, 4))

logger = logging.getLogger(__name__)


class CameraReader:
    """Reads one camera, sends its measurements and heartbeats to the scorer, and serves the scorer's requests.

    The camera is not opened until the scorer has sent `ReaderSettings`.

    Args:
        source: The camera's stream.
        detector: The detector for all connections to the camera.
        client: The connection to the scorer.
    """

    def __init__(self, source: StreamSource, detector: Detector, client: TransportClient) -> None:
        self._source = source
        self._detector = detector
        self._client = client
        self._settings: ReaderSettings | None = None
        self._codebook: Codebook | None = None
        self._packet_source: PacketSource | None = None
        self._session: StreamSession | None = None  # Kept after its connection closes, to serve media requests.
        self._close_event: SourceClosed | None = None  # Set from a disconnection until the next packet.
        self._media_encoder = MediaEncoder()
        self._counters = ReaderCounters()
        self._decode_progress = DecodeProgress()
        self._last_packet_monotonic_s = -math.inf
        self._last_heartbeat_monotonic_s = -math.inf
        self._max_frame_age_s = 0.0
        self._was_up = False
        self._last_logged_status = ""

    @property
    def is_stalled(self) -> bool:
        """True if the thread that reads the camera is blocked beyond its timeouts."""
        return self._packet_source is not None and self._packet_source.is_stalled

    def run_step(self) -> None:
        """Serve pending requests, then process at most one packet. Wait up to `PACKET_TIMEOUT_S` for that packet."""
        while (request := self._client.receive_request()) is not None:
            match request:
                case ReaderSettings():
                    self._apply_settings(request)
                case PreviewRequest():
                    self._handle_preview_request(request)
                case MediaRequest():
                    self._handle_media_request(request)
        self._send_heartbeat_if_due()
        self._send_encoded_media()
        if self._packet_source is None:
            time.sleep(PACKET_TIMEOUT_S)
            return
        event = self._packet_source.get_next_event(PACKET_TIMEOUT_S)
        if event is not None:
            self.handle_source_event(event)

    def handle_source_event(self, event: SourceEvent) -> None:
        """Process a new connection to the camera, a packet, or the end of a connection."""
        match event:
            case ReceivedPacket():
                self._handle_packet(event)
            case SourceOpened():
                self._start_session(event)
            case SourceClosed():
                self._handle_source_closed(event)

    def _start_session(self, event: SourceOpened) -> None:
        reference_view = self._session.view if self._session else None
        if reference_view is None and self._settings is not None:
            reference_view = self._settings.reference_view
        analyzer = FrameAnalyzer(self._detector, self._codebook, reference_view)
        self._session = StreamSession(event.container, self._source, analyzer, self._counters, self._decode_progress)
        self._counters.connections += 1

    def _handle_packet(self, received_packet: ReceivedPacket) -> None:
        if self._session is None:
            return
        if received_packet.packet.size:  # An empty packet only flushes the decoder.
            self._close_event = None
            self._last_packet_monotonic_s = time.monotonic()
            self._send_heartbeat_if_due()
        for frame_result in self._session.process_packet(received_packet, self._client.backlog_age_s):
            self._max_frame_age_s = max(self._max_frame_age_s, frame_result.age_s)
            self._client.send_message(frame_result)

    def _handle_source_closed(self, event: SourceClosed) -> None:
        if self._source.loop and not event.error_message:
            return  # The file restarts, so the camera stays up.
        self._close_event = event
        self._last_packet_monotonic_s = -math.inf
        self._last_heartbeat_monotonic_s = -math.inf

    def _apply_settings(self, settings: ReaderSettings) -> None:
        self._settings = settings
        self._codebook = None if settings.codewords is None else Codebook(settings.codewords)
        if self._packet_source is None:
            self._packet_source = PacketSource(self._source)
        if self._session is not None:
            self._session.apply_settings(self._codebook)

    def _handle_media_request(self, request: MediaRequest) -> None:
        """Send or schedule the event's media. If its video is unavailable, send none, since other video misleads."""
        session = self._session
        if session is None or request.connection_id not in (None, session.connection_id):
            return
        latest = session.last_analyzed_frame
        if latest is None:
            return
        if request.time_s is None:
            is_scorer_current = self._client.backlog_age_s < MAX_CURRENT_BACKLOG_AGE_S
            packet_time_s = session.last_packet_time_s if is_scorer_current else None
            is_current_event = True
        else:
            packet_time_s = session.find_packet_time_s(request.time_s)
            is_current_event = latest.frame.time_s - request.time_s < MAX_CURRENT_EVENT_AGE_S
            if not request.include_clip and request.track_id not in latest.rows["track"]:
                is_current_event = False  # Without a clip, the snapshot is the only image that can show the track.
        if packet_time_s is None:
            return

        event = MediaEvent(request, packet_time_s, session.packet_buffer, session.row_history)
        if is_current_event:
            boxes = latest.rows["box"][latest.rows["track"] == request.track_id]
            self._client.send_message(MediaFile(request.alert_id, "jpg", render_annotated_jpeg(latest.frame, boxes)))
            self._media_encoder.schedule_clip(event)
        else:
            self._media_encoder.schedule_snapshot_and_clip(event)

    def _handle_preview_request(self, request: PreviewRequest) -> None:
        latest = self._session.last_analyzed_frame if self._session else None
        if latest is not None and latest.frame.time_s != request.cached_time_s:
            jpeg = render_annotated_jpeg(latest.frame, _NO_BOXES, request.max_side_px, PREVIEW_JPEG_QUALITY)
            self._client.send_message(PreviewImage(latest.frame.time_s, jpeg))

    def _send_encoded_media(self) -> None:
        if self._session is not None and self._close_event is None:
            self._media_encoder.submit_complete_clips(self._session.packet_buffer, self._session.last_packet_time_s)
        else:
            self._media_encoder.submit_complete_clips(None, 0.0)
        for media_file in self._media_encoder.pop_encoded_files():
            self._client.send_message(media_file)

    def _send_heartbeat_if_due(self) -> None:
        """Send a heartbeat every `HEARTBEAT_INTERVAL_S`, and at once when the camera goes up or down."""
        now_s = time.monotonic()
        is_up = now_s - self._last_packet_monotonic_s < READ_TIMEOUT_S
        if is_up == self._was_up and now_s - self._last_heartbeat_monotonic_s < HEARTBEAT_INTERVAL_S:
            return
        if self._settings is None and not self._client.is_connected:
            return

        close_event = self._close_event
        error_message = close_event.error_message if close_event else None
        if is_up:
            error_message = self._decode_progress.error
        if self._client.is_remote:
            self._log_camera_status(is_up, error_message)
        heartbeat = Heartbeat(
            settings_id=self._settings.id if self._settings else None,
            is_up=is_up,
            has_ended=close_event is not None and close_event.error_message is None,
            error_message=self._format_error_for_scorer(error_message) if error_message else None,
            max_frame_age_s=self._max_frame_age_s,
            counters=self._counters,
            undecoded_duration_s=self._decode_progress.undecoded_s,
            failed_keyframe_count=self._decode_progress.keyframe_count,
        )
        self._client.send_message(heartbeat)
        self._was_up = is_up
        self._last_heartbeat_monotonic_s = now_s
        self._max_frame_age_s = 0.0

    def _log_camera_status(self, is_up: bool, error_message: str | None) -> None:
        """Log each change of the camera's status. For a local reader, the scorer does this."""
        if not (error_message or is_up):
            return
        status = error_message or "Video is arriving."
        if status != self._last_logged_status:
            logger.info(f"{self._client.camera_name}: {status}")
            self._last_logged_status = status

    def _format_error_for_scorer(self, error_message: str) -> str:
        """Truncate `error_message`. For a remote scorer, also remove the camera's address."""
        if self._client.is_remote:
            error_message = error_message.replace(repr(self._source.url), "The camera")
        return error_message[-MAX_ERROR_MESSAGE_LENGTH:]
