"""Scores regular actions that occur in an irregular order."""

import math
from dataclasses import dataclass

import numpy as np

from monitor.features.precedence import ActionEvent, ActionEventExtractor, ActionHistory, OrderViolationCost
from monitor.measurements.tables import concatenate_rows
from monitor.model.motifs import MotifModel, PrecedenceTable
from monitor.scoring.explanations import Explanation

ORDER_BUDGET_FRACTION = 0.2
"""The fraction of the false-alert budget for order scores. The two precedence tables share it equally."""
ORDER_BUDGET_OFFSET = -math.log(1 - ORDER_BUDGET_FRACTION)
"""Subtracted from the scores of both windows to free that fraction."""
UPDATE_INTERVAL_S = 1.0
MAX_PENDING_FRAMES = 64
"""Forces an update if a source's clock has stopped."""


@dataclass(frozen=True)
class _PersonState:
    history: ActionHistory
    within_track_cost: OrderViolationCost
    between_tracks_cost: OrderViolationCost


class OrderScorer:
    """Scores the action order of one source, whose view must match that of `motifs`."""

    def __init__(self, motifs: MotifModel) -> None:
        self._motifs = motifs
        self._extractor = ActionEventExtractor(motifs.actions)
        self._scene_history: ActionHistory | None = None
        self._people: dict[int, _PersonState] = {}
        self._scores_by_track: dict[int, float] = {}
        self._pending_frames: list[np.ndarray] = []
        self._next_update_s = -math.inf

    def score_frame(self, time_s: float, rows: np.ndarray) -> np.ndarray | None:
        """Consume one frame. Frames with no rows may be omitted.

        Returns:
            The order score of each row, which is -inf for a track with no reversal. None if no track has a reversal.
        """
        if not len(rows):
            return None
        self._pending_frames.append(rows)
        if time_s >= self._next_update_s or len(self._pending_frames) >= MAX_PENDING_FRAMES:
            self._process_pending_frames(time_s)
        if not self._scores_by_track:
            return None
        return np.array([self._scores_by_track.get(track_id, -math.inf) for track_id in rows["track"].tolist()])

    def explain_track(self, track_id: int) -> Explanation:
        """Explain the most significant reversal of a track that has an order score."""
        person = self._people[self._extractor.person_ids[track_id]]
        within_score, between_score = self._compute_scores(person, self._next_update_s - UPDATE_INTERVAL_S)
        is_within_track = within_score >= between_score
        table = self._motifs.within_track if is_within_track else self._motifs.between_tracks
        cost = person.within_track_cost if is_within_track else person.between_tracks_cost
        early_action, late_action = self._select_reversal(cost, table)
        early_phrase = self._motifs.actions.describe_action(early_action)
        late_phrase = self._motifs.actions.describe_action(late_action)
        if is_within_track:
            summary = f"Usual actions in an unusual order: {early_phrase}, then {late_phrase}"
        else:
            summary = f"Out of turn: {late_phrase} after another person was {early_phrase}"
        usual_count = table.counts[early_action, late_action]
        total_count = usual_count + table.counts[late_action, early_action]
        message = f"{summary}; the order was the reverse in {usual_count} of {total_count} cases"
        return Explanation("long", "order", message)

    def _select_reversal(self, cost: OrderViolationCost, table: PrecedenceTable) -> tuple[int, int]:
        """Return the early and the late action with the highest weighted cost, preferring distinct phrases."""
        actions = self._motifs.actions

        def rank_reversal(pair: tuple[int, int]) -> tuple[bool, float]:
            early_action, late_action = pair
            has_distinct_phrases = actions.describe_action(early_action) != actions.describe_action(late_action)
            weight = actions.weights[early_action] + actions.weights[late_action]
            return has_distinct_phrases, weight * table.reversal_costs[late_action, early_action]

        pairs = [
            (early_action, late_action)
            for early_action, late_actions in cost.reversals.items()
            for late_action in late_actions
        ]
        return max(pairs, key=rank_reversal)

    def _process_pending_frames(self, time_s: float) -> None:
        motifs = self._motifs
        if self._scene_history is None:
            self._scene_history = ActionHistory(len(motifs.actions), motifs.between_tracks.horizon_s, time_s)
        for event in self._extractor.extract_events(concatenate_rows(self._pending_frames)):
            self._charge_event(event, self._scene_history)

        person_ids = {
            track_id: person_id
            for track_id, person_id in self._extractor.person_ids.items()
            if person_id in self._people
        }
        self._people = {person_id: self._people[person_id] for person_id in person_ids.values()}
        self._scores_by_track = {}
        for track_id, person_id in person_ids.items():
            score = max(self._compute_scores(self._people[person_id], time_s))
            if score > -math.inf:
                self._scores_by_track[track_id] = score
        self._pending_frames = []
        self._next_update_s = time_s + UPDATE_INTERVAL_S

    def _charge_event(self, event: ActionEvent, scene_history: ActionHistory) -> None:
        motifs = self._motifs
        person = self._people.get(event.person_id)
        if person is None:
            history = ActionHistory(len(motifs.actions), motifs.within_track.horizon_s)
            person = _PersonState(history, OrderViolationCost(motifs.actions), OrderViolationCost(motifs.actions))
            self._people[event.person_id] = person
        within_costs = motifs.within_track.reversal_costs[event.action] * person.history.record_event(event)
        between_costs = motifs.between_tracks.reversal_costs[event.action] * scene_history.record_event(event)
        person.within_track_cost.add_event(event, within_costs)
        person.between_tracks_cost.add_event(event, between_costs)

    def _compute_scores(self, person: _PersonState, time_s: float) -> tuple[float, float]:
        """Return the within-track score and the between-tracks score."""
        return (
            _calibrate_cost(person.within_track_cost, self._motifs.within_track, time_s),
            _calibrate_cost(person.between_tracks_cost, self._motifs.between_tracks, time_s),
        )


def _calibrate_cost(cost: OrderViolationCost, table: PrecedenceTable, time_s: float) -> float:
    """Convert `cost` to a score. A tail assumes half of the budget; a table has half of `ORDER_BUDGET_FRACTION`."""
    if not cost.has_cost:
        return -math.inf
    return float(table.tail.compute_score(np.array(cost.compute_cost(time_s)), ORDER_BUDGET_FRACTION / 2))
