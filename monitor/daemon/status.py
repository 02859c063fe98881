"""The daemon's status, for the API and the metrics. A status object never changes, so any thread may read it.

The encoded field names are those of the HTTP API.
"""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from monitor.daemon.stream_faults import STREAM_FAULT_STATES
from monitor.measurements.image_status import ImageStatus

CAMERA_STATES = (
    *("connecting", "down", "ended", "learning", "watching"),
    *(image_status.value for image_status in ImageStatus if image_status != ImageStatus.OK),
    *STREAM_FAULT_STATES,
)

_TRANSIENT_STATES = (ImageStatus.LIGHTING, ImageStatus.AWAY)
"""Not logged, because every passing cloud and every cycle of a PTZ tour causes them."""

_LOGGED_PROGRESS_STEP_COUNT = 10

logger = logging.getLogger(__name__)


class LearningStatus(msgspec.Struct, frozen=True):
    """A camera's progress towards its first model.

    Attributes:
        progress: From 0 to 1.
        person_count: The number of people recorded.
        observed_duration_s: The duration of usable video.
        expected_finish_utc: None until a person has been recorded.
    """

    progress: float
    person_count: int = msgspec.field(name="people")
    observed_duration_s: float = msgspec.field(name="watched_s")
    expected_finish_utc: datetime | None


class CameraTotals(msgspec.Struct, frozen=True):
    """The fields of `ReaderCounters`, summed over all of a camera's reader processes, and two counters of the scorer.

    Attributes:
        reader_restarts: The number of times that the reader process was replaced.
        score_s: The camera's part of the time spent on scoring.
    """

    analysed_frames: float = 0.0
    shed_frames: float = 0.0
    damaged_frames: float = 0.0
    connections: float = 0.0
    decode_s: float = 0.0
    analyse_s: float = 0.0
    reader_restarts: float = 0.0
    score_s: float = 0.0


class CameraStatus(msgspec.Struct, frozen=True):
    """The status of one camera. Counts start at 0 when the daemon starts.

    Attributes:
        name: The camera's name.
        source: Its URL, without secrets.
        state: One of `CAMERA_STATES`.
        detail: A description of the state.
        is_up: Whether video is arriving.
        is_armed: Whether it raises alerts about people.
        learning: None once it has a model.
        model_id: The id of the model that is scoring. None for the prior model.
        is_model_converted: Whether that model is from an earlier release, and therefore has no routes.
        watched_causes: The causes that a behaviour alert can have now, apart from `name`.
        track_count: The number of tracks in the last frame.
        peak_score: The highest score of the last minute, or None if no track was scored.
        threshold: The score that raises an alert, including `threshold_correction`.
        calibrated_threshold: The score that raises an alert for a fall, or for a label with the policy `always`.
        threshold_correction: The amount by which recent false alerts have raised the threshold.
        frame_age_s: The largest delay of a frame between the last two heartbeats.
        totals: Frame counts and processing times.
        alert_counts: The number of alerts of each kind.
        snoozed_until_utc: The end of the current snooze, if any.
        label_alert_counts: The number of alerts with each label.
    """

    name: str
    source: str
    state: str
    detail: str
    is_up: bool = msgspec.field(name="up")
    is_armed: bool = msgspec.field(name="armed")
    learning: LearningStatus | None
    model_id: str | None = msgspec.field(name="model")
    is_model_converted: bool = msgspec.field(name="model_converted")
    watched_causes: tuple[str, ...]
    track_count: int = msgspec.field(name="tracks")
    peak_score: float | None = msgspec.field(name="score")
    threshold: float
    calibrated_threshold: float
    threshold_correction: float
    frame_age_s: float
    totals: CameraTotals
    alert_counts: dict[str, int] = msgspec.field(name="alerts")
    snoozed_until_utc: datetime | None
    label_alert_counts: dict[str, int] = msgspec.field(name="named")


@dataclass(frozen=True)
class ReceiverStatus:
    """The number of undelivered events of one receiver, and its delivery attempts by outcome."""

    name: str
    pending_event_count: int
    delivery_counts: dict[str, int]


@dataclass(frozen=True)
class DaemonStatus:
    """The status of the whole daemon.

    Attributes:
        monotonic_s: When this status was built.
        problem: Why the daemon as a whole is not making progress, or None.
        cameras: The status of each camera.
        receivers: The status of each receiver.
        dropped_message_counts: The number of unused reader messages, by reason.
        media_size_bytes: The disk usage of snapshots and clips.
        refused_media_count: The number of snapshots and clips that could not be written.
        unsaved_event_count: The number of events that are held in memory because they could not be written.
        is_reload_ok: False if the last config reload failed.
    """

    monotonic_s: float
    problem: str | None = None
    cameras: tuple[CameraStatus, ...] = ()
    receivers: tuple[ReceiverStatus, ...] = ()
    dropped_message_counts: dict[str, int] = field(default_factory=dict)
    media_size_bytes: int = 0
    refused_media_count: int = 0
    unsaved_event_count: int = 0
    is_reload_ok: bool = True


class PublishedState:
    """The values that the main loop writes and other threads read. Each is replaced by one atomic assignment.

    Attributes:
        status: The latest status.
        alert_revision: Increases whenever any alert changes, so that a client knows when to fetch them again.
    """

    def __init__(self, monotonic_s: float) -> None:
        self.status = DaemonStatus(monotonic_s)
        self.alert_revision = 0

    def increment_alert_revision(self) -> None:
        """Record that an alert has changed. Only the main loop may call this."""
        self.alert_revision += 1

    def get_camera_states(self) -> dict[str, str]:
        """Return each camera's state, by name."""
        return {camera.name: camera.state for camera in self.status.cameras}


class StateChangeLogger:
    """Logs each change of a camera's detail. During learning, it logs progress only at each tenth."""

    def __init__(self) -> None:
        self._state_keys: dict[str, Hashable] = {}

    def log_changes(self, camera_statuses: Sequence[CameraStatus]) -> None:
        """Compare `camera_statuses` with those of the previous call."""
        previous_keys = self._state_keys
        self._state_keys = {}
        for camera in camera_statuses:
            previous_key = previous_keys.get(camera.name)
            state_key = previous_key if camera.state in _TRANSIENT_STATES else _get_state_key(camera)
            if state_key != previous_key:
                logger.info(f"{camera.name}: {camera.detail}")
            self._state_keys[camera.name] = state_key


def _get_state_key(camera: CameraStatus) -> Hashable:
    if camera.learning and camera.state == "learning":
        return int(_LOGGED_PROGRESS_STEP_COUNT * camera.learning.progress), camera.watched_causes
    return camera.detail
