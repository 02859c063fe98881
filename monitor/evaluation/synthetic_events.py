"""The experiment of `evaluate drawn`: is each injected event detected with the expected cause, and nothing else?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from monitor.batch.codebook_training import assign_motion_words, train_codebook
from monitor.batch.extraction import extract_with_descriptors
from monitor.batch.job import ProgressReporter
from monitor.batch.scan import ScanResult, scan_recording
from monitor.measurements.tables import compute_foot_points
from monitor.scoring.episodes import Episode
from monitor.synthetic.renderer import FRAME_SIZE, project_to_pixels, render_video
from monitor.synthetic.scenario import EVENT_KINDS, Actor, EventKind, generate_scenario
from monitor.training.trainer import train_model

FIRST_EVENT_TIME_S = 5
EVENT_INTERVAL_S = 90
TRAINING_SEED_OFFSET = 10**6
MATCH_DISTANCE_PX = 45
MAX_DELAY_AFTER_EVENT_S = 3
MAX_DELAY_AFTER_EXIT_S = 1
EXPECTED_CAUSES: dict[EventKind, str] = {
    "running": "pace",
    "wrong way": "way",
    "off the path": "place",
    "pacing": "pacing",
    "loitering": "loitering",
    "falling": "posture",
}


def run_synthetic_experiment(
    seed: int, training_duration_s: float, test_duration_s: float, reporter: ProgressReporter
) -> list[dict[str, object]]:
    """Render both videos, train on the regular one, scan the other, and return the result of `match_episodes`."""
    training_actors = generate_scenario(seed + TRAINING_SEED_OFFSET, training_duration_s)
    test_actors = generate_event_scenario(seed, test_duration_s)
    with TemporaryDirectory(prefix="slda-monitor-") as directory:
        video_paths = [
            render_video(Path(directory, "regular.mp4"), training_actors, training_duration_s),
            render_video(Path(directory, "events.mp4"), test_actors, test_duration_s),
        ]
        with extract_with_descriptors(video_paths, "motion", reporter, join_files=False) as (training, test):
            codebook, training_recordings = train_codebook([training])
            model = train_model(training_recordings, codebook, "motion")
            scan = scan_recording(assign_motion_words(test, codebook), model, 1.0)
    return list(match_episodes(scan, test_actors))


def generate_event_scenario(seed: int, duration_s: float) -> list[Actor]:
    """Return a scenario with one event in each whole `EVENT_INTERVAL_S`, cycling through the event kinds."""
    last_start_s = duration_s - EVENT_INTERVAL_S + FIRST_EVENT_TIME_S
    start_times_s = np.arange(FIRST_EVENT_TIME_S, last_start_s + 1, EVENT_INTERVAL_S).tolist()
    events = [(start_s, EVENT_KINDS[(seed + index) % len(EVENT_KINDS)]) for index, start_s in enumerate(start_times_s)]
    return generate_scenario(seed, duration_s, events)


def match_episodes(scan: ScanResult, actors: Sequence[Actor]) -> Iterator[dict[str, object]]:
    """Yield an output row of `evaluate drawn` for each event, and then one for each episode that matches no event."""
    unmatched_episodes = list(scan.episodes)
    for actor in actors:
        if actor.event is None:
            continue
        episodes = [episode for episode in unmatched_episodes if _matches_event(episode, actor, scan.recording.rows)]
        unmatched_episodes = [episode for episode in unmatched_episodes if episode not in episodes]
        causes = [episode.explanation.cause for episode in episodes]
        if EXPECTED_CAUSES[actor.event] in causes:
            verdict = "caught"
        elif episodes:
            verdict = "wrong reason"
        else:
            verdict = "missed"
        start_s = round(actor.event_interval_s[0], 1)
        yield {"event": actor.event, "start_s": start_s, "verdict": verdict, "alerts": causes}
    for episode in unmatched_episodes:
        start_s = round(episode.start_s, 1)
        yield {"event": None, "start_s": start_s, "verdict": "false", "alerts": [episode.explanation.cause]}


def _matches_event(episode: Episode, actor: Actor, rows: np.ndarray) -> bool:
    """Return True if `episode` starts during the event of `actor`, on a track at the actor's position."""
    event_start_s, event_end_s = actor.event_interval_s
    deadline_s = min(event_end_s + MAX_DELAY_AFTER_EVENT_S, actor.times_s[-1] + MAX_DELAY_AFTER_EXIT_S)
    if not event_start_s <= episode.start_s <= deadline_s:
        return False
    start_row = rows[(rows["track"] == episode.track_id) & (rows["time_s"] == episode.start_s)]
    track_point_px = compute_foot_points(start_row)[0] * FRAME_SIZE
    actor_point_px = project_to_pixels(actor.interpolate_position(episode.start_s))
    return bool(np.hypot(*(track_point_px - actor_point_px)) < MATCH_DISTANCE_PX)
