"""Learns the routes of one view as latent topics, by variational EM."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from monitor.features.routes import (
    ROUTE_ALPHA,
    ROUTE_COMPONENT_COUNT,
    ROUTE_GRID_SHAPE,
    ROUTE_STEP,
    ROUTE_TOPIC_COUNT,
    ROUTE_WINDOW_WORDS,
    ROUTE_WORD_COUNT,
    RouteModel,
    RoutePath,
    quantize_route_steps,
)
from monitor.measurements.tables import compute_foot_points, group_rows_by_track
from monitor.topics.flat_corpus import FlatCorpus


@dataclass(frozen=True)
class RouteParameters:
    """Constants for fitting a `RouteModel`.

    Attributes:
        min_document_words: A shorter track shows no route.
        min_documents: With fewer documents than this, which is two for each topic, a view gets no routes.
        max_documents: More documents than this are subsampled, which bounds the training time.
        iteration_count: The number of EM iterations.
        warm_up_iterations: In these first iterations, documents are not yet pushed towards few topics, which would
            keep the random initialization.
        neighbour_weight: The fraction of each count that is also given to the adjacent cells and headings.
        neighbour_sigmas: The Gaussian sigma of that smoothing along each axis of the grid.
        prior_count: The weight of a uniform distribution in each topic, in words.
        component_smoothing: The weight of the mean topic proportions in each component. It bounds a word's loss.
        same_path_similarity: For display, documents whose Bhattacharyya coefficient exceeds this share a path.
        max_paths: The number of paths to display.
        min_path_documents: A path with fewer documents is not displayed.
    """

    min_document_words: int = 3
    min_documents: int = 2 * ROUTE_TOPIC_COUNT
    max_documents: int = 2000
    iteration_count: int = 40
    warm_up_iterations: int = 10
    neighbour_weight: float = 0.2
    neighbour_sigmas: tuple[float, float, float] = (0.8, 0.8, 0.6)
    prior_count: float = 0.3
    component_smoothing: float = 0.003
    same_path_similarity: float = 0.7
    max_paths: int = 12
    min_path_documents: int = 3


_PARAMETERS = RouteParameters()


def fit_routes(rows: np.ndarray) -> RouteModel | None:
    """Fit the routes of the measurements `rows` of one view. Return None if too few tracks travel."""
    rng = np.random.default_rng(0)
    paths = _sample_paths(rows, rng)
    if len(paths) < _PARAMETERS.min_documents:
        return None
    words = np.concatenate([quantize_route_steps(path[:-1], path[1:]) for path in paths])
    document_indices = np.repeat(np.arange(len(paths)), [len(path) - 1 for path in paths])
    corpus = FlatCorpus(document_indices, np.ones(len(words)))

    # Each topic starts from the words of one document, and from those of all documents with half that weight.
    phi = (document_indices[:, None] == np.arange(ROUTE_TOPIC_COUNT)) + 0.5 / len(paths)
    gamma = np.ones((len(paths), ROUTE_TOPIC_COUNT))
    for iteration in range(_PARAMETERS.iteration_count):
        beta = _estimate_route_beta(corpus.count_words(words, phi, ROUTE_WORD_COUNT))
        is_warming_up = iteration < _PARAMETERS.warm_up_iterations
        phi = corpus.compute_phi(beta[words], gamma + 0.5 * is_warming_up)
        gamma = corpus.compute_gamma(phi, ROUTE_ALPHA)

    topic_counts = gamma - ROUTE_ALPHA
    thetas = np.maximum(topic_counts, 0) / topic_counts.sum(axis=1, keepdims=True)
    word_losses = -np.log(np.einsum("wk,wk->w", beta[words], thetas[document_indices]))
    smoothing = _PARAMETERS.component_smoothing
    mean_theta = (thetas.sum(axis=0) + 1) / (len(thetas) + ROUTE_TOPIC_COUNT)
    component_thetas = (1 - smoothing) * thetas[:ROUTE_COMPONENT_COUNT] + smoothing * mean_theta
    return RouteModel(
        log_beta=np.log(beta).astype(np.float16),
        log_thetas=np.log(component_thetas).astype(np.float16),
        mean_word_loss=float(word_losses.mean()),
        paths=_select_typical_paths(paths, thetas),
    )


def _sample_paths(rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return, in random order, the points at which tracks emit route words. Each path is one document."""
    foot_points = compute_foot_points(rows)
    tracks = group_rows_by_track(rows)
    paths = []
    for track_index in rng.permutation(len(tracks)):
        track_points = foot_points[tracks[track_index]].tolist()
        anchors = track_points[:1]
        anchor_x, anchor_y = anchors[0]
        for x, y in track_points:
            if (x - anchor_x) ** 2 + (y - anchor_y) ** 2 >= ROUTE_STEP**2:
                anchors.append((x, y))
                anchor_x, anchor_y = x, y
        if len(anchors) > _PARAMETERS.min_document_words:
            paths.append(np.array(anchors[: ROUTE_WINDOW_WORDS + 1], np.float32))
        if len(paths) == _PARAMETERS.max_documents:
            break
    return paths


def _estimate_route_beta(counts: np.ndarray) -> np.ndarray:
    """Smooth and normalize `counts`. Both have shape (ROUTE_WORD_COUNT, ROUTE_TOPIC_COUNT)."""
    neighbour_counts = gaussian_filter(
        counts.reshape(*ROUTE_GRID_SHAPE, -1),
        _PARAMETERS.neighbour_sigmas,
        mode=("constant", "constant", "wrap"),
        radius=2,
        axes=(0, 1, 2),
    ).reshape(counts.shape)
    smoothed_counts = counts + _PARAMETERS.neighbour_weight * neighbour_counts + _PARAMETERS.prior_count / len(counts)
    beta: np.ndarray = smoothed_counts / smoothed_counts.sum(axis=0)
    return beta


def _select_typical_paths(paths: list[np.ndarray], thetas: np.ndarray) -> list[RoutePath]:
    """Repeatedly take the path that is most similar to the remaining documents, and remove those that it resembles."""
    root_thetas = np.sqrt(thetas, dtype=np.float32)
    similarities = root_thetas @ root_thetas.T
    is_similar = similarities > _PARAMETERS.same_path_similarity
    similarities *= is_similar
    lengths = np.array([len(path) for path in paths])
    is_remaining = np.ones(len(paths), bool)
    route_paths = []
    for _ in range(_PARAMETERS.max_paths):
        center_index = int((similarities @ is_remaining * is_remaining).argmax())
        member_indices = np.flatnonzero(is_similar[center_index] & is_remaining)
        if len(member_indices) < _PARAMETERS.min_path_documents:
            break
        # A fragment of a track can have the most typical topics, so the path must also have a typical length.
        is_long = lengths[member_indices] >= np.median(lengths[member_indices])
        path_index = member_indices[(similarities[center_index, member_indices] * is_long).argmax()]
        route_paths.append(RoutePath(paths[path_index], len(member_indices) / len(paths)))
        is_remaining[member_indices] = False
    return sorted(route_paths, key=lambda route_path: -route_path.track_fraction)
