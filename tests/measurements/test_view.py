"""Comparison and serialization of camera views."""

import cv2
import msgspec
import numpy as np

from monitor.common.msgpack import encode_record
from monitor.measurements.view import THUMBNAIL_SIZE, View, group_views


def create_view(seed):
    coarse_noise = np.random.default_rng(seed).integers(256, size=(8, 12), dtype=np.uint8)
    return View(cv2.resize(coarse_noise, THUMBNAIL_SIZE, interpolation=cv2.INTER_CUBIC), 1.5)


def test_group_views_ignores_inverted_contrast():
    view = create_view(0)
    assert group_views([view, create_view(1), View(255 - view.thumbnail, 1.5)]) == [0, 1, 0]


def test_view_encodes_only_released_field_names():
    view = create_view(0)
    assert view.edge_fraction > 0  # Populates a cached property, which must not be encoded.
    assert list(msgspec.msgpack.decode(encode_record(view))) == ["thumbnail", "aspect"]
