"""Read chunks on a Dask cluster, whose scheduler also retries the tasks of a worker that dies."""

# Most of Dask's client has no annotations.
# mypy: allow-untyped-calls

import logging
import math
import operator
import pkgutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from monitor.batch.digests import compute_code_digest
from monitor.batch.executors.base import QUEUED_CHUNKS_PER_WORKER
from monitor.batch.executors.worker import run_cluster_task
from monitor.batch.job import ProgressReporter
from monitor.batch.task import ChunkResult, ChunkTask, PositionCallback, can_open_video, read_result
from monitor.common.errors import UserError
from monitor.common.msgpack import encode_record
from monitor.video.files import get_file_size

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_TIMEOUT_S = 10.0
CLUSTER_TIMEOUT_S = 60.0
"""Timeout for a reply from the scheduler, and for the first worker of an empty cluster."""
WORKER_COUNT_INTERVAL_S = 1.0
POLL_INTERVAL_S = 0.05
CLOSE_TIMEOUT_S = 2

_HANDSHAKE_TIMEOUT_FACTOR = 1.5  # Above 1, so that Dask's own timeout and error message come first.
_MAX_ERROR_SUMMARY_LENGTH = 200
_ENTRY_POINT_NAME = f"{run_cluster_task.__module__}:{run_cluster_task.__name__}"


class _SubmittedChunk(NamedTuple):
    future: Future[bytes]
    task: ChunkTask
    output_path: Path
    own_file_sizes_bytes: list[int]  # at submission


