"""`slda-monitor evaluate order`."""

from typing import Annotated

import typer

from monitor.cli.output import ResultPrinter, show_progress
from monitor.common.errors import UserError

_COLUMNS = ("routine", "bag", "slda", "transitions", "plsm", "precedence", "scan", "caught", "false_alerts")


def evaluate_order(
    seed: Annotated[
        int, typer.Option("--seed", min=0, help="The random seed of the layout, the usual order and the people.")
    ] = 100,
    routine_names: Annotated[
        list[str] | None, typer.Option("--routine", metavar="NAME", help="Evaluate only this routine. Repeatable.")
    ] = None,
    training_instance_count: Annotated[
        int, typer.Option("--train", min=15, max=1000, help="The number of training instances of the routine.")
    ] = 30,
    test_instance_count: Annotated[
        int, typer.Option("--test", min=2, max=1000, help="The number of test instances. Half are in another order.")
    ] = 20,
) -> None:
    """Measure each method's AUC on synthetic videos of the same actions in usual and unusual orders. Needs no data.

    Example: slda-monitor evaluate order --routine errands
    """
    from monitor.evaluation.order import run_order_experiment
    from monitor.synthetic.routines import ROUTINES

    unknown_names = set(routine_names or ()) - set(ROUTINES)
    if unknown_names:
        raise UserError(f"--routine {min(unknown_names)}: no such routine. Choose from {', '.join(ROUTINES)}.")
    with ResultPrinter(_COLUMNS) as printer, show_progress("Evaluating") as progress:
        for routine_name in routine_names or ROUTINES:
            metrics = run_order_experiment(routine_name, seed, training_instance_count, test_instance_count, progress)
            rounded_metrics = {key: round(value, 3) for key, value in metrics.items()}
            printer.add_row({"routine": routine_name, **rounded_metrics})
