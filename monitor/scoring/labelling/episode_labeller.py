"""Labels the episodes of one source, and applies the alert policies `always` and `never`."""

import math
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monitor.features.scene_model import SceneModel
from monitor.measurements.tables import concatenate_rows
from monitor.model.camera_model import CameraModel
from monitor.model.labels import BehaviourLabel, merge_labels
from monitor.scoring.episodes import END_TIMEOUT_S, Episode, Membership, OpenEpisode, pop_timed_out_episodes
from monitor.scoring.explanations import Explanation
from monitor.scoring.labelling.example_matcher import ExampleMatcher, LabelMatch
from monitor.scoring.labelling.motion_features import MATCH_WINDOW_S, compute_motion_features
from monitor.scoring.scores import Scores


@dataclass(frozen=True)
class LabellingParameters:
    """Constants of the episode labeller.

    Attributes:
        min_trigger_similarity: To trigger an episode, a track must reach this similarity in two consecutive windows.
            Labelling an existing episode needs less.
        labelling_timeout_s: An episode can gain a label for this time after its start.
        match_ttl_s: A track's match is reused for this time.
        suppression_timeout_s: A track stays suppressed for this time after its last match, while the label covers it.
        max_buffered_frames: Size of the ring buffer from which windows are cut.
    """

    min_trigger_similarity: float = 0.85
    labelling_timeout_s: float = 3.0
    match_ttl_s: float = 0.4
    suppression_timeout_s: float = 10.0
    max_buffered_frames: int = 32


_PARAMETERS = LabellingParameters()


class _BufferedFrame(NamedTuple):
    time_s: float
    rows: np.ndarray
    scores: Scores


class _LabelTimestamp(NamedTuple):
    label_name: str = ""
    time_s: float = -math.inf


_NO_TIMESTAMP = _LabelTimestamp()


@dataclass
class _TrackState:
    """The state of a recently matched track.

    Attributes:
        match: The latest match.
        match_time_s: Time of that match.
        score: The track's score at that time.
        first_match_time_s: Time of the first match, whose window may have a single frame.
        confident_label: The label that the track matched confidently in the previous scan of all tracks.
        last_report: The latest match of a triggering label that an episode accounts for.
        last_suppression: The latest match of a label that suppresses the track.
    """

    match: LabelMatch
    match_time_s: float
    score: float
    first_match_time_s: float
    confident_label: BehaviourLabel | None = None
    last_report: _LabelTimestamp = _NO_TIMESTAMP
    last_suppression: _LabelTimestamp = _NO_TIMESTAMP


