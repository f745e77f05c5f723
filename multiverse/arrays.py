"""Array type aliases, and index operations that several packages share. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]


def sum_by_label(labels: IntArray, values: FloatArray, min_length: int = 0) -> FloatArray:
    """Sum `values[n]` by the non-negative `labels[n]`, into an array of at least `min_length` sums."""
    return np.asarray(np.bincount(labels, values, min_length), float)


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Concatenate `arange(start, start + length)` over all pairs of `starts` and `lengths`."""
    offsets = starts - lengths.cumsum() + lengths
    return np.repeat(offsets, lengths) + np.arange(lengths.sum())
