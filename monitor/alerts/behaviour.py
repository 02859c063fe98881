"""Turn the scores of one camera's tracks into behaviour alerts."""

import math
import secrets
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from monitor.alerts.lifecycle import ActiveAlerts
from monitor.alerts.near_miss import ActiveNearMisses
from monitor.features.scene_model import SceneModel
from monitor.measurements.track_buffer import BufferedTrack
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.model.labels import BehaviourLabel
from monitor.scoring.episodes import Episode
from monitor.scoring.online_scorer import OnlineScorer, ScorerBatches
from monitor.scoring.pipeline import EpisodePipeline
from monitor.scoring.scores import Scores
from monitor.scoring.suppression import SuppressionRule, SuppressionRuleSet

NEAR_MISS_MARGIN = 6.0
"""A near miss is at most this far below the calibrated threshold. Regular video reaches that score about 400 times as
often as the threshold, which leaves enough candidates for a day's list on a quiet camera."""


class BehaviourAlerter:
    """Raises an alert for each episode of one model, one view and one camera connection.

    The threshold is infinite until `set_threshold` is called.

    Args:
        model: The model that scores the tracks.
        view: The camera's current view.
        active_alerts: Receives the alerts.
        active_near_misses: Receives the near misses and the silenced episodes.
        scorer_batches: Shared between all cameras.
        has_sprint_quota: Given only for the prior model. Returns whether a sprint may alert at a Unix time.

    Attributes:
        is_prior: Whether `model` is the built-in prior model.
        model: The model that scores the tracks.
        scene: The model's scene for the view, or None if the model does not know the view.
        scorer: The scorer whose scores raise alerts.
        scorers: The scorers that must score each frame. The first is `scorer`. A camera that is learning and has
            suppression rules has a second one without the rules.
    """

    def __init__(
        self,
        model: CameraModel,
        view: View | None,
        active_alerts: ActiveAlerts,
        active_near_misses: ActiveNearMisses,
        scorer_batches: ScorerBatches,
        has_sprint_quota: Callable[[float], bool] | None = None,
    ) -> None:
        self.is_prior = has_sprint_quota is not None
        self.model = model
        self.scene: SceneModel | None = model.find_scene(view)
        self.scorer = OnlineScorer(model, self.scene, scorer_batches)
        self.scorers = [self.scorer]
        self._view = view
        self._active_alerts = active_alerts
        self._active_near_misses = active_near_misses
        self._has_sprint_quota = has_sprint_quota
        self._is_armed = False
        self._scorer_batches = scorer_batches
        self._pipeline = EpisodePipeline(model, view, math.inf)
        self._open_episodes: dict[int, Episode] = {}  # by episode number
        self._episode_id_prefix = secrets.token_hex(4)
        self._connection_start_unix_time_s = 0.0

    @property
    def last_scores(self) -> Scores:
        """The scores of the last frame, including the order score."""
        return self._pipeline.last_scores

    @property
    def has_open_episodes(self) -> bool:
        """Whether an episode has started and not ended."""
        return bool(self._open_episodes)

    def set_threshold(self, threshold: float, correction: float, min_near_miss_score: float) -> None:
        """Set the scores that start an episode.

        Args:
            threshold: The calibrated threshold.
            correction: Is added to it, except for falls and labels with the policy `always`.
            min_near_miss_score: A near miss must exceed this, and also be within `NEAR_MISS_MARGIN` of `threshold`.
        """
        self._pipeline.set_threshold(threshold)
        self._pipeline.set_threshold_correction(correction)
        self._pipeline.set_near_miss_floor(max(threshold - NEAR_MISS_MARGIN, min_near_miss_score))

    def set_feedback(
        self, rules: Sequence[SuppressionRule], labels: Sequence[BehaviourLabel], is_learning: bool
    ) -> None:
        """Replace the operator's suppression rules and labels. Open episodes continue.

        Args:
            rules: Suppression rules of any view.
            labels: Labels in addition to those of the model.
            is_learning: True if the camera's tracks are recorded for training.
        """
        rule_set = SuppressionRuleSet(rules, self._view)
        self.scorer.set_suppression_rules(rule_set)
        self._pipeline.set_feedback(rule_set, labels)
        if len(self.scorers) == 1 and rule_set and is_learning:
            self.scorers.append(OnlineScorer(self.model, self.scene, self._scorer_batches))
        elif len(self.scorers) > 1 and not rule_set:
            self.scorers.pop().close()

    def process_scores(
        self,
        time_s: float,
        unix_time_s: float,
        rows: np.ndarray,
        scores: list[Scores],
        buffered_tracks: Mapping[int, BufferedTrack],
        is_armed: bool,
    ) -> None:
        """Update the episodes and alerts with one analysed frame.

        Args:
            time_s: Time of the frame, from the start of the connection.
            unix_time_s: Wall-clock time of the frame.
            rows: The frame's measurements. Shape (track_count,).
            scores: The result of each of `scorers` for `rows`.
            buffered_tracks: Tracks by ID. Irregular ones get an `episode_id` and a `cause`, even without an alert.
            is_armed: False if no new alert may start.
        """
        self._connection_start_unix_time_s = unix_time_s - time_s
        self._is_armed = is_armed
        changed_episodes = self._pipeline.process_frame(time_s, rows, scores[0], self.scorer.explain_track)
        if changed_episodes:
            self._apply_episode_changes(changed_episodes)
        self._publish_unreported_episodes()
        if self._open_episodes:
            if is_armed:
                self._start_missing_alerts()
            self._mark_irregular_tracks(rows, buffered_tracks)
        if len(scores) > 1 or self._pipeline.suppressed_row_indices:
            self._mark_suppressed_tracks(self.scorers[-1], rows, scores[-1], buffered_tracks)

    def close(self) -> None:
        """Release the scorers, and end all open episodes and their alerts."""
        while self.scorers:
            self.scorers.pop().close()
        self._apply_episode_changes(self._pipeline.close())
        self._publish_unreported_episodes()

    def _apply_episode_changes(self, changed_episodes: list[Episode]) -> None:
        for episode in changed_episodes:
            if episode.end_s is None:
                self._open_episodes[episode.number] = episode
                self._active_alerts.set_label_name(episode.number, episode.label_name)
            else:
                if self._is_armed:
                    self._start_missing_alerts()  # A held episode can start and end in the same list.
                del self._open_episodes[episode.number]
                end_unix_time_s = self._connection_start_unix_time_s + episode.end_s
                self._active_alerts.end_alert(episode.number, end_unix_time_s, **episode.to_alert_fields())

    def _publish_unreported_episodes(self) -> None:
        for episode in self._pipeline.pop_unreported_episodes():
            self._active_near_misses.apply_episode(
                episode,
                connection_start_unix_time_s=self._connection_start_unix_time_s,
                threshold=self._pipeline.corrected_threshold,
                model_id=None if self.is_prior else self.model.id,
                is_armed=self._is_armed,
            )

    def _start_missing_alerts(self) -> None:
        for number, episode in self._open_episodes.items():
            if number in self._active_alerts:
                continue
            start_unix_time_s = self._connection_start_unix_time_s + episode.start_s
            if self._has_sprint_quota and episode.is_rationed and not self._has_sprint_quota(start_unix_time_s):
                continue
            model_id = None if self.is_prior else self.model.id
            self._active_alerts.start_alert(number, start_unix_time_s, model=model_id, **episode.to_alert_fields())

    def _mark_irregular_tracks(self, rows: np.ndarray, buffered_tracks: Mapping[int, BufferedTrack]) -> None:
        """Mark each member of an open episode with that episode and its own cause."""
        for track_id in rows["track"].tolist():
            track = buffered_tracks.get(track_id)
            if track is None or track.episode_id is not None:
                continue
            membership = self._pipeline.get_membership(track_id)
            if membership is not None:
                self._mark_track(track, str(membership.episode_number), membership.cause)

    def _mark_track(self, track: BufferedTrack, episode_key: str, cause: str) -> None:
        """Exclude `track` from training, unless its cause is common. The prior cannot judge what speed is regular."""
        if not self.is_prior or cause == "posture":
            track.episode_id = f"{self._episode_id_prefix}-{episode_key}"
            track.cause = cause

    def _mark_suppressed_tracks(
        self, scorer: OnlineScorer, rows: np.ndarray, scores: Scores, buffered_tracks: Mapping[int, BufferedTrack]
    ) -> None:
        """Mark the tracks that would have alerted without suppression, so that training treats them as irregular.

        Otherwise the next model would learn a local rule or a label as regular everywhere, permanently.
        """
        threshold = self._pipeline.corrected_threshold
        if not scores.peak > threshold:
            return
        for row_index in np.flatnonzero(scores.combined > threshold):
            track_id = int(rows["track"][row_index])
            track = buffered_tracks.get(track_id)
            if track is None or track.episode_id is not None:
                continue
            is_long_window = bool(scores.short[row_index] <= threshold)
            self._mark_track(track, f"track-{track_id}", scorer.explain_track(track_id, is_long_window).cause)
