"""Operator feedback: drawn zones, suppressions from the verdict `normal`, snoozes and labels."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import msgspec

from monitor.alerts.alert import Alert
from monitor.alerts.evidence import Evidence
from monitor.config.schedule import parse_weekly_interval
from monitor.config.schema import ZoneConfig, format_validation_error
from monitor.model.labels import BehaviourLabel
from monitor.scoring.suppression import SuppressionRule

MAX_SPANS_PER_ZONE = 14


class DrawnZone(msgspec.Struct, frozen=True):
    """A zone that was drawn in the dashboard.

    Attributes:
        action: Whether people in the zone are ignored or raise a presence alert.
        area: The polygon's vertices as (x, y), in fractions of the frame's width and height.
        hours: The weekly intervals in which the zone is active, such as "Mon-Fri 08:00-18:00". Empty means always.
    """

    action: Literal["ignore", "alert"]
    area: list[tuple[float, float]]
    hours: list[str] = msgspec.field(default_factory=list)

    def to_zone(self) -> ZoneConfig:
        """Validate the zone and convert it to the type of a configured zone.

        Raises:
            ValueError: `area` or `hours` is invalid. The message is one line for the user.
        """
        if not all(0 <= coordinate <= 1 for vertex in self.area for coordinate in vertex):
            raise ValueError("coordinates must be from 0 to 1")
        if len(self.hours) > MAX_SPANS_PER_ZONE:
            raise ValueError(f"a zone has at most {MAX_SPANS_PER_ZONE} spans of hours")
        intervals = tuple(parse_weekly_interval(text) for text in self.hours)
        try:
            return ZoneConfig(action=self.action, area=tuple(self.area), hours=intervals)
        except ValueError as error:
            raise ValueError(format_validation_error(error)) from None


class StoredSuppression(msgspec.Struct, frozen=True):
    """The effect of the verdict `normal` on one alert. It outlives the alert, so it copies the fields that it needs.

    Attributes:
        alert_id: The alert that has the verdict.
        cause: The alert's cause.
        reason: The alert's description for people.
        start_utc: The alert's start time.
        rule: The behaviour to suppress. None for the cause `hour`, where the hour of `start_utc` is what is normal.
    """

    alert_id: str
    cause: str
    reason: str
    start_utc: datetime
    rule: SuppressionRule | None = msgspec.field(name="lesson")


@dataclass(frozen=True)
class CameraFeedback:
    """All operator feedback for one camera.

    Attributes:
        zones: The drawn zones by name.
        suppressions: The active suppressions, newest first.
        snoozed_until_utc: The Unix time at which the snooze ends, or 0.
        labels: The behaviour labels and their examples.
    """

    zones: dict[str, DrawnZone] = field(default_factory=dict)
    suppressions: list[StoredSuppression] = field(default_factory=list)
    snoozed_until_utc: float = 0
    labels: list[BehaviourLabel] = field(default_factory=list)


def build_suppression(alert: Alert, evidence: Evidence | None, silence_falls: bool = False) -> StoredSuppression | None:
    """Return the suppression that the verdict `normal` on `alert` would create, or None if it would have no effect.

    Args:
        alert: The alert that gets the verdict.
        evidence: Its evidence, if that is still stored.
        silence_falls: The operator's confirmation. Without it, a rule that would silence falls is not created.
    """
    rule = evidence.suppression_rule if evidence else None
    if rule and rule.needs_confirmation:
        rule = msgspec.structs.replace(rule, silences_falls=True) if silence_falls else None
    if rule is None and alert.cause != "hour":
        return None
    return StoredSuppression(alert.id, alert.cause, alert.reason, alert.start_utc, rule)
