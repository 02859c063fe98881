"""Serialization of records with arrays."""

import msgspec
import numpy as np
import pytest

from monitor.common.msgpack import decode_record, encode_record


class ArrayRecord(msgspec.Struct):
    """A record with one array and one scalar."""

    values: np.ndarray
    scale: float


def test_record_round_trip_preserves_dtype_and_shape():
    values = np.arange(6, dtype=np.float16).reshape(2, 3)
    record = decode_record(encode_record(ArrayRecord(values, np.float32(0.5))), ArrayRecord)
    np.testing.assert_array_equal(record.values, values, strict=True)
    assert record.scale == 0.5


def test_decode_record_rejects_non_numeric_array():
    with pytest.raises(msgspec.DecodeError):
        decode_record(encode_record(ArrayRecord(np.array(["text"]), 1.0)), ArrayRecord)
