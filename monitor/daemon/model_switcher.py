"""Replaces a camera's `BehaviourAlerter` when its model changes."""

import math
from collections.abc import Callable, Sequence

from monitor.alerts.behaviour import BehaviourAlerter
from monitor.alerts.lifecycle import ActiveAlerts, PublishEvent
from monitor.alerts.near_miss import ActiveNearMisses, PublishNearMiss
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.model.labels import BehaviourLabel
from monitor.scoring.online_scorer import ScorerBatches
from monitor.scoring.suppression import SuppressionRule
from monitor.training.prior_model import build_prior_model

MAX_SWITCH_DELAY_S = 600.0
"""How long a new model waits for a frame without tracks."""


class ModelSwitcher:
    """Owns the current `BehaviourAlerter`, and configures each new one with the threshold and the feedback.

    Args:
        camera_name: The `source` of the alerts.
        detector_name: Selects the prior model, which scores while the camera has no model.
        publish_event: Receives the alerts.
        publish_near_miss: Receives the near misses and the silenced episodes.
        has_sprint_quota: Returns whether the prior model may report a sprint at a Unix time.
        scorer_batches: Shared between all cameras.

    Attributes:
        alerter: None before the first frame, and between `close_alerter` and the next frame.
    """

    def __init__(
        self,
        camera_name: str,
        detector_name: str,
        publish_event: PublishEvent,
        publish_near_miss: PublishNearMiss,
        has_sprint_quota: Callable[[float], bool],
        scorer_batches: ScorerBatches,
    ) -> None:
        self.alerter: BehaviourAlerter | None = None
        self._prior_model = build_prior_model(detector_name)
        self._publish_near_miss = publish_near_miss
        self._has_sprint_quota = has_sprint_quota
        self._camera_name = camera_name
        self._publish_event = publish_event
        self._scorer_batches = scorer_batches
        self._threshold = math.inf
        self._threshold_correction = 0.0
        self._min_near_miss_score = -math.inf
        self._rules: Sequence[SuppressionRule] = ()
        self._labels: Sequence[BehaviourLabel] = ()
        self._is_learning = False
        self._last_up_to_date_monotonic_s = -math.inf

    def set_threshold(self, threshold: float, correction: float) -> None:
        """Call `BehaviourAlerter.set_threshold` on the current and all later alerters."""
        self._threshold = threshold
        self._threshold_correction = correction
        if self.alerter:
            self.alerter.set_threshold(threshold, correction, self._min_near_miss_score)

    def set_min_near_miss_score(self, score: float) -> None:
        """Set the score that a near miss must exceed, for the current and all later alerters."""
        self._min_near_miss_score = score
        self.set_threshold(self._threshold, self._threshold_correction)

    def set_feedback(
        self, rules: Sequence[SuppressionRule], labels: Sequence[BehaviourLabel], is_learning: bool
    ) -> None:
        """Call `BehaviourAlerter.set_feedback` on the current and all later alerters."""
        self._rules = rules
        self._labels = labels
        self._is_learning = is_learning
        if self.alerter:
            self.alerter.set_feedback(rules, labels, is_learning)

    def update_model(
        self, model: CameraModel | None, view: View | None, track_count: int, monotonic_s: float
    ) -> BehaviourAlerter:
        """Switch to `model`, or to the prior model for None, when possible. Return the alerter for the next frame."""
        alerter = self.alerter
        if alerter is not None:
            if alerter.model is (model or self._prior_model):
                self._last_up_to_date_monotonic_s = monotonic_s
                return alerter
            if self._should_delay_switch(alerter, track_count, monotonic_s):
                return alerter
            self.close_alerter()
        self.alerter = BehaviourAlerter(
            model or self._prior_model,
            view,
            ActiveAlerts(self._camera_name, "behaviour", self._publish_event),
            ActiveNearMisses(self._camera_name, self._publish_near_miss),
            self._scorer_batches,
            has_sprint_quota=None if model else self._has_sprint_quota,
        )
        self.alerter.set_feedback(self._rules, self._labels, self._is_learning)
        self.alerter.set_threshold(self._threshold, self._threshold_correction, self._min_near_miss_score)
        self._last_up_to_date_monotonic_s = monotonic_s
        return self.alerter

    def close_alerter(self) -> None:
        """End all behaviour alerts and discard the sliding windows."""
        if self.alerter:
            self.alerter.close()
        self.alerter = None

    def _should_delay_switch(self, alerter: BehaviourAlerter, track_count: int, monotonic_s: float) -> bool:
        """Return whether `alerter` has state that a new one, which starts with empty sliding windows, would lose.

        The prior model has no long window, so only its open episodes delay a switch. In a scene where people always
        run, it may always have one.
        """
        is_overdue = monotonic_s - self._last_up_to_date_monotonic_s > MAX_SWITCH_DELAY_S
        if alerter.is_prior:
            return alerter.has_open_episodes and not is_overdue
        return alerter.has_open_episodes or (track_count > 0 and not is_overdue)
