"""Parse and validate MOTChallenge track files: `frame,id,left,top,width,height`, and up to four more columns."""

import gzip
import io
import re
import zlib
from array import array
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.common.csv_files import MAX_TITLE_ROWS
from monitor.common.errors import UserError
from monitor.video.files import find_files

MAX_FILE_BYTES = 256 << 20
"""Applies after decompression."""

MAX_LINES = 4_000_000
"""Converting a line to a measurement temporarily takes about 500 bytes of memory."""

MAX_LINE_LENGTH = 1000

MAX_FRAME_NUMBER = 100_000_000
"""38 days at 30 frames per second. A larger value is probably a timestamp."""

MAX_TRACK_ID = 10**12
"""`concatenate_measurements` multiplies the largest id by the number of files, and the product must fit in 64 bits."""

MAX_COORDINATE_PX = 1_000_000

MAX_OUTSIDE_FRACTION = 0.05
"""Trackers extrapolate a few boxes beyond the frame. More than this fraction indicates a wrong frame size."""

_SUFFIXES = (".txt", ".txt.gz")
_GZIP_MAGIC = b"\x1f\x8b"
_DELIMITERS = ";\t|"  # They take precedence over the comma, which is then a decimal separator.
_DECIMAL_COMMA_PATTERN = re.compile(r"[-+]?\d+(,\d+)?")
_MAX_QUOTED_LENGTH = 40
_MAX_COLUMN_COUNT = 10
_HEADER_PATTERNS = {
    "frame": re.compile(r"frame(id|no|num|number|idx|index)?"),
    "id": re.compile(r"(track|tracker|tracking|object|obj|target|person)?id|track|identity"),
    "left": re.compile(r"(bb|bbox|box)?(left|x|x1|xmin)(px)?"),
    "top": re.compile(r"(bb|bbox|box)?(top|y|y1|ymin)(px)?"),
    "width": re.compile(r"(bb|bbox|box)?(width|w)(px)?"),
    "height": re.compile(r"(bb|bbox|box)?(height|h)(px)?"),
}
_COLUMN_NAMES = tuple(_HEADER_PATTERNS)
_COLUMN_COUNT = len(_COLUMN_NAMES)
_COLUMN_LIST = ",".join(_COLUMN_NAMES)


class TrackBoxes(NamedTuple):
    """The boxes of a track file that overlap the frame. A track has at most one box in each frame.

    Attributes:
        frame_indices: Zero-based. Shape (box_count,).
        track_ids: Shape (box_count,).
        boxes_px: Left, top, right and bottom. Shape (box_count, 4).
    """

    frame_indices: np.ndarray
    track_ids: np.ndarray
    boxes_px: np.ndarray


def is_track_file(path: Path) -> bool:
    """Return whether `path` has the extension of a track file."""
    return path.name.lower().endswith(_SUFFIXES)


def find_track_files(paths: Iterable[Path]) -> list[Path]:
    """Expand each directory in `paths` to the track files below it, as `find_files` does."""
    message = "no .txt or .txt.gz files in this directory. Name a track file, or a directory that has one."
    return find_files(paths, is_track_file, message)


def read_track_file(path: Path, frame_size: tuple[int, int]) -> TrackBoxes:
    """Read a track file, which may be compressed with gzip.

    Args:
        path: The file.
        frame_size: Width and height in pixels. Boxes that are entirely outside the frame are dropped.

    Raises:
        UserError: The file is unreadable or too large, or a line is invalid. The message names the line and the value.
    """
    table, line_numbers = _TableParser(path).parse_content(_read_content(path))
    _validate_values(path, table, line_numbers)
    frame_indices = table[:, 0].astype(np.int64) - 1
    track_ids = table[:, 1].astype(np.int64)
    _validate_uniqueness(path, frame_indices, track_ids, line_numbers)
    boxes_px = np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]])
    if len(table) and table[:, 4:6].max() <= 1:
        raise UserError(f"{path}: no box is larger than 1 pixel. Give the boxes in pixels, not as fractions.")
    is_inside = (boxes_px[:, :2] < frame_size).all(axis=1) & (boxes_px[:, 2:] > 0).all(axis=1)
    outside_indices = np.flatnonzero(~is_inside)
    if len(outside_indices) > MAX_OUTSIDE_FRACTION * len(table):
        left, top = boxes_px[outside_indices[0], :2]
        raise UserError(
            f"{path}, line {line_numbers[outside_indices[0]]}: the box at {left:g},{top:g} is outside the frame of "
            f"{frame_size[0]}x{frame_size[1]} pixels, as are {len(outside_indices) / len(table):.0%} of all boxes. "
            "Check --frame-size."
        )
    return TrackBoxes(frame_indices[is_inside], track_ids[is_inside], boxes_px[is_inside])


