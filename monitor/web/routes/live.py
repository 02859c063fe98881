"""The route for live previews. Clients poll it, so a slow client receives fewer frames and nothing is queued."""

import time
from http import HTTPStatus
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response

from monitor.daemon.commands import CameraCommands
from monitor.daemon.live_preview import PreviewFrame
from monitor.daemon.status import CameraStatus
from monitor.web.responses import build_json_response, describe_response

MAX_VIEWERS = 16
VIEWER_TIMEOUT_S = 5.0

_MAX_VIEWER_ID_LENGTH = 40
_LARGE_PREVIEW_SIDE_PX = 960
_SMALL_PREVIEW_SIDE_PX = 480
_MAX_LARGE_PREVIEWS = 4
"""A request for more cameras than this receives small previews."""


class LiveUpdate(msgspec.Struct, frozen=True):
    """The current state of the cameras.

    Attributes:
        revision: Changes whenever any alert changes.
        cameras: The status of every camera.
        preview_frames: The new frames of the requested cameras, by camera name. Each JPEG is base64-encoded.
    """

    revision: int
    cameras: tuple[CameraStatus, ...]
    preview_frames: dict[str, PreviewFrame] = msgspec.field(name="sights")


class _ViewerLimiter:
    """Bounds the number of clients that receive previews. Only the event loop's thread may use it."""

    def __init__(self) -> None:
        self._last_request_times_s: dict[str, float] = {}

    def register_viewer(self, viewer_id: str, monotonic_s: float) -> None:
        """Record a request from `viewer_id`, or respond with 429 if `MAX_VIEWERS` others are active."""
        self._last_request_times_s = {
            active_id: request_time_s
            for active_id, request_time_s in self._last_request_times_s.items()
            if monotonic_s - request_time_s <= VIEWER_TIMEOUT_S
        }
        if viewer_id not in self._last_request_times_s and len(self._last_request_times_s) >= MAX_VIEWERS:
            detail = f"The limit of {MAX_VIEWERS} live viewers is reached. Close another page."
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, detail)
        self._last_request_times_s[viewer_id] = monotonic_s


def create_router(commands: CameraCommands) -> APIRouter:
    """Return the route, with its own set of active viewers."""
    router = APIRouter(tags=["cameras"])
    viewer_limiter = _ViewerLimiter()

    @router.get("/api/live", openapi_extra=describe_response(LiveUpdate))
    async def get_live_update(
        camera: Annotated[list[str] | None, Query(description="A camera to preview. It can be repeated.")] = None,
        viewer: Annotated[
            str, Query(max_length=_MAX_VIEWER_ID_LENGTH, description="Any constant identifier of this client.")
        ] = "",
        after: Annotated[int, Query(description="The highest `serial` that this client has received.")] = 0,
    ) -> Response:
        """Return the newest preview frames, and request the next ones. Call it again to receive those."""
        camera_statuses = commands.get_status().cameras
        preview_frames = commands.get_preview_frames()
        camera_names = {status.name for status in camera_statuses}.intersection(camera or ())
        if camera_names:
            viewer_limiter.register_viewer(viewer, time.monotonic())
        max_side_px = _LARGE_PREVIEW_SIDE_PX if len(camera_names) <= _MAX_LARGE_PREVIEWS else _SMALL_PREVIEW_SIDE_PX
        for camera_name in camera_names:
            commands.request_preview(camera_name, max_side_px)
        new_frames = {
            camera_name: frame
            for camera_name, frame in preview_frames.items()
            if camera_name in camera_names and frame.serial > after
        }
        return build_json_response(LiveUpdate(commands.get_alert_revision(), camera_statuses, new_frames))

    return router
