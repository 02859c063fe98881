"""Stream Ped1's regular clips over RTSP to a camera without a model until it has learned one, and then test clips.

python -m benchmarks.self_learning PED1 [--clips 8]
"""

import argparse
import csv
import json
import subprocess
import time
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from testing.daemon_process import DaemonProcess
from testing.polling import wait_until
from testing.servers import MediamtxServer

FRAMES_PER_CLIP = 200
FPS = 10
LEARNING_TIMEOUT_S = 900
MAX_ALERT_DELAY_S = 1
"""An alert may start this long after the end of its event."""


def concatenate_clips(clip_paths, output_path):
    """Encode the clips as one H.264 video with a keyframe every second, and return `output_path`."""
    list_path = output_path.with_suffix(".txt")
    list_path.write_text("".join(f"file '{path.absolute()}'\n" for path in clip_paths))
    input_options = ("-v", "error", "-f", "concat", "-safe", "0", "-i", list_path)
    encoding_options = ("-c:v", "libx264", "-crf", "18", "-g", "10", "-bf", "0")
    subprocess.run(["ffmpeg", *input_options, *encoding_options, output_path], check=True)
    return output_path


def stream_clips(directory, training_paths, test_paths):
    """Stream both sets of clips to a new daemon.

    Returns:
        The results of the learning phase, and the start and end of each behaviour alert in seconds of the test video.
    """
    training_video = concatenate_clips(training_paths, directory / "regular.mp4")
    test_video = concatenate_clips(test_paths, directory / "test.mp4")
    with (
        MediamtxServer(directory) as server,
        DaemonProcess(directory, cameras={"ped1": server.build_camera_config("ped1")}) as daemon,
    ):
        with server.publish_video(training_video, "ped1"):
            wait_until(lambda: daemon.get_camera_status("ped1")["up"])
            start_s = time.monotonic()
            wait_until(lambda: daemon.get_camera_status("ped1")["state"] == "watching", LEARNING_TIMEOUT_S, 1)
            learning_results = {
                "learned_s": round(time.monotonic() - start_s),
                "alerts_while_learning": len(daemon.read_printed_alerts()),
            }
        with server.publish_video(test_video, "ped1", loop_count=0) as publisher:
            test_start_unix_time_s = time.time()
            publisher.process.wait()
    alert_intervals_s = [
        [datetime.fromisoformat(alert[key]).timestamp() - test_start_unix_time_s for key in ("start_utc", "end_utc")]
        for alert in daemon.read_printed_alerts()
        if alert["end_utc"] and alert["kind"] == "behaviour"
    ]
    return learning_results, alert_intervals_s


def read_event_intervals_s(csv_path, test_paths):
    """Return the start and end of each annotated event, in seconds of the concatenated test video."""
    frame_offsets = {path.name: index * FRAMES_PER_CLIP for index, path in enumerate(test_paths)}
    with csv_path.open() as csv_file:
        rows = [row for row in csv.DictReader(csv_file) if row["video"] in frame_offsets]
    return [
        [(frame_offsets[row["video"]] + int(row[key])) / FPS for key in ("first_frame", "last_frame")] for row in rows
    ]


def match_alerts(alert_intervals_s, event_intervals_s):
    """Return the counts of events and alerts, and of those that overlap one of the other kind."""
    overlaps = np.zeros((len(alert_intervals_s), len(event_intervals_s)), bool)
    for alert_index, (alert_start_s, alert_end_s) in enumerate(alert_intervals_s):
        overlaps[alert_index] = [
            alert_start_s <= event_end_s + MAX_ALERT_DELAY_S and event_start_s <= alert_end_s
            for event_start_s, event_end_s in event_intervals_s
        ]
    return {
        "events": len(event_intervals_s),
        "events_with_an_alert": int(overlaps.any(axis=0).sum()),
        "alerts": len(alert_intervals_s),
        "alerts_with_no_event": int((~overlaps.any(axis=1)).sum()),
    }


def main():
    """Run the benchmark, and print the result as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ped1", type=Path, help="a directory with train/, test/ and anomalies.csv")
    parser.add_argument("--clips", type=int, default=8)
    arguments = parser.parse_args()
    training_paths = sorted((arguments.ped1 / "train").iterdir())
    test_paths = sorted((arguments.ped1 / "test").iterdir())[: arguments.clips]
    with TemporaryDirectory() as directory_name:
        learning_results, alert_intervals_s = stream_clips(Path(directory_name), training_paths, test_paths)
    event_intervals_s = read_event_intervals_s(arguments.ped1 / "anomalies.csv", test_paths)
    print(json.dumps(learning_results | match_alerts(alert_intervals_s, event_intervals_s), indent=1))


if __name__ == "__main__":
    main()
