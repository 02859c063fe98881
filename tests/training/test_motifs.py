"""Motif training, and the detection of motif occurrences."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.common.errors import UserError
from monitor.measurements.view import View
from monitor.synthetic.scenario import generate_scenario
from monitor.training import motif_occurrences
from monitor.training.motif_occurrences import describe_motif, find_motif_occurrences
from monitor.training.motifs import select_busiest_view, train_motif_model
from testing.scenes import SCENE_VIEW, measure_actors, train_errands_model


def find_occurrences_in(motifs, *recordings):
    return find_motif_occurrences(motifs.plsm, recordings, motifs.actions, motifs.step_s)


def test_train_motif_model_fits_one_motif_that_starts_at_each_entry():
    instances, recording, model = train_errands_model()
    descriptions = [describe_motif(motif, model.motifs.actions) for motif in model.motifs.plsm.motifs]
    (motif_index,) = [index for index, description in enumerate(descriptions) if description.count("standing") > 1]
    occurrences = find_occurrences_in(model.motifs, recording)
    entry_times_s = np.array([instance.actors[0].times_s[0] for instance in instances])
    errors_s = np.abs(occurrences.times_s[occurrences.motif_indices == motif_index, None] - entry_times_s)
    assert np.quantile(errors_s.min(axis=0), 0.9) < 8
    assert len(errors_s) <= len(entry_times_s) + 1


def test_find_motif_occurrences_is_independent_of_chunks_and_earlier_recordings(monkeypatch):
    _, recording, model = train_errands_model()
    expected = find_occurrences_in(model.motifs, recording)
    monkeypatch.setattr(motif_occurrences, "CHUNK_STEPS", 150)
    actual = find_occurrences_in(model.motifs, measure_actors([], 700), recording)
    assert set(actual.recording_indices) == {1}
    expected_pairs = set(zip(expected.motif_indices, expected.times_s, strict=True))
    actual_pairs = set(zip(actual.motif_indices, actual.times_s, strict=True))
    assert len(expected_pairs & actual_pairs) > 0.9 * len(expected_pairs | actual_pairs)


def test_train_motif_model_states_required_video_duration():
    with pytest.raises(UserError, match=r"need 15 people .* 120 s of video showed 5\. .* 6 min or more"):
        train_motif_model([measure_actors(generate_scenario(0, 120)[:5], 120)])
    with pytest.raises(UserError, match="showed no people"):
        train_motif_model([measure_actors([], 60)])


def test_select_busiest_view_omits_other_views():
    _, recording, _ = train_errands_model()
    other_view = View(SCENE_VIEW.thumbnail[::-1].copy(), SCENE_VIEW.aspect_ratio)
    other_recording = measure_actors(generate_scenario(0, 30), 30, other_view)
    (selected_recording,) = select_busiest_view([other_recording, recording, other_recording])
    assert selected_recording is recording


def test_train_motif_model_rejects_tracks_without_velocity():
    _, recording, _ = train_errands_model()
    rows = recording.rows.copy()
    rows["velocity"] = np.nan
    with pytest.raises(UserError, match="No action recurs"):
        train_motif_model([replace(recording, rows=rows)])