def _read_content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file
            content = stream.read(MAX_FILE_BYTES + 1)
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise UserError(f"{path}: the gzip data is damaged or truncated. Copy or compress the file again.") from None
    except OSError as error:
        raise UserError(f"{path}: cannot read the file ({error.strerror}). Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB of text. Split the file.")
    if b"\0" in content:
        raise UserError(f"{path}: not UTF-8 text. Give a MOTChallenge track file that is saved as UTF-8.")
    return content


class _TableParser:
    """Parses the lines of one file to numbers. A header, if present, determines the order of the columns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._delimiter: str | None = ","
        self._header: list[str] = []
        self._column_indices: Sequence[int] = range(_COLUMN_COUNT)

    def parse_content(self, content: bytes) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of `_COLUMN_NAMES` with shape (box_count, 6), and the line number of each row."""
        # An undecodable byte is harmless in a title, and is reported with its line anywhere else.
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace")
        values = array("d")
        line_numbers = array("q")
        title_error = None
        for line_number, line in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH + 1), ""), start=1):
            if line_number > MAX_LINES:
                raise UserError(f"{self._path}: longer than the limit of {MAX_LINES:,} lines. Split the file.")
            if len(line) > MAX_LINE_LENGTH:
                raise self._create_error(line_number, f"longer than the limit of {MAX_LINE_LENGTH} characters.")
            try:
                row = self._parse_plain_line(line) or self._parse_any_line(line, line_number)
            except UserError as error:
                if line_numbers or self._header or line_number > MAX_TITLE_ROWS:
                    raise title_error or error from None
                title_error = title_error or error  # The line is a title if a header follows.
                continue
            if self._header:
                title_error = None
            if row:
                values.extend(row)
                line_numbers.append(line_number)
        if title_error:
            raise title_error
        return np.array(values).reshape(-1, _COLUMN_COUNT), np.array(line_numbers)

    def _parse_plain_line(self, line: str) -> list[float] | None:
        """The fast path: return the row of a line that has only numbers and the last delimiter, and otherwise None."""
        try:
            numbers = list(map(float, line.split(self._delimiter)))
        except ValueError:
            return None
        if not self._header:
            return numbers[:_COLUMN_COUNT] if _COLUMN_COUNT <= len(numbers) <= _MAX_COLUMN_COUNT else None
        return [numbers[index] for index in self._column_indices] if len(numbers) == len(self._header) else None

    def _parse_any_line(self, line: str, line_number: int) -> list[float] | None:
        """Return the row of a line, or None for an empty row, a comment or a header."""
        line = line.strip("\n \N{ZERO WIDTH NO-BREAK SPACE}")
        cells = self._split_cells(line.lstrip("# ")) if line else []
        if not cells or self._parse_header(cells) or line.startswith("#"):
            return None
        min_count = max(self._column_indices) + 1
        max_count = max(len(self._header), _MAX_COLUMN_COUNT)
        if not min_count <= len(cells) <= max_count:
            raise self._create_error(
                line_number,
                f"the column count of {_quote_value(line)} is {len(cells)}, and must be from {min_count} to "
                f"{max_count}. The required columns are {_COLUMN_LIST}.",
            )
        numbers = [_parse_number(cell) for cell in cells]
        if all(number is None for number in numbers):
            raise self._create_error(line_number, f"unknown header {_quote_value(line)}. Use {_COLUMN_LIST}.")
        names_by_index = dict(zip(self._column_indices, _COLUMN_NAMES, strict=True))
        for index, (cell, number) in enumerate(zip(cells, numbers, strict=True)):
            # A header identifies the other columns, so they may hold text.
            if number is None and (index in names_by_index or (cell and not self._header)):
                name = names_by_index.get(index, f"column {index + 1}")
                raise self._create_error(line_number, f"{name} is {_quote_value(cell)}. Give a number.")
        return [number for index in self._column_indices if (number := numbers[index]) is not None]

    def _split_cells(self, line: str) -> list[str]:
        """Detect the delimiter of `line`, and return its unquoted cells without the empty ones at the end."""
        self._delimiter = next((delimiter for delimiter in _DELIMITERS if delimiter in line), None)
        if self._delimiter is None and "," in line:
            words = line.split()
            has_decimal_commas = len(words) >= _COLUMN_COUNT and all(map(_DECIMAL_COMMA_PATTERN.fullmatch, words))
            self._delimiter = None if has_decimal_commas else ","
        cells = [cell.strip().strip("\"'") for cell in line.split(self._delimiter)]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _parse_header(self, cells: list[str]) -> bool:
        """If `cells` name all of `_COLUMN_NAMES`, use their order for the following lines and return True."""
        if _parse_number(cells[0]) is not None:
            return False
        keys = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
        column_indices = []
        for pattern in _HEADER_PATTERNS.values():
            # The first match applies, because MOTChallenge's world coordinates are also called x and y.
            column_index = next((index for index, key in enumerate(keys) if pattern.fullmatch(key)), None)
            if column_index is None:
                return False
            column_indices.append(column_index)
        self._header = cells
        self._column_indices = column_indices
        return True

    def _create_error(self, line_number: int, message: str) -> UserError:
        return UserError(f"{self._path}, line {line_number}: {message}")


