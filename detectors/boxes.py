"""Geometry of axis-aligned boxes. Edges are ordered left, top, right, bottom, and the y axis points down.

A set of boxes is an array of shape (box_count, 4). A single box is a `Box` and a single point is a `Vector`, because
the overhead of a NumPy call exceeds the cost of Python arithmetic on four numbers.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

_MIN_AREA = 1e-9  # Lower bound of a denominator, for empty boxes.


class Vector(msgspec.Struct, frozen=True, gc=False):
    """A 2D point, displacement or velocity. It is a `Struct` because that is the fastest type to construct."""

    x: float
    y: float

    def __add__(self, other: Vector) -> Vector:
        return Vector(self.x + other.x, self.y + other.y)

    def __sub__(self, other: Vector) -> Vector:
        return Vector(self.x - other.x, self.y - other.y)

    def __neg__(self) -> Vector:
        return Vector(-self.x, -self.y)

    def __mul__(self, factor: float) -> Vector:
        return Vector(self.x * factor, self.y * factor)

    def __truediv__(self, divisor: float) -> Vector:
        return Vector(self.x / divisor, self.y / divisor)

    @property
    def length(self) -> float:
        """The Euclidean norm."""
        return abs(complex(self.x, self.y))  # The C library's hypot, as in NumPy. math.hypot rounds differently.

    def compute_distance(self, other: Vector) -> float:
        """Return `(self - other).length` without creating the intermediate vector."""
        return abs(complex(self.x - other.x, self.y - other.y))

    def compute_dot_product(self, other: Vector) -> float:
        """Return the dot product with `other`."""
        return self.x * other.x + self.y * other.y

    def interpolate_towards(self, target: Vector, weight: float) -> Vector:
        """Return the linear interpolation between this vector (`weight` 0) and `target` (`weight` 1)."""
        return Vector(self.x + weight * (target.x - self.x), self.y + weight * (target.y - self.y))


ZERO_VECTOR = Vector(0.0, 0.0)


class Box(NamedTuple):
    """An immutable axis-aligned box, in pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @staticmethod
    def from_center(center: Vector, width: float, height: float) -> Box:
        """Create a box of the given size around `center`."""
        return Box(center.x - width / 2, center.y - height / 2, center.x + width / 2, center.y + height / 2)

    @property
    def width(self) -> float:
        """The horizontal size."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """The vertical size."""
        return self.bottom - self.top

    @property
    def longer_side(self) -> float:
        """The larger of the width and the height."""
        return max(self.right - self.left, self.bottom - self.top)

    @property
    def area(self) -> float:
        """The width times the height."""
        return (self.right - self.left) * (self.bottom - self.top)

    @property
    def center(self) -> Vector:
        """The center point."""
        return Vector((self.left + self.right) / 2, (self.top + self.bottom) / 2)

    def translate_by(self, offset: Vector) -> Box:
        """Return this box moved by `offset`."""
        return Box(self.left + offset.x, self.top + offset.y, self.right + offset.x, self.bottom + offset.y)

    def expand_by(self, margin_x: float, margin_y: float) -> Box:
        """Return this box with a margin added on every side. A negative margin shrinks it."""
        return Box(self.left - margin_x, self.top - margin_y, self.right + margin_x, self.bottom + margin_y)

    def clip_to(self, image_size: tuple[int, int]) -> Box:
        """Return the part of this box inside an image of `image_size` (width, height). It may be empty."""
        left, top, right, bottom = self
        width, height = image_size
        if left >= 0 and top >= 0 and right <= width and bottom <= height:
            return self
        return Box(
            min(max(left, 0), width),
            min(max(top, 0), height),
            min(max(right, 0), width),
            min(max(bottom, 0), height),
        )

    def enclosing_box(self, other: Box) -> Box:
        """Return the smallest box that contains this box and `other`."""
        left, top, right, bottom = self
        other_left, other_top, other_right, other_bottom = other
        # Conditional expressions are faster than min() and max().
        return Box(
            left if left < other_left else other_left,
            top if top < other_top else other_top,
            right if right > other_right else other_right,
            bottom if bottom > other_bottom else other_bottom,
        )

    def intersection_area(self, other: Box) -> float:
        """Return the area that lies in both this box and `other`."""
        left, top, right, bottom = self
        other_left, other_top, other_right, other_bottom = other
        if right <= other_left or other_right <= left or bottom <= other_top or other_bottom <= top:
            return 0.0
        width = (right if right < other_right else other_right) - (left if left > other_left else other_left)
        height = (bottom if bottom < other_bottom else other_bottom) - (top if top > other_top else other_top)
        return width * height

    def max_coverage(self, others: Iterable[Box]) -> float:
        """Return the largest fraction of this box that lies in any one of `others`, or 0 if there are none."""
        return max(map(self.intersection_area, others), default=0.0) / max(self.area, _MIN_AREA)


def find_overlapping_pairs(boxes: Sequence[Box]) -> Iterator[tuple[int, int, float]]:
    """Yield (lower index, higher index, intersection area) for each overlapping pair, by a sweep along the x axis."""
    sorted_indices = sorted(range(len(boxes)), key=boxes.__getitem__)
    for next_rank, first_index in enumerate(sorted_indices, 1):
        box = boxes[first_index]
        for second_index in sorted_indices[next_rank:]:
            if boxes[second_index].left >= box.right:
                break
            intersection = box.intersection_area(boxes[second_index])
            if not intersection:
                continue
            if first_index < second_index:
                yield first_index, second_index, intersection
            else:
                yield second_index, first_index, intersection


def find_covered_indices(boxes: Sequence[Box], min_coverage: float) -> set[int]:
    """Return the indices of the boxes of which another box covers more than the fraction `min_coverage`."""
    covered_indices = set()
    for first_index, second_index, intersection in find_overlapping_pairs(boxes):
        for index in (first_index, second_index):
            if intersection > min_coverage * boxes[index].area:
                covered_indices.add(index)
    return covered_indices


def stack_boxes(boxes: Iterable[Iterable[float]]) -> np.ndarray:
    """Convert boxes to a float64 array of shape (box_count, 4)."""
    return np.fromiter(chain.from_iterable(boxes), np.float64).reshape(-1, 4)


def unstack_boxes(boxes: np.ndarray) -> list[Box]:
    """Convert an array of shape (box_count, 4) to a list of boxes."""
    return [Box(*edges) for edges in boxes.tolist()]


def compute_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the (width, height) of each box. Shape (..., 4) to (..., 2)."""
    sizes: np.ndarray = boxes[..., 2:] - boxes[..., :2]
    return sizes


