"""A table as ranks and bins. Growth compares only these, so no value is ever rounded.

A value's rank is its position among the column's distinct values. Consecutive ranks are grouped into at most 256 bins
of about equal row counts; in a column with few distinct values, bins and ranks are the same. A missing value has the
rank after the last, and the bin after the last.

Boosting seldom looks inside a bin, so its table leaves numbers *unranked*. Such a column keeps only the lowest and the
highest value of each bin, which count as its ranks, and the values of single rows are read from the matrix itself.
There, numbers that are nearly always zero may also be *compressed*: only their other rows have a bin stored.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.sorting import last_at_most
from hedgerow.trees.growth.binning.cells import MatrixCells, read_cell

MAX_BINS = 256
COMPRESSED = -1  # as a `first_cell`
UNRANKED = 1 << 31  # as a `rank_start`
_SPARSEST = 32  # a node with one row in so many would use little of each cache line of a column

FEATURE = np.dtype(
    [
        ("n_categories", np.int32),  # 0 for a number
        ("n_values", np.int32),  # distinct values; also the rank of a missing one
        ("n_bins", np.int32),  # also the bin of a missing value
        ("has_missing", np.bool_),
        ("first_cell", np.int64),  # into `bins`, or COMPRESSED
        ("rank_start", np.int64),  # its column of `ranks`; -1 where the bins are the ranks; or UNRANKED
        ("value_start", np.int64),  # into `values`
        ("bin_start", np.int64),  # into `first_rank` and `first_value`, which hold n_bins + 1 items per feature
        ("category_start", np.int64),  # into scratch arrays with one item per category of every feature
    ],
    align=True,
)


class CompressedBins(NamedTuple):
    """For each feature, the rows that the sparse matrix stores, and their bins. Empty unless some are compressed."""

    starts: Array = np.empty(0, np.int64)  # (n_features + 1,)
    rows: Array = np.empty(0, np.int32)  # ascending within a feature
    bins: Array = np.empty(0, np.uint8)


class RankedTable(NamedTuple):
    n_rows: int
    features: Array  # FEATURE records
    bins: Array  # (n_features, n_rows) uint8, without the compressed features
    row_bins: Array  # the same, transposed; empty if the table fits the cache anyway, or is for boosting
    n_ranked: int  # features with more values than bins, unless they are unranked
    ranks: Array  # (n_rows, n_ranked) int32. They are needed for a few rows at a time.
    values: Floats  # each feature's distinct values, ascending
    first_rank: Array  # of each bin
    first_value: Floats  # of each bin
    compressed: CompressedBins
    cells: MatrixCells  # empty unless some feature is unranked

    @property
    def is_compressed(self) -> bool:
        return len(self.compressed.starts) > 0


@subroutine(inline=True)
def bins_for(table: RankedTable, n_samples: int) -> tuple[Array, int, int]:
    """The bins as a node of this size reads them fastest, and the steps from feature to feature and row to row.

    For a table with no compressed feature.
    """
    if n_samples * _SPARSEST < table.n_rows and len(table.row_bins) > 0:
        return table.row_bins, 1, len(table.features)
    return table.bins, table.n_rows, 1


@subroutine()
def column_bins(table: RankedTable, feature: int, one_end: int, other_end: int, scratch: Array) -> Array:
    """A feature's bins by row, good for the rows from one end to the other. It may write those of `scratch`."""
    stored, first_cell = table.compressed, table.features[feature].first_cell
    if first_cell != COMPRESSED:
        return skip(table.bins, first_cell)
    first_row, last_row, common = min(one_end, other_end), max(one_end, other_end), zero_bin(table, feature)
    for row in range(first_row, last_row + 1):
        scratch[row] = common
    first, end = stored.starts[feature], stored.starts[feature + 1]
    for place in range(last_at_most(stored.rows, first, end - 1, first_row), end):
        if stored.rows[place] > last_row:
            break
        if stored.rows[place] >= first_row:
            scratch[stored.rows[place]] = stored.bins[place]
    return scratch


@subroutine(inline=True)
def zero_bin(table: RankedTable, feature: int) -> int:
    """The bin of the rows that a compressed feature does not store."""
    column = table.features[feature]
    return last_at_most(skip(table.first_value, column.bin_start), 0, column.n_bins - 1, 0.0)


@subroutine(inline=True)
def has_one_value(table: RankedTable, feature: int, bin_: int) -> bool:
    """Whether all the rows in a bin of known values are equal."""
    first_rank = skip(table.first_rank, table.features[feature].bin_start + bin_)
    return bool(first_rank[1] - first_rank[0] == 1)


@subroutine(inline=True)
def count_groups(column: Record) -> int:
    """The groups of a feature's known values in a histogram: its bins, or all of its categories."""
    return int(column.n_values if column.n_categories > 0 else column.n_bins)


@subroutine(inline=True)
def rank_at(table: RankedTable, feature: int, row: int) -> int:
    """The rank of one value, in a feature that is neither unranked nor compressed."""
    start, first_cell = table.features[feature].rank_start, table.features[feature].first_cell
    rank: int = table.bins[first_cell + row] if start < 0 else table.ranks[start + row * table.n_ranked]
    return rank


@subroutine()
def value_at(table: RankedTable, feature: int, row: int) -> float:
    """One value of the table as it was given, or NaN."""
    column = table.features[feature]
    if column.rank_start == UNRANKED:
        return read_cell(table.cells, feature, row)
    rank = rank_at(table, feature, row)
    return table.values[column.value_start + rank] if rank < column.n_values else np.nan
