"""A similarity index of recent tracks, with one Fisher vector for each track.

A file holds up to a day of one camera's tracks as fixed-size records. A search memory-maps the files and multiplies
their vectors in place. A file is named `FIRST_TRACK_UTC-RANDOM-CODEBOOK_ID-FORMAT_VERSION.EMBEDDING_VERSION.tracks`.
"""

import logging
import math
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monitor.common.clock import DAY_S
from monitor.common.text import make_slug
from monitor.features.scene_model import SceneModel
from monitor.measurements.schema import MEASUREMENT_DTYPE
from monitor.measurements.tables import compute_foot_points
from monitor.measurements.track_buffer import BufferedTrack
from monitor.model.camera_model import CameraModel
from monitor.scoring.labelling.fisher_embedding import EMBEDDING_VERSION, FisherEmbedding
from monitor.scoring.labelling.motion_features import compute_motion_features
from monitor.storage.disk_space import BLOCK_BYTES, require_free_space

FORMAT_VERSION = 1
MAX_TOTAL_BYTES = 500_000_000
"""The limit for all cameras together."""
MAX_FILE_BYTES = 10_000_000
ROWS_PER_TRACK = 32
"""The number of evenly spaced measurements that represent a track of any length."""
PATH_POINT_COUNT = 8

_FILE_PATTERNS = ("tracks/*/[0-9]*-*.tracks", "undo/*/*/tracks/[0-9]*-*.tracks")
# NumPy gathers opaque rows many times faster than structured ones.
_OPAQUE_ROW_DTYPE = np.dtype((np.void, MEASUREMENT_DTYPE.itemsize))

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrackMatch:
    """One result of a similarity search.

    Attributes:
        similarity: The cosine similarity to the query.
        track_id: The track's id within its connection to the camera.
        start_utc: The Unix time of the track's first measurement.
        end_utc: The Unix time of its last measurement.
        path: PATH_POINT_COUNT foot points as [x, y], in fractions of the frame's width and height.
    """

    similarity: float
    track_id: int
    start_utc: float
    end_utc: float
    path: list[list[float]]


def create_record_dtype(embedding: FisherEmbedding) -> np.dtype:
    """Return the dtype of the stored records. A change of its layout requires a new FORMAT_VERSION."""
    return np.dtype(
        [
            ("start_utc", "<f8"),
            ("end_utc", "<f8"),
            ("track", "<i8"),
            ("path", "<f2", (PATH_POINT_COUNT, 2)),
            ("vector", "<f4", embedding.dimension),
        ]
    )


def build_index_records(
    timed_tracks: Sequence[tuple[float, BufferedTrack]],
    model: CameraModel,
    scene: SceneModel | None,
    embedding: FisherEmbedding,
) -> np.ndarray:
    """Embed ended tracks.

    Args:
        timed_tracks: At least one track, each preceded by the Unix time at which its stream time was 0.
        model: The camera's model.
        scene: The scene model of the current view, if there is one.
        embedding: The embedding for the model's codebook.

    Returns:
        Records of `create_record_dtype(embedding)`, shape (track_count,).
    """
    track_count = len(timed_tracks)
    rows = _resample_tracks([track for _, track in timed_tracks])
    foot_points = compute_foot_points(rows).reshape(track_count, ROWS_PER_TRACK, 2)
    path_indices = np.linspace(0, ROWS_PER_TRACK - 1, PATH_POINT_COUNT).astype(int)
    documents = list(np.arange(len(rows)).reshape(track_count, ROWS_PER_TRACK))
    motion_features = compute_motion_features(rows, model, scene)

    records = np.empty(track_count, create_record_dtype(embedding))
    records["start_utc"] = [origin_utc + track.first_time_s for origin_utc, track in timed_tracks]
    records["end_utc"] = [origin_utc + track.last_time_s for origin_utc, track in timed_tracks]
    records["track"] = rows["track"][::ROWS_PER_TRACK]
    records["path"] = foot_points[:, path_indices]
    records["vector"] = embedding.embed_documents(motion_features, rows["limb_word"], documents)
    return records


