"""Precedence between localized actions, and the cost of performing them in reverse order.

Action A precedes action B if A occurs less than one horizon before B, and B did not occur in the horizon before A.
Only order counts, whatever the speed, the pauses and the omitted actions.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monitor.features.localized_actions import LocalizedActions
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import MAX_ROW_DURATION_S, TRACK_TIMEOUT_S, compute_foot_points

_NO_PERSON = -1


@dataclass(frozen=True)
class PrecedenceParameters:
    """Constants for extracting action events and costing their order.

    Attributes:
        max_gap_s: An action or a track that resumes within this time is the same one.
        edge_margin: Within this fraction of the frame from an edge, one person may enter as another leaves, so tracks
            are not linked.
        prior_count: Pseudo-count of each ordered pair of actions.
        tolerance_nats: An order that is less than this much rarer than its reverse has no cost.
        min_cooccurrence_fraction: Between tracks, a pair has an order only if that order accounts for this fraction
            of the occurrences of each action.
        decay_time_s: A person's accumulated cost decays by a factor of e in this time.
    """

    max_gap_s: float = 2.0
    edge_margin: float = 0.08
    prior_count: float = 0.5
    tolerance_nats: float = 1.5
    min_cooccurrence_fraction: float = 0.8
    decay_time_s: float = 60.0


_PARAMETERS = PrecedenceParameters()


class ActionEvent(NamedTuple):
    """The moment at which a person has performed an action for its minimum duration.

    Attributes:
        person_id: The id of the person's first track.
        action: Index into the view's `LocalizedActions`.
        time_s: Time from the start of the source.
    """

    person_id: int
    action: int
    time_s: float


@dataclass
class _TrackActionState:
    person_id: int
    last_time_s: float
    foot_point: list[float]
    action_runs: dict[int, tuple[float, float]] = field(default_factory=dict)
    """For each action, the duration of its current run and the time of the run's last row, in seconds."""


class ActionEventExtractor:
    """Converts the rows of one source to action events, and links tracks that were split by a short gap."""

    def __init__(self, actions: LocalizedActions) -> None:
        self._actions = actions
        self._min_durations_s = actions.min_durations_s.tolist()
        self._states: dict[int, _TrackActionState] = {}

    @property
    def person_ids(self) -> dict[int, int]:
        """The person id of each recent track, by track id."""
        return {track_id: state.person_id for track_id, state in self._states.items()}

    def extract_events(self, rows: np.ndarray) -> list[ActionEvent]:
        """Consume the source's next `rows`, which are in time order and not empty, and return their events."""
        track_ids = rows["track"].tolist()
        times_s = rows["time_s"].tolist()
        foot_points = compute_foot_points(rows).tolist()
        row_actions = self._actions.assign_actions(rows).tolist()
        last_times_s = dict(zip(track_ids, times_s, strict=True))
        events = []
        for track_id, time_s, foot_point, action in zip(track_ids, times_s, foot_points, row_actions, strict=True):
            state = self._states.get(track_id)
            if state is None:
                state = self._pop_lost_track(time_s, foot_point, last_times_s)
                state = state or _TrackActionState(track_id, time_s, foot_point)
                self._states[track_id] = state
            step_s = min(time_s - state.last_time_s, MAX_ROW_DURATION_S)
            state.last_time_s = time_s
            state.foot_point = foot_point
            if action == ABSENT_WORD:
                continue
            run_duration_s, run_end_s = state.action_runs.get(action, (0.0, time_s))
            if time_s - run_end_s >= _PARAMETERS.max_gap_s:
                run_duration_s = 0.0
            state.action_runs[action] = (run_duration_s + step_s, time_s)
            if run_duration_s < self._min_durations_s[action] <= run_duration_s + step_s:
                events.append(ActionEvent(state.person_id, action, time_s))
        self._states = {
            track_id: state
            for track_id, state in self._states.items()
            if times_s[-1] - state.last_time_s <= TRACK_TIMEOUT_S
        }
        return events

    def _pop_lost_track(
        self, time_s: float, foot_point: list[float], last_times_s: dict[int, float]
    ) -> _TrackActionState | None:
        """Remove and return the state of a track that has just ended near `foot_point`, away from the edges."""
        if not _PARAMETERS.edge_margin < min(foot_point) <= max(foot_point) < 1 - _PARAMETERS.edge_margin:
            return None
        for track_id, state in self._states.items():
            is_lost = 0 < time_s - last_times_s.get(track_id, state.last_time_s) < _PARAMETERS.max_gap_s
            if is_lost and np.hypot(*np.subtract(state.foot_point, foot_point) / self._actions.radii) < 1:
                return self._states.pop(track_id)
        return None


