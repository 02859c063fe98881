"""Console output.

Results go to standard output, as a table on a terminal and as JSON lines otherwise. Progress, notes and errors go to
standard error.
"""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROL_CHARACTER_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


def escape_control_characters(text: str) -> str:
    """Return `text` as one line that contains no terminal control sequence and no surrogate."""
    return text.translate(_CONTROL_CHARACTER_ESCAPES).encode(errors="replace").decode()


def print_error(message: str) -> None:
    """Print `message` on standard error, as one line."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


class ConsoleProgress:
    """A `ProgressReporter` that updates a progress bar and prints messages.

    Attributes:
        error_messages: The problems reported so far. Each means that some input was skipped.
    """

    def __init__(self, progress_bar: Progress, description: str) -> None:
        self.error_messages: list[str] = []
        self._progress_bar = progress_bar
        self._task_id = progress_bar.add_task(description, total=1)

    def report_progress(self, fraction: float) -> None:
        """Set the completed fraction, from 0 to 1."""
        self._progress_bar.update(self._task_id, completed=fraction)

    def report_note(self, message: str) -> None:
        """Print `message`, which does not affect the exit status."""
        print_error(message)

    def report_problem(self, message: str) -> None:
        """Print `message`, and record it in `error_messages`."""
        self.error_messages.append(message)
        print_error(message)


@contextmanager
def show_progress(description: str) -> Iterator[ConsoleProgress]:
    """Show a progress bar on a terminal. After the block, exit with status 1 if a problem was reported."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    progress_bar = Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    with progress_bar:
        progress = ConsoleProgress(progress_bar, description)
        yield progress
    if progress.error_messages:
        raise typer.Exit(1)


class ResultPrinter:
    """A context manager that prints each row as a JSON line at once, or on a terminal, all rows as a table on exit.

    Args:
        columns: The keys that the table shows. JSON lines have all keys.
        empty_message: Printed on a terminal if the block succeeds without adding a row.
    """

    def __init__(self, columns: Sequence[str], empty_message: str = "") -> None:
        self._columns = columns
        self._empty_message = empty_message
        self._rows: list[Mapping[str, object]] = []

    def add_row(self, row: Mapping[str, object]) -> None:
        """Print `row`, or keep it for the table."""
        if sys.stdout.isatty():
            self._rows.append(row)
        else:
            print(json.dumps(row), flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if self._rows:
            self._print_table()
        elif self._empty_message and exception_type is None and sys.stdout.isatty():
            print_error(self._empty_message)

    def _print_table(self) -> None:
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=None, header_style="bold")
        for column in self._columns:
            table.add_column(Text(escape_control_characters(column)), overflow="fold")
        for row in self._rows:
            table.add_row(*(Text(_format_cell(row.get(column))) for column in self._columns))
        Console().print(table)


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    return escape_control_characters(f"{value:g}" if isinstance(value, float) else str(value))
