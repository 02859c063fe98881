"""Scores tracks as their measurements arrive, with the frames of many sources in one batch."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import accumulate

import numpy as np
from msgspec.structs import astuple, fields

from monitor.common.array_pool import ArrayPool, ColumnGroup, create_column
from monitor.features.quantization import quantize_with_maps
from monitor.features.scene_maps import SceneMapPool
from monitor.features.scene_model import SceneModel
from monitor.features.speed_model import SpeedModel
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import TRACK_TIMEOUT_S, concatenate_rows
from monitor.model.calibration import TAIL_PARAMETER_COUNT, Term, compute_term_scores
from monitor.model.camera_model import CameraModel
from monitor.scoring.explanations import Explanation, explain_window
from monitor.scoring.scores import EMPTY_SCORES, Scores
from monitor.scoring.sliding_windows import SlidingWindowInference
from monitor.scoring.suppression import SuppressionRuleSet

MAX_TRACKS_PER_SOURCE = 2000
"""At this many tracks, a new track resets all the windows of its source."""


class _SourceColumns(ColumnGroup):
    def __init__(self) -> None:
        self.scene_index = create_column(int)
        self.speed_model = create_column(float, len(fields(SpeedModel)))
        self.calibration = create_column(float, TAIL_PARAMETER_COUNT, len(Term))


class _Source:
    """The slots and suppression rules of one scorer within its batch."""

    def __init__(self, source_slot: int, model_slot: int, usual_dwell_time_s: float) -> None:
        self.source_slot = source_slot
        self.model_slot = model_slot
        self.usual_dwell_time_s = usual_dwell_time_s
        self.track_slots: dict[int, int] = {}
        self.suppression_rules = SuppressionRuleSet()


class ScorerBatch:
    """The shared arrays of all scorers whose models have one shape. Only `OnlineScorer` and `score_frames` use it.

    Args:
        template: Any model of that shape.
        has_scenes: Whether all sources have a scene model. Otherwise none has.
    """

    def __init__(self, template: CameraModel, has_scenes: bool) -> None:
        self._windows = SlidingWindowInference(template.behaviour)
        self._scene_maps = SceneMapPool() if has_scenes else None
        self._source_pool = ArrayPool()
        self._columns = self._source_pool.register_columns(_SourceColumns())

    def add_source(self, model: CameraModel, scene: SceneModel | None) -> _Source:
        """Copy the parameters of `model` and `scene` into the shared arrays."""
        source_slot = self._source_pool.allocate_slot()
        if self._scene_maps and scene:
            self._columns.scene_index[source_slot] = self._scene_maps.add_scene(scene)
        self._columns.speed_model[source_slot] = astuple(model.speed_model)
        self._columns.calibration[source_slot] = model.calibration.to_array()
        model_slot = self._windows.register_model(model.behaviour, scene.routes if scene else None)
        return _Source(source_slot, model_slot, model.behaviour.usual_dwell_time_s)

    def remove_source(self, source: _Source) -> None:
        """Release all slots of `source`."""
        while source.track_slots:
            _, track_slot = source.track_slots.popitem()
            self._windows.close_track(track_slot)
        self._windows.unregister_model(source.model_slot)
        if self._scene_maps:
            self._scene_maps.remove_scene(int(self._columns.scene_index[source.source_slot]))
        self._source_pool.release_slot(source.source_slot)

    def explain_track(self, track_slot: int, model: CameraModel, is_long_window: bool) -> Explanation:
        """Explain the current loss of one of a track's windows."""
        return explain_window(self._windows, track_slot, model, is_long_window)

    def score_frames(self, frames: Sequence[tuple[_Source, np.ndarray]]) -> list[Scores]:
        """Score one non-empty frame of each of several distinct sources."""
        row_counts = [len(frame_rows) for _, frame_rows in frames]
        start_indices = list(accumulate(row_counts[:-1], initial=0))
        rows = concatenate_rows(frame_rows for _, frame_rows in frames)
        track_slots = np.array(
            [slot for source, frame_rows in frames for slot in self._assign_track_slots(source, frame_rows)]
        )
        source_slots = np.repeat([source.source_slot for source, _ in frames], row_counts)

        columns = self._columns
        speed_model = SpeedModel(*columns.speed_model.take(source_slots, 0).T)
        maps = self._scene_maps.get_maps(columns.scene_index.take(source_slots)) if self._scene_maps else None
        word_batch = quantize_with_maps(rows, speed_model, maps)
        clock_rates = np.ones(len(rows))
        route_mask = np.zeros(len(rows), bool)
        for (source, frame_rows), start_index in zip(frames, start_indices, strict=True):
            if source.suppression_rules:
                frame = slice(start_index, start_index + len(frame_rows))
                frame_words = word_batch.select_rows(frame)
                effect = source.suppression_rules.compute_effect(frame_rows, frame_words, source.usual_dwell_time_s)
                word_batch.words[frame][effect.channel_mask] = ABSENT_WORD
                clock_rates[frame] = effect.clock_rates
                route_mask[frame] = effect.route_mask

        losses = self._windows.add_words(track_slots, rows["time_s"], word_batch, clock_rates, route_mask)
        term_scores = compute_term_scores(losses.terms, columns.calibration.take(source_slots, 0).swapaxes(0, 1))
        return Scores.from_term_scores(term_scores, losses.topic).split_frames(start_indices)

    def _assign_track_slots(self, source: _Source, rows: np.ndarray) -> list[int]:
        """Return the slot of each row's track. Expired tracks are closed only when a new track appears."""
        track_ids = rows["track"].tolist()
        track_slots = source.track_slots
        try:
            return [track_slots[track_id] for track_id in track_ids]
        except KeyError:
            self._close_expired_tracks(source, rows["time_s"][0])
        for track_id in set(track_ids).difference(track_slots):
            track_slots[track_id] = self._windows.open_track(source.model_slot)
        return [track_slots[track_id] for track_id in track_ids]

    def _close_expired_tracks(self, source: _Source, time_s: float) -> None:
        has_capacity = len(source.track_slots) < MAX_TRACKS_PER_SOURCE
        cutoff_s = time_s - TRACK_TIMEOUT_S if has_capacity else np.inf
        for track_id, track_slot in list(source.track_slots.items()):
            if self._windows.get_last_time_s(track_slot) < cutoff_s:
                self._windows.close_track(source.track_slots.pop(track_id))


