"""Fits the precedence tables of a view, and calibrates them on held-out events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from monitor.features.localized_actions import VISIT_DURATION_S, LocalizedActions
from monitor.features.precedence import (
    ActionEvent,
    ActionEventExtractor,
    ActionHistory,
    OrderViolationCost,
    compute_order_strength,
    compute_reversal_costs,
    count_precedence,
)
from monitor.measurements.tables import MeasurementSet
from monitor.model.calibration import ExponentialTail, TailPrior, fit_tail
from monitor.model.motifs import PrecedenceTable
from monitor.training.trainer import FOLD_COUNT

CANDIDATE_HORIZONS_S = (96.0, 48.0, 24.0, 12.0, 6.0)
WITHIN_TRACK_PRIOR = TailPrior(min_reference_level=3.5, scale=0.8, extrapolation_scale=0.8)
BETWEEN_TRACKS_PRIOR = TailPrior(min_reference_level=6.0, scale=1.7, extrapolation_scale=1.7)
"""It is wider, because an unrelated person can pass at any moment."""
MAX_ANOMALOUS_PEAKS = 1
"""This many of the highest training peaks may be real anomalies."""
MIN_BETWEEN_TRACK_ORDER_RATIO = 0.2
"""People act together if the order strength between tracks exceeds this fraction of that within tracks."""
_ROWS_PER_CHUNK = 1 << 12

type _EventWithMask = tuple[ActionEvent, np.ndarray]


def fit_precedence_tables(
    measurement_sets: Sequence[MeasurementSet], actions: LocalizedActions
) -> tuple[PrecedenceTable, PrecedenceTable]:
    """Return the within-track and the between-tracks table. Track ids must be unique across `measurement_sets`."""
    duration_s = sum(recording.duration_s for recording in measurement_sets)
    events_by_recording = [extract_action_events(recording.rows, actions) for recording in measurement_sets]
    get_person_id = attrgetter("person_id")
    all_events = sorted((event for events in events_by_recording for event in events), key=get_person_id)
    events_by_person = [list(events) for _, events in groupby(all_events, get_person_id)]
    return (
        _fit_table(events_by_person, actions, duration_s, is_between_tracks=False),
        _fit_table(events_by_recording, actions, duration_s, is_between_tracks=True),
    )


def has_between_track_order(within_track: PrecedenceTable, between_tracks: PrecedenceTable) -> bool:
    """Return whether a substantial part of the view's order is between different people."""
    between_strength = compute_order_strength(between_tracks.counts, is_between_tracks=True)
    within_strength = compute_order_strength(within_track.counts, is_between_tracks=False)
    return between_strength > MIN_BETWEEN_TRACK_ORDER_RATIO * within_strength


def extract_action_events(rows: np.ndarray, actions: LocalizedActions) -> list[ActionEvent]:
    """Return the events of one recording, whose `rows` are in time order."""
    extractor = ActionEventExtractor(actions)
    events = []
    for start_index in range(0, len(rows), _ROWS_PER_CHUNK):
        events += extractor.extract_events(rows[start_index : start_index + _ROWS_PER_CHUNK])
    return events


def _fit_table(
    sequences: list[list[ActionEvent]], actions: LocalizedActions, duration_s: float, is_between_tracks: bool
) -> PrecedenceTable:
    """Count precedence within each of `sequences`, at the horizon that gives the strongest order."""

    def replay_sequences(horizon_s: float) -> Iterator[_EventWithMask]:
        for events in filter(None, sequences):
            history = ActionHistory(len(actions), horizon_s, events[0].time_s if is_between_tracks else None)
            for event in events:
                yield event, history.record_event(event)

    def compute_strength(horizon_s: float) -> float:
        return compute_order_strength(count_precedence(replay_sequences(horizon_s), len(actions)), is_between_tracks)

    horizon_s = max(CANDIDATE_HORIZONS_S, key=compute_strength)
    events_with_masks = list(replay_sequences(horizon_s))
    counts = count_precedence(events_with_masks, len(actions))
    peak_costs = _compute_held_out_peak_costs(events_with_masks, counts, actions, is_between_tracks)
    tail = _fit_order_tail(peak_costs, duration_s, BETWEEN_TRACKS_PRIOR if is_between_tracks else WITHIN_TRACK_PRIOR)
    return PrecedenceTable(horizon_s, is_between_tracks, counts, tail)


def _compute_held_out_peak_costs(
    events_with_masks: list[_EventWithMask], counts: np.ndarray, actions: LocalizedActions, is_between_tracks: bool
) -> np.ndarray:
    """Return the peak cost of each visit. Each fold of consecutive events is costed with the other folds' counts."""
    costs_by_person: dict[int, OrderViolationCost] = defaultdict(lambda: OrderViolationCost(actions))
    peaks_by_visit: dict[tuple[int, float], float] = defaultdict(float)
    entry_times_s: dict[int, float] = {}
    event_count = len(events_with_masks)
    for fold in range(FOLD_COUNT):
        held_out = events_with_masks[fold * event_count // FOLD_COUNT : (fold + 1) * event_count // FOLD_COUNT]
        reversal_costs = compute_reversal_costs(counts - count_precedence(held_out, len(actions)), is_between_tracks)
        for event, preceding_mask in held_out:
            person_cost = costs_by_person[event.person_id]
            person_cost.add_event(event, reversal_costs[event.action] * preceding_mask)
            entry_time_s = entry_times_s.setdefault(event.person_id, event.time_s)
            visit = (event.person_id, (event.time_s - entry_time_s) // VISIT_DURATION_S)
            peaks_by_visit[visit] = max(peaks_by_visit[visit], person_cost.compute_cost(event.time_s))
    return np.array(list(peaks_by_visit.values()))


def _fit_order_tail(peak_costs: np.ndarray, duration_s: float, prior: TailPrior) -> ExponentialTail:
    """Fit the positive peaks, and raise the tail above all of them but the `MAX_ANOMALOUS_PEAKS` highest.

    A minority with a routine of its own has high costs, which the median of `fit_tail` would miss.
    """
    descending_peaks = np.sort(peak_costs[peak_costs > 0])[::-1]
    tail = fit_tail(descending_peaks, duration_s, prior)
    scale = max(tail.scale, prior.scale)
    implied_levels = descending_peaks + scale * np.log(1 + np.arange(len(descending_peaks)))
    return replace(
        tail,
        reference_level=float(implied_levels[MAX_ANOMALOUS_PEAKS:].max(initial=tail.reference_level)),
        scale=scale,
        extrapolation_scale=max(tail.extrapolation_scale, scale),
    )
