"""Score recordings with the same model and episode pipeline as the daemon."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import asdict

from monitor.alerts.alert import BaseAlert
from monitor.alerts.fault_debouncer import FaultDebouncer
from monitor.batch.codebook_training import train_codebook
from monitor.batch.job import ProgressReporter
from monitor.batch.recording import Recording, StatusInterval
from monitor.common.clock import DAY_S
from monitor.features.motion_topics import MOTION_TOPICS
from monitor.measurements.codebook import Codebook
from monitor.measurements.image_status import ImageStatus
from monitor.measurements.tables import concatenate_measurements
from monitor.measurements.view import group_views
from monitor.model.calibration import compute_threshold
from monitor.model.camera_model import CameraModel
from monitor.scoring.episodes import Episode
from monitor.scoring.offline_scorer import Explanations, score_tracks
from monitor.scoring.pipeline import EpisodePipeline
from monitor.scoring.scores import Scores
from monitor.training.prior_model import build_prior_model
from monitor.training.progress import compute_learning_progress
from monitor.training.trainer import FOLD_COUNT, assign_folds, count_people, fit_model

MAX_PRIOR_SPRINTS_PER_DAY = 3
"""The prior is not calibrated on the view, so it would report every runner where running is regular."""

_ALERT_ID_LENGTH = 16
_TIME_DECIMALS = 3


class ScanAlert(BaseAlert, frozen=True, kw_only=True):
    """An alert in a recording.

    `source` is the file in which it starts. Both times count from the start of that file, even if it ends in a later
    one. The ID is deterministic, so scanning again gives the same ID.
    """

    def to_dict(self) -> dict[str, object]:
        """Return the fields as `scan` prints them. A camera alert has no `window` or `people` key."""
        fields = asdict(self)
        if self.kind == "camera":
            del fields["window"]
            del fields["people"]
        return fields


@dataclass(frozen=True)
class ScanResult:
    """The scores and episodes of one recording.

    Attributes:
        recording: The scanned recording.
        scores: Score of each row. Shape (row_count,).
        actions: Name of each row's most likely topic. Shape (row_count,).
        episodes: The ended episodes, in order of their start.
    """

    recording: Recording
    scores: np.ndarray
    actions: np.ndarray
    episodes: list[Episode]

    def build_alerts(self) -> list[ScanAlert]:
        """Return the behaviour alerts and the camera alerts, in order of their start on the recording's timeline."""
        timed_alerts = [(episode.start_s, self.build_episode_alert(episode)) for episode in self.episodes]
        for fault in debounce_faults(self.recording.status_intervals):
            timed_alerts.append((fault.start_s, self._build_fault_alert(fault)))
        timed_alerts.sort(key=lambda entry: entry[0])
        return [alert for _, alert in timed_alerts]

    def build_fault_alerts(self) -> list[ScanAlert]:
        """Return an alert for each camera fault."""
        return [self._build_fault_alert(fault) for fault in debounce_faults(self.recording.status_intervals)]

    def build_episode_alert(self, episode: Episode) -> ScanAlert:
        """Return the alert for one of `episodes`."""
        fields = episode.to_alert_fields()
        source, start_s, end_s = self._locate_interval(episode.start_s, episode.end_s or episode.start_s)
        fields["start_s"] = start_s
        fields["end_s"] = end_s
        alert_id = _compute_alert_id(source, episode.track_id, start_s)
        return ScanAlert(id=alert_id, kind="behaviour", source=source, **fields)

    def _build_fault_alert(self, fault: StatusInterval) -> ScanAlert:
        source, start_s, end_s = self._locate_interval(fault.start_s, fault.end_s)
        return ScanAlert(
            id=_compute_alert_id(source, None, start_s),
            kind="camera",
            source=source,
            start_s=start_s,
            end_s=end_s,
            reason=fault.status.message,
            cause=fault.status.value,
        )

    def _locate_interval(self, start_s: float, end_s: float) -> tuple[str, float, float]:
        """Return the file that contains `start_s`, and both times relative to that file."""
        path, offset_s = self.recording.locate_time(start_s)
        return str(path), round(offset_s, _TIME_DECIMALS), round(offset_s + end_s - start_s, _TIME_DECIMALS)


