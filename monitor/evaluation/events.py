"""The experiment of `evaluate events`: train on regular video, and scan video with annotated events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monitor.batch.codebook_training import assign_motion_words, train_codebook
from monitor.batch.recording import Recording
from monitor.batch.scan import ScanResult, scan_cross_validated, scan_recording
from monitor.evaluation.event_metrics import (
    DetectionMetrics,
    EventIntervals,
    RocCurve,
    compute_detection_metrics,
    compute_frame_roc,
)
from monitor.evaluation.paper_baseline import PAPER_METHOD, PaperBaseline
from monitor.features.motion_topics import assign_motion_topics
from monitor.features.quantization import quantize_measurements
from monitor.features.speed_model import fit_speed_model
from monitor.measurements.tables import concatenate_measurements
from monitor.training.trainer import train_model

DEFAULT_METHOD = "defaults"
DEFAULT_RATE_PER_DAY = 1
FALSE_ALERT_RATES_PER_DAY = (DEFAULT_RATE_PER_DAY, 10, 200, 2000, 10_000)


@dataclass(frozen=True)
class RecordingSplit:
    """The role of each recording in the experiment.

    Attributes:
        training: Regular recordings to train on. If there are none, `test` is scored by cross-validation.
        test: Recordings with annotated events.
        held_out: Regular recordings in which false alerts are counted.
    """

    training: list[Recording]
    test: list[Recording]
    held_out: list[Recording]


@dataclass(frozen=True)
class EventResults:
    """The frame-level ROC of each method, and the product's detections at each rate of false alerts per day."""

    roc_by_method: dict[str, RocCurve]
    metrics_by_rate: dict[int, DetectionMetrics]


def split_recordings(
    recordings: Sequence[Recording],
    test_paths: Sequence[Path],
    training_clip_count: int | None,
    training_frame_count: int | None,
) -> RecordingSplit:
    """Assign each recording its role.

    Args:
        recordings: The test recordings and the regular ones.
        test_paths: The paths of the test recordings.
        training_clip_count: The number of regular recordings to train on, or None for all. The rest are held out.
        training_frame_count: If given, also train on this many frames at the start of each test recording.
    """
    test = [recording for recording in recordings if recording.path in test_paths]
    regular = [recording for recording in recordings if recording.path not in test_paths]
    training = regular[:training_clip_count]
    held_out = regular[len(training) :]
    if training_frame_count:
        training += [_truncate_recording(recording, training_frame_count) for recording in test]
    return RecordingSplit(training, test, held_out)


def run_event_experiment(
    split: RecordingSplit, events: EventIntervals, detector_name: str, use_inference: bool = True
) -> EventResults:
    """Scan the test recordings, and compare the scores and episodes with `events`."""
    scans_by_rate = _scan_at_each_rate(split, detector_name, use_inference)
    test_count = len(split.test)
    default_scans = scans_by_rate[DEFAULT_RATE_PER_DAY][:test_count]
    test_recordings = [scan.recording for scan in default_scans]
    scores_by_method = {DEFAULT_METHOD: [scan.scores for scan in default_scans]}
    if split.training and split.training[0].has_video:
        baseline = _fit_unsupervised_baseline(split.training)
        scores_by_method[PAPER_METHOD] = [baseline.compute_anomaly_scores(recording) for recording in test_recordings]
    return EventResults(
        roc_by_method={
            method: compute_frame_roc(test_recordings, scores, events) for method, scores in scores_by_method.items()
        },
        metrics_by_rate={
            rate: compute_detection_metrics(scans[:test_count], scans[test_count:], events)
            for rate, scans in scans_by_rate.items()
        },
    )


def _scan_at_each_rate(split: RecordingSplit, detector_name: str, use_inference: bool) -> dict[int, list[ScanResult]]:
    """Return the scans of the test recordings and then the held-out ones. Without training data, use only one rate."""
    if not split.training:
        return {DEFAULT_RATE_PER_DAY: list(scan_cross_validated(split.test, detector_name, DEFAULT_RATE_PER_DAY))}
    codebook, training_recordings = train_codebook(split.training)
    model = train_model(training_recordings, codebook, detector_name, use_inference=use_inference)
    recordings = [assign_motion_words(recording, codebook) for recording in split.test + split.held_out]
    return {
        rate: [scan_recording(recording, model, rate, use_inference) for recording in recordings]
        for rate in FALSE_ALERT_RATES_PER_DAY
    }


def _fit_unsupervised_baseline(recordings: Sequence[Recording]) -> PaperBaseline:
    """Fit the paper's model. The recordings have no action labels, so the motion topics replace them."""
    rows, recording_indices = concatenate_measurements(recordings)
    word_batch = quantize_measurements(rows, fit_speed_model(rows), None)
    topic_names, topics = assign_motion_topics(word_batch, np.ones(len(rows)))
    row_topics = [topics[recording_indices == index] for index in range(len(recordings))]
    return PaperBaseline(recordings, row_topics, len(topic_names))


def _truncate_recording(recording: Recording, frame_count: int) -> Recording:
    fraction = min(1.0, frame_count / recording.frame_count)
    rows = recording.rows[recording.rows["frame"] < frame_count]
    return replace(recording, rows=rows, duration_s=recording.duration_s * fraction)
