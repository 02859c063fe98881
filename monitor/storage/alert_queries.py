"""Read-only queries on `alerts.db` for the HTTP API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from monitor.alerts.alert import Alert, AlertKind, Verdict
from monitor.alerts.evidence import Evidence
from monitor.storage.decoding import decode_alert, decode_evidence, decode_or_skip
from monitor.storage.feedback_store import is_silencing_falls
from monitor.storage.sqlite import Database


@dataclass(frozen=True)
class AlertFilter:
    """Conditions on alerts, all of which must hold. None matches any value.

    Attributes:
        camera: The camera's name.
        kind: The alert's kind.
        verdict: The operator's verdict.
        since_utc: The inclusive lower bound of the start time, as a Unix time.
        until_utc: Its exclusive upper bound.
        label_name: The alert's label. ASCII case is ignored.
    """

    camera: str | None = None
    kind: AlertKind | None = None
    verdict: Verdict | None = None
    since_utc: float | None = None
    until_utc: float | None = None
    label_name: str | None = None


class StoredAlert(NamedTuple):
    """An alert with its verdict, and its evidence if that is still stored."""

    alert: Alert
    verdict: Verdict
    evidence: Evidence | None


class AlertQueries:
    """Looks up stored alerts, and omits unreadable ones. Any thread may use it.

    Args:
        database: A connection that the main loop does not use, so that a slow query never delays scoring.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_alerts(
        self, alert_filter: AlertFilter, limit: int, before_alert_id: str | None = None
    ) -> list[tuple[Alert, Verdict]]:
        """Return one page of alerts, newest first.

        Args:
            alert_filter: The conditions that the alerts meet.
            limit: The maximum length of the page.
            before_alert_id: The last alert of the previous page, or None for the first page.
        """
        conditions = self._build_conditions(alert_filter, before_alert_id)
        where_clause = " AND ".join(conditions) or "TRUE"
        table = "alerts" if alert_filter.label_name is None else "alerts INDEXED BY by_name_time"
        # The statement has no LIMIT: a page shortened by an unreadable row would look like the last page.
        statement = (
            f"SELECT id, body, name, verdict FROM {table} WHERE {where_clause} ORDER BY start_utc DESC, number DESC"
        )
        page: list[tuple[Alert, Verdict]] = []
        with self._database.stream_rows(statement, *conditions.values()) as rows:
            for alert_id, body, label_name, verdict in rows:
                if len(page) == limit:
                    break
                alert = _decode_labelled_alert(alert_id, body, label_name)
                if alert:
                    page.append((alert, verdict))
        return page

    def find_alert(self, alert_id: str) -> StoredAlert | None:
        """Return the alert with `alert_id`, or None if it does not exist or is unreadable."""
        rows = self._database.fetch_all(
            "SELECT alerts.body, name, verdict, evidence.body FROM alerts LEFT JOIN evidence USING (id) WHERE id = ?",
            alert_id,
        )
        if not rows:
            return None
        alert_body, label_name, verdict, evidence_body = rows[0]
        alert = _decode_labelled_alert(alert_id, alert_body, label_name)
        if alert is None:
            return None
        evidence = decode_or_skip(decode_evidence, evidence_body, f"evidence {alert_id}") if evidence_body else None
        return StoredAlert(alert, verdict, evidence)

    def is_silencing_falls(self, alert_id: str) -> bool:
        """Return whether the operator confirmed that the alert's verdict silences falls."""
        return is_silencing_falls(self._database, alert_id)

    def is_label_example(self, alert_id: str) -> bool:
        """Return whether the alert is an example of a label."""
        return bool(self._database.fetch_all("SELECT 1 FROM examples WHERE id = ?", alert_id))

    def count_person_alerts(self, camera: str, since_utc: float) -> int:
        """Return the number of behaviour and presence alerts that started at or after `since_utc`."""
        alert_count: int = self._database.fetch_value(
            "SELECT count(*) FROM alerts WHERE camera = ? AND kind IN ('behaviour', 'presence') AND start_utc >= ?",
            camera,
            since_utc,
        )
        return alert_count

    def count_alerts_reaching_scores(
        self, camera: str, since_utc: float, thresholds: Sequence[float]
    ) -> dict[Verdict, list[int]]:
        """Count the behaviour alerts since `since_utc` that would have been raised at each of `thresholds`.

        Open alerts are excluded, because their peak score is unknown. An alert that a label raised counts for
        every threshold, because it does not depend on the score.

        Returns:
            For each verdict that occurs, one count for each threshold.
        """
        count_expression = "total(json_extract(body, '$.score') >= ? OR json_extract(body, '$.cause') = 'name')"
        count_columns = ", ".join([count_expression] * len(thresholds))
        rows = self._database.fetch_all(
            f"""
            SELECT verdict, {count_columns} FROM alerts
            WHERE camera = ? AND kind = 'behaviour' AND start_utc >= ? AND NOT open AND json_valid(body)
            GROUP BY verdict
            """,
            *thresholds,
            camera,
            since_utc,
        )
        return {verdict: [int(count) for count in counts] for verdict, *counts in rows}

    def _build_conditions(self, alert_filter: AlertFilter, before_alert_id: str | None) -> dict[str, object]:
        """Return the applicable SQL conditions, each with the value of its one parameter."""
        until_utc = alert_filter.until_utc
        if before_alert_id is not None and until_utc is not None and self._starts_before(before_alert_id, until_utc):
            until_utc = None  # Given two upper bounds, SQLite may seek to the looser one.
        conditions = {
            "camera = ?": alert_filter.camera,
            "kind = ?": alert_filter.kind,
            "verdict = ?": alert_filter.verdict,
            "name = ?": alert_filter.label_name,
            "start_utc >= ?": alert_filter.since_utc,
            "start_utc < ?": until_utc,
            "(start_utc, number) < (SELECT start_utc, number FROM alerts WHERE id = ?)": before_alert_id,
        }
        return {condition: value for condition, value in conditions.items() if value is not None}

    def _starts_before(self, alert_id: str, until_utc: float) -> bool:
        rows = self._database.fetch_all("SELECT 1 FROM alerts WHERE id = ? AND start_utc < ?", alert_id, until_utc)
        return bool(rows)


def _decode_labelled_alert(alert_id: str, body: str, label_name: str | None) -> Alert | None:
    """Decode `body`, and replace the label that it matched with `label_name`, which an operator may have assigned."""
    alert = decode_or_skip(decode_alert, body, f"alert {alert_id}")
    return msgspec.structs.replace(alert, name=label_name) if alert else None
