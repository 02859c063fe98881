"""Keeps one camera's recent frames, for the live preview and for the evidence of its alerts."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field

import msgspec
import numpy as np

from monitor.alerts.alert import Alert, EventType
from monitor.alerts.evidence import ActionFraction, Evidence, ScoreExplanation
from monitor.features.quantization import RUNNING_RELATIVE_SPEED, quantize_measurements
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.tables import compute_foot_points, concatenate_rows
from monitor.measurements.view import View
from monitor.model.behaviour import BehaviourModel
from monitor.scoring.episodes import HYSTERESIS_MARGIN
from monitor.scoring.labelling.motion_features import build_example, select_example_rows
from monitor.scoring.online_scorer import OnlineScorer
from monitor.scoring.scores import Scores
from monitor.scoring.suppression import build_suppression_rule

RECENT_FRAME_COUNT = 64
OLDER_FRAME_COUNT = 240
OLDER_FRAME_STRIDE = 4
"""While no alert is open, one older frame in this many is kept, so the history covers at least a minute."""

MAX_SAMPLE_COUNT = 200
MAX_UNSAVED_EVIDENCE_COUNT = 100
TRAIL_DURATION_S = 4.0
TRAIL_POINT_COUNT = 12

# The evidence of an open alert is rebuilt after half of the alert's age, within these limits.
MIN_UPDATE_INTERVAL_S = 2.0
MAX_UPDATE_INTERVAL_S = 20.0

_SAMPLE_DTYPE = np.dtype([("row", MEASUREMENT_DTYPE), ("short_score", "f4"), ("score", "f4"), ("topic", "i2")])

type _ScoredFrame = tuple[float, np.ndarray, Scores | None]
"""The stream time, the measurements and their scores."""


class TrackedPerson(msgspec.Struct, frozen=True):
    """A person in a live preview. Coordinates are fractions of the image size.

    Attributes:
        track_id: The id of the track.
        box: Left, top, right and bottom.
        trail: Recent foot positions as [x, y], newest first.
        action: The current action, or None while the camera has no model.
        score: The current score, or None while the camera has no model.
    """

    track_id: int = msgspec.field(name="track")
    box: list[float]
    trail: list[list[float]]
    action: str | None
    score: float | None


@dataclass
class _OpenAlert:
    """An active alert, with a subsample of its track and all rows of its first seconds.

    `threshold` is the one at which the alert started. The camera's may change while it is open.
    """

    alert: Alert
    threshold: float
    next_update_time_s: float = -math.inf
    samples: np.ndarray = field(default_factory=lambda: np.empty(0, _SAMPLE_DTYPE))
    example_rows: np.ndarray = field(default_factory=lambda: np.empty(0, MEASUREMENT_DTYPE))


class EvidenceRecorder:
    """Stores a reference to each non-empty frame. All computation is deferred until a preview or an alert needs it."""

    def __init__(self) -> None:
        self._recent_frames: deque[_ScoredFrame] = deque(maxlen=RECENT_FRAME_COUNT)
        self._older_frames: deque[_ScoredFrame] = deque(maxlen=OLDER_FRAME_COUNT)
        self._frame_count = 0
        self._scorer: OnlineScorer | None = None
        self._open_alerts: dict[str, _OpenAlert] = {}
        self._unsaved_evidence: deque[tuple[str, Evidence]] = deque(maxlen=MAX_UNSAVED_EVIDENCE_COUNT)

    def record_frame(self, time_s: float, rows: np.ndarray, scorer: OnlineScorer | None, scores: Scores | None) -> None:
        """Add one frame. `scorer` and `scores` are None without a model. A new `scorer` clears the history."""
        if scorer is not self._scorer:
            self.clear_frames()
            self._scorer = scorer
        if not len(rows):
            return
        self._frame_count += 1
        is_full = len(self._recent_frames) == RECENT_FRAME_COUNT
        if is_full and (self._open_alerts or self._frame_count % OLDER_FRAME_STRIDE == 0):
            self._older_frames.append(self._recent_frames[0])
        self._recent_frames.append((time_s, rows, scores))

    def clear_frames(self) -> None:
        """Discard the frame history."""
        self._recent_frames.clear()
        self._older_frames.clear()

    def handle_event(self, event_type: EventType, alert: Alert, view: View | None, threshold: float) -> None:
        """Start following an alert that has a track, or build the final evidence of one that has ended."""
        if event_type == "started" and alert.track is not None:
            self._open_alerts[alert.id] = _OpenAlert(alert, threshold)
        elif event_type == "ended" and alert.id in self._open_alerts:
            open_alert = self._open_alerts.pop(alert.id)
            has_new_cause = alert.cause != open_alert.alert.cause
            open_alert.alert = alert
            self._update_evidence(open_alert, view, must_rebuild=has_new_cause)

    def update_open_alerts(self, view: View | None) -> None:
        """Rebuild the evidence of each open alert that is due for an update."""
        if not self._recent_frames:
            return
        time_s = self._recent_frames[-1][0]
        for open_alert in self._open_alerts.values():
            if time_s >= open_alert.next_update_time_s:
                age_s = time_s - (open_alert.alert.start_s or 0)
                interval_s = float(np.clip(age_s / 2, MIN_UPDATE_INTERVAL_S, MAX_UPDATE_INTERVAL_S))
                open_alert.next_update_time_s = time_s + interval_s
                self._update_evidence(open_alert, view)

    def pop_unsaved_evidence(self) -> tuple[str, Evidence] | None:
        """Remove and return the oldest unsaved evidence with its alert id, or None if there is none."""
        return self._unsaved_evidence.popleft() if self._unsaved_evidence else None

    def list_people(self, time_s: float) -> tuple[TrackedPerson, ...]:
        """Return the people in the latest frame if its stream time is `time_s`, otherwise none."""
        if not self._recent_frames:
            return ()
        latest_time_s, latest_rows, _ = self._recent_frames[-1]
        if latest_time_s != time_s:
            return ()
        samples = self._collect_samples(time_s - TRAIL_DURATION_S)
        track_ids = samples["row"]["track"]
        foot_points = compute_foot_points(samples["row"]).astype(float).round(4)
        latest_samples = samples[-len(latest_rows) :]
        actions = _classify_actions(self._scorer, latest_samples)[0] if self._scorer is not None else None
        people = []
        for index, sample in enumerate(latest_samples):
            track_id = int(sample["row"]["track"])
            trail = foot_points[track_ids == track_id][::-1]
            person = TrackedPerson(
                track_id=track_id,
                box=sample["row"]["box"].astype(float).round(4).tolist(),
                trail=trail[:: 1 + len(trail) // TRAIL_POINT_COUNT].tolist(),
                action=actions[index] if actions else None,
                score=round(float(sample["score"]), 2) if np.isfinite(sample["score"]) else None,
            )
            people.append(person)
        return tuple(people)

    def _collect_samples(self, after_time_s: float) -> np.ndarray:
        """Return a `_SAMPLE_DTYPE` record for each stored row later than `after_time_s`. Unscored rows have NaN."""
        frames = [frame for frame in (*self._older_frames, *self._recent_frames) if frame[0] > after_time_s]
        rows = concatenate_rows([frame_rows for _, frame_rows, _ in frames])
        samples = np.zeros(len(rows), _SAMPLE_DTYPE)
        samples["row"] = rows
        samples["score"] = np.nan
        frame_scores = [scores for _, _, scores in frames if scores is not None]
        if frame_scores:
            samples["short_score"] = np.concatenate([scores.short for scores in frame_scores])
            samples["score"] = np.concatenate([scores.combined for scores in frame_scores])
            samples["topic"] = np.concatenate([scores.topic for scores in frame_scores])
        return samples

    def _update_evidence(self, open_alert: _OpenAlert, view: View | None, must_rebuild: bool = False) -> None:
        """Add the new samples of the alert's track. If there are any, or if `must_rebuild`, queue new evidence."""
        alert = open_alert.alert
        new_samples = self._collect_samples(open_alert.samples["row"]["time_s"].max(initial=-math.inf))
        new_samples = new_samples[(new_samples["row"]["track"] == alert.track) & np.isfinite(new_samples["score"])]
        open_alert.samples = _downsample(np.concatenate([open_alert.samples, new_samples]))
        if not len(open_alert.samples if must_rebuild else new_samples) or self._scorer is None:
            return
        new_example_rows = select_example_rows(new_samples["row"], alert.start_s or 0)
        open_alert.example_rows = np.concatenate([open_alert.example_rows, new_example_rows])
        self._unsaved_evidence.append((alert.id, _build_evidence(open_alert, self._scorer, view)))


