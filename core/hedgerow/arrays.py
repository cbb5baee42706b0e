"""Names for the array types that cross module boundaries, and memory laid out for speed."""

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

_SLAB_BYTES = 1 << 24


def aligned_zeros(size: int, dtype: Any = np.float64) -> Array:
    """Zeros that start a cache line, so that no small group of items straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    padded = np.zeros(n_bytes + 64, np.uint8)
    start = -padded.ctypes.data % 64
    aligned: Array = padded[start : start + n_bytes].view(dtype)
    return aligned


class Slabs:
    """Hands out arrays cut from large blocks, which the system maps in huge pages rather than one small page at a time.

    A block lives as long as any of its arrays does.
    """

    def __init__(self) -> None:
        self._rest: Array = np.empty(0, np.uint8)

    def empty(self, size: int, dtype: Any) -> Array:
        n_bytes = size * np.dtype(dtype).itemsize
        if n_bytes > len(self._rest):
            self._rest = np.empty(max(n_bytes, _SLAB_BYTES), np.uint8)
        taken, self._rest = self._rest[:n_bytes], self._rest[n_bytes + -n_bytes % 8 :]
        return taken.view(dtype)
