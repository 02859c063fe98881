"""The dwell score term: time in view without net progress.

LDA conditions on a document's length, but loitering is regular standing that lasts too long. This term models it.
"""

import numpy as np

from monitor.common.array_pool import ArrayPool, ColumnGroup, create_column
from monitor.features.quantization import WordBatch
from monitor.model.behaviour import USUAL_DWELL_LOSS_NATS, BehaviourModel

DECAY_TIME_S = 1800.0
"""Accumulated times decay by a factor of e in this time, so that a stay of 10 minutes still outranks one of 3."""
_MIN_DIVISOR_S = 1e-6


class _ModelColumns(ColumnGroup):
    def __init__(self) -> None:
        self.usual_dwell_time_s = create_column(float)
        self.exponent = create_column(float)


class _TrackColumns(ColumnGroup):
    def __init__(self) -> None:
        # Time in view, time walking, and the integrals of the progress vector and of the log dwell factor.
        # One array needs one update.
        self.totals_s = create_column(float, 5)


class DwellTerm:
    """Scores loitering and pacing.

    Args:
        model_pool: Allocates the model slots.
        track_pool: Allocates the track slots.
    """

    def __init__(self, model_pool: ArrayPool, track_pool: ArrayPool) -> None:
        self._models = model_pool.register_columns(_ModelColumns())
        self._tracks = track_pool.register_columns(_TrackColumns())

    def store_model(self, model_slot: int, behaviour: BehaviourModel) -> None:
        """Copy this term's parameters from `behaviour` into `model_slot`."""
        self._models.usual_dwell_time_s[model_slot] = behaviour.usual_dwell_time_s
        self._models.exponent[model_slot] = behaviour.dwell_exponent

    def add_progress(self, track_slots: np.ndarray, durations_s: np.ndarray, word_batch: WordBatch) -> None:
        """Integrate one row of each track.

        Args:
            track_slots: Distinct slots. Shape (track_count,).
            durations_s: The time that each row represents.
            word_batch: One row of each track.
        """
        steps_s = durations_s[:, None]
        progress = word_batch.progress_vectors
        rates = np.column_stack(
            [np.ones(len(track_slots)), np.hypot(*progress.T), progress, word_batch.log_dwell_factors]
        )
        totals_s = self._tracks.totals_s
        totals_s[track_slots] = totals_s[track_slots] * (1 - steps_s / DECAY_TIME_S) + rates * steps_s

    def compute_dwell_times_s(self, track_slots: np.ndarray | int) -> np.ndarray:
        """Return each track's time standing, plus its time walking that other walking cancelled."""
        time_in_view_s, _, progress_x_s, progress_y_s, _ = self._tracks.totals_s.take(track_slots, 0).T
        dwell_times_s: np.ndarray = np.maximum(time_in_view_s - np.hypot(progress_x_s, progress_y_s), 0)
        return dwell_times_s

    def compute_usual_dwell_times_s(self, track_slots: np.ndarray | int, model_slots: np.ndarray | int) -> np.ndarray:
        """Return the geometric mean of the usual dwell time over the positions at which each track has been."""
        time_in_view_s, *_, log_factor_integral_s = self._tracks.totals_s.take(track_slots, 0).T
        mean_log_factors = log_factor_integral_s / np.maximum(time_in_view_s, _MIN_DIVISOR_S)
        usual_times_s: np.ndarray = self._models.usual_dwell_time_s[model_slots] * np.exp(mean_log_factors)
        return usual_times_s

    def compute_losses(self, track_slots: np.ndarray | int, model_slots: np.ndarray | int) -> np.ndarray:
        """Return the negative log of the Weibull probability that a track dwells longer than each of these."""
        ratios = self.compute_dwell_times_s(track_slots) / self.compute_usual_dwell_times_s(track_slots, model_slots)
        losses: np.ndarray = USUAL_DWELL_LOSS_NATS * ratios ** self._models.exponent[model_slots]
        return losses

    def compute_walking_fraction(self, track_slot: int) -> float:
        """Return the fraction of the track's dwell time that it spent walking."""
        time_in_view_s, walking_time_s, *_ = self._tracks.totals_s[track_slot]
        dwell_time_s = max(float(self.compute_dwell_times_s(track_slot)), _MIN_DIVISOR_S)
        return float(1 - (time_in_view_s - walking_time_s) / dwell_time_s)
