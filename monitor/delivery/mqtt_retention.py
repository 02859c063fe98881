"""Applies `retention` to the messages that an MQTT broker retains."""

import logging
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

from monitor.config.schema import ReceiverConfig
from monitor.delivery.home_assistant import build_discovery_messages, format_camera_topic
from monitor.storage.mqtt_records import MqttRecordStore

UNKNOWN_SNAPSHOT_UTC = 0.0
"""For a camera with no record and no stored alert. Any snapshot from an earlier release has expired."""

_RETAINED_CAMERA_SUBTOPICS = ("snapshot", "state", "armed", "active")

logger = logging.getLogger(__name__)


@dataclass
class MqttRetentionPolicy:
    """What brokers may retain. The main loop writes it, and the delivery workers read it.

    Attributes:
        cutoff_utc: Snapshots from before this Unix time have expired.
        future_cutoff_utc: Snapshots dated after this Unix time have a wrong date, and expire too.
        cameras: The configured cameras. None until the daemon has loaded them, so that a start clears nothing.
        namespaces: The namespaces of the configured MQTT receivers.
    """

    cutoff_utc: float = -math.inf
    future_cutoff_utc: float | None = None
    cameras: frozenset[str] | None = None
    namespaces: set[str] = field(default_factory=set)

    def is_expired(self, snapshot_utc: float) -> bool:
        """Return whether a snapshot with the Unix time `snapshot_utc` must be cleared."""
        future_cutoff_utc = self.future_cutoff_utc
        return snapshot_utc < self.cutoff_utc or (future_cutoff_utc is not None and snapshot_utc > future_cutoff_utc)


def format_namespace(receiver: ReceiverConfig) -> str:
    """Return the broker address and topic prefix under which `receiver` publishes."""
    return f"{receiver.url.host}/{receiver.topic}"


class RetainedTopicTracker:
    """Tracks one receiver's retained topics across restarts. Only that receiver's worker thread uses it.

    Args:
        receiver: An MQTT receiver.
        record_store: Persists the records.
        policy: Decides what has expired.
        clear_topic: Deletes a retained message. If it raises, the record stays and the next call retries.
    """

    def __init__(
        self,
        receiver: ReceiverConfig,
        record_store: MqttRecordStore,
        policy: MqttRetentionPolicy,
        clear_topic: Callable[[str], None],
    ) -> None:
        self._topic_prefix = receiver.topic
        self._namespace = format_namespace(receiver)
        self._record_store = record_store
        self._policy = policy
        self._clear_topic = clear_topic

    @cached_property
    def _snapshot_times_utc(self) -> dict[str, float | None]:
        """By camera. It is loaded on first use, which is after the last write of the worker that this one replaces."""
        return self._record_store.load_or_initialize_cameras(self._namespace)

    def record_snapshot(self, camera: str, snapshot_utc: float | None) -> None:
        """Store the Unix time of the retained snapshot of `camera`, or None if it has none."""
        self._snapshot_times_utc[camera] = snapshot_utc
        self._record_store.save_camera(self._namespace, camera, snapshot_utc)

    def record_cameras(self, cameras: Collection[str]) -> None:
        """Store that `cameras` have retained topics. Call it before publishing them."""
        for camera in cameras:
            if camera not in self._snapshot_times_utc:
                self.record_snapshot(camera, UNKNOWN_SNAPSHOT_UTC)

    def clear_expired_topics(self, running_cameras: Collection[str]) -> None:
        """Clear expired snapshots, and all topics of cameras that are neither configured nor running."""
        configured_cameras = self._policy.cameras
        if configured_cameras is None:
            return
        for camera, snapshot_utc in list(self._snapshot_times_utc.items()):
            if camera not in configured_cameras and camera not in running_cameras:
                self._clear_camera(camera)
            elif snapshot_utc is not None and self._policy.is_expired(snapshot_utc):
                self._clear_snapshot(camera)

    def clear_abandoned_snapshots(self) -> None:
        """Clear all snapshots if no configured receiver uses this namespace, since nothing would expire them."""
        if self._namespace in self._policy.namespaces:
            return
        for camera, snapshot_utc in list(self._snapshot_times_utc.items()):
            if snapshot_utc is not None:
                self._clear_snapshot(camera)

    def _clear_snapshot(self, camera: str) -> None:
        self._clear_topic(f"{format_camera_topic(self._topic_prefix, camera)}/snapshot")
        if self._snapshot_times_utc[camera] != UNKNOWN_SNAPSHOT_UTC:
            logger.info(f"{camera}: cleared the retained MQTT snapshot.")
        self.record_snapshot(camera, None)

    def _clear_camera(self, camera: str) -> None:
        for topic in build_discovery_messages(self._topic_prefix, camera):
            self._clear_topic(topic)
        for subtopic in _RETAINED_CAMERA_SUBTOPICS:
            self._clear_topic(f"{format_camera_topic(self._topic_prefix, camera)}/{subtopic}")
        del self._snapshot_times_utc[camera]
        self._record_store.delete_camera(self._namespace, camera)
        logger.info(f"{camera}: cleared the retained MQTT topics of this removed camera.")
