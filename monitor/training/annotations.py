"""Reads the label file, a CSV table with the columns `video,label[,start_s,end_s][,subject]`."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from math import inf
from pathlib import Path

from monitor.common.clock import HOUR_S
from monitor.common.csv_files import read_csv_table
from monitor.common.errors import UserError

MAX_CLASSES = 100
_TIME_PATTERN = re.compile(
    r"(?:(?:(?P<hours>\d{1,4}):)?(?P<minutes>\d{1,4}):)?"
    r"(?P<seconds>\d{1,9}(?:[.,]\d*)?(?:[eE][-+]?0?\d)?|[.,]\d+)\s*s?",
    re.ASCII,
)
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d)(?:\s(?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))")
_AMBIGUOUS_COMMA_PATTERN = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Annotation:
    """States that everyone in a video performs one action during a time interval.

    Attributes:
        video_path: Absolute, with symbolic links resolved.
        label: The class name.
        start_s: Start of the interval, inclusive.
        end_s: End of the interval, exclusive.
        subject: Identifies the performer, in lower case. Empty if unknown.
        origin: The file and line of the annotation, for error messages.
    """

    video_path: Path
    label: str
    start_s: float = 0.0
    end_s: float = inf
    subject: str = ""
    origin: str = ""


def resolve_path(path: Path) -> Path:
    """Return the absolute form of `path` with symbolic links resolved, as in `Annotation.video_path`."""
    return Path(os.path.realpath(path))


def read_class_annotations(path: Path) -> list[Annotation]:
    """Read a label file for a classifier. See `read_annotations` and `validate_class_count`."""
    annotations = read_annotations(path)
    validate_class_count(annotations, str(path))
    return annotations


def read_annotations(path: Path) -> list[Annotation]:
    """Read a label file, and unify the spelling of labels that differ only in case.

    Raises:
        UserError: The file is not a valid table, a row is invalid, a video is missing, or two intervals overlap.
    """
    annotations = []
    list_directory = cache(_index_files_by_casefolded_name)
    for line_number, row in read_csv_table(path, ("video", "label"), ("start_s", "end_s", "subject")):
        origin = f"{path}, line {line_number}"
        for column in ("video", "label"):
            if not row[column]:
                raise UserError(f"{origin}: no {column}. Fill it in, or remove the line.")
        video_path = _find_video(origin, path.parent, row["video"], list_directory)
        start_s = _parse_time_s(origin, row["start_s"]) if row["start_s"] else 0.0
        end_s = _parse_time_s(origin, row["end_s"]) if row["end_s"] else inf
        if end_s <= start_s:
            raise UserError(
                f"{origin}: the interval ends at {end_s:g} s, which is not after its start at {start_s:g} s."
            )
        label = " ".join(row["label"].split())
        annotations.append(Annotation(video_path, label, start_s, end_s, row["subject"].casefold(), origin))
    _validate_no_overlaps(annotations)
    return _unify_label_spelling(annotations)


def validate_class_count(annotations: list[Annotation], origin: str) -> None:
    """Raise `UserError` unless `annotations` have 2 to `MAX_CLASSES` labels. `origin` names their file."""
    labels = {annotation.label for annotation in annotations}
    if not labels:
        raise UserError(f"{origin}: no labels for these videos. Label examples of at least two actions.")
    if len(labels) == 1:
        first = annotations[0]
        raise UserError(f'{first.origin}: "{first.label}" is the only class. Label an example of another action.')
    if len(labels) > MAX_CLASSES:
        raise UserError(f"{origin}: {len(labels)} classes, and the limit is {MAX_CLASSES}. Merge some classes.")


def _find_video(
    origin: str, base_directory: Path, name: str, list_directory: Callable[[Path], dict[str, list[Path]]]
) -> Path:
    """Resolve `name`. Accept Windows separators, and a file name in another case if it is unambiguous."""
    video_path = base_directory / name.replace("\\", "/").replace("\0", "")
    if video_path.is_file():
        return resolve_path(video_path)
    candidates = list_directory(video_path.parent).get(video_path.name.casefold(), [])
    if len(candidates) != 1:
        raise UserError(f"{origin}: there is no video {video_path}. Paths are relative to the label file's directory.")
    return resolve_path(candidates[0])


def _index_files_by_casefolded_name(directory: Path) -> dict[str, list[Path]]:
    paths_by_name = defaultdict(list)
    if directory.is_dir():
        for path in directory.iterdir():
            paths_by_name[path.name.casefold()].append(path)
    return paths_by_name


def _parse_time_s(origin: str, text: str) -> float:
    """Parse seconds, or [hours:]minutes:seconds, with a decimal point or comma and optional digit grouping."""
    invalid_message = f'{origin}: "{text}" is not a time. Write the time from the start of the video: 90, or 0:01:30.'
    match = _TIME_PATTERN.fullmatch(_THOUSANDS_SEPARATOR_PATTERN.sub("", text))
    if not match:
        raise UserError(invalid_message)
    hours = float(match["hours"] or 0)
    minutes = float(match["minutes"] or 0)
    seconds = float(match["seconds"].replace(",", "."))
    if (match["minutes"] and seconds >= 60) or (match["hours"] and minutes >= 60):
        raise UserError(invalid_message)
    if _AMBIGUOUS_COMMA_PATTERN.fullmatch(text):
        raise UserError(
            f'{origin}: "{text}" can mean seconds or thousands of seconds. Write it with a point, or without the comma.'
        )
    return HOUR_S * hours + 60 * minutes + seconds


def _validate_no_overlaps(annotations: list[Annotation]) -> None:
    ordered_annotations = sorted(annotations, key=lambda annotation: (annotation.video_path, annotation.start_s))
    for earlier, later in pairwise(ordered_annotations):
        if earlier.video_path == later.video_path and later.start_s < earlier.end_s:
            _, _, earlier_line = earlier.origin.rpartition(", ")
            raise UserError(
                f"{later.origin}: overlaps {earlier_line}, in {earlier.video_path.name}. Give each moment one label."
            )


def _unify_label_spelling(annotations: list[Annotation]) -> list[Annotation]:
    """Use the most frequent spelling of each label. A tie goes to lower case."""
    counts = Counter(annotation.label for annotation in annotations)
    labels_by_rising_priority = sorted(counts, key=lambda label: (counts[label], label))
    spellings = {label.casefold(): label for label in labels_by_rising_priority}
    return [replace(annotation, label=spellings[annotation.label.casefold()]) for annotation in annotations]
