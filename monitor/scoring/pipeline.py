"""Converts one source's window scores to labelled episodes. `scan` and the daemon both use it."""

import itertools
import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from monitor.measurements.tables import group_rows_by_frame
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.model.labels import BehaviourLabel
from monitor.scoring.episodes import HYSTERESIS_MARGIN, Episode, EpisodeDetector, Membership
from monitor.scoring.exceedances import Exceedance, ExceedanceBuilder
from monitor.scoring.explanations import ExplainTrack, Explanation
from monitor.scoring.labelling.episode_labeller import EpisodeLabeller
from monitor.scoring.near_misses import NearMissDetector
from monitor.scoring.offline_scorer import Explanations
from monitor.scoring.order_scorer import ORDER_BUDGET_OFFSET, OrderScorer
from monitor.scoring.scores import EMPTY_SCORES, Scores
from monitor.scoring.suppression import SuppressionRuleSet


@dataclass(frozen=True)
class PipelineParameters:
    """Constants of the episode pipeline.

    Attributes:
        hold_duration_s: While a label has the policy `never`, a track alerts only after this time. A score can exceed
            the threshold within a few frames, and a match needs a whole window of the behaviour.
        max_held_exceedances: Ends a track's hold if the source's clock has stopped.
        max_unreported_episodes: The oldest snapshots are dropped beyond this count, if the caller does not pop them.
    """

    hold_duration_s: float = 2.0
    max_held_exceedances: int = 256
    max_unreported_episodes: int = 10_000


_PARAMETERS = PipelineParameters()


