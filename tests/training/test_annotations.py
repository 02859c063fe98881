"""Reading label files."""

from math import inf

import pytest

from monitor.common.errors import UserError
from monitor.training.annotations import read_class_annotations

EXPECTED_ANNOTATIONS = [("a.mp4", "walk", 1.5, 90.0), ("a.mp4", "run", 90.0, inf), ("b.mp4", "walk", 0.0, inf)]


@pytest.fixture
def read_text(tmp_path):
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / name).touch()

    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return [
            (annotation.video_path.name, annotation.label, annotation.start_s, annotation.end_s)
            for annotation in read_class_annotations(tmp_path / "labels.csv")
        ]

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "video,label,start_s,end_s\na.mp4,walk,1.5,90\na.mp4,run,90,\nb.mp4,walk,,\n",
        "\ufeffGate, March;;;\r\n;;;\r\nVIDEO;Label;Start_s;END_S\r\na.mp4;Walk;1,5;0:01:30\r\n;;;\r\n"
        "A.MP4;run;0:01:30;\r\nb.mp4;walk;;\r\n",
        "sep=\t\nlabel\tnotes\tvideo\tStart (s)\tEnd (s)\n"
        "walk\tx\ta.mp4\t0:01.5\t1:30\nrun\t\t.\\a.mp4\t90 s\nwalk\t\tb.mp4",
        'video, label, start, end,\n\n "a.mp4", walk , "1,5", 90.0,\na.mp4, run, 90, ,\nb.mp4, walk\n\n',
    ],
)
def test_read_annotations_accepts_spreadsheet_variants(read_text, text):
    assert read_text(text) == EXPECTED_ANNOTATIONS


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.mp4,walk\nc.mp4,run", r"line 3: there is no video .*c\.mp4"),
        ("a.mp4,walk,0,5\nb.mp4,run\na.mp4,run,4,9", "line 4: overlaps line 2"),
        ("a.mp4,walk\nb.mp4,WALK", 'line 2: "walk" is the only class'),
        ("a.mp4,walk,5,2", "line 2: the interval ends at 2 s"),
        ("a.mp4,walk,soon,", 'line 2: "soon" is not a time'),
        ("a.mp4,walk,-1,", "line 2: .* is not a time"),
        ('a.mp4,walk,"1,234",', "line 2: .* seconds or thousands"),
        ("a.mp4,walk,1,5,2,5", "line 2: more cells"),
        ("a.mp4,", "line 2: no label"),
        ("", "no labels"),
    ],
)
def test_read_annotations_rejects_invalid_row_with_line_number(read_text, rows, message):
    with pytest.raises(UserError, match=message):
        read_text(f"video,label,start_s,end_s\n{rows}\n")


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("a.mp4,walk", "utf-8", "no header"),
        ("video,label,strat_s", "utf-8", 'unknown column "strat_s". Call it start_s'),
        ("video,label,Label", "utf-8", "two columns"),
        ("video,label", "utf-16", "not UTF-8"),
    ],
)
def test_read_annotations_rejects_invalid_header(read_text, text, encoding, message):
    with pytest.raises(UserError, match=message):
        read_text(text, encoding)


@pytest.mark.parametrize("time_text", ["1,234.5", "1.234,5", "1\xa0234,5", "1.2345E+03", "20:34.5"])
def test_read_annotations_accepts_digit_grouping(read_text, time_text):
    assert read_text(f"video;label;start_s\na.mp4;walk;{time_text}\nb.mp4;run")[0][2] == 1234.5
