"""Random boxes for the geometry and tiling tests."""

import numpy as np


def generate_random_boxes(seed, box_count=30):
    """Return boxes with integer edges, some of them negative. Shape (box_count, 4)."""
    rng = np.random.default_rng(seed)
    top_left = rng.integers(-20, 200, (box_count, 2))
    return np.hstack([top_left, top_left + rng.integers(1, 60, (box_count, 2))]).astype(float)
