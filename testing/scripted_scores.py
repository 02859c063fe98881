"""Passes scores that a test specifies through an `EpisodePipeline`."""

from typing import NamedTuple

import numpy as np

from monitor.measurements.tables import group_rows_by_frame
from monitor.scoring.explanations import Explanation
from monitor.scoring.scores import Scores
from testing.walks import merge_tracks

THRESHOLD = 10.0
LONG_WINDOW_CAUSES = ("loitering", "pacing", "route")


class Interval(NamedTuple):
    """A track has `score` with `cause` from `start_s` until before `end_s`. All other scores are 0."""

    track_id: int
    start_s: float
    end_s: float
    cause: str
    score: float


def replay_intervals(pipeline, tracks, intervals, close=True):
    """Return the ended alerts and the ended unreported episodes. Each must start, and end only once."""
    rows = merge_tracks(*tracks)
    changes = []
    for frame in group_rows_by_frame(rows):
        time_s = float(rows["time_s"][frame.start])
        active_intervals = [interval for interval in intervals if interval.start_s <= time_s < interval.end_s]
        changes += pipeline.process_frame(time_s, rows[frame], *_build_scores(rows[frame], active_intervals))
    if close:
        changes += pipeline.close()
    return _select_ended_episodes(changes), _select_ended_episodes(pipeline.pop_unreported_episodes())


def _build_scores(rows, intervals):
    short_scores, long_scores, fall_scores = np.zeros((3, len(rows)))
    explanations = {}
    for track_id, _, _, cause, score in intervals:
        is_long_window = cause in LONG_WINDOW_CAUSES
        (long_scores if is_long_window else short_scores)[rows["track"] == track_id] = score
        if cause == "posture":
            fall_scores[rows["track"] == track_id] = score
        window = "long" if is_long_window else "short"
        explanations[track_id, is_long_window] = Explanation(window, cause, f"{cause} of track {track_id}")
    peak = max(short_scores.max(), long_scores.max())
    scores = Scores(
        short=short_scores,
        long=long_scores,
        topic=np.zeros(len(rows), int),
        fall=fall_scores,
        peak=peak,
    )
    return scores, lambda track_id, is_long_window: explanations[track_id, is_long_window]


def _select_ended_episodes(changes):
    started_numbers = {episode.number for episode in changes if episode.end_s is None}
    ended_episodes = [episode for episode in changes if episode.end_s is not None]
    ended_numbers = [episode.number for episode in ended_episodes]
    assert len(set(ended_numbers)) == len(ended_numbers)
    assert started_numbers.issuperset(ended_numbers)
    return sorted(ended_episodes, key=lambda episode: episode.start_s)
