"""The route that describes a camera's model, in a form that the dashboard can draw."""

import math
import time
from datetime import datetime
from typing import Literal

import msgspec
import numpy as np
from fastapi import APIRouter
from fastapi.responses import Response

from monitor.alerts.feedback import StoredSuppression
from monitor.common.clock import DAY_S, HOUR_S, to_utc_datetime
from monitor.daemon.command_results import ModelSummary
from monitor.learning.snapshots import SNAPSHOT_TTL_S, Operation, Snapshot
from monitor.storage.alert_queries import AlertQueries
from monitor.web.dependencies import AlertQueriesDependency, CommandsDependency
from monitor.web.responses import build_json_response, describe_response

_STATISTICS_PERIOD_S = 7 * DAY_S

_MIN_RATE_DURATION_S = HOUR_S
"""A shorter observation gives no meaningful daily alert rate."""

_BUDGET_DIVISORS = (1, 2, 5, 10, 100)
"""The alternative false-alert budgets are the current one divided by each of these."""

_MIN_RELATIVE_FLOW_COUNT = 0.25
"""A heading is reported only if its track count is at least this fraction of the cell's largest."""

NoRoutesReason = Literal["learning", "converted", "unknown_view", "too_few_tracks"]

router = APIRouter(tags=["cameras"])


class TrafficFlow(msgspec.Struct, frozen=True):
    """One dominant direction of motion.

    Attributes:
        heading_rad: The mean heading, clockwise from the image's positive x axis.
        speed_heights_per_s: The mean speed, in body heights per second.
    """

    heading_rad: float
    speed_heights_per_s: float


class TrafficCell(msgspec.Struct, frozen=True):
    """The traffic in one cell of a grid over the image.

    Attributes:
        area: Left, top, width and height, in fractions of the image size.
        person_count: The number of tracks that crossed the cell, summed over headings.
        flows: The dominant directions.
    """

    area: tuple[float, float, float, float]
    person_count: int = msgspec.field(name="people")
    flows: list[TrafficFlow] = msgspec.field(name="ways")


class RouteSummary(msgspec.Struct, frozen=True):
    """One learned route.

    Attributes:
        points: The vertices as [x, y] in the order of travel, in fractions of the image size.
        track_fraction: The fraction of the training tracks that follow it.
    """

    points: list[list[float]]
    track_fraction: float = msgspec.field(name="share")


class BudgetOutcome(msgspec.Struct, frozen=True):
    """The week's behaviour alerts that one false-alert budget would have raised.

    Attributes:
        false_alerts_per_day: The budget.
        alert_count: The number of those alerts.
        real_count: The number with the verdict `real`.
        normal_count: The number with the verdict `normal`.
    """

    false_alerts_per_day: float
    alert_count: int = msgspec.field(name="kept")
    real_count: int = msgspec.field(name="real")
    normal_count: int = msgspec.field(name="normal")


class WeeklyStatistics(msgspec.Struct, frozen=True):
    """A camera's alerts in the last seven days.

    Attributes:
        alert_count: The number of behaviour and presence alerts.
        observed_duration_s: The duration of usable video.
        alerts_per_day: Null if that duration is less than an hour.
        budgets: The current budget, then stricter ones. The effect of a larger budget cannot be computed.
    """

    alert_count: int = msgspec.field(name="alerts")
    observed_duration_s: float = msgspec.field(name="watched_s")
    alerts_per_day: float | None
    budgets: list[BudgetOutcome]


class SuppressionSummary(msgspec.Struct, frozen=True):
    """The suppression that a verdict of `normal` created.

    Attributes:
        alert_id: The alert that has the verdict.
        cause: The alert's cause.
        reason: The alert's description.
        start_utc: The alert's start time.
        ellipses: Where it applies, as [center x, center y, radius x, radius y] in fractions of the image size.
    """

    alert_id: str
    cause: str
    reason: str
    start_utc: datetime
    ellipses: list[list[float]]


