"""The entry points that run in a local worker process or on a Dask worker.

This module must not import NumPy or OpenCV at the top level: `initialize_worker` has to limit their threads first.
For the same reason tasks arrive as bytes.
"""

import ctypes
import io
import multiprocessing
import os
import signal
import threading
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from detectors.errors import DetectorError
from monitor.common.threads import limit_native_threads

if TYPE_CHECKING:
    from detectors.base import Detector
    from monitor.batch.task import FilePosition, PositionCallback

_MAX_CACHED_DETECTORS = 64
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2

_shared_position: ctypes.Array[ctypes.c_int64] = (ctypes.c_int64 * 2)()
"""The file index and byte offset that this worker has reached. `initialize_worker` points it at shared memory."""


def initialize_worker(shared_position: ctypes.Array[ctypes.c_int64]) -> None:
    """Prepare a local worker process, which will publish its progress in `shared_position`."""
    global _shared_position
    _shared_position = shared_position
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    limit_native_threads()
    os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)  # Output of a library must not mix with the command's results.
    threading.Thread(target=_exit_with_parent, name="parent-watchdog", daemon=True).start()


def run_local_task(encoded_task: bytes, output_path: Path) -> None:
    """Read a chunk in a local worker process, and write its chunk file to `output_path`."""
    try:
        with output_path.open("wb") as chunk_file:
            _run_task(encoded_task, chunk_file, _publish_position)
    except OSError as error:
        error_number = error.errno or 0
        raise OSError(error_number, os.strerror(error_number)) from None  # A library's subclass may not be picklable.


def run_cluster_task(client_code_digest: str, encoded_task: bytes) -> bytes:
    """Read a chunk on a Dask worker, and return the content of its chunk file."""
    import cv2

    from monitor.batch.digests import compute_code_digest
    from monitor.batch.task import ChunkResult, write_result

    cv2.setNumThreads(1)
    chunk_file = io.BytesIO()
    if client_code_digest == compute_code_digest():
        _run_task(encoded_task, chunk_file, lambda position: None)
    else:
        message = "it runs another version of slda-monitor. Install the same version on every machine and restart Dask."
        write_result(ChunkResult([], setup_error=message), chunk_file)
    return chunk_file.getvalue()


def _exit_with_parent() -> None:
    """End this process when the parent exits. A parent that gets SIGKILL cannot shut its pool down."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)


def _publish_position(position: FilePosition) -> None:
    # The parent reads in the opposite order, so it never combines a new file index with an old offset.
    _shared_position[1] = position.byte_offset
    _shared_position[0] = position.file_index


def _run_task(encoded_task: bytes, chunk_file: BinaryIO, report_position: PositionCallback) -> None:
    from monitor.batch.chunk_reader import read_chunk
    from monitor.batch.task import ChunkResult, ChunkTask, write_result
    from monitor.common.msgpack import decode_record

    task = decode_record(encoded_task, ChunkTask)
    try:
        detector = _get_detector(task.detector_name, task.weights_digest, threading.get_ident())
    except DetectorError as error:
        write_result(ChunkResult([], setup_error=str(error)), chunk_file)
    else:
        read_chunk(task, detector, chunk_file, report_position)


@lru_cache(maxsize=_MAX_CACHED_DETECTORS)
def _get_detector(detector_name: str, expected_weights_digest: str, thread_id: int) -> Detector:
    """Return a cached detector. `thread_id` is part of the cache key, so that no two threads share one."""
    from detectors.factory import create_detector
    from detectors.yolox.weights import WEIGHTS_ENVIRONMENT_VARIABLE
    from monitor.batch.digests import compute_weights_digest

    if compute_weights_digest(detector_name) != expected_weights_digest:
        raise DetectorError(
            f"its weights differ from this command's. Set {WEIGHTS_ENVIRONMENT_VARIABLE} to the same file for both."
        )
    return create_detector(detector_name)
