"""Routes for listing and exporting alerts, and for their details, verdicts and media."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import FileResponse, Response, StreamingResponse

from monitor.alerts.alert import Alert, AlertKind, MediaExtension, Verdict
from monitor.alerts.evidence import ScoreExplanation
from monitor.alerts.feedback import build_suppression
from monitor.common.csv_files import escape_formula
from monitor.storage.alert_queries import AlertFilter, AlertQueries
from monitor.storage.media_store import MediaStore
from monitor.web.dependencies import AlertQueriesDependency, CommandsDependency, MediaStoreDependency, load_alert
from monitor.web.responses import build_json_response, describe_response

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
EXPORT_BATCH_SIZE = 200

_EXPORT_COLUMNS = (
    *("id", "start_utc", "end_utc", "source", "kind", "cause"),
    *("reason", "score", "people", "url", "verdict", "name"),
)
_BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"
"""Spreadsheet programs need it to detect UTF-8."""

router = APIRouter(tags=["alerts"])


class AlertSummary(Alert, frozen=True, kw_only=True):
    """An alert with its verdict and media.

    Attributes:
        verdict: The operator's verdict.
        snapshot: The URL path of the snapshot, if one is stored.
        clip: The URL path of the clip, if one is stored.
    """

    verdict: Verdict
    snapshot: str | None
    clip: str | None


class AlertDetail(AlertSummary, frozen=True, kw_only=True):
    """An alert with its evidence.

    Attributes:
        explanation: The track's score history and action fractions, if they are stored.
        is_suppressible: Whether the verdict `normal` changes what the camera alerts on.
        has_motion_features: Whether the features that a label example or a similarity search needs are stored.
        is_example: Whether an operator assigned its label.
        can_silence_falls: Whether it is a possible fall, which `normal` suppresses only with `silence_falls`.
        silences_falls: Whether its verdict was set with `silence_falls`.
    """

    explanation: ScoreExplanation | None = msgspec.field(name="why")
    is_suppressible: bool = msgspec.field(name="teaches")
    has_motion_features: bool = msgspec.field(name="has_movements")
    is_example: bool
    can_silence_falls: bool
    silences_falls: bool


@dataclass
class VerdictRequest:
    """An operator's verdict on an alert.

    Attributes:
        verdict: The new verdict.
        silence_falls: Confirms that the verdict `normal` on a possible fall suppresses fall alerts at that location.
    """

    verdict: Verdict
    silence_falls: bool = False


def _parse_alert_filter(
    camera: str | None = None,
    kind: AlertKind | None = None,
    verdict: Verdict | None = None,
    since: Annotated[datetime | None, Query(description="ISO 8601. The default time zone is UTC.")] = None,
    until: datetime | None = None,
    name: str | None = None,
) -> AlertFilter:
    return AlertFilter(
        camera=camera,
        kind=kind,
        verdict=verdict,
        since_utc=_to_unix_time_s(since),
        until_utc=_to_unix_time_s(until),
        label_name=name,
    )


AlertFilterDependency = Annotated[AlertFilter, Depends(_parse_alert_filter)]


@router.get("/api/alerts", openapi_extra=describe_response(list[AlertSummary]))
def list_alerts(
    alert_queries: AlertQueriesDependency,
    media_store: MediaStoreDependency,
    alert_filter: AlertFilterDependency,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = DEFAULT_PAGE_SIZE,
    before: str | None = None,
) -> Response:
    """List alerts, newest first. For the next page, pass the last alert's id as `before`."""
    page = alert_queries.list_alerts(alert_filter, limit, before)
    summaries = [AlertSummary(**_get_summary_fields(alert, verdict, media_store)) for alert, verdict in page]
    return build_json_response(summaries)


@router.get("/api/alerts.csv", response_class=StreamingResponse)
def export_alerts(alert_queries: AlertQueriesDependency, alert_filter: AlertFilterDependency) -> Response:
    """Export all matching alerts as CSV, newest first."""
    headers = {"Content-Disposition": 'attachment; filename="alerts.csv"'}
    return StreamingResponse(_generate_csv_chunks(alert_queries, alert_filter), media_type="text/csv", headers=headers)


