"""The interface of all chunk executors."""

from pathlib import Path
from typing import Protocol

from monitor.batch.task import ChunkResult, ChunkTask, PositionCallback

QUEUED_CHUNKS_PER_WORKER = 4
"""Enough that no worker is idle while the consumer waits for one slow chunk."""


class ChunkExecutor(Protocol):
    """Reads chunks, possibly in parallel and out of order."""

    @property
    def capacity(self) -> int:
        """How many chunks should be submitted, counted from the first one that has not been consumed."""

    def submit_chunk(
        self, chunk_index: int, task: ChunkTask, output_path: Path, report_position: PositionCallback
    ) -> None:
        """Schedule `task`, whose chunk file will be written to `output_path`."""

    def cancel_chunk(self, chunk_index: int) -> None:
        """Discard a submitted chunk whose result has not been collected."""

    def collect_results(self) -> dict[int, ChunkResult]:
        """Wait briefly, and return the results that have arrived since the last call, by chunk index."""

    def close(self) -> None:
        """Stop all work and release the workers. Idempotent."""
