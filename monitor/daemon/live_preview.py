"""Live preview images. A reader encodes one only on request, and gets a request only while a viewer is polling."""

import itertools
import math
import threading

import msgspec

from monitor.alerts.evidence_recorder import TrackedPerson
from monitor.transport.messages import PreviewImage, PreviewRequest

MIN_REQUEST_INTERVAL_S = 0.12
"""The minimum time between two requests to one camera, however many viewers it has."""

PREVIEW_RETENTION_S = 5.0
"""A frame is discarded this long after the last request, so that the next viewer does not get an outdated one."""


class PreviewFrame(msgspec.Struct, frozen=True):
    """One preview image with its annotations.

    Attributes:
        serial: Increases with each frame of any camera.
        time_s: The stream time of the image.
        jpeg: The encoded image.
        people: The people in the image.
    """

    serial: int
    time_s: float
    jpeg: bytes
    people: tuple[TrackedPerson, ...]


class LivePreviewCache:
    """Holds only the newest frame of each camera, so nothing is queued for a slow viewer.

    Any thread may call `request_preview` and read `frames`. The other methods belong to the main loop.

    Attributes:
        frames: The newest frames, by camera name. The dictionary is replaced, never modified.
    """

    def __init__(self) -> None:
        self.frames: dict[str, PreviewFrame] = {}
        self._requested_sides_px: dict[str, int] = {}
        self._request_lock = threading.Lock()
        self._last_request_times_s: dict[str, float] = {}
        self._serial_numbers = itertools.count(1)

    def request_preview(self, camera_name: str, max_side_px: int) -> None:
        """Schedule a request for a new image. The largest `max_side_px` of the pending calls is used."""
        with self._request_lock:
            self._requested_sides_px[camera_name] = max(max_side_px, self._requested_sides_px.get(camera_name, 0))

    def pop_due_requests(self, monotonic_s: float) -> list[tuple[str, PreviewRequest]]:
        """Return the requests to send now, with their camera names, and discard the expired frames."""
        due_requests = []
        with self._request_lock:
            for camera_name in list(self._requested_sides_px):
                if monotonic_s - self._last_request_times_s.get(camera_name, -math.inf) < MIN_REQUEST_INTERVAL_S:
                    continue
                self._last_request_times_s[camera_name] = monotonic_s
                cached_frame = self.frames.get(camera_name)
                cached_time_s = cached_frame.time_s if cached_frame else None
                max_side_px = self._requested_sides_px.pop(camera_name)
                due_requests.append((camera_name, PreviewRequest(max_side_px, cached_time_s)))
        self._discard_expired_frames(monotonic_s)
        return due_requests

    def store_image(self, camera_name: str, image: PreviewImage, people: tuple[TrackedPerson, ...]) -> None:
        """Replace the camera's frame, unless no image was requested recently."""
        if camera_name in self._last_request_times_s:
            frame = PreviewFrame(next(self._serial_numbers), image.time_s, image.jpeg, people)
            self.frames = self.frames | {camera_name: frame}

    def _discard_expired_frames(self, monotonic_s: float) -> None:
        request_times_s = self._last_request_times_s
        if not request_times_s or monotonic_s - min(request_times_s.values()) <= PREVIEW_RETENTION_S:
            return
        self._last_request_times_s = {
            camera_name: request_time_s
            for camera_name, request_time_s in request_times_s.items()
            if monotonic_s - request_time_s <= PREVIEW_RETENTION_S
        }
        self.frames = {name: frame for name, frame in self.frames.items() if name in self._last_request_times_s}
