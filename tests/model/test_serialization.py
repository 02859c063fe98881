"""Saving and loading model files."""

import os
from dataclasses import replace as replace_dataclass
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import fields, replace

from monitor.batch.scan import scan_recording
from monitor.common.errors import UserError
from monitor.model.labels import BehaviourLabel
from monitor.model.serialization import ModelReadError, ModelVersionError, load_model, save_model
from testing.people import make_rider
from testing.scenes import make_single_errand
from testing.walks import make_walk, score_online

RELEASE_0_1_PATH = Path(__file__).parent / "fixtures" / "release-0.1.bin"
RELEASE_0_2_PATH = Path(__file__).parent / "fixtures" / "release-0.2-labels-and-motifs.bin"


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "gate.model"
    save_model(model, path)
    return path


def test_load_model_preserves_scores_and_id(model, model_path):
    rows = make_walk((3, 1), (2, 2.5))
    np.testing.assert_array_equal(score_online(load_model(model_path), rows)[0], score_online(model, rows)[0])
    assert load_model(model_path).id == model.id


@given(st.floats(0, 0.999), st.booleans())
def test_load_model_rejects_truncated_or_altered_file(model_path, offset_fraction, is_truncated):
    data = bytearray(model_path.read_bytes())
    byte_offset = int(offset_fraction * len(data))
    data[byte_offset] ^= 0x55
    corrupt_path = model_path.with_name("corrupt.model")
    corrupt_path.write_bytes(data[:byte_offset] if is_truncated else data)
    with pytest.raises(UserError, match=r"corrupt\.model: "):
        load_model(corrupt_path)


def test_load_model_reports_missing_file_as_read_error(tmp_path):
    with pytest.raises(ModelReadError, match="cannot read the model"):
        load_model(tmp_path / "missing.model")


def test_load_model_reads_release_0_1():
    model = load_model(RELEASE_0_1_PATH)
    assert [len(score_online(model, make_walk((4, speed)))[1]) for speed in (1, 2.5)] == [0, 1]
    assert model.id == "841a47b61bf0c8a9"  # Stored alerts refer to this id.


def test_load_model_reads_labels_and_motifs_of_release_0_2():
    model = load_model(RELEASE_0_2_PATH)
    episodes = scan_recording(make_single_errand(is_regular=False), model, 1).episodes
    assert [episode.explanation.cause for episode in episodes] == ["order"]
    rider_recording = replace_dataclass(make_single_errand(is_regular=True), rows=make_rider(), view=None)
    assert scan_recording(rider_recording, replace(model, labels=()), 1).episodes
    assert not scan_recording(rider_recording, model, 1).episodes


@pytest.mark.parametrize("released_path", [RELEASE_0_1_PATH, RELEASE_0_2_PATH])
def test_save_model_reproduces_released_bytes(released_path, tmp_path):
    save_model(load_model(released_path), tmp_path / "copy.model")
    assert (tmp_path / "copy.model").read_bytes() == released_path.read_bytes()


def test_save_model_keeps_labels_added_to_release_0_1_model(tmp_path):
    labels = (BehaviourLabel("cyclist", "never", ()),)
    save_model(replace(load_model(RELEASE_0_1_PATH), labels=labels), tmp_path / "labelled.model")
    assert load_model(tmp_path / "labelled.model").labels == labels


def test_behaviour_label_keeps_keys_that_model_ids_hash():
    assert [field.encode_name for field in fields(BehaviourLabel)] == ["label", "policy", "examples"]


def test_load_model_rejects_newer_format(model_path, tmp_path):
    newer_path = tmp_path / "future.model"
    newer_path.write_bytes(model_path.read_bytes().replace(b"model 2 ", b"model 9 ", 1))
    with pytest.raises(ModelVersionError, match="from a newer"):
        load_model(newer_path)


def test_load_model_names_older_format_without_migration(model_path, tmp_path):
    older_path = tmp_path / "older.model"
    older_path.write_bytes(model_path.read_bytes().replace(b"model 2 ", b"model 0 ", 1))
    with pytest.raises(ModelVersionError, match="older format 0"):
        load_model(older_path)


def test_load_model_rejects_format_1_file_with_other_content(model_path, tmp_path):
    mislabelled_path = tmp_path / "mislabelled.model"
    mislabelled_path.write_bytes(model_path.read_bytes().replace(b"model 2 ", b"model 1 ", 1))
    with pytest.raises(UserError, match="damaged"):
        load_model(mislabelled_path)


def test_converted_model_gets_new_id_and_stays_converted_when_modified(model, tmp_path):
    converted_model = load_model(RELEASE_0_2_PATH)
    save_model(replace(converted_model, labels=()), tmp_path / "modified.model")
    modified_model = load_model(tmp_path / "modified.model")
    assert modified_model.id != converted_model.id
    assert (modified_model.is_converted, model.is_converted) == (True, False)
    assert [scene.routes for scene in modified_model.scenes] == [None] * len(converted_model.scenes)


def test_save_model_keeps_old_file_when_interrupted(model, tmp_path, monkeypatch):
    path = tmp_path / "gate.model"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        save_model(model, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
