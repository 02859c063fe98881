"""Routes for the cameras' status, and for changing their learning state, suppressions, snoozes and zones."""

import time
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Body, HTTPException
from fastapi.responses import Response

from monitor.alerts.feedback import DrawnZone
from monitor.common.clock import DAY_S
from monitor.config.yaml_parser import MAX_NAME_LENGTH
from monitor.daemon.command_results import ZoneSummary
from monitor.daemon.status import CameraStatus
from monitor.web.dependencies import CommandsDependency
from monitor.web.responses import build_json_response, describe_response

MAX_SNOOZE_DURATION_S = 7 * DAY_S

router = APIRouter(tags=["cameras"])


@dataclass(frozen=True)
class ZoneRequest:
    """A zone to store.

    Attributes:
        action: Whether people in the zone are ignored or raise a presence alert.
        area: The polygon's vertices as [x, y], in fractions of the image size.
        hours: The weekly intervals in which the zone is active, such as "Mon-Fri 08:00-18:00". Empty means always.
    """

    action: Literal["ignore", "alert"]
    area: list[tuple[float, float]]
    hours: list[str] = field(default_factory=list)


@router.get("/api/cameras", openapi_extra=describe_response(list[CameraStatus]))
def list_cameras(commands: CommandsDependency) -> Response:
    """List each camera's state, the cause of that state, and its learning progress."""
    return build_json_response(commands.get_status().cameras)


@router.delete("/api/learned", status_code=HTTPStatus.NO_CONTENT)
def reset_learning(commands: CommandsDependency, camera: str) -> None:
    """Clear the camera's model and training data. Its zones, suppressions, names and motifs remain."""
    commands.reset_learning(camera)


@router.post("/api/learned/restore", status_code=HTTPStatus.NO_CONTENT)
def restore_model(commands: CommandsDependency, camera: str) -> None:
    """Undo a recent reset. If there is none, restore the model from before the last fit."""
    commands.restore_model(camera)


@router.post("/api/learned/undo", status_code=HTTPStatus.NO_CONTENT)
def undo_operation(commands: CommandsDependency, camera: str, snapshot: int | None = None) -> None:
    """Restore one of the `snapshots` of `GET /api/learned`, by default the newest. This can also be undone."""
    commands.undo_operation(camera, snapshot)


@router.delete("/api/lessons/{alert_id}", status_code=HTTPStatus.NO_CONTENT)
def delete_suppression(commands: CommandsDependency, alert_id: str, camera: str) -> None:
    """Revoke a verdict of `normal`, even if retention has deleted its alert."""
    commands.delete_suppression(camera, alert_id)


@router.put("/api/snooze", status_code=HTTPStatus.NO_CONTENT)
def snooze_alerts(
    commands: CommandsDependency,
    camera: str,
    seconds: Annotated[float, Body(embed=True, ge=0, le=MAX_SNOOZE_DURATION_S)],
) -> None:
    """Raise no alerts about people for `seconds`. 0 ends the snooze."""
    until_unix_time_s = time.time() + seconds if seconds else 0
    commands.snooze_alerts(camera, until_unix_time_s)


@router.get("/api/zones", openapi_extra=describe_response(list[ZoneSummary]))
def list_zones(commands: CommandsDependency, camera: str) -> Response:
    """List the drawn zones and those of the config file."""
    return build_json_response(commands.list_zones(camera))


@router.put("/api/zones", status_code=HTTPStatus.NO_CONTENT)
def set_zone(commands: CommandsDependency, camera: str, name: str, body: ZoneRequest) -> None:
    """Add a zone, or replace the drawn zone with this name."""
    if not name.strip() or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        detail = f"A zone's name must have 1 to {MAX_NAME_LENGTH} printable characters."
        raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, detail)
    zone = DrawnZone(body.action, body.area, body.hours)
    try:
        zone.to_zone()
    except ValueError as error:
        raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, f"The zone is invalid: {error}.") from None
    commands.set_zone(camera, name, zone)


@router.delete("/api/zones", status_code=HTTPStatus.NO_CONTENT)
def delete_zone(commands: CommandsDependency, camera: str, name: str) -> None:
    """Delete a drawn zone."""
    commands.delete_zone(camera, name)
