"""Records of what MQTT brokers retain, so that retention can clear it after a restart."""

import sqlite3
from contextlib import suppress

from monitor.storage.sqlite import Database


class MqttRecordStore:
    """Stores the cameras that have retained topics. Any thread may use it. Database errors are ignored.

    A namespace is a broker address with a topic prefix.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def load_or_initialize_cameras(self, namespace: str) -> dict[str, float | None]:
        """Return the cameras with retained topics in `namespace`, each with its snapshot's Unix time or None.

        Releases up to 0.2.0 recorded none, so an unknown namespace is initialized from each camera's last alert.
        """
        with suppress(sqlite3.Error):
            rows = self._database.fetch_all(
                "SELECT camera, snapshot_utc FROM mqtt_cameras WHERE namespace = ?", namespace
            )
            if rows:
                return dict(rows)
        try:
            rows = self._database.fetch_all("SELECT camera, max(start_utc) FROM alerts GROUP BY camera")
        except sqlite3.Error:
            return {}
        for camera, snapshot_utc in rows:
            self.save_camera(namespace, camera, snapshot_utc)
        return dict(rows)

    def save_camera(self, namespace: str, camera: str, snapshot_utc: float | None) -> None:
        """Record that `camera` has retained topics in `namespace`, and the Unix time of its retained snapshot."""
        self._database.try_execute(
            "REPLACE INTO mqtt_cameras (namespace, camera, snapshot_utc) VALUES (?, ?, ?)",
            namespace,
            camera,
            snapshot_utc,
        )

    def delete_camera(self, namespace: str, camera: str) -> None:
        """Record that `camera` has no retained topics in `namespace`."""
        self._database.try_execute("DELETE FROM mqtt_cameras WHERE namespace = ? AND camera = ?", namespace, camera)
