"""The effect of three verdicts of "normal" on later alerts, in rendered synthetic video.

    python -m benchmarks.teaching

Each video has one injected event among regular people. For each suppressible kind of event, the first three alerts of
that kind are marked normal, and the test videos of every kind are then scored again.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.daemon_kit import train_synthetic_model
from detectors.factory import create_detector
from monitor.common.threads import limit_native_threads
from monitor.evaluation.synthetic_events import EXPECTED_CAUSES
from monitor.model.serialization import load_model
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import EVENT_KINDS, generate_scenario
from monitor.transport.messages import FrameResult
from monitor.video.decoder import Decoder
from monitor.video.files import open_video
from monitor.vision.frame_analyzer import FrameAnalyzer
from testing.operator_simulation import OperatorSimulation

SUPPRESSED_EVENTS = ("running", "wrong way", "off the path", "loitering")
VERDICT_COUNT = 3
TEST_VIDEO_COUNT = 10
FIRST_SEED = 100
EVENT_START_S = 2
MAX_EVENT_DURATION_S = 60


def analyze_event_video(directory, model, event, seed):
    """Render a video with one `event`, and return the `FrameResult` messages that a reader would send."""
    events = [(EVENT_START_S, event)]
    event_actor = generate_scenario(seed, 0, events)[0]
    duration_s = min(event_actor.times_s[-1] + 1, event_actor.event_interval_s[0] + MAX_EVENT_DURATION_S)
    actors = generate_scenario(seed, duration_s, events, people_per_minute=6)
    analyzer = FrameAnalyzer(create_detector("motion"), model.codebook)
    messages = []
    with open_video(render_video(directory / "event.mp4", actors, duration_s)) as container:
        for frame in Decoder(container).decode_all_frames():
            observation = analyzer.analyze_frame(frame)
            if observation:
                message = FrameResult(
                    connection_id=seed,
                    time_s=frame.time_s,
                    age_s=0,
                    image_status=observation.image_status,
                    row_bytes=observation.rows.tobytes(),
                    codebook_id=model.codebook.id,
                    view=analyzer.view,
                )
                messages.append(message)
    return messages


def analyze_all_videos(directory, model):
    """Return the messages of each video, by event. The last `TEST_VIDEO_COUNT` videos of an event are its test set."""
    videos_by_event = {}
    for event in EVENT_KINDS:
        video_count = TEST_VIDEO_COUNT + (VERDICT_COUNT if event in SUPPRESSED_EVENTS else 0)
        seeds = range(FIRST_SEED, FIRST_SEED + video_count)
        videos_by_event[event] = [analyze_event_video(directory, model, event, seed) for seed in seeds]
    return videos_by_event


def replay_video(simulation, messages):
    """Send the messages of one video, and return the alerts that they start."""
    previous_alert_count = len(simulation.get_started_alerts())
    for message in messages:
        simulation.send_frame(message)
    simulation.pipeline.end_all_tracks()
    return simulation.get_started_alerts()[previous_alert_count:]


def count_test_alerts(simulation, videos_by_event):
    """Return, for each event, the number of test videos with an alert and the number of alerts."""
    results = {}
    for event, videos in videos_by_event.items():
        alert_counts = [len(replay_video(simulation, messages)) for messages in videos[-TEST_VIDEO_COUNT:]]
        results[event] = {"videos": sum(count > 0 for count in alert_counts), "alerts": sum(alert_counts)}
    return results


def compare_verdicts(directory, model, videos_by_event):
    """Print the test alerts without verdicts, and then with verdicts on each of `SUPPRESSED_EVENTS` in turn."""
    simulation = OperatorSimulation(Path(mkdtemp(dir=directory)), model)
    print(json.dumps({"marked_normal": None} | count_test_alerts(simulation, videos_by_event)), flush=True)
    for event in SUPPRESSED_EVENTS:
        simulation = OperatorSimulation(Path(mkdtemp(dir=directory)), model)
        alerts = []
        for messages in videos_by_event[event][:-TEST_VIDEO_COUNT]:
            alerts += [alert for alert in replay_video(simulation, messages) if alert.cause == EXPECTED_CAUSES[event]]
        normal_alerts = alerts[:VERDICT_COUNT]
        simulation.set_verdicts(normal_alerts, "normal")
        result = {"marked_normal": event, "verdicts": len(normal_alerts)}
        print(json.dumps(result | count_test_alerts(simulation, videos_by_event)), flush=True)


def main():
    """Run the benchmark, and print each result as a JSON line."""
    limit_native_threads()
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        model = load_model(train_synthetic_model(directory))
        compare_verdicts(directory, model, analyze_all_videos(directory, model))


if __name__ == "__main__":
    main()
