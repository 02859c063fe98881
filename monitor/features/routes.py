"""Route words, and the latent topics of a view's routes.

A track emits a route word each time it has moved by one grid cell, so the words do not depend on its speed. A word is a
cell and a heading. A topic is a stretch of a path, and a route is a composition of topics.
"""

import numpy as np
from msgspec import Struct

from monitor.features.grid import compute_cell_indices, quantize_heading

ROUTE_GRID_SHAPE = (16, 16, 8)
"""Rows, columns, and headings clockwise from the positive x axis."""
ROUTE_WORD_COUNT = int(np.prod(ROUTE_GRID_SHAPE))
ROUTE_STEP = 1 / ROUTE_GRID_SHAPE[0]
"""The distance between two route words, in normalized coordinates."""
ROUTE_TOPIC_COUNT = 20
ROUTE_COMPONENT_COUNT = 384
"""The prior over compositions has at most this many components."""
ROUTE_WINDOW_WORDS = 32
"""The length of a route document. It covers two crossings of the view."""
ROUTE_ALPHA = 0.1
"""The Dirichlet prior under which a document's topics are inferred. A route consists of few topics."""


class RoutePath(Struct, frozen=True):
    """A typical path of one group of similar routes, for display.

    Attributes:
        points: Normalized foot points in the order of travel. Shape (point_count, 2).
        track_fraction: The fraction of the training tracks that are in the group.
    """

    points: np.ndarray
    track_fraction: float


class RouteModel(Struct, frozen=True):
    """LDA over route words, with a mixture prior that has one component for each of a sample of training tracks.

    Attributes:
        log_beta: log p(word | topic). Shape (ROUTE_WORD_COUNT, ROUTE_TOPIC_COUNT).
        log_thetas: The log topic proportions of each component. Shape (component_count, ROUTE_TOPIC_COUNT).
        mean_word_loss: The mean of -log p(word | topic proportions) in training, in nats.
        paths: The most used routes, in descending order of use.
    """

    log_beta: np.ndarray
    log_thetas: np.ndarray
    mean_word_loss: float
    paths: list[RoutePath]


def quantize_route_steps(start_points: np.ndarray, end_points: np.ndarray) -> np.ndarray:
    """Return the route word of each step. Both arguments are normalized foot points with shape (step_count, 2)."""
    cell_rows, cell_columns = compute_cell_indices((start_points + end_points) / 2, ROUTE_GRID_SHAPE[:2])
    step_x, step_y = (end_points - start_points).T
    headings = quantize_heading(np.arctan2(step_y, step_x), ROUTE_GRID_SHAPE[2])
    words: np.ndarray = np.ravel_multi_index((cell_rows, cell_columns, headings), ROUTE_GRID_SHAPE)
    return words
