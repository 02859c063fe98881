"""The route that lists the episodes that raised no alert."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query
from fastapi.responses import Response

from monitor.alerts.near_miss import NearMiss, NearMissKind
from monitor.web.dependencies import CommandsDependency, MediaStoreDependency
from monitor.web.responses import build_json_response, describe_response
from monitor.web.routes.alerts import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, find_media_url

_MAX_OFFSET = 10**9
"""Far above any number of stored near misses, and within the range of SQLite's integers."""

router = APIRouter(tags=["near misses"])


class NearMissSummary(NearMiss, frozen=True, kw_only=True):
    """A near miss with its day and its snapshot.

    Attributes:
        day: The date on which it is ranked, in the daemon's `timezone`.
        snapshot: The URL path of the snapshot, if one is stored.
    """

    day: str
    snapshot: str | None


class NearMissPage(msgspec.Struct, frozen=True):
    """One page of near misses.

    Attributes:
        is_enabled: The setting `retention.near_misses`.
        near_misses: The newest day first, and the highest score first within a day.
    """

    is_enabled: bool = msgspec.field(name="enabled")
    near_misses: list[NearMissSummary]


@router.get("/api/near-misses", openapi_extra=describe_response(NearMissPage))
def list_near_misses(
    commands: CommandsDependency,
    media_store: MediaStoreDependency,
    camera: str | None = None,
    kind: NearMissKind | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = DEFAULT_PAGE_SIZE,
    offset: Annotated[int, Query(ge=0, le=_MAX_OFFSET)] = 0,
) -> Response:
    """List each day's highest episodes under the threshold, and the highest that a name silenced."""
    if not commands.is_recording_near_misses():
        return build_json_response(NearMissPage(is_enabled=False, near_misses=[]))
    summaries = [
        NearMissSummary(
            **msgspec.structs.asdict(near_miss), day=day, snapshot=find_media_url(media_store, near_miss.id, "jpg")
        )
        for near_miss, day in commands.list_near_misses(camera, kind, limit, offset)
    ]
    return build_json_response(NearMissPage(is_enabled=True, near_misses=summaries))
