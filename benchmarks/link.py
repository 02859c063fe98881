"""The scorer's CPU cost for the transport alone, with many cameras over CURVE on loopback.

python -m benchmarks.link [--cameras 1000] [--seconds 20]
"""

import argparse
import json
import multiprocessing
import time
from collections import Counter
from contextlib import closing

from benchmarks.simulated import generate_frame_rows
from monitor.config.curve_keys import ReaderKeys, generate_secret_key
from monitor.daemon.daemon import BATCH_INTERVAL_S, MAX_MESSAGES_PER_BATCH
from monitor.transport.authentication import ReaderPermissions
from monitor.transport.client import TransportClient
from monitor.transport.messages import FrameResult
from monitor.transport.server import TransportServer
from testing.simulation import FPS

PERSON_COUNT = 5
CODEBOOK_ID = 16 * "0"


def run_clients(endpoint, keys, camera_names, duration_s):
    """Send frames for all cameras in real time, and then keep the connections alive until killed."""
    frame_rows = generate_frame_rows(0, duration_s, PERSON_COUNT)
    clients = [TransportClient(endpoint, camera_name, keys=keys) for camera_name in camera_names]
    while not all(client.is_connected for client in clients):
        _poll_clients(clients, 0.05)
    start_s = time.monotonic()
    for rows in frame_rows:
        time_s = float(rows["time_s"][0])
        message = FrameResult(1, time_s, 0, row_bytes=rows.tobytes(), codebook_id=CODEBOOK_ID)
        time.sleep(max(0, start_s + time_s - time.monotonic()))
        for client in clients:
            client.send_message(message)
            client.receive_request()
    while True:
        _poll_clients(clients, 0.1)


def _poll_clients(clients, delay_s):
    time.sleep(delay_s)
    for client in clients:
        client.receive_request()


def measure_reception(server, client_process, expected_count):
    """Receive `expected_count` messages as the daemon does, and return the CPU time per message."""
    message_count = 0
    while not message_count:
        assert client_process.is_alive()
        message_count = len(server.receive_messages(1, MAX_MESSAGES_PER_BATCH))
    initial_drop_counts = Counter(server.drop_counts)
    start_thread_time_s = time.thread_time()
    start_process_time_s = time.process_time()
    while client_process.is_alive():
        drop_counts = server.drop_counts
        if message_count + drop_counts["lost"] + drop_counts["malformed"] >= expected_count:
            break
        batch_size = len(server.receive_messages(1, MAX_MESSAGES_PER_BATCH))
        message_count += batch_size
        if batch_size < MAX_MESSAGES_PER_BATCH:
            time.sleep(BATCH_INTERVAL_S)
    thread_time_s = time.thread_time() - start_thread_time_s
    process_time_s = time.process_time() - start_process_time_s
    return {
        "messages": message_count,
        "dropped": Counter(server.drop_counts) - initial_drop_counts,
        "drain_us_per_message": round(1e6 * thread_time_s / message_count, 1),
        "zeromq_thread_us_per_message": round(1e6 * (process_time_s - thread_time_s) / message_count, 1),
    }


def main():
    """Run the benchmark, and print the result as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=20)
    arguments = parser.parse_args()
    camera_names = [f"c{index}" for index in range(arguments.cameras)]
    scorer_key = generate_secret_key()
    reader_key = generate_secret_key()
    with closing(TransportServer("tcp://127.0.0.1:*", scorer_key)) as server:
        server.set_cameras(camera_names)
        server.set_permissions({reader_key.public_key: ReaderPermissions("all", dict.fromkeys(camera_names, "yolox"))})
        client_process = multiprocessing.get_context("spawn").Process(
            target=run_clients,
            args=(server.endpoint, ReaderKeys(reader_key, scorer_key.public_key), camera_names, arguments.seconds),
            daemon=True,
        )
        client_process.start()
        print(json.dumps(measure_reception(server, client_process, len(camera_names) * int(arguments.seconds * FPS))))
        client_process.kill()


if __name__ == "__main__":
    main()
