"""`slda-monitor dashboard`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_STATE_DIRECTORY
from monitor.cli.output import escape_control_characters
from monitor.common.errors import UserError

SYSTEMD_CONFIG_DIRECTORY = Path("/etc/slda-monitor")
SYSTEMD_STATE_DIRECTORY = Path("/var/lib/slda-monitor")


def print_dashboard_link(
    config_path: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="The config of `run` or `scorer`.")
    ] = None,
    state_directory: Annotated[
        Path | None,
        typer.Option(
            "--state-dir", metavar="DIR", help="The state directory. [default: ./state, then /var/lib/slda-monitor]"
        ),
    ] = None,
) -> None:
    """Print the link that signs a browser in to the dashboard of a running monitor.

    Example: slda-monitor dashboard --config /etc/slda-monitor/config.yaml
    """
    from monitor.config.dashboard import LINK_FILENAME

    directories = _list_state_directories(config_path, state_directory)
    for directory in directories:
        path = directory / LINK_FILENAME
        try:
            link = path.read_text(encoding="utf-8", errors="replace").strip()
        except FileNotFoundError:
            continue
        except PermissionError:
            raise UserError(
                f"Cannot read {path} (permission denied). Run this as the monitor's user or root."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot read {path} ({error.strerror}). Check the state directory.") from None
        print(escape_control_characters(link))
        return
    searched_directories = " or ".join(map(str, directories))
    raise UserError(f"No running monitor uses {searched_directories}. Start it, or give its --config or --state-dir.")


def format_dashboard_command(state_directory: Path) -> str:
    """Return the shell command that prints the link of the daemon in `state_directory`, from any working directory."""
    program_path = Path(sys.argv[0]).absolute()
    if program_path.name != "slda-monitor":
        command = [sys.executable, "-m", "monitor"]
    elif shutil.which(program_path.name) == str(program_path):
        command = [program_path.name]
    else:
        command = [str(program_path)]
    return shlex.join([*command, "dashboard", "--state-dir", str(state_directory.absolute())])


def _list_state_directories(config_path: Path | None, state_directory: Path | None) -> list[Path]:
    """Return the directories to search, in order."""
    if config_path and state_directory:
        raise UserError("Give --config or --state-dir, not both.")
    if state_directory:
        return [state_directory]
    if not config_path:
        return [DEFAULT_STATE_DIRECTORY, SYSTEMD_STATE_DIRECTORY]

    from monitor.config.loader import load_daemon_config

    directory = load_daemon_config(config_path).state_dir
    # The units get their default from $STATE_DIRECTORY, which is not set in a shell.
    if directory == SYSTEMD_CONFIG_DIRECTORY / DEFAULT_STATE_DIRECTORY:
        return [directory, SYSTEMD_STATE_DIRECTORY]
    return [directory]
