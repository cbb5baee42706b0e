"""A matrix cut into blocks of columns for ranking. Where most cells are zero, a block leaves most of them out."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hedgerow.allocation import Allocate
from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.threads import row_blocks

BLOCK_CELLS = 1 << 15
_MAX_DENSITY = 0.12  # of an array that is quicker to rank as a sparse matrix
_SAMPLED_ROWS = 64


class Block(NamedTuple):
    """Columns whose cells are all rows in order; or else each one's stored values, and then at least one zero."""

    cells: Floats  # (n_columns, n_cells). Infinity, which no input holds, stands for a missing value and sorts last.
    n_rows: int
    stored: tuple[Array, Array, Array] | None  # of compressed columns: flags of their cells, their lengths and rows

    def by_row(self, by_cell: Array, kept: Array) -> Array:
        """From something for each cell, the same for each row of the columns that `kept` flags."""
        if self.stored is None or self.cells.shape[1] == self.n_rows:
            return by_cell if kept.all() else by_cell[kept]
        spread = by_cell[kept, -1:].repeat(self.n_rows, axis=1)
        if len(spread):
            is_stored, lengths, rows = self.stored
            places = np.repeat(np.arange(0, spread.size, self.n_rows), lengths[kept]) + rows[np.repeat(kept, lengths)]
            spread.ravel()[places] = by_cell[is_stored & kept[:, None]]
        return spread


def by_columns(matrix: Matrix) -> Matrix:
    """The matrix as an array, or if most of it is zero, as compressed columns with no cell stored twice."""
    if sparse.issparse(matrix):
        columns = matrix.tocsc(copy=True)
        columns.sum_duplicates()
        return columns
    sample = matrix[:: len(matrix) // _SAMPLED_ROWS | 1]
    if matrix.size <= BLOCK_CELLS or np.count_nonzero(sample) > _MAX_DENSITY * sample.size:
        return matrix
    return _compressed_rows(matrix.T).T if matrix.flags.f_contiguous else _compressed_rows(matrix).tocsc()


def _compressed_rows(matrix: Array) -> Matrix:
    """Made from a few rows at a time, so that nothing of the matrix's size is allocated."""
    width, parts = matrix.shape[1], []
    for block in row_blocks(len(matrix), 8 * BLOCK_CELLS // width + 1):
        cells = matrix[block].ravel()
        found = np.flatnonzero(cells != 0).astype(np.int32)
        lengths = np.bincount(found // width, minlength=block.stop - block.start)
        parts.append((cells[found], found % width, lengths))
    values, columns, lengths = map(np.concatenate, zip(*parts, strict=True))
    starts = np.append(0, lengths.cumsum()).astype(np.int32 if len(values) < 2**31 else np.int64)
    return sparse.csr_array((values, columns, starts), matrix.shape)


def column_blocks(matrix: Matrix, is_whole: Array) -> list[slice]:
    """Consecutive columns of what `by_columns` gave, whose block fits the cache unless it is a single one.

    `is_whole` flags those that will be spread to a bin for every row.
    """
    n_rows, n_columns = matrix.shape
    if not sparse.issparse(matrix):
        return row_blocks(n_columns, max(1, BLOCK_CELLS // n_rows))
    blocks, first, longest = [], 0, 0
    for column, length in enumerate(np.maximum(np.diff(matrix.indptr) + 1, is_whole * (n_rows // 64)).tolist()):
        longest, count = max(longest, length), column + 1 - first
        if count > 1 and longest * count > BLOCK_CELLS:
            blocks.append(slice(first, column))
            first, longest = column, length
    return [*blocks, slice(first, n_columns)]


def take_block(matrix: Matrix, columns: slice, empty: Allocate) -> Block:
    if not sparse.issparse(matrix):
        cells = empty((columns.stop - columns.start, len(matrix)), np.float64)
        cells[:] = matrix[:, columns].T
        return Block(np.fmin(cells, np.inf, out=cells), len(matrix), None)
    starts = matrix.indptr[columns.start : columns.stop + 1]
    lengths, stored = np.diff(starts), slice(starts[0], starts[-1])
    n_rows, rows = matrix.shape[0], matrix.indices[stored]
    if 2 * (lengths.max() + 1) > n_rows:
        is_stored = np.zeros((len(lengths), n_rows), np.bool_)
        is_stored[np.repeat(np.arange(len(lengths)), lengths), rows] = True
    else:
        is_stored = np.arange(lengths.max() + 1, dtype=lengths.dtype) < lengths[:, None]
    cells = empty(is_stored.shape, np.float64)
    cells[:] = 0.0
    cells[is_stored] = np.fmin(matrix.data[stored], np.inf, dtype=np.float64)
    return Block(cells, n_rows, (is_stored, lengths, rows))
