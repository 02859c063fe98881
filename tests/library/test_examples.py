"""Run the examples in docs/reference/library.md. The last example uses video, and the others use word sequences."""

from pathlib import Path

import pytest

import monitor.library
from monitor.library import Detector, UserError, load_model, scan
from testing.cli import assert_refused, run_cli
from testing.documentation import find_code_blocks, read_pages
from testing.videos import get_walkers_video

PAGE_FILENAME = "library.md"


def test_sequence_examples_run():
    sequence_examples = find_code_blocks("python", PAGE_FILENAME)[:-1]
    assert len(sequence_examples) == 5
    exec("\n".join(sequence_examples), {})


def test_every_public_name_is_documented():
    page = read_pages(PAGE_FILENAME)
    assert [name for name in monitor.library.__all__ if f"`{name}`" not in page] == []


@pytest.mark.slow
def test_custom_detector_example_runs_and_its_model_rejects_other_detectors(
    cached_file, runner_video, tmp_path, monkeypatch
):
    examples = find_code_blocks("python", PAGE_FILENAME)
    monkeypatch.chdir(tmp_path)
    Path("monday.mp4").symlink_to(get_walkers_video(cached_file))
    Path("tuesday.mp4").symlink_to(runner_video)
    namespace = {}
    exec(examples[0] + examples[-1], namespace)
    example_detector = next(value for value in namespace.values() if isinstance(value, Detector))
    for other_detector in (None, "motion", "own:patches-1", Detector("patches-2", example_detector.find)):
        with pytest.raises(UserError, match="own:patches-1"):
            scan("tuesday.mp4", load_model("gate.model"), other_detector)
    for command in ("scan", "classify"):
        assert_refused(run_cli(command, "tuesday.mp4", "--model", "gate.model"), "own:patches-1")
    assert_refused(run_cli("run", "tuesday.mp4", "--model", "gate.model", "--listen", "127.0.0.1:0"), "own:patches-1")
