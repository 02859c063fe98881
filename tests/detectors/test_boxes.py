"""Box and vector geometry."""

import numpy as np

from detectors.boxes import (
    Vector,
    clip_boxes,
    compute_coverage,
    compute_intersection_areas,
    find_covered_indices,
    find_overlapping_pairs,
    stack_boxes,
    unstack_boxes,
)
from tests.detectors.random_boxes import generate_random_boxes


def test_box_methods_match_array_functions():
    image_size = (160, 120)
    for seed in range(20):
        box_array = generate_random_boxes(seed)
        boxes = unstack_boxes(box_array)
        intersections = compute_intersection_areas(box_array, box_array)
        coverage = compute_coverage(box_array, box_array) - np.eye(len(box_array))
        expected_pairs = [(i, j, intersections[i, j]) for i, j in np.argwhere(np.triu(intersections, 1))]
        assert sorted(find_overlapping_pairs(boxes)) == expected_pairs
        assert find_covered_indices(boxes, 0.23) == set(np.flatnonzero(coverage.max(axis=1) > 0.23))
        assert boxes[0].max_coverage(boxes[1:]) == coverage[0].max()
        assert np.array_equal(stack_boxes(box.clip_to(image_size) for box in boxes), clip_boxes(box_array, image_size))


def test_vector_arithmetic_matches_numpy():
    for first_array, second_array in np.random.default_rng(0).normal(0, 50, (200, 2, 2)):
        first = Vector(*first_array.tolist())
        second = Vector(*second_array.tolist())
        assert first + second == Vector(*(first_array + second_array))
        assert -first * 3 / 7 == Vector(*(-first_array * 3 / 7))
        assert first.interpolate_towards(second, 0.3) == Vector(*(first_array + 0.3 * (second_array - first_array)))
        assert first.compute_dot_product(second) == (first_array * second_array).sum()
        assert first.compute_distance(second) == (first - second).length == np.hypot(*(first_array - second_array))
