"""Every public name of 0.2.0 still exists. Additions pass, and removals fail."""

import re

import pytest

from monitor.library import UserError
from tests.released import snapshots
from tests.released.daemon_process import run_daemon


def assert_none_removed(actual_names, expected_names):
    removed_names = sorted(set(expected_names) - set(actual_names))
    assert removed_names == []


@pytest.fixture(scope="module")
def release_directory(latest_release, tmp_path_factory):
    return latest_release.extract_files(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def daemon(release_directory, tmp_path_factory):
    """A daemon with a new state directory, after its first alert."""
    camera = {"url": release_directory / "runner.mp4", "model": release_directory / "models" / "names-motifs.model"}
    with run_daemon(tmp_path_factory.mktemp("daemon"), {"gate": camera}) as process:
        snapshots.wait_for_alert(process)
        yield process


def test_metrics_keep_names_types_and_labels(daemon, released_names):
    assert_none_removed(snapshots.list_metric_names(daemon), released_names["metric"])


def test_api_keeps_routes_parameters_and_keys(daemon, released_names):
    assert_none_removed(snapshots.list_api_names(daemon), released_names["api"])


def test_alert_keeps_keys_in_stdout_webhook_and_export(daemon, released_names):
    assert_none_removed(snapshots.list_alert_names(daemon), released_names["alert"])


def test_cli_keeps_commands_options_and_choices(released_names):
    assert_none_removed(snapshots.list_cli_names(), released_names["cli"])


def test_cli_keeps_routine_choices():
    """The command validates `--routine` itself, so only its error message lists the choices."""
    with pytest.raises(UserError) as error:
        snapshots.run_cli("evaluate", "order", "--routine", "unknown")
    assert_none_removed(re.findall(r"\w+", str(error.value)), ["errands", "stops", "gaits", "turns", "choices"])


def test_cli_output_keeps_keys_and_frames_header(release_directory, released_names):
    assert_none_removed(snapshots.list_output_names(release_directory), released_names["output"])


def test_library_keeps_exports_parameters_and_attributes(released_names):
    assert_none_removed(snapshots.list_library_names(), released_names["library"])
