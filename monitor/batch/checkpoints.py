"""Store finished chunks on disk, so that an interrupted command can resume from them."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from monitor.batch.job import ProgressReporter
from monitor.batch.task import ChunkResult, read_result
from monitor.common.clock import DAY_S
from monitor.common.files import LockHeldError, lock_exclusively

MAX_STORE_BYTES = 8 << 30
"""Limit for the checkpoints of one command. Chunks beyond it are read again after an interruption."""
MIN_FREE_BYTES = 256 << 20
MAX_ABANDONED_STORES = 8
MAX_ABANDONED_AGE_S = 7 * DAY_S

_LOCK_NAME = "lock"
_SCRATCH_NAME = "scratch"
_CHECKPOINTS_NAME = "checkpoints"
_PRIVATE_MODE = 0o700
_DIGEST_LENGTH = 32

type CacheKeyFunction = Callable[[int, ChunkResult], bytes | None]
"""Maps a chunk's index and result to a key of all its inputs, or to None if the result must not be reused."""


class CheckpointStore:
    """The chunk files of one command.

    A checkpoint is named INDEX.DIGEST. The digest covers both its content and its cache key.

    Args:
        scratch_directory: Holds chunk files that do not outlive the command.
        checkpoint_directory: Holds the checkpoints. If None, no checkpoint is saved.
    """

    def __init__(self, scratch_directory: Path, checkpoint_directory: Path | None = None) -> None:
        self.scratch_directory = scratch_directory
        self._checkpoint_directory = checkpoint_directory
        self._checkpoint_paths: dict[str, Path] = {}  # by file name stem
        if checkpoint_directory is not None:
            self._checkpoint_paths = {path.stem: path for path in checkpoint_directory.iterdir()}
        self._size_bytes = sum(path.stat().st_size for path in self._checkpoint_paths.values())

    @property
    def has_checkpoints(self) -> bool:
        """Whether there is anything to resume from."""
        return bool(self._checkpoint_paths)

    def get_scratch_path(self, chunk_index: int) -> Path:
        """Return the path to which a chunk must be written."""
        return self.scratch_directory / str(chunk_index)

    def save_checkpoint(self, chunk_index: int, result: ChunkResult, compute_cache_key: CacheKeyFunction) -> Path:
        """Turn a chunk's scratch file into a checkpoint if the limits allow it, and return the file's current path."""
        scratch_path = self.get_scratch_path(chunk_index)
        if self._checkpoint_directory is None:
            return scratch_path
        size_bytes = scratch_path.stat().st_size
        if self._size_bytes + size_bytes > MAX_STORE_BYTES or shutil.disk_usage(scratch_path).free < MIN_FREE_BYTES:
            return scratch_path
        cache_key = compute_cache_key(chunk_index, result)
        if cache_key is None:
            return scratch_path
        os.utime(self._checkpoint_directory.parent)  # The store's age counts from its last checkpoint.
        checkpoint_path = self._checkpoint_directory / f"{chunk_index}.{_compute_digest(scratch_path, cache_key)}"
        scratch_path.replace(checkpoint_path)
        self._checkpoint_paths[str(chunk_index)] = checkpoint_path
        self._size_bytes += size_bytes
        return checkpoint_path

    def load_checkpoint(self, chunk_index: int, compute_cache_key: CacheKeyFunction) -> tuple[ChunkResult, Path] | None:
        """Return a chunk's result and file, or None if its checkpoint is missing, corrupt or stale."""
        checkpoint_path = self._checkpoint_paths.get(str(chunk_index))
        if checkpoint_path is None:
            return None
        with suppress(ValueError):
            result = read_result(checkpoint_path)
            cache_key = compute_cache_key(chunk_index, result)
            if cache_key is not None and checkpoint_path.suffix == f".{_compute_digest(checkpoint_path, cache_key)}":
                return result, checkpoint_path
        return None

    def delete_checkpoint(self, chunk_index: int) -> None:
        """Delete a chunk's checkpoint, if it has one."""
        checkpoint_path = self._checkpoint_paths.pop(str(chunk_index), None)
        if checkpoint_path is not None:
            self._size_bytes -= checkpoint_path.stat().st_size
            checkpoint_path.unlink()


@contextmanager
def open_checkpoint_store(store_name: str | None, reporter: ProgressReporter) -> Iterator[CheckpointStore]:
    """Open a store, and delete it when the context exits without an exception.

    Args:
        store_name: Identifies the command, so that its checkpoints survive an exception or a kill. If None, or if the
            named store is locked or cannot be created, the store is temporary.
        reporter: Receives a note if resuming is impossible, or has become possible.
    """
    with ExitStack() as stack:
        store_directory = None
        if store_name is not None:
            store_directory = _try_lock_store(stack, _get_root_directory() / store_name, reporter)
        if store_directory is None:
            yield CheckpointStore(Path(stack.enter_context(TemporaryDirectory(prefix="slda-monitor-"))))
            return
        store = CheckpointStore(store_directory / _SCRATCH_NAME, store_directory / _CHECKPOINTS_NAME)
        try:
            yield store
        except BaseException:
            if store.has_checkpoints:
                shutil.rmtree(store.scratch_directory, ignore_errors=True)
                reporter.report_note("Progress has been saved. Run the same command to resume.")
            else:
                shutil.rmtree(store_directory, ignore_errors=True)
            raise
        shutil.rmtree(store_directory, ignore_errors=True)


def delete_abandoned_stores() -> None:
    """Delete the unlocked stores that exceed MAX_ABANDONED_AGE_S or are not among the newest MAX_ABANDONED_STORES."""
    with suppress(OSError):
        stores = [(directory.stat().st_mtime, directory) for directory in _get_root_directory().iterdir()]
        for rank, (modification_time_s, directory) in enumerate(sorted(stores, reverse=True)):
            if rank >= MAX_ABANDONED_STORES or time.time() - modification_time_s > MAX_ABANDONED_AGE_S:
                with suppress(OSError), lock_exclusively(directory / _LOCK_NAME):
                    shutil.rmtree(directory)


def _get_root_directory() -> Path:
    return user_cache_path("slda-monitor") / "unfinished"


def _try_lock_store(stack: ExitStack, store_directory: Path, reporter: ProgressReporter) -> Path | None:
    """Create `store_directory` and lock it until `stack` closes. Return it, or report the failure and return None."""
    try:
        store_directory.parent.mkdir(mode=_PRIVATE_MODE, parents=True, exist_ok=True)
        store_directory.mkdir(mode=_PRIVATE_MODE, exist_ok=True)
        stack.enter_context(lock_exclusively(store_directory / _LOCK_NAME))
        shutil.rmtree(store_directory / _SCRATCH_NAME, ignore_errors=True)
        (store_directory / _SCRATCH_NAME).mkdir()
        (store_directory / _CHECKPOINTS_NAME).mkdir(exist_ok=True)
    except LockHeldError:
        reporter.report_note("The same command is already running. This run cannot be resumed if it is interrupted.")
        return None
    except OSError as error:
        reporter.report_note(
            f"{store_directory.parent}: cannot write checkpoints ({error.strerror}). "
            "This run cannot be resumed if it is interrupted."
        )
        return None
    return store_directory


def _compute_digest(chunk_path: Path, cache_key: bytes) -> str:
    with chunk_path.open("rb") as chunk_file:
        return hashlib.file_digest(chunk_file, lambda: hashlib.sha256(cache_key)).hexdigest()[:_DIGEST_LENGTH]
