"""Reset, restore and undo, through `CameraCommands` and the `restore` command."""

import errno
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from monitor.common.clock import DAY_S, HOUR_S
from monitor.common.errors import UserError
from monitor.learning import snapshots
from monitor.learning.fit_process import fit_camera_model
from monitor.learning.learner import Learner
from monitor.learning.model_paths import get_model_path, get_previous_model_path
from monitor.learning.rollback import LearningRollback
from monitor.learning.snapshots import MAX_SNAPSHOTS_PER_CAMERA, SnapshotStore, prune_snapshots
from monitor.model.labels import BehaviourLabel
from monitor.model.serialization import load_model, save_model
from monitor.storage.track_index import prune_track_indexes
from monitor.storage.training_store import LearningState
from monitor.transport.messages import FrameResult
from testing.cli import assert_refused, run_cli
from testing.operator_simulation import OperatorSimulation
from testing.simulation import CAMERA_NAME, MONDAY_UNIX_TIME_S
from testing.walks import VIEW, make_walk

LABELS = (BehaviourLabel("cyclist", "never", ()),)
MOTIF_MODEL_PATH = Path(__file__).parents[1] / "model" / "fixtures" / "release-0.2-labels-and-motifs.bin"


class StoredState(NamedTuple):
    """Everything that a camera has learned. `files` has its models and its track index."""

    track_bytes: list
    hourly_counts: list
    totals: tuple
    files: dict


def read_stored_state(camera):
    paths = [*camera.state_directory.glob("tracks/*/*"), *camera.state_directory.glob("models/*")]
    training_store = camera.training_store
    return StoredState(
        track_bytes=[measurements.rows.tobytes() for measurements in training_store.load_measurement_sets()],
        hourly_counts=training_store.load_hourly_counts(),
        totals=training_store.get_totals(),
        files={path: path.read_bytes() for path in paths},
    )


def simulate_walkers(camera, person_count):
    for _ in range(person_count):
        camera.simulate_track(make_walk((6, 1), fps=4))


def count_snapshots(camera):
    return len(SnapshotStore(camera.state_directory, CAMERA_NAME).list_snapshots())


@pytest.fixture(scope="module")
def trained_state(tmp_path_factory):
    """Return a state directory with two fitted models and a track index."""
    camera = OperatorSimulation(tmp_path_factory.mktemp("trained"), view=VIEW)
    simulate_walkers(camera, 12)
    camera.advance_time(3 * DAY_S, step_s=DAY_S / 2)
    simulate_walkers(camera, 3)
    camera.advance_time(DAY_S, step_s=DAY_S / 2)
    camera.close()
    return camera.state_directory


@pytest.fixture
def camera(trained_state, tmp_path):
    shutil.copytree(trained_state, tmp_path, dirs_exist_ok=True)
    return OperatorSimulation(tmp_path, start_unix_time_s=MONDAY_UNIX_TIME_S + 4 * DAY_S + HOUR_S, view=VIEW)


@pytest.mark.parametrize("reset_count", [1, MAX_SNAPSHOTS_PER_CAMERA + 2])
def test_restore_after_reset_recovers_whole_state(camera, reset_count):
    expected_state = read_stored_state(camera)
    expected_model_id = camera.get_status().model_id
    assert len(expected_state.files) >= 3
    for _ in range(reset_count):
        camera.commands.reset_learning(CAMERA_NAME)
        assert read_stored_state(camera) == ([], [], (0, 0), {})
        simulate_walkers(camera, 1)
    assert count_snapshots(camera) == min(reset_count, MAX_SNAPSHOTS_PER_CAMERA)
    camera.commands.restore_model(CAMERA_NAME)
    assert read_stored_state(camera) == expected_state
    camera.advance_time(12 * HOUR_S)
    assert camera.get_status().model_id == expected_model_id


def test_undo_after_restore_recovers_whole_state(camera):
    expected_state = read_stored_state(camera)
    camera.commands.restore_model(CAMERA_NAME)
    assert camera.training_store.get_totals().person_count < expected_state.totals.person_count
    camera.commands.undo_operation(CAMERA_NAME)
    assert read_stored_state(camera) == expected_state


