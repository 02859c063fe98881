"""`slda-monitor restore`."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_STATE_DIRECTORY
from monitor.cli.output import print_error
from monitor.common.errors import UserError


def restore_model(
    camera_name: Annotated[str, typer.Argument(metavar="CAMERA", help="The camera's name on the dashboard.")],
    config_path: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="The daemon's config, if it has one.")
    ] = None,
    state_directory: Annotated[
        Path | None, typer.Option("--state-dir", metavar="DIR", help="The state directory. [default: ./state]")
    ] = None,
    is_undo: Annotated[bool, typer.Option("--undo", help="Undo the last restore, undo or reset of learning.")] = False,
) -> None:
    """Restore the previous model of a camera.

    It undoes a recent reset of learning, or else the last fit. A running daemon switches models immediately.

    Example: slda-monitor restore gate --config /etc/slda-monitor/config.yaml
    """
    import sqlite3

    from monitor.config.loader import load_daemon_config

    if config_path and state_directory:
        raise UserError("--config and --state-dir cannot be combined. The config file names the state directory.")
    if config_path:
        config = load_daemon_config(config_path)
        if camera_name not in config.cameras:
            raise UserError(f"{config_path} has no camera called {camera_name}. It has: {', '.join(config.cameras)}.")
        state_directory = config.state_dir
    state_directory = state_directory or DEFAULT_STATE_DIRECTORY
    try:
        print_error(_restore_camera(state_directory, camera_name, is_undo))
    except (OSError, sqlite3.Error) as error:
        raise UserError(
            f"{state_directory}: cannot be changed ({error}). Run this as root, or as the daemon's user."
        ) from None


def _restore_camera(state_directory: Path, camera_name: str, is_undo: bool) -> str:
    """Change the state directly if no daemon holds its lock, and otherwise through that daemon."""
    from monitor.common.files import LockHeldError, lock_exclusively
    from monitor.learning.restore_requests import RestoreRequest, send_restore_request
    from monitor.storage.training_database import DATABASE_FILENAME

    try:
        (state_directory / DATABASE_FILENAME).stat()
    except FileNotFoundError, NotADirectoryError:
        raise UserError(
            f"{camera_name} has no earlier model: {state_directory} has no {DATABASE_FILENAME}. "
            "Give the daemon's --state-dir or --config."
        ) from None
    with _switch_to_owner(state_directory), ExitStack() as exit_stack:
        try:
            exit_stack.enter_context(lock_exclusively(state_directory / "lock"))
        except LockHeldError:
            return send_restore_request(state_directory, RestoreRequest(camera_name, is_undo))
        return _restore_without_daemon(state_directory, camera_name, is_undo)


def _restore_without_daemon(state_directory: Path, camera_name: str, is_undo: bool) -> str:
    """Restore or undo, and return a message for the user. The caller holds the state directory's lock."""
    from monitor.learning.rollback import LearningRollback
    from monitor.storage.training_database import list_cameras, open_training_database
    from monitor.storage.training_store import TrainingStore

    with closing(open_training_database(state_directory)) as database:
        rollback = LearningRollback(TrainingStore(database, camera_name), state_directory, camera_name)
        camera_names = list_cameras(database)
        if camera_names and camera_name not in camera_names and not rollback.can_restore(time.time()):
            raise UserError(
                f"{camera_name} has no earlier model. {state_directory} has the cameras: {', '.join(camera_names)}."
            )
        return rollback.undo_operation(time.time()) if is_undo else rollback.restore_model(time.time())


@contextmanager
def _switch_to_owner(state_directory: Path) -> Iterator[None]:
    """Under root, use the user and group of `state_directory`, so that the daemon can modify the files created here."""
    if os.geteuid() != 0:
        yield
        return
    directory_status = state_directory.stat()
    original_gid = os.getegid()
    os.setegid(directory_status.st_gid)
    os.seteuid(directory_status.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(original_gid)
