"""Scoring the frames of several cameras in one batch."""

import pytest

from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.frame_batching import score_frame_batch
from monitor.scoring.online_scorer import ScorerBatch
from monitor.transport.messages import FrameResult
from testing.simulation import CameraSimulation
from testing.walks import VIEW, make_crowd, make_walk, train_test_model

RUNNER = make_walk((4, 2.5))


@pytest.fixture(scope="module")
def model():
    return train_test_model(make_crowd(30))


@pytest.mark.parametrize(
    ("owner_class", "method_name"),
    [(CameraPipeline, "prepare_frame"), (ScorerBatch, "_assign_track_slots"), (CameraPipeline, "process_scores")],
)
def test_batch_isolates_failing_camera(model, tmp_path, monkeypatch, owner_class, method_name):
    scorer_batches = {}
    cameras = [CameraSimulation(tmp_path, model, view=VIEW, scorer_batches=scorer_batches) for _ in range(5)]
    faulty_pipeline = cameras[3].pipeline
    faulty_source = faulty_pipeline._model_switcher.alerter.scorer._source
    original_method = getattr(owner_class, method_name)

    def fail_for_faulty_camera(self, *arguments):
        if self is faulty_pipeline or arguments[0] is faulty_source:
            raise ZeroDivisionError
        return original_method(self, *arguments)

    monkeypatch.setattr(owner_class, method_name, fail_for_faulty_camera)
    failed_pipelines = set()
    for row in RUNNER:
        frame = FrameResult(1, float(row["time_s"]), 0, row_bytes=row.tobytes())
        frames = [(camera.pipeline, frame) for camera in cameras]
        score_frame_batch(frames, cameras[0].now, lambda pipeline, _: failed_pipelines.add(pipeline))
    assert failed_pipelines == {faulty_pipeline}
    assert [len(camera.get_started_alerts("behaviour")) for camera in cameras] == [1, 1, 1, 0, 1]


def test_reconnections_release_shared_array_slots(model, tmp_path):
    scorer_batches = {}
    camera = CameraSimulation(tmp_path, model, view=VIEW, scorer_batches=scorer_batches)
    for connection_id in range(2, 60):
        camera.send_frame(FrameResult(connection_id, 0, 0, row_bytes=RUNNER[0].tobytes()))
    (batch,) = scorer_batches.values()
    pools = (batch._source_pool, batch._windows._track_pool, batch._windows._model_pool, batch._scene_maps._pool)
    assert [pool._capacity for pool in pools] == [1, 1, 1, 1]
