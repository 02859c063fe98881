"""Simulates weeks of one camera as measurements, which pass through the daemon's own scoring, learning and alerts."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from monitor.common.clock import DAY_S, HOUR_S
from monitor.daemon import simulated_camera
from monitor.measurements.schema import ABSENT_WORD, MEASUREMENT_DTYPE
from monitor.measurements.tables import TRACK_TIMEOUT_S
from monitor.measurements.view import THUMBNAIL_SIZE, View
from monitor.synthetic.renderer import FOCAL_LENGTH_PX, FRAME_SIZE, project_to_pixels
from monitor.synthetic.scenario import generate_scenario
from monitor.transport.messages import FrameResult

CAMERA_NAME = simulated_camera.CAMERA_NAME
FPS = 7
TIMEZONE = ZoneInfo("Europe/Berlin")

MONDAY_UNIX_TIME_S = datetime(2026, 10, 12, tzinfo=TIMEZONE).timestamp()
"""Local midnight, thirteen days before daylight saving time ends."""

SIMULATED_VIEW = View(
    np.random.default_rng(0).integers(256, size=THUMBNAIL_SIZE[::-1], dtype=np.uint8), FRAME_SIZE[0] / FRAME_SIZE[1]
)


def make_person_rows(seed, event=None, extra_dwell_s=0):
    """Return the measurements of a person who crosses the synthetic square, with times that start at 0.

    Args:
        seed: Selects the person and the route.
        event: An `EventKind` that the person performs, if any.
        extra_dwell_s: Extends the stop of a loitering person.
    """
    actor = (generate_scenario(seed, 0, [(0, event)]) if event else generate_scenario(seed, 1))[0]
    is_after_stop = np.arange(len(actor.times_s)) > 1
    actor = replace(actor, times_s=actor.times_s + extra_dwell_s * is_after_stop)
    times_s = np.arange(actor.times_s[0], actor.times_s[-1], 1 / FPS)
    positions_m = actor.interpolate_position(times_s).T
    foot_points_px = project_to_pixels(positions_m)
    heights_px = actor.height_m * FOCAL_LENGTH_PX / positions_m[:, 1:]
    velocity_noise = np.random.default_rng(seed).normal(0, 0.04, foot_points_px.shape)

    rows = np.zeros(len(times_s), MEASUREMENT_DTYPE)
    rows["time_s"] = times_s
    rows["confidence"] = 0.9
    rows["limb_word"] = ABSENT_WORD
    rows["limb_speed"] = np.nan
    rows["box"] = (np.tile(foot_points_px, 2) + heights_px * (-0.2, -1, 0.2, 0)) / (FRAME_SIZE * 2)
    rows["upright"] = heights_px * (0.4, 1) / FRAME_SIZE
    rows["velocity"] = (np.gradient(foot_points_px, axis=0) * FPS + heights_px * velocity_noise) / FRAME_SIZE[1]
    is_inside_frame = ((rows["box"] > 0) & (rows["box"] < 1)).all(axis=1)
    rows = rows[is_inside_frame]
    rows["time_s"] -= rows["time_s"][0]
    return rows


class CameraSimulation(simulated_camera.SimulatedCamera):
    """A `SimulatedCamera` in `TIMEZONE`, in which synthetic people appear one at a time."""

    def __init__(
        self,
        state_directory,
        model=None,
        start_unix_time_s=MONDAY_UNIX_TIME_S,
        false_alerts_per_day=1.0,
        view=SIMULATED_VIEW,
        **settings,
    ):
        super().__init__(
            state_directory,
            view,
            model,
            false_alerts_per_day,
            start_unix_time_s=start_unix_time_s,
            timezone=TIMEZONE,
            **settings,
        )
        self._last_track_id = 0

    def advance_to(self, day, hour):
        """Advance to the fractional local `hour`, `day` days after `MONDAY_UNIX_TIME_S`."""
        local_noon = datetime.fromtimestamp(MONDAY_UNIX_TIME_S + day * DAY_S + 12 * HOUR_S, TIMEZONE)
        target_time = local_noon.replace(hour=int(hour), minute=int(hour % 1 * 60))
        self.advance_time(target_time.timestamp() - self.unix_time_s)

    def simulate_track(self, rows):
        """Send `rows` as a new track, one row per frame, and return the alerts that started until it timed out."""
        previous_alert_count = len(self.get_started_alerts())
        start_unix_time_s = self.unix_time_s
        offsets_s = rows["time_s"].tolist()
        self._last_track_id += 1
        rows = rows.copy()
        rows["track"] = self._last_track_id
        rows["time_s"] += self.now.monotonic_s
        for row, offset_s in zip(rows, offsets_s, strict=True):
            self.unix_time_s = start_unix_time_s + offset_s
            self.send_frame(FrameResult(self._connection_id, float(row["time_s"]), 0, row_bytes=row.tobytes()))
        self.advance_time(TRACK_TIMEOUT_S + 1)
        return self.get_started_alerts()[previous_alert_count:]

    def simulate_working_day(self, day, person_count, seed=0):
        """Send regular people at random times from 08:00 to 18:00, and return the alerts that they started."""
        rng = np.random.default_rng([seed, day])
        alerts = []
        for hour in np.sort(rng.uniform(8, 18, person_count)).tolist():
            self.advance_to(day, hour)
            alerts += self.simulate_track(make_person_rows(int(rng.integers(1 << 30))))
        return alerts