def test_reset_and_restore_keep_labels_and_motifs(camera):
    def assert_labels_and_motifs_are_kept():
        assert camera.pipeline.model.labels == LABELS
        assert camera.pipeline.model.motifs.step_s == motifs.step_s

    motifs = load_model(MOTIF_MODEL_PATH).motifs
    model_path = get_model_path(camera.state_directory, CAMERA_NAME)
    save_model(replace(load_model(model_path), labels=LABELS, motifs=motifs), model_path)
    camera.commands.restore_model(CAMERA_NAME)
    assert_labels_and_motifs_are_kept()
    camera.commands.reset_learning(CAMERA_NAME)
    camera.commands.reset_learning(CAMERA_NAME)
    simulate_walkers(camera, 12)
    camera.advance_time(3 * DAY_S, step_s=DAY_S / 2)
    assert_labels_and_motifs_are_kept()


def test_restore_switches_model_while_track_is_active(camera):
    frame = FrameResult(1, 0, 0, row_bytes=make_walk((1, 1))[:1].tobytes())
    pipeline = camera.pipeline
    original_model_id = camera.get_status().model_id
    camera.send_frame(frame)
    fit_camera_model(camera.training_store, camera.state_directory, CAMERA_NAME, camera.unix_time_s)
    save_model(replace(pipeline.model, person_count=999), get_model_path(camera.state_directory, CAMERA_NAME))
    pipeline.learner.handle_fit_success()
    camera.send_frame(frame)
    assert pipeline.scoring_model.id == original_model_id != pipeline.model.id

    pipeline.end_all_tracks()
    camera.send_frame(frame)
    assert camera.get_status().model_id != original_model_id
    camera.commands.restore_model(CAMERA_NAME)
    camera.send_frame(frame)
    assert camera.get_status().model_id == original_model_id


def test_reset_on_full_disk_changes_nothing(camera, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected_state = read_stored_state(camera)
    monkeypatch.setattr(snapshots, "_link_file", raise_disk_full)
    with pytest.raises(UserError, match="No space left"):
        camera.commands.reset_learning(CAMERA_NAME)
    assert read_stored_state(camera) == expected_state
    assert not list(camera.state_directory.glob("undo/*/*"))


def test_snapshot_expires_and_its_track_index_follows_retention(camera):
    state_directory = camera.state_directory
    camera.commands.reset_learning(CAMERA_NAME)
    assert list(state_directory.glob("undo/*/*/tracks/*"))
    prune_track_indexes(state_directory, camera.unix_time_s + DAY_S)
    assert not list(state_directory.glob("undo/*/*/tracks/*"))
    prune_snapshots(state_directory, camera.unix_time_s + 6.9 * DAY_S)
    assert count_snapshots(camera) == 1
    prune_snapshots(state_directory, camera.unix_time_s + 7.1 * DAY_S)
    assert not list(state_directory.glob("undo/*/*"))


def test_detector_change_is_deferred_and_can_be_undone(camera):
    expected_state = read_stored_state(camera)
    learner = Learner(camera.training_store, camera.state_directory, CAMERA_NAME, "yolox")
    assert learner.model is None
    assert read_stored_state(camera) == expected_state
    learner.reset_incompatible_state(camera.unix_time_s)
    rollback = LearningRollback(camera.training_store, camera.state_directory, CAMERA_NAME)
    with pytest.raises(UserError, match="motion detector"):
        rollback.undo_operation(camera.unix_time_s)
    camera = OperatorSimulation(camera.state_directory, start_unix_time_s=camera.unix_time_s, view=VIEW)
    camera.commands.undo_operation(CAMERA_NAME, 1)
    assert read_stored_state(camera) == expected_state


def test_restore_command_works_without_config(tmp_path, training_store, small_model):
    current_model = replace(small_model, person_count=999)
    model_path = get_model_path(tmp_path, CAMERA_NAME)
    model_path.parent.mkdir()
    save_model(current_model, model_path)
    save_model(small_model, get_previous_model_path(tmp_path, CAMERA_NAME))
    training_store.save_state(
        LearningState("motion", codewords=small_model.codewords, fitted_utc=time.time(), fitted_person_count=999)
    )

    assert_refused(run_cli("restore", "gaet", "--state-dir", tmp_path), "has the cameras: gate")
    assert run_cli("restore", CAMERA_NAME, "--state-dir", tmp_path).returncode == 0
    assert load_model(model_path).id == small_model.id
    assert run_cli("restore", CAMERA_NAME, "--state-dir", tmp_path, "--undo").returncode == 0
    assert load_model(model_path).id == current_model.id
