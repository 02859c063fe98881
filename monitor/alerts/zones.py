"""Selection of measurement rows by zone."""

from collections.abc import Mapping
from datetime import datetime

import cv2
import numpy as np

from monitor.config.schedule import is_within_schedule
from monitor.config.schema import ZoneConfig
from monitor.measurements.tables import compute_foot_points


def mask_inside_zone(zone: ZoneConfig, rows: np.ndarray, local_time: datetime) -> np.ndarray:
    """Return a boolean mask of the rows whose foot point is inside `zone` or on its edge.

    Args:
        zone: The polygon and its schedule. Outside the schedule, the mask is all false.
        rows: Measurements, shape (row_count,).
        local_time: The current time in the camera's time zone.
    """
    if not is_within_schedule(zone.hours, local_time):
        return np.zeros(len(rows), bool)
    polygon = np.array(zone.area, np.float32)
    foot_points = compute_foot_points(rows).tolist()
    return np.array([cv2.pointPolygonTest(polygon, point, False) >= 0 for point in foot_points], bool)


def mask_outside_ignore_zones(zones: Mapping[str, ZoneConfig], rows: np.ndarray, local_time: datetime) -> np.ndarray:
    """Return a boolean mask of the rows that are in no active zone with the action `ignore`."""
    ignore_masks = [mask_inside_zone(zone, rows, local_time) for zone in zones.values() if zone.action == "ignore"]
    if not ignore_masks:
        return np.ones(len(rows), bool)
    is_ignored: np.ndarray = np.any(ignore_masks, axis=0)
    return ~is_ignored
