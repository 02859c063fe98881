"""Passes a `restore` command to the daemon that has locked the state directory, through files in `requests/`."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from monitor.common.errors import UserError
from monitor.common.files import write_atomically

REQUEST_TIMEOUT_S = 30.0
POLL_INTERVAL_S = 0.05


class RestoreRequest(msgspec.Struct, frozen=True):
    """A request to restore a camera's earlier model or, if `is_undo` is set, to undo the last change."""

    camera_name: str = msgspec.field(name="camera")
    is_undo: bool = msgspec.field(name="undo")


class RestoreResponse(msgspec.Struct, frozen=True):
    """The outcome of a `RestoreRequest`, with a message for the user."""

    succeeded: bool
    message: str


def send_restore_request(state_directory: Path, request: RestoreRequest) -> str:
    """Wait for the daemon to execute `request`, and return its message.

    Raises:
        UserError: The daemon refused the request, or did not respond within `REQUEST_TIMEOUT_S`.
    """
    request_path = state_directory / "requests" / f"{secrets.token_hex(8)}.request"
    response_path = request_path.with_suffix(".response")
    request_path.parent.mkdir(exist_ok=True)
    deadline_s = time.monotonic() + REQUEST_TIMEOUT_S
    try:
        write_atomically(request_path, msgspec.json.encode(request), sync=False)
        while not response_path.exists():
            if time.monotonic() > deadline_s:
                outcome = "Nothing was changed." if request_path.exists() else "Check its log for the outcome."
                raise UserError(
                    f"The daemon in {state_directory} did not respond within {REQUEST_TIMEOUT_S:g} s. {outcome}"
                )
            time.sleep(POLL_INTERVAL_S)
        response = msgspec.json.decode(response_path.read_bytes(), type=RestoreResponse)
    finally:
        request_path.unlink(missing_ok=True)
        response_path.unlink(missing_ok=True)
    if not response.succeeded:
        raise UserError(response.message)
    return response.message


def process_restore_requests(state_directory: Path, handler: Callable[[RestoreRequest], str]) -> None:
    """Execute each pending request at most once, and delete the files that a killed command left behind.

    Args:
        state_directory: The daemon's state directory.
        handler: Returns the success message, or raises `UserError`.
    """
    for path in state_directory.glob("requests/*"):
        if abs(time.time() - path.stat().st_mtime) > REQUEST_TIMEOUT_S:
            path.unlink()
        elif path.suffix == ".request":
            encoded_request = path.read_bytes()
            path.unlink()
            try:
                message = handler(msgspec.json.decode(encoded_request, type=RestoreRequest))
                response = RestoreResponse(succeeded=True, message=message)
            except (UserError, msgspec.DecodeError) as error:
                response = RestoreResponse(succeeded=False, message=str(error))
            write_atomically(path.with_suffix(".response"), msgspec.json.encode(response), sync=False)
