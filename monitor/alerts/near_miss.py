"""Episodes that raised no alert and are kept only for review. They are never delivered.

The field names of `NearMiss` are the JSON keys of the API and of `alerts.db`.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from monitor.alerts.alert import generate_alert_id
from monitor.common.clock import to_utc_datetime
from monitor.scoring.episodes import Episode

NearMissKind = Literal["near_miss", "silenced"]
"""`near_miss` stayed under the threshold. `silenced` exceeded it, and matched a label with the policy `never`."""

NearMissEventType = Literal["started", "ended", "discarded"]

NEAR_MISS_ID_SUFFIX = "-near"
"""Distinguishes the snapshot of a near miss from an alert's, by its file name alone."""


class NearMiss(msgspec.Struct, frozen=True, kw_only=True):
    """An episode that raised no alert.

    Attributes:
        id: Unique identifier, and the file name stem of the snapshot.
        kind: Why it raised no alert.
        source: Camera name.
        track: ID of the track that `reason` describes.
        start_s: Start time, from the start of the camera connection.
        end_s: End time on the same timeline, or None while the episode is open.
        score: Maximum score.
        reason: Explanation for the operator.
        cause: Machine-readable category of `reason`.
        name: Name of the behaviour label that the episode matches.
        window: The sliding window that has the score: "short" or "long".
        people: Number of tracks involved.
        threshold: The camera's alert threshold. If it changed during the episode, this is the higher value.
        start_utc: Wall-clock start time.
        end_utc: Wall-clock end time, or None while the episode is open.
        model: ID of the model that scored the episode.
    """

    id: str
    kind: NearMissKind
    source: str
    track: int
    start_s: float
    end_s: float | None
    score: float
    reason: str
    cause: str
    name: str | None
    window: str
    people: int
    threshold: float
    start_utc: datetime
    end_utc: datetime | None
    model: str | None


type PublishNearMiss = Callable[[NearMissEventType, NearMiss], None]


def generate_near_miss_id(unix_time_s: float) -> str:
    """Return a new ID. Like an alert's, it starts with a timestamp."""
    return generate_alert_id(unix_time_s) + NEAR_MISS_ID_SUFFIX


class ActiveNearMisses:
    """Converts the near-miss and silenced episodes of one `EpisodePipeline` to events.

    Args:
        camera_name: The `source` of every near miss.
        publish_near_miss: Called after each change. Each `started` is followed by `ended` or `discarded`.
    """

    def __init__(self, camera_name: str, publish_near_miss: PublishNearMiss) -> None:
        self._camera_name = camera_name
        self._publish_near_miss = publish_near_miss
        self._near_misses: dict[int, NearMiss] = {}  # by episode number

    def apply_episode(
        self,
        episode: Episode,
        *,
        connection_start_unix_time_s: float,
        threshold: float,
        model_id: str | None,
        is_armed: bool,
    ) -> None:
        """Publish the start or the end of `episode`.

        Args:
            episode: From `EpisodePipeline.pop_unreported_episodes`.
            connection_start_unix_time_s: The wall-clock time of stream time 0.
            threshold: The camera's alert threshold.
            model_id: The ID of the model that scored it.
            is_armed: False if no alert may start now. An episode that starts then is never published.
        """
        if episode.end_s is not None:
            self._end_near_miss(episode, episode.end_s, threshold)
        elif is_armed and episode.number not in self._near_misses:
            start_unix_time_s = connection_start_unix_time_s + episode.start_s
            near_miss = NearMiss(
                id=generate_near_miss_id(start_unix_time_s),
                kind="silenced" if episode.disposition == "silenced" else "near_miss",
                source=self._camera_name,
                threshold=round(threshold, 2),
                start_utc=to_utc_datetime(start_unix_time_s),
                end_utc=None,
                model=model_id,
                **episode.to_alert_fields(),
            )
            self._near_misses[episode.number] = near_miss
            self._publish_near_miss("started", near_miss)

    def _end_near_miss(self, episode: Episode, end_s: float, threshold: float) -> None:
        started = self._near_misses.pop(episode.number, None)
        if started is None:
            return
        if episode.disposition == "withdrawn":
            self._publish_near_miss("discarded", started)
            return
        connection_start_unix_time_s = started.start_utc.timestamp() - started.start_s
        ended = replace(
            started,
            threshold=max(started.threshold, round(threshold, 2)),
            start_utc=to_utc_datetime(connection_start_unix_time_s + episode.start_s),
            end_utc=to_utc_datetime(connection_start_unix_time_s + end_s),
            **episode.to_alert_fields(),
        )
        self._publish_near_miss("ended", ended)
