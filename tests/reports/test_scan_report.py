"""Tests of the HTML report of `scan`."""

import shutil
from dataclasses import replace
from typing import get_args

import pytest

from monitor.common.errors import UserError
from monitor.reports.scan_report import CAUSE_LABELS, ScanReport, is_report_clip
from monitor.scoring.explanations import Cause
from testing.batch import RecordingReporter, scan_with_model


@pytest.fixture
def video_path(runner_video, tmp_path):
    return shutil.copyfile(runner_video, tmp_path / "gate.mp4")


@pytest.fixture
def scan(synthetic_model, video_path):
    (scan,) = scan_with_model(synthetic_model, video_path)
    return scan


def test_scan_report_escapes_label_name_and_identifies_its_clips(scan, video_path, tmp_path):
    report = ScanReport(tmp_path / "report", 1)
    report.add_scan(replace(scan, episodes=[replace(episode, label_name="<dash>") for episode in scan.episodes]))
    html = report.write_report(RecordingReporter(), []).read_text()
    assert f"<b>&lt;dash&gt;</b>: {scan.episodes[0].explanation.message}" in html
    assert '<meta name="generator" content="slda-monitor">' in html
    assert (tmp_path / "report/episode-1.jpg").stat().st_size
    assert is_report_clip(tmp_path / "report/episode-1.mp4")
    assert not is_report_clip(video_path.rename(tmp_path / "episode-1.mp4"))


def test_scan_report_is_written_when_video_is_deleted(scan, video_path, tmp_path):
    report = ScanReport(tmp_path / "report", 1)
    report.add_scan(scan)
    video_path.unlink()
    reporter = RecordingReporter()
    assert report.write_report(reporter, []).exists()
    assert reporter.problems == [f"{video_path}: no such file. Check the path."]


@pytest.mark.parametrize("file_name", ["index.html", "episode-1.mp4"])
def test_scan_report_does_not_overwrite_foreign_file(tmp_path, file_name):
    (tmp_path / file_name).write_text("user content")
    with pytest.raises(UserError, match="did not write"):
        ScanReport(tmp_path, 1)


def test_every_cause_has_a_label():
    assert set(CAUSE_LABELS) == set(get_args(Cause))
