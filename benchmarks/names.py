"""The cost of named behaviours and of similarity search. With UCSD Ped1, also the accuracy of a name for cyclists.

python -m benchmarks.names [PED1]
"""

# ruff: noqa: E402
from monitor.common.threads import limit_native_threads

limit_native_threads()  # before NumPy is imported

import argparse
import json
import statistics
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from benchmarks.daemon_kit import read_cpu_time_s, render_runner_video, train_synthetic_model
from benchmarks.simulated import generate_frame_rows, train_square_model
from monitor.batch.codebook_training import assign_motion_words, train_codebook
from monitor.batch.example_extraction import extract_labels
from monitor.batch.extraction import extract_with_descriptors
from monitor.batch.scan import scan_recording
from monitor.cli.output import show_progress
from monitor.common.clock import DAY_S
from monitor.measurements.codebook import UNSUPERVISED_CODEBOOK_SIZE, Codebook
from monitor.measurements.descriptors import DESCRIPTOR_SIZE
from monitor.measurements.track_buffer import TrackBuffer
from monitor.scoring.labelling.episode_labeller import EpisodeLabeller
from monitor.scoring.labelling.fisher_embedding import FisherEmbedding
from monitor.scoring.offline_scorer import score_tracks
from monitor.storage.track_index import TrackIndex, build_index_records, create_record_dtype
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from monitor.topics.fisher import normalize_vectors
from monitor.training.annotations import Annotation, resolve_path
from monitor.training.trainer import train_model
from testing.cli import run_cli
from testing.daemon_process import DaemonProcess
from testing.polling import wait_until
from testing.simulation import SIMULATED_VIEW, make_person_rows

INDEXED_TRACK_COUNT = 100_000
INDEXED_DAY_COUNT = 30
MATCH_COUNT = 12
QUERY_COUNT = 40
DURATION_S = 60
PERSON_COUNT = 5
REPEAT_COUNT = 7
WARM_UP_FRAME_COUNT = 30
FINAL_FRAME_COUNT = 450
CYCLIST_CLIP_NUMBERS = (1, 2, 3, 5, 6, 7, 13, 14, 15, 16, 17, 26, 28, 29, 30, 31, 32, 33)
"""Ped1's test clips in which a cyclist raises an alert: model-labelled, from one image of each alert."""


def print_result(**fields):
    """Print `fields` as a JSON line."""
    print(json.dumps(fields), flush=True)


def measure_cpu_time_s(function, *arguments):
    """Return the CPU time of `function(*arguments)`."""
    start_s = time.process_time()
    function(*arguments)
    return time.process_time() - start_s


def measure_search(directory):
    """Time a search from cached files to sorted matches, and compare it with one matrix-vector product in memory."""
    rng = np.random.default_rng(0)
    embedding = FisherEmbedding(Codebook(rng.random((UNSUPERVISED_CODEBOOK_SIZE, DESCRIPTOR_SIZE))))
    vectors = normalize_vectors(rng.standard_normal((INDEXED_TRACK_COUNT, embedding.dimension), np.float32))
    records = np.zeros(INDEXED_TRACK_COUNT, create_record_dtype(embedding))
    records["vector"] = vectors
    track_index = TrackIndex(directory, "gate")
    for day_index, day_records in enumerate(np.array_split(records, INDEXED_DAY_COUNT)):
        day_records["start_utc"] = DAY_S * day_index
        track_index.add_records(day_records, embedding)
    _, searched_count = track_index.search_nearest(vectors[0], embedding, MATCH_COUNT)
    assert searched_count == INDEXED_TRACK_COUNT
    search_times_s = []
    product_times_s = []
    for query in vectors[:QUERY_COUNT]:
        search_times_s.append(measure_cpu_time_s(track_index.search_nearest, query, embedding, MATCH_COUNT))
        product_times_s.append(measure_cpu_time_s(np.matmul, vectors, query))
    search_time_s = statistics.median(search_times_s)
    print_result(
        search_ms=round(1000 * search_time_s, 1),
        times_one_product=round(search_time_s / statistics.median(product_times_s), 2),
        bytes_per_track=records.itemsize,
    )


def measure_scorer_cost(directory):
    """Time labelling and indexing for one camera with `PERSON_COUNT` regular people, at 7 frames per second."""
    model = train_square_model()
    scene = model.find_scene(SIMULATED_VIEW)
    clips = [
        SimpleNamespace(
            path=resolve_path(directory / str(seed)), rows=make_person_rows(seed, "running"), view=SIMULATED_VIEW
        )
        for seed in range(10)
    ]
    (label,) = extract_labels(clips, [Annotation(clip.path, "runner") for clip in clips], model, print)
    timed_rows = [(float(rows["time_s"][0]), rows) for rows in generate_frame_rows(0, DURATION_S, PERSON_COUNT)]
    scores, _ = score_tracks(timed_rows[0][1], model, scene, np.inf)

    def label_frames(labeller):
        for time_s, rows in timed_rows:
            labeller.observe_frame(time_s, rows, scores, threshold=10)
            labeller.label_episodes([])

    for policy in ("usual", "never", "always"):
        labellers = (EpisodeLabeller([replace(label, policy=policy)], model, scene) for _ in range(REPEAT_COUNT))
        cpu_times_s = [measure_cpu_time_s(label_frames, labeller) for labeller in labellers]
        _print_scorer_cost(f"a name that alerts {policy}", cpu_times_s)

    track_buffer = TrackBuffer()
    for _, rows in timed_rows:
        track_buffer.add_frame(rows, None)
    timed_tracks = [(0.0, track) for track in track_buffer.pop_ended_tracks(np.inf)]
    embedding = FisherEmbedding(model.codebook)
    track_index = TrackIndex(directory, "yard")

    def index_tracks():
        track_index.add_records(build_index_records(timed_tracks, model, scene, embedding), embedding)

    _print_scorer_cost("storing tracks", [measure_cpu_time_s(index_tracks) for _ in range(REPEAT_COUNT)])