class EpisodeLabeller:
    """Matches tracks against labels. Call `observe_frame` and then `label_episodes` for every analysed frame.

    A frame costs one buffered reference. A track is matched when its episode starts, while it exceeds the threshold
    if any label has the policy `never`, and once per window if any label has the policy `always`.

    Args:
        labels: The model's and the operator's labels.
        model: The camera's model.
        scene: The maps of the current view, or None if the view is unknown.

    Attributes:
        has_never_label: Whether a label with enough examples has the policy `never`.
    """

    def __init__(self, labels: Iterable[BehaviourLabel], model: CameraModel, scene: SceneModel | None) -> None:
        self._model = model
        self._scene = scene
        self._frames: deque[_BufferedFrame] = deque(maxlen=_PARAMETERS.max_buffered_frames)
        self._tracks: dict[int, _TrackState] = {}
        self._scored_episodes: dict[int, Episode] = {}  # The episode detector's open episodes, by number.
        self._triggered_episodes: list[OpenEpisode] = []  # Started by labels with the policy `always`.
        self._triggered_episode_count = 0
        self._time_s = 0.0
        self._last_scan_s = -math.inf
        self._threshold = math.inf
        self.set_labels(labels)

    def set_labels(self, labels: Iterable[BehaviourLabel]) -> None:
        """Replace all labels, and invalidate the cached matches. Open episodes continue."""
        merged_labels = [label for label in merge_labels(labels) if label.examples]
        complete_labels = [label for label in merged_labels if not label.missing_example_count]
        self._matcher = ExampleMatcher(merged_labels, self._model.codebook) if complete_labels else None
        self._labels_by_name = {label.name: label for label in complete_labels}
        self.has_never_label = any(label.public_policy == "never" for label in complete_labels)
        self._has_always_label = any(label.policy == "always" for label in complete_labels)
        self._has_triggering_label = any(label.triggers_alert for label in complete_labels)
        expired_time_s = self._time_s - 2 * _PARAMETERS.match_ttl_s
        for state in self._tracks.values():
            state.match = LabelMatch()
            state.match_time_s = min(state.match_time_s, expired_time_s)
            state.last_suppression = _NO_TIMESTAMP

    def observe_frame(self, time_s: float, rows: np.ndarray, scores: Scores, threshold: float) -> None:
        """Buffer one frame.

        Args:
            time_s: Time of the frame.
            rows: The frame's measurements.
            scores: The scores of `rows`.
            threshold: The alert threshold.
        """
        self._time_s = time_s
        self._threshold = threshold
        if len(rows):
            self._frames.append(_BufferedFrame(time_s, rows, scores))

    def find_suppressing_labels(self, track_ids: Collection[int]) -> dict[int, BehaviourLabel]:
        """Return the label of each of `track_ids` whose score must not start an episode in this frame.

        The label either has the policy `never`, or has already triggered an episode for the track.
        """
        if not (self.has_never_label or self._triggered_episodes):
            return {}
        self._update_matches(track_ids)
        return {
            track_id: self._labels_by_name[self._tracks[track_id].last_suppression.label_name]
            for track_id in track_ids
            if self._update_suppression(track_id)
        }

    def matches_always_label(self, track_id: int, is_long_window: bool) -> bool:
        """Return whether an episode of `track_id` in that window would have a label with the policy `always`."""
        if not self._has_always_label:
            return False
        label = self._find_label(track_id, is_long_window)
        return label is not None and label.policy == "always"

    def get_membership(self, track_id: int) -> Membership | None:
        """Return the open episode that a label triggered for `track_id`, if there is one."""
        for triggered in self._triggered_episodes:
            if track_id in triggered.track_ids:
                return Membership(triggered.episode.number, "name")
        return None

    def list_triggered_track_ids(self) -> list[int]:
        """Return the members of all open episodes that labels triggered."""
        return [track_id for triggered in self._triggered_episodes for track_id in triggered.track_ids]

    def label_episodes(self, changes: list[Episode]) -> list[Episode]:
        """Label the episode detector's `changes` for this frame.

        Returns:
            The labelled `changes`, then open episodes that have just gained a label, then triggered episodes that
            ended or started.
        """
        is_scan_due = self._time_s - self._last_scan_s >= MATCH_WINDOW_S
        if not (changes or is_scan_due or self._scored_episodes):
            return changes
        changes = [self._record_change(episode) for episode in changes]
        for episode in list(self._scored_episodes.values()):
            can_gain_label = self._time_s - episode.start_s <= _PARAMETERS.labelling_timeout_s
            if episode.label_name is None and can_gain_label and self._try_assign_label(episode):
                changes.append(self._scored_episodes[episode.number])
        if is_scan_due:
            changes += self._scan_all_tracks()
        return changes

    def close(self, changes: list[Episode]) -> list[Episode]:
        """Label the episodes that ended with the source, and end all triggered episodes."""
        labelled_changes = [self._record_change(episode) for episode in changes]
        return labelled_changes + pop_timed_out_episodes(self._triggered_episodes, math.inf)

    def _record_change(self, episode: Episode) -> Episode:
        """Record that `episode` started or ended, and return it with its label."""
        if episode.end_s is not None:
            started_episode = self._scored_episodes.pop(episode.number, episode)
            return replace(
                episode, label_name=started_episode.label_name, has_always_label=started_episode.has_always_label
            )
        self._scored_episodes[episode.number] = episode
        self._update_matches([episode.track_id], max_age_s=0)
        self._try_assign_label(episode)
        return self._scored_episodes[episode.number]

    def _try_assign_label(self, episode: Episode) -> bool:
        """Give an open episode the label of its first track, if it has one. Return whether it has.

        A label with the policy `never` applies only to a fall. Any other episode alerts because it exceeds that label.
        """
        label = self._find_label(episode.track_id, episode.explanation.window == "long")
        if label is None or (label.public_policy == "never" and episode.explanation.cause != "posture"):
            return False
        self._scored_episodes[episode.number] = replace(
            episode, label_name=label.name, has_always_label=label.policy == "always"
        )
        return True

    def _find_label(self, track_id: int, is_long_window: bool) -> BehaviourLabel | None:
        self._update_matches([track_id])
        state = self._tracks.get(track_id)
        label = state.match.label if state else None
        return None if label is None or (label.is_dwell_label and not is_long_window) else label

    def _update_suppression(self, track_id: int) -> bool:
        """Renew the track's suppression if its match justifies it. Return whether the track is suppressed."""
        state = self._tracks.get(track_id)
        if state is None:
            return False
        label = state.match.label
        if label is not None:
            if label.public_policy != "never" and self._find_triggered_episode(track_id, label.name) is None:
                return False
            state.last_suppression = _LabelTimestamp(label.name, self._time_s)
        is_covered = state.last_suppression.label_name in state.match.covering_label_names
        return is_covered and self._time_s - state.last_suppression.time_s < _PARAMETERS.suppression_timeout_s

    def _find_triggered_episode(self, track_id: int, label_name: str) -> OpenEpisode | None:
        for triggered in self._triggered_episodes:
            if triggered.episode.label_name == label_name and track_id in triggered.track_ids:
                return triggered
        return None

    def _scan_all_tracks(self) -> list[Episode]:
        """Expire old state, and match every track against the labels that alert whatever the score."""
        self._last_scan_s = self._time_s
        changes = pop_timed_out_episodes(self._triggered_episodes, self._time_s)
        self._tracks = {
            track_id: state
            for track_id, state in self._tracks.items()
            if self._time_s - state.match_time_s <= END_TIMEOUT_S
        }
        if self._has_triggering_label and self._frames and self._frames[-1].time_s == self._time_s:
            track_ids = self._frames[-1].rows["track"].tolist()
            self._update_matches(track_ids, max_age_s=0)
            for track_id in track_ids:
                changes += self._update_trigger(track_id, self._tracks[track_id])
        return changes

    def _update_trigger(self, track_id: int, state: _TrackState) -> list[Episode]:
        """Start or extend a triggered episode if the track's match justifies it. Return any episode that started."""
        label = state.match.label
        was_confident = state.confident_label is label
        has_full_window = state.first_match_time_s < self._time_s
        is_confident = has_full_window and state.match.similarity >= _PARAMETERS.min_trigger_similarity
        state.confident_label = label if is_confident else None
        if label is None or not label.triggers_alert:
            return []
        is_reported = self._is_already_reported(track_id, state, label.name)
        if not (is_reported or (is_confident and was_confident)):
            return []
        state.last_report = _LabelTimestamp(label.name, self._time_s)
        triggered = self._find_triggered_episode(track_id, label.name)
        if triggered is not None:
            triggered.extend_with_track(track_id, self._time_s, state.score)
            return []
        return [] if is_reported else self._start_or_join_episode(track_id, label.name, state.score)

    def _is_already_reported(self, track_id: int, state: _TrackState, label_name: str) -> bool:
        """Return whether an episode with `label_name` accounts for the track, or did so recently."""
        if state.last_report.label_name == label_name and self._time_s - state.last_report.time_s <= END_TIMEOUT_S:
            return True
        return any(
            episode.label_name == label_name and (episode.track_id == track_id or state.score > self._threshold)
            for episode in self._scored_episodes.values()
        )

    def _start_or_join_episode(self, track_id: int, label_name: str, score: float) -> list[Episode]:
        for triggered in self._triggered_episodes:
            if triggered.episode.label_name == label_name and triggered.is_accepting_tracks(self._time_s):
                triggered.extend_with_track(track_id, self._time_s)
                return []
        self._triggered_episode_count += 1
        episode = Episode(
            number=-self._triggered_episode_count,
            track_id=track_id,
            start_s=self._time_s,
            end_s=None,
            score=score,
            explanation=Explanation("short", "name", f'Motion matches the examples of "{label_name}"'),
            track_ids=(track_id,),
            label_name=label_name,
            has_always_label=True,
        )
        self._triggered_episodes.append(OpenEpisode(episode))
        return [episode]

    def _update_matches(self, track_ids: Collection[int], max_age_s: float = _PARAMETERS.match_ttl_s) -> None:
        """Match, in one batch, those of `track_ids` whose match is older than `max_age_s`."""
        cutoff_s = self._time_s - max_age_s
        stale_track_ids = [
            track_id
            for track_id in track_ids
            if track_id not in self._tracks or self._tracks[track_id].match_time_s < cutoff_s
        ]
        if not stale_track_ids:
            return
        frames = [frame for frame in self._frames if frame.time_s > self._time_s - MATCH_WINDOW_S]
        if not frames:
            return
        rows = concatenate_rows([frame.rows for frame in frames])
        documents = {}
        for track_id in stale_track_ids:
            row_indices = np.flatnonzero(rows["track"] == track_id)
            if len(row_indices):
                documents[track_id] = row_indices
        last_row_indices = [row_indices[-1] for row_indices in documents.values()]
        scores = np.nan_to_num(np.concatenate([frame.scores.combined for frame in frames])[last_row_indices])
        long_scores = np.concatenate([frame.scores.long for frame in frames])[last_row_indices]
        matches = [LabelMatch()] * len(documents)
        if self._matcher and documents:
            features = compute_motion_features(rows, self._model, self._scene)
            matches = self._matcher.match_documents(features, rows["limb_word"], list(documents.values()), long_scores)
        for track_id, match, score in zip(documents, matches, scores.tolist(), strict=True):
            state = self._tracks.setdefault(track_id, _TrackState(match, self._time_s, score, self._time_s))
            state.match = match
            state.match_time_s = self._time_s
            state.score = score
