"""Cutting a batch of rows into blocks that stay in the processor's cache while all the trees pass over them."""

from collections.abc import Callable

import numpy as np

from hedgerow.arrays import Array, Floats, Matrix, dense_rows
from hedgerow.data.inputs.matrices import is_float_matrix
from hedgerow.threads import row_blocks, run_on_threads

BLOCK_VALUES = 100_000  # rows times features
ALL_SELECTED = np.empty((0, 0), np.bool_)  # in place of a flag for each tree and each row
ANY_SUMS = np.empty((0, 0))  # for `entry_point`


class InfinityError(Exception):
    """Rows that were to be checked hold infinity. Encoding them gives the error that names the cell."""


def float_matrix(matrix: Matrix) -> Array:
    """Float32 or float64 in any order, as `ANY_MATRIX` needs."""
    if is_float_matrix(matrix):
        rows: Array = matrix
        return rows
    return np.array(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), np.float64, copy=None, ndmin=2)


def cached_blocks(n_rows: int, width: int, n_threads: int, most_rows: int = 0) -> list[slice]:
    """Blocks of rows that fit the cache and share evenly among the threads."""
    most_rows = most_rows or 1 + BLOCK_VALUES // (width + 1)
    n_blocks = -(-n_rows // (most_rows * n_threads)) * n_threads
    return row_blocks(n_rows, max(1, -(-n_rows // max(n_blocks, 1))))


def for_row_blocks(matrix: Matrix, work: Callable[[slice, Floats], None], n_threads: int, most_rows: int = 0) -> None:
    """Call `work(block, its dense rows)` for each of the `cached_blocks`."""
    blocks = cached_blocks(matrix.shape[0], matrix.shape[1], n_threads, most_rows)
    run_on_threads(lambda block: work(block, dense_rows(matrix[block])), blocks, n_threads)