class EpisodePipeline:
    """Adds order scores, applies label policies, detects episodes and labels them.

    `process_frame` returns the episodes that alert. `pop_unreported_episodes` returns silenced ones and near misses.

    Args:
        model: The camera's model.
        view: The current view. Order is scored only on the view that the motifs were trained on.
        threshold: The initial alert threshold.

    Attributes:
        last_scores: The scores of the latest frame, including order scores, before label policies.
        suppressed_row_indices: The rows of the latest frame that exceeded the threshold and that a label suppressed.
    """

    def __init__(self, model: CameraModel, view: View | None, threshold: float) -> None:
        self.last_scores = EMPTY_SCORES
        self.suppressed_row_indices: list[int] = []
        self._model = model
        self._view = view
        self._threshold = threshold
        self._threshold_correction = 0.0
        self._exceedance_builder = ExceedanceBuilder(model, view)
        episode_numbers = itertools.count(1)
        self._alerts = EpisodeDetector(episode_numbers, "alert")
        self._silenced = EpisodeDetector(episode_numbers, "silenced")
        self._near_misses = NearMissDetector(episode_numbers, model, view)
        self._held_exceedances: dict[int, list[Exceedance]] = {}  # By track id.
        self._unreported_episodes: deque[Episode] = deque(maxlen=_PARAMETERS.max_unreported_episodes)
        self._order_scorer = OrderScorer(model.motifs) if model.motifs and model.motifs.matches_view(view) else None
        self._labeller: EpisodeLabeller | None = None
        self.set_feedback(SuppressionRuleSet(), ())

    @property
    def threshold(self) -> float:
        """The score above which a track starts or extends an episode, without the correction."""
        return self._threshold

    @property
    def corrected_threshold(self) -> float:
        """The threshold for everything except falls and labels with the policy `always`."""
        return self._threshold + self._threshold_correction

    def set_threshold(self, threshold: float) -> None:
        """Use `threshold` from the next frame on. Open episodes continue."""
        self._threshold = threshold

    def set_threshold_correction(self, correction: float) -> None:
        """Add `correction` to the threshold, except for falls and labels with the policy `always`.

        Raises:
            ValueError: `correction` is negative or NaN.
        """
        if not correction >= 0:
            raise ValueError(f"correction must be at least 0, but is {correction}")
        self._threshold_correction = correction

    def set_near_miss_floor(self, floor: float) -> None:
        """Report the tracks whose peak score exceeds `floor` and that never alert. The default, inf, reports none."""
        self._near_misses.floor = floor

    def set_feedback(self, rules: SuppressionRuleSet, labels: Sequence[BehaviourLabel]) -> None:
        """Replace the operator's rules and labels. The model's own labels always apply. Open episodes continue."""
        self._suppression_rules = rules
        self._near_misses.suppression_rules = rules
        all_labels = [*self._model.labels, *labels]
        if self._labeller:
            self._labeller.set_labels(all_labels)
        elif all_labels:
            self._labeller = EpisodeLabeller(all_labels, self._model, self._model.find_scene(self._view))

    def process_frame(
        self, time_s: float, rows: np.ndarray, scores: Scores, explain_track: ExplainTrack
    ) -> list[Episode]:
        """Process one analysed frame. Call it for every frame, including those with no rows.

        Args:
            time_s: Time of the frame.
            rows: The frame's measurements.
            scores: The window scores of `rows`.
            explain_track: Explains the window scores. It is called only for tracks above the threshold or the floor.

        Returns:
            The alerting episodes that started, gained a label or ended.
        """
        if self._order_scorer:
            scores, explain_track = self._add_order_scores(self._order_scorer, time_s, rows, scores, explain_track)
        self.last_scores = scores
        self.suppressed_row_indices = []
        labeller = self._labeller
        if labeller:
            labeller.observe_frame(time_s, rows, scores, self.corrected_threshold)
        if ended_near_misses := self._near_misses.observe_frame(time_s, rows):
            self._unreported_episodes += ended_near_misses
        changes = []
        has_high_score = scores.peak > self._threshold or scores.peak > self._near_misses.floor
        if has_high_score or self._alerts or self._silenced or self._held_exceedances:
            changes = self._route_exceedances(time_s, rows, scores, explain_track)
        if labeller:
            changes = labeller.label_episodes(changes)
            for track_id in labeller.list_triggered_track_ids():
                self._unreported_episodes += self._near_misses.exclude_track(track_id, time_s)
        return changes

    def pop_unreported_episodes(self) -> list[Episode]:
        """Remove and return the new snapshots of silenced episodes and near misses.

        Each episode has one snapshot when it starts, and one with `end_s`. A near miss ends after its track has left.
        Its last snapshot has the disposition `withdrawn` if it turned out to be no near miss.
        """
        if not self._unreported_episodes:
            return []
        episodes = list(self._unreported_episodes)
        self._unreported_episodes.clear()
        return episodes

    def get_membership(self, track_id: int) -> Membership | None:
        """Return the open alerting episode of `track_id` with the track's own cause, or None if it has none."""
        membership = self._alerts.get_membership(track_id)
        if membership is None and self._labeller:
            return self._labeller.get_membership(track_id)
        return membership

    def close(self) -> list[Episode]:
        """End all episodes, because the source has ended. Return the alerting ones, as `process_frame` does.

        A track that was held for matching starts its episode and ends it here.
        """
        changes = self._release_held_exceedances(math.inf, {})
        changes += self._end_episodes(math.inf)
        self._unreported_episodes += self._near_misses.close()
        return self._labeller.close(changes) if self._labeller else changes

    def process_recording(
        self, rows: np.ndarray, scores: Scores, explanations: Explanations
    ) -> tuple[np.ndarray, list[Episode]]:
        """Process a whole recording, and close the pipeline.

        Args:
            rows: All measurements, in time order.
            scores: From `score_tracks`.
            explanations: From `score_tracks`.

        Returns:
            The final score of each row, and the ended episodes in order of their start.
        """

        def explain_track(track_id: int, _is_long_window: bool) -> Explanation:
            return explanations[track_id, time_s]

        frames = group_rows_by_frame(rows)
        scores_by_frame = scores.split_frames([frame.start for frame in frames])
        final_scores = np.empty(len(rows))
        changes = []
        for frame, frame_scores in zip(frames, scores_by_frame, strict=True):
            time_s = float(rows["time_s"][frame.start])
            changes += self.process_frame(time_s, rows[frame], frame_scores, explain_track)
            final_scores[frame] = self.last_scores.combined
        changes += self.close()
        ended_episodes = [episode for episode in changes if episode.end_s is not None]
        return final_scores, sorted(ended_episodes, key=lambda episode: episode.start_s)

    def _add_order_scores(
        self, order_scorer: OrderScorer, time_s: float, rows: np.ndarray, scores: Scores, explain_track: ExplainTrack
    ) -> tuple[Scores, ExplainTrack]:
        """Merge the order scores into the long window's, after freeing their part of the false-alert budget."""
        offset = ORDER_BUDGET_OFFSET
        scores = Scores(
            scores.short - offset, scores.long - offset, scores.topic, scores.fall - offset, scores.peak - offset
        )
        order_scores = order_scorer.score_frame(time_s, rows)
        if order_scores is None:
            return scores, explain_track
        order_scores = np.where(self._suppression_rules.mask_order_suppressed(rows), -np.inf, order_scores)
        order_track_ids = set(rows["track"][order_scores > scores.long].tolist())

        def explain_track_with_order(track_id: int, is_long_window: bool) -> Explanation:
            if is_long_window and track_id in order_track_ids:
                return order_scorer.explain_track(track_id)
            return explain_track(track_id, is_long_window)

        peak = max(scores.peak, float(order_scores.max()))
        return replace(scores, long=np.maximum(scores.long, order_scores), peak=peak), explain_track_with_order

    def _route_exceedances(
        self, time_s: float, rows: np.ndarray, scores: Scores, explain_track: ExplainTrack
    ) -> list[Episode]:
        """Pass each row above the threshold or the near-miss floor to its detector. Return the alerts' changes."""
        combined_scores = scores.combined
        row_indices = np.flatnonzero(combined_scores > min(self._threshold, self._near_misses.floor)).tolist()
        track_ids = rows["track"][row_indices].tolist()
        labels = self._labeller.find_suppressing_labels({*track_ids, *self._held_exceedances}) if self._labeller else {}
        changes = self._release_held_exceedances(time_s, labels)
        changes += self._end_episodes(time_s)
        self._exceedance_builder.start_frame(time_s, rows, scores, explain_track)
        for row_index, track_id in zip(row_indices, track_ids, strict=True):
            label = labels.get(track_id)
            exceedance = self._build_alerting_exceedance(row_index, track_id, scores)
            if exceedance or label:
                self._unreported_episodes += self._near_misses.exclude_track(track_id, time_s)
            if exceedance is None:
                self._add_near_miss(row_index, track_id, float(combined_scores[row_index]))
            elif label and (label.silences_falls or not exceedance.is_fall):
                self.suppressed_row_indices.append(row_index)
                self._silence_exceedance(exceedance, label)
            elif self._must_hold(exceedance):
                self._held_exceedances.setdefault(track_id, []).append(exceedance)
            else:
                changes += self._alerts.add_exceedance(exceedance)
        if self._alerts or self._silenced:
            track_ids_within_margin = rows["track"][combined_scores > self._threshold - HYSTERESIS_MARGIN].tolist()
            self._alerts.reset_timeouts(time_s, track_ids_within_margin)
            self._silenced.reset_timeouts(time_s, track_ids_within_margin)
        return changes

    def _build_alerting_exceedance(self, row_index: int, track_id: int, scores: Scores) -> Exceedance | None:
        """Return the row's exceedance if it is above the corrected threshold, or exempt from the correction."""
        score = max(scores.short[row_index], scores.long[row_index])
        if not score > self._threshold:
            return None
        exceedance = self._exceedance_builder.build_exceedance(row_index, self._threshold)
        if exceedance.is_fall or exceedance.score > self.corrected_threshold:
            return exceedance
        if score > self.corrected_threshold:
            return self._exceedance_builder.build_exceedance(row_index, self.corrected_threshold)
        is_long_window = exceedance.explanation.window == "long"
        return exceedance if self._labeller and self._labeller.matches_always_label(track_id, is_long_window) else None

    def _add_near_miss(self, row_index: int, track_id: int, score: float) -> None:
        if self._near_misses.is_new_peak(track_id, score):
            exceedance = self._exceedance_builder.build_peak_exceedance(row_index)
            self._unreported_episodes += self._near_misses.add_peak(exceedance)
        elif score > self._near_misses.floor:
            self._near_misses.extend_episode(track_id)

    def _must_hold(self, exceedance: Exceedance) -> bool:
        """Return whether `exceedance` must wait, because its track may yet match a label with the policy `never`."""
        if self._labeller is None or not self._labeller.has_never_label or exceedance.is_fall:
            return False
        is_full = len(self._held_exceedances.get(exceedance.track_id, ())) >= _PARAMETERS.max_held_exceedances
        return not is_full and self._alerts.get_membership(exceedance.track_id) is None

    def _release_held_exceedances(self, time_s: float, labels: Mapping[int, BehaviourLabel]) -> list[Episode]:
        """Silence the held tracks that have one of `labels`, and alert for those whose hold has expired."""
        changes = []
        for track_id, exceedances in list(self._held_exceedances.items()):
            release_time_s = exceedances[0].time_s + _PARAMETERS.hold_duration_s
            if track_id in labels:
                for exceedance in self._held_exceedances.pop(track_id):
                    self._silence_exceedance(exceedance, labels[track_id])
            elif time_s >= release_time_s:
                changes += self._end_episodes(release_time_s)
                for exceedance in self._held_exceedances.pop(track_id):
                    changes += self._alerts.add_exceedance(exceedance)
        return changes

    def _silence_exceedance(self, exceedance: Exceedance, label: BehaviourLabel) -> None:
        """Add `exceedance` to a silenced episode, unless an alert already reports its track."""
        if label.public_policy == "never" and self._alerts.get_membership(exceedance.track_id) is None:
            self._unreported_episodes += self._silenced.add_exceedance(exceedance, label.name)

    def _end_episodes(self, time_s: float) -> list[Episode]:
        """End the episodes that have timed out at `time_s`, and return those that alerted."""
        self._unreported_episodes += self._silenced.pop_ended_episodes(time_s)
        return self._alerts.pop_ended_episodes(time_s)
