"""Files written by each release open in the current code with their values intact."""

import sqlite3
from contextlib import closing

import msgspec
import pytest

from monitor.library import load_model, save_model
from tests.released import internals, snapshots
from tests.released.daemon_process import run_daemon

MODEL_DIGEST_BYTES = 32


def assert_contains(actual, expected, path="value", tolerance=0.0):
    """Compare recursively. `actual` may have additional keys, and floats may differ by `tolerance`."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), path
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_contains(actual[key], value, f"{path}.{key}", tolerance)
    elif isinstance(expected, list):
        assert isinstance(actual, list), path
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]", tolerance)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=0, abs=tolerance), path
    else:
        assert actual == expected, path


def decode_model_body(path):
    content = path.read_bytes().partition(b"\n")[2]
    return msgspec.msgpack.decode(content[MODEL_DIGEST_BYTES:])


@pytest.fixture(scope="module")
def release_directory(release, tmp_path_factory):
    return release.extract_files(tmp_path_factory.mktemp("release"))


def test_model_id_is_unchanged(release, release_directory):
    model_ids = {path.stem: load_model(path).id for path in release_directory.glob("models/*")}
    assert model_ids == release.load_expected("model_ids")


def test_model_round_trip_preserves_every_field(release, release_directory, tmp_path):
    for name in release.load_expected("model_ids"):
        stored_path = release_directory / "models" / f"{name}.model"
        save_model(load_model(stored_path), tmp_path / name)
        assert_contains(decode_model_body(tmp_path / name), decode_model_body(stored_path), name)


def test_model_output_is_unchanged(release, release_directory):
    for name, expected in release.load_expected("model_outputs").items():
        # Optical flow differs in the last bits between CPUs.
        assert_contains(snapshots.get_model_output(release_directory, name), expected, name, tolerance=0.05)


def test_database_record_round_trip_preserves_every_field(release, release_directory):
    for (database_name, table, column), record_type in internals.RECORD_TYPES.items():
        if (release.version, table) == ("0.1.0", "examples"):
            continue
        with closing(sqlite3.connect(release_directory / "state" / database_name)) as database:
            rows = database.execute(f"SELECT {column} FROM {table}").fetchall()
        assert rows, table
        for (data,) in rows:
            assert_contains(internals.reencode_record(data, record_type), msgspec.msgpack.decode(data), table)


def test_database_upgrade_gives_schema_of_new_database(release, tmp_path):
    """Fails if a table or column is renamed, added or moved without a migration."""
    state_directory = release.extract_files(tmp_path / "release") / "state"
    assert internals.list_database_columns(state_directory) == internals.list_database_columns(tmp_path)


def test_training_sample_is_unchanged(release, tmp_path):
    state_directory = release.extract_files(tmp_path) / "state"
    for camera, expected in release.load_expected("training_samples").items():
        assert_contains(internals.get_training_sample(state_directory, camera), expected, camera)


def test_daemon_serves_stored_state_and_delivers_outbox(release, tmp_path):
    expected = release.load_expected("state")
    release.extract_files(tmp_path)
    with run_daemon(tmp_path, snapshots.get_stored_cameras(tmp_path)) as daemon:
        actual = snapshots.get_stored_state(daemon, event_count=len(expected["outbox"]))
    assert_contains(actual, expected, "state", tolerance=0.002)  # similarities are rounded to 0.001