class SnapshotSummary(msgspec.Struct, frozen=True):
    """The learning state before `operation`, which `POST /api/learned/undo` restores."""

    id: int
    operation: Operation
    created_utc: datetime
    expires_utc: datetime
    has_model: bool
    person_count: int = msgspec.field(name="people")


class ModelOverview(msgspec.Struct, frozen=True):
    """A camera's model, suppressions and recent alert statistics.

    Attributes:
        is_learning_enabled: False if the config gives the camera a fixed model.
        person_count: The number of people in the model's training data.
        duration_s: The duration of the model's training data.
        topic_fractions: The fraction of time spent in each topic.
        traffic: The grid cells in which people walk.
        routes: The learned routes of the current view, most used first.
        no_routes_reason: Why `routes` is empty, or null if it is not.
        suppressions: The active suppressions, newest first.
        week: The statistics of the last seven days.
        model_id: The id of the model that is scoring, which the other fields describe.
        can_restore: Whether `POST /api/learned/restore` has a state to restore.
        snapshots: The states that `POST /api/learned/undo` can restore, newest first.
    """

    is_learning_enabled: bool = msgspec.field(name="learns")
    person_count: int = msgspec.field(name="people")
    duration_s: float
    topic_fractions: dict[str, float] = msgspec.field(name="topics")
    traffic: list[TrafficCell]
    routes: list[RouteSummary]
    no_routes_reason: NoRoutesReason | None
    suppressions: list[SuppressionSummary] = msgspec.field(name="lessons")
    week: WeeklyStatistics
    model_id: str | None = msgspec.field(name="model")
    can_restore: bool
    snapshots: list[SnapshotSummary]


@router.get("/api/learned", openapi_extra=describe_response(ModelOverview))
def get_model_overview(commands: CommandsDependency, alert_queries: AlertQueriesDependency, camera: str) -> Response:
    """Return the camera's traffic map, routes, topics, suppressions, and last week's alerts at stricter budgets."""
    since_unix_time_s = time.time() - _STATISTICS_PERIOD_S
    summary = commands.get_model_summary(camera, since_unix_time_s)
    model = summary.model
    topic_fractions = {}
    if model:
        topic_fractions = dict(zip(model.behaviour.topics, model.behaviour.topic_fractions, strict=False))
    routes = _summarize_routes(summary)
    # The correction is temporary, so the week's budgets are compared without it.
    corrections = (status.threshold_correction for status in commands.get_status().cameras if status.name == camera)
    calibrated_threshold = summary.threshold - next(corrections, 0.0)
    overview = ModelOverview(
        is_learning_enabled=summary.is_learning_enabled,
        person_count=model.person_count if model else 0,
        duration_s=model.duration_s if model else 0,
        topic_fractions=topic_fractions,
        traffic=build_traffic_cells(summary.scene.traffic) if summary.scene else [],
        routes=routes,
        no_routes_reason=None if routes else _get_no_routes_reason(summary),
        suppressions=[_summarize_suppression(suppression) for suppression in summary.suppressions],
        week=_compute_weekly_statistics(camera, summary, calibrated_threshold, alert_queries, since_unix_time_s),
        model_id=model.id if model else None,
        can_restore=summary.can_restore,
        snapshots=[_summarize_snapshot(snapshot) for snapshot in summary.snapshots],
    )
    return build_json_response(overview)


def build_traffic_cells(traffic: np.ndarray) -> list[TrafficCell]:
    """Return the non-empty cells of `SceneModel.traffic`, which has the shape (4, rows, columns, headings)."""
    track_counts, mean_speeds, mean_cosines, mean_sines = traffic.astype(float)
    row_count, column_count, _ = track_counts.shape
    cell_width = 1 / column_count
    cell_height = 1 / row_count
    cells = []
    for row, column in np.argwhere(track_counts.any(axis=2)).tolist():
        heading_counts = track_counts[row, column]
        flows = []
        for heading_index in _find_dominant_headings(heading_counts):
            index = (row, column, heading_index)
            heading_rad = math.atan2(mean_sines[index], mean_cosines[index])
            flows.append(TrafficFlow(round(heading_rad, 2), round(float(mean_speeds[index]), 2)))
        area = (column * cell_width, row * cell_height, cell_width, cell_height)
        cells.append(TrafficCell(area, int(heading_counts.sum()), flows))
    return cells


