"""Routes for behaviour labels, which the API calls names, and for similarity search."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated

import msgspec
from fastapi import APIRouter, Body, HTTPException, Query
from fastapi.responses import Response

from monitor.alerts.alert import Alert
from monitor.common.clock import to_utc_datetime
from monitor.common.errors import UserError
from monitor.daemon.command_results import LabelSummary
from monitor.model.labels import AlertPolicy, PublicAlertPolicy, normalize_label_name
from monitor.storage.alert_queries import AlertFilter, AlertQueries
from monitor.storage.track_index import TrackMatch
from monitor.web.dependencies import AlertQueriesDependency, CommandsDependency, load_alert
from monitor.web.responses import build_json_response, describe_response

DEFAULT_MATCH_COUNT = 12
MAX_MATCH_COUNT = 100

_MAX_CANDIDATE_ALERTS = 100
"""The number of alerts from a track's lifetime that are searched for one that the track raised."""

_TIME_TOLERANCE_S = 2.0
"""The wall-clock times of an alert and of its track are derived from different frames."""

router = APIRouter(tags=["names"])


class SimilarTrack(msgspec.Struct, frozen=True):
    """One result of a similarity search.

    Attributes:
        similarity: The normalized Fisher kernel. It is 1 for identical motion.
        track_id: The track's id within its connection to the camera.
        start_utc: The time of its first measurement.
        end_utc: The time of its last measurement.
        path: Its foot points as [x, y], in fractions of the image size.
        alert_id: The first alert that the track raised, if any.
        label_name: The label of that alert, if any.
    """

    similarity: float = msgspec.field(name="likeness")
    track_id: int = msgspec.field(name="track")
    start_utc: datetime
    end_utc: datetime
    path: list[list[float]]
    alert_id: str | None
    label_name: str | None = msgspec.field(name="name")


class SimilaritySearchResult(msgspec.Struct, frozen=True):
    """The number of tracks searched, and the best matches in order of decreasing similarity."""

    searched_count: int = msgspec.field(name="searched")
    tracks: list[SimilarTrack]


@router.get("/api/names", openapi_extra=describe_response(list[LabelSummary]))
def list_labels(commands: CommandsDependency, camera: str) -> Response:
    """List the names that operators have assigned, and those of the camera's model."""
    return build_json_response(commands.list_labels(camera))


@router.put("/api/names", status_code=HTTPStatus.NO_CONTENT)
def set_label_policy(
    commands: CommandsDependency,
    camera: str,
    name: str,
    alert: Annotated[PublicAlertPolicy, Body(embed=True)],
    silence_falls: Annotated[bool, Body(embed=True)] = False,
) -> None:
    """Set whether a match alerts as `usual`, `always` or `never`. Possible falls alert unless `silence_falls`."""
    if silence_falls and alert != "never":
        detail = f"`silence_falls` requires `alert` to be never, not {alert}."
        raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, detail)
    policy: AlertPolicy = "never_including_falls" if silence_falls else alert
    commands.set_label_policy(camera, name, policy)


@router.delete("/api/names", status_code=HTTPStatus.NO_CONTENT)
def delete_label(commands: CommandsDependency, camera: str, name: str) -> None:
    """Delete the examples and policy that operators have set for a name. The model's examples remain."""
    commands.delete_label(camera, name)


@router.put("/api/alerts/{alert_id}/name", openapi_extra=describe_response(LabelSummary))
def assign_label(
    commands: CommandsDependency,
    alert_queries: AlertQueriesDependency,
    alert_id: str,
    name: Annotated[str, Body(embed=True)],
) -> Response:
    """Make a behaviour alert an example of `name`."""
    alert = load_alert(alert_queries, alert_id).alert
    if alert.kind != "behaviour":
        raise UserError("Only a behaviour alert can be an example.")
    try:
        label_name = normalize_label_name(name)
    except UserError as error:
        raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, str(error)) from None
    return build_json_response(commands.assign_label(alert.source, alert_id, label_name))


@router.delete("/api/alerts/{alert_id}/name", status_code=HTTPStatus.NO_CONTENT)
def unassign_label(commands: CommandsDependency, alert_queries: AlertQueriesDependency, alert_id: str) -> None:
    """Remove an alert from the examples of its name."""
    alert = load_alert(alert_queries, alert_id).alert
    commands.unassign_label(alert.source, alert_id)


@router.get("/api/alerts/{alert_id}/similar", openapi_extra=describe_response(SimilaritySearchResult))
def search_similar_tracks(
    commands: CommandsDependency,
    alert_queries: AlertQueriesDependency,
    alert_id: str,
    limit: Annotated[int, Query(ge=1, le=MAX_MATCH_COUNT)] = DEFAULT_MATCH_COUNT,
) -> Response:
    """List the camera's stored tracks that are most similar to this alert's track, whether they alerted or not."""
    alert, _, evidence = load_alert(alert_queries, alert_id)
    if evidence is None or evidence.example is None:
        raise UserError("No motion is stored with this alert, so there is nothing to compare.")
    # The alert's own track is usually a match, so request one more.
    matches, searched_count = commands.search_similar_tracks(alert.source, evidence.example, limit + 1)
    other_matches = [match for match in matches if not _is_raised_by(alert, match)]
    tracks = [_build_similar_track(match, alert.source, alert_queries) for match in other_matches[:limit]]
    return build_json_response(SimilaritySearchResult(searched_count, tracks))


def _is_raised_by(alert: Alert, track: TrackMatch) -> bool:
    """Return whether `track` raised `alert`. Track ids restart with each connection, so the times must also match."""
    if alert.track != track.track_id:
        return False
    return track.start_utc - _TIME_TOLERANCE_S <= alert.start_utc.timestamp() <= track.end_utc + _TIME_TOLERANCE_S


def _find_first_alert(track: TrackMatch, camera_name: str, alert_queries: AlertQueries) -> Alert | None:
    alert_filter = AlertFilter(
        camera=camera_name,
        since_utc=track.start_utc - _TIME_TOLERANCE_S,
        until_utc=track.end_utc + _TIME_TOLERANCE_S,
    )
    for alert, _ in reversed(alert_queries.list_alerts(alert_filter, _MAX_CANDIDATE_ALERTS)):
        if _is_raised_by(alert, track):
            return alert
    return None


def _build_similar_track(track: TrackMatch, camera_name: str, alert_queries: AlertQueries) -> SimilarTrack:
    alert = _find_first_alert(track, camera_name, alert_queries)
    return SimilarTrack(
        similarity=track.similarity,
        track_id=track.track_id,
        start_utc=to_utc_datetime(track.start_utc),
        end_utc=to_utc_datetime(track.end_utc),
        path=track.path,
        alert_id=alert.id if alert else None,
        label_name=alert.name if alert else None,
    )
