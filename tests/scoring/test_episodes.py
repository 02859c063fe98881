"""The grouping of scores into episodes."""

from testing.walks import detect_causes, make_fall, make_walk, merge_tracks, score_online


def test_episode_groups_running_crowd(model):
    rows = merge_tracks(*(make_walk((4, 2.5), track_id=index, start_s=index / 2) for index in range(8)))
    _, (episode,) = score_online(model, rows)
    assert len(episode.track_ids) == 8
    assert episode.track_id == 0


def test_episode_spans_frames_above_threshold(model):
    rows = make_walk((2, 1), (3, 2.5), (1, 1))
    scores, (episode,) = score_online(model, rows)
    assert (episode.start_s, episode.end_s) == tuple(rows["time_s"][scores > 10][[0, -1]])


def test_fall_of_loitering_track_starts_second_episode(model):
    rows = make_fall((4, 1), (66, 0), fall_time_s=60)
    assert sorted(detect_causes(model, rows)) == [("loitering", "long"), ("posture", "short")]


def test_runner_does_not_join_loitering_episode(model):
    rows = merge_tracks(make_walk((4, 1), (66, 0)), make_walk((4, 2.5), track_id=2, start_s=55))
    assert sorted(detect_causes(model, rows)) == [("loitering", "long"), ("pace", "short")]
