"""`slda-monitor evaluate`: one command for each experiment."""

import typer

from monitor.cli.evaluate.actions import evaluate_actions, evaluate_fisher_features
from monitor.cli.evaluate.events import evaluate_caviar_tracks, evaluate_events, evaluate_synthetic_events
from monitor.cli.evaluate.labelling import evaluate_labelling
from monitor.cli.evaluate.order import evaluate_order
from monitor.cli.evaluate.tracking import evaluate_falls, evaluate_tracking
from monitor.cli.evaluate.tracks import (
    evaluate_false_alerts,
    evaluate_frame_auc,
    evaluate_injected_tracks,
    evaluate_learning,
    evaluate_routes,
)

# The name, function and summary of each command, in the order of `--help`.
_COMMANDS = (
    ("actions", evaluate_actions, "Measure the accuracy of action classification."),
    ("fisher", evaluate_fisher_features, "Compare feature vectors for action classification."),
    ("names", evaluate_labelling, "Measure how well a named behaviour is recognised."),
    ("events", evaluate_events, "Measure the detection of annotated events."),
    ("false-alerts", evaluate_false_alerts, "Count the alerts in regular tracks."),
    ("learning", evaluate_learning, "Replay regular tracks through a camera that learns."),
    ("injected", evaluate_injected_tracks, "Measure the detection of modified tracks."),
    ("routes", evaluate_routes, "Measure the detection of routes that training omitted."),
    ("frames", evaluate_frame_auc, "Measure the frame AUC of tracks, over several cameras."),
    ("boxes", evaluate_caviar_tracks, "Rank the ground-truth tracks of CAVIAR."),
    ("drawn", evaluate_synthetic_events, "Measure the detection of synthetic events."),
    ("order", evaluate_order, "Measure the detection of actions in an unusual order."),
    ("tracking", evaluate_tracking, "Measure MOTA and IDF1."),
    ("falls", evaluate_falls, "Measure the tracking and detection of falls."),
)

evaluate_app = typer.Typer(
    help="Measure accuracy against ground truth.\n\nExample: slda-monitor evaluate drawn --minutes 9",
    no_args_is_help=True,
    rich_markup_mode=None,
)
for command_name, command_function, summary in _COMMANDS:
    evaluate_app.command(command_name, short_help=summary)(command_function)
