"""Extract the measurements of video files on all cores, or on a cluster."""

import hashlib
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from detectors.factory import create_detector
from monitor.batch.checkpoints import CheckpointStore, delete_abandoned_stores, open_checkpoint_store
from monitor.batch.executors.base import ChunkExecutor
from monitor.batch.executors.dask import DaskExecutor
from monitor.batch.executors.local import InlineExecutor, ProcessExecutor
from monitor.batch.executors.worker_process import can_start_worker_processes
from monitor.batch.job import ExtractionJob, ProgressReporter
from monitor.batch.merge import FinishedChunk, merge_chunks
from monitor.batch.planning import ChunkPlan
from monitor.batch.recording import Recording
from monitor.batch.task import ChunkResult, FilePosition
from monitor.batch.track_recordings import TrackFormat, iterate_track_recordings
from monitor.common.errors import UserError

_STORE_NAME_LENGTH = 16


def count_available_cores() -> int:
    """Return the number of cores on which this process may run."""
    return os.process_cpu_count() or 1


@contextmanager
def extract_measurements(
    paths: Sequence[Path], job: ExtractionJob, reporter: ProgressReporter, requested_paths: Sequence[Path] = ()
) -> Iterator[Iterator[Recording]]:
    """Read video files, and provide an iterator over their recordings in the order of `paths`.

    The recordings' descriptors remain on disk until the context exits.

    Args:
        paths: The video files.
        job: The extraction options.
        reporter: Receives the progress, and a problem for each unreadable file. The other files are still read.
        requested_paths: The files and directories that the user named. If given, finished chunks survive an exception
            or a kill, and the next call with the same `requested_paths` and `job` resumes from them.
    """
    is_sequential = job.custom_detector is not None or (job.cluster_address is None and count_available_cores() == 1)
    plan = ChunkPlan(paths, job, is_sequential)
    store_name = None
    if requested_paths:
        delete_abandoned_stores()
        if len(plan) > 1:
            store_name = _compute_store_name(requested_paths, job)
    with open_checkpoint_store(store_name, reporter) as store:
        if store.has_checkpoints:
            reporter.report_note("Resuming from the checkpoints of an interrupted run.")
        with closing(_create_executor(job, len(plan), reporter)) as executor:
            scheduler = _ChunkScheduler(plan, executor, store, reporter, keeps_descriptors=job.codebook is None)
            results = merge_chunks(scheduler.iterate_chunks(), paths, split_by_view=job.join_files)
            yield _report_problems(results, reporter)


def open_recordings(
    paths: Sequence[Path],
    track_format: TrackFormat | None,
    job: ExtractionJob,
    reporter: ProgressReporter,
    requested_paths: Sequence[Path] = (),
) -> AbstractContextManager[Iterator[Recording]]:
    """Read `paths` as track files of `track_format`, or if that is None, as videos with `extract_measurements`."""
    if track_format:
        return nullcontext(iterate_track_recordings(paths, track_format, reporter))
    return extract_measurements(paths, job, reporter, requested_paths)


def iterate_recordings(paths: Sequence[Path], job: ExtractionJob, reporter: ProgressReporter) -> Iterator[Recording]:
    """Yield the recordings of `extract_measurements`, for callers that need no descriptors."""
    with extract_measurements(paths, job, reporter) as recordings:
        yield from recordings


@contextmanager
def extract_with_descriptors(
    paths: Sequence[Path], detector_name: str, reporter: ProgressReporter, join_files: bool = True
) -> Iterator[list[Recording]]:
    """Read videos for which there is no codebook yet. Their descriptors remain on disk until the context exits."""
    with extract_measurements(paths, ExtractionJob(detector_name, join_files=join_files), reporter) as recordings:
        yield list(recordings)


def _compute_store_name(requested_paths: Sequence[Path], job: ExtractionJob) -> str:
    absolute_paths = [str(path.absolute()) for path in requested_paths]
    codebook_id = None if job.codebook is None else job.codebook.id
    identity = ascii((absolute_paths, job.detector_name, codebook_id, job.join_files))
    return hashlib.sha256(identity.encode()).hexdigest()[:_STORE_NAME_LENGTH]


def _create_executor(job: ExtractionJob, chunk_count: int, reporter: ProgressReporter) -> ChunkExecutor:
    if job.cluster_address is not None:
        return DaskExecutor(job.cluster_address, reporter)
    worker_count = min(count_available_cores(), chunk_count)
    if job.custom_detector is None and worker_count > 1 and can_start_worker_processes():
        return ProcessExecutor(worker_count)
    return InlineExecutor(lambda: job.custom_detector or create_detector(job.detector_name))


