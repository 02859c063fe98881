"""Offline scoring gives the results of online scoring."""

import numpy as np

from monitor.features.quantization import quantize_measurements
from monitor.model.calibration import compute_term_scores
from monitor.scoring.offline_scorer import compute_window_losses, score_tracks
from monitor.scoring.pipeline import EpisodePipeline
from testing.walks import VIEW, make_crowd, make_fall, make_walk, merge_tracks, score_online


def summarize_episodes(episodes):
    return {(episode.track_id, episode.start_s, episode.end_s, episode.explanation) for episode in episodes}


def test_compute_window_losses_matches_online_scores(model):
    rows = make_crowd(5, seed=3, runner_fraction=0.5).rows
    word_batch = quantize_measurements(rows, model.speed_model, model.scenes[0])
    losses = compute_window_losses(model.behaviour, model.scenes[0].routes, rows, word_batch)
    scores = compute_term_scores(losses, model.calibration.to_array()).max(axis=1)
    np.testing.assert_allclose(scores, score_online(model, rows)[0], atol=1e-3)


def test_score_tracks_gives_online_episodes(model):
    fall_rows = make_fall((4, 1), (46, 0), fall_time_s=44)
    fall_rows["track"] = 98
    wrong_way_rows = make_walk((9, -1), track_id=99, x=0.95)
    rows = merge_tracks(make_crowd(8, seed=3, runner_fraction=0.3).rows, fall_rows, wrong_way_rows)
    online_scores, online_episodes = score_online(model, rows)
    pipeline = EpisodePipeline(model, VIEW, 10)
    scores, episodes = pipeline.process_recording(rows, *score_tracks(rows, model, model.scenes[0], 10))
    np.testing.assert_allclose(scores, online_scores, atol=1e-3)
    assert len({episode.explanation.cause for episode in online_episodes}) > 2
    assert summarize_episodes(episodes) == summarize_episodes(online_episodes)


def test_score_tracks_treats_id_reused_after_timeout_as_new_track(model):
    first_visit = make_walk((30, 0), x=0.5)
    rows = merge_tracks(first_visit, make_walk((30, 0), x=0.5, start_s=60))
    scores, _ = score_tracks(rows, model, model.scenes[0], 10)
    np.testing.assert_allclose(scores.long[len(first_visit) :], scores.long[: len(first_visit)], atol=1e-3)
