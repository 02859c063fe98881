"""Groups exceedances into episodes, so that one event causes one alert."""

import math
import statistics
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, TypedDict

from monitor.scoring.exceedances import Exceedance, get_cause_group
from monitor.scoring.explanations import Cause, Explanation

HYSTERESIS_MARGIN = 3.0
"""A member whose score is within this margin of the threshold keeps its episode open."""
END_TIMEOUT_S = 3.0
"""An episode ends after this time without such a member."""
JOIN_TIMEOUT_S = 10.0
"""Another track can join an episode for this time after the previous track joined."""

Disposition = Literal["alert", "silenced", "near_miss", "withdrawn"]
"""Whether an episode alerts, has a label with the policy `never`, stayed under the threshold, or is no near miss after
all."""
_STATIONARY_CAUSE_GROUPS = ("posture", "dwell")


@dataclass(frozen=True)
class EpisodeParameters:
    """Constants of the episode detector that no other component shares.

    Attributes:
        min_crowd_size: This many simultaneous members are a crowd. Two can be one cyclist with two boxes.
        min_crowd_speed_fraction: A track moves with a crowd above this fraction of the members' median speed. A walker
            is below it if the crowd runs.
        onset_duration_s: People who start to run within this time of the first react to one event.
        trail_length: The number of recent exceedances that give an episode's location.
        trail_interval_s: The interval at which a member adds to them. A runner covers about one body height in it.
    """

    min_crowd_size: int = 3
    min_crowd_speed_fraction: float = 0.6
    onset_duration_s: float = 2.0
    trail_length: int = 64
    trail_interval_s: float = 0.5


_PARAMETERS = EpisodeParameters()


class EpisodeAlertFields(TypedDict):
    """The public alert fields that come from an episode."""

    track: int
    start_s: float
    end_s: float | None
    score: float
    reason: str
    cause: Cause
    name: str | None
    window: Literal["short", "long"]
    people: int


@dataclass(frozen=True)
class Episode:
    """A snapshot of an episode, taken when it starts, gains a label or ends.

    Attributes:
        number: Unique among a source's episodes. It is negative if a label triggered the episode.
        track_id: The track that crossed the threshold first. `score` and `explanation` describe this track.
        start_s: Time of the first frame above the threshold.
        end_s: Time of the last frame above the threshold, or None while the episode is open.
        score: The track's highest score so far.
        explanation: The explanation of that score.
        track_ids: All member tracks.
        label_name: The behaviour label that the episode matches.
        has_always_label: Whether that label has the policy `always`.
        disposition: What becomes of the episode.
    """

    number: int
    track_id: int
    start_s: float
    end_s: float | None
    score: float
    explanation: Explanation
    track_ids: tuple[int, ...]
    label_name: str | None = None
    has_always_label: bool = False
    disposition: Disposition = "alert"

    @classmethod
    def from_exceedance(cls, number: int, exceedance: Exceedance, disposition: Disposition) -> Self:
        """Return the first snapshot of the episode that `exceedance` starts."""
        return cls(
            number=number,
            track_id=exceedance.track_id,
            start_s=exceedance.time_s,
            end_s=None,
            score=exceedance.score,
            explanation=exceedance.explanation,
            track_ids=(exceedance.track_id,),
            disposition=disposition,
        )

    @property
    def is_rationed(self) -> bool:
        """Whether a threshold correction applies to the episode. Falls and `always` labels are exempt."""
        return self.explanation.cause != "posture" and not self.has_always_label

    def to_alert_fields(self) -> EpisodeAlertFields:
        """Return the episode's values under their public alert keys, rounded for output."""
        return {
            "track": self.track_id,
            "start_s": round(self.start_s, 3),
            "end_s": None if self.end_s is None else round(self.end_s, 3),
            "score": round(self.score, 2),
            "reason": self.explanation.message,
            "cause": self.explanation.cause,
            "name": self.label_name,
            "window": self.explanation.window,
            "people": len(self.track_ids),
        }


class Membership(NamedTuple):
    """The open episode that a track belongs to, and the cause of the track's own highest score in it."""

    episode_number: int
    cause: Cause


