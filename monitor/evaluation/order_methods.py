"""The product's order score, and three baselines that use the same localized actions.

Each function returns one anomaly score for each of `rows`, or `MIN_SCORE` for a row that it cannot score.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from monitor.features.precedence import ActionEvent
from monitor.measurements.tables import group_rows_by_frame, group_rows_by_track
from monitor.model.motifs import MotifModel
from monitor.scoring.order_scorer import OrderScorer
from monitor.topics.plsm import infer_starts
from monitor.training.motif_occurrences import build_document
from monitor.training.precedence import extract_action_events, has_between_track_order

MIN_SCORE = -1e6
SUMMED_TRANSITION_COUNT = 3

_START_STATE = -1


def score_precedence(motifs: MotifModel, rows: np.ndarray) -> np.ndarray:
    """Return the product's order score, without its other scores."""
    scorer = OrderScorer(motifs)
    scores = np.full(len(rows), MIN_SCORE)
    for frame_slice in group_rows_by_frame(rows):
        frame_scores = scorer.score_frame(float(rows["time_s"][frame_slice.start]), rows[frame_slice])
        if frame_scores is not None:
            scores[frame_slice] = np.maximum(frame_scores, MIN_SCORE)
    return scores


def score_bag_of_words(motifs: MotifModel, training_rows: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the mean negative log frequency, in `training_rows`, of the actions of each row's track."""
    training_actions = [event.action for event in extract_action_events(training_rows, motifs.actions)]
    action_counts = 1 + np.bincount(training_actions, minlength=len(motifs.actions))
    action_costs = -np.log(action_counts / action_counts.sum())
    events = extract_action_events(rows, motifs.actions)
    return _aggregate_by_track(rows, events, action_costs[[event.action for event in events]], np.mean)


def score_transitions(motifs: MotifModel, training_rows: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the summed cost of the least likely transitions of each row's track, under a Markov chain of actions."""
    action_count = len(motifs.actions)
    transition_counts = np.zeros((action_count + 1, action_count))  # The last row is `_START_STATE`.
    for transition in _iterate_transitions(extract_action_events(training_rows, motifs.actions)):
        transition_counts[transition] += 1
    transition_counts += (1 + transition_counts.sum(axis=0)) / (action_count + transition_counts.sum())
    transition_costs = -np.log(transition_counts / transition_counts.sum(axis=1, keepdims=True))
    transition_costs[_START_STATE] = 0
    events = extract_action_events(rows, motifs.actions)
    event_costs = np.array([transition_costs[transition] for transition in _iterate_transitions(events)])
    return _aggregate_by_track(rows, events, event_costs, lambda costs: np.sort(costs)[-SUMMED_TRANSITION_COUNT:].sum())


def score_reconstruction(motifs: MotifModel, rows: np.ndarray) -> np.ndarray:
    """Return the negative PLSM objective per word of each row's track, with the motifs fixed.

    If the model has an order between tracks, the document includes all other tracks during that time.
    """
    scores = np.full(len(rows), MIN_SCORE)
    includes_other_tracks = has_between_track_order(motifs.within_track, motifs.between_tracks)
    for row_indices in group_rows_by_track(rows):
        start_s, end_s = rows["time_s"][row_indices[[0, -1]]]
        document_rows = rows[row_indices]
        if includes_other_tracks:
            start_s -= motifs.step_s * motifs.plsm.motif_length / 2
            start_index, end_index = np.searchsorted(rows["time_s"], (start_s, end_s))
            document_rows = rows[start_index:end_index]
        document = build_document(document_rows, motifs.actions, motifs.step_s, start_s)
        word_count = document.sum()
        if word_count:
            scores[row_indices] = -infer_starts(motifs.plsm, document).objective / word_count
    return scores


def _iterate_transitions(events: Sequence[ActionEvent]) -> Iterator[tuple[int, int]]:
    """Yield, for each event, the same person's previous action or `_START_STATE`, and the event's action."""
    last_action_by_person: dict[int, int] = {}
    for event in events:
        yield last_action_by_person.get(event.person_id, _START_STATE), event.action
        last_action_by_person[event.person_id] = event.action


def _aggregate_by_track(
    rows: np.ndarray, events: Sequence[ActionEvent], event_costs: np.ndarray, aggregate: Callable[[np.ndarray], float]
) -> np.ndarray:
    event_track_ids = np.array([event.person_id for event in events])
    scores = np.full(len(rows), MIN_SCORE)
    for track_id in np.unique(event_track_ids):
        scores[rows["track"] == track_id] = aggregate(event_costs[event_track_ids == track_id])
    return scores