def compute_centers(boxes: np.ndarray) -> np.ndarray:
    """Return the center (x, y) of each box. Shape (..., 4) to (..., 2)."""
    centers: np.ndarray = (boxes[..., 2:] + boxes[..., :2]) / 2
    return centers


def compute_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the area of each box. Shape (..., 4) to (...)."""
    areas: np.ndarray = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
    return areas


def clip_boxes(boxes: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Clip boxes of shape (..., 4) to an image of `image_size` (width, height)."""
    width, height = image_size
    clipped_boxes: np.ndarray = np.minimum(np.maximum(boxes, 0), (width, height, width, height))
    return clipped_boxes


def compute_intersection_areas(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return the intersection area of every pair. Shapes (n, 4) and (m, 4) to (n, m)."""
    top_left = np.maximum(boxes[:, None, :2], other_boxes[:, :2])
    bottom_right = np.minimum(boxes[:, None, 2:], other_boxes[:, 2:])
    sizes = np.maximum(bottom_right - top_left, 0)
    intersections: np.ndarray = sizes[..., 0] * sizes[..., 1]
    return intersections


def compute_coverage(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return the fraction of each of `boxes` inside each of `other_boxes`. Shapes (n, 4) and (m, 4) to (n, m)."""
    areas = np.maximum(compute_areas(boxes), _MIN_AREA)
    coverage: np.ndarray = compute_intersection_areas(boxes, other_boxes) / areas[:, None]
    return coverage


def compute_iou(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return the intersection over union of every pair. Shapes (n, 4) and (m, 4) to (n, m)."""
    intersections = compute_intersection_areas(boxes, other_boxes)
    unions = compute_areas(boxes)[:, None] + compute_areas(other_boxes) - intersections
    iou: np.ndarray = intersections / np.maximum(unions, _MIN_AREA)
    return iou
