"""Drives one camera's pipeline in simulated time, to evaluate the daemon on recorded measurements."""

import math
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any

import numpy as np

from monitor.alerts.alert import Alert, AlertKind, EventType
from monitor.alerts.near_miss import NearMiss, NearMissEventType
from monitor.common.clock import DAY_S, Now
from monitor.config.schema import CameraConfig
from monitor.config.urls import Address
from monitor.daemon.camera_pipeline import CameraPipeline
from monitor.daemon.camera_spec import CameraSpec
from monitor.daemon.frame_batching import score_frame_batch
from monitor.daemon.pipeline_factory import PipelineFactory
from monitor.daemon.status import CameraStatus
from monitor.learning.fit_process import fit_camera_model
from monitor.learning.retention import LearningRetention
from monitor.measurements.image_status import ImageStatus
from monitor.measurements.tables import group_rows_by_frame
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.reader.spec import ReaderSpec
from monitor.scoring.online_scorer import ScorerBatches
from monitor.storage.training_database import open_training_database
from monitor.storage.training_store import HISTORY_DAYS
from monitor.transport.messages import FrameResult, Heartbeat, ReaderCounters
from monitor.video.streams import StreamSource

CAMERA_NAME = "gate"

DEFAULT_START_UNIX_TIME_S = datetime(2026, 10, 12, 8, tzinfo=UTC).timestamp()
"""A Monday morning. It is constant, so that results do not depend on when they are measured."""

POLL_INTERVAL_S = 1.0
"""The interval of the periodic work during a replay, as in the daemon."""

RETENTION_INTERVAL_S = 60.0

_INSTANCE_ID = 1


