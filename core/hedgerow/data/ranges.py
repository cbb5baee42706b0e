"""Looks at every cell of a matrix. The checks are compiled: for one row, a single call of NumPy costs more."""

from typing import Any

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.matrix import View, float_at, for_any_matrices
from hedgerow.threads import row_blocks, run_parallel

_BLOCK_CELLS = 1 << 20


@kernel()
def is_usual(rows: Floats, ranges: Floats) -> bool:
    """Whether every cell is within its column's range in training."""
    n_usual = 0
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            n_usual += (ranges[0, column] <= rows[row, column]) & (rows[row, column] <= ranges[1, column])
    return n_usual == rows.size


def column_ranges(matrix: Array) -> Floats:
    """(2, n_columns): the least and the greatest value of each column, or NaN if it has none."""
    (n_rows, width), parts = matrix.shape, [matrix]
    if matrix.flags.c_contiguous and (fold := min(1024 // width, n_rows)) > 1:  # NumPy is slow along short rows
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
    n_lines, line_step, count, step = matrix.n_rows, matrix.row_step, matrix.width, matrix.column_step
    if line_step == matrix.item_size and n_lines > 1:
        n_lines, line_step, count, step = count, step, n_lines, line_step
    if line_step == count * step:
        n_lines, count = 1, n_lines * count
    for line in range(n_lines):
        start = matrix.address + line * line_step
        if step == matrix.item_size == 4:  # with constant steps, the loops are vectorised
            found = _scan_line(start, count, 4, 4)
        elif step == matrix.item_size:
            found = _scan_line(start, count, 8, 8)
        else:
            found = _scan_line(start, count, step, matrix.item_size)
        if found:
            return True
    return False


@subroutine(inline=True)
def _scan_line(start: int, count: int, step: int, item_size: int) -> bool:
    found = False
    for position in range(count):
        found |= abs(float_at(start, position * step, item_size)) == np.inf
    return found
