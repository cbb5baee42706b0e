"""What one thread does to its *stretch* of a boosted node's samples: the offsets [first, end), from a multiple of 64.

A split moves only rows. It takes two passes, since a stretch's place among the children depends on those before it.
"""

from hedgerow.arrays import Record
from hedgerow.compiled.bits import low_bits, popcount, select, trailing_zeros
from hedgerow.compiled.byte_masks import MASK_WIDTH, PARTITION_WIDTH, bytes_between, partition_eight
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import prefetch_to_write, skip
from hedgerow.trees.growth.binning.cells import prefetch_cell, read_cell
from hedgerow.trees.growth.binning.table import column_bins, rank_at
from hedgerow.trees.growth.gather import identity_start, right_of_bin
from hedgerow.trees.growth.records import CACHED_ROWS, NONE
from hedgerow.trees.growth.state import Growth

_CELLS_AHEAD = 16 * MASK_WIDTH  # samples
_PLACES_AHEAD = 2 * MASK_WIDTH
_LINE_ROWS = 16  # in a cache line


@subroutine(inline=True)
def read_bins(growth: Growth, node: Record, first: int, end: int) -> None:
    """Put in `samples.bins` the bins of the node's `gathered_feature`. A node's rows ascend or descend."""
    rows, out = skip(growth.samples.rows, node.start), skip(growth.samples.bins, node.start)
    if first == end:
        return
    bins = column_bins(growth.table, node.gathered_feature, rows[first], rows[end - 1], growth.boosting.column)
    if node.start == identity_start(growth):
        for offset in range(first, end):
            out[offset] = bins[offset]
    else:
        for offset in range(first, end):
            out[offset] = bins[rows[offset]]


@subroutine(inline=True)
def route_categories(growth: Growth, node: Record, feature: int, first: int, end: int) -> None:
    """Put in `samples.bins` whether each sample goes right, by `categories.branch_of_rank`."""
    table, branch_of_rank = growth.table, growth.categories.branch_of_rank
    rows, sides = skip(growth.samples.rows, node.start), skip(growth.samples.bins, node.start)
    bins, is_binned = skip(table.bins, table.features[feature].first_cell), table.features[feature].rank_start < 0
    while first < end:
        sides[first] = branch_of_rank[bins[rows[first]] if is_binned else rank_at(table, feature, rows[first])]
        first += 1


@subroutine(inline=True)
def read_values(growth: Growth, node: Record, low: int, high: int, first: int, end: int, place: int) -> int:
    """List the samples whose gathered bin is in [low, high], from `place` in `sorting.rows` and `sorting.values`.

    Returns how many there are.
    """
    rows, values = skip(growth.sorting.rows, place), skip(growth.sorting.values, place)
    node_rows, cells = skip(growth.samples.rows, node.start), growth.table.cells
    feature, count = node.gathered_feature, 0
    for start in range(first, end, MASK_WIDTH):
        inside = bytes_between(growth.samples.bins, node.start + start, low, high) & low_bits(end - start)
        while inside:
            row = rows[count] = node_rows[start + trailing_zeros(inside)]
            prefetch_cell(cells, feature, row)
            inside, count = inside & (inside - 1), count + 1
    for position in range(count):
        values[position] = read_cell(cells, feature, rows[position])
    return count


@subroutine(inline=True)
def mask_right(growth: Growth, node: Record, first: int, end: int) -> int:
    """Set a bit of `boosting.right_masks` for each sample that the node's test sends right, and count them.

    Bins decide, except in a bin that the threshold cuts.
    """
    bins, rows = skip(growth.samples.bins, node.start), skip(growth.samples.rows, node.start)
    cells, cut_bin, threshold = growth.table.cells, node.last_left_bin, growth.tree.tests[node.first_test].threshold
    is_cut, n_right = cut_bin != NONE and node.last_left_rank != NONE, 0
    for offset in range(first, end, MASK_WIDTH):
        if is_cut and growth.table.n_rows > CACHED_ROWS and offset + _CELLS_AHEAD + MASK_WIDTH <= end:
            later = bytes_between(bins, offset + _CELLS_AHEAD, cut_bin, cut_bin)
            while later:
                prefetch_cell(cells, node.feature, rows[offset + _CELLS_AHEAD + trailing_zeros(later)])
                later &= later - 1
        is_own = low_bits(end - offset)
        mask = bytes_between(bins, offset, 1, 1) if cut_bin == NONE else right_of_bin(growth, node, node.start + offset)
        undecided = bytes_between(bins, offset, cut_bin, cut_bin) & is_own if is_cut else 0
        while undecided:
            step = trailing_zeros(undecided)
            undecided &= undecided - 1
            mask |= int(read_cell(cells, node.feature, rows[offset + step]) > threshold) << step
        growth.boosting.right_masks[offset // MASK_WIDTH] = mask
        n_right += popcount(mask & is_own)
    return n_right


@subroutine(inline=True)
def move_rows(growth: Growth, node: Record, first: int, end: int, right_before: int, n_right: int) -> None:
    """Move the rows to the node's spare range as `partition.binary` would. `right_before` of the earlier go right.

    Eight at once may overwrite eight places at each end. Those must be this stretch's own, or lie in the gap between
    the two ends, which only the last stretch has to itself.
    """
    rows, sample, last = growth.samples.rows, node.start + first, node.start + end
    left, right = node.spare + first - right_before, node.spare + node.size - 1 - right_before
    most_left, least_right = left + end - first - n_right - PARTITION_WIDTH, right - n_right + PARTITION_WIDTH
    has_gap = end == node.size
    for offset in range(first, end, MASK_WIDTH):
        for ahead in range(_PLACES_AHEAD, _PLACES_AHEAD + MASK_WIDTH, _LINE_ROWS):  # another core may hold them
            prefetch_to_write(rows, left + ahead)
            prefetch_to_write(rows, right - ahead)
        go_right, stop = growth.boosting.right_masks[offset // MASK_WIDTH], min(sample + MASK_WIDTH, last)
        while sample < stop and (
            sample + 2 * PARTITION_WIDTH <= last if has_gap else left <= most_left and right >= least_right
        ):
            partition_eight(rows, sample, go_right, left, right)
            n_moved = popcount(go_right & low_bits(PARTITION_WIDTH))
            sample, go_right = sample + PARTITION_WIDTH, go_right >> PARTITION_WIDTH
            left, right = left + PARTITION_WIDTH - n_moved, right - n_moved
        while sample < stop:
            n_moved = go_right & 1
            rows[select(n_moved == 1, right, left)] = rows[sample]
            sample, left, right, go_right = sample + 1, left + 1 - n_moved, right - n_moved, go_right >> 1
