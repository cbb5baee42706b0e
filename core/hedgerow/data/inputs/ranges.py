"""Looks at every cell of a matrix. The checks are compiled: for one row, a single call of NumPy costs more."""

from typing import Any

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel
from hedgerow.compiled.matrix import View, for_any_matrices, holds_infinity
from hedgerow.threads import row_blocks, run_parallel

_BLOCK_CELLS = 1 << 20


@kernel()
def count_unusual(rows: Floats, bounds: Floats) -> tuple[int, int]:
    """How many cells are NaN, and how many are outside their column's `bounds`, (2, n_columns)."""
    n_missing = n_outside = 0
    low, high = bounds[0], bounds[1]
    for row in range(len(rows)):
        cells = rows[row]
        for column in range(len(cells)):
            n_missing += cells[column] != cells[column]
            n_outside += (cells[column] < low[column]) | (cells[column] > high[column])
    return n_missing, n_outside


def column_ranges(matrix: Array) -> Floats:
    """(2, n_columns): the least and the greatest value of each column, or NaN if it has none."""
    (n_rows, width), parts = matrix.shape, [matrix]
    if matrix.flags.c_contiguous and (fold := min(1024 // width, n_rows // 256)) > 1:  # NumPy is slow along short rows
        folded = matrix[: n_rows - n_rows % fold].reshape(-1, fold * width)
        parts = [end.reduce(folded).reshape(fold, width) for end in (np.fmin, np.fmax)] + [matrix[-fold:]]
    rows = np.concatenate(parts) if len(parts) > 1 else matrix
    return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)], np.float64)


def has_infinity(matrix: Any) -> bool:
    """For a two-dimensional array of float32 or float64."""
    scan = for_any_matrices(_scan, 1)
    if matrix.size <= _BLOCK_CELLS:
        found: bool = scan(matrix)
        return found
    lines = matrix.T if matrix.flags.f_contiguous else matrix
    blocks = row_blocks(len(lines), 1 + _BLOCK_CELLS * len(lines) // lines.size)
    return any(run_parallel(scan, [lines[block] for block in blocks], None))


@kernel()
def _scan(matrix: View) -> bool:
    """`holds_infinity`, for Python."""
    return holds_infinity(matrix)
