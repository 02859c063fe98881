"""Tests of the HTML report of `motifs`."""

import dataclasses
import re

import pytest
from msgspec.structs import replace

from monitor.common.errors import UserError
from monitor.reports.motif_report import prepare_report_path, write_motif_report
from monitor.training.motif_occurrences import find_motif_occurrences
from testing.scenes import measure_actors, train_errands_model


@pytest.mark.parametrize("max_motif_count", [0, 99])
def test_motif_report_embeds_image_and_escapes_text(runner_video, tmp_path, max_motif_count):
    _, errands_recording, model = train_errands_model()
    motif_model = model.motifs
    video_path = tmp_path / "<b>&.mp4"
    video_path.symlink_to(runner_video)
    empty_recording = measure_actors([], errands_recording.duration_s, path=video_path)
    recording = dataclasses.replace(empty_recording, rows=errands_recording.rows)
    plsm = replace(motif_model.plsm, motifs=motif_model.plsm.motifs[:max_motif_count])
    occurrences = find_motif_occurrences(plsm, [recording], motif_model.actions, motif_model.step_s)
    page_path = prepare_report_path(tmp_path / "report")
    write_motif_report(page_path, replace(motif_model, plsm=plsm), [recording], occurrences, ["<i>"])

    html = page_path.read_text()
    assert html.count("<article") == len(plsm.motifs)
    assert html.count("data:image/jpeg") == 1
    assert "http" not in re.sub(r'base64,[^"]*', "", html)
    assert "&lt;b&gt;&amp;.mp4" in html
    assert "<b>" not in html
    assert "<i>" not in html
    assert prepare_report_path(page_path.parent) == page_path


def test_motif_report_does_not_overwrite_foreign_page(tmp_path):
    (tmp_path / "index.html").write_text("user content")
    with pytest.raises(UserError, match="did not write"):
        prepare_report_path(tmp_path)
