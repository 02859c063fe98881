"""Metrics of anomaly detection against annotated events: frame-level ROC, and detected events and false alerts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score, roc_curve

from monitor.batch.recording import Recording
from monitor.batch.scan import ScanResult
from monitor.batch.track_files import MAX_FRAME_NUMBER
from monitor.common.csv_files import read_csv_table
from monitor.common.errors import UserError

EMPTY_FRAME_SCORE = -1e9

type EventIntervals = dict[str, list[tuple[int, int]]]
"""The first and last frame index of each event, by the video's file name."""


@dataclass(frozen=True)
class RocCurve:
    """A receiver operating characteristic, and the area under it."""

    auc: float
    false_positive_rates: np.ndarray
    true_positive_rates: np.ndarray


@dataclass(frozen=True)
class DetectionMetrics:
    """How the episodes of some scans relate to the annotated events.

    Attributes:
        event_count: The number of annotated events.
        delays_s: For each event that an episode overlaps, the time from its start to that of the first such episode.
        max_alerts_per_event: The largest number of episodes that overlap one event.
        unmatched_alert_count: The episodes in the test videos that overlap no event.
        false_alert_count: The episodes in held-out regular videos, or without those, `unmatched_alert_count`.
        alert_time_precision: The fraction of all frames in episodes that are inside events. None without episodes.
    """

    event_count: int
    delays_s: list[float]
    max_alerts_per_event: int
    unmatched_alert_count: int
    false_alert_count: int
    alert_time_precision: float | None

    @property
    def detected_event_count(self) -> int:
        """The number of events that an episode overlaps."""
        return len(self.delays_s)

    def to_result_fields(self) -> dict[str, object]:
        """Return the output fields of `evaluate events`."""
        return {
            "caught": f"{self.detected_event_count}/{self.event_count}",
            "false_alerts": self.false_alert_count,
            "alerts_outside_events": self.unmatched_alert_count,
            "inside_events": self.alert_time_precision,
            "most_alerts_for_one": self.max_alerts_per_event,
            "delays_s": [min(self.delays_s), max(self.delays_s)] if self.delays_s else None,
        }


def read_event_intervals(path: Path) -> EventIntervals:
    """Read a CSV file with the columns video, first_frame and last_frame.

    Raises:
        UserError: The file cannot be read, lacks a column, or has a frame index that is not a non-negative integer.
    """
    events = defaultdict(list)
    for line_number, row in read_csv_table(path, ("video", "first_frame", "last_frame")):
        if not (row["first_frame"].isdecimal() and row["last_frame"].isdecimal()):
            raise UserError(f"{path}, line {line_number}: first_frame and last_frame must be integers, counted from 0.")
        events[Path(row["video"]).name].append((int(row["first_frame"]), int(row["last_frame"])))
    return dict(events)


def read_frame_counts(path: Path) -> dict[str, int]:
    """Return the minimum number of frames of each recording in the file of `read_event_intervals`, by file name.

    A track file ends with its last box. The optional column frame_count gives the true length, and each event gives a
    lower bound.

    Raises:
        UserError: The file is invalid, or a length exceeds `MAX_FRAME_NUMBER`.
    """
    frame_counts: dict[str, int] = {}
    for line_number, row in read_csv_table(path, ("video", "last_frame"), ("frame_count",)):
        for column in ("last_frame", "frame_count"):
            value = row[column] or "0"
            if not value.isdecimal() or float(value) > MAX_FRAME_NUMBER:
                raise UserError(
                    f'{path}, line {line_number}: {column} is "{value}". '
                    f"Give an integer from 0 to {MAX_FRAME_NUMBER:,}."
                )
        file_name = Path(row["video"]).name
        frame_count = int(row["frame_count"] or 0) or int(row["last_frame"] or 0) + 1
        frame_counts[file_name] = max(frame_counts.get(file_name, 0), frame_count)
    return frame_counts