type ScorerBatches = dict[Hashable, ScorerBatch]
"""Batches by model shape. Start with an empty dictionary; scorers add the batches that they need."""


class OnlineScorer:
    """Scores the tracks of one source, frame by frame.

    Args:
        model: The camera's model.
        scene: The maps of the current view, or None if the view is unknown.
        batches: Scorers that share this dictionary are batched by `score_frames`, and must be closed.
    """

    def __init__(self, model: CameraModel, scene: SceneModel | None, batches: ScorerBatches | None = None) -> None:
        self.model = model
        self.scene = scene
        self.topics = model.behaviour.topics
        if batches is None:
            batches = {}
        has_scene = scene is not None
        batch_key = (model.behaviour.emission_table.log_probabilities.shape, has_scene)
        if batch_key not in batches:
            batches[batch_key] = ScorerBatch(model, has_scene)
        self._batch = batches[batch_key]
        self._source = self._batch.add_source(model, scene)

    def __len__(self) -> int:
        return len(self._source.track_slots)

    def set_suppression_rules(self, rules: SuppressionRuleSet) -> None:
        """Apply `rules` to all later frames."""
        self._source.suppression_rules = rules

    def score_frame(self, rows: np.ndarray) -> Scores:
        """Add the measurements of the next frame to their windows, and return their scores."""
        return score_frames([(self, rows)])[0]

    def explain_track(self, track_id: int, is_long_window: bool) -> Explanation:
        """Explain the largest component of the current loss of one of an active track's windows."""
        return self._batch.explain_track(self._source.track_slots[track_id], self.model, is_long_window)

    def close(self) -> None:
        """Release the scorer's slots in the shared arrays."""
        self._batch.remove_source(self._source)


def score_frames(frames: Sequence[tuple[OnlineScorer, np.ndarray]]) -> list[Scores]:
    """Score the next frame of each of several distinct scorers, with one pass per batch.

    Args:
        frames: Pairs of a scorer and the measurements of its next frame, which may be empty.

    Returns:
        The scores of each frame, in the order of `frames`.
    """
    frame_indices_by_batch: dict[ScorerBatch, list[int]] = defaultdict(list)
    source_frames = []
    for frame_index, (scorer, rows) in enumerate(frames):
        source_frames.append((scorer._source, rows))
        if len(rows):
            frame_indices_by_batch[scorer._batch].append(frame_index)
    scores = [EMPTY_SCORES] * len(frames)
    for batch, frame_indices in frame_indices_by_batch.items():
        batch_scores = batch.score_frames([source_frames[frame_index] for frame_index in frame_indices])
        for frame_index, frame_scores in zip(frame_indices, batch_scores, strict=True):
            scores[frame_index] = frame_scores
    return scores
