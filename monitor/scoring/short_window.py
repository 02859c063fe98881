"""The short-window score term: the negative ELBO of the words of a track's last 1.5 s."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from monitor.common.array_pool import ArrayPool, ColumnGroup, create_column
from monitor.features.quantization import STANDING_HEADING_WORD, WORD_DURATION_S, Channel
from monitor.model.behaviour import BehaviourModel
from monitor.model.calibration import Term
from monitor.topics.inference import approximate_exp_digamma, compute_elbo, compute_phi, update_gamma_warm_start
from monitor.topics.slda import scale_likelihood


@dataclass(frozen=True)
class ShortWindowParameters:
    """Constants of the short window.

    Attributes:
        duration_s: Length of the window.
        time_tolerance_s: Subtracted from `duration_s`, so that rounding never includes a word at the boundary.
        capacity_words: Size of the ring buffer. It holds a full window at the highest analysis rate.
    """

    duration_s: float = 1.5
    time_tolerance_s: float = 0.01
    capacity_words: int = 21


_PARAMETERS = ShortWindowParameters()
CHANNEL_BY_TERM = {
    Term.FALL: Channel.POSTURE,
    Term.SPEED: Channel.RELATIVE_SPEED,
    Term.LOCATION: Channel.LOCATION,
    Term.DIRECTION: Channel.DIRECTION,
}
"""The channels whose loss is also calibrated on its own, in the order in which they take priority as a cause."""
_SEPARATE_CHANNELS = np.array(list(CHANNEL_BY_TERM.values()))
_LOCATION_COLUMN = list(CHANNEL_BY_TERM).index(Term.LOCATION)


class _ModelColumns(ColumnGroup):
    def __init__(self, table_shape: tuple[int, ...], topic_count: int) -> None:
        self.emission_table = create_column(float, *table_shape)
        self.alpha = create_column(float, topic_count)


class _TrackColumns(ColumnGroup):
    """A ring buffer of each track's latest words, and the posterior of its window."""

    def __init__(self, topic_count: int) -> None:
        capacity = _PARAMETERS.capacity_words
        self.words = create_column(np.int16, capacity, len(Channel))
        self.word_times_s = create_column(float, capacity)
        self.word_weights = create_column(float, capacity)
        self.likelihood = create_column(np.float32, capacity, topic_count)
        self.log_scales = create_column(float, capacity)  # The log of the divisor of each row of `likelihood`.
        self.channel_losses = create_column(np.float32, capacity, len(CHANNEL_BY_TERM))
        self.gamma = create_column(float, topic_count)


