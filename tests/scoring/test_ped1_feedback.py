"""Episodes, verdicts and names on UCSD Ped1, through the daemon's pipeline. The cyclist clips are model-labelled."""

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.batch.codebook_training import assign_motion_words, train_codebook
from monitor.batch.extraction import extract_with_descriptors
from monitor.measurements.tables import compute_foot_points
from monitor.training.trainer import train_model
from testing.batch import RecordingReporter
from testing.marks import requires_data
from testing.operator_simulation import OperatorSimulation
from testing.paths import DATA_DIRECTORY
from testing.simulation import CAMERA_NAME

pytestmark = [pytest.mark.slow, requires_data]

LAWN_CLIP = 31
"""Two cyclists, and then a person who walks over the lawn."""
NAMED_CLIPS = (1, 2, 3)
OTHER_CYCLIST_CLIPS = (5, 6, 7, 14, 15, 16, 17, 26, 28, 29)


class Ped1Camera(OperatorSimulation):
    """A camera whose reader has the model's codebook."""

    def __init__(self, state_directory, model, clips):
        self._clips = clips
        self._codebook_id = model.codebook.id
        super().__init__(state_directory, model, view=clips[LAWN_CLIP].view)

    def send_frame(self, frame):
        super().send_frame(replace(frame, codebook_id=self._codebook_id))

    def play_clip(self, number):
        """Return the final version of each alert of a test clip."""
        clip = self._clips[number]
        alert_ids = {alert.id for alert in self.replay_recording(clip.rows, clip.duration_s)}
        self.store_alerts()
        return [alert for alert in self.get_alerts() if alert.id in alert_ids]

    def is_on_lawn(self, track_id):
        """Return whether a track of `LAWN_CLIP` enters the lawn, which is the lower right corner of the view."""
        rows = self._clips[LAWN_CLIP].rows
        return bool(np.all(compute_foot_points(rows[rows["track"] == track_id]) > (0.8, 0.7), axis=1).any())


@pytest.fixture(scope="module")
def model_and_clips():
    numbers = (*NAMED_CLIPS, *OTHER_CYCLIST_CLIPS, LAWN_CLIP)
    training_paths = sorted(DATA_DIRECTORY.glob("ped1/train/*"))
    paths = [*training_paths, *(DATA_DIRECTORY / f"ped1/test/Test{number:03}.mp4" for number in numbers)]
    with extract_with_descriptors(paths, "yolox", RecordingReporter(), join_files=False) as recordings:
        recordings = list(recordings)
        codebook, training_recordings = train_codebook(recordings[: len(training_paths)])
        clips = [assign_motion_words(recording, codebook) for recording in recordings[len(training_paths) :]]
    return train_model(training_recordings, codebook, "yolox"), dict(zip(numbers, clips, strict=True))


@pytest.fixture
def camera(model_and_clips, tmp_path):
    return Ped1Camera(tmp_path, *model_and_clips)


def test_lawn_crosser_has_own_alert(camera):
    cyclist_alert, *other_alerts = camera.play_clip(LAWN_CLIP)
    assert not camera.is_on_lawn(cyclist_alert.track)
    assert any(camera.is_on_lawn(alert.track) for alert in other_alerts)


def test_verdicts_on_cyclists_do_not_silence_lawn_crosser(camera):
    alerts = [alert for number in (1, 2, 3, 15, 29) for alert in camera.play_clip(number)]
    assert len(alerts) >= 5
    camera.set_verdicts(alerts, "normal")
    assert {camera.is_on_lawn(alert.track) for alert in camera.play_clip(LAWN_CLIP)} == {True}


def test_never_label_with_three_examples_silences_other_cyclists(camera):
    alerts = [max(camera.play_clip(number), key=lambda alert: alert.score) for number in NAMED_CLIPS]
    for alert in alerts:
        camera.commands.assign_label(CAMERA_NAME, alert.id, "cyclist")
    camera.commands.set_label_policy(CAMERA_NAME, "cyclist", "never")
    alerts_by_clip = [camera.play_clip(number) for number in OTHER_CYCLIST_CLIPS]
    assert sum(map(bool, alerts_by_clip)) <= 1
    assert not any(alert.name for alerts in alerts_by_clip for alert in alerts)
    silenced_ids = {near_miss.id for _, near_miss in camera.near_miss_events if near_miss.name == "cyclist"}
    assert len(silenced_ids) >= len(OTHER_CYCLIST_CLIPS) - 1
    assert any(camera.is_on_lawn(alert.track) for alert in camera.play_clip(LAWN_CLIP))