class OpenEpisode:
    """The mutable state of an episode, from its first snapshot until it ends.

    Attributes:
        episode: The first snapshot, with the highest score so far.
        track_ids: The member tracks, in the order in which they joined.
    """

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.track_ids = list(episode.track_ids)
        self._last_join_s = episode.start_s
        self._last_evidence_s = episode.start_s
        self._last_active_s = episode.start_s

    def is_accepting_tracks(self, time_s: float) -> bool:
        """Return whether a new track can join at `time_s`."""
        return time_s - self._last_join_s < JOIN_TIMEOUT_S

    def has_timed_out(self, time_s: float) -> bool:
        """Return whether the episode must end at `time_s`."""
        return time_s - self._last_active_s > END_TIMEOUT_S

    def extend_with_track(self, track_id: int, time_s: float, score: float = -math.inf) -> None:
        """Extend the episode to `time_s`, and add `track_id` if it is not a member.

        `score` raises the episode's score only if `track_id` is the episode's first track.
        """
        if track_id not in self.track_ids:
            self.track_ids.append(track_id)
            self._last_join_s = max(self._last_join_s, time_s)
        self._last_evidence_s = max(self._last_evidence_s, time_s)
        self.reset_timeout(time_s)
        if track_id == self.episode.track_id and score > self.episode.score:
            self.episode = replace(self.episode, score=score)

    def reset_timeout(self, time_s: float) -> None:
        """Keep the episode open without moving its end time."""
        self._last_active_s = max(self._last_active_s, time_s)

    def build_ended_episode(self) -> Episode:
        """Return the final snapshot."""
        return replace(self.episode, end_s=self._last_evidence_s, track_ids=tuple(self.track_ids))


def pop_timed_out_episodes[T: OpenEpisode](open_episodes: list[T], time_s: float) -> list[Episode]:
    """Remove the episodes that have timed out at `time_s` from `open_episodes`, and return their final snapshots."""
    timed_out = [open_episode for open_episode in open_episodes if open_episode.has_timed_out(time_s)]
    for open_episode in timed_out:
        open_episodes.remove(open_episode)
    return [open_episode.build_ended_episode() for open_episode in timed_out]


class _ScoredEpisode(OpenEpisode):
    """An open episode that consists of exceedances.

    Attributes:
        peaks: The exceedance that describes each member, by track id.
        elevated_track_ids: Tracks that have been within `HYSTERESIS_MARGIN` of the threshold since the start, until
            they are a crowd. Only a crowd's fastest people may exceed the threshold, far apart.
    """

    def __init__(self, episode: Episode) -> None:
        super().__init__(episode)
        self.peaks: dict[int, Exceedance] = {}
        self.elevated_track_ids: set[int] = set()
        self._trail: deque[Exceedance] = deque(maxlen=_PARAMETERS.trail_length)
        self._latest_in_trail: dict[int, Exceedance] = {}

    @property
    def cause_group(self) -> str:
        return get_cause_group(self.episode.explanation.cause)

    def add_exceedance(self, exceedance: Exceedance) -> None:
        track_id = exceedance.track_id
        self.extend_with_track(track_id, exceedance.time_s)
        previous = self._latest_in_trail.get(track_id)
        if previous is None or exceedance.time_s - previous.time_s >= _PARAMETERS.trail_interval_s:
            self._trail.append(exceedance)
            self._latest_in_trail[track_id] = exceedance
        if track_id not in self.peaks or _is_new_peak(exceedance, self.peaks[track_id]):
            self.peaks[track_id] = exceedance
            if track_id == self.episode.track_id:
                self.episode = replace(self.episode, score=exceedance.score, explanation=exceedance.explanation)

    def is_continued_by(self, exceedance: Exceedance) -> bool:
        """Return whether `exceedance` continues a member's event. A fall, or a sprint after loitering, is a new one."""
        if exceedance.track_id not in self.peaks:
            return False
        if exceedance.is_fall:
            return self.cause_group == "posture"
        return not (self.cause_group == "dwell" and exceedance.explanation.cause == "pace")

    def is_joined_by(self, exceedance: Exceedance) -> bool:
        """Return whether `exceedance` shows another track in the same event."""
        if exceedance.track_id in self.peaks or not self.is_accepting_tracks(exceedance.time_s):
            return False
        if exceedance.is_fall != (self.cause_group == "posture"):
            return False
        if any(exceedance.has_same_cause_and_location(other) for other in self._trail):
            return True
        is_onset = exceedance.time_s - self.episode.start_s <= _PARAMETERS.onset_duration_s
        has_crowd = len(self.elevated_track_ids) >= _PARAMETERS.min_crowd_size
        if is_onset and has_crowd and self.cause_group == exceedance.cause_group == "motion":
            return True
        if is_onset and any(exceedance.is_running_with(other) for other in self._trail):
            return True
        return self._moves_with_crowd(exceedance)

    def _moves_with_crowd(self, exceedance: Exceedance) -> bool:
        """A crowd that flees covers the view, and its members also take unusual routes and directions."""
        if self.cause_group in _STATIONARY_CAUSE_GROUPS or exceedance.cause_group in _STATIONARY_CAUSE_GROUPS:
            return False
        speeds = {
            other.track_id: other.speed_heights_per_s
            for other in self._trail
            if other.cause_group == "motion" and exceedance.time_s - other.time_s <= END_TIMEOUT_S
        }
        if len(speeds) < _PARAMETERS.min_crowd_size:
            return False
        min_speed = _PARAMETERS.min_crowd_speed_fraction * statistics.median(speeds.values())
        return exceedance.cause_group == "motion" or exceedance.speed_heights_per_s >= min_speed


