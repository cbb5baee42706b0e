"""Keys for a number without ranks: some of a boosted node's samples are ranked among themselves, by their values.

A word of `sorting.keys` is then (rank << 32) | the sample's row, and `sorting.distinct` holds the value of each rank.
"""

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import prefetch, skip
from hedgerow.compiled.simd import LANES, load_quad, splat, store_quad
from hedgerow.compiled.sorting import KEY_SHIFT, last_at_most, radix_argsort
from hedgerow.trees.growth.binning.cells import read_cell
from hedgerow.trees.growth.binning.table import has_one_value
from hedgerow.trees.growth.boosting.filling import feature_slots
from hedgerow.trees.growth.boosting.parallel import list_values
from hedgerow.trees.growth.criteria import combine, moments_of
from hedgerow.trees.growth.decimals import midpoint
from hedgerow.trees.growth.gather import row_values
from hedgerow.trees.growth.records import NONE
from hedgerow.trees.growth.state import Growth


@subroutine()
def sort_node_by_value(growth: Growth, feature: int) -> int:
    """Key the current node's samples that have a value, and sum the others into `stats.missing`. Counts the first."""
    current, table, (weights, targets) = growth.current[0], growth.table, row_values(growth)
    rows, n_known, missing = skip(growth.samples.rows, current.start), 0, splat(0.0)
    for offset in range(current.size):
        row, value = rows[offset], read_cell(table.cells, feature, rows[offset])
        if value != value:
            missing += moments_of(weights[row], targets[row])
        else:
            growth.sorting.rows[n_known], growth.sorting.values[n_known] = row, value
            n_known += 1
    current.has_missing = n_known < current.size
    store_quad(growth.stats.missing, 0, missing)
    combine(growth.stats.known, growth.stats.total, -1.0, growth.stats.missing, current.width)
    _sort_listed(growth, n_known)
    return n_known


@subroutine(inline=True)
def sort_bins_by_value(growth: Growth, node: Record, candidate: Record) -> int:
    """Key the node's samples in the two bins of a coarse candidate. Returns how many there are.

    A bin of one value has no cut inside, however many samples it holds, and is left out. A lower one then joins the
    candidate's saved stats.
    """
    feature, low, high = candidate.feature, candidate.low, candidate.high
    if has_one_value(growth.table, feature, high):
        high = low
    if has_one_value(growth.table, feature, low) and node.histogram != NONE:
        saved, before = growth.cuts.saved_stats, 2 * candidate.position * LANES
        store_quad(
            saved, before, load_quad(saved, before) + load_quad(feature_slots(growth, node, feature), low * LANES)
        )
        low += 1
    count = list_values(growth, node, feature, low, high) if low <= high else 0
    _sort_listed(growth, count)
    return count


@subroutine()
def _sort_listed(growth: Growth, count: int) -> None:
    """Fill `sorting.keys` from the first `count` of `sorting.rows` and `sorting.values`."""
    sorting, (weights, targets) = growth.sorting, row_values(growth)
    keys, rows, values, order, distinct = sorting.keys, sorting.rows, sorting.values, sorting.order, sorting.distinct
    for position in range(count):  # for the scan that follows
        prefetch(targets, rows[position])
        if not growth.status[0].has_unit_weights:
            prefetch(weights, rows[position])
    radix_argsort(values, count, order, keys, sorting.spare, sorting.buckets)
    rank, previous = -1, np.nan
    for position in range(count):
        value = values[order[position]]
        rank, previous = rank + (value != previous), value
        keys[position], distinct[rank] = (rank << KEY_SHIFT) | rows[order[position]], value


@subroutine(inline=True)
def place_threshold(growth: Growth, candidate: Record) -> None:
    """Give a cut between two of these ranks its threshold, and restate it by the table's two values around that."""
    column = growth.table.features[candidate.feature]
    low, high = growth.sorting.distinct[candidate.low], growth.sorting.distinct[candidate.high]
    if not low <= candidate.drawn < high:
        candidate.drawn = midpoint(low, high, False)
    candidate.low = last_at_most(skip(growth.table.values, column.value_start), 0, column.n_values - 2, candidate.drawn)
    candidate.high = candidate.low + 1
