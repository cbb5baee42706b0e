"""Moving a node's samples two ways: to its spare range from the front, or from the back.

samples   a b c d e      go right  0 1 1 0 1      spare   a d | e c b
"""

from hedgerow.arrays import Record
from hedgerow.compiled.bits import low_bits, popcount, select, trailing_zeros
from hedgerow.compiled.byte_masks import MASK_WIDTH, PARTITION_WIDTH, bytes_between, partition_eight
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import prefetch, skip
from hedgerow.trees.growth.gather import require_bins, right_of_bin
from hedgerow.trees.growth.records import CACHED_ROWS, NONE
from hedgerow.trees.growth.state import Growth

_RANKS_AHEAD = 16 * MASK_WIDTH  # samples


@subroutine()
def partition_two_ways(growth: Growth, node: Record) -> int:
    """Move the node's samples to its spare range, and return how many go left.

    The left ones keep their order and the right ones are reversed, so each class's samples stay together.
    """
    if node.last_left_bin != NONE:
        require_bins(growth, node, node.feature)
    elif not growth.current[0].right_mask:
        bins, branches = skip(growth.samples.bins, node.start), skip(growth.samples.branches, node.start)
        for offset in range(node.size):
            bins[offset] = branches[offset] != 0
    rows = growth.samples.rows
    weights = growth.samples.weights
    targets = growth.samples.targets
    with_weights = not growth.status[0].has_unit_weights
    sample, end, left, right = node.start, node.start + node.size, node.spare, node.spare + node.size - 1
    is_large = growth.table.n_rows > CACHED_ROWS and node.last_left_bin != NONE and node.last_left_rank != NONE
    while sample < end:
        n_odd = (end - sample) & (PARTITION_WIDTH - 1)  # these go first, so that whole eights remain
        stop = min(sample + MASK_WIDTH - (-n_odd & (PARTITION_WIDTH - 1)), end)
        if is_large and stop + _RANKS_AHEAD <= end:
            _prefetch_ranks(growth, node, sample + _RANKS_AHEAD)
        go_right, odd_end = _which_go_right(growth, node, sample, stop - sample), sample + n_odd
        while sample < odd_end:
            n_right = go_right & 1
            to = select(n_right == 1, right, left)
            rows[to], weights[to], targets[to] = rows[sample], weights[sample], targets[sample]
            sample, left, right, go_right = sample + 1, left + 1 - n_right, right - n_right, go_right >> 1
        while sample < stop:  # eight at once overwrite what is still free at both ends, which for the last is the same
            partition_eight(rows, sample, go_right, left, right)
            if with_weights:
                partition_eight(weights, sample, go_right, left, right)
            partition_eight(targets, sample, go_right, left, right)
            n_right = popcount(go_right & low_bits(PARTITION_WIDTH))
            sample, go_right = sample + PARTITION_WIDTH, go_right >> PARTITION_WIDTH
            left, right = left + PARTITION_WIDTH - n_right, right - n_right
    return int(left - node.spare)


@subroutine(inline=True)
def _prefetch_ranks(growth: Growth, node: Record, first: int) -> None:
    """Ask for the ranks that `_which_go_right` will need for the 64 samples from `first`."""
    table, undecided = growth.table, bytes_between(growth.samples.bins, first, node.last_left_bin, node.last_left_bin)
    while undecided:
        row = growth.samples.rows[first + trailing_zeros(undecided)]
        prefetch(table.ranks, table.features[node.feature].rank_start + row * table.n_ranked)
        undecided &= undecided - 1


@subroutine(inline=True)
def _which_go_right(growth: Growth, node: Record, first: int, count: int) -> int:
    """A mask for up to 64 samples. Under a threshold, bins decide; only the bin that it cuts needs ranks."""
    bins, table, cut_bin = growth.samples.bins, growth.table, node.last_left_bin
    if cut_bin == NONE:
        return int(growth.current[0].right_mask or bytes_between(bins, first, 1, 1))
    column, go_right = table.features[node.feature], right_of_bin(growth, node, first)
    undecided = 0 if node.last_left_rank == NONE else bytes_between(bins, first, cut_bin, cut_bin) & low_bits(count)
    while undecided:
        offset = trailing_zeros(undecided)
        undecided &= undecided - 1
        rank = table.ranks[column.rank_start + growth.samples.rows[first + offset] * table.n_ranked]
        go_right |= int(rank > node.last_left_rank) << offset
    return go_right
