"""Adds few-shot labels to a model from synthetic clips, and reports the episodes that result."""

from pathlib import Path
from types import SimpleNamespace

from msgspec.structs import replace

from monitor.batch.example_extraction import extract_labels
from monitor.model.calibration import compute_threshold
from monitor.scoring.offline_scorer import score_tracks
from monitor.scoring.pipeline import EpisodePipeline
from monitor.training.annotations import Annotation, resolve_path
from testing.people import add_noise
from testing.walks import VIEW, make_walk, merge_tracks


def add_labels(model, policy="usual", example_count=3, **track_factories):
    """Return `model` with one label per keyword. Each factory takes a seed; each clip also has a regular walker."""
    clips = []
    annotations = []
    for label_name, make_track in track_factories.items():
        for seed in range(1, example_count + 1):
            rows = merge_tracks(make_track(seed), add_noise(make_walk((9, 1), track_id=2), seed))
            path = resolve_path(Path(f"{label_name}{seed}"))
            clips.append(SimpleNamespace(path=path, rows=rows, view=VIEW))
            annotations.append(Annotation(path, label_name))
    labels = extract_labels(clips, annotations, model, lambda _: None)
    return replace(model, labels=(*model.labels, *(replace(label, policy=policy) for label in labels)))


def detect_episodes(model, *tracks):
    """Return the episodes of `tracks` at a rate of 20 false alerts per day."""
    rows = merge_tracks(*tracks)
    threshold = compute_threshold(20)
    scores, explanations = score_tracks(rows, model, model.find_scene(VIEW), threshold)
    _, episodes = EpisodePipeline(model, VIEW, threshold).process_recording(rows, scores, explanations)
    return episodes


def detect_causes_and_labels(model, *tracks):
    """Return the cause and the label name of each episode of `tracks`."""
    return [(episode.explanation.cause, episode.label_name) for episode in detect_episodes(model, *tracks)]
