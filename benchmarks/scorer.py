"""The scorer's throughput through ZeroMQ, its inference speed against scikit-learn's, and the error of warm starts.

python -m benchmarks.scorer
"""

# ruff: noqa: E402
from monitor.common.threads import limit_native_threads

limit_native_threads()  # before NumPy is imported

import json
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation

from benchmarks.simulated import create_model_variant, generate_frame_rows, train_square_model
from monitor.config.schema import DaemonConfig, RemoteCameraConfig
from monitor.daemon.camera_spec import CameraSpec
from monitor.daemon.factory import create_daemon
from monitor.reader.spec import ReaderSpec
from monitor.topics.inference import compute_elbo, infer_gamma, update_gamma_warm_start
from monitor.transport.client import TransportClient
from monitor.transport.messages import FrameResult, Heartbeat, ReaderCounters
from monitor.transport.server import TransportServer
from monitor.video.streams import StreamSource
from testing.simulation import FPS, SIMULATED_VIEW

DURATION_S = 60
TRACK_COUNT = 1000
CAMERA_COUNTS = (10, 50, 200)
CAMERAS_PER_SCENARIO = 10
MAX_SCENARIO_COUNT = 20

TOPIC_COUNT = 5
VOCABULARY_SIZE = 50
WORDS_PER_TRACK = 75
WORDS_PER_WINDOW = 15
WORD_WEIGHT = 0.2
TOPIC_CHANGE_PROBABILITY = 0.04


def measure_words_per_s(model, camera_count):
    """Return the words per CPU second of the whole daemon, from its socket to its alerts, with `TRACK_COUNT` people."""
    scenario_count = min(camera_count // CAMERAS_PER_SCENARIO, MAX_SCENARIO_COUNT)
    tables = [generate_frame_rows(seed, DURATION_S, TRACK_COUNT // camera_count) for seed in range(scenario_count)]
    camera_specs = _build_camera_specs(model, camera_count)
    with TemporaryDirectory() as directory_name, ExitStack() as exit_stack:
        server = exit_stack.enter_context(closing(TransportServer(f"ipc://{directory_name}/readers")))
        daemon = create_daemon(Path(directory_name, "state"), lambda _: None, exit_stack, server)
        daemon.apply_config(DaemonConfig(), camera_specs)
        clients = [exit_stack.enter_context(closing(TransportClient(server.endpoint, name))) for name in camera_specs]
        while not all(client.is_connected for client in clients):
            daemon.run_iteration()
            for client in clients:
                client.receive_request()
        initial_background_time_s = _read_background_cpu_time_s()
        cpu_time_s = 0.0
        for second in range(DURATION_S):
            frame_indices = range(second * FPS, (second + 1) * FPS)
            for camera_index, client in enumerate(clients):
                _send_frames(client, tables[camera_index % len(tables)], frame_indices, model.codebook.id)
            start_s = time.thread_time()
            while any(pipeline.last_frame_time_s != frame_indices[-1] / FPS for pipeline in daemon.cameras.values()):
                daemon.run_iteration()
            cpu_time_s += time.thread_time() - start_s
        cpu_time_s += _read_background_cpu_time_s() - initial_background_time_s
        assert not any(server.drop_counts.values()), server.drop_counts
    return round(DURATION_S * FPS * TRACK_COUNT / cpu_time_s)


def _build_camera_specs(model, camera_count):
    camera_config = RemoteCameraConfig(reader="all")
    reader_spec = ReaderSpec(StreamSource(camera_config.url), "motion", None)
    return {
        str(index): CameraSpec(
            camera_config,
            reader_spec,
            create_model_variant(model, index),
            false_alerts_per_day=1,
            timezone=None,
            reconnect_timeout_s=99,
        )
        for index in range(camera_count)
    }


def _send_frames(client, table, frame_indices, codebook_id):
    while client.receive_request():
        pass
    client.send_message(Heartbeat(None, True, False, None, 0, ReaderCounters()))
    for frame_index in frame_indices:
        row_bytes = table[frame_index].tobytes()
        view = SIMULATED_VIEW if frame_index == 0 else None
        client.send_message(
            FrameResult(1, frame_index / FPS, 0, row_bytes=row_bytes, codebook_id=codebook_id, view=view)
        )


def _read_background_cpu_time_s():
    """Return the CPU time of all other threads. These are ZeroMQ's, including those of the clients."""
    return time.process_time() - time.thread_time()


def generate_word_sequences():
    """Return beta, and the words of tracks that change topic every few seconds. Shape (track_count, word_count)."""
    rng = np.random.default_rng(0)
    beta = rng.dirichlet(np.full(VOCABULARY_SIZE, 0.2), TOPIC_COUNT) + 1e-4
    beta /= beta.sum(axis=1, keepdims=True)
    shape = (TRACK_COUNT, WORDS_PER_TRACK)
    topic_changes = (rng.random(shape) < TOPIC_CHANGE_PROBABILITY) * rng.integers(1, TOPIC_COUNT, shape)
    topics = np.cumsum(topic_changes, axis=1) % TOPIC_COUNT
    words = (rng.random((*shape, 1)) > beta.cumsum(axis=1)[topics]).sum(axis=2)
    return beta, words.clip(max=VOCABULARY_SIZE - 1)


def compare_window_inference(alpha):
    """Slide a window word by word, and compare warm-start inference with scikit-learn and with a cold start."""
    beta, words = generate_word_sequences()
    reference = LatentDirichletAllocation(TOPIC_COUNT, doc_topic_prior=alpha, max_iter=1).fit(np.eye(VOCABULARY_SIZE))
    reference.exp_dirichlet_component_ = beta
    likelihood_table = beta.T.astype(np.float32, order="C")
    prior = np.full(TOPIC_COUNT, alpha)
    counts = np.full((TRACK_COUNT, WORDS_PER_WINDOW), WORD_WEIGHT)
    gamma = np.zeros((TRACK_COUNT, TOPIC_COUNT))
    warm_start_time_s = 0.0
    reference_time_s = 0.0
    elbo_gaps = []
    for window_words in np.lib.stride_tricks.sliding_window_view(words, WORDS_PER_WINDOW, axis=1).swapaxes(0, 1):
        start_s = time.process_time()
        likelihood = likelihood_table.take(window_words, 0)
        gamma = update_gamma_warm_start(likelihood, counts, prior, gamma)
        warm_start_time_s += time.process_time() - start_s

        histograms = WORD_WEIGHT * np.eye(VOCABULARY_SIZE)[window_words].sum(axis=1)
        start_s = time.process_time()
        reference.transform(histograms)
        reference_time_s += time.process_time() - start_s

        cold_gamma = infer_gamma(likelihood, counts, prior, max_iterations=500)
        cold_elbo = compute_elbo(likelihood, counts, prior, cold_gamma)
        elbo_gaps.append(cold_elbo - compute_elbo(likelihood, counts, prior, gamma))
    return {
        "alpha": alpha,
        "times_scikit_learn": round(reference_time_s / warm_start_time_s, 1),
        "within_0.1_nat_of_cold": round(float(np.mean(np.array(elbo_gaps) <= 0.1)), 4),
    }


def main():
    """Run the benchmark, and print each result as a JSON line."""
    model = train_square_model()
    for camera_count in CAMERA_COUNTS:
        result = {"cameras": camera_count, "words_per_s": measure_words_per_s(model, camera_count)}
        print(json.dumps(result), flush=True)
    for alpha in (0.2, 0.02):
        print(json.dumps(compare_window_inference(alpha)), flush=True)


if __name__ == "__main__":
    main()
