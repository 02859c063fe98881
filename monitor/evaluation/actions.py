"""Action classification (sections 4.1 and 4.2 of the paper), on clips and on tracks spliced from several clips."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from monitor.batch.job import ProgressReporter
from monitor.batch.supervised_training import (
    SUPERVISED_CODEBOOK_SIZE,
    SupervisedTrainingResult,
    assign_topic_indices,
    train_supervised_model,
)
from monitor.evaluation.classification_metrics import ClassificationMetrics, build_class_mapping
from monitor.evaluation.datasets import Fold
from monitor.evaluation.paper_baseline import PAPER_METHOD, PaperBaseline
from monitor.evaluation.splicing import MixtureTrial, run_mixture_trials, sample_spliced_tracks, select_longest_tracks
from monitor.scoring.action_classifier import compute_word_likelihood, predict_frame_scores
from monitor.topics.classifiers import BASELINE_CLASSIFIERS

SLDA_METHOD = "slda"

type Predictor = Callable[[np.ndarray], np.ndarray]
"""Maps measurement rows to scores of shape (row_count, topic_count)."""


def compare_classifiers(
    folds: Sequence[Fold],
    detector_name: str,
    reporter: ProgressReporter,
    include_baselines: bool = True,
    codebook_size: int = SUPERVISED_CODEBOOK_SIZE,
) -> tuple[dict[str, ClassificationMetrics], dict[str, float]]:
    """Train and test each classifier on each fold.

    Returns:
        The metrics of each method, and the AUCs with which the anomaly score separates a splice of two actions from a
        splice of one. The AUCs are empty without `include_baselines`, or if either kind of splice is missing.
    """
    class_names = tuple(sorted({annotation.label for training, _ in folds for annotation in training.annotations}))
    metrics_by_method: dict[str, ClassificationMetrics] = defaultdict(lambda: ClassificationMetrics(class_names))
    mixture_trials: list[MixtureTrial] = []
    rng = np.random.default_rng(0)
    for fold_index, (training, test) in enumerate(folds):
        reporter.report_progress(fold_index / len(folds))
        trained = train_supervised_model(training.recordings, training.annotations, detector_name, codebook_size)
        class_mapping = build_class_mapping(trained.model.behaviour.topics, class_names)
        clips = test.build_clips(class_names, trained.model.codebook)
        tracks = select_longest_tracks(clips)
        spliced_tracks = sample_spliced_tracks(tracks, rng)
        for method, predict in _build_predictors(trained, include_baselines).items():
            for clip in clips:
                metrics_by_method[method].add_clip(clip, predict(clip.recording.rows) @ class_mapping)
            for track in spliced_tracks:
                metrics_by_method[method].add_spliced_track(track.row_classes, predict(track.rows) @ class_mapping)
        if include_baselines:
            row_topics = assign_topic_indices(training.recordings, training.annotations, class_names)
            baseline = PaperBaseline(training.recordings, row_topics, len(class_names))
            for clip in clips:
                metrics_by_method[PAPER_METHOD].add_clip(clip, baseline.predict_frame_scores(clip.recording))
            mixture_trials += run_mixture_trials(tracks, trained.model, rng)
    return metrics_by_method, _compute_mixture_aucs(mixture_trials)


def _build_predictors(trained: SupervisedTrainingResult, include_baselines: bool) -> dict[str, Predictor]:
    predictors: dict[str, Predictor] = {SLDA_METHOD: partial(predict_frame_scores, model=trained.model)}
    if include_baselines:
        predictors["slda, word alone"] = partial(compute_word_likelihood, model=trained.model)
        for classifier_name in BASELINE_CLASSIFIERS:
            predictors[classifier_name] = partial(predict_frame_scores, model=trained.fit_classifier(classifier_name))
    return predictors


def _compute_mixture_aucs(trials: Sequence[MixtureTrial]) -> dict[str, float]:
    is_mixed = [trial.is_mixed for trial in trials]
    if len(set(is_mixed)) < 2:
        return {}
    return {
        "auc": round(roc_auc_score(is_mixed, [trial.peak_score for trial in trials]), 4),
        "long_window_auc": round(roc_auc_score(is_mixed, [trial.peak_long_window_score for trial in trials]), 4),
    }
