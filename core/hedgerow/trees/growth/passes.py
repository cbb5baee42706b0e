"""Passes over a stretch of a node's entries that copy in what belongs to their rows. Threads can share them."""

from hedgerow.arrays import Array, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.stretches import GROUP
from hedgerow.trees.growth.ranking import bins_for
from hedgerow.trees.growth.state import Growth


@subroutine(inline=True)
def copy_bins(growth: Growth, node: Record, feature: int, first: int, end: int, copies: Array) -> None:
    """Put a feature's bins for the node's entries [first, end) at the same places of `copies`."""
    all_bins, feature_step, row_step = bins_for(growth.table, node.size)
    bins, rows = skip(all_bins, feature * feature_step), skip(growth.rows, node.start)
    if row_step == 1:  # known to the compiler in this loop, which then multiplies nothing
        _gather(bins, rows, 1, first, end, copies)
    else:
        _gather(bins, rows, row_step, first, end, copies)


@subroutine(inline=True)
def _gather(bins: Array, rows: Array, row_step: int, first: int, end: int, copies: Array) -> None:
    while first + GROUP <= end:
        for place in range(GROUP):
            copies[first + place] = bins[rows[first + place] * row_step]
        first += GROUP
    while first < end:
        copies[first] = bins[rows[first] * row_step]
        first += 1


@subroutine(inline=True)
def copy_values(growth: Growth, first: int, end: int) -> None:
    """Give the entries [first, end) of a surveyed tree the weights and targets of their rows."""
    rows, weights, targets = growth.rows, growth.weights, growth.targets
    row_weights, row_targets = skip(weights, home(growth)), skip(targets, home(growth))
    while first < end:
        row = rows[first]
        weights[first], targets[first] = row_weights[row], row_targets[row]
        first += 1


@subroutine(inline=True)
def home(growth: Growth) -> int:
    """Where a surveyed tree keeps an entry for every row, in order, which is never moved."""
    return 2 * growth.table.n_rows
