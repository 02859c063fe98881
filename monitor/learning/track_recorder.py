"""Records one camera's tracks for learning. A storage failure loses training data, but does not stop alerts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

import numpy as np

from monitor.alerts.occupancy import QuietHours, estimate_quiet_hours
from monitor.common.clock import Now
from monitor.learning.hourly_counter import HourlyCounter
from monitor.learning.learner import Learner
from monitor.learning.track_index_writer import TrackIndexWriter
from monitor.learning.write_guard import WriteGuard
from monitor.measurements.codebook import Codebook
from monitor.measurements.track_buffer import BufferedTrack, TrackBuffer
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.model.labels import BehaviourLabel
from monitor.storage.track_index import TrackIndex
from monitor.storage.training_store import TrainingStore

FLUSH_INTERVAL_S = 5.0
IDLE_FLUSH_INTERVAL_S = 60.0
"""The flush interval while no track has ended."""

TIMEOUT_CHECK_INTERVAL_S = 1.0
MAX_PENDING_TRACKS = 1000
MIN_UNCHANGED_VIEW_SIMILARITY = 0.99

MAX_PRESENCE_BUDGET_FRACTION = 0.5
"""The largest fraction of the false-alert budget that alerts in quiet hours may use."""


@dataclass(frozen=True)
class RecorderSettings:
    """The camera settings that affect recording.

    Attributes:
        detector_name: The detector that measures the camera's tracks.
        fixed_model: The model from the config file. If it is None, the camera learns its own.
        is_file_source: Whether the source is a video file, whose view is unrelated to the stored views.
        timezone: The time zone of the hourly counts. None is the system's.
        false_alerts_per_day: The camera's whole false-alert budget.
    """

    detector_name: str
    fixed_model: CameraModel | None
    is_file_source: bool
    timezone: tzinfo | None
    false_alerts_per_day: float


class TrackRecorder:
    """Buffers active tracks, and passes ended ones to the learner, the hourly counts and the track index.

    Attributes:
        learner: None if the camera has a fixed model.
        view: The camera's current view, if known.
        quiet_hours: The hours that the stored counts show to be normally empty.
    """

    def __init__(
        self,
        camera_name: str,
        settings: RecorderSettings,
        training_store: TrainingStore,
        state_directory: Path,
        now: Now,
    ) -> None:
        self._settings = settings
        self._training_store = training_store
        self.learner: Learner | None = None
        if settings.fixed_model is None:
            self.learner = Learner(training_store, state_directory, camera_name, settings.detector_name)
        self.view: View | None = None
        if not settings.is_file_source:
            self.view = next(iter(training_store.load_views().values()), None)
        self._view_id: int | None = None
        self._track_buffer = TrackBuffer()
        self._pending_tracks: list[BufferedTrack] = []
        self._hourly_counter = HourlyCounter()
        self._index_writer = TrackIndexWriter(TrackIndex(state_directory, camera_name), camera_name, now.monotonic_s)
        self._write_guard = WriteGuard(f"{camera_name}: cannot store training data, so it is not learning")
        self._stream_start_unix_time_s = now.unix_time_s
        self._last_timeout_check_time_s = -math.inf
        self._last_poll_monotonic_s = now.monotonic_s
        self._last_flush_monotonic_s = now.monotonic_s
        self.quiet_hours: QuietHours
        self._update_quiet_hours(now)

    @property
    def model(self) -> CameraModel | None:
        """The fixed model, or the latest learned one."""
        return self.learner.model if self.learner else self._settings.fixed_model

    @property
    def codebook(self) -> Codebook | None:
        """The codebook with which the reader should quantize descriptors, if there is one yet."""
        fixed_model = self._settings.fixed_model
        if fixed_model:
            return fixed_model.codebook
        return self.learner.codebook if self.learner else None

    @property
    def model_labels(self) -> Sequence[BehaviourLabel]:
        """The labels of `model` or, without one, the labels that the next model will inherit."""
        fixed_model = self._settings.fixed_model
        if fixed_model:
            return fixed_model.labels
        return self.learner.labels if self.learner else ()

    @property
    def active_tracks(self) -> Mapping[int, BufferedTrack]:
        """The buffered tracks, by track id."""
        return self._track_buffer.active_tracks

    def update_settings(self, settings: RecorderSettings, now: Now) -> None:
        """Apply a new time zone or budget. The other settings must be unchanged."""
        self._settings = settings
        self._update_quiet_hours(now)

    def is_new_view(self, view: View) -> bool:
        """Return whether `view` differs from the current view."""
        return self.view is None or view.compute_similarity(self.view) < MIN_UNCHANGED_VIEW_SIMILARITY

    def register_view(self, view: View, now: Now) -> None:
        """Record a view that the reader sent. Call it for every view, so that a failed write is retried."""
        if self.is_new_view(view):
            self.flush(now)
            self.view = view
            self._view_id = None
        if self._view_id is None:
            with self._write_guard.suppress_errors():
                self._view_id = self._training_store.register_view(view, now.unix_time_s)

    def add_frame(self, time_s: float, unix_time_s: float, rows: np.ndarray, descriptors: np.ndarray | None) -> None:
        """Buffer one frame's measurements, and queue the tracks that have timed out.

        Args:
            time_s: The stream time of the frame.
            unix_time_s: The wall-clock time of the frame.
            rows: The frame's measurements. Shape (row_count,).
            descriptors: The motion descriptor of each row, or None. Shape (row_count, DESCRIPTOR_SIZE).
        """
        self._stream_start_unix_time_s = unix_time_s - time_s
        if abs(time_s - self._last_timeout_check_time_s) >= TIMEOUT_CHECK_INTERVAL_S:
            self._last_timeout_check_time_s = time_s
            self.end_tracks(time_s)
        self._track_buffer.add_frame(rows, descriptors)

    def select_person_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` whose track has lasted long enough to count as a person."""
        return self._track_buffer.select_person_rows(rows)

    def exclude_active_tracks(self) -> None:
        """Exclude every active track from the training store, the hourly counts and the track index."""
        for track in self.active_tracks.values():
            track.is_learnable = False

    def end_tracks(self, time_s: float = math.inf) -> None:
        """Queue the tracks that have timed out at the stream time `time_s`, by default all of them."""
        self._hourly_counter.count_people(self.active_tracks.values())
        ended_tracks = [track for track in self._track_buffer.pop_ended_tracks(time_s) if track.is_learnable]
        if not ended_tracks:
            return
        self._pending_tracks = (self._pending_tracks + ended_tracks)[-MAX_PENDING_TRACKS:]
        self._index_writer.add_tracks(ended_tracks, self._stream_start_unix_time_s)
        if self._index_writer.is_full:
            self.flush_track_index()

    def poll(self, is_observing: bool, now: Now) -> None:
        """Do the periodic writes and load any new model.

        Args:
            is_observing: Whether the time since the last call counts as usable video.
            now: The current time.
        """
        if self.learner and self.learner.needs_reset:
            self._reset_incompatible_state(self.learner, now)
        if is_observing:
            self._hourly_counter.add_observed_time(now.monotonic_s - self._last_poll_monotonic_s)
        self._last_poll_monotonic_s = now.monotonic_s
        has_hour_changed = self._hourly_counter.has_hour_changed(now.unix_time_s, self._settings.timezone)
        flush_interval_s = FLUSH_INTERVAL_S if self._pending_tracks else IDLE_FLUSH_INTERVAL_S
        if has_hour_changed or now.monotonic_s - self._last_flush_monotonic_s >= flush_interval_s:
            self._flush_training_data(now)
        self._index_writer.flush_if_due(self.model, self.view, now.monotonic_s)
        if has_hour_changed:
            self._update_quiet_hours(now)
        if self.learner:
            self.learner.reload_model()

    def flush(self, now: Now) -> None:
        """Write all ended tracks and counts."""
        self._flush_training_data(now)
        self.flush_track_index()

    def flush_track_index(self) -> None:
        """Make all ended tracks available to similarity search."""
        self._index_writer.flush(self.model, self.view)

    def _reset_incompatible_state(self, learner: Learner, now: Now) -> None:
        learner.reset_incompatible_state(now.unix_time_s)
        if not learner.needs_reset:
            self.view = None
            self._view_id = None
            self._update_quiet_hours(now)

    def _update_quiet_hours(self, now: Now) -> None:
        settings = self._settings
        self._hourly_counter.start_hour(now.unix_time_s, settings.timezone)
        hourly_counts = self._training_store.load_hourly_counts()
        presence_budget_per_day = MAX_PRESENCE_BUDGET_FRACTION * settings.false_alerts_per_day
        self.quiet_hours = estimate_quiet_hours(hourly_counts, settings.timezone, presence_budget_per_day)

    def _flush_training_data(self, now: Now) -> None:
        counter = self._hourly_counter
        counter.count_people(self.active_tracks.values())
        duration_s = counter.observed_duration_s
        if duration_s or self._pending_tracks:
            with self._write_guard.suppress_errors():
                self._training_store.add_hourly_count(counter.hour_start_utc, duration_s, counter.person_count)
                if self.learner and self._view_id is not None:
                    self.learner.add_tracks(now.unix_time_s, self._view_id, duration_s, self._pending_tracks)
        self._pending_tracks = []
        counter.clear_counts()
        self._last_flush_monotonic_s = now.monotonic_s