def debounce_faults(status_intervals: Sequence[StatusInterval]) -> list[StatusInterval]:
    """Return one interval for each camera fault, merging recurrences as the daemon does. Both are in time order."""
    debouncer = FaultDebouncer[ImageStatus, StatusInterval]()
    faults: list[StatusInterval] = []
    for interval in status_intervals:
        if not interval.status.is_fault:
            continue
        faults += [fault for _, fault in debouncer.pop_recovered(interval.start_s)]
        active_fault = debouncer.get_last_observation(interval.status) or interval
        debouncer.record_observation(interval.status, interval.end_s, replace(active_fault, end_s=interval.end_s))
    faults += [fault for _, fault in debouncer.pop_recovered(math.inf)]
    return sorted(faults, key=lambda fault: fault.start_s)


def scan_recording(
    recording: Recording, model: CameraModel, false_alerts_per_day: float, use_inference: bool = True
) -> ScanResult:
    """Score `recording`, whose motion words must come from the codebook of `model`.

    `use_inference=False` switches the variational posteriors off. `model` must have been trained in the same way.
    """
    threshold = compute_threshold(false_alerts_per_day)
    scores, explanations = score_tracks(
        recording.rows,
        model,
        model.find_scene(recording.view),
        threshold,
        use_inference=use_inference,
    )
    return _detect_episodes(recording, model, threshold, scores, explanations, model.behaviour.topics)


def scan_recordings(
    recordings: Iterable[Recording],
    model: CameraModel | None,
    detector_name: str,
    false_alerts_per_day: float,
    reporter: ProgressReporter,
) -> Iterator[ScanResult]:
    """Scan each recording with `model`, or with `scan_cross_validated` if `model` is None."""
    if model is None:
        yield from scan_cross_validated(list(recordings), detector_name, false_alerts_per_day, reporter)
        return
    if model.is_converted:
        reporter.report_note(
            "The model is from an earlier release and has no routes, so the cause `route` is off. "
            "Run `slda-monitor train` again to learn them."
        )
    for recording in recordings:
        if len(recording.rows) and model.scenes and model.find_scene(recording.view) is None:
            reporter.report_note(
                f"{recording.path}: the model does not know this view, so location and direction are not scored."
            )
        yield scan_recording(recording, model, false_alerts_per_day)


def scan_cross_validated(
    recordings: Sequence[Recording],
    detector_name: str,
    false_alerts_per_day: float,
    reporter: ProgressReporter | None = None,
) -> Iterator[ScanResult]:
    """Train on each view of `recordings`, and score each track with a model that did not see it (section 4.3).

    A view with less footage than a camera needs to finish learning is also scanned with the built-in prior.

    Args:
        recordings: Recordings whose descriptors are available.
        detector_name: The detector that produced them.
        false_alerts_per_day: Determines the threshold.
        reporter: Receives a note for each view to which the prior applies.

    Yields:
        A result for each recording, grouped by view.
    """
    threshold = compute_threshold(false_alerts_per_day)
    group_indices = np.array(group_views([recording.view for recording in recordings]))
    for group_index in np.unique(group_indices):
        member_indices = np.flatnonzero(group_indices == group_index).tolist()
        codebook, view_recordings = train_codebook([recordings[index] for index in member_indices])
        rows, recording_indices = concatenate_measurements(view_recordings)
        first_row_indices = np.searchsorted(recording_indices, np.arange(1, len(view_recordings)))
        folds_by_recording = np.split(assign_folds(rows), first_row_indices)
        models = _fit_fold_models(view_recordings, folds_by_recording, codebook, detector_name)
        scans: Iterable[ScanResult] = (
            _scan_by_fold(recording, row_folds, models, threshold)
            for recording, row_folds in zip(view_recordings, folds_by_recording, strict=True)
        )
        person_count = count_people(rows)
        duration_s = sum(recording.duration_s for recording in view_recordings)
        if len(rows) and compute_learning_progress(person_count, duration_s).fraction < 1:
            scans, summary = _add_prior_episodes(list(scans), detector_name, false_alerts_per_day)
            if reporter:
                reporter.report_note(
                    f"{view_recordings[0].path}: this view has too little footage to learn fully "
                    f"(people: {person_count}, minutes: {duration_s / 60:.1f}). {summary}"
                )
        yield from scans


