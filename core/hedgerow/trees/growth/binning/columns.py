"""Ranking and binning one block of columns: by hashing where values are few, and otherwise by sorting."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.allocation import Allocate
from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import bit_length, select
from hedgerow.compiled.hashing import number_values
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import keep_alive, local_words, refer, skip
from hedgerow.compiled.sorting import RADIX_BUCKETS, last_at_most, radix_argsort
from hedgerow.trees.growth.binning.blocks import Block
from hedgerow.trees.growth.binning.table import MAX_BINS

_HASH_BITS = 13
_SEARCHES = 8
_BINS_PER_ROOT = 2.0
_LEAST_BIN_LIMIT = 32


class RankedBlock(NamedTuple):
    """Some columns, each with n_rows + 1 items in `values` and `counts`."""

    features: Array
    columns: Floats  # the `cells` of a `Block`, which count as its rows here
    ranks: Array
    values: Floats
    counts: Array  # the rows of each rank, and later its bin
    bins: Array  # like `columns`
    first_rank: Array  # one more than its bins for each column
    max_bins: int
    bins_per_root: float  # see `_bins_worth_scanning`
    n_zeros: int  # rows of each column that the block has left out. They equal its last.
    ranks_numbers: bool


def rank_columns(block: Block, features: Array, max_bins: int, ranks_numbers: bool, empty: Allocate) -> RankedBlock:
    """Fill in the columns' `features`. The result's `values` and `first_rank` are packed as a table has them.

    Its `ranks`, `values` and `first_rank` are its own, and its other arrays come from `empty`.
    """
    columns, n_cells = block.cells, block.cells.shape[1]
    per_rank = (len(columns), n_cells + 1)
    ranked = RankedBlock(
        features=features,
        columns=columns,
        ranks=np.empty(columns.shape, np.int32),
        values=empty(per_rank, np.float64),
        counts=empty(per_rank, np.int32),
        bins=empty(columns.shape, np.uint8),
        first_rank=np.empty(len(columns) * (min(n_cells, MAX_BINS) + 1), np.int32),
        max_bins=max_bins,
        bins_per_root=_BINS_PER_ROOT,
        n_zeros=block.n_rows - n_cells,
        ranks_numbers=ranks_numbers,
    )
    unhashed, orders = np.flatnonzero(~_rank_by_hashing(ranked)), np.empty((0, 0), np.int64)
    if ranks_numbers:
        orders, ranked.values[unhashed, :n_cells] = _sort_columns(
            columns if len(unhashed) == len(columns) else columns[unhashed]
        )
    else:
        for position in unhashed.tolist():
            ranked.values[position, :n_cells] = columns[position]
            ranked.values[position, :n_cells].sort()
    n_values, n_bins = _finish_ranks(ranked, unhashed, orders)
    return ranked._replace(values=ranked.values.ravel()[:n_values].copy(), first_rank=ranked.first_rank[:n_bins].copy())


def _sort_columns(columns: Floats) -> tuple[Array, Floats]:
    """Each column's `argsort` and sorted values. Sorting numbers is several times faster than sorting positions.

    So each number's lowest bits make way for its row. The few that differed only there are then put right.
    """
    row_mask = (1 << columns.shape[1].bit_length()) - 1
    orders = np.minimum(columns, np.finfo(np.float64).max).view(np.int64)
    orders &= ~row_mask
    orders |= np.arange(columns.shape[1])
    orders.view(np.float64).sort()
    orders &= row_mask
    ascending = np.empty_like(columns)
    for column, order, values in zip(columns, orders, ascending, strict=True):
        column.take(order, out=values, mode="clip")
    for position in np.flatnonzero((ascending[:, 1:] < ascending[:, :-1]).any(axis=1)):
        correction = ascending[position].argsort(kind="stable")
        orders[position], ascending[position] = orders[position, correction], ascending[position, correction]
    return orders, ascending


@kernel()
def _rank_by_hashing(block: RankedBlock) -> Array:
    """Rank the columns of few distinct values, for which sorting is at its slowest.

    Fills their `ranks`, `values`, `counts` and `n_values`, and returns a flag per column that says which they are.
    """
    ranked, (n_columns, n_rows) = refer(block), block.columns.shape
    is_ranked = np.zeros(n_columns, np.bool_)
    n_bits = min(bit_length(n_rows) + 1, _HASH_BITS)
    memory, words = np.empty((3 << n_bits) + RADIX_BUCKETS, np.int32), np.empty((2, 1 << n_bits), np.int64)
    slots, order, rank_of = refer(memory), skip(refer(memory), 1 << n_bits), skip(refer(memory), 2 << n_bits)
    for position in range(n_columns):
        column, ranks = skip(ranked.columns, position * n_rows), skip(ranked.ranks, position * n_rows)
        values, counts = skip(ranked.values, position * (n_rows + 1)), skip(ranked.counts, position * (n_rows + 1))
        n_distinct = number_values(column, n_rows, slots, n_bits, values, ranks)
        if n_distinct == 0:
            continue
        radix_argsort(values, n_distinct, order, refer(words[0]), refer(words[1]), skip(refer(memory), 3 << n_bits))
        for rank in range(n_distinct):
            rank_of[order[rank]], counts[rank] = rank, 0
        for row in range(n_rows):
            rank = ranks[row] = rank_of[ranks[row]]
            values[rank] = column[row]
            counts[rank] += 1
        ranked.features[position].n_values, is_ranked[position] = n_distinct, True
    keep_alive((memory, words))
    return is_ranked


@subroutine(inline=True)
def _count_in_order(order: Array, n_rows: int, ranks: Array, values: Floats, counts: Array, has_order: bool) -> int:
    """Leave the distinct ones of a column's sorted `values`, and return how many there are. An `order` gives ranks."""
    rank, run_start, previous = 0, 0, values[0]
    for position in range(n_rows):
        value = values[position]
        is_new, previous = value != previous, value
        rank += is_new
        run_start += is_new * (position - run_start)
        values[rank], counts[rank] = value, position + 1 - run_start
        if has_order:
            ranks[order[position]] = rank
    return rank + 1


