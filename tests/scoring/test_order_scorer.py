"""Scores of regular actions in an irregular order."""

from dataclasses import replace as replace_dataclass

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from monitor.batch.scan import scan_recording
from monitor.measurements.tables import compute_foot_points, group_rows_by_frame
from monitor.measurements.view import View
from monitor.model.calibration import compute_threshold
from monitor.model.serialization import load_model, save_model
from monitor.scoring.offline_scorer import score_tracks
from monitor.scoring.order_scorer import MAX_PENDING_FRAMES, ORDER_BUDGET_OFFSET, OrderScorer
from monitor.scoring.pipeline import EpisodePipeline
from monitor.scoring.suppression import SuppressionRuleSet, build_suppression_rule
from monitor.synthetic.renderer import FRAME_SIZE, project_to_pixels
from monitor.synthetic.routines import ROUTINES, generate_routine_scenario
from monitor.synthetic.scenario import generate_scenario
from monitor.training.motifs import train_motif_model
from testing.scenes import SCENE_VIEW, make_routine, make_single_errand, measure_actors, train_errands_model
from testing.simulation import CameraSimulation

DAILY_THRESHOLD = compute_threshold(1)


@pytest.fixture
def errands_model():
    _, _, model = train_errands_model()
    return model


def compute_order_scores(motifs, rows):
    """Return the order score of each row, with a finite lower bound."""
    scorer = OrderScorer(motifs)
    scores = np.full(len(rows), -1000000.0)
    for frame in group_rows_by_frame(rows):
        frame_scores = scorer.score_frame(float(rows["time_s"][frame.start]), rows[frame])
        if frame_scores is not None:
            scores[frame] = np.maximum(frame_scores, scores[frame])
    return scores


def mask_rows_near_instance(rows, instance, radius_px):
    foot_points_px = compute_foot_points(rows) * FRAME_SIZE
    is_near = np.zeros(len(rows), bool)
    for actor in instance.actors:
        interval = slice(*np.searchsorted(rows["time_s"], actor.times_s[[0, -1]]))
        actor_points_px = project_to_pixels(actor.interpolate_position(rows["time_s"][interval]).T)
        is_near[interval] |= np.hypot(*(foot_points_px[interval] - actor_points_px).T) < radius_px
    return is_near


def compute_instance_peaks(motifs, instances, recording):
    """Return each routine instance's peak order score, over the rows that cannot belong to another instance."""
    rows = recording.rows
    scores = compute_order_scores(motifs, rows)
    is_unambiguous = np.sum([mask_rows_near_instance(rows, instance, 30) for instance in instances], axis=0) == 1
    masks = [mask_rows_near_instance(rows, instance, 20) & is_unambiguous for instance in instances]
    return np.array([scores[mask].max() for mask in masks])


def test_scan_reports_irregular_order_only_with_motifs(errands_model, tmp_path):
    save_model(errands_model, tmp_path / "model")
    model = load_model(tmp_path / "model")
    irregular_recording = make_single_errand(is_regular=False)
    (alert,) = scan_recording(irregular_recording, model, 1).build_alerts()
    assert (alert.kind, alert.cause, alert.window) == ("behaviour", "order", "long")
    assert alert.reason.startswith("Usual actions in an unusual order: standing")
    assert "the order was the reverse" in alert.reason
    assert not scan_recording(make_single_errand(is_regular=True), model, 1).episodes
    assert not scan_recording(irregular_recording, replace(model, motifs=None), 1).episodes


def test_daemon_gives_same_order_alert_as_scan(errands_model, tmp_path):
    camera = CameraSimulation(tmp_path, errands_model)
    assert not camera.simulate_track(make_single_errand(is_regular=True).rows)
    irregular_recording = make_single_errand(is_regular=False)
    (alert,) = camera.simulate_track(irregular_recording.rows)
    (episode,) = scan_recording(irregular_recording, errands_model, 1).episodes
    assert (alert.cause, alert.reason) == ("order", episode.explanation.message)


def test_order_budget_offset_applies_only_on_trained_view(errands_model):
    model_without_motifs = replace(errands_model, motifs=None)
    recording = make_single_errand(is_regular=True)
    offsets = (
        scan_recording(recording, model_without_motifs, 1).scores - scan_recording(recording, errands_model, 1).scores
    )
    assert np.nanmedian(offsets) == pytest.approx(ORDER_BUDGET_OFFSET)
    other_view = View(SCENE_VIEW.thumbnail[::-1].copy(), SCENE_VIEW.aspect_ratio)
    recording = replace_dataclass(make_single_errand(is_regular=False), view=other_view)
    np.testing.assert_array_equal(
        scan_recording(recording, errands_model, 1).scores, scan_recording(recording, model_without_motifs, 1).scores
    )


def test_order_rule_suppresses_episode(errands_model):
    rows = make_single_errand(is_regular=False).rows
    rule = build_suppression_rule("order", SCENE_VIEW, rows, np.ones(len(rows)), np.zeros(len(rows), bool))
    pipeline = EpisodePipeline(errands_model, SCENE_VIEW, DAILY_THRESHOLD)
    pipeline.set_feedback(SuppressionRuleSet([rule], SCENE_VIEW), ())
    scores, explanations = score_tracks(rows, errands_model, errands_model.scenes[0], DAILY_THRESHOLD)
    _, episodes = pipeline.process_recording(rows, scores, explanations)
    assert not episodes


