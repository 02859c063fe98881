"""Alerts for the mere presence of a person: in an alert zone, or during a quiet hour."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from monitor.alerts.fault_debouncer import FaultDebouncer
from monitor.alerts.lifecycle import ActiveAlerts
from monitor.alerts.occupancy import get_hour_slot
from monitor.alerts.zones import mask_inside_zone
from monitor.common.clock import Now
from monitor.config.schema import ZoneConfig

END_TIMEOUT_S = 60.0
"""A person who appears within this time of the previous one extends the same alert."""


@dataclass(frozen=True)
class _Observation:
    unix_time_s: float
    time_s: float
    max_person_count: int


class PresenceAlerter:
    """Keeps at most one active alert for each zone, and one for quiet hours."""

    def __init__(self, active_alerts: ActiveAlerts) -> None:
        self._active_alerts = active_alerts
        # The key is the zone name, or None for a quiet hour.
        self._debouncer = FaultDebouncer[str | None, _Observation](END_TIMEOUT_S)
        self._suppressed_slots: set[tuple[int, int]] = set()

    def set_suppressed_hours(self, local_times: Iterable[datetime]) -> None:
        """Raise no quiet-hour alert in the hour slots of `local_times`, which the operator has marked as normal."""
        self._suppressed_slots = {get_hour_slot(local_time) for local_time in local_times}

    def process_frame(
        self,
        person_rows: np.ndarray,
        zones: Mapping[str, ZoneConfig],
        quiet_hour_reason: str | None,
        local_time: datetime,
        frame_time: Now,
    ) -> None:
        """Start or extend the alerts for one frame.

        Args:
            person_rows: The measurements of the tracks that count as people. Shape (person_count,).
            zones: The camera's zones, by name.
            quiet_hour_reason: The alert message if the hour is quiet, otherwise None.
            local_time: The time of the frame in the camera's time zone.
            frame_time: The wall-clock time of the frame, and the current monotonic time.
        """
        if not len(person_rows):
            return
        for zone_name, zone in zones.items():
            if zone.action != "alert":
                continue
            zone_rows = person_rows[mask_inside_zone(zone, person_rows, local_time)]
            if len(zone_rows):
                self._record_presence(zone_name, zone_rows, f"Person in the zone {zone_name}", frame_time)
        if quiet_hour_reason and get_hour_slot(local_time) not in self._suppressed_slots:
            self._record_presence(None, person_rows, quiet_hour_reason, frame_time)

    def end_expired_alerts(self, monotonic_s: float) -> None:
        """End each alert that has had no person for `END_TIMEOUT_S`. `math.inf` ends all of them."""
        for zone_name, observation in self._debouncer.pop_recovered(monotonic_s):
            start_s = self._active_alerts.get_alert(zone_name).start_s or 0
            end_s = max(observation.time_s, start_s)  # The stream time restarts at 0 with each connection.
            self._active_alerts.end_alert(
                zone_name, observation.unix_time_s, end_s=end_s, people=observation.max_person_count
            )

    def _record_presence(self, zone_name: str | None, rows: np.ndarray, reason: str, frame_time: Now) -> None:
        time_s = round(float(rows["time_s"][0]), 3)
        self._active_alerts.start_alert(
            zone_name,
            frame_time.unix_time_s,
            track=int(rows["track"][0]),
            start_s=time_s,
            reason=reason,
            cause="hour" if zone_name is None else "zone",
            people=len(rows),
        )
        previous = self._debouncer.get_last_observation(zone_name)
        max_person_count = max(len(rows), previous.max_person_count if previous else 0)
        observation = _Observation(frame_time.unix_time_s, time_s, max_person_count)
        self._debouncer.record_observation(zone_name, frame_time.monotonic_s, observation)
