"""The route score term: the likelihood of a track's latest route words, with their composition of topics."""

import numpy as np
from scipy.special import xlogy

from monitor.common.array_pool import ArrayPool, ColumnGroup, create_column
from monitor.features.routes import (
    ROUTE_ALPHA,
    ROUTE_COMPONENT_COUNT,
    ROUTE_STEP,
    ROUTE_TOPIC_COUNT,
    ROUTE_WINDOW_WORDS,
    ROUTE_WORD_COUNT,
    RouteModel,
    quantize_route_steps,
)
from monitor.topics.inference import update_gamma_warm_start

WORD_LOSS_WEIGHT = 0.3
"""The weight of the words against their composition. Consecutive words on one path are far from independent."""
LINEAR_LOSS_RANGE_NATS = 20.0
"""Above this, the loss grows logarithmically. It is a sum over paths of any length, so its own tail is a power law."""
_ALPHA = np.full(ROUTE_TOPIC_COUNT, ROUTE_ALPHA)
_MIN_PROBABILITY = 1e-30


class _ModelColumns(ColumnGroup):
    def __init__(self) -> None:
        self.has_routes = create_column(bool)
        self.log_beta = create_column(np.float16, ROUTE_WORD_COUNT, ROUTE_TOPIC_COUNT)
        self.log_thetas = create_column(np.float32, ROUTE_COMPONENT_COUNT, ROUTE_TOPIC_COUNT)
        self.log_weights = create_column(np.float32, ROUTE_COMPONENT_COUNT)  # -inf for an unused component.
        self.mean_word_loss = create_column(float)


class _TrackColumns(ColumnGroup):
    """The foot point of the latest word, a ring buffer of words, and their posterior."""

    def __init__(self) -> None:
        self.anchor = create_column(np.float32, 2)
        self.word_count = create_column(int)
        self.likelihood = create_column(np.float32, ROUTE_WINDOW_WORDS, ROUTE_TOPIC_COUNT)
        self.gamma = create_column(float, ROUTE_TOPIC_COUNT)
        self.loss = create_column(float)


class RouteTerm:
    """Scores an unusual route, also if each of its parts is usual. It is updated when a track emits a route word.

    Args:
        model_pool: Allocates the model slots.
        track_pool: Allocates the track slots.
        use_inference: If False, words are scored by their frequency in the view, without a posterior.
    """

    def __init__(self, model_pool: ArrayPool, track_pool: ArrayPool, use_inference: bool = True) -> None:
        self._models = model_pool.register_columns(_ModelColumns())
        self._tracks = track_pool.register_columns(_TrackColumns())
        self._use_inference = use_inference

    def store_model(self, model_slot: int, routes: RouteModel | None) -> None:
        """Copy `routes` into `model_slot`. Without routes, every loss is -inf."""
        if routes is None:
            return
        component_count = len(routes.log_thetas)
        self._models.has_routes[model_slot] = True
        self._models.log_beta[model_slot] = routes.log_beta
        self._models.log_thetas[model_slot, :component_count] = routes.log_thetas
        self._models.log_weights[model_slot] = -np.inf
        self._models.log_weights[model_slot, :component_count] = -np.log(component_count)
        self._models.mean_word_loss[model_slot] = routes.mean_word_loss

    def add_positions(
        self, track_slots: np.ndarray, model_slots: np.ndarray, foot_points: np.ndarray, starts_path: np.ndarray
    ) -> np.ndarray:
        """Move each track to a new position, and return its route loss in nats.

        Args:
            track_slots: Distinct slots. Shape (track_count,).
            model_slots: The model of each track.
            foot_points: Normalized. Shape (track_count, 2).
            starts_path: True where the movement since the previous position must not become a word.
        """
        tracks = self._tracks
        has_routes = self._models.has_routes[model_slots]
        anchors = np.where(starts_path[:, None], foot_points, tracks.anchor.take(track_slots, 0))
        steps = foot_points - anchors
        emits_word = has_routes & (np.einsum("nd,nd->n", steps, steps) >= ROUTE_STEP**2)
        tracks.anchor[track_slots] = np.where(emits_word[:, None], foot_points, anchors)
        if emits_word.any():
            words = quantize_route_steps(anchors[emits_word], foot_points[emits_word])
            self._add_words(track_slots[emits_word], model_slots[emits_word], words)
        losses: np.ndarray = np.where(has_routes, tracks.loss[track_slots], -np.inf)
        return losses

    def _add_words(self, track_slots: np.ndarray, model_slots: np.ndarray, words: np.ndarray) -> None:
        tracks = self._tracks
        word_counts = tracks.word_count[track_slots] + 1
        tracks.word_count[track_slots] = word_counts
        new_likelihood = np.exp(self._models.log_beta[model_slots, words], dtype=np.float32)
        tracks.likelihood[track_slots, (word_counts - 1) % ROUTE_WINDOW_WORDS] = new_likelihood
        window_lengths = np.minimum(word_counts, ROUTE_WINDOW_WORDS)
        max_length = window_lengths.max()
        likelihood = tracks.likelihood[track_slots, :max_length]
        counts = np.arange(max_length) < window_lengths[:, None]
        log_thetas = self._models.log_thetas[model_slots]
        log_weights = self._models.log_weights[model_slots]

        if self._use_inference:
            gamma = update_gamma_warm_start(likelihood, counts, _ALPHA, tracks.gamma[track_slots])
            tracks.gamma[track_slots] = gamma
            topic_counts = np.maximum(gamma - _ALPHA, 0)
            thetas = topic_counts / topic_counts.sum(axis=1, keepdims=True)
            composition_losses = _compute_composition_losses(topic_counts, thetas, log_thetas, log_weights)
        else:
            thetas = np.einsum("nm,nmk->nk", np.exp(log_weights), np.exp(log_thetas))
            composition_losses = np.zeros(len(track_slots))
        word_probabilities = np.einsum("nwk,nk->nw", likelihood, thetas) + _MIN_PROBABILITY
        word_losses = -np.einsum("nw,nw->n", counts, np.log(word_probabilities))
        excess_word_losses = word_losses - window_lengths * self._models.mean_word_loss[model_slots]
        losses = composition_losses + WORD_LOSS_WEIGHT * excess_word_losses
        tracks.loss[track_slots] = LINEAR_LOSS_RANGE_NATS * np.arcsinh(losses / LINEAR_LOSS_RANGE_NATS)


def _compute_composition_losses(
    topic_counts: np.ndarray, thetas: np.ndarray, log_thetas: np.ndarray, log_weights: np.ndarray
) -> np.ndarray:
    """Return how much less likely each window's topics are under the mixture prior than under their own proportions."""
    component_log_likelihoods = (log_thetas @ topic_counts[:, :, None].astype(np.float32))[:, :, 0] + log_weights
    max_log_likelihoods = component_log_likelihoods.max(axis=1)
    relative_likelihoods = np.exp(component_log_likelihoods - max_log_likelihoods[:, None])
    log_evidence = max_log_likelihoods + np.log(relative_likelihoods.sum(axis=1))
    losses: np.ndarray = xlogy(topic_counts, thetas).sum(axis=1) - log_evidence
    return losses
