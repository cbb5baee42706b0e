"""Ways to get the memory of an array: aligned, mapped, or cut from large blocks."""

import math
import mmap
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from hedgerow.arrays import Array

CACHE_LINE = 64  # bytes

Allocate: TypeAlias = Callable[[Any, Any], Array]  # `np.empty`, or its like: (shape, dtype)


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
