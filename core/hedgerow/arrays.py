"""Names for the array types that cross module boundaries, and memory laid out for speed."""

import math
import mmap
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64  # bytes

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Record: TypeAlias = Any  # one item of a structured array, whose fields compiled code reads as attributes
Allocate: TypeAlias = Callable[[Any, Any], Array]  # `np.empty`, or its like: (shape, dtype)

Matrix: TypeAlias = Any
"""Encoded rows, (n_rows, n_features): a float32 or float64 array in any memory order, or a SciPy CSR array.

A category is its position in the feature's list of categories. NaN is a missing value or an unseen category.
"""


def dense_rows(matrix: Matrix) -> Floats:
    """Encoded rows as a C-ordered, writable float64 array. They are copied only if they are not one already."""
    dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    rows: Floats = np.require(np.atleast_2d(dense), np.float64, ["C", "A", "W", "E"])
    return rows


def is_finite(array: Any, *shape: int) -> bool:
    """Whether loaded state is a float64 array of this shape, with no NaN or infinity."""
    return bool(array.dtype == np.float64 and array.shape == shape and np.isfinite(array).all())


def squared_norms(rows: Matrix) -> Floats:
    """|x|^2 for each row x, dense or sparse."""
    norms: Floats = np.einsum("ij,ij->i", rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(axis=1)
    return norms


def fullest_columns(matrix: Matrix, most: int) -> Integers:
    """The columns of sparse rows that hold the most values, the fullest first."""
    return np.argsort(-np.bincount(matrix.indices, minlength=matrix.shape[1]), kind="stable")[:most]


def aligned(shape: int | tuple[int, ...], dtype: Any = np.float64, allocate: Allocate = np.empty) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two. By default it is uninitialised."""
    padded = allocate(_n_bytes(shape, dtype) + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, padded, -padded.ctypes.data % CACHE_LINE)


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
    return aligned(shape, dtype, np.zeros)


def mapped(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """An array of which only the pages that are used take memory, for room that is seldom needed in full."""
    return np.ndarray(shape, dtype, mmap.mmap(-1, max(_n_bytes(shape, dtype), 1), mmap.MAP_PRIVATE))


def _n_bytes(shape: int | tuple[int, ...], dtype: Any) -> int:
    item_size: int = np.dtype(dtype).itemsize
    return (math.prod(shape) if isinstance(shape, tuple) else shape) * item_size


class Slabs:
    """Hands out arrays cut from large blocks of bytes. A block lives as long as any of its arrays does."""

    def __init__(
        self,
        slab_bytes: int,
        new_slab: Callable[[int], Array] = lambda size: np.empty(size, np.uint8),
        first: Array | None = None,
    ) -> None:
        self._slab_bytes, self._new_slab = slab_bytes, new_slab
        self._rest: Array = np.empty(0, np.uint8) if first is None else first

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        n_bytes = _n_bytes(shape, dtype)
        if n_bytes > len(self._rest):
            self._rest = self._new_slab(max(n_bytes, self._slab_bytes))
        taken, self._rest = self._rest[:n_bytes], self._rest[n_bytes + -n_bytes % 8 :]
        return np.ndarray(shape, dtype, taken)