def _parse_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _quote_value(text: str) -> str:
    return f'"{text}"' if len(text) <= _MAX_QUOTED_LENGTH else f'"{text[:_MAX_QUOTED_LENGTH]}..."'


def _validate_values(path: Path, table: np.ndarray, line_numbers: np.ndarray) -> None:
    """Raise `UserError` for the first value that is out of range. NaN fails every comparison."""
    upper_bounds = (MAX_FRAME_NUMBER, MAX_TRACK_ID, *[MAX_COORDINATE_PX] * 4)
    is_valid = (table >= (1, 0, -MAX_COORDINATE_PX, -MAX_COORDINATE_PX, 0, 0)) & (table <= upper_bounds)
    is_valid[:, :2] &= table[:, :2] == np.floor(table[:, :2])
    is_valid[:, 4:] &= table[:, 4:] > 0
    if is_valid.all():
        return
    row_index, column_index = divmod(int(is_valid.argmin()), _COLUMN_COUNT)
    requirements = (
        f"Frames are integers that count from 1, up to {MAX_FRAME_NUMBER:,}.",
        f"Give the id that a tracker assigned, as an integer from 0 to {MAX_TRACK_ID:,}.",
        *[f"Give a position within {MAX_COORDINATE_PX:,} pixels of the frame's top left corner."] * 2,
        *[f"Give a positive size of at most {MAX_COORDINATE_PX:,} pixels."] * 2,
    )
    raise UserError(
        f"{path}, line {line_numbers[row_index]}: {_COLUMN_NAMES[column_index]} is "
        f"{table[row_index, column_index]:.15g}. {requirements[column_index]}"
    )


def _validate_uniqueness(
    path: Path, frame_indices: np.ndarray, track_ids: np.ndarray, line_numbers: np.ndarray
) -> None:
    sort_order = np.lexsort((track_ids, frame_indices))
    is_repeated = (np.diff(frame_indices[sort_order]) == 0) & (np.diff(track_ids[sort_order]) == 0)
    if is_repeated.any():
        first_index, second_index = sort_order[is_repeated.argmax() :][:2]
        raise UserError(
            f"{path}, line {line_numbers[second_index]}: id {track_ids[first_index]} already has a box in frame "
            f"{frame_indices[first_index] + 1}, on line {line_numbers[first_index]}. "
            "Give each track one box in each frame, and each recording its own file."
        )