def test_order_score_is_independent_of_later_frames(errands_model):
    _, recording = make_routine("errands", 3, 3, irregular_fraction=1)
    all_scores = compute_order_scores(errands_model.motifs, recording.rows)
    assert all_scores.max() > DAILY_THRESHOLD
    for frame in group_rows_by_frame(recording.rows)[40::90]:
        prefix_scores = compute_order_scores(errands_model.motifs, recording.rows[: frame.stop])
        np.testing.assert_array_equal(prefix_scores, all_scores[: frame.stop])


@pytest.mark.parametrize("perturbation", ["half speed", "fragmented track", "omitted errand"])
def test_regular_order_scores_low_under_perturbation(errands_model, perturbation):
    rows = make_single_errand(is_regular=True).rows
    if perturbation == "half speed":
        rows["time_s"] *= 2
    elif perturbation == "fragmented track":
        rows["track"] = rows["time_s"] // 13
    else:
        rows = np.delete(rows, slice(len(rows) // 3, len(rows) // 2))
    assert compute_order_scores(errands_model.motifs, rows).max() < compute_threshold(50)


def test_irregular_order_is_detected_across_fragmented_track(errands_model):
    rows = make_single_errand(is_regular=False).rows
    rows["track"] = rows["time_s"] // 3
    assert compute_order_scores(errands_model.motifs, rows).max() > DAILY_THRESHOLD


@pytest.mark.slow
@pytest.mark.parametrize("routine_name", ROUTINES)
def test_order_score_separates_irregular_instances(routine_name):
    motifs = train_motif_model([make_routine(routine_name, 0, 30)[1]])
    instances, recording = make_routine(routine_name, 1, 12, irregular_fraction=0.5)
    is_regular = np.array([instance.is_regular for instance in instances])
    peaks = compute_instance_peaks(motifs, instances, recording)
    assert roc_auc_score(~is_regular, peaks) >= 0.9
    assert peaks[is_regular].max() < DAILY_THRESHOLD


def test_explain_track_reports_order_between_tracks():
    scorer = OrderScorer(train_motif_model([make_routine("turns", 0, 30)[1]]))
    rows = make_routine("turns", 1, 4, irregular_fraction=1)[1].rows
    messages = set()
    for frame in group_rows_by_frame(rows):
        scores = scorer.score_frame(rows["time_s"][frame.start], rows[frame])
        if scores is not None and scores.max() > 5:
            messages.add(scorer.explain_track(rows["track"][frame][scores.argmax()]).message)
    assert messages
    assert all(message.startswith("Out of turn: walking") for message in messages)


@pytest.mark.slow
def test_order_of_training_minority_is_regular():
    _, training_recording = make_routine("errands", 0, 40, irregular_fraction=0.15)
    instances, recording = make_routine("errands", 1, 8, irregular_fraction=1)
    assert compute_instance_peaks(train_motif_model([training_recording]), instances, recording).max() < DAILY_THRESHOLD


@pytest.mark.slow
def test_order_is_learned_from_one_continuous_track():
    def make_continuous_recording(actor_seed, instance_count, irregular_fraction):
        instances, _, _ = generate_routine_scenario("errands", 2, actor_seed, instance_count, irregular_fraction)
        actors = [instance.actors[0] for instance in instances]
        steps_s = np.concatenate([np.diff(actor.times_s)[1:-1] for actor in actors])
        positions_m = np.vstack([actors[0].positions_m[1], *(actor.positions_m[2:-1] for actor in actors)])
        worker = replace_dataclass(actors[0], times_s=np.cumsum([0, *steps_s]), positions_m=positions_m)
        return measure_actors([worker], steps_s.sum())

    motifs = train_motif_model([make_continuous_recording(0, 40, 0)])
    assert compute_order_scores(motifs, make_continuous_recording(1, 8, 0).rows).max() < DAILY_THRESHOLD
    assert compute_order_scores(motifs, make_continuous_recording(1, 8, 0.5).rows).max() > DAILY_THRESHOLD


@pytest.mark.slow
def test_unrelated_people_cause_no_order_alert_in_two_hours():
    training_recording = measure_actors(generate_scenario(600, 600), 600)
    test_recording = measure_actors(generate_scenario(7200, 7200), 7200)
    assert compute_order_scores(train_motif_model([training_recording]), test_recording.rows).max() < DAILY_THRESHOLD


def test_order_scorer_state_is_bounded(errands_model):
    scorer = OrderScorer(errands_model.motifs)
    rows = make_routine("errands", 1, 6, irregular_fraction=0.5)[1].rows
    for frame in group_rows_by_frame(rows):
        scorer.score_frame(rows["time_s"][frame.start], rows[frame])
        assert max(len(scorer._people), len(scorer._extractor.person_ids)) < 6
    for _ in range(3 * MAX_PENDING_FRAMES):
        scorer.score_frame(rows["time_s"][-1], rows[-1:])
    assert len(scorer._pending_frames) < MAX_PENDING_FRAMES
