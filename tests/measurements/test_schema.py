"""The serialized layout of measurement rows."""

import numpy as np
from numpy.lib.recfunctions import repack_fields

from monitor.measurements.schema import COLUMN_LAYOUT, MEASUREMENT_DTYPE, decode_rows


def create_rows(row_count=20):
    rng = np.random.default_rng(0)
    rows = np.zeros(row_count, MEASUREMENT_DTYPE)
    for name in MEASUREMENT_DTYPE.names:
        rows[name] = rng.uniform(1, 100, rows[name].shape)
    return rows


def test_column_layout_matches_released_format():
    assert COLUMN_LAYOUT == (
        "time_s:f8 frame:i8 track:i8 box:4f4 upright:2f4 velocity:2f4 limb_word:i2 limb_speed:f4 confidence:f4"
    )


def test_decode_rows_drops_unknown_columns_and_zeroes_missing_columns():
    rows = create_rows()
    stored_rows = repack_fields(rows[["time_s", "box", "confidence"]])
    decoded_rows = decode_rows("time_s:f8 box:4f4 retired:f4", stored_rows.tobytes())
    assert (decoded_rows["box"] == rows["box"]).all()
    assert not decoded_rows["confidence"].any()


def test_decode_rows_parses_equivalent_layout_without_loss():
    rows = create_rows()
    assert decode_rows(f"{COLUMN_LAYOUT} ", rows.tobytes()).tobytes() == rows.tobytes()