def _build_evidence(open_alert: _OpenAlert, scorer: OnlineScorer, view: View | None) -> Evidence:
    alert = open_alert.alert
    threshold = open_alert.threshold
    samples = open_alert.samples
    start_s = alert.start_s or 0
    model = scorer.model
    example = None
    if len(open_alert.example_rows):
        peak_score = float(samples["score"].max())
        is_dwell = alert.window == "long"
        example = build_example(open_alert.example_rows, start_s, model, scorer.scene, peak_score, is_dwell)
    if alert.kind != "behaviour":
        return Evidence(None, None, example)

    actions, relative_speed = _classify_actions(scorer, samples)
    explanation = ScoreExplanation(
        threshold=threshold,
        times_s=(samples["row"]["time_s"] - start_s).round(2).tolist(),
        scores=samples["score"].astype(float).round(2).tolist(),
        action_fractions=_compute_action_fractions(actions, model.behaviour),
    )
    suppression_rule = None
    if view is not None and alert.cause != "name":
        short_window_mask = samples["short_score"] > threshold - HYSTERESIS_MARGIN
        suppression_rule = build_suppression_rule(alert.cause, view, samples["row"], relative_speed, short_window_mask)
    return Evidence(explanation, suppression_rule, example)


def _compute_action_fractions(actions: list[str], behaviour: BehaviourModel) -> list[ActionFraction]:
    """Compare the frequency of each of `actions` with the model's. The model's topics come first."""
    action_counts = Counter(actions)
    usual_fractions = dict(zip(behaviour.topics, behaviour.topic_fractions, strict=False))
    return [
        ActionFraction(action, action_counts[action] / len(actions), usual_fractions.get(action))
        for action in dict.fromkeys([*usual_fractions, *action_counts])
    ]


