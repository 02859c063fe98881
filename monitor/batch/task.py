"""The input and the output of reading one chunk. Both are serialized as MessagePack.

A chunk file contains, in order: the raw descriptors, the encoded `ChunkResult`, its length and CHUNK_FILE_MAGIC.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from msgspec import Struct

from monitor.batch.segment import Segment
from monitor.common.errors import UserError
from monitor.common.msgpack import decode_record, encode_record
from monitor.video.files import open_video

CHUNK_FILE_MAGIC = b"slda-monitor chunk 1"
_LENGTH_FIELD_BYTES = 8


class FilePosition(NamedTuple):
    """A byte in a list of files. As a chunk boundary, it stands for the first keyframe at or after that byte."""

    file_index: int
    byte_offset: int


type PositionCallback = Callable[[FilePosition], None]
"""Receives the position in a task's files that has been reached."""


class ChunkTask(Struct, frozen=True):
    """Everything that a worker needs to read one chunk. File indices count from the chunk's first file.

    Attributes:
        encoded_paths: Absolute paths of the chunk's own files, and of later files that it may overlap.
        boundaries: The start of this chunk, then the starts of the later chunks within these files.
        detector_name: Name of the detector.
        weights_digest: Digest of the detector's weights.
        codewords: The codebook, or None to keep descriptors. Shape (word_count, DESCRIPTOR_SIZE).
        join_files: Whether files that continue each other share a timeline.
        crashing_file_indices: Files that are skipped because they kill the process that reads them.
    """

    encoded_paths: list[bytes]
    boundaries: list[FilePosition]
    detector_name: str
    weights_digest: str
    codewords: np.ndarray | None
    join_files: bool
    crashing_file_indices: frozenset[int] = frozenset()

    @property
    def file_count(self) -> int:
        """The number of files, including those that the chunk may overlap."""
        return len(self.encoded_paths)

    @property
    def own_file_indices(self) -> range:
        """The files that start before the next chunk."""
        if len(self.boundaries) == 1:
            return range(self.file_count)
        next_boundary = self.boundaries[1]
        return range(next_boundary.file_index + (next_boundary.byte_offset > 0))

    def get_path(self, file_index: int) -> Path:
        """Return the absolute path of a file."""
        return Path(os.fsdecode(self.encoded_paths[file_index]))


class ChunkResult(Struct, frozen=True):
    """The outcome of a `ChunkTask`.

    Attributes:
        segments: One segment for each file that was read, starting with the task's first file.
        successor_offset: Index into the task's `boundaries` of the chunk that continues this one. This result
            covers the chunks in between.
        setup_error: Why the worker could not start the task.
    """

    segments: list[Segment]
    successor_offset: int = 0
    setup_error: str | None = None


def write_result(result: ChunkResult, chunk_file: BinaryIO) -> None:
    """Append `result` and the trailer to `chunk_file`."""
    encoded_result = encode_record(result)
    chunk_file.write(encoded_result + len(encoded_result).to_bytes(_LENGTH_FIELD_BYTES) + CHUNK_FILE_MAGIC)


def read_result(chunk_path: Path) -> ChunkResult:
    """Read the result at the end of a chunk file.

    Raises:
        ValueError: The file is not a complete chunk file.
    """
    with chunk_path.open("rb") as chunk_file:
        file_size_bytes = chunk_file.seek(0, os.SEEK_END)
        trailer_offset = max(0, file_size_bytes - _LENGTH_FIELD_BYTES - len(CHUNK_FILE_MAGIC))
        chunk_file.seek(trailer_offset)
        result_size_bytes = int.from_bytes(chunk_file.read(_LENGTH_FIELD_BYTES))
        if chunk_file.read() != CHUNK_FILE_MAGIC or result_size_bytes > trailer_offset:
            raise ValueError(f"{chunk_path}: not a chunk file.")
        chunk_file.seek(trailer_offset - result_size_bytes)
        return decode_record(chunk_file.read(result_size_bytes), ChunkResult)


def can_open_video(path: Path) -> bool:
    """Return whether this process can open `path` as a video."""
    try:
        with open_video(path):
            return True
    except UserError:
        return False
