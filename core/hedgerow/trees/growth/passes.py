"""The two passes over a node's entries that follow its search. Each can be done in halves, by two threads.

Entries past a node's own are always those of some row, so a pass may look ahead without a check.
"""

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.lanes import pick, trailing_zeros
from hedgerow.compiled.ordering import KEY_SHIFT
from hedgerow.compiled.pointers import skip
from hedgerow.trees.growth.ranking import bins_for
from hedgerow.trees.growth.state import NONE, Growth

_WORD_BITS = 62


@subroutine()
def gather_keys(growth: Growth, candidate: Record, first: int, end: int) -> int:
    """Key the examined node's entries [first, end) that lie in the candidate's two bins, from `keys[first]` on.

    Returns how many there are.
    """
    table, keys, rows = growth.table, skip(growth.keys, first), skip(growth.rows, growth.here[0].start)
    all_bins, feature_step, row_step = bins_for(table, end - first)
    bins = skip(all_bins, candidate.feature * feature_step)
    ranks = skip(table.ranks, table.features[candidate.feature].rank_start)
    low_bin, span, n_keys = candidate.low, np.uint64(candidate.high - candidate.low + 1), 0
    for start in range(first, end, _WORD_BITS):
        place, inside = min(start + _WORD_BITS, end), 0
        while place > start:
            place -= 1
            inside += inside + int(np.int64(np.uint64(bins[rows[place] * row_step] - low_bin) < span))
        while inside:
            place = start + trailing_zeros(inside)
            inside &= inside - 1
            keys[n_keys] = (ranks[rows[place] * table.n_ranked] << KEY_SHIFT) | place
            n_keys += 1
    return n_keys


@subroutine()
def move_entries(growth: Growth, node: Record, first: int, end: int, left: int, right: int, step: int) -> int:
    """Move a node's entries [first, end) two ways. Returns the place after the last that went left.

    Those that go left are put at `left` and on by `step`; the others at `right` and on by minus `step`:

    entries   a b c d e      branches  0 1 1 0 1      spare   a d | e c b
    """
    if node.last_left_bin == NONE:
        return _move(growth, node, node.start + first, node.start + end, left, right, step, False)
    return _move(growth, node, node.start + first, node.start + end, left, right, step, True)


@subroutine(inline=True)
def _move(growth: Growth, node: Record, entry: int, end: int, left: int, right: int, step: int, by_bin: bool) -> int:
    """Under a threshold, bins decide, being small and in the cache. Only the bin that it cuts needs ranks."""
    rows, weights, targets, branches = growth.rows, growth.weights, growth.targets, growth.branches
    table, feature = growth.table, node.feature if by_bin else 0
    column, first_right, last_left_rank = table.features[feature], node.last_left_bin + 1, node.last_left_rank
    all_bins, feature_step, row_step = bins_for(table, node.size)
    bins, ranks = skip(all_bins, feature * feature_step), skip(table.ranks, max(column.rank_start, 0))
    n_right_bins = np.uint64(column.n_bins + (node.missing_branch == 1) - first_right)
    cut_offset = -first_right - 1 if last_left_rank == NONE else -1  # of the bin that is cut; no bin has the former
    coming = bins[rows[entry] * row_step] - first_right  # early, as in `histograms._fill`
    while entry < end:
        offset, coming = coming, bins[rows[entry + 1] * row_step] - first_right
        goes_right = np.uint64(offset) < n_right_bins if by_bin else branches[entry] != 0
        if by_bin and offset == cut_offset:
            goes_right = ranks[rows[entry] * table.n_ranked] > last_left_rank
        place = pick(goes_right, right, left)
        rows[place], weights[place], targets[place] = rows[entry], weights[entry], targets[entry]
        advance = pick(goes_right, 0, step)
        left, right, entry = left + advance, right + advance - step, entry + 1
    return left
