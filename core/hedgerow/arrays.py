"""Names for the array types that cross module boundaries, and memory that starts a cache line."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Record: TypeAlias = Any  # one item of a structured array, whose fields compiled code reads as attributes

Matrix: TypeAlias = Any
"""Encoded rows, (n_rows, n_features): a float32 or float64 array in any memory order, or a SciPy CSR array.

A category is its position in the feature's list of categories. NaN is a missing value or an unseen category.
"""


def aligned_zeros(size: int, dtype: Any = np.float64) -> Array:
    """Zeros that start a cache line, so that no small group of items straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    padded = np.zeros(n_bytes + 64, np.uint8)
    start = -padded.ctypes.data % 64
    aligned: Array = padded[start : start + n_bytes].view(dtype)
    return aligned
