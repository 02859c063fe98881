"""Read chunks on this machine: in this process, or in worker processes that may crash."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from queue import SimpleQueue

from msgspec.structs import replace

from detectors.base import Detector
from monitor.batch.executors.base import QUEUED_CHUNKS_PER_WORKER
from monitor.batch.executors.worker_process import WorkerProcess
from monitor.batch.task import ChunkResult, ChunkTask, PositionCallback, read_result
from monitor.common.errors import UserError

RESULT_TIMEOUT_S = 1.0
PROGRESS_INTERVAL_S = 0.1

logger = logging.getLogger(__name__)


class InlineExecutor:
    """A `ChunkExecutor` that reads each chunk in the calling thread.

    Args:
        create_detector: Called once, when the first chunk is submitted.
    """

    capacity = 1

    def __init__(self, create_detector: Callable[[], Detector]) -> None:
        self._get_detector = cache(create_detector)
        self._results: dict[int, ChunkResult] = {}

    def submit_chunk(
        self, chunk_index: int, task: ChunkTask, output_path: Path, report_position: PositionCallback
    ) -> None:
        """Read the chunk into `output_path` before returning."""
        from monitor.batch.chunk_reader import read_chunk  # A process that delegates the reading starts faster.

        with output_path.open("wb") as chunk_file:
            read_chunk(task, self._get_detector(), chunk_file, report_position)
        self._results[chunk_index] = read_result(output_path)

    def cancel_chunk(self, chunk_index: int) -> None:
        """Do nothing, because no chunk is ever pending."""

    def collect_results(self) -> dict[int, ChunkResult]:
        """Return the results since the last call, by chunk index."""
        results = self._results
        self._results = {}
        return results

    def close(self) -> None:
        """Do nothing, because there are no workers."""


class ProcessExecutor:
    """A `ChunkExecutor` with `worker_count` worker processes.

    A thread supervises each running chunk. It relays the progress, replaces a crashed worker and retries the chunk.
    A file on which two workers have crashed is skipped.
    """

    def __init__(self, worker_count: int) -> None:
        self.capacity = QUEUED_CHUNKS_PER_WORKER * worker_count
        self._supervisor_threads = ThreadPoolExecutor(worker_count, thread_name_prefix="chunk-supervisor")
        self._futures: dict[int, Future[ChunkResult]] = {}
        self._lock = threading.Lock()  # Keeps `close` from interleaving with a submission or a replacement.
        self._is_closed = False
        self._workers = [_start_worker() for _ in range(worker_count)]
        self._idle_worker_indices: SimpleQueue[int] = SimpleQueue()
        for worker_index in range(worker_count):
            self._idle_worker_indices.put(worker_index)

    def submit_chunk(
        self, chunk_index: int, task: ChunkTask, output_path: Path, report_position: PositionCallback
    ) -> None:
        """Queue the chunk for the next idle worker. `report_position` is called from another thread."""
        future = self._supervisor_threads.submit(self._supervise_chunk, task, output_path, report_position)
        self._futures[chunk_index] = future

    def cancel_chunk(self, chunk_index: int) -> None:
        """Remove the chunk from the queue, or ignore its result if it has started."""
        self._futures.pop(chunk_index).cancel()

    def collect_results(self) -> dict[int, ChunkResult]:
        """Wait up to RESULT_TIMEOUT_S, and return the results since the last call, by chunk index.

        Raises:
            UserError: A worker cannot load the detector, or workers crash whichever file they read.
            OSError: A chunk file cannot be written.
        """
        wait(self._futures.values(), RESULT_TIMEOUT_S, FIRST_COMPLETED)
        finished_indices = [chunk_index for chunk_index, future in self._futures.items() if future.done()]
        return {chunk_index: self._futures.pop(chunk_index).result() for chunk_index in finished_indices}

    def close(self) -> None:
        """Kill the workers, and wait for the supervisor threads."""
        with self._lock:
            self._is_closed = True
            for worker in self._workers:
                worker.kill_process()
        self._supervisor_threads.shutdown(cancel_futures=True)

    def _supervise_chunk(self, task: ChunkTask, output_path: Path, report_position: PositionCallback) -> ChunkResult:
        worker_index = self._idle_worker_indices.get()
        try:
            self._run_with_retries(worker_index, task, output_path, report_position)
        finally:
            self._idle_worker_indices.put(worker_index)
        result = read_result(output_path)
        if result.setup_error:
            raise UserError(result.setup_error)
        return result

    def _run_with_retries(
        self, worker_index: int, task: ChunkTask, output_path: Path, report_position: PositionCallback
    ) -> None:
        suspect_file_indices: set[int | None] = set()  # None stands for a crash before the first file.
        while not self._try_task(self._workers[worker_index], task, output_path, report_position):
            crash_position = self._workers[worker_index].get_position()
            self._replace_worker(worker_index)
            file_index = None if crash_position is None else crash_position.file_index
            if file_index in suspect_file_indices:
                if file_index is None or file_index in task.crashing_file_indices:
                    raise UserError("The processes that read video keep crashing. Check that memory is not full.")
                task = replace(task, crashing_file_indices=task.crashing_file_indices | {file_index})
            suspect_file_indices.add(file_index)

    def _try_task(
        self, worker: WorkerProcess, task: ChunkTask, output_path: Path, report_position: PositionCallback
    ) -> bool:
        """Run `task` once. Return False if the worker died or raised an unexpected exception."""
        try:
            with self._lock:
                self._raise_if_closed()
                future = worker.submit_task(task, output_path)
        except BrokenExecutor:
            return False
        while not future.done():
            self._raise_if_closed()
            wait([future], PROGRESS_INTERVAL_S)
            position = worker.get_position()
            if position is not None:
                report_position(position)
        error = future.exception()
        if isinstance(error, OSError):
            raise error
        if error is not None and not isinstance(error, BrokenExecutor):
            logger.error("A worker process failed while reading video.", exc_info=error)
        return error is None

    def _replace_worker(self, worker_index: int) -> None:
        with self._lock:
            self._raise_if_closed()
            self._workers[worker_index].kill_process()
            self._workers[worker_index] = _start_worker()

    def _raise_if_closed(self) -> None:
        if self._is_closed:
            raise CancelledError


def _start_worker() -> WorkerProcess:
    try:
        return WorkerProcess()
    except OSError as error:
        raise UserError(
            f"Cannot start a process to read video ({error.strerror}). Check the free memory and the process limit."
        ) from None