class ActionHistory:
    """The time and person of the latest occurrence of each action.

    Args:
        action_count: Size of the action vocabulary.
        horizon_s: The horizon of the precedence relation.
        start_s: None for the history of one person. Otherwise, the history covers all people from this time on, and
            any action may have occurred just before it.
    """

    def __init__(self, action_count: int, horizon_s: float, start_s: float | None = None) -> None:
        self._horizon_s = horizon_s
        self._is_between_tracks = start_s is not None
        self._last_times_s = np.full(action_count, -np.inf if start_s is None else start_s)
        self._last_person_ids = np.full(action_count, _NO_PERSON)

    def record_event(self, event: ActionEvent) -> np.ndarray:
        """Record `event`, and return a mask of the actions that precede it, with shape (action_count,).

        In a history of all people, only the actions of other people count.
        """
        earliest_time_s = max(event.time_s - self._horizon_s, self._last_times_s[event.action] + self._horizon_s)
        preceding_mask: np.ndarray = self._last_times_s > earliest_time_s
        self._last_times_s[event.action] = event.time_s
        self._last_person_ids[event.action] = event.person_id
        if self._is_between_tracks:
            preceding_mask &= self._last_person_ids != event.person_id
        return preceding_mask


def count_precedence(events_with_masks: Iterable[tuple[ActionEvent, np.ndarray]], action_count: int) -> np.ndarray:
    """Count how often each action preceded each other.

    Args:
        events_with_masks: Each event, with the mask that `ActionHistory.record_event` returned for it.
        action_count: Size of the action vocabulary.

    Returns:
        A matrix whose element [b, a] is how often action a preceded action b. The diagonal counts occurrences.
    """
    counts = np.zeros((action_count, action_count), np.int32)
    for event, preceding_mask in events_with_masks:
        counts[event.action] += preceding_mask
        counts[event.action, event.action] += 1
    return counts


def compute_reversal_costs(counts: np.ndarray, is_between_tracks: bool) -> np.ndarray:
    """Return a matrix whose element [b, a] is the cost, in nats, of action a preceding action b.

    Unrelated people precede each other by chance, so between tracks only actions that occur together have a cost.
    """
    log_odds = np.log((counts.T + _PARAMETERS.prior_count) / (counts + _PARAMETERS.prior_count))
    costs: np.ndarray = np.maximum(log_odds - _PARAMETERS.tolerance_nats, 0)
    if is_between_tracks:
        occurrence_counts = counts.diagonal()
        min_counts = _PARAMETERS.min_cooccurrence_fraction * np.maximum.outer(occurrence_counts, occurrence_counts)
        costs *= min_counts <= counts.T
    return costs


def compute_order_strength(counts: np.ndarray, is_between_tracks: bool) -> float:
    """Return the cost, in nats, that the counted events would have if every pair of them were reversed."""
    return float((counts.T * compute_reversal_costs(counts, is_between_tracks)).sum())


class OrderViolationCost:
    """The decaying sum of one person's reversal costs.

    An action is charged at most as often as its weight, however many other actions it displaces.

    Attributes:
        reversals: For each action that occurred too early, the actions that should have preceded it.
    """

    def __init__(self, actions: LocalizedActions) -> None:
        self.reversals: dict[int, list[int]] = {}
        self._action_weights = actions.weights
        self._cost_nats = 0.0
        self._last_charge_time_s = -math.inf

    @property
    def has_cost(self) -> bool:
        """Whether any reversal has been charged."""
        return bool(self._cost_nats)

    def compute_cost(self, time_s: float) -> float:
        """Return the cost at `time_s`, in nats."""
        return self._cost_nats * math.exp((self._last_charge_time_s - time_s) / _PARAMETERS.decay_time_s)

    def add_event(self, event: ActionEvent, costs: np.ndarray) -> None:
        """Charge the most costly reversals of `event`.

        Args:
            event: The person's latest event.
            costs: Reversal cost of each action that precedes `event`, and 0 for the others. Shape (action_count,).
        """
        early_actions = costs.nonzero()[0]
        if not len(early_actions):
            return
        if event.time_s - self._last_charge_time_s > _PARAMETERS.decay_time_s:
            self.reversals.clear()
        chargeable_actions = [
            action
            for action in early_actions.tolist()
            if len(self.reversals.get(action, ())) < self._action_weights[action]
        ]
        chargeable_actions.sort(key=lambda action: -costs[action])
        for action in chargeable_actions[: self._action_weights[event.action]]:
            self._cost_nats = self.compute_cost(event.time_s) + costs[action]
            self._last_charge_time_s = event.time_s
            self.reversals.setdefault(action, []).append(event.action)
