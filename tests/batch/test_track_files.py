"""Tests of the track file parser, and of the recordings that are built from it."""

import gzip

import numpy as np
import pytest

from monitor.batch import track_files
from monitor.batch.track_files import find_track_files, read_track_file
from monitor.batch.track_recordings import TrackFormat, read_track_recording
from monitor.common.errors import UserError
from monitor.evaluation.event_metrics import EMPTY_FRAME_SCORE, compute_frame_scores

FRAME_SIZE = (640, 480)
VALID_LINE = "1,7,10.5,20,30,60,1,1,1\n"


@pytest.fixture
def track_path(tmp_path):
    return tmp_path / "tracks.txt"


@pytest.mark.parametrize(
    "text",
    [
        "1,7,10.5,20,30,60\n2,7,11,20,30,60",
        "1,7,10.5,20,30,60,0.9,-1,-1,-1\n2,7,11,20,30,60,0.9,-1,-1,-1\n",
        "\ufeff1.0, 7.0, 10.5, 20, 30, 60,\r\n\r\n,,,,,\r\n2e0,7.000e+00,11,20,30,60\r\n",
        "1;7;10,5;20;30;60\n2;7;11;20;30;60\n",
        "1\t7\t10.5\t20\t30\t60\n2\t7\t11\t20\t30\t60\n",
        "# tracker output\n1  7 10,5 20 30 60\n2 7 11 20 30 60\n",
        '"1","7","10.5","20","30","60"\n"2","7","11","20","30","60"\n',
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n1,7,10.5,20,30,60,1,0,0,0\n2,7,11,20,30,60,1,0,0,0\n",
        "Gate, Monday\nTrack ID,Frame,Class,X,Y,W,H\n7,1,person,10.5,20,30,60\n7,2,1,11,20,30,60\n",
    ],
)
def test_read_track_file_accepts_common_dialects(track_path, text):
    track_path.write_bytes(text.encode())
    boxes = read_track_file(track_path, FRAME_SIZE)
    assert boxes.frame_indices.tolist() == [0, 1]
    assert boxes.track_ids.tolist() == [7, 7]
    assert boxes.boxes_px.tolist() == [[10.5, 20, 40.5, 80], [11, 20, 41, 80]]


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ("2,7,abc,20,30,60", 'left is "abc"'),
        ("2,7,,20,30,60", 'left is ""'),
        ("2,7,10,20,30,60,high", 'column 7 is "high"'),
        ("2,7,10,20", '"2,7,10,20" is 4'),
        ("2,7,10,5,20,5,30,5,60,5,1", "is 11"),
        ("2,7,10,nan,30,60", "top is nan"),
        ("2,7,10,20,0,60", "width is 0"),
        ("2,7,10,20,30,1e99", "height is 1e+99"),
        ("0,7,10,20,30,60", "frame is 0"),
        ("2.5,7,10,20,30,60", "frame is 2.5"),
        ("1700000000,7,10,20,30,60", "frame is 1700000000"),
        ("2,-1,10,20,30,60", "id is -1"),
        ("1,7,10,20,30,60", "id 7 already has a box in frame 1, on line 1"),
        ("2,7,900,20,30,60", "900,20 is outside the frame of 640x480"),
        ("frame,id,x1,y1,x2,y2", "unknown header"),
        ("1" * 2000, "longer than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_read_track_file_names_the_invalid_line_and_value(track_path, line, expected_text):
    track_path.write_text(f"{VALID_LINE}\n{line}\n")
    with pytest.raises(UserError) as error:
        read_track_file(track_path, FRAME_SIZE)
    assert str(error.value).startswith(f"{track_path}, line 3: ")
    assert expected_text in str(error.value)


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (f"1,7,abc,20,30,60\n{VALID_LINE}".encode(), "line 1: left"),
        (b"1,7,0.1,0.2,0.05,0.3\n", "in pixels"),
        (VALID_LINE.encode("utf-16"), "not UTF-8"),
        (gzip.compress(VALID_LINE.encode(), mtime=0)[:-10], "truncated"),
        (gzip.compress(b" " * (2 << 20), mtime=0), "limit of 1 MB"),
        (gzip.compress(b"\n" * 101, mtime=0), "limit of 100 lines"),
    ],
    ids=["first line", "fractions", "utf-16", "truncated", "size", "line count"],
)
def test_read_track_file_rejects_invalid_content(track_path, monkeypatch, content, expected_text):
    monkeypatch.setattr(track_files, "MAX_FILE_BYTES", 1 << 20)
    monkeypatch.setattr(track_files, "MAX_LINES", 100)
    track_path.write_bytes(content)
    with pytest.raises(UserError, match=expected_text):
        read_track_file(track_path, FRAME_SIZE)


def test_read_track_file_drops_a_box_outside_the_frame(track_path):
    track_path.write_text("".join(f"{frame},7,{frame * 16},20,30,60\n" for frame in range(1, 41)))
    assert read_track_file(track_path, FRAME_SIZE).frame_indices.tolist() == list(range(39))


def test_find_track_files_searches_directories_in_natural_order(tmp_path):
    for name in ("10.txt", "9.TXT.gz", "events.csv", ".hidden.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in find_track_files([tmp_path])] == ["9.TXT.gz", "10.txt"]


def test_track_recording_keeps_every_box_of_a_tracker_that_skips_frames(track_path):
    frame_numbers = range(2, 60, 3)
    track_path.write_text("".join(f"{frame},7,{frame * 4.8},20,30,60\n" for frame in frame_numbers))
    rows = read_track_recording(track_path, TrackFormat(25, FRAME_SIZE)).rows
    assert rows["frame"].tolist() == [frame - 1 for frame in frame_numbers]
    assert rows["time_s"] == pytest.approx(rows["frame"] / 25)
    assert rows["velocity"][-1] == pytest.approx([0.25, 0])


def test_track_recording_holds_scores_only_over_skipped_frames(track_path):
    track_path.write_text("".join(f"{frame},7,10,20,30,60\n" for frame in range(4, 11)))
    recording = read_track_recording(track_path, TrackFormat(25, FRAME_SIZE), min_frame_count=15)
    frame_scores = compute_frame_scores(recording, np.array([1.0, 2.0, 3.0]))
    assert frame_scores.tolist() == np.repeat([EMPTY_FRAME_SCORE, 1, 2, 3, EMPTY_FRAME_SCORE], 3).tolist()
