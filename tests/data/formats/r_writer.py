"""A writer of R's XDR serialization, for attributes and NA tags that rdata's writer does not produce."""

import gzip
import struct
from dataclasses import dataclass, field

import numpy as np

_SYMBOL, _PAIRLIST, _STRING, _INTEGER, _DOUBLE, _CHARACTER, _LIST, _NULL = 1, 2, 9, 13, 14, 16, 19, 254
_HAS_ATTRIBUTES, _HAS_TAG, _IS_UTF8 = 1 << 9, 1 << 10, 8 << 12
_NA_BITS = 0x7FF00000000007A2


@dataclass
class Vector:
    """An int32 or float64 array, or a list of strings (None for NA) or of vectors."""

    values: object
    attributes: dict = field(default_factory=dict)


def make_doubles(values):
    """Return float64 values, with R's NA for None and haven's tagged NA for a letter."""
    bits = [
        _NA_BITS | (ord(value or "\0") << 32)
        if value is None or isinstance(value, str)
        else int(np.float64(value).view(np.uint64))
        for value in values
    ]
    return np.array(bits, dtype=np.uint64).view(np.float64)


def make_frame(**columns):
    row_names = np.array([-(2**31), -len(_wrap_values(next(iter(columns.values()))).values)], np.int32)
    attributes = {"names": list(columns), "class": ["data.frame"], "row.names": row_names}
    return Vector(list(map(_wrap_values, columns.values())), attributes)


def make_factor(texts):
    levels = sorted(set(texts))
    codes = np.array([levels.index(text) + 1 for text in texts], np.int32)
    return Vector(codes, {"levels": levels, "class": ["factor"]})


def write_rds(path, vector):
    path.write_bytes(gzip.compress(b"X\n" + _pack_integers(2, 0x40000, 0x20300) + _serialize_vector(vector)))
    return path


def _wrap_values(values):
    return values if isinstance(values, Vector) else Vector(values)


def _pack_integers(*integers):
    return struct.pack(f">{len(integers)}i", *integers)


def _serialize_string(text):
    if text is None:
        return _pack_integers(_STRING, -1)
    return _pack_integers(_STRING | _IS_UTF8, len(text.encode())) + text.encode()


def _serialize_vector(vector):
    values, attributes = _wrap_values(vector).values, _wrap_values(vector).attributes
    if isinstance(values, np.ndarray):
        r_type = _INTEGER if values.dtype == np.int32 else _DOUBLE
        body = values.byteswap().tobytes() if np.little_endian else values.tobytes()
    elif isinstance(values[0], Vector):
        r_type, body = _LIST, b"".join(map(_serialize_vector, values))
    else:
        r_type, body = _CHARACTER, b"".join(map(_serialize_string, values))
    for name, value in attributes.items():
        body += (
            _pack_integers(_PAIRLIST | _HAS_TAG, _SYMBOL) + _serialize_string(name) + _serialize_vector(value)
        )
    if attributes:
        return _pack_integers(r_type | _HAS_ATTRIBUTES, len(values)) + body + _pack_integers(_NULL)
    return _pack_integers(r_type, len(values)) + body
