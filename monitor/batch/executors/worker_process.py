"""One local worker process, wrapped in its own `ProcessPoolExecutor`.

A pool fails all its tasks when any one of its processes dies. With one process per pool, a crash loses only one chunk.
"""

import ctypes
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from monitor.batch.executors.worker import initialize_worker, run_local_task
from monitor.batch.task import ChunkTask, FilePosition
from monitor.common.msgpack import encode_record

_SPAWN_CONTEXT = multiprocessing.get_context("spawn")  # Forking a process that has threads is unsafe.
_SPAWN_LOCK = threading.Lock()
_SPAWN_ENVIRONMENT = {
    # Keeps the working directory, which may hold untrusted files, off the child's import path.
    "PYTHONSAFEPATH": "1",
    # After SIGKILL, the resource tracker would print a warning about the semaphores that it removes.
    "PYTHONWARNINGS": "ignore:resource_tracker",
}
_NO_FILE_INDEX = -1


class WorkerProcess:
    """A running worker process. It must be replaced once it has died or been killed."""

    def __init__(self) -> None:
        # Shared memory outlives the process, so it also identifies the file that caused a crash.
        self._shared_position = _SPAWN_CONTEXT.RawArray(ctypes.c_int64, [_NO_FILE_INDEX, 0])
        with _isolate_spawned_processes():
            self._pool = ProcessPoolExecutor(
                max_workers=1,
                mp_context=_SPAWN_CONTEXT,
                initializer=initialize_worker,
                initargs=(self._shared_position,),
            )
            self._pool.submit(os.getpid)  # A pool spawns its process at the first submission.

    def submit_task(self, task: ChunkTask, output_path: Path) -> Future[None]:
        """Start reading a chunk into `output_path`. The previous task must have finished.

        Raises:
            BrokenProcessPool: The process has died.
        """
        self._shared_position[:] = [_NO_FILE_INDEX, 0]
        return self._pool.submit(run_local_task, encode_record(task), output_path)

    def get_position(self) -> FilePosition | None:
        """Return the position that the last task has reached, or None if it has not opened a file."""
        position = FilePosition(self._shared_position[0], self._shared_position[1])
        return None if position.file_index == _NO_FILE_INDEX else position

    def kill_process(self) -> None:
        """Kill the process, which fails its running task. Idempotent."""
        self._pool.kill_workers()


def can_start_worker_processes() -> bool:
    """Return False in a daemonic process, which may have no children, and on a system without named semaphores."""
    if multiprocessing.current_process().daemon:
        return False
    try:
        with _isolate_spawned_processes():  # The first semaphore spawns the resource tracker.
            _SPAWN_CONTEXT.Lock()
    except ImportError, OSError:
        return False
    return True


@contextmanager
def _isolate_spawned_processes() -> Iterator[None]:
    """Apply _SPAWN_ENVIRONMENT, and hide the main module from the processes that are spawned in this context.

    `multiprocessing` has no option for either. By default a spawned process imports the parent's main module, which
    delays its start and runs a library user's script again unless that has a `__main__` guard.
    """
    with _SPAWN_LOCK:
        main_module = sys.modules["__main__"]
        original_values = {name: os.environ.get(name) for name in _SPAWN_ENVIRONMENT}
        try:
            sys.modules["__main__"] = ModuleType("__main__")
            os.environ.update(_SPAWN_ENVIRONMENT)
            yield
        finally:
            sys.modules["__main__"] = main_module
            for name, value in original_values.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