@kernel()
def _finish_ranks(block: RankedBlock, unhashed: Array, orders: Array) -> tuple[int, int]:
    """Bin every column. The `unhashed` ones have sorted `values`, and if numbers are ranked, `orders` (n, n_rows).

    The columns' distinct values are packed to the start of `block.values`, and the first ranks of their bins to the
    start of `block.first_rank`. Returns how many there are of each.
    """
    ranked, (n_columns, n_rows) = refer(block), block.columns.shape
    n_sorted = n_values = n_bins = 0
    bin_starts = np.empty(MAX_BINS + 1)
    for position in range(n_columns):
        feature, bins = ranked.features[position], skip(ranked.bins, position * n_rows)
        column, ranks = skip(ranked.columns, position * n_rows), skip(ranked.ranks, position * n_rows)
        values, by_rank = skip(ranked.values, position * (n_rows + 1)), skip(ranked.counts, position * (n_rows + 1))
        first_rank, has_ranks = skip(ranked.first_rank, n_bins), True
        is_unranked = not ranked.ranks_numbers and feature.n_categories == 0
        if n_sorted < len(unhashed) and unhashed[n_sorted] == position:
            order = skip(refer(orders), n_sorted * n_rows * ranked.ranks_numbers)
            feature.n_values = _count_in_order(order, n_rows, ranks, values, by_rank, ranked.ranks_numbers)
            n_sorted, has_ranks = n_sorted + 1, not is_unranked
            if has_ranks and not ranked.ranks_numbers:
                _locate(column, n_rows, values, feature.n_values, ranks)
        by_rank[last_at_most(values, 0, feature.n_values - 1, column[n_rows - 1])] += ranked.n_zeros
        feature.has_missing = values[feature.n_values - 1] == np.inf
        feature.n_values -= feature.has_missing
        bin_limit = min(ranked.max_bins, MAX_BINS - feature.has_missing)
        if is_unranked:
            bin_limit = _bins_worth_scanning(by_rank, feature.n_values, bin_limit, ranked.bins_per_root)
        feature.n_bins = _group_ranks(by_rank, feature.n_values, bin_limit, first_rank)
        if has_ranks:
            for row in range(n_rows):
                bins[row] = by_rank[ranks[row]]
        else:
            for bin_ in range(feature.n_bins + feature.has_missing):
                bin_starts[bin_] = values[first_rank[bin_]]
            _locate(column, n_rows, refer(bin_starts), feature.n_bins + feature.has_missing, bins)
        if is_unranked:
            feature.n_values = _keep_bin_ends(values, first_rank, feature.n_bins)
        for rank in range(feature.n_values):
            ranked.values[n_values + rank] = values[rank]
        n_values += feature.n_values
        n_bins += feature.n_bins + 1
    keep_alive(bin_starts)
    return n_values, n_bins