class DaskExecutor:
    """A `ChunkExecutor` on the Dask scheduler at `address`. Its workers must see the files at the same paths.

    Raises:
        UserError: Dask is not installed, or no scheduler answers.
    """

    def __init__(self, address: str, reporter: ProgressReporter) -> None:
        self.capacity = QUEUED_CHUNKS_PER_WORKER
        self._address = address
        self._reporter = reporter
        self._client = _connect_client(address)
        self._submitted_chunks: dict[int, _SubmittedChunk] = {}
        self._last_worker_count_time_s = -math.inf
        self._worker_deadline_s: float | None = None  # set while the cluster has no workers

    def submit_chunk(
        self, chunk_index: int, task: ChunkTask, output_path: Path, report_position: PositionCallback | None = None
    ) -> None:
        """Submit the chunk, with priority over later chunks. `report_position` is never called."""
        from dask.task_spec import Task

        # The worker resolves the function by name, because it would die if it could not unpickle it.
        entry_point = Task(None, pkgutil.resolve_name, _ENTRY_POINT_NAME)
        sizes_bytes = [get_file_size(task.get_path(file_index)) for file_index in task.own_file_indices]
        code_digest = compute_code_digest()
        with self._translate_errors():
            future = self._client.submit(
                operator.call, entry_point, code_digest, encode_record(task), pure=False, priority=-chunk_index
            )
        self._submitted_chunks[chunk_index] = _SubmittedChunk(future, task, output_path, sizes_bytes)

    def cancel_chunk(self, chunk_index: int) -> None:
        """Release the chunk's task on the scheduler."""
        self._submitted_chunks.pop(chunk_index).future.release()

    def collect_results(self) -> dict[int, ChunkResult]:
        """Download the finished chunks, and return their results by chunk index.

        Raises:
            UserError: The cluster is unreachable, has no workers, or differs in its software or files.
        """
        self._update_worker_count()
        finished_indices = [index for index, chunk in self._submitted_chunks.items() if chunk.future.done()]
        if not finished_indices:
            time.sleep(POLL_INTERVAL_S)
        results = {}
        for chunk_index in finished_indices:
            result = self._download_result(chunk_index)
            if result is not None:
                results[chunk_index] = result
        return results

    def close(self) -> None:
        """Disconnect from the scheduler."""
        with suppress(OSError):
            self._client.close(timeout=CLOSE_TIMEOUT_S)

    def _update_worker_count(self) -> None:
        if time.monotonic() - self._last_worker_count_time_s < WORKER_COUNT_INTERVAL_S:
            return
        with self._translate_errors():
            thread_count = sum(self._client.nthreads(callback_timeout=CLUSTER_TIMEOUT_S).values())
        now_s = time.monotonic()
        self._last_worker_count_time_s = now_s
        self.capacity = QUEUED_CHUNKS_PER_WORKER * max(1, thread_count)
        if thread_count:
            self._worker_deadline_s = None
        elif self._worker_deadline_s is None:
            self._worker_deadline_s = now_s + CLUSTER_TIMEOUT_S
            self._reporter.report_note(f"{self._address} has no workers. Waiting {CLUSTER_TIMEOUT_S:.0f} s for one.")
        elif now_s > self._worker_deadline_s:
            raise UserError(f"{self._address} has no workers. Start some with: dask worker {self._address}")

    def _download_result(self, chunk_index: int) -> ChunkResult | None:
        """Write a finished chunk to its output path. Return None if the chunk has to run again."""
        from distributed import KilledWorker

        chunk = self._submitted_chunks[chunk_index]
        with self._translate_errors():
            try:
                content = chunk.future.result(CLUSTER_TIMEOUT_S)
            except TimeoutError:
                return None  # The worker died before the download, and the scheduler repeats the task.
            except KilledWorker:
                if chunk.task.crashing_file_indices:
                    raise
                # Dask does not tell which file killed its workers, so all of the task's files are skipped.
                skipping_task = replace(chunk.task, crashing_file_indices=frozenset(range(chunk.task.file_count)))
                self.submit_chunk(chunk_index, skipping_task, chunk.output_path)
                return None
        self.cancel_chunk(chunk_index)
        chunk.output_path.write_bytes(content)
        result = read_result(chunk.output_path)
        if result.setup_error:
            raise UserError(f"A worker of {self._address} cannot run the task: {result.setup_error}")
        if not chunk.task.crashing_file_indices:
            self._validate_file_sizes(chunk, result)
        return result

    def _validate_file_sizes(self, chunk: _SubmittedChunk, result: ChunkResult) -> None:
        """Raise `UserError` if the worker saw other files than this process does."""
        for segment, submitted_size_bytes in zip(result.segments, chunk.own_file_sizes_bytes, strict=False):
            path = chunk.task.get_path(segment.file_index)
            # A recorder may still be writing the file.
            min_size_bytes, max_size_bytes = sorted((submitted_size_bytes, get_file_size(path)))
            if not min_size_bytes <= segment.file_size_bytes <= max_size_bytes and can_open_video(path):
                raise UserError(
                    f"{path}: a worker of {self._address} cannot read it, or has a different file at that path. "
                    "Mount the recordings at the same path on every machine."
                )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert any exception from Dask into a `UserError`."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise UserError(
                    f"{self._address}: lost the connection to the Dask scheduler. Check the scheduler and the network."
                ) from None
            raise UserError(
                f"{self._address} could not run the task ({_summarize_error(error)}). "
                "Install the same slda-monitor and Dask versions on every machine."
            ) from None


def _connect_client(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise UserError("--cluster needs Dask. In the slda-monitor checkout, run: pip install '.[cluster]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # This module reports each failure in one line.
    outcomes: SimpleQueue[Client | str] = SimpleQueue()

    def attempt_connection() -> None:
        try:
            outcomes.put(Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False, name="slda-monitor"))
        except Exception as error:  # Dask has no specific exception class for an invalid address.
            outcomes.put(_summarize_error(error))

    # Dask blocks indefinitely on a port that accepts the connection and sends nothing.
    threading.Thread(target=attempt_connection, daemon=True).start()
    try:
        outcome = outcomes.get(timeout=_HANDSHAKE_TIMEOUT_FACTOR * CONNECT_TIMEOUT_S)
    except Empty:
        outcome = "the port is open but does not respond"
    if isinstance(outcome, str):
        raise UserError(
            f"{address}: no Dask scheduler answers at this address ({outcome}). "
            "Use the address that `dask scheduler` prints, such as tcp://192.0.2.1:8786."
        )
    return outcome


def _summarize_error(error: Exception) -> str:
    first_line, _, _ = str(error).strip().partition("\n")
    return first_line[:_MAX_ERROR_SUMMARY_LENGTH] or type(error).__name__