def _find_dominant_headings(heading_counts: np.ndarray) -> np.ndarray:
    """Return the indices of the large local maxima of the circular histogram `heading_counts`."""
    is_local_maximum = (heading_counts > np.roll(heading_counts, 1)) & (heading_counts >= np.roll(heading_counts, -1))
    is_large = heading_counts >= _MIN_RELATIVE_FLOW_COUNT * heading_counts.max()
    return np.flatnonzero(is_local_maximum & is_large)


def _summarize_routes(summary: ModelSummary) -> list[RouteSummary]:
    if summary.scene is None or summary.scene.routes is None:
        return []
    routes = [
        RouteSummary(path.points.astype(float).round(3).tolist(), round(float(path.track_fraction), 4))
        for path in summary.scene.routes.paths
        if len(path.points) > 1
    ]
    return sorted(routes, key=lambda route: route.track_fraction, reverse=True)


def _get_no_routes_reason(summary: ModelSummary) -> NoRoutesReason:
    if summary.model is None:
        return "learning"
    if summary.model.is_converted:
        return "converted"
    return "unknown_view" if summary.scene is None else "too_few_tracks"


def _summarize_suppression(suppression: StoredSuppression) -> SuppressionSummary:
    rule = suppression.rule
    ellipses = np.hstack([rule.centers, rule.radii]).astype(float).round(3).tolist() if rule else []
    return SuppressionSummary(
        alert_id=suppression.alert_id,
        cause=suppression.cause,
        reason=suppression.reason,
        start_utc=suppression.start_utc,
        ellipses=ellipses,
    )


def _summarize_snapshot(snapshot: Snapshot) -> SnapshotSummary:
    return SnapshotSummary(
        id=snapshot.id,
        operation=snapshot.operation,
        created_utc=to_utc_datetime(snapshot.created_unix_time_s),
        expires_utc=to_utc_datetime(snapshot.created_unix_time_s + SNAPSHOT_TTL_S),
        has_model=snapshot.has_model,
        person_count=snapshot.person_count,
    )


def _compute_weekly_statistics(
    camera_name: str, summary: ModelSummary, threshold: float, alert_queries: AlertQueries, since_unix_time_s: float
) -> WeeklyStatistics:
    # A score that is higher by 1 is e times rarer. Stored scores are rounded to two decimals.
    thresholds = [round(threshold + math.log(divisor), 2) for divisor in _BUDGET_DIVISORS]
    counts_by_verdict = alert_queries.count_alerts_reaching_scores(camera_name, since_unix_time_s, thresholds)
    zero_counts = [0] * len(thresholds)
    unreviewed_counts = counts_by_verdict.get("none", zero_counts)
    real_counts = counts_by_verdict.get("real", zero_counts)
    normal_counts = counts_by_verdict.get("normal", zero_counts)
    budgets = [
        BudgetOutcome(
            false_alerts_per_day=summary.false_alerts_per_day / divisor,
            alert_count=unreviewed_counts[index] + real_counts[index] + normal_counts[index],
            real_count=real_counts[index],
            normal_count=normal_counts[index],
        )
        for index, divisor in enumerate(_BUDGET_DIVISORS)
    ]
    alert_count = alert_queries.count_person_alerts(camera_name, since_unix_time_s)
    alerts_per_day = None
    if summary.observed_duration_s >= _MIN_RATE_DURATION_S:
        alerts_per_day = alert_count * DAY_S / summary.observed_duration_s
    return WeeklyStatistics(alert_count, summary.observed_duration_s, alerts_per_day, budgets)