def _classify_actions(scorer: OnlineScorer, samples: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return each sample's action name and relative speed.

    The action is the name of the sample's topic. Fast walking is named running even if running is too rare to be a
    topic.
    """
    model = scorer.model
    relative_speed = quantize_measurements(samples["row"], model.speed_model, scorer.scene).relative_speed
    actions = []
    for topic_index, is_running in zip(samples["topic"].tolist(), relative_speed > RUNNING_RELATIVE_SPEED, strict=True):
        topic_name = scorer.topics[topic_index]
        actions.append(topic_name.replace("walking ", "running ") if is_running else topic_name)
    return actions, relative_speed


def _downsample(samples: np.ndarray) -> np.ndarray:
    """Keep the highest-scoring sample in each of `MAX_SAMPLE_COUNT` equal time bins, so that no peak is lost."""
    if len(samples) <= MAX_SAMPLE_COUNT:
        return samples
    times_s = samples["row"]["time_s"]
    bin_indices = ((times_s - times_s[0]) / np.ptp(times_s) * (MAX_SAMPLE_COUNT - 1)).astype(int)
    order = np.lexsort((-samples["score"], bin_indices))
    _, first_indices = np.unique(bin_indices[order], return_index=True)
    peak_samples: np.ndarray = samples[order[first_indices]]
    return peak_samples
