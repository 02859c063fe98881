"""The state of each camera's `armed` switch."""

import threading

from monitor.storage.sqlite import Database


class ArmingStore:
    """Keeps the disarmed cameras in memory and in `alerts.db`. Any thread may use it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._disarmed_cameras = {camera for (camera,) in database.fetch_all("SELECT camera FROM disarmed")}

    def is_armed(self, camera: str) -> bool:
        """Return whether `camera` may raise alerts about people. This method never blocks."""
        return camera not in self._disarmed_cameras

    def set_armed(self, camera: str, is_armed: bool) -> None:
        """Arm or disarm `camera`. If the write fails, the change lasts until the next restart."""
        with self._lock:
            if is_armed:
                self._disarmed_cameras.discard(camera)
                self._database.try_execute("DELETE FROM disarmed WHERE camera = ?", camera)
            else:
                self._disarmed_cameras.add(camera)
                self._database.try_execute("REPLACE INTO disarmed (camera) VALUES (?)", camera)