class TrackIndex:
    """One camera's index. One thread adds records, and any thread may search.

    Attributes:
        directory: The directory of the camera's files. It is created by the first write.
    """

    def __init__(self, state_directory: Path, camera: str) -> None:
        self.directory = state_directory / "tracks" / make_slug(camera)
        self._appendable_path: Path | None = None

    def add_records(self, records: np.ndarray, embedding: FisherEmbedding) -> None:
        """Append `records`, which `build_index_records` made with `embedding`.

        A file that a killed process or a failed write may have truncated is never appended to.

        Raises:
            OSError: The write failed, or disk space is low.
        """
        path = self._appendable_path
        self._appendable_path = None
        start_utc = float(records["start_utc"].min())
        suffix = _format_file_suffix(embedding)
        self.directory.mkdir(parents=True, exist_ok=True)
        require_free_space(self.directory)
        if path is None or not path.name.endswith(suffix) or abs(start_utc - _parse_start_utc(path)) >= DAY_S:
            path = self.directory / f"{start_utc:.0f}-{secrets.token_hex(4)}{suffix}"
        with path.open("ab") as index_file:
            index_file.write(records.tobytes())
            is_full = index_file.tell() >= MAX_FILE_BYTES
        if not is_full:
            self._appendable_path = path

    def search_nearest(
        self, vector: np.ndarray, embedding: FisherEmbedding, match_count: int
    ) -> tuple[list[TrackMatch], int]:
        """Find the tracks that are most similar to `vector`, among those with the same embedding.

        Args:
            vector: The query, of unit length. Shape (embedding.dimension,).
            embedding: The embedding that made `vector`.
            match_count: The maximum number of matches.

        Returns:
            The matches, most similar first, and the number of tracks that were searched.
        """
        record_dtype = create_record_dtype(embedding)
        candidate_parts = []
        searched_count = 0
        for path in self.directory.glob(f"*{_format_file_suffix(embedding)}"):
            records = _map_records(path, record_dtype)
            if len(records) == 0:
                continue
            distances = -(records["vector"] @ vector)
            nearest_indices = np.argpartition(distances, min(match_count, len(records) - 1))[:match_count]
            candidate_parts.append(records[nearest_indices].tobytes())
            searched_count += len(records)
        candidates = np.frombuffer(b"".join(candidate_parts), record_dtype)
        similarities = candidates["vector"] @ vector
        match_indices = np.argsort(-similarities)[:match_count]
        matches = [_build_match(candidates[index], float(similarities[index])) for index in match_indices]
        return matches, searched_count

    def delete_files(self) -> None:
        """Delete the camera's whole index."""
        shutil.rmtree(self.directory, ignore_errors=True)


def prune_track_indexes(
    state_directory: Path, cutoff_utc: float, unix_time_s: float = math.inf, future_cutoff_utc: float | None = None
) -> None:
    """Delete and log the expired files, and the oldest beyond MAX_TOTAL_BYTES, including those in undo snapshots.

    Args:
        state_directory: The daemon's state directory.
        cutoff_utc: A file expires when all of its tracks are older than this Unix time.
        unix_time_s: The wall clock. Files dated after it are evicted first, so that they cannot displace current ones.
        future_cutoff_utc: Files whose first track is after this Unix time have a wrong date, and expire too.
    """

    def get_priority(path: Path) -> tuple[bool, int, Path]:
        start_utc = _parse_start_utc(path)
        return start_utc <= unix_time_s + DAY_S, start_utc, path

    paths = [path for pattern in _FILE_PATTERNS for path in state_directory.glob(pattern)]
    total_bytes = 0
    expired_count = 0
    future_count = 0
    evicted_count = 0
    for path in sorted(paths, key=get_priority, reverse=True):
        start_utc = _parse_start_utc(path)
        if start_utc + DAY_S < cutoff_utc:
            path.unlink()
            expired_count += 1
        elif future_cutoff_utc is not None and start_utc > future_cutoff_utc:
            path.unlink()
            future_count += 1
        else:
            total_bytes += path.stat().st_size + BLOCK_BYTES
            if total_bytes > MAX_TOTAL_BYTES:
                path.unlink()
                evicted_count += 1
    if expired_count or evicted_count:
        logger.info(
            f"Deleted similarity index files: {expired_count} older than retention.days, "
            f"{evicted_count} over the limit of {MAX_TOTAL_BYTES / 1e6:g} MB."
        )
    if future_count:
        logger.info(f"Retention deleted {future_count} similarity index files dated in the future.")


def _resample_tracks(tracks: Sequence[BufferedTrack]) -> np.ndarray:
    """Return ROWS_PER_TRACK evenly spaced measurements of each track, shape (track_count * ROWS_PER_TRACK,)."""
    row_counts = np.array([track.row_count for track in tracks])[:, None]
    first_row_indices = np.cumsum(row_counts, axis=0) - row_counts
    row_offsets = (np.linspace(0, 1, ROWS_PER_TRACK) * (row_counts - 1)).round().astype(int)
    all_rows = np.frombuffer(b"".join(track.row_bytes for track in tracks), _OPAQUE_ROW_DTYPE)
    sampled_rows: np.ndarray = all_rows[(first_row_indices + row_offsets).ravel()]
    return sampled_rows.view(MEASUREMENT_DTYPE)


def _map_records(path: Path, record_dtype: np.dtype) -> np.ndarray:
    """Memory-map the complete records in `path`. The result is empty if retention has just deleted the file."""
    with suppress(FileNotFoundError):
        record_count = path.stat().st_size // record_dtype.itemsize
        if record_count:
            return np.asarray(np.memmap(path, record_dtype, "r", shape=record_count))
    return np.empty(0, record_dtype)


def _format_file_suffix(embedding: FisherEmbedding) -> str:
    return f"-{embedding.codebook_id}-{FORMAT_VERSION}.{EMBEDDING_VERSION}.tracks"


def _parse_start_utc(path: Path) -> int:
    return int(path.name.partition("-")[0])


def _build_match(record: np.void, similarity: float) -> TrackMatch:
    return TrackMatch(
        similarity=round(similarity, 3),
        track_id=int(record["track"]),
        start_utc=float(record["start_utc"]),
        end_utc=float(record["end_utc"]),
        path=record["path"].astype(float).round(3).tolist(),
    )
