"""Extract the examples of behaviour labels from annotated clips. Users know such a label as a name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from monitor.batch.recording import Recording
from monitor.common.errors import UserError
from monitor.features.scene_model import SceneModel
from monitor.measurements.tables import compute_foot_points, group_rows_by_track
from monitor.model.calibration import ONCE_PER_DAY_SCORE
from monitor.model.camera_model import CameraModel
from monitor.model.labels import (
    MAX_EXAMPLES,
    MAX_LABELS,
    MIN_EXAMPLES,
    AlertPolicy,
    BehaviourLabel,
    LabelExample,
    normalize_label_name,
)
from monitor.scoring.labelling.fisher_embedding import FisherEmbedding
from monitor.scoring.labelling.motion_features import (
    MATCH_WINDOW_S,
    build_example,
    compute_motion_features,
    select_example_rows,
)
from monitor.scoring.offline_scorer import score_tracks
from monitor.training.annotations import Annotation, resolve_path


@dataclass(frozen=True)
class ExampleExtractionParameters:
    """Parameters for choosing the track and the start time of an example.

    Attributes:
        min_track_duration_s: A track must be visible for this long within the annotation.
        onset_fraction: The example starts when the Fisher score norm first reaches this fraction of its maximum.
        max_window_count: Windows of a long track are subsampled to about this number.
    """

    min_track_duration_s: float = 0.5
    onset_fraction: float = 0.8
    max_window_count: int = 2000


_PARAMETERS = ExampleExtractionParameters()


@dataclass(frozen=True)
class _Candidate:
    example: LabelExample
    irregular_row_count: int
    max_fisher_score_norm: float
    position_description: str


def format_too_few_examples(label_name: str, example_count: int) -> str:
    """Return the message for a label with fewer than MIN_EXAMPLES examples."""
    return (
        f'"{label_name}" has {example_count} of the {MIN_EXAMPLES} examples that a name needs. '
        f"Label {MIN_EXAMPLES - example_count} more."
    )


def validate_annotations(annotations: Sequence[Annotation], origin: str) -> None:
    """Check the label names and counts before any video is read. `origin` prefixes the message of the `UserError`."""
    if not annotations:
        raise UserError(f"{origin}: no labels for these videos. Label {MIN_EXAMPLES} examples of a behaviour.")
    for annotation in annotations:
        try:
            normalize_label_name(annotation.label)
        except UserError as error:
            raise UserError(f"{annotation.origin}: {error}") from None
    example_counts = Counter(annotation.label for annotation in annotations)
    label_name, max_count = example_counts.most_common(1)[0]
    if max_count < MIN_EXAMPLES:
        raise UserError(f"{origin}: {format_too_few_examples(label_name, max_count)}")
    if max_count > MAX_EXAMPLES:
        raise UserError(
            f'{origin}: "{label_name}" has {max_count} examples. The limit is {MAX_EXAMPLES}. Keep the clearest ones.'
        )
    if len(example_counts) > MAX_LABELS:
        raise UserError(f"{origin}: there are {len(example_counts)} names. The limit is {MAX_LABELS}. Merge some.")


def extract_labels(
    recordings: Iterable[Recording],
    annotations: Sequence[Annotation],
    model: CameraModel,
    report_note: Callable[[str], None],
) -> list[BehaviourLabel]:
    """Return a label for each name in `annotations`, with an example from each annotation that contains a person.

    An annotation gives an interval but no track. The track with the most irregular rows is chosen, and the largest
    Fisher score norm breaks ties.

    Args:
        recordings: One recording for each file, with the motion words of `model`.
        annotations: The labelled intervals.
        model: Scores the tracks.
        report_note: Receives a message for each annotation that contains no track or several.
    """
    embedding = FisherEmbedding(model.codebook)
    examples_by_name: dict[str, list[LabelExample]] = {annotation.label: [] for annotation in annotations}
    annotations_by_path = defaultdict(list)
    for annotation in annotations:
        annotations_by_path[annotation.video_path].append(annotation)
    for recording in recordings:
        rows = recording.rows
        scene = model.find_scene(recording.view)
        scores, _ = score_tracks(rows, model, scene, np.inf)
        for annotation in annotations_by_path[resolve_path(recording.path)]:
            candidates = [
                _build_candidate(rows[indices], scores.short[indices], scores.long[indices], model, scene, embedding)
                for indices in _find_visible_tracks(rows, annotation)
            ]
            if not candidates:
                report_note(
                    f"{annotation.origin}: no person was detected at that time. "
                    f"The video is {recording.duration_s:.1f} s long."
                )
                continue
            best = max(candidates, key=lambda entry: (entry.irregular_row_count, entry.max_fisher_score_norm))
            examples_by_name[annotation.label].append(best.example)
            if len(candidates) > 1:
                report_note(
                    f"{annotation.origin}: of {len(candidates)} people, selected the one {best.position_description}."
                )
    return [BehaviourLabel(name, "usual", tuple(examples)) for name, examples in examples_by_name.items()]


def update_model_labels(
    model: CameraModel, labels: Sequence[BehaviourLabel], policies: Mapping[str, AlertPolicy | None]
) -> CameraModel:
    """Return a copy of `model` with new examples and policies.

    A label with too few examples is kept as a counterexample for the others, unless the caller expects it to match.

    Args:
        model: The model to update.
        labels: Each replaces the examples of the model's label with the same name, and inherits its policy.
        policies: New policies by case-folded label name. None deletes the label.

    Raises:
        UserError: There would be more than MAX_LABELS labels. Or a label has too few examples, and it replaces a
            complete one, gets the policy "always" or "never", or has no complete label beside it in `labels`.
    """
    labels_by_key = {label.name.casefold(): label for label in model.labels}
    are_all_incomplete = all(label.missing_example_count for label in labels)
    for label in labels:
        key = label.name.casefold()
        previous_label = labels_by_key.get(key, label)
        if label.missing_example_count and (are_all_incomplete or not previous_label.missing_example_count):
            raise UserError(format_too_few_examples(label.name, len(label.examples)))
        labels_by_key[key] = replace(label, policy=previous_label.policy)
    for key, policy in policies.items():
        label = labels_by_key.pop(key)
        if policy is None:
            continue
        if label.missing_example_count and policy != "usual":
            raise UserError(format_too_few_examples(label.name, len(label.examples)))
        labels_by_key[key] = replace(label, policy=policy)
    if len(labels_by_key) > MAX_LABELS:
        raise UserError(
            f"The model would have {len(labels_by_key)} names. The limit is {MAX_LABELS}. Remove some with --forget."
        )
    return replace(model, labels=tuple(labels_by_key[key] for key in sorted(labels_by_key)))


def _find_visible_tracks(rows: np.ndarray, annotation: Annotation) -> list[np.ndarray]:
    """Return the row indices within `annotation` of each track that is visible for long enough."""
    times_s = rows["time_s"]
    interval_indices = np.flatnonzero((times_s >= annotation.start_s) & (times_s <= annotation.end_s))
    tracks = [interval_indices[indices] for indices in group_rows_by_track(rows[interval_indices])]
    return [indices for indices in tracks if np.ptp(times_s[indices]) >= _PARAMETERS.min_track_duration_s]


def _build_candidate(
    rows: np.ndarray,
    short_scores: np.ndarray,
    long_scores: np.ndarray,
    model: CameraModel,
    scene: SceneModel | None,
    embedding: FisherEmbedding,
) -> _Candidate:
    """Turn the rows of one track into an example that starts where the track becomes unusual."""
    times_s = rows["time_s"]
    stride = 1 + len(rows) // _PARAMETERS.max_window_count
    window_ends_s = times_s[times_s - times_s[0] >= _PARAMETERS.min_track_duration_s][::stride]
    start_rows = np.searchsorted(times_s, window_ends_s - MATCH_WINDOW_S, side="right")
    end_rows = np.searchsorted(times_s, window_ends_s, side="right")
    windows = [np.arange(start_row, end_row) for start_row, end_row in zip(start_rows, end_rows, strict=True)]
    motion_features = compute_motion_features(rows, model, scene)
    norms = embedding.compute_fisher_score_norms(motion_features, rows["limb_word"], windows)

    is_dwell = bool(long_scores.max() > ONCE_PER_DAY_SCORE >= short_scores.max())
    if is_dwell:
        start_s = times_s[np.argmax(long_scores > ONCE_PER_DAY_SCORE)]
    else:
        start_s = window_ends_s[np.argmax(norms >= _PARAMETERS.onset_fraction * norms.max())]
    peak_score = float(max(short_scores.max(), long_scores.max()))
    x, y = compute_foot_points(rows)[np.searchsorted(times_s, start_s)]
    return _Candidate(
        example=build_example(select_example_rows(rows, start_s), start_s, model, scene, peak_score, is_dwell),
        irregular_row_count=int((np.maximum(short_scores, long_scores) > ONCE_PER_DAY_SCORE).sum()),
        max_fisher_score_norm=float(norms.max()),
        position_description=f"{x:.0%} from the left and {y:.0%} from the top at {start_s:.1f} s",
    )
