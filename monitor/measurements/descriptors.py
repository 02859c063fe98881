"""The layout and similarity measure of the motion descriptor (section 3.1 of the paper).

A descriptor is a flattened array of shape (DESCRIPTOR_FRAME_COUNT, grid height, grid width, 4), newest frame first.
The last axis holds the half-wave rectified optical flow channels Fx+, Fx-, Fy+ and Fy-.
"""

import numpy as np

GRID_SIZE = (8, 10)
"""The number of grid cells horizontally and vertically."""

FLOW_CHANNEL_COUNT = 4

DESCRIPTOR_FRAME_COUNT = 3
"""The number of analysed frames that one descriptor spans."""

FLOW_SIZE = GRID_SIZE[0] * GRID_SIZE[1] * FLOW_CHANNEL_COUNT
"""The number of values for one frame."""

DESCRIPTOR_SIZE = DESCRIPTOR_FRAME_COUNT * FLOW_SIZE

STILLNESS_COMPONENT = 2.0
"""A constant appended before normalization, so that the flow noise of a stationary person is not amplified."""

_MIRRORED_CHANNEL_ORDER = [1, 0, 2, 3]


def normalize_descriptors(descriptors: np.ndarray) -> np.ndarray:
    """Convert descriptors to unit vectors, whose dot product is the similarity of equation 1.

    A square root is applied first, so that one fast limb does not dominate the rest of the body.

    Args:
        descriptors: Shape (descriptor_count, DESCRIPTOR_SIZE).

    Returns:
        Vectors of float32. Shape (descriptor_count, DESCRIPTOR_SIZE + 1).
    """
    square_roots = np.sqrt(descriptors, dtype=np.float32)
    vectors = np.column_stack([square_roots, np.full(len(square_roots), STILLNESS_COMPONENT, np.float32)])
    unit_vectors: np.ndarray = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit_vectors


def mirror_descriptors(descriptors: np.ndarray) -> np.ndarray:
    """Return the descriptors of the horizontally flipped video. Shape (descriptor_count, DESCRIPTOR_SIZE)."""
    grid_width, grid_height = GRID_SIZE
    grids = descriptors.reshape(len(descriptors), DESCRIPTOR_FRAME_COUNT, grid_height, grid_width, FLOW_CHANNEL_COUNT)
    flipped_grids = grids[:, :, :, ::-1]
    return flipped_grids[..., _MIRRORED_CHANNEL_ORDER].reshape(descriptors.shape)
