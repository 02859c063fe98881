"""The experiment of `evaluate order`: separate a routine from the same actions in another order."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from monitor.batch.codebook_training import assign_motion_words, train_codebook
from monitor.batch.extraction import extract_with_descriptors
from monitor.batch.job import ProgressReporter
from monitor.batch.recording import Recording
from monitor.batch.scan import scan_recording
from monitor.evaluation.order_methods import (
    MIN_SCORE,
    score_bag_of_words,
    score_precedence,
    score_reconstruction,
    score_transitions,
)
from monitor.measurements.codebook import Codebook
from monitor.measurements.tables import compute_foot_points
from monitor.scoring.episodes import Episode
from monitor.synthetic.renderer import FRAME_SIZE, project_to_pixels, render_video
from monitor.synthetic.routines import RoutineInstance, generate_routine_scenario
from monitor.synthetic.scenario import Actor
from monitor.training.motifs import train_motif_model
from monitor.training.trainer import train_model

MATCH_DISTANCE_PX = 20
"""A row belongs to an instance if its foot point is this near to one of the instance's actors."""

AMBIGUITY_DISTANCE_PX = 30
"""A row that is this near to the actors of two instances belongs to neither."""

IRREGULAR_TEST_FRACTION = 0.5


def run_order_experiment(
    routine_name: str, seed: int, training_instance_count: int, test_instance_count: int, reporter: ProgressReporter
) -> dict[str, float]:
    """Render a training video and a test video of one routine, and return the result of `compare_order_methods`."""
    _, training_actors, training_duration_s = generate_routine_scenario(
        routine_name, seed, 2 * seed, training_instance_count
    )
    instances, test_actors, test_duration_s = generate_routine_scenario(
        routine_name, seed, 2 * seed + 1, test_instance_count, IRREGULAR_TEST_FRACTION
    )
    with TemporaryDirectory(prefix="slda-monitor-") as directory:
        video_paths = [
            render_video(Path(directory, "a.mp4"), training_actors, training_duration_s),
            render_video(Path(directory, "b.mp4"), test_actors, test_duration_s),
        ]
        with extract_with_descriptors(video_paths, "motion", reporter, join_files=False) as (training, test):
            codebook, (training,) = train_codebook([training])
            return compare_order_methods(training, assign_motion_words(test, codebook), codebook, instances)


def compare_order_methods(
    training: Recording, test: Recording, codebook: Codebook, instances: Sequence[RoutineInstance]
) -> dict[str, float]:
    """Return each method's AUC over the `instances` in `test`, and the accuracy of the product's order alerts.

    The method "scan" is the whole product with motifs, and "slda" is the same without them. "caught" is the fraction
    of irregular instances with an order alert, and "false_alerts" counts the order alerts on no irregular instance.
    """
    motifs = train_motif_model([training])
    model = train_model([training], codebook, "motion")
    scan = scan_recording(test, replace(model, motifs=motifs), 1.0)
    scores_by_method = {
        "bag": score_bag_of_words(motifs, training.rows, test.rows),
        "transitions": score_transitions(motifs, training.rows, test.rows),
        "plsm": score_reconstruction(motifs, test.rows),
        "precedence": score_precedence(motifs, test.rows),
        "slda": scan_recording(test, model, 1.0).scores,
        "scan": scan.scores,
    }
    instance_masks = build_instance_masks(test.rows, instances)
    is_irregular = np.array([not instance.is_regular for instance in instances])
    metrics = {}
    for method, scores in scores_by_method.items():
        peak_scores = [scores[mask].max(initial=MIN_SCORE) for mask in instance_masks]
        metrics[method] = float(roc_auc_score(is_irregular, peak_scores))

    order_episodes = [episode for episode in scan.episodes if episode.explanation.cause == "order"]
    overlaps = np.zeros((len(order_episodes), len(instances)), bool)
    for episode_index, episode in enumerate(order_episodes):
        episode_mask = _build_episode_mask(test.rows, episode)
        overlaps[episode_index] = [(episode_mask & mask).any() for mask in instance_masks]
    irregular_overlaps = overlaps[:, is_irregular]
    metrics["caught"] = float(irregular_overlaps.any(axis=0).mean())
    metrics["false_alerts"] = float((~irregular_overlaps.any(axis=1)).sum())
    return metrics


def build_instance_masks(rows: np.ndarray, instances: Sequence[RoutineInstance]) -> list[np.ndarray]:
    """Return, for each instance, the mask of the `rows` that belong to it unambiguously."""
    nearby_masks = [_mask_rows_near_actors(rows, instance.actors, AMBIGUITY_DISTANCE_PX) for instance in instances]
    is_unambiguous = np.sum(nearby_masks, axis=0) == 1
    return [_mask_rows_near_actors(rows, instance.actors, MATCH_DISTANCE_PX) & is_unambiguous for instance in instances]


def _mask_rows_near_actors(rows: np.ndarray, actors: Sequence[Actor], max_distance_px: float) -> np.ndarray:
    mask = np.zeros(len(rows), bool)
    for actor in actors:
        start_index, end_index = np.searchsorted(rows["time_s"], actor.times_s[[0, -1]])
        concurrent_rows = rows[start_index:end_index]
        actor_points_px = project_to_pixels(actor.interpolate_position(concurrent_rows["time_s"]).T)
        offsets_px = compute_foot_points(concurrent_rows) * FRAME_SIZE - actor_points_px
        mask[start_index:end_index] |= np.hypot(offsets_px[:, 0], offsets_px[:, 1]) < max_distance_px
    return mask


def _build_episode_mask(rows: np.ndarray, episode: Episode) -> np.ndarray:
    is_during_episode = (episode.start_s <= rows["time_s"]) & (rows["time_s"] <= (episode.end_s or episode.start_s))
    mask: np.ndarray = is_during_episode & np.isin(rows["track"], episode.track_ids)
    return mask
