"""The CSV file that `--frames` writes: one row for each visible track in each analysed frame."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from monitor.batch.recording import Recording
from monitor.common.csv_files import escape_formula
from monitor.common.errors import UserError

COLUMNS = ("source", "frame", "time_s", "track", "x", "y", "w", "h", "action", "score")
ROWS_PER_BATCH = 4096

_HEADER = ",".join(COLUMNS).encode()


class FramesCsvWriter:
    """Writes the header and then the rows to `csv_file`. `path` is used in error messages."""

    def __init__(self, path: Path, csv_file: TextIO) -> None:
        self._path = path
        self._file = csv_file
        self._writer = csv.writer(csv_file, lineterminator="\n")
        self._write_rows([COLUMNS])

    def write_recording(self, recording: Recording, actions: Iterable[str], scores: np.ndarray) -> None:
        """Append a CSV row for each measurement row, with its frame and time relative to its own video file.

        Args:
            recording: The measurements.
            actions: The action of each row.
            scores: The score of each row. Shape (row_count,).
        """
        self._write_rows(_format_rows(recording, iter(actions), scores))

    def _write_rows(self, csv_rows: Iterable[Iterable[object]]) -> None:
        with _translate_write_errors(self._path):
            self._writer.writerows(csv_rows)
            self._file.flush()


@contextmanager
def open_frames_csv(path: Path | None) -> Iterator[FramesCsvWriter | None]:
    """Create the CSV file at `path` and provide its writer, or provide None if `path` is None.

    Raises:
        UserError: `path` cannot be written, or it has content that does not start with this format's header.
    """
    if path is None:
        yield None
        return
    with _translate_write_errors(path):
        if _has_foreign_content(path):
            raise UserError(f"{path}: --frames would overwrite a file that it did not write. Choose another path.")
        csv_file = path.open("w", encoding="utf-8", errors="replace", newline="")
    try:
        yield FramesCsvWriter(path, csv_file)
    finally:
        with _translate_write_errors(path):
            csv_file.close()


def _has_foreign_content(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as existing_file:
        return existing_file.read(len(_HEADER)) != _HEADER


def _format_rows(recording: Recording, actions: Iterator[str], scores: np.ndarray) -> Iterator[tuple[object, ...]]:
    for start in range(0, len(recording.rows), ROWS_PER_BATCH):
        batch = slice(start, start + ROWS_PER_BATCH)
        rows = recording.rows[batch]
        corners_px = rows["box"].astype(float) * np.tile(recording.get_frame_sizes(rows["frame"]), 2)
        top_left_px = corners_px[:, :2]
        boxes_px = np.hstack([top_left_px, corners_px[:, 2:] - top_left_px]).round(1)
        columns = (rows["frame"], rows["time_s"], rows["track"], boxes_px, scores[batch].round(3))
        for frame_index, time_s, track_id, box_px, score in zip(*(column.tolist() for column in columns), strict=True):
            file = recording.find_file(time_s)
            yield (
                escape_formula(str(file.path)),
                frame_index - file.first_frame_index,
                abs(round(time_s - file.start_s, 3)),  # `abs` turns -0.0 into 0.0.
                track_id,
                *box_px,
                escape_formula(next(actions)),
                score,
            )


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot write the file ({error.strerror}). Choose another path.") from None
