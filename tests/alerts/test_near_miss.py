"""The conversion of episodes that raised no alert to near-miss events."""

from dataclasses import replace

import pytest

from monitor.alerts.near_miss import ActiveNearMisses
from monitor.scoring.episodes import Episode
from monitor.scoring.explanations import Explanation

OPEN_EPISODE = Episode(1, 7, 20.0, None, 5.0, Explanation("short", "pace", "Too fast"), (7,), disposition="near_miss")
ENDED_EPISODE = replace(OPEN_EPISODE, end_s=23.0, score=8.0)


def collect_events(*episodes_and_arming):
    events = []
    active_near_misses = ActiveNearMisses("gate", lambda event_type, near_miss: events.append((event_type, near_miss)))
    for episode, is_armed in episodes_and_arming:
        active_near_misses.apply_episode(
            episode, connection_start_unix_time_s=1000.0, threshold=10.0, model_id="m", is_armed=is_armed
        )
    return events


@pytest.mark.parametrize("disposition", ["near_miss", "silenced"])
def test_ended_episode_has_first_id_and_final_values(disposition):
    (_, started), (event_type, ended) = collect_events(
        (replace(OPEN_EPISODE, disposition=disposition), True), (replace(ENDED_EPISODE, disposition=disposition), True)
    )
    assert (event_type, ended.id, ended.kind, ended.score) == ("ended", started.id, disposition, 8.0)
    assert (ended.start_utc.timestamp(), ended.end_utc.timestamp()) == (1020, 1023)


def test_withdrawn_episode_is_discarded():
    events = collect_events((OPEN_EPISODE, True), (replace(ENDED_EPISODE, disposition="withdrawn"), True))
    assert [event_type for event_type, _ in events] == ["started", "discarded"]


def test_episode_that_starts_while_disarmed_is_never_published():
    assert collect_events((OPEN_EPISODE, False), (ENDED_EPISODE, True)) == []