class ShortWindowTerm:
    """Scores irregular words: speed, location, direction, posture, size, shape and body motion.

    Args:
        template: Any model whose emission table has the shape of the models that will be registered.
        model_pool: Allocates the model slots.
        track_pool: Allocates the track slots.
        use_inference: If False, each word is scored under the prior mean of the topic proportions.
    """

    def __init__(
        self, template: BehaviourModel, model_pool: ArrayPool, track_pool: ArrayPool, use_inference: bool = True
    ) -> None:
        self._use_inference = use_inference
        topic_count = len(template.topics)
        table = template.emission_table
        self._channel_offsets = table.channel_offsets
        self._models = model_pool.register_columns(_ModelColumns(table.log_probabilities.shape, topic_count))
        self._tracks = track_pool.register_columns(_TrackColumns(topic_count))

    def store_model(self, model_slot: int, behaviour: BehaviourModel) -> None:
        """Copy this term's parameters from `behaviour` into `model_slot`."""
        self._models.emission_table[model_slot] = behaviour.emission_table.log_probabilities
        self._models.alpha[model_slot] = behaviour.alpha

    def get_channel_log_likelihoods(self, model_slots: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Look up each word in the table of its model. Return shape (word_count, channel_count, topic_count)."""
        tables = self._models.emission_table
        _, table_row_count, topic_count = tables.shape
        row_indices = words + self._channel_offsets + table_row_count * model_slots[:, None]
        log_likelihoods: np.ndarray = tables.reshape(-1, topic_count).take(row_indices, 0)
        return log_likelihoods

    def add_words(
        self,
        track_slots: np.ndarray,
        model_slots: np.ndarray,
        word_indices: np.ndarray,
        times_s: np.ndarray,
        durations_s: np.ndarray,
        words: np.ndarray,
        channel_log_likelihoods: np.ndarray,
        log_likelihood: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Append one word to each track's window, and update its posterior.

        Args:
            track_slots: Distinct slots. Shape (track_count,).
            model_slots: The model of each track.
            word_indices: The number of earlier words of each track.
            times_s: Time of each word.
            durations_s: The time that each word represents.
            words: Shape (track_count, channel_count).
            channel_log_likelihoods: From `get_channel_log_likelihoods`.
            log_likelihood: Their sum over the channels. Shape (track_count, topic_count).

        Returns:
            The loss of each window in nats; its part for each of `CHANNEL_BY_TERM`, with one
            column for each; and the most likely topic of each new word given its window.
        """
        tracks = self._tracks
        buffer_indices = (track_slots, word_indices % _PARAMETERS.capacity_words)
        new_likelihood, new_log_scales = scale_likelihood(log_likelihood)
        tracks.likelihood[buffer_indices] = new_likelihood
        tracks.log_scales[buffer_indices] = new_log_scales
        tracks.words[buffer_indices] = words
        tracks.word_times_s[buffer_indices] = times_s
        tracks.word_weights[buffer_indices] = durations_s / WORD_DURATION_S

        alpha = self._models.alpha[model_slots]
        likelihood = tracks.likelihood.take(track_slots, 0)
        counts = self._compute_word_counts(track_slots, times_s)
        if self._use_inference:
            gamma = update_gamma_warm_start(likelihood, counts, alpha, tracks.gamma.take(track_slots, 0))
            log_evidence = compute_elbo(likelihood, counts, alpha, gamma)
        else:
            gamma = alpha
            word_probabilities = np.einsum("nwk,nk->nw", likelihood, alpha / alpha.sum(axis=1, keepdims=True))
            log_evidence = xlogy(counts, word_probabilities).sum(axis=1)
        tracks.gamma[track_slots] = gamma
        losses = -log_evidence - np.einsum("nw,nw->n", counts, tracks.log_scales.take(track_slots, 0))

        phi = new_likelihood * approximate_exp_digamma(gamma)
        phi /= phi.sum(axis=1, keepdims=True)
        separate_log_likelihoods = channel_log_likelihoods.take(_SEPARATE_CHANNELS, 1)
        new_channel_losses = -np.einsum("nck,nk->nc", separate_log_likelihoods, phi)
        # A person who stands repeats one observation of their location. The dwell term scores how long they stay.
        new_channel_losses[:, _LOCATION_COLUMN] *= words[:, Channel.HEADING] != STANDING_HEADING_WORD
        tracks.channel_losses[buffer_indices] = new_channel_losses
        channel_losses = np.einsum("nw,nwc->nc", counts, tracks.channel_losses.take(track_slots, 0))
        return losses, channel_losses, phi.argmax(axis=1)

    def compute_channel_losses(self, track_slot: int, model_slot: int, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Attribute the loss of the window that ends at `time_s`, the track's latest word, to the channels.

        Returns:
            The loss of each channel in nats, and the window's words with shape (word_count, channel_count).
        """
        counts = self._compute_word_counts(np.array([track_slot]), np.array([time_s]))[0]
        words = self._tracks.words[track_slot]
        phi = compute_phi(self._tracks.likelihood[track_slot], self._tracks.gamma[track_slot])
        log_likelihoods = self.get_channel_log_likelihoods(np.array([model_slot]), words)
        return -np.einsum("n,nk,nck->c", counts, phi, log_likelihoods), words[counts > 0]

    def _compute_word_counts(self, track_slots: np.ndarray, end_times_s: np.ndarray) -> np.ndarray:
        """Return the weight of each buffered word, or 0 if it is outside the window."""
        start_times_s = end_times_s[:, None] - (_PARAMETERS.duration_s - _PARAMETERS.time_tolerance_s)
        is_in_window = self._tracks.word_times_s.take(track_slots, 0) > start_times_s
        counts: np.ndarray = self._tracks.word_weights.take(track_slots, 0) * is_in_window
        return counts
