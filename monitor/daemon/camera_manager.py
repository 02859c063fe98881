"""Starts, reconfigures, polls and stops the camera pipelines."""

import math
from collections import deque
from collections.abc import Mapping

from monitor.common.clock import Now, read_clock
from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.camera_registry import CameraRegistry
from monitor.daemon.camera_spec import CameraSpec
from monitor.daemon.feedback_controller import FeedbackController
from monitor.daemon.pipeline_factory import PipelineFactory
from monitor.daemon.status import CameraStatus
from monitor.storage.arming_store import ArmingStore

MIN_CAMERAS_PER_POLL = 32
"""With more cameras than this, they are polled in round-robin order."""

MAX_CAMERA_POLL_INTERVAL_S = 1.0


class CameraManager:
    """Keeps the `CameraRegistry` in line with the config, and collects each camera's status."""

    def __init__(
        self,
        cameras: CameraRegistry,
        pipeline_factory: PipelineFactory,
        feedback_controller: FeedbackController,
        arming_store: ArmingStore,
    ) -> None:
        self._cameras = cameras
        self._pipeline_factory = pipeline_factory
        self._feedback_controller = feedback_controller
        self._arming_store = arming_store
        self._poll_order: deque[CameraPipeline] = deque()
        self._statuses: dict[str, CameraStatus] = {}

    def create_pipelines(self, camera_specs: Mapping[str, CameraSpec], now: Now) -> dict[str, CameraPipeline]:
        """Load a pipeline for each camera that is new or must restart. No running camera is changed, even on error."""
        new_pipelines = {}
        for camera_name, spec in camera_specs.items():
            running_pipeline = self._cameras.get(camera_name)
            if running_pipeline:
                if _can_keep_running(running_pipeline.spec, spec):
                    continue
                running_pipeline.flush(now)
            pipeline = self._pipeline_factory.create_pipeline(camera_name, spec, now)
            self._feedback_controller.reload_feedback(pipeline)
            new_pipelines[camera_name] = pipeline
        return new_pipelines

    def apply_specs(
        self, camera_specs: Mapping[str, CameraSpec], new_pipelines: Mapping[str, CameraPipeline], now: Now
    ) -> None:
        """Switch to `camera_specs`, with the `new_pipelines` that `create_pipelines` returned. It does not raise."""
        cameras = self._cameras
        self._close_obsolete_pipelines(camera_specs)
        for camera_name, pipeline in cameras.items():
            with cameras.isolate_failure(pipeline):
                pipeline.update_config(camera_specs[camera_name], now)
        cameras.set_pipelines({name: new_pipelines.get(name) or cameras[name] for name in camera_specs})
        for pipeline in new_pipelines.values():
            # The final evidence of a replaced pipeline may have changed a suppression or a label.
            with cameras.isolate_failure(pipeline):
                self._feedback_controller.reload_feedback(pipeline)
        self._poll_order = deque(cameras.values())
        self._statuses = {}

    def poll_cameras(self, poll_interval_s: float, now: Now) -> None:
        """Poll enough cameras to reach each one every `MAX_CAMERA_POLL_INTERVAL_S`, or all after a config change.

        Args:
            poll_interval_s: The time between two calls.
            now: The current time.
        """
        camera_count = len(self._poll_order)
        poll_count = camera_count
        if self._statuses:
            required_count = math.ceil(camera_count * poll_interval_s / MAX_CAMERA_POLL_INTERVAL_S)
            poll_count = min(camera_count, max(MIN_CAMERAS_PER_POLL, required_count))
        for _ in range(poll_count):
            self._poll_order.rotate(-1)
            pipeline = self._poll_order[-1]
            with self._cameras.isolate_failure(pipeline):
                self._poll_camera(pipeline, now)

    def get_camera_statuses(self) -> tuple[CameraStatus, ...]:
        """Return each camera's status as of its last poll."""
        return tuple(self._statuses.values())

    def close(self) -> None:
        """Close all pipelines."""
        self._close_obsolete_pipelines({})

    def _poll_camera(self, pipeline: CameraPipeline, now: Now) -> None:
        pipeline.update_arming(self._arming_store.is_armed(pipeline.name), now)
        try:
            pipeline.poll(now)
        finally:
            self._statuses[pipeline.name] = pipeline.get_status(now)
        self._feedback_controller.save_evidence(pipeline)

    def _close_obsolete_pipelines(self, camera_specs: Mapping[str, CameraSpec]) -> None:
        """Remove and close each pipeline that `camera_specs` omits or restarts."""
        kept_pipelines = {}
        obsolete_pipelines = []
        for camera_name, pipeline in self._cameras.items():
            if camera_name in camera_specs and _can_keep_running(pipeline.spec, camera_specs[camera_name]):
                kept_pipelines[camera_name] = pipeline
            else:
                obsolete_pipelines.append(pipeline)
        self._cameras.set_pipelines(kept_pipelines)
        for pipeline in obsolete_pipelines:
            with self._cameras.isolate_failure(pipeline):
                pipeline.close(read_clock())
            with self._cameras.isolate_failure(pipeline):
                self._feedback_controller.save_evidence(pipeline)


def _can_keep_running(current_spec: CameraSpec, new_spec: CameraSpec) -> bool:
    return current_spec.restart_key == new_spec.restart_key
