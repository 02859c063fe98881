"""PNG plots of the results. This module needs matplotlib, from the extra `plots`.

Each function creates its directory if necessary, and raises `UserError` if it cannot write a file.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from monitor.common.errors import UserError
from monitor.common.files import create_directory
from monitor.evaluation.classification_metrics import ClassificationMetrics
from monitor.evaluation.event_metrics import RocCurve
from monitor.evaluation.events import DEFAULT_METHOD, EventResults
from monitor.evaluation.fisher import Trial

FIGURE_SIZE_INCHES = (6.4, 5.2)
FIGURE_DPI = 130
MIN_POINTS_WITHOUT_MARKERS = 20


def plot_action_results(
    output_directory: Path, metrics: ClassificationMetrics, metrics_by_size: Mapping[int, ClassificationMetrics]
) -> None:
    """Write the confusion matrix of `metrics` to confusion.png, and accuracy by codebook size to codebook.png."""
    _plot_confusion_matrix(output_directory / "confusion.png", metrics.class_names, metrics.confusion_matrix)
    sizes = sorted(metrics_by_size)
    curves = {
        "frames": (sizes, [metrics_by_size[size].frame_accuracy for size in sizes]),
        "clips": (sizes, [metrics_by_size[size].clip_accuracy for size in sizes]),
    }
    _plot_curves(output_directory / "codebook.png", "codewords", "accuracy", curves)


def plot_feature_results(output_directory: Path, metrics_by_trial: Mapping[Trial, ClassificationMetrics]) -> None:
    """Write accuracy by topic count to topics.png, and by training subject count, if it varies, to examples.png."""
    min_subject_count = min(trial.training_subject_count for trial in metrics_by_trial)
    max_subject_count = max(trial.training_subject_count for trial in metrics_by_trial)
    topic_counts = sorted({trial.topic_count for trial in metrics_by_trial if trial.topic_count})
    shared_topic_counts = {
        trial.topic_count for trial in metrics_by_trial if trial.training_subject_count == max_subject_count
    }
    topic_curves: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
    subject_curves: dict[str, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))
    for trial, metrics in metrics_by_trial.items():
        if trial.training_subject_count == min_subject_count:
            x_values, accuracies = topic_curves[trial.method]
            # A method without a topic count is drawn as a horizontal line.
            for topic_count in topic_counts if trial.topic_count is None else [trial.topic_count]:
                x_values.append(topic_count)
                accuracies.append(metrics.clip_accuracy)
        if trial.topic_count in shared_topic_counts:
            x_values, accuracies = subject_curves[trial.method]
            x_values.append(trial.training_subject_count)
            accuracies.append(metrics.clip_accuracy)
    _plot_curves(output_directory / "topics.png", "topics", "clip accuracy", topic_curves)
    if max_subject_count > min_subject_count:
        _plot_curves(output_directory / "examples.png", "training subjects", "clip accuracy", subject_curves)


def plot_event_results(output_directory: Path, results: EventResults) -> None:
    """Write the ROC curves to roc.png, and detected events against false alerts to events.png."""
    plot_roc_curves(output_directory, results.roc_by_method)
    false_alert_counts = [metrics.false_alert_count for metrics in results.metrics_by_rate.values()]
    detected_counts = [metrics.detected_event_count for metrics in results.metrics_by_rate.values()]
    curves = {DEFAULT_METHOD: (false_alert_counts, detected_counts)}
    _plot_curves(output_directory / "events.png", "false alerts", "detected events", curves)


def plot_roc_curves(output_directory: Path, roc_by_method: Mapping[str, RocCurve]) -> None:
    """Write one curve for each method to roc.png."""
    curves = {method: (roc.false_positive_rates, roc.true_positive_rates) for method, roc in roc_by_method.items()}
    _plot_curves(output_directory / "roc.png", "false positive rate", "true positive rate", curves)


def _plot_curves(path: Path, x_label: str, y_label: str, curves: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> None:
    figure, axes = _create_figure(x_label, y_label)
    for label, (x_values, y_values) in curves.items():
        marker = "o" if np.size(x_values) < MIN_POINTS_WITHOUT_MARKERS else None
        axes.plot(x_values, y_values, label=label, marker=marker)
    if all(np.issubdtype(np.asarray(x_values).dtype, np.integer) for x_values, _ in curves.values()):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend()
    _save_figure(figure, path)


def _plot_confusion_matrix(path: Path, class_names: Sequence[str], matrix: np.ndarray) -> None:
    figure, axes = _create_figure("predicted", "true")
    axes.imshow(matrix, cmap="Blues")
    axes.set_xticks(range(len(class_names)), class_names, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(class_names)), class_names, parse_math=False)
    for row_index, column_index in np.argwhere(matrix).tolist():
        clip_count = matrix[row_index, column_index]
        text_colour = "white" if clip_count > matrix.max() / 2 else "black"
        axes.text(column_index, row_index, str(clip_count), ha="center", va="center", color=text_colour)
    _save_figure(figure, path)


def _create_figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=FIGURE_SIZE_INCHES, layout="constrained")
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def _save_figure(figure: Figure, path: Path) -> None:
    try:
        create_directory(path.parent)
        figure.savefig(path, dpi=FIGURE_DPI)
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror}). Give --plots another directory.") from None
