"""The exception type for invalid input, and safe reporting of all other exceptions."""

import traceback
from pathlib import Path

_REPORTED_FRAME_COUNT = 4


class UserError(Exception):
    """An error that the user can correct, shown without a traceback.

    The message is one line. It names the invalid value and the next step, and contains no secret.
    """


def format_unexpected_error(error: BaseException) -> str:
    """Return the type of `error` and the locations of its innermost stack frames.

    The exception's message is omitted, because it may contain a camera URL with credentials.
    """
    stack_frames = traceback.extract_tb(error.__traceback__)[-_REPORTED_FRAME_COUNT:]
    locations = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in stack_frames)
    return f"{type(error).__name__} at {locations}. This is a bug: please report it."