@router.get("/api/alerts/{alert_id}", openapi_extra=describe_response(AlertDetail))
def get_alert(alert_queries: AlertQueriesDependency, media_store: MediaStoreDependency, alert_id: str) -> Response:
    """Return one alert, with its track's score history and action fractions."""
    alert, verdict, evidence = load_alert(alert_queries, alert_id)
    suppression_rule = evidence.suppression_rule if evidence else None
    detail = AlertDetail(
        **_get_summary_fields(alert, verdict, media_store),
        explanation=evidence.explanation if evidence else None,
        is_suppressible=build_suppression(alert, evidence) is not None,
        has_motion_features=evidence is not None and evidence.example is not None,
        is_example=alert_queries.is_label_example(alert_id),
        can_silence_falls=suppression_rule is not None and suppression_rule.needs_confirmation,
        silences_falls=alert_queries.is_silencing_falls(alert_id),
    )
    return build_json_response(detail)


@router.put("/api/alerts/{alert_id}/verdict", status_code=HTTPStatus.NO_CONTENT)
def set_verdict(
    commands: CommandsDependency, alert_queries: AlertQueriesDependency, alert_id: str, body: VerdictRequest
) -> None:
    """Set an alert's verdict.

    `normal` suppresses that behaviour at that location, `real` exempts the alert from retention, and `none` reverts
    either. On a possible fall, `normal` suppresses nothing unless `silence_falls` is true.
    """
    if body.silence_falls and body.verdict != "normal":
        detail = f"`silence_falls` requires `verdict` to be normal, not {body.verdict}."
        raise HTTPException(HTTPStatus.UNPROCESSABLE_CONTENT, detail)
    alert = load_alert(alert_queries, alert_id).alert
    commands.set_verdict(alert.source, alert_id, body.verdict, body.silence_falls)


@router.get("/media/{alert_id}.{ending}", response_class=FileResponse)
def get_media_file(media_store: MediaStoreDependency, alert_id: str, ending: MediaExtension) -> Response:
    """Return an alert's snapshot or clip, or the snapshot of a near miss."""
    path = media_store.find_file(alert_id, ending)
    if path is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such snapshot or clip.")
    return FileResponse(path)


def _to_unix_time_s(timestamp: datetime | None) -> float | None:
    if timestamp is None:
        return None
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()


def _get_summary_fields(alert: Alert, verdict: Verdict, media_store: MediaStore) -> dict[str, Any]:
    """Return the keyword arguments of `AlertSummary`."""
    return {
        **msgspec.structs.asdict(alert),
        "verdict": verdict,
        "snapshot": find_media_url(media_store, alert.id, "jpg"),
        "clip": find_media_url(media_store, alert.id, "mp4"),
    }


def find_media_url(media_store: MediaStore, alert_id: str, extension: MediaExtension) -> str | None:
    """Return the URL path of the snapshot or clip of an alert or near miss, or None if it is not stored."""
    return f"/media/{alert_id}.{extension}" if media_store.find_file(alert_id, extension) else None


def _generate_csv_chunks(alert_queries: AlertQueries, alert_filter: AlertFilter) -> Iterator[str]:
    """Yield the export in batches, so that neither a large result nor a slow client increases memory use."""
    yield _BYTE_ORDER_MARK + _format_csv_rows([_EXPORT_COLUMNS])
    last_alert_id = None
    while page := alert_queries.list_alerts(alert_filter, EXPORT_BATCH_SIZE, last_alert_id):
        yield _format_csv_rows(_build_csv_row(alert, verdict) for alert, verdict in page)
        last_alert, _ = page[-1]
        last_alert_id = last_alert.id


def _build_csv_row(alert: Alert, verdict: Verdict) -> list[object]:
    fields = msgspec.structs.asdict(alert) | {"verdict": verdict}
    return [_format_csv_cell(fields[column]) for column in _EXPORT_COLUMNS]


def _format_csv_cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return escape_formula(value) if isinstance(value, str) else value


def _format_csv_rows(rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()
