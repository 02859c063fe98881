"""The composition score term: how unlikely the mix of topics in a track's long window is under the mixture prior."""

import numpy as np

from monitor.common.array_pool import ArrayPool, ColumnGroup, create_column
from monitor.features.quantization import WORD_DURATION_S
from monitor.model.behaviour import LONG_WINDOW_S, BehaviourModel
from monitor.topics.dirichlet import MAX_COMPONENTS
from monitor.topics.inference import compute_kl_divergence, update_gamma_warm_start
from monitor.topics.slda import scale_likelihood

MIN_LONG_WORD_DURATION_S = 0.95
"""A word of the long window averages about one second of rows. It is complete when it exceeds this duration."""


class _ModelColumns(ColumnGroup):
    def __init__(self, topic_count: int) -> None:
        self.log_weights = create_column(float, MAX_COMPONENTS)  # -inf for a component that the mixture lacks.
        self.alphas = create_column(float, MAX_COMPONENTS, topic_count)
        self.composition_weight = create_column(float)


class _TrackColumns(ColumnGroup):
    """The incomplete word, a ring buffer of complete words, and a posterior for each mixture component."""

    def __init__(self, topic_count: int) -> None:
        self.pending_duration_s = create_column(float)
        self.pending_log_likelihood = create_column(float, topic_count)  # Integrated over `pending_duration_s`.
        self.word_count = create_column(int)
        self.likelihood = create_column(np.float32, LONG_WINDOW_S, topic_count)
        self.gammas = create_column(float, MAX_COMPONENTS, topic_count)
        self.loss = create_column(float)


class CompositionTerm:
    """Scores an irregular combination of regular actions. It is updated once per second of each track.

    Args:
        topic_count: Number of topics of every model that will be registered.
        model_pool: Allocates the model slots.
        track_pool: Allocates the track slots.
    """

    def __init__(self, topic_count: int, model_pool: ArrayPool, track_pool: ArrayPool) -> None:
        self._models = model_pool.register_columns(_ModelColumns(topic_count))
        self._tracks = track_pool.register_columns(_TrackColumns(topic_count))

    def store_model(self, model_slot: int, behaviour: BehaviourModel) -> None:
        """Copy this term's parameters from `behaviour` into `model_slot`."""
        mixture = behaviour.mixture
        component_count = len(mixture.weights)
        self._models.log_weights[model_slot] = -np.inf
        self._models.log_weights[model_slot, :component_count] = np.log(mixture.weights)
        self._models.alphas[model_slot, :component_count] = mixture.alphas
        self._models.composition_weight[model_slot] = behaviour.composition_weight

    def add_words(
        self, track_slots: np.ndarray, model_slots: np.ndarray, durations_s: np.ndarray, log_likelihood: np.ndarray
    ) -> None:
        """Add one row to each track's incomplete word, and update the windows whose word is then complete.

        Args:
            track_slots: Distinct slots. Shape (track_count,).
            model_slots: The model of each track.
            durations_s: The time that each row represents.
            log_likelihood: log p(word | topic). Shape (track_count, topic_count).
        """
        tracks = self._tracks
        tracks.pending_duration_s[track_slots] += durations_s
        tracks.pending_log_likelihood[track_slots] += log_likelihood * durations_s[:, None]
        is_complete = tracks.pending_duration_s[track_slots] > MIN_LONG_WORD_DURATION_S
        completed_slots = track_slots[is_complete]
        if len(completed_slots):
            self._append_pending_words(completed_slots)
            self._update_losses(completed_slots, model_slots[is_complete])

    def get_losses(self, track_slots: np.ndarray | int) -> np.ndarray:
        """Return the composition loss of each track, in nats."""
        losses: np.ndarray = self._tracks.loss[track_slots]
        return losses

    def compute_topic_durations_s(self, track_slot: int, model_slot: int) -> np.ndarray:
        """Return the time that the track's window spends in each topic. Shape (topic_count,)."""
        durations_s = self._tracks.gammas[track_slot] - self._models.alphas[model_slot]
        has_component = self._models.log_weights[model_slot] > -np.inf
        mean_durations_s: np.ndarray = durations_s[has_component].mean(axis=0)
        return mean_durations_s

    def _append_pending_words(self, track_slots: np.ndarray) -> None:
        tracks = self._tracks
        mean_log_likelihood = tracks.pending_log_likelihood[track_slots] / tracks.pending_duration_s[track_slots, None]
        likelihood, _ = scale_likelihood(mean_log_likelihood / WORD_DURATION_S)
        tracks.likelihood[track_slots, tracks.word_count[track_slots] % LONG_WINDOW_S] = likelihood
        tracks.pending_duration_s[track_slots] = 0
        tracks.pending_log_likelihood[track_slots] = 0
        tracks.word_count[track_slots] += 1

    def _update_losses(self, track_slots: np.ndarray, model_slots: np.ndarray) -> None:
        """Infer one posterior for each pair of track and mixture component, and marginalize over the components."""
        tracks = self._tracks
        window_length = min(LONG_WINDOW_S, tracks.word_count[track_slots].max())
        log_evidence = self._models.log_weights[model_slots]
        track_indices, components = np.nonzero(log_evidence > -np.inf)
        pair_slots = track_slots[track_indices]
        alphas = self._models.alphas[model_slots[track_indices], components]
        counts = np.arange(window_length) < tracks.word_count[pair_slots, None]
        likelihood = tracks.likelihood[pair_slots, :window_length]
        gammas = update_gamma_warm_start(likelihood, counts, alphas, tracks.gammas[pair_slots, components])
        tracks.gammas[pair_slots, components] = gammas
        log_evidence[track_indices, components] -= compute_kl_divergence(alphas, gammas)
        weights = self._models.composition_weight[model_slots]
        tracks.loss[track_slots] = -weights * np.logaddexp.reduce(log_evidence, axis=1)
