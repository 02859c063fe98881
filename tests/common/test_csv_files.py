"""CSV reading and formula escaping. The tests of the annotation reader cover more dialects."""

from pathlib import Path

import pytest

from monitor.common.csv_files import MAX_LINES, escape_formula, read_csv_table
from monitor.common.errors import UserError


def test_read_csv_table_skips_titles_and_fills_missing_cells(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("March;;\nVIDEO;notes;Start (s)\na.mp4;x; 2\n;;\nb.mp4\n")
    assert read_csv_table(path, ["video"], ["start_s", "end_s"]) == [
        (3, {"video": "a.mp4", "start_s": "2", "end_s": ""}),
        (5, {"video": "b.mp4", "start_s": "", "end_s": ""}),
    ]


def test_read_csv_table_refuses_endless_file():
    with pytest.raises(UserError, match="/dev/zero: larger than the limit of 64 MB"):
        read_csv_table(Path("/dev/zero"), ["file"])


def test_read_csv_table_refuses_too_many_lines(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("file\r" + "a\r" * MAX_LINES)
    with pytest.raises(UserError, match="limit of 1,000,000 lines"):
        read_csv_table(path, ["file"])


@pytest.mark.parametrize(("value", "expected"), [("=1+1", "'=1+1"), (" @a", "' @a"), ("\ta", "'\ta"), ("a=1", "a=1")])
def test_escape_formula_prefixes_only_formulas(value, expected):
    assert escape_formula(value) == expected
