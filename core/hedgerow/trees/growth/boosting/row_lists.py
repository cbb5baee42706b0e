"""For features that have most rows in one bin: which bin that is, and each row's list of the others that it has."""

import numpy as np

from hedgerow.arrays import Array
from hedgerow.compiled.bits import trailing_zeros
from hedgerow.compiled.byte_masks import MASK_WIDTH, bytes_between
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import keep_alive, refer, skip
from hedgerow.compiled.simd import LANES
from hedgerow.trees.growth.binning.table import COMPRESSED, MAX_BINS, RankedTable, zero_bin


@kernel()
def find_common_bins(table: RankedTable) -> tuple[Array, Array]:
    """For each feature, the commonest bin among some evenly spaced rows, and the number of all rows in other bins.

    That of a compressed feature is the bin of zero, and all its stored rows count as others.
    """
    n_features, n_rows = len(table.features), table.n_rows
    common_bins, n_uncommon = np.zeros(n_features, np.int32), np.zeros(n_features, np.int64)
    counts = np.empty(MAX_BINS, np.int64)
    for feature in range(n_features):
        if table.features[feature].first_cell == COMPRESSED:
            common_bins[feature] = zero_bin(table, feature)
            n_uncommon[feature] = table.compressed.starts[feature + 1] - table.compressed.starts[feature]
            continue
        column, common, n_others = skip(table.bins, table.features[feature].first_cell), 0, 0
        counts[:] = 0
        for row in range(0, n_rows, (n_rows >> 9) | 1):
            counts[column[row]] += 1
        for bin_ in range(MAX_BINS):
            common = bin_ if counts[bin_] > counts[common] else common
        for row in range(n_rows):
            n_others += column[row] != common
        common_bins[feature], n_uncommon[feature] = common, n_others
    return common_bins, n_uncommon


@kernel()
def list_uncommon_bins(
    table: RankedTable, members: Array, common_bins: Array, feature_starts: Array, padding_start: int
) -> tuple[Array, Array]:
    """Where each row's list starts, (n_rows + 1,), and the lists: places in a histogram, padded to whole fours."""
    n_rows = table.n_rows
    starts, sizes = np.zeros(n_rows + 1, np.int64), np.zeros(n_rows, np.int32)
    found_rows, found_bins = np.empty(n_rows, np.int32), np.empty(n_rows, np.uint8)
    rows, bins = refer(found_rows), refer(found_bins)
    for feature in members:
        for position in range(_find_uncommon(table, feature, common_bins[feature], rows, bins)):
            sizes[rows[position]] += 1
    for row in range(n_rows):
        starts[row + 1] = starts[row] + ((sizes[row] + LANES - 1) & -LANES)
        sizes[row] = 0
    lists = np.empty(starts[n_rows], np.uint32)
    for position in range(len(lists)):
        lists[position] = padding_start + (position & (LANES - 1)) * LANES
    for feature in members:
        for position in range(_find_uncommon(table, feature, common_bins[feature], rows, bins)):
            row = rows[position]
            lists[starts[row] + sizes[row]] = feature_starts[feature] + bins[position] * LANES
            sizes[row] += 1
    keep_alive((found_rows, found_bins))
    return starts, lists


@subroutine()
def _find_uncommon(table: RankedTable, feature: int, common: int, rows: Array, bins: Array) -> int:
    """List the rows whose bin is not `common`, with their bins, and count them."""
    stored, first_cell, count = table.compressed, table.features[feature].first_cell, 0
    if first_cell == COMPRESSED:
        for place in range(stored.starts[feature], stored.starts[feature + 1]):
            rows[count], bins[count] = stored.rows[place], stored.bins[place]
            count += stored.bins[place] != common
        return count
    column = skip(table.bins, first_cell)
    for start in range(0, table.n_rows, MASK_WIDTH):
        is_uncommon = _which_differ(column, start, table.n_rows, common)
        while is_uncommon:
            row = start + trailing_zeros(is_uncommon)
            is_uncommon &= is_uncommon - 1
            rows[count], bins[count] = row, column[row]
            count += 1
    return count


@subroutine(inline=True)
def _which_differ(column: Array, start: int, n_rows: int, common: int) -> int:
    """A mask of the up to 64 rows from `start` whose bin is not `common`."""
    if start + MASK_WIDTH <= n_rows:
        return ~bytes_between(column, start, common, common)
    mask = 0
    for offset in range(n_rows - start):
        mask |= int(column[start + offset] != common) << offset
    return mask
