"""Finds near misses: the highest episodes of tracks that never alert and that no feedback silences."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from monitor.features.quantization import quantize_measurements
from monitor.measurements.tables import TRACK_TIMEOUT_S, concatenate_rows
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.scoring.episodes import END_TIMEOUT_S, Disposition, Episode
from monitor.scoring.exceedances import Exceedance
from monitor.scoring.suppression import SuppressionRuleSet


@dataclass(frozen=True)
class NearMissParameters:
    """Constants of the near-miss detector.

    Attributes:
        sample_interval_s: The interval at which frames are kept for matching suppression rules. A runner needs longer
            to cross a rule's area.
        max_sampled_frames: Bounds that history to about a minute, which covers most tracks and their timeout.
        max_tracks: Further tracks are no near misses. It is reached only if the source's clock has stopped.
    """

    sample_interval_s: float = 0.5
    max_sampled_frames: int = 128
    max_tracks: int = 2000


_PARAMETERS = NearMissParameters()


@dataclass
class _Candidate:
    """A track's highest episode so far.

    Attributes:
        episode: The first snapshot.
        peak: The highest exceedance.
        end_s: Time of the episode's last frame above the floor.
    """

    episode: Episode
    peak: Exceedance
    end_s: float

    def is_same_event(self, other: _Candidate) -> bool:
        overlaps = self.episode.start_s <= other.end_s and other.episode.start_s <= self.end_s
        return overlaps and self.peak.has_same_cause_and_location(other.peak)

    def build_ended_episode(self, disposition: Disposition) -> Episode:
        peak = self.peak
        return replace(
            self.episode, end_s=self.end_s, score=peak.score, explanation=peak.explanation, disposition=disposition
        )


class NearMissDetector:
    """Keeps at most one candidate for each track of one source, until the track has left.

    The methods return snapshots. A candidate has one when it starts, and one when it ends or is withdrawn.

    Args:
        episode_numbers: Gives each new episode its number.
        model: The camera's model.
        view: The current view.

    Attributes:
        floor: A near miss has a higher score.
        suppression_rules: A track is no near miss if one of them applies to its cause.
    """

    def __init__(self, episode_numbers: Iterator[int], model: CameraModel, view: View | None) -> None:
        self.floor = math.inf
        self.suppression_rules = SuppressionRuleSet()
        self._episode_numbers = episode_numbers
        self._model = model
        self._scene = model.find_scene(view)
        self._candidates: dict[int, _Candidate] = {}
        self._last_seen_s: dict[int, float] = {}  # By track id. A track that is here without a candidate is excluded.
        self._sampled_frames: deque[np.ndarray] = deque(maxlen=_PARAMETERS.max_sampled_frames)
        self._next_sample_s = -math.inf
        self._time_s = -math.inf

    def observe_frame(self, time_s: float, rows: np.ndarray) -> list[Episode]:
        """Start a frame, and end the candidates whose tracks have left. Call it before the other methods."""
        self._time_s = time_s
        if time_s >= self._next_sample_s and len(rows):
            self._next_sample_s = time_s + _PARAMETERS.sample_interval_s
            self._sampled_frames.append(rows)
        last_seen_s = self._last_seen_s
        if not last_seen_s:
            return []
        changes = []
        for track_id in [track_id for track_id, seen_s in last_seen_s.items() if time_s - seen_s > TRACK_TIMEOUT_S]:
            del last_seen_s[track_id]
            changes += self._end_candidate(track_id)
        for track_id in last_seen_s.keys() & rows["track"].tolist():
            last_seen_s[track_id] = time_s
        return changes

    def is_new_peak(self, track_id: int, score: float) -> bool:
        """Return whether `score` must be passed to `add_peak`."""
        candidate = self._candidates.get(track_id)
        if candidate is not None:
            return score > max(self.floor, candidate.peak.score)
        has_capacity = len(self._last_seen_s) < _PARAMETERS.max_tracks
        return score > self.floor and track_id not in self._last_seen_s and has_capacity

    def add_peak(self, peak: Exceedance) -> list[Episode]:
        """Record a track's highest score. After a pause it starts a new episode, which replaces the previous one."""
        candidate = self._candidates.get(peak.track_id)
        if candidate is not None and peak.time_s - candidate.end_s <= END_TIMEOUT_S:
            candidate.peak = peak
            candidate.end_s = peak.time_s
            return []
        changes = self.exclude_track(peak.track_id, peak.time_s)
        episode = Episode.from_exceedance(next(self._episode_numbers), peak, "near_miss")
        self._candidates[peak.track_id] = _Candidate(episode, peak, peak.time_s)
        return [*changes, episode]

    def extend_episode(self, track_id: int) -> None:
        """Record that `track_id` is above the floor in this frame, and below its peak."""
        candidate = self._candidates.get(track_id)
        if candidate is not None and self._time_s - candidate.end_s <= END_TIMEOUT_S:
            candidate.end_s = self._time_s

    def exclude_track(self, track_id: int, time_s: float) -> list[Episode]:
        """Withdraw the candidate of `track_id`, and accept no other until the track has left."""
        self._last_seen_s[track_id] = time_s
        candidate = self._candidates.pop(track_id, None)
        return [candidate.build_ended_episode("withdrawn")] if candidate else []

    def close(self) -> list[Episode]:
        """End all candidates, because the source has ended."""
        self._last_seen_s.clear()
        return [episode for track_id in list(self._candidates) for episode in self._end_candidate(track_id)]

    def _end_candidate(self, track_id: int) -> list[Episode]:
        """End the candidate of `track_id`. Of the candidates that show one event, only the highest is a near miss."""
        candidate = self._candidates.pop(track_id, None)
        if candidate is None:
            return []
        companions = [other for other in self._candidates.values() if candidate.is_same_event(other)]
        score = candidate.peak.score
        if (
            score <= self.floor
            or any(other.peak.score > score for other in companions)
            or self._is_suppressed(candidate)
        ):
            return [candidate.build_ended_episode("withdrawn")]
        changes = [candidate.build_ended_episode("near_miss")]
        for other in companions:
            changes.append(self._candidates.pop(other.episode.track_id).build_ended_episode("withdrawn"))
        return changes

    def _is_suppressed(self, candidate: _Candidate) -> bool:
        """Return whether a rule applied to the candidate's track. Its score may then be what the rule left over."""
        if not (self.suppression_rules and self._sampled_frames):
            return False
        rows = concatenate_rows(self._sampled_frames)
        rows = rows[rows["track"] == candidate.episode.track_id]
        if not len(rows):
            return False
        word_batch = quantize_measurements(rows, self._model.speed_model, self._scene)
        return self.suppression_rules.matches_cause(candidate.peak.explanation.cause, rows, word_batch)