def _add_prior_episodes(
    scans: Sequence[ScanResult], detector_name: str, false_alerts_per_day: float
) -> tuple[list[ScanResult], str]:
    """Add the falls and the highest-scoring sprints that only the prior reports to the scans of one view.

    Returns:
        The extended scans, and sentences that tell the user what was added and omitted.
    """
    prior_model = build_prior_model(detector_name)
    prior_scans = [scan_recording(scan.recording, prior_model, false_alerts_per_day) for scan in scans]
    candidates = [
        (scan_index, episode)
        for scan_index, prior_scan in enumerate(prior_scans)
        for episode in prior_scan.episodes
        if not any(_covers_episode(reported, episode) for reported in scans[scan_index].episodes)
    ]
    candidates.sort(key=lambda candidate: -candidate[1].score)
    falls = [candidate for candidate in candidates if not candidate[1].is_rationed]
    sprints = [candidate for candidate in candidates if candidate[1].is_rationed]
    max_sprint_count = MAX_PRIOR_SPRINTS_PER_DAY * math.ceil(sum(scan.recording.duration_s for scan in scans) / DAY_S)
    selected_sprints = sprints[:max_sprint_count]

    extended_scans = list(scans)
    for scan_index, episode in falls + selected_sprints:
        extended_scans[scan_index] = _add_episode(extended_scans[scan_index], episode, prior_scans[scan_index].scores)
    summary = (
        "Besides cross-validation, the built-in prior was applied "
        f"(falls added: {len(falls)}, sprints added: {len(selected_sprints)})."
    )
    if len(sprints) > max_sprint_count:
        summary += (
            f" Its limit is {MAX_PRIOR_SPRINTS_PER_DAY} sprints for each day of footage "
            f"(sprints omitted: {len(sprints) - max_sprint_count})."
        )
    return extended_scans, summary


def _covers_episode(reported: Episode, episode: Episode) -> bool:
    """Return whether `reported` is about the same track and time as `episode`. Only a fall covers a fall."""
    overlaps = reported.start_s <= (episode.end_s or 0) and episode.start_s <= (reported.end_s or 0)
    return overlaps and episode.track_id in reported.track_ids and (episode.is_rationed or not reported.is_rationed)


def _add_episode(scan: ScanResult, episode: Episode, row_scores: np.ndarray) -> ScanResult:
    """Return `scan` with `episode`, and with the episode's rows raised to `row_scores`, so that both agree."""
    rows = scan.recording.rows
    is_during_episode = (rows["time_s"] >= episode.start_s) & (rows["time_s"] <= (episode.end_s or 0))
    is_episode_row = is_during_episode & np.isin(rows["track"], episode.track_ids)
    return replace(
        scan,
        scores=np.where(is_episode_row, np.maximum(scan.scores, row_scores), scan.scores),
        episodes=sorted([*scan.episodes, episode], key=lambda entry: entry.start_s),
    )


def _fit_fold_models(
    recordings: Sequence[Recording], folds_by_recording: list[np.ndarray], codebook: Codebook, detector_name: str
) -> dict[int, CameraModel]:
    """Return for each fold a model fitted to the rows of all other folds."""
    models = {}
    for fold in np.unique(np.concatenate(folds_by_recording)).tolist() or [0]:
        training_sets = []
        for recording, row_folds in zip(recordings, folds_by_recording, strict=True):
            duration_s = recording.duration_s * (FOLD_COUNT - 1) / FOLD_COUNT
            training_sets.append(replace(recording, rows=recording.rows[row_folds != fold], duration_s=duration_s))
        models[fold] = fit_model(training_sets, codebook, detector_name)
    return models


def _scan_by_fold(
    recording: Recording, row_folds: np.ndarray, models: dict[int, CameraModel], threshold: float
) -> ScanResult:
    row_count = len(row_folds)
    scores = Scores(np.empty(row_count), np.empty(row_count), np.empty(row_count, int), np.empty(row_count))
    explanations: Explanations = {}
    for fold in np.unique(row_folds).tolist():
        model = models[fold]
        row_mask = row_folds == fold
        scene = model.find_scene(recording.view)
        fold_scores, fold_explanations = score_tracks(recording.rows[row_mask], model, scene, threshold)
        scores.short[row_mask] = fold_scores.short
        scores.long[row_mask] = fold_scores.long
        scores.topic[row_mask] = fold_scores.topic
        scores.fall[row_mask] = fold_scores.fall
        explanations |= fold_explanations
    return _detect_episodes(recording, models[0], threshold, scores, explanations, MOTION_TOPICS)


def _detect_episodes(
    recording: Recording,
    model: CameraModel,
    threshold: float,
    scores: Scores,
    explanations: Explanations,
    topic_names: Sequence[str],
) -> ScanResult:
    pipeline = EpisodePipeline(model, recording.view, threshold)
    final_scores, episodes = pipeline.process_recording(recording.rows, scores, explanations)
    return ScanResult(recording, final_scores, np.array(topic_names, object)[scores.topic], episodes)


def _compute_alert_id(source: str, track_id: int | None, start_s: float) -> str:
    identity = f"{source} {track_id} {start_s}".encode(errors="surrogateescape")
    return hashlib.sha256(identity).hexdigest()[:_ALERT_ID_LENGTH]
