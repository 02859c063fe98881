"""Adds one camera's ended tracks to its similarity index, in batches."""

import random
from collections.abc import Iterable

from monitor.learning.write_guard import WriteGuard
from monitor.measurements.track_buffer import BufferedTrack
from monitor.measurements.view import View
from monitor.model.camera_model import CameraModel
from monitor.scoring.labelling.fisher_embedding import FisherEmbedding
from monitor.storage.track_index import TrackIndex, build_index_records

FLUSH_INTERVAL_S = 60.0
MAX_BATCH_SIZE = 200


class TrackIndexWriter:
    """Queues ended tracks, because embedding and writing a batch costs little more than one track does."""

    def __init__(self, track_index: TrackIndex, camera_name: str, monotonic_s: float) -> None:
        self._track_index = track_index
        self._write_guard = WriteGuard(f"{camera_name}: cannot index tracks, so similarity search will miss them")
        self._pending_tracks: list[tuple[float, BufferedTrack]] = []
        self._embedding: FisherEmbedding | None = None
        # The random offset spreads the cameras' writes over the interval.
        self._next_flush_monotonic_s = monotonic_s + random.uniform(0, FLUSH_INTERVAL_S)

    @property
    def is_full(self) -> bool:
        """Whether a whole batch is queued."""
        return len(self._pending_tracks) >= MAX_BATCH_SIZE

    def add_tracks(self, tracks: Iterable[BufferedTrack], stream_start_unix_time_s: float) -> None:
        """Queue those of `tracks` that count as people. `stream_start_unix_time_s` corresponds to stream time 0."""
        self._pending_tracks += [(stream_start_unix_time_s, track) for track in tracks if track.is_person]

    def flush_if_due(self, model: CameraModel | None, view: View | None, monotonic_s: float) -> None:
        """Call `flush` once per `FLUSH_INTERVAL_S`."""
        if monotonic_s >= self._next_flush_monotonic_s:
            self._next_flush_monotonic_s = monotonic_s + FLUSH_INTERVAL_S
            self.flush(model, view)

    def flush(self, model: CameraModel | None, view: View | None) -> None:
        """Write the queued tracks. Without a model they cannot be embedded, and are discarded."""
        timed_tracks = self._pending_tracks
        self._pending_tracks = []
        if not timed_tracks or model is None:
            return
        codebook = model.codebook
        if self._embedding is None or self._embedding.codebook_id != codebook.id:
            self._embedding = FisherEmbedding(codebook)
        with self._write_guard.suppress_errors():
            records = build_index_records(timed_tracks, model, model.find_scene(view), self._embedding)
            self._track_index.add_records(records, self._embedding)
