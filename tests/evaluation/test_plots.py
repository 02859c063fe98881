"""`evaluate --plots`, with and without the optional dependency matplotlib."""

import subprocess
import sys

import pytest

from testing.cli import assert_refused, parse_json_lines, run_cli

# None in `sys.modules` makes the import fail as if the package were not installed.
MAIN_WITHOUT_MATPLOTLIB = "import sys; sys.modules['matplotlib'] = None; from monitor.cli.main import main; main()"


def run_cli_without_matplotlib(*arguments):
    command = [sys.executable, "-c", MAIN_WITHOUT_MATPLOTLIB, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


@pytest.fixture
def tracks_path(tmp_path):
    """A file in CAVIAR's format with two sequences. Each has twelve walking tracks and one running track."""
    lines = ["sequence,frame,track,xc,yc,w,h,context"]
    for sequence in ("first", "second"):
        for track_id in range(13):
            context = "walking" if track_id else "running"
            speed_px = 1 + track_id / 50 if track_id else 3
            for step in range(100):
                lines.append(
                    f"{sequence},{100 * track_id + step},{track_id},{30 + speed_px * step},150,16,40,{context}"
                )
    path = tmp_path / "tracks.csv"
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("command", ["actions", "fisher", "events", "boxes"])
def test_plots_option_without_matplotlib_names_extra_before_reading_input(command, tmp_path):
    missing_path = tmp_path / "missing"
    truth_options = ("--truth", missing_path) if command == "events" else ()
    result = run_cli_without_matplotlib("evaluate", command, missing_path, *truth_options, "--plots", tmp_path / "out")
    assert_refused(result, "--plots", "matplotlib", "slda-monitor[plots]")
    assert result.stdout == ""
    assert not (tmp_path / "out").exists()


def test_evaluate_runs_without_matplotlib(tracks_path):
    result = run_cli_without_matplotlib("evaluate", "boxes", tracks_path)
    assert result.returncode == 0, result.stderr
    assert parse_json_lines(result)[0] == {"method": "score", "auc": 1.0, "tracks": 26}


def test_plots_option_writes_png_to_new_directory(tracks_path, tmp_path):
    result = run_cli("evaluate", "boxes", tracks_path, "--plots", tmp_path / "new/plots")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "new/plots/roc.png").read_bytes().startswith(b"\x89PNG")
