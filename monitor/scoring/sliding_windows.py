"""The sliding windows of each track, each with a warm-started variational posterior.

`ShortWindowTerm` gives the motion loss and its parts, `CompositionTerm` plus `DwellTerm` the stay
loss, and `RouteTerm` the route loss.

All tracks are slots of the same arrays, whatever their cameras and models, so a batch of words takes a fixed number of
NumPy calls.
"""

from dataclasses import dataclass

import numpy as np

from monitor.common.array_pool import ArrayPool, ColumnGroup, create_column
from monitor.features.quantization import Channel, WordBatch
from monitor.features.routes import RouteModel
from monitor.measurements.schema import ABSENT_WORD
from monitor.measurements.tables import FIRST_ROW_DURATION_S, MAX_ROW_DURATION_S
from monitor.model.behaviour import BehaviourModel
from monitor.model.calibration import Term
from monitor.scoring.composition import CompositionTerm
from monitor.scoring.dwell import DwellTerm
from monitor.scoring.route_window import RouteTerm
from monitor.scoring.short_window import CHANNEL_BY_TERM, ShortWindowTerm

STAY_LOSS_WEIGHT = 3.0
"""The weight of the stay loss in the total. It is one observation, while the short window holds three words."""


@dataclass(frozen=True)
class WindowLosses:
    """Uncalibrated results for a batch of rows.

    Attributes:
        terms: The loss of each `Term` in nats. Shape (row_count, len(Term)).
        topic: The most likely topic of each row's word, given its short window. Shape (row_count,).
    """

    terms: np.ndarray
    topic: np.ndarray


@dataclass(frozen=True)
class LongWindowSummary:
    """The components of one track's long-window loss.

    Attributes:
        composition_loss: In nats.
        topic_durations_s: The time in each topic. Shape (topic_count,).
        dwell_loss: In nats.
        dwell_time_s: Time in view without net progress.
        usual_dwell_time_s: The usual dwell time where the track has been.
        walking_fraction: The fraction of `dwell_time_s` spent walking.
    """

    composition_loss: float
    topic_durations_s: np.ndarray
    dwell_loss: float
    dwell_time_s: float
    usual_dwell_time_s: float
    walking_fraction: float


class _TrackColumns(ColumnGroup):
    def __init__(self) -> None:
        self.model_slot = create_column(int)
        self.last_time_s = create_column(float)
        self.word_count = create_column(int)
        self.losses = create_column(float, len(Term))