def _print_scorer_cost(description, cpu_times_s):
    core_count = 1000 * statistics.median(cpu_times_s) / DURATION_S
    print_result(scorer=description, cores_for_1000_cameras=round(core_count, 3))


def add_synthetic_labels(directory, model_path):
    """Write a copy of the model with one label of each policy, and return its path."""
    csv_lines = ["video,label"]
    for seed in range(9):
        event = ("running", "wrong way", "off the path")[seed % 3]
        video_path = render_video(directory / f"{seed}.mp4", generate_scenario(seed, 0, [(0, event)]), 8)
        csv_lines.append(f"{video_path.name},{event}")
    labels_path = directory / "labels.csv"
    labels_path.write_text("\n".join(csv_lines))
    output_path = directory / "labelled.model"
    policies = ("--always", "wrong way", "--never", "off the path")
    run_cli("name", "--model", model_path, "--labels", labels_path, *policies, "--out", output_path).check_returncode()
    return output_path


def measure_daemon_cost(directory):
    """Run two daemons at once on one video, one with labels, and compare the CPU time of all their processes."""
    plain_model_path = train_synthetic_model(directory)
    labelled_model_path = add_synthetic_labels(directory, plain_model_path)
    video_path = render_runner_video(directory, DURATION_S + 40)
    with ExitStack() as exit_stack:
        daemons = []
        for model_path in (plain_model_path, labelled_model_path):
            cameras = {"gate": {"url": video_path, "model": model_path}}
            daemons.append(exit_stack.enter_context(DaemonProcess(Path(mkdtemp(dir=directory)), cameras=cameras)))
        initial_times_s = [_read_cpu_time_at_frame(daemon, WARM_UP_FRAME_COUNT) for daemon in daemons]
        final_times_s = [_read_cpu_time_at_frame(daemon, FINAL_FRAME_COUNT) for daemon in daemons]
        plain_time_s, labelled_time_s = np.subtract(final_times_s, initial_times_s)
        print_result(
            daemon_cpu_s=round(plain_time_s, 2),
            percent_added_by_names=round(100 * (labelled_time_s / plain_time_s - 1), 1),
            named=daemons[1].get_camera_status("gate")["named"],
        )


def _read_cpu_time_at_frame(daemon, frame_count):
    """Wait until the daemon has analysed `frame_count` frames, and return the CPU time of all its processes."""

    def has_reached_frame():
        return daemon.get_camera_status("gate")["totals"]["analysed_frames"] >= frame_count

    wait_until(has_reached_frame, timeout_s=300, interval_s=0.5)
    return read_cpu_time_s(daemon.list_all_pids())


def measure_cyclist_accuracy(ped1_directory):
    """Train a label on whole clips with a cyclist, and count the alerts in the other test clips."""
    with show_progress("Reading") as progress:
        extract = partial(extract_with_descriptors, detector_name="yolox", reporter=progress, join_files=False)
        with extract(sorted(ped1_directory.glob("train/*"))) as recordings:
            codebook, training_recordings = train_codebook(recordings)
        with extract(sorted(ped1_directory.glob("test/*"))) as recordings:
            clips = {number: assign_motion_words(clip, codebook) for number, clip in enumerate(recordings, start=1)}
    model = train_model(training_recordings, codebook, "yolox")
    for example_numbers in (CYCLIST_CLIP_NUMBERS[::6], CYCLIST_CLIP_NUMBERS[::2]):
        example_clips = [clips[number] for number in example_numbers]
        annotations = [Annotation(resolve_path(clip.path), "cyclist") for clip in example_clips]
        (label,) = extract_labels(example_clips, annotations, model, lambda _: None)
        numbers_by_group = {
            "cyclists": set(CYCLIST_CLIP_NUMBERS) - set(example_numbers),
            "others": clips.keys() - set(CYCLIST_CLIP_NUMBERS),
        }
        for group, numbers in numbers_by_group.items():
            test_clips = [clips[number] for number in numbers]
            episodes = _detect_episodes(test_clips, model, label)
            print_result(
                examples=len(example_numbers),
                clips=group,
                alerts=len(episodes),
                named=sum(bool(episode.label_name) for episode in episodes),
                left_if_never=len(_detect_episodes(test_clips, model, replace(label, policy="never"))),
            )


def _detect_episodes(recordings, model, label):
    labelled_model = replace(model, labels=(label,))
    return [episode for recording in recordings for episode in scan_recording(recording, labelled_model, 1).episodes]


def main():
    """Run the benchmark, and print each result as a JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ped1", type=Path, nargs="?", help="a directory with train/ and test/")
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        measure_search(directory)
        measure_scorer_cost(directory)
        measure_daemon_cost(directory)
    if arguments.ped1:
        measure_cyclist_accuracy(arguments.ped1)


if __name__ == "__main__":
    main()
