"""The measurement row: one tracked person in one analysed frame. Training and scoring use only these rows.

The column names are part of the training database and of the transport handshake, so they must not change.
"""

import re

import numpy as np

FEATURES_VERSION = 1
"""Incremented when the meaning of a measurement or a descriptor changes. Model files record it."""

ABSENT_WORD = -1
"""The word index of a channel that has no observation."""

MEASUREMENT_DTYPE = np.dtype(
    [
        ("time_s", "<f8"),  # Seconds from the start of the source.
        ("frame", "<i8"),  # Zero-based frame index in the source.
        ("track", "<i8"),  # Track id.
        ("box", "<f4", 4),  # Left, top, right, bottom, as fractions of the frame width and height.
        ("upright", "<f4", 2),  # Box width and height when the person last stood, in the same units.
        ("velocity", "<f4", 2),  # Frame heights per second, rightwards and downwards. NaN if unknown.
        ("limb_word", "<i2"),  # Index of the codeword nearest to the motion descriptor, or ABSENT_WORD.
        ("limb_speed", "<f4"),  # Limb speed relative to the body, in body heights per second. NaN if no descriptor.
        ("confidence", "<f4"),  # Recent detector confidence for this track, from 0 to 1.
    ]
)

_COLUMN_NAMES = MEASUREMENT_DTYPE.names or ()
_COLUMN_PATTERN = re.compile(r"(\w+):(\d?)([iu][1248]|f[248])\b")


def _format_column(name: str) -> str:
    column_dtype = MEASUREMENT_DTYPE[name]
    element_count = column_dtype.shape[0] if column_dtype.shape else ""
    type_code = column_dtype.base.str[1:]
    return f"{name}:{element_count}{type_code}"


COLUMN_LAYOUT = " ".join(_format_column(name) for name in _COLUMN_NAMES)
"""`MEASUREMENT_DTYPE` as text, such as `time_s:f8 box:4f4`. Numbers are little-endian.

It is stored with serialized rows, so that they stay readable after the dtype changes.
"""


def decode_rows(layout: str, data: bytes) -> np.ndarray:
    """Convert serialized rows to `MEASUREMENT_DTYPE`. Unknown columns are dropped, and missing columns are zero.

    Args:
        layout: The `COLUMN_LAYOUT` of the version that wrote `data`.
        data: The raw bytes of the rows.

    Raises:
        ValueError: `data` does not match `layout`.
    """
    if layout == COLUMN_LAYOUT:
        return np.frombuffer(data, MEASUREMENT_DTYPE)
    stored_columns = [
        (name, f"<{type_code}", (int(element_count),) if element_count else ())
        for name, element_count, type_code in _COLUMN_PATTERN.findall(layout)
    ]
    stored_rows = np.frombuffer(data, stored_columns)
    rows = np.zeros(len(stored_rows), MEASUREMENT_DTYPE)
    for name in set(_COLUMN_NAMES).intersection(stored_rows.dtype.names or ()):
        rows[name] = stored_rows[name]
    return rows
