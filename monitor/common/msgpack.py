"""MessagePack serialization of typed records that contain numeric arrays. Decoding never executes code."""

import re
from functools import cache
from typing import Any

import msgspec
import numpy as np

# NumPy's dtype parser also accepts objects, strings and records, so the dtype is validated first.
_NUMERIC_DTYPE_PATTERN = re.compile(r"[<>|][biuf][1248]")


def encode_record(record: object) -> bytes:
    """Serialize `record`. An array is encoded as (dtype, shape, bytes), and a NumPy scalar as a plain number."""
    return msgspec.msgpack.encode(record, enc_hook=_encode_array)


def decode_record[T](data: bytes, record_type: type[T]) -> T:
    """Deserialize and validate `data`. Arrays in the result are read-only.

    Raises:
        msgspec.DecodeError: `data` is not an encoded `record_type`.
    """
    try:
        record: T = _get_decoder(record_type).decode(data)  # type: ignore[arg-type]  # Classes are hashable.
    except RecursionError, UnicodeError, OverflowError:
        raise msgspec.DecodeError("The data is not a valid MessagePack record.") from None
    return record


@cache
def _get_decoder(record_type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(record_type, dec_hook=_decode_array)


def _encode_array(array: np.ndarray | np.generic) -> object:
    if isinstance(array, np.generic):
        return array.item()
    return array.dtype.str, array.shape, array.tobytes()


def _decode_array(_array_type: type, encoded_array: Any) -> np.ndarray:
    dtype, shape, data = encoded_array
    if not _NUMERIC_DTYPE_PATTERN.fullmatch(dtype):
        raise ValueError("The array's dtype is not numeric.")
    return np.frombuffer(data, dtype).reshape(shape)
