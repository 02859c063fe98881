"""The alert record, and the events of its lifecycle.

Field names and their order are the JSON keys of the API, the webhooks, `scan` and `alerts.db`.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec

from monitor.common.clock import to_utc_datetime

AlertKind = Literal["behaviour", "presence", "camera", "test"]
EventType = Literal["started", "named", "snapshot", "ended"]
Verdict = Literal["none", "normal", "real"]
MediaExtension = Literal["jpg", "mp4"]

CAMERA_ALERT_KINDS: tuple[AlertKind, ...] = ("behaviour", "presence", "camera")
"""The kinds of alert that a camera can raise."""

_ID_RANDOM_BYTES = 6


class BaseAlert(msgspec.Struct, frozen=True, kw_only=True):
    """The fields that alerts from cameras and from recordings have in common.

    Attributes:
        id: Unique identifier.
        kind: What raised the alert.
        source: Camera name or video path.
        track: ID of the first track involved.
        start_s: Start time, from the start of the camera connection or of the video file.
        end_s: End time on the same timeline, or None while the alert is active.
        score: Maximum score so far.
        reason: Explanation for the operator.
        cause: Machine-readable category of `reason`.
        name: Name of the behaviour label that the episode matches.
        window: The sliding window whose score exceeded the threshold: "short" or "long".
        people: Number of tracks involved.
    """

    id: str
    kind: AlertKind
    source: str
    track: int | None = None
    start_s: float | None = None
    end_s: float | None = None
    score: float | None = None
    reason: str
    cause: str
    name: str | None = None
    window: str | None = None
    people: int = 0


class Alert(BaseAlert, frozen=True, kw_only=True):
    """An alert from the daemon.

    Attributes:
        start_utc: Wall-clock start time.
        end_utc: Wall-clock end time, or None while the alert is active.
        model: ID of the model that scored the episode.
        url: The alert's page in the dashboard, if `external_url` is set.
    """

    start_utc: datetime
    end_utc: datetime | None = None
    model: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class AlertEvent:
    """A change of an alert, as delivered to receivers.

    Attributes:
        number: Position of the event in the outbox.
        event_type: What changed.
        alert: The changed alert.
    """

    number: int
    event_type: EventType
    alert: Alert


def generate_alert_id(unix_time_s: float) -> str:
    """Return a new alert ID, which is also the file name stem of the alert's media.

    The ID is a UTC timestamp with a random suffix, so a change of the system clock cannot repeat one.
    """
    return f"{to_utc_datetime(unix_time_s):%Y%m%dT%H%M%SZ}-{secrets.token_hex(_ID_RANDOM_BYTES)}"


def create_test_alert(unix_time_s: float) -> Alert:
    """Return the alert that `slda-monitor test-alert` sends."""
    return Alert(
        id=generate_alert_id(unix_time_s),
        kind="test",
        source="test",
        reason="Test alert from slda-monitor",
        cause="test",
        start_utc=to_utc_datetime(unix_time_s),
    )