@subroutine(inline=True)
def _locate(column: Floats, n_rows: int, starts: Floats, n_starts: int, out: Array) -> None:
    """For each value, the last of the ascending `starts` that is not above it. Several searches run side by side."""
    found = local_words(_SEARCHES)
    for first in range(0, n_rows - _SEARCHES + 1, _SEARCHES):
        for lane in range(_SEARCHES):
            found[lane] = 0
        n_left = n_starts
        while n_left > 1:
            half = n_left >> 1
            for lane in range(_SEARCHES):
                further = found[lane] + half
                found[lane] = select(starts[further] <= column[first + lane], further, found[lane])
            n_left -= half
        for lane in range(_SEARCHES):
            out[first + lane] = found[lane]
    for row in range(n_rows - n_rows % _SEARCHES, n_rows):
        out[row] = last_at_most(starts, 0, n_starts - 1, column[row])


@subroutine(inline=True)
def _keep_bin_ends(values: Floats, first_rank: Array, n_bins: int) -> int:
    """Leave of the distinct values each bin's lowest and highest, as the new ranks. Returns how many there are."""
    n_kept = 0
    for bin_ in range(n_bins):
        first, last = first_rank[bin_], first_rank[bin_ + 1] - 1
        first_rank[bin_], values[n_kept] = n_kept, values[first]
        n_kept += last > first
        values[n_kept] = values[last]
        n_kept += 1
    first_rank[n_bins] = n_kept
    return n_kept


@subroutine(inline=True)
def _bins_worth_scanning(counts: Array, n_values: int, bin_limit: int, bins_per_root: float) -> int:
    """A boosted node scans all bins and then sorts the rows of two, so the best number grows as the root of the rows.

    Those of the commonest value do not count, as they fill one bin however many they are. Values that fit the limit
    keep a bin each, which makes the search exact, unless most rows have that one value and leave the others near empty.
    """
    n_rows = most = 0
    for rank in range(n_values):
        n_rows, most = n_rows + counts[rank], max(most, counts[rank])
    if n_values <= bin_limit and 2 * most <= n_rows:
        return bin_limit
    return min(max(int(bins_per_root * math.sqrt(n_rows - most)), _LEAST_BIN_LIMIT), bin_limit)


@subroutine()
def _group_ranks(by_rank: Array, n_values: int, bin_limit: int, first_rank: Array) -> int:
    """Replace each rank's row count in `by_rank` by its bin, and fill `first_rank`. Returns the number of bins.

    A value as common as a whole bin gets a bin of its own, and the rare values share the other bins evenly. Both arrays
    get one more item, for missing values.
    """
    n_rows = 0
    for rank in range(n_values):
        n_rows += by_rank[rank]
    rare_rows, rare_bins = n_rows, bin_limit
    for rank in range(n_values):
        if by_rank[rank] * bin_limit >= n_rows:
            rare_rows -= by_rank[rank]
            rare_bins -= 1
    n_bins = filled = 0
    is_full = True
    for rank in range(n_values):
        count = by_rank[rank]
        is_common = count * bin_limit >= n_rows
        if (is_full or is_common or n_values - rank <= bin_limit - n_bins) and n_bins < bin_limit:
            first_rank[n_bins] = rank
            n_bins += 1
            rare_rows -= filled
            rare_bins -= filled > 0
            filled = 0
        filled += 0 if is_common else count
        is_full = is_common or filled * rare_bins >= rare_rows
        by_rank[rank] = n_bins - 1
    first_rank[n_bins] = n_values
    by_rank[n_values] = n_bins
    return n_bins