def build_event_mask(recording: Recording, events: EventIntervals) -> np.ndarray:
    """Return whether each frame of `recording` is inside an event. Shape (frame_count,)."""
    return _build_frame_mask(recording.frame_count, events.get(recording.path.name, ()))


def compute_frame_scores(recording: Recording, row_scores: np.ndarray) -> np.ndarray:
    """Return the highest of `row_scores` in each frame. Shape (frame_count,).

    A frame that was not analysed takes the score of the last analysed frame. One without rows has `EMPTY_FRAME_SCORE`.
    """
    max_scores = np.full(recording.frame_count, EMPTY_FRAME_SCORE)
    np.maximum.at(max_scores, recording.rows["frame"], row_scores)
    last_analysed = np.searchsorted(recording.frame_indices, np.arange(recording.frame_count), side="right") - 1
    frame_scores: np.ndarray = max_scores[recording.frame_indices[np.maximum(last_analysed, 0)]]
    return frame_scores


def compute_roc_curve(is_positive: ArrayLike, scores: ArrayLike) -> RocCurve:
    """Return the ROC curve of `scores` against the binary labels `is_positive`."""
    false_positive_rates, true_positive_rates, _ = roc_curve(is_positive, scores)
    return RocCurve(roc_auc_score(is_positive, scores), false_positive_rates, true_positive_rates)


def compute_frame_roc(
    recordings: Sequence[Recording], row_scores: Sequence[np.ndarray], events: EventIntervals
) -> RocCurve:
    """Return the ROC curve over all frames of `recordings`. `row_scores` has one array for each recording."""
    is_inside_event = np.concatenate([build_event_mask(recording, events) for recording in recordings])
    frame_scores = [
        compute_frame_scores(recording, scores) for recording, scores in zip(recordings, row_scores, strict=True)
    ]
    return compute_roc_curve(is_inside_event, np.concatenate(frame_scores))


def compute_detection_metrics(
    test_scans: Sequence[ScanResult], regular_scans: Sequence[ScanResult], events: EventIntervals
) -> DetectionMetrics:
    """Match the episodes of `test_scans` to `events`. Every episode of `regular_scans` is a false alert."""
    event_count = 0
    delays_s = []
    max_alerts_per_event = 0
    unmatched_alert_count = 0
    is_alert_frame_inside_event = []
    for scan in test_scans:
        recording = scan.recording
        fps = recording.frame_count / recording.duration_s
        episode_frames = _compute_episode_frames(scan, fps)
        event_mask = build_event_mask(recording, events)
        unmatched_alert_count += sum(not event_mask[first : last + 1].any() for first, last in episode_frames)
        is_alert_frame_inside_event += event_mask[_build_frame_mask(recording.frame_count, episode_frames)].tolist()
        for event_first, event_last in events.get(recording.path.name, ()):
            start_frames = [first for first, last in episode_frames if first <= event_last and last >= event_first]
            event_count += 1
            max_alerts_per_event = max(max_alerts_per_event, len(start_frames))
            if start_frames:
                delays_s.append(round((min(start_frames) - event_first) / fps, 1))
    regular_alert_count = sum(len(scan.episodes) for scan in regular_scans)
    precision = round(float(np.mean(is_alert_frame_inside_event)), 3) if is_alert_frame_inside_event else None
    return DetectionMetrics(
        event_count=event_count,
        delays_s=delays_s,
        max_alerts_per_event=max_alerts_per_event,
        unmatched_alert_count=unmatched_alert_count,
        false_alert_count=regular_alert_count if regular_scans else unmatched_alert_count,
        alert_time_precision=precision,
    )


def _compute_episode_frames(scan: ScanResult, fps: float) -> list[tuple[int, int]]:
    """Return the first and last frame index of each episode."""
    return [(round(episode.start_s * fps), round((episode.end_s or 0) * fps)) for episode in scan.episodes]


def _build_frame_mask(frame_count: int, intervals: Sequence[tuple[int, int]]) -> np.ndarray:
    mask = np.zeros(frame_count, bool)
    for first_frame, last_frame in intervals:
        mask[first_frame : last_frame + 1] = True
    return mask