class SlidingWindowInference:
    """The windows of many tracks, under any number of models of one shape.

    Args:
        template: Any model whose emission table has the shape of the models that will be registered.
        use_inference: If False, no posterior is inferred. It exists to measure what inference contributes.
    """

    def __init__(self, template: BehaviourModel, use_inference: bool = True) -> None:
        self._use_inference = use_inference
        self._codebook_size = template.log_betas[Channel.MOTION_WORD].shape[1]
        self._model_pool = ArrayPool()
        self._track_pool = ArrayPool()
        self._tracks = self._track_pool.register_columns(_TrackColumns())
        self._short_window = ShortWindowTerm(template, self._model_pool, self._track_pool, use_inference)
        self._composition = CompositionTerm(len(template.topics), self._model_pool, self._track_pool)
        self._dwell = DwellTerm(self._model_pool, self._track_pool)
        self._route = RouteTerm(self._model_pool, self._track_pool, use_inference)

    def register_model(self, behaviour: BehaviourModel, routes: RouteModel | None) -> int:
        """Store `behaviour` and `routes`, and return their model slot, which is valid until `unregister_model`."""
        model_slot = self._model_pool.allocate_slot()
        self._short_window.store_model(model_slot, behaviour)
        self._composition.store_model(model_slot, behaviour)
        self._dwell.store_model(model_slot, behaviour)
        self._route.store_model(model_slot, routes)
        return model_slot

    def unregister_model(self, model_slot: int) -> None:
        """Release `model_slot`. Close its tracks first."""
        self._model_pool.release_slot(model_slot)

    def open_track(self, model_slot: int) -> int:
        """Return a track slot with empty windows, which is valid until `close_track`."""
        track_slot = self._track_pool.allocate_slot()
        self._tracks.model_slot[track_slot] = model_slot
        return track_slot

    def close_track(self, track_slot: int) -> None:
        """Release `track_slot`."""
        self._track_pool.release_slot(track_slot)

    def get_last_time_s(self, track_slot: int) -> float:
        """Return the time of the track's latest word."""
        return float(self._tracks.last_time_s[track_slot])

    def add_words(
        self,
        track_slots: np.ndarray,
        times_s: np.ndarray,
        word_batch: WordBatch,
        clock_rates: np.ndarray | int = 1,
        route_mask: np.ndarray | bool = False,
    ) -> WindowLosses:
        """Append one word to each track, and return the losses of the updated windows.

        Args:
            track_slots: Distinct slots. Shape (track_count,).
            times_s: Time of each word. Shape (track_count,).
            word_batch: One row of each track.
            clock_rates: The rate at which time passes in each long window. Suppression rules set it below 1.
            route_mask: True where suppression rules drop the route words.
        """
        tracks = self._tracks
        model_slots = tracks.model_slot[track_slots]
        word_indices = tracks.word_count[track_slots]
        elapsed_s = (times_s - tracks.last_time_s[track_slots]).clip(0, MAX_ROW_DURATION_S)
        durations_s = np.where(word_indices > 0, elapsed_s, FIRST_ROW_DURATION_S)
        tracks.last_time_s[track_slots] = times_s
        tracks.word_count[track_slots] = word_indices + 1

        words = word_batch.words
        motion_words = words[:, Channel.MOTION_WORD]
        motion_words[motion_words >= self._codebook_size] = ABSENT_WORD  # The built-in prior has no real codebook.
        channel_log_likelihoods = self._short_window.get_channel_log_likelihoods(model_slots, words)
        log_likelihood = np.einsum("nck->nk", channel_log_likelihoods)
        losses = np.empty((len(track_slots), len(Term)))
        losses[:, Term.MOTION], losses[:, list(CHANNEL_BY_TERM)], topics = self._short_window.add_words(
            track_slots, model_slots, word_indices, times_s, durations_s, words, channel_log_likelihoods, log_likelihood
        )

        long_durations_s = durations_s * clock_rates
        if self._use_inference:
            self._composition.add_words(track_slots, model_slots, long_durations_s, log_likelihood)
        has_velocity = words[:, Channel.HEADING] >= 0  # Dwell time does not accumulate while velocity is unknown.
        self._dwell.add_progress(track_slots, long_durations_s * has_velocity, word_batch)
        dwell_losses = self._dwell.compute_losses(track_slots, model_slots)
        losses[:, Term.STAY] = self._composition.get_losses(track_slots) + dwell_losses
        starts_path = (word_indices == 0) | route_mask
        losses[:, Term.ROUTE] = self._route.add_positions(track_slots, model_slots, word_batch.foot_points, starts_path)
        route_losses = np.where(np.isfinite(losses[:, Term.ROUTE]), losses[:, Term.ROUTE], 0)
        losses[:, Term.TOTAL] = losses[:, Term.MOTION] + STAY_LOSS_WEIGHT * losses[:, Term.STAY] + route_losses
        tracks.losses[track_slots] = losses
        return WindowLosses(losses, topics)

    def get_losses(self, track_slot: int) -> np.ndarray:
        """Return the track's latest loss of each `Term`, in nats."""
        losses: np.ndarray = self._tracks.losses[track_slot]
        return losses

    def compute_channel_losses(self, track_slot: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each channel's part of the short-window loss in nats, and the words of that window."""
        model_slot = self._tracks.model_slot[track_slot]
        return self._short_window.compute_channel_losses(track_slot, model_slot, self.get_last_time_s(track_slot))

    def summarize_long_window(self, track_slot: int) -> LongWindowSummary:
        """Return the components of the track's long-window loss."""
        model_slot = self._tracks.model_slot[track_slot]
        return LongWindowSummary(
            composition_loss=float(self._composition.get_losses(track_slot)),
            topic_durations_s=self._composition.compute_topic_durations_s(track_slot, model_slot),
            dwell_loss=float(self._dwell.compute_losses(track_slot, model_slot)),
            dwell_time_s=float(self._dwell.compute_dwell_times_s(track_slot)),
            usual_dwell_time_s=float(self._dwell.compute_usual_dwell_times_s(track_slot, model_slot)),
            walking_fraction=self._dwell.compute_walking_fraction(track_slot),
        )