class SimulatedCamera:
    """A `CameraPipeline` with a simulated clock and reader. Fits run inline, and take no simulated time.

    Args:
        state_directory: An existing directory for the learning state. A second instance on it acts like a restart.
        view: The view that the reader sends.
        model: A fixed model. Without one, the camera learns.
        false_alerts_per_day: The camera's budget.
        start_unix_time_s: The initial time.
        timezone: The camera's time zone.
        scorer_batches: Shared between cameras that are scored in one batch.
        **camera_settings: Further fields of `CameraConfig`.

    Attributes:
        pipeline: The camera's pipeline.
        events: Every published (event type, alert) pair.
        near_miss_events: Every published (event type, near miss) pair.
        fit_count: The number of fits so far, including that of the codebook.
        unix_time_s: The simulated time. The caller may set it, and also `is_up`, `image_status` and `view`.
    """

    def __init__(
        self,
        state_directory: Path,
        view: View,
        model: CameraModel | None = None,
        false_alerts_per_day: float = 1.0,
        *,
        start_unix_time_s: float = DEFAULT_START_UNIX_TIME_S,
        timezone: tzinfo = UTC,
        scorer_batches: ScorerBatches | None = None,
        **camera_settings: Any,
    ) -> None:
        self.state_directory = state_directory
        self.unix_time_s = start_unix_time_s
        self.events: list[tuple[EventType, Alert]] = []
        self.near_miss_events: list[tuple[NearMissEventType, NearMiss]] = []
        self.fit_count = 0
        self.is_up = True
        self.image_status = ImageStatus.OK
        self.view = view
        self._start_unix_time_s = start_unix_time_s
        self._connection_id = 1

        database = open_training_database(state_directory)
        self._retention = LearningRetention(database, state_directory)
        self._last_retention_unix_time_s = -math.inf
        self._pipeline_factory = PipelineFactory(
            state_directory,
            database,
            lambda event_type, alert: self.events.append((event_type, alert)),
            {} if scorer_batches is None else scorer_batches,
            publish_near_miss=lambda event_type, near_miss: self.near_miss_events.append((event_type, near_miss)),
        )
        self.training_store = self._pipeline_factory.create_training_store(CAMERA_NAME)
        camera_config = CameraConfig(url=Address("rtsp://127.0.0.1/gate"), **camera_settings)  # It is never opened.
        reader_spec = ReaderSpec(StreamSource.from_config(camera_config), "motion", None)
        spec = CameraSpec(camera_config, reader_spec, model, false_alerts_per_day, timezone)
        self.pipeline = self._pipeline_factory.create_pipeline(CAMERA_NAME, spec, self.now)
        self.poll()

    @property
    def now(self) -> Now:
        """The simulated clocks. The monotonic time is also the stream time."""
        return Now(self.unix_time_s, self.unix_time_s - self._start_unix_time_s)

    def get_status(self) -> CameraStatus:
        """Return the camera's status."""
        return self.pipeline.get_status(self.now)

    def get_started_alerts(self, kind: AlertKind | None = None) -> list[Alert]:
        """Return the alerts as they were when they started, optionally only those of one `kind`."""
        return [alert for event_type, alert in self.events if event_type == "started" and kind in (None, alert.kind)]

    def get_alerts(self) -> list[Alert]:
        """Return the latest version of each alert, in order of their start."""
        return list({alert.id: alert for _, alert in self.events}.values())

    def send_frame(self, frame: FrameResult) -> None:
        """Process one frame, and raise any exception that it causes."""
        score_frame_batch([(self.pipeline, frame)], self.now, _raise_error)

    def poll(self) -> None:
        """Send a heartbeat and an empty frame, do the periodic work, and run a fit if one is due."""
        if self.is_up:
            self.send_frame(
                FrameResult(self._connection_id, self.now.monotonic_s, 0, self.image_status, view=self.view)
            )
        self._poll_pipeline()

    def advance_time(self, duration_s: float, step_s: float = 1800) -> None:
        """Advance the clock by `duration_s`, and poll after each `step_s`."""
        end_unix_time_s = self.unix_time_s + duration_s
        while self.unix_time_s < end_unix_time_s:
            self.unix_time_s = min(self.unix_time_s + step_s, end_unix_time_s)
            self.poll()

    def replay_recording(self, rows: np.ndarray, duration_s: float) -> list[Alert]:
        """Send a recording from the current time on. It ends with a reconnection, so track ids may then repeat.

        Args:
            rows: The measurements in time order, with times from the start of the recording. Motion words are ignored.
            duration_s: The duration of the recording.

        Returns:
            The alerts that started.
        """
        previous_alert_count = len(self.get_started_alerts())
        start_unix_time_s = self.unix_time_s
        last_poll_unix_time_s = start_unix_time_s
        for frame_slice in group_rows_by_frame(rows):
            frame_rows = rows[frame_slice].copy()
            frame_unix_time_s = start_unix_time_s + float(frame_rows["time_s"][0])
            while frame_unix_time_s - self.unix_time_s > 1.5 * POLL_INTERVAL_S:
                self.advance_time(POLL_INTERVAL_S)
            self.unix_time_s = frame_unix_time_s
            time_s = self.now.monotonic_s
            frame_rows["time_s"] = time_s
            self.send_frame(FrameResult(self._connection_id, time_s, 0, row_bytes=frame_rows.tobytes()))
            if frame_unix_time_s - last_poll_unix_time_s >= POLL_INTERVAL_S:
                last_poll_unix_time_s = frame_unix_time_s
                self._poll_pipeline()
        self.advance_time(start_unix_time_s + duration_s - self.unix_time_s, POLL_INTERVAL_S)
        self._connection_id += 1
        self.poll()
        return self.get_started_alerts()[previous_alert_count:]

    def close(self) -> None:
        """Close the pipeline, which ends its alerts and writes its buffered data."""
        self.pipeline.close(self.now)

    def _poll_pipeline(self) -> None:
        now = self.now
        error_message = None if self.is_up else "It does not answer."
        heartbeat = Heartbeat(None, self.is_up, False, error_message, 0, ReaderCounters())
        self.pipeline.handle_heartbeat(_INSTANCE_ID, heartbeat, now)
        self.pipeline.poll(now)
        self._apply_retention()
        learner = self.pipeline.learner
        if learner and learner.try_start_fit(self.unix_time_s):
            fit_camera_model(self.training_store, self.state_directory, CAMERA_NAME, self.unix_time_s)
            learner.handle_fit_success()
            self.fit_count += 1

    def _apply_retention(self) -> None:
        if abs(self.unix_time_s - self._last_retention_unix_time_s) >= RETENTION_INTERVAL_S:
            self._last_retention_unix_time_s = self.unix_time_s
            self._retention.prune_expired(self.unix_time_s - HISTORY_DAYS * DAY_S, self.unix_time_s, {CAMERA_NAME})


def _raise_error(_pipeline: CameraPipeline, error: Exception) -> None:
    raise error
