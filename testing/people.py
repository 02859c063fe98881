"""Synthetic tracks of behaviours that a user might label. `walk_options` are passed to `make_walk`."""

import numpy as np

from testing.walks import PERSON_HEIGHT, PERSON_WIDTH, make_walk


def add_noise(rows, seed):
    """Perturb the velocities and set the limb speeds of `rows` in place, and return `rows`."""
    rng = np.random.default_rng(seed)
    rows["velocity"] *= np.exp(rng.normal(0, 0.06) + rng.normal(0, 0.05, (len(rows), 1)))
    rows["limb_speed"] = np.where(rows["velocity"][:, 0], 0.2, 0.02)
    return rows


def resize_boxes(rows, first_index, height_ratio, width_ratio):
    """Scale the boxes from `first_index` on in place, keeping their foot points, and return `rows`."""
    side_offset = PERSON_WIDTH / 2 * (width_ratio - 1)
    top_offset = PERSON_HEIGHT * (1 - height_ratio)
    rows["box"][first_index:] += (-side_offset, top_offset, side_offset, 0)
    return rows


def make_rider(seed=0, relative_speed=2.6, **walk_options):
    """Return a track that moves fast for 4 s."""
    return add_noise(make_walk((4, relative_speed), **walk_options), seed)


def make_faller(seed=0, relative_speed=1, **walk_options):
    """Return a track that moves for 2 s and then lies for 4 s."""
    return add_noise(resize_boxes(make_walk((2, relative_speed), (4, 0), **walk_options), 20, 0.27, 3), seed)


def make_croucher(seed=0, **walk_options):
    """Return a track that walks for 1 s and then crouches for 5 s. Its score is regular."""
    return add_noise(resize_boxes(make_walk((1, 1), (5, 0), **walk_options), 10, 0.55, 1), seed)


def make_loiterer(seed=0, dwell_time_s=45, **walk_options):
    """Return a track that walks for 2 s and then stands for `dwell_time_s`."""
    return add_noise(make_walk((2, 1), (dwell_time_s, 0), fps=3, **walk_options), seed)


def make_gradual_faller(seed=0):
    """Return a fall that is gradual enough for its label to match before its score reaches the threshold."""
    return add_noise(resize_boxes(make_walk((2, 1), (5, 0)), 20, 0.5, 2), seed)
