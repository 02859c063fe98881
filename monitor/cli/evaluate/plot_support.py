"""The check for the optional dependency of `--plots`."""

from importlib.util import find_spec
from pathlib import Path

from monitor.common.errors import UserError


def validate_plot_support(plots_directory: Path | None) -> None:
    """Raise `UserError` if plots are requested and matplotlib is not installed.

    Commands call this first, so that a long experiment does not fail in its last step.
    """
    if plots_directory is not None and find_spec("matplotlib") is None:
        raise UserError(
            "--plots needs matplotlib, which is not installed. "
            "Install the `plots` extra: pip install 'slda-monitor[plots]'"
        )
