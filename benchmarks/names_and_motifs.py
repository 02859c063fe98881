"""The CPU time that names and motifs add to the whole daemon. It uses the motion detector, whose readers cost least.

python -m benchmarks.names_and_motifs
"""

import json
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.daemon_kit import (
    FunctionTimer,
    read_process_tree_cpu_time_s,
    render_runner_video,
    render_training_video,
    run_daemon_for,
    run_daemon_until_up,
)
from monitor.config.schema import CameraConfig, StandaloneConfig
from monitor.config.urls import Address
from monitor.daemon.camera_spec import build_camera_specs
from monitor.daemon.factory import create_daemon
from monitor.learning import track_index_writer
from monitor.scoring.labelling.episode_labeller import EpisodeLabeller
from monitor.scoring.order_scorer import OrderScorer
from monitor.scoring.pipeline import EpisodePipeline
from monitor.storage.track_index import TrackIndex
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from testing.cli import run_cli

WARM_UP_S = 5
MEASUREMENT_DURATION_S = 60
EXAMPLES_PER_LABEL = 3
FUNCTIONS_BY_FEATURE = {
    "motifs": [(EpisodePipeline, "_add_order_scores"), (OrderScorer, "explain_track")],
    "names": [(EpisodeLabeller, "observe_frame"), (EpisodeLabeller, "label_episodes")],
    "similar": [(track_index_writer, "build_index_records"), (TrackIndex, "add_records")],
}


def train_labelled_motif_model(directory):
    """Write a model with motifs and two labels, and return its path.

    One label always alerts and one never does, so that every track is matched in every frame.
    """
    model_path = directory / "labelled.model"
    motif_options = ("--out", model_path, "--detector", "motion", "--report", directory / "report")
    run_cli("motifs", render_training_video(directory), *motif_options).check_returncode()
    csv_lines = ["video,label,start_s,end_s"]
    for label_name, event in (("fall", "falling"), ("runner", "running")):
        for seed in range(EXAMPLES_PER_LABEL):
            (actor,) = generate_scenario(seed, 0, [(0, event)])
            start_s, end_s = actor.event_interval_s
            video_path = render_video(directory / f"{label_name}-{seed}.mp4", [actor], end_s)
            csv_lines.append(f"{video_path.name},{label_name},{start_s},{end_s}")
    labels_path = directory / "labels.csv"
    labels_path.write_text("\n".join(csv_lines))
    policies = ("--always", "fall", "--never", "runner")
    run_cli("name", "--model", model_path, "--labels", labels_path, *policies).check_returncode()
    return model_path


def measure_overhead(directory, scene_name, video_path, model_path):
    """Print the CPU time of each feature, as a percentage of all other work."""
    config = StandaloneConfig(cameras={"gate": CameraConfig(url=Address(str(video_path)), model=model_path)})
    timer = FunctionTimer()

    def read_cpu_times_s():
        return Counter(all=read_process_tree_cpu_time_s()) + timer.cpu_times_s

    with ExitStack() as exit_stack:
        for feature, functions in FUNCTIONS_BY_FEATURE.items():
            for owner, function_name in functions:
                exit_stack.enter_context(timer.patch_function(owner, function_name, feature))
        daemon = create_daemon(Path(mkdtemp(dir=directory)), lambda _: None, exit_stack)
        daemon.apply_config(config, build_camera_specs(config))
        run_daemon_until_up(daemon)
        run_daemon_for(daemon, WARM_UP_S)
        initial_times_s = read_cpu_times_s()
        run_daemon_for(daemon, MEASUREMENT_DURATION_S)
        cpu_times_s = read_cpu_times_s() - initial_times_s
    assert cpu_times_s["motifs"] and cpu_times_s["names"], f"A timed function was never called: {cpu_times_s=}."
    other_time_s = cpu_times_s["all"] - sum(cpu_times_s[feature] for feature in FUNCTIONS_BY_FEATURE)
    result = {"scene": scene_name, "cpu_s": round(cpu_times_s["all"], 2)}
    for feature in FUNCTIONS_BY_FEATURE:
        result[f"{feature}_percent"] = round(100 * cpu_times_s[feature] / other_time_s, 2)
    result["added_percent"] = round(100 * (cpu_times_s["all"] / other_time_s - 1), 2)
    print(json.dumps(result), flush=True)


def main():
    """Run the benchmark, and print a JSON line for each scene."""
    duration_s = MEASUREMENT_DURATION_S + 20
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        model_path = train_labelled_motif_model(directory)
        busy_actors = generate_scenario(4, duration_s, people_per_minute=40)
        video_paths = {
            "busy": render_video(directory / "busy.mp4", busy_actors, duration_s),
            "a runner every 15 s": render_runner_video(directory, duration_s),
            "empty": render_video(directory / "empty.mp4", [], duration_s),
        }
        for scene_name, video_path in video_paths.items():
            measure_overhead(directory, scene_name, video_path, model_path)


if __name__ == "__main__":
    main()