class _ProgressTracker:
    """Sums the progress of all chunks. It is thread-safe, and the sum never decreases."""

    def __init__(self, plan: ChunkPlan, reporter: ProgressReporter) -> None:
        self._plan = plan
        self._reporter = reporter
        self._chunk_fractions = [0.0] * len(plan)
        self._total_fraction = 0.0
        self._lock = threading.Lock()

    def update_chunk(self, chunk_index: int, position: FilePosition | None = None) -> None:
        """Record that a chunk has reached `position`, or has finished if `position` is None."""
        with self._lock:
            increase = self._plan.compute_job_fraction(chunk_index, position) - self._chunk_fractions[chunk_index]
            if increase > 0:
                self._chunk_fractions[chunk_index] += increase
                self._total_fraction += increase
                self._reporter.report_progress(min(1, self._total_fraction))


class _ChunkScheduler:
    """Submits chunks ahead of the consumer, and returns them in order."""

    def __init__(
        self,
        plan: ChunkPlan,
        executor: ChunkExecutor,
        store: CheckpointStore,
        reporter: ProgressReporter,
        keeps_descriptors: bool,
    ) -> None:
        self._plan = plan
        self._executor = executor
        self._store = store
        self._reporter = reporter
        self._keeps_descriptors = keeps_descriptors
        self._progress = _ProgressTracker(plan, reporter)
        self._finished_chunks: dict[int, tuple[ChunkResult, Path]] = {}
        self._next_submit_index = 0

    def iterate_chunks(self) -> Iterator[FinishedChunk]:
        """Yield each chunk that continues the previous one, while later chunks are being read."""
        chunk_index = 0
        try:
            while chunk_index < len(self._plan):
                result, chunk_path = self._wait_for_chunk(chunk_index)
                successor_index = self._plan.find_successor(chunk_index, result)
                self._skip_chunks(range(chunk_index + 1, successor_index))
                if not self._keeps_descriptors and chunk_path.parent == self._store.scratch_directory:
                    chunk_path.unlink()
                first_file_index = self._plan.boundaries[chunk_index].file_index
                yield FinishedChunk(first_file_index, result.segments, chunk_path if self._keeps_descriptors else None)
                chunk_index = successor_index
        except OSError as error:
            raise UserError(
                f"{self._store.scratch_directory}: cannot write temporary files ({error.strerror}). Free some space."
            ) from None
        self._executor.close()  # Releases the workers' memory for the training that follows.
        self._reporter.report_progress(1)

    def _wait_for_chunk(self, chunk_index: int) -> tuple[ChunkResult, Path]:
        while True:
            while self._next_submit_index < min(chunk_index + self._executor.capacity, len(self._plan)):
                self._restore_or_submit(self._next_submit_index)
                self._next_submit_index += 1
            if chunk_index in self._finished_chunks:
                return self._finished_chunks.pop(chunk_index)
            for finished_index, result in self._executor.collect_results().items():
                chunk_path = self._store.save_checkpoint(finished_index, result, self._plan.compute_cache_key)
                self._finished_chunks[finished_index] = (result, chunk_path)
                self._progress.update_chunk(finished_index)

    def _restore_or_submit(self, chunk_index: int) -> None:
        checkpoint = self._store.load_checkpoint(chunk_index, self._plan.compute_cache_key)
        if checkpoint is not None:
            self._finished_chunks[chunk_index] = checkpoint
            self._progress.update_chunk(chunk_index)
            return
        self._store.delete_checkpoint(chunk_index)
        task = self._plan.build_task(chunk_index)
        report_position = partial(self._progress.update_chunk, chunk_index)
        self._executor.submit_chunk(chunk_index, task, self._store.get_scratch_path(chunk_index), report_position)

    def _skip_chunks(self, chunk_indices: range) -> None:
        """Discard chunks that the overlap of an earlier chunk has covered completely."""
        for chunk_index in chunk_indices:
            if chunk_index in self._finished_chunks:
                del self._finished_chunks[chunk_index]
            elif chunk_index < self._next_submit_index:
                self._executor.cancel_chunk(chunk_index)
            self._progress.update_chunk(chunk_index)
        self._next_submit_index = max(self._next_submit_index, chunk_indices.stop)


def _report_problems(results: Iterable[Recording | UserError], reporter: ProgressReporter) -> Iterator[Recording]:
    """Yield the recordings in `results`, and report everything that was not analysed."""
    for result in results:
        if isinstance(result, UserError):
            reporter.report_problem(str(result))
            continue
        for problem in result.problems:
            reporter.report_problem(problem)
        _report_image_statuses(result, reporter)
        yield result


def _report_image_statuses(recording: Recording, reporter: ProgressReporter) -> None:
    """Report each image status other than OK once, with its first occurrence and its total duration."""
    for status in dict.fromkeys(interval.status for interval in recording.status_intervals):
        intervals = [interval for interval in recording.status_intervals if interval.status is status]
        path, offset_s = recording.locate_time(intervals[0].start_s)
        total_duration_s = sum(interval.end_s - interval.start_s for interval in intervals)
        reporter.report_note(f"{path}: from {offset_s:.1f} s, for {total_duration_s:.1f} s in total: {status.message}")
