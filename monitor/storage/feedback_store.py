"""Stores verdicts, the suppressions and evidence behind them, drawn zones and snoozes."""

import logging

from monitor.alerts.alert import Verdict
from monitor.alerts.evidence import Evidence
from monitor.alerts.feedback import CameraFeedback, DrawnZone, StoredSuppression, build_suppression
from monitor.common.errors import UserError
from monitor.common.msgpack import encode_record
from monitor.storage.decoding import decode_alert, decode_evidence, decode_or_skip, decode_suppression, decode_zone
from monitor.storage.label_store import LabelStore
from monitor.storage.sqlite import Database

MAX_REAL_ALERTS = 1000
MAX_EVIDENCE_ROWS = 10_000
MAX_SUPPRESSIONS_PER_CAMERA = 200
MAX_ZONES_PER_CAMERA = 32

logger = logging.getLogger(__name__)


class FeedbackStore:
    """Operator feedback in `alerts.db`, for use on the main loop. Writes raise `sqlite3.Error` on a full disk."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._label_store = LabelStore(database)

    def load_feedback(self, camera: str) -> CameraFeedback:
        """Return the feedback for `camera`, without unreadable values or unconfirmed rules that silence falls."""
        return CameraFeedback(
            zones=self._load_zones(camera),
            suppressions=self._load_suppressions(camera),
            snoozed_until_utc=self._database.fetch_value(
                "SELECT total(until_utc) FROM snoozes WHERE camera = ?", camera
            ),
            labels=self._label_store.load_labels(camera),
        )

    def get_real_alert_ids(self) -> set[str]:
        """Return the ids of the alerts that have the verdict `real`."""
        return {alert_id for (alert_id,) in self._database.fetch_all("SELECT id FROM alerts WHERE verdict = 'real'")}

    def save_evidence(self, alert_id: str, evidence: Evidence) -> bool:
        """Store or replace the alert's evidence.

        An open alert can already have a verdict or a label. Its suppression and its example are then updated too.

        Returns:
            Whether the camera's feedback may have changed, and must be loaded again.
        """
        with self._database.transaction():
            self._database.execute("REPLACE INTO evidence (id, body) VALUES (?, ?)", alert_id, encode_record(evidence))
            verdict = self._database.fetch_value("SELECT verdict FROM alerts WHERE id = ?", alert_id)
            is_normal: bool = verdict == "normal"
            if is_normal:
                self._save_suppression(alert_id, is_silencing_falls(self._database, alert_id))
            is_example = evidence.example is not None and self._label_store.update_example(alert_id, evidence.example)
        return is_normal or is_example

    def set_verdict(self, alert_id: str, verdict: Verdict, silence_falls: bool = False) -> None:
        """Set the alert's verdict, and create or delete its suppression.

        Args:
            alert_id: The alert. If retention has deleted it, its suppression is still deleted.
            verdict: Only `normal` creates a suppression.
            silence_falls: The operator's confirmation that the suppression may silence falls.

        Raises:
            UserError: `verdict` is `real`, and MAX_REAL_ALERTS other alerts have that verdict.
        """
        if verdict == "real" and len(self.get_real_alert_ids() - {alert_id}) >= MAX_REAL_ALERTS:
            raise UserError(f"{MAX_REAL_ALERTS} alerts are already marked real. Clear the verdict of an old one first.")
        with self._database.transaction():
            self._database.execute("UPDATE alerts SET verdict = ? WHERE id = ?", verdict, alert_id)
            self._database.execute("DELETE FROM lessons WHERE id = ?", alert_id)
            if verdict == "normal":
                self._save_suppression(alert_id, silence_falls)

    def set_zone(self, camera: str, zone_name: str, zone: DrawnZone | None) -> None:
        """Create or replace a drawn zone, or delete it if `zone` is None.

        Raises:
            UserError: The camera has MAX_ZONES_PER_CAMERA other drawn zones.
        """
        with self._database.transaction():
            self._database.execute("DELETE FROM zones WHERE camera = ? AND name = ?", camera, zone_name)
            if zone is None:
                return
            zone_count = self._database.fetch_value("SELECT count(*) FROM zones WHERE camera = ?", camera)
            if zone_count >= MAX_ZONES_PER_CAMERA:
                raise UserError(f"A camera has at most {MAX_ZONES_PER_CAMERA} drawn zones. Remove one first.")
            self._database.execute(
                "INSERT INTO zones (camera, name, body) VALUES (?, ?, ?)", camera, zone_name, encode_record(zone)
            )

    def set_snooze(self, camera: str, until_utc: float) -> None:
        """Snooze `camera` until the Unix time `until_utc`. A time in the past ends the snooze."""
        self._database.execute("REPLACE INTO snoozes (camera, until_utc) VALUES (?, ?)", camera, until_utc)

    def prune_evidence(self) -> int:
        """Delete the evidence beyond the newest MAX_EVIDENCE_ROWS, except that of `real` alerts. Return the count.

        Evidence is also deleted with its alert, by a trigger.
        """
        deleted_count = self._database.execute(
            """
            DELETE FROM evidence
            WHERE id IN (SELECT id FROM evidence ORDER BY id DESC LIMIT -1 OFFSET ?)
            AND id NOT IN (SELECT id FROM alerts WHERE verdict = 'real')
            """,
            MAX_EVIDENCE_ROWS,
        )
        if deleted_count:
            logger.info(
                f"Retention deleted the evidence of {deleted_count} alerts, over the limit of {MAX_EVIDENCE_ROWS}."
            )
        return deleted_count

    def _load_zones(self, camera: str) -> dict[str, DrawnZone]:
        zones = {}
        rows = self._database.fetch_all("SELECT name, body FROM zones WHERE camera = ? ORDER BY name", camera)
        for zone_name, body in rows:
            zone = decode_or_skip(decode_zone, body, f'zone "{zone_name}" of camera {camera}')
            if zone:
                zones[zone_name] = zone
        return zones

    def _load_suppressions(self, camera: str) -> list[StoredSuppression]:
        suppressions = []
        rows = self._database.fetch_all("SELECT id, body FROM lessons WHERE camera = ? ORDER BY rowid DESC", camera)
        for alert_id, body in rows:
            suppression = decode_or_skip(decode_suppression, body, f"suppression {alert_id}")
            if suppression and not (suppression.rule and suppression.rule.needs_confirmation):
                suppressions.append(suppression)
        return suppressions

    def _save_suppression(self, alert_id: str, silence_falls: bool) -> None:
        """Store the alert's suppression, if it has one, and delete the camera's oldest beyond the limit."""
        rows = self._database.fetch_all(
            "SELECT alerts.body, evidence.body FROM alerts LEFT JOIN evidence USING (id) WHERE id = ?", alert_id
        )
        if not rows:
            return
        alert_body, evidence_body = rows[0]
        alert = decode_or_skip(decode_alert, alert_body, f"alert {alert_id}")
        if alert is None:
            return
        evidence = decode_or_skip(decode_evidence, evidence_body, f"evidence {alert_id}") if evidence_body else None
        suppression = build_suppression(alert, evidence, silence_falls)
        if suppression is None:
            return
        self._database.execute(
            "REPLACE INTO lessons (id, camera, body) VALUES (?, ?, ?)",
            alert_id,
            alert.source,
            encode_record(suppression),
        )
        self._database.execute(
            """
            DELETE FROM lessons
            WHERE rowid IN (SELECT rowid FROM lessons WHERE camera = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)
            """,
            alert.source,
            MAX_SUPPRESSIONS_PER_CAMERA,
        )


def is_silencing_falls(database: Database, alert_id: str) -> bool:
    """Return whether the alert's stored suppression has the operator's confirmation to silence falls."""
    rows = database.fetch_all("SELECT body FROM lessons WHERE id = ?", alert_id)
    if not rows:
        return False
    suppression = decode_or_skip(decode_suppression, rows[0][0], f"suppression {alert_id}")
    return bool(suppression and suppression.rule and suppression.rule.silences_falls)
