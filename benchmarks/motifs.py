"""Motifs: recovery of known motifs, training cost by duration of video, and false alerts of the order score.

python -m benchmarks.motifs [PED1]
"""

# ruff: noqa: E402
from monitor.common.threads import limit_native_threads

limit_native_threads()  # before NumPy is imported

import argparse
import json
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from monitor.batch.extraction import iterate_recordings
from monitor.batch.job import ExtractionJob
from monitor.cli.output import show_progress
from monitor.common.clock import HOUR_S
from monitor.evaluation.order_methods import score_precedence
from monitor.model.calibration import compute_threshold
from monitor.synthetic.renderer import render_video
from monitor.synthetic.routines import ROUTINES, generate_routine_scenario
from monitor.synthetic.scenario import generate_scenario
from monitor.training.motifs import train_motif_model
from monitor.video.files import find_videos
from testing.motif_recovery import MOTIF_LENGTH, measure_recovery
from testing.scenes import make_routine, measure_actors

RECOVERY_SEEDS = range(1000, 1060)
TRAINING_DURATIONS_HOURS = (1, 4, 16)
FALSE_ALERT_RATES_PER_DAY = (1, 24, 240)


def print_result(**fields):
    """Print `fields` as a JSON line."""
    print(json.dumps(fields), flush=True)


def measure_motif_recovery():
    """Fit documents of 2 to 6 motifs and 20% or 40% background words, without giving the motif count or lengths."""
    true_counts = []
    results = []
    for seed in RECOVERY_SEEDS:
        motif_count = 2 + seed % 5
        noise_fraction = (0.2, 0.4)[seed % 2]
        true_counts.append(motif_count)
        results.append(
            measure_recovery(seed, MOTIF_LENGTH + seed % 3, motif_count=motif_count, noise_fraction=noise_fraction)
        )
    fitted_counts, min_cosines, recalls, precisions = np.array(results).T
    print_result(
        seeds=len(RECOVERY_SEEDS),
        correct_motif_counts=int((fitted_counts == true_counts).sum()),
        all_above_095=int((min_cosines >= 0.95).sum()),
        worst_cosine=round(min_cosines.min(), 3),
        start_recall=round(recalls.mean(), 3),
        start_precision=round(precisions.mean(), 3),
    )


def measure_training_cost():
    """Print the CPU time and the peak memory of training. Memory is traced in a second run, since tracing is slow."""
    hour_recording = simulate_square(0, HOUR_S)
    for hour_count in TRAINING_DURATIONS_HOURS:
        recordings = [hour_recording] * hour_count
        start_s = time.process_time()
        train_motif_model(recordings)
        cpu_time_s = time.process_time() - start_s
        tracemalloc.start()
        train_motif_model(recordings)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print_result(hours=hour_count, cpu_s=round(cpu_time_s, 1), peak_mb=round(peak_bytes / 1e6))


def count_false_alerts(scene_name, folds):
    """Print how many tracks exceed each rate's threshold. A fold is a pair of regular training and test recordings."""
    peak_scores = []
    duration_hours = 0
    for training_recordings, test_recordings in folds:
        motifs = train_motif_model(training_recordings)
        for recording in test_recordings:
            scores = score_precedence(motifs, recording.rows)
            track_ids = recording.rows["track"]
            peak_scores += [scores[track_ids == track_id].max() for track_id in np.unique(track_ids)]
            duration_hours += recording.duration_s / HOUR_S
    alert_counts = {
        f"at_{rate}_a_day": sum(int(score > compute_threshold(rate)) for score in peak_scores)
        for rate in FALSE_ALERT_RATES_PER_DAY
    }
    print_result(scene=scene_name, hours=round(duration_hours, 1), tracks=len(peak_scores), **alert_counts)


def simulate_square(seed, duration_s):
    """Return a recording of error-free measurements of the synthetic square."""
    return measure_actors(generate_scenario(seed, duration_s), duration_s)


def measure_simulated_false_alerts():
    """Count false alerts on error-free measurements of the square and of each routine."""
    folds = [([simulate_square(seed, 600)], [simulate_square(seed + 9, 7200)]) for seed in (400, 401)]
    count_false_alerts("measurements: the square", folds)
    for routine_name in ROUTINES:
        folds = []
        for layout_seed in (400, 401, 402):
            _, training = make_routine(routine_name, actor_seed=0, instance_count=30, layout_seed=layout_seed)
            _, test = make_routine(routine_name, actor_seed=1, instance_count=200, layout_seed=layout_seed)
            folds.append(([training], [test]))
        count_false_alerts(f"measurements: {routine_name}", folds)


def read_recordings(paths, detector_name):
    """Return the recordings in the video files at `paths`."""
    with show_progress("Reading") as progress:
        return list(iterate_recordings(paths, ExtractionJob(detector_name), progress))


def measure_rendered_false_alerts(directory):
    """Count false alerts on rendered video of one routine and of the square."""

    def render_and_read(actors, duration_s):
        return read_recordings([render_video(directory / "scene.mp4", actors, duration_s)], "motion")

    _, *training_scenario = generate_routine_scenario("errands", 100, 200, 30)
    _, *test_scenario = generate_routine_scenario("errands", 100, 999, 90)
    count_false_alerts("video: errands", [(render_and_read(*training_scenario), render_and_read(*test_scenario))])
    training_recordings = render_and_read(generate_scenario(200, 600), 600)
    test_recordings = render_and_read(generate_scenario(201, 1800), 1800)
    count_false_alerts("video: the square", [(training_recordings, test_recordings)])


def measure_ped1_false_alerts(ped1_directory):
    """Count order alerts in each half of UCSD Ped1, after training on the other half."""
    training_recordings = read_recordings(find_videos([ped1_directory / "train"]), "yolox")
    test_recordings = read_recordings(find_videos([ped1_directory / "test"]), "yolox")
    count_false_alerts("video: Ped1", [(training_recordings, test_recordings), (test_recordings, training_recordings)])


def main():
    """Run the benchmark, and print each result as a JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ped1", type=Path, nargs="?", help="a directory with train/ and test/")
    arguments = parser.parse_args()
    measure_motif_recovery()
    measure_training_cost()
    measure_simulated_false_alerts()
    with TemporaryDirectory() as directory_name:
        measure_rendered_false_alerts(Path(directory_name))
    if arguments.ped1:
        measure_ped1_false_alerts(arguments.ped1)


if __name__ == "__main__":
    main()
