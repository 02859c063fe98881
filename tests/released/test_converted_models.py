"""A camera whose learned or configured model was written by an earlier release."""

import pytest

from monitor.common.clock import HOUR_S
from monitor.common.msgpack import encode_record
from monitor.learning.model_paths import get_model_path
from monitor.learning.rollback import LearningRollback
from monitor.model.serialization import load_model, save_model
from monitor.scoring.action_classifier import predict_frame_actions, predict_frame_scores
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import TrainingStore
from testing.simulation import CAMERA_NAME, CameraSimulation, make_person_rows


def start_camera(state_directory, **settings):
    """Start the camera a minute after its last fit, when no regular fit is due."""
    training_store = TrainingStore(open_training_database(state_directory), CAMERA_NAME)
    view = next(iter(training_store.load_views().values()))
    start_unix_time_s = training_store.load_state().fitted_utc + 60
    return CameraSimulation(state_directory, start_unix_time_s=start_unix_time_s, view=view, **settings)


@pytest.fixture
def state_directory(release, tmp_path):
    return release.extract_files(tmp_path) / "state"


def test_learning_camera_refits_converted_model_once(state_directory):
    stored_model = load_model(get_model_path(state_directory, CAMERA_NAME))
    assert stored_model.is_converted
    camera = start_camera(state_directory)
    camera.advance_time(HOUR_S)
    status = camera.get_status()
    assert camera.fit_count == 1
    assert (status.is_model_converted, status.detail) == (False, "Watching.")
    assert camera.pipeline.model.id != stored_model.id
    assert camera.pipeline.model.codebook.id == stored_model.codebook.id


def test_refit_keeps_codebook_labels_and_motifs(latest_release, tmp_path):
    latest_release.extract_files(tmp_path)
    stored_model = load_model(tmp_path / "models/names-motifs.model")
    assert stored_model.labels and stored_model.motifs
    save_model(stored_model, get_model_path(tmp_path / "state", CAMERA_NAME))
    model = start_camera(tmp_path / "state").pipeline.model
    assert not model.is_converted
    for field_name in ("codewords", "labels", "motifs"):
        assert encode_record(getattr(model, field_name)) == encode_record(getattr(stored_model, field_name))


@pytest.mark.parametrize("classifier_kind", ["bow", "slda"])
def test_refit_keeps_classifier_and_its_action_names(latest_release, tmp_path, classifier_kind):
    latest_release.extract_files(tmp_path)
    stored_model = load_model(tmp_path / f"models/classifier-{classifier_kind}.model")
    save_model(stored_model, get_model_path(tmp_path / "state", CAMERA_NAME))
    model = start_camera(tmp_path / "state").pipeline.model
    assert not model.is_converted
    assert model.behaviour.topics == stored_model.behaviour.topics
    assert encode_record(model.classifier) == encode_record(stored_model.classifier)
    rows = make_person_rows(7)
    rows["limb_word"] = 0
    assert set(predict_frame_actions(predict_frame_scores(rows, model), model)) <= set(stored_model.behaviour.topics)


def test_restored_converted_model_keeps_its_id_and_is_not_refitted_early(state_directory):
    stored_model = load_model(get_model_path(state_directory, CAMERA_NAME))
    camera = start_camera(state_directory)
    LearningRollback(camera.training_store, state_directory, CAMERA_NAME).restore_model(camera.unix_time_s)
    camera = start_camera(state_directory)
    camera.advance_time(HOUR_S)
    status = camera.get_status()
    assert status.model_id == stored_model.id
    assert "`route` alerts are off until the next fit" in status.detail


def test_status_of_fixed_converted_model_says_that_route_is_off(state_directory):
    camera = start_camera(state_directory, model=load_model(get_model_path(state_directory, CAMERA_NAME)))
    status = camera.get_status()
    assert status.is_model_converted
    assert "route" not in status.watched_causes
    assert "`route` alerts are off until it is retrained" in status.detail
