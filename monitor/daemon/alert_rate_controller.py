"""Limits one camera's alert rate, with the threshold correction and the sprint quota of the prior model."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from monitor.alerts.alert import Alert
from monitor.alerts.threshold_correction import compute_threshold_correction
from monitor.common.clock import DAY_S, HOUR_S
from monitor.learning.write_guard import WriteGuard
from monitor.model.camera_model import CameraModel
from monitor.model.labels import BehaviourLabel
from monitor.storage.alert_history import MAX_RECORDS_PER_CAMERA, AlertHistoryStore, AlertRecord

_EXEMPT_CAUSES = ("posture", "name")
"""Falls, and matches of a label with the policy `always`."""


@dataclass(frozen=True)
class RateParameters:
    """Constants of the alert rate controller.

    Attributes:
        max_prior_sprints_per_day: The prior model cannot know whether running is regular in this scene.
        max_training_size_ratio: A learned model inherits the alerts of an earlier one if their training sets differ
            in size by at most this factor. Consecutive fits share most of their tracks, and therefore their errors.
        update_interval_s: Without any other change, the correction is recomputed at this interval as alerts age.
        max_clock_error_s: An alert that is dated further in the future was recorded under a wrong clock.
    """

    max_prior_sprints_per_day: int = 3
    max_training_size_ratio: float = 4.0
    update_interval_s: float = 60.0
    max_clock_error_s: float = HOUR_S


RATE_PARAMETERS = RateParameters()


class AlertRateController:
    """Keeps the camera's recent behaviour alerts, and selects those that count against its budget.

    Attributes:
        correction: The amount to add to the calibrated threshold, as of the last `update_correction`.
    """

    def __init__(self, camera_name: str, history_store: AlertHistoryStore) -> None:
        self.correction = 0.0
        self._history_store = history_store
        self._write_guard = WriteGuard(f"{camera_name}: cannot store the alert history, so a restart will lose it")
        self._records = {record.alert_id: record for record in history_store.load_records()}
        self._prior_records: list[AlertRecord] = []
        self._open_alert_ids: set[str] = set()
        self._real_alert_ids: Collection[str] = ()
        self._exempt_label_names: set[str] = set()
        self._last_update_unix_time_s = -math.inf
        self._last_update_key: tuple[str | None, float] | None = None
        self._handle_history_change()

    def set_feedback(self, real_alert_ids: Collection[str], labels: Iterable[BehaviourLabel]) -> None:
        """Exempt the alerts that have the verdict `real`, or match one of `labels` whose policy is `always`."""
        self._real_alert_ids = real_alert_ids
        self._exempt_label_names = {label.name.casefold() for label in labels if label.policy == "always"}
        self._last_update_key = None

    def record_alert(self, alert: Alert, model: CameraModel | None) -> None:
        """Add or update a behaviour alert. `model` is the model that scored it, or None for the prior model."""
        record = AlertRecord(
            alert_id=alert.id,
            start_unix_time_s=alert.start_utc.timestamp(),
            score=alert.score or 0.0,
            cause=alert.cause,
            label_name=alert.name,
            codebook_id=model.codebook.id if model else None,
            training_person_count=model.person_count if model else 0,
        )
        self._records[alert.id] = record
        if alert.end_utc is None:
            self._open_alert_ids.add(alert.id)
        else:
            self._open_alert_ids.discard(alert.id)
        self._handle_history_change()
        with self._write_guard.suppress_errors():
            self._history_store.save_record(record)

    def has_sprint_quota(self, unix_time_s: float) -> bool:
        """Return whether the prior model has raised fewer sprint alerts in the last 24 hours than it may."""
        sprint_count = sum(
            abs(unix_time_s - record.start_unix_time_s) < DAY_S and not self._is_exempt(record)
            for record in self._prior_records
        )
        return sprint_count < RATE_PARAMETERS.max_prior_sprints_per_day

    def update_correction(
        self, model: CameraModel | None, is_learned: bool, budget_per_day: float, unix_time_s: float
    ) -> None:
        """Recompute `correction` if an input has changed, or the update interval has elapsed.

        Args:
            model: The model that is scoring, or None for the prior model, which gets no correction.
            is_learned: False for a model from the config file, which inherits no other model's alerts.
            budget_per_day: The permitted rate of false behaviour alerts.
            unix_time_s: The current time.
        """
        update_key = (model.id if model else None, budget_per_day)
        is_recent = abs(unix_time_s - self._last_update_unix_time_s) < RATE_PARAMETERS.update_interval_s
        if is_recent and update_key == self._last_update_key:
            return
        self._last_update_key = update_key
        self._last_update_unix_time_s = unix_time_s
        records = self._select_false_alerts(model, is_learned, unix_time_s) if model else []
        ages_s = np.array([unix_time_s - record.start_unix_time_s for record in records])
        scores = np.array([record.score for record in records])
        self.correction = compute_threshold_correction(ages_s, scores, budget_per_day) if records else 0.0

    def _select_false_alerts(self, model: CameraModel, is_learned: bool, unix_time_s: float) -> list[AlertRecord]:
        """Return the records that count against `model`.

        A reset of learning changes the codebook. An open alert does not count, or it could end its own episode.
        """
        max_ratio = RATE_PARAMETERS.max_training_size_ratio if is_learned else 1
        return [
            record
            for record in self._records.values()
            if record.codebook_id == model.codebook.id
            and model.person_count / max_ratio <= record.training_person_count <= model.person_count * max_ratio
            and record.start_unix_time_s <= unix_time_s + RATE_PARAMETERS.max_clock_error_s
            and record.alert_id not in self._real_alert_ids
            and record.alert_id not in self._open_alert_ids
            and not self._is_exempt(record)
        ]

    def _is_exempt(self, record: AlertRecord) -> bool:
        return record.cause in _EXEMPT_CAUSES or (record.label_name or "").casefold() in self._exempt_label_names

    def _handle_history_change(self) -> None:
        while len(self._records) > MAX_RECORDS_PER_CAMERA:
            del self._records[next(iter(self._records))]
        self._prior_records = [record for record in self._records.values() if record.codebook_id is None]
        self._last_update_key = None
