"""CSV files that are exchanged with spreadsheets.

The reader accepts any common delimiter, title rows above the header, empty rows and repeated headers.
"""

import csv
import io
import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from monitor.common.errors import UserError

MAX_FILE_BYTES = 64 << 20

MAX_LINES = 1_000_000
"""A parsed row takes about 500 bytes of memory, however short it is."""

MAX_TITLE_ROWS = 50
"""The header must be among this many first rows."""

_DELIMITERS = ",;\t|"
_MIN_MISSPELLING_SIMILARITY = 0.75
_UNIT_OR_PUNCTUATION_PATTERN = re.compile(r"[\W_]+(s|sec|seconds)\W*$|[\W_]+")

type NumberedRow = tuple[int, dict[str, str]]
"""A line number, and the row's cells by column name."""


def escape_formula(value: str) -> str:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    if value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r")):
        return f"'{value}"
    return value


def read_text_file(path: Path) -> str:
    """Return the content of a UTF-8 file, with universal newlines and without a byte order mark.

    Raises:
        UserError: The file is unreadable, larger than `MAX_FILE_BYTES`, or not UTF-8.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)  # Not `stat`: devices and pipes report a size of 0.
        if len(content) > MAX_FILE_BYTES:
            raise UserError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB. Split the file.")
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except OSError as error:
        raise UserError(f"{path}: cannot read the file ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f'{path}: not UTF-8 text. Save it as "CSV UTF-8".') from None


def read_csv_table(
    path: Path, required_columns: Sequence[str], optional_columns: Sequence[str] = ()
) -> list[NumberedRow]:
    """Read the named columns of a CSV file. Other columns are ignored.

    Column names are matched without regard to case, punctuation or a unit of seconds.

    Returns:
        The data rows. Each has a stripped string for every named column, which is empty if the cell is missing.

    Raises:
        UserError: The file cannot be read or parsed, or its header is missing or ambiguous.
    """
    text = read_text_file(path)
    if text.count("\n") > MAX_LINES:
        raise UserError(f"{path}: longer than the limit of {MAX_LINES:,} lines. Split the file.")
    for delimiter in _DELIMITERS:
        rows = _parse_table(path, text, delimiter, required_columns, optional_columns)
        if rows is not None:
            return rows
    raise UserError(f"{path}: no header row. Start the file with this line: {','.join(required_columns)}")


def _parse_table(
    path: Path, text: str, delimiter: str, required_columns: Sequence[str], optional_columns: Sequence[str]
) -> list[NumberedRow] | None:
    """Return the data rows, or None if `delimiter` gives no header row."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    required_keys = set(map(_normalize_column_name, required_columns))
    try:
        for header in islice(reader, MAX_TITLE_ROWS):
            if required_keys <= set(map(_normalize_column_name, header)):
                break
        else:
            return None
        header_location = f"{path}, line {reader.line_num}"
        column_indices = _locate_columns(header_location, header, [*required_columns, *optional_columns])
        data_rows = [(reader.line_num, cells) for cells in reader if not _is_blank(cells) and cells != header]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: not CSV ({error}). Save the file again as CSV.") from None

    rows = []
    for line_number, cells in data_rows:
        if not _is_blank(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line_number}: more cells than the header has. "
                f'Quote any cell that contains "{delimiter}".'
            )
        rows.append((line_number, {name: _get_cell(cells, index) for name, index in column_indices.items()}))
    return rows


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _get_cell(cells: list[str], index: int | None) -> str:
    return cells[index].strip() if index is not None and index < len(cells) else ""


def _normalize_column_name(name: str) -> str:
    """Return a key that is equal for "Start (s)", "start_s" and "START"."""
    return _UNIT_OR_PUNCTUATION_PATTERN.sub("", name.strip().casefold())


def _locate_columns(header_location: str, header: list[str], column_names: list[str]) -> dict[str, int | None]:
    """Return the index in `header` of each of `column_names`, or None if it is missing.

    Raises:
        UserError: A column is duplicated, or a header cell looks like a misspelling of a missing column.
    """
    header_keys = [_normalize_column_name(cell) for cell in header]
    names_by_key = {_normalize_column_name(name): name for name in column_names}
    missing_keys = [key for key in names_by_key if key not in header_keys]
    for cell, key in zip(header, header_keys, strict=True):
        if key in names_by_key and header_keys.count(key) > 1:
            raise UserError(f"{header_location}: two columns are called {names_by_key[key]}. Remove one.")
        similar_keys = get_close_matches(key, missing_keys, 1, _MIN_MISSPELLING_SIMILARITY)
        similar_keys += [missing_key for missing_key in missing_keys if key.startswith(missing_key)]
        if similar_keys:
            suggested_name = names_by_key[similar_keys[0]]
            raise UserError(f'{header_location}: unknown column "{cell}". Call it {suggested_name}, or remove it.')
    return {name: header_keys.index(key) if key in header_keys else None for key, name in names_by_key.items()}
