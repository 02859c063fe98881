"""The `slda-monitor` command."""

import gc
import signal
import sys
from typing import Annotated

import typer

from detectors.errors import DetectorError
from monitor.cli.check import check_config, send_test_alerts
from monitor.cli.classify import classify_videos
from monitor.cli.dashboard import print_dashboard_link
from monitor.cli.demo import run_demo
from monitor.cli.evaluate import evaluate_app
from monitor.cli.keys import create_keys
from monitor.cli.motifs import find_motifs
from monitor.cli.name import edit_labels
from monitor.cli.output import print_error
from monitor.cli.reader import run_reader
from monitor.cli.restore import restore_model
from monitor.cli.run import run_daemon
from monitor.cli.scan import scan_videos
from monitor.cli.scorer import run_scorer
from monitor.cli.train import train_from_videos
from monitor.common.errors import UserError
from monitor.common.threads import limit_native_threads

# It exceeds the number of objects alive during one scoring batch. With a lower threshold those objects are promoted
# to older generations, whose collections delay alerts.
GC_ALLOCATION_THRESHOLD = 10_000

# The name, function and summary of each command, in the order of `--help`.
_COMMANDS = (
    ("demo", run_demo, "Monitor a synthetic scene. Needs no camera or weights."),
    ("train", train_from_videos, "Learn regular behaviour from recordings."),
    ("scan", scan_videos, "Find irregular behaviour in recordings."),
    ("classify", classify_videos, "Classify the action in each video."),
    ("name", edit_labels, "Add, change or list the named behaviours of a model."),
    ("motifs", find_motifs, "Learn the action sequences that recur in a scene."),
    ("run", run_daemon, "Monitor cameras and send alerts."),
    ("reader", run_reader, "Analyse cameras for a scorer on another machine."),
    ("scorer", run_scorer, "Score cameras whose readers are on other machines."),
    ("keys", create_keys, "Create the key of a reader or a scorer."),
    ("check", check_config, "Validate a config, and test its cameras and receivers."),
    ("test-alert", send_test_alerts, "Send a test alert to each receiver."),
    ("restore", restore_model, "Restore the previous model of a camera."),
    ("dashboard", print_dashboard_link, "Print the sign-in link of the dashboard."),
)

app = typer.Typer(
    help="Learns how people usually move in front of a camera, and alerts when someone does not.\n\n"
    "Example: slda-monitor demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They print local variables, which may contain passwords.
)
for command_name, command_function, summary in _COMMANDS:
    app.command(command_name, short_help=summary)(command_function)
app.add_typer(evaluate_app, name="evaluate", short_help="Measure accuracy on labelled or synthetic video.")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"slda-monitor {version('slda-monitor')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can correct prints one line and exits with status 1."""
    limit_native_threads()
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    # SystemExit unwinds the stack, which stops worker processes and deletes temporary files.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        app(prog_name="slda-monitor")
    except (UserError, DetectorError) as error:
        print_error(str(error))
        sys.exit(1)