def _is_new_peak(exceedance: Exceedance, peak: Exceedance) -> bool:
    """Return whether `exceedance` describes its track better than `peak`.

    A fall or a stay keeps its cause, and the long window never replaces the more specific short one.
    """
    if peak.cause_group in _STATIONARY_CAUSE_GROUPS and exceedance.cause_group != peak.cause_group:
        return False
    if (peak.explanation.window, exceedance.explanation.window) == ("short", "long"):
        return False
    return exceedance.score > peak.score


class EpisodeDetector:
    """Groups the exceedances of one source into episodes, with hysteresis. It is false while none is open.

    Args:
        episode_numbers: Gives each new episode its number.
        disposition: Of every episode.
    """

    def __init__(self, episode_numbers: Iterator[int], disposition: Disposition) -> None:
        self._episode_numbers = episode_numbers
        self._disposition = disposition
        self._open_episodes: list[_ScoredEpisode] = []

    def __bool__(self) -> bool:
        return bool(self._open_episodes)

    def add_exceedance(self, exceedance: Exceedance, label_name: str | None = None) -> list[Episode]:
        """Add `exceedance` to an episode with `label_name`. Return the episode if it has just started."""
        candidates = [candidate for candidate in self._open_episodes if candidate.episode.label_name == label_name]
        open_episode = next(
            (candidate for candidate in candidates[::-1] if candidate.is_continued_by(exceedance)), None
        )
        if open_episode is None:
            open_episode = next((candidate for candidate in candidates if candidate.is_joined_by(exceedance)), None)
        started_episodes = []
        if open_episode is None:
            episode = Episode.from_exceedance(next(self._episode_numbers), exceedance, self._disposition)
            open_episode = _ScoredEpisode(replace(episode, label_name=label_name))
            self._open_episodes.append(open_episode)
            started_episodes.append(open_episode.episode)
        open_episode.add_exceedance(exceedance)
        return started_episodes

    def reset_timeouts(self, time_s: float, track_ids: Collection[int]) -> None:
        """Keep the episodes of `track_ids` open, because their scores are within `HYSTERESIS_MARGIN`.

        Every open episode also counts `track_ids` towards a crowd.
        """
        for open_episode in self._open_episodes:
            if not open_episode.peaks.keys().isdisjoint(track_ids):
                open_episode.reset_timeout(time_s)
            if len(open_episode.elevated_track_ids) < _PARAMETERS.min_crowd_size:
                open_episode.elevated_track_ids.update(track_ids)

    def pop_ended_episodes(self, time_s: float) -> list[Episode]:
        """End and return the episodes that have timed out at `time_s`. `math.inf` ends all of them."""
        return pop_timed_out_episodes(self._open_episodes, time_s)

    def get_membership(self, track_id: int) -> Membership | None:
        """Return the newest open episode of `track_id`, if it has one."""
        for open_episode in reversed(self._open_episodes):
            if track_id in open_episode.peaks:
                return Membership(open_episode.episode.number, open_episode.peaks[track_id].explanation.cause)
        return None
