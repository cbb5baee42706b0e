"""A feature's groups from samples sorted by rank, so that every threshold is tried.

A word of `sorting.keys` is (key << 32) | the sample's offset. Missing values have the highest key, and sort last.
An unranked number gets its keys from `value_keys`.
"""

from hedgerow.arrays import Floats, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.simd import LANES, load_quad, store_quad
from hedgerow.compiled.sorting import KEY_SHIFT, PAYLOAD_MASK, sort_keyed
from hedgerow.trees.growth.binning.table import MAX_BINS, UNRANKED, rank_at
from hedgerow.trees.growth.criteria import centred_moments, combine
from hedgerow.trees.growth.gather import identity_start, offsets_in_bins, require_bins
from hedgerow.trees.growth.settings import ABSOLUTE_ERROR
from hedgerow.trees.growth.split_search.absolute_error import search_absolute
from hedgerow.trees.growth.split_search.cuts import draw_threshold, scan_cuts, try_missing_alone
from hedgerow.trees.growth.split_search.value_keys import place_threshold, sort_bins_by_value, sort_node_by_value
from hedgerow.trees.growth.state import Growth


@subroutine()
def sort_samples(growth: Growth, feature: int) -> int:
    """Sort the node's samples by a feature's ranks into `sorting.keys`. Returns how many have a value."""
    current, table, keys = growth.current[0], growth.table, growth.sorting.keys
    rows = skip(growth.samples.rows, current.start)
    rank_start, n_ranked, size = table.features[feature].rank_start, table.n_ranked, current.size
    ranks = skip(table.ranks, max(rank_start, 0))
    for offset in range(size):
        rank = rank_at(table, feature, rows[offset]) if rank_start < 0 else ranks[rows[offset] * n_ranked]
        keys[offset] = (rank << KEY_SHIFT) | offset
    return sort_keys(growth, table.features[feature].n_values)


@subroutine()
def sort_keys(growth: Growth, missing_key: int) -> int:
    """Sort `sorting.keys`, and sum the samples with the missing key into `stats.missing`. Counts the others."""
    current, keys = growth.current[0], growth.sorting.keys
    sort_keyed(keys, current.size, growth.sorting.spare, growth.sorting.buckets)
    n_known: int = current.size
    while n_known > 0 and keys[n_known - 1] >> KEY_SHIFT == missing_key:
        n_known -= 1
    current.has_missing = n_known < current.size
    if current.has_missing:
        sum_samples(growth, n_known, current.size, growth.stats.missing)
        combine(growth.stats.known, growth.stats.total, -1.0, growth.stats.missing, current.width)
    return n_known


@subroutine()
def search_ranks(growth: Growth, candidate: Record) -> None:
    """Improve the candidate by every threshold of its numeric feature, or by one drawn among them."""
    column = growth.table.features[candidate.feature]
    if column.rank_start == UNRANKED:
        n_known, values = sort_node_by_value(growth, candidate.feature), growth.sorting.distinct
    else:
        n_known, values = sort_samples(growth, candidate.feature), skip(growth.table.values, column.value_start)
    if n_known > 0:
        lowest, highest = growth.sorting.keys[0] >> KEY_SHIFT, growth.sorting.keys[n_known - 1] >> KEY_SHIFT
        draw_threshold(growth, candidate, values, lowest, highest)
        search_keys(growth, candidate, n_known)


@subroutine()
def search_keys(growth: Growth, candidate: Record, n_known: int) -> None:
    """Improve the candidate by every cut between the node's sorted keys, of which `n_known` are not missing."""
    current = growth.current[0]
    if current.criterion == ABSOLUTE_ERROR:
        search_absolute(growth, candidate, n_known)
        return
    _scan_keys(growth, candidate, n_known, growth.stats.zero)
    if current.has_missing:
        try_missing_alone(growth, candidate)


@subroutine()
def refine(growth: Growth, node: Record, candidate: Record) -> None:
    """Turn a coarse cut between two bins into the best cut among the values in these two bins.

    The cut between the bins is one of those, so the gain never falls.
    """
    current, n_keys = growth.current[0], _sort_two_bins(growth, node, candidate)
    kept = skip(growth.cuts.saved_stats, 2 * candidate.position * current.width)
    current.has_missing = kept[current.width] > 0.0
    if current.has_missing:
        combine(growth.stats.missing, skip(kept, current.width), 0.0, growth.stats.zero, current.width)
        combine(growth.stats.known, growth.stats.total, -1.0, growth.stats.missing, current.width)
    to_ranks(growth, candidate)
    gain = candidate.gain
    candidate.gain -= 4.0 * current.tolerance  # the same cut is found again, now with its neighbours in this node
    _scan_keys(growth, candidate, n_keys, kept)
    candidate.gain = max(candidate.gain, gain)


@subroutine(inline=True)
def _sort_two_bins(growth: Growth, node: Record, candidate: Record) -> int:
    """Sort into `sorting.keys` the samples in the candidate's two bins. Returns how many there are."""
    table, keys, rows = growth.table, growth.sorting.keys, skip(growth.samples.rows, node.start)
    if table.features[candidate.feature].rank_start == UNRANKED:
        return sort_bins_by_value(growth, node, candidate)
    require_bins(growth, node, candidate.feature)
    n_keys = offsets_in_bins(growth, node, candidate.low, candidate.high, 0, node.size, keys)
    ranks, n_ranked = skip(table.ranks, table.features[candidate.feature].rank_start), table.n_ranked
    for position in range(n_keys):  # apart from the listing, so that many cache misses are on their way at once
        offset = keys[position]
        keys[position] = (ranks[rows[offset] * n_ranked] << KEY_SHIFT) | offset
    sort_keyed(keys, n_keys, growth.sorting.spare, growth.sorting.buckets)
    return n_keys


@subroutine(inline=True)
def to_ranks(growth: Growth, candidate: Record) -> None:
    """Restate a cut between bins as one between the last rank of the lower and the first rank of the higher."""
    first_rank = skip(growth.table.first_rank, growth.table.features[candidate.feature].bin_start)
    candidate.low, candidate.high = first_rank[candidate.low + 1] - 1, first_rank[candidate.high]
    candidate.coarse = False


@subroutine()
def _scan_keys(growth: Growth, candidate: Record, n_keys: int, before: Floats) -> None:
    """Try the cuts between sorted keys, a few hundred at a time. `before` (width,) sums the samples below them all."""
    current = growth.current[0]
    keys = growth.sorting.keys
    left_stats = growth.cuts.left_stats
    cut_keys = growth.cuts.keys
    running = growth.stats.running
    width, centre, unit = current.width, current.centre, current.unit
    is_unranked = candidate.feature >= 0 and growth.table.features[candidate.feature].rank_start == UNRANKED
    start, gain = identity_start(growth) if is_unranked else current.start, candidate.gain
    weights, targets = skip(growth.samples.weights, start), skip(growth.samples.targets, start)
    combine(running, before, 0.0, before, width)
    sums, is_unit = load_quad(running, 0), growth.status[0].has_unit_weights
    for first in range(0, n_keys - 1, MAX_BINS):
        end, n_cuts = min(first + MAX_BINS, n_keys - 1), 0
        for position in range(first, end):
            offset, key = keys[position] & PAYLOAD_MASK, keys[position] >> KEY_SHIFT
            is_cut = keys[position + 1] >> KEY_SHIFT != key
            sums += centred_moments(1.0 if is_unit else weights[offset], targets[offset], centre, unit)
            if width > LANES:
                add_to_class(growth, running, weights[offset], targets[offset])
                if is_cut:
                    combine(skip(left_stats, n_cuts * width), running, 0.0, running, width)
            store_quad(left_stats, n_cuts * width, sums)
            cut_keys[n_cuts] = key
            n_cuts += is_cut
        cut_keys[n_cuts] = keys[end] >> KEY_SHIFT
        scan_cuts(growth, candidate, n_cuts)
    if is_unranked and candidate.gain > gain:
        place_threshold(growth, candidate)


@subroutine()
def sum_samples(growth: Growth, first: int, end: int, stats: Floats) -> None:
    """Set `stats` (width,) to the sums over the samples of `sorting.keys[first:end]`."""
    current = growth.current[0]
    combine(stats, growth.stats.zero, 0.0, growth.stats.zero, current.width)
    for position in range(first, end):
        sample = current.start + (growth.sorting.keys[position] & PAYLOAD_MASK)
        weight, target = growth.samples.weights[sample], growth.samples.targets[sample]
        store_quad(stats, 0, load_quad(stats, 0) + centred_moments(weight, target, current.centre, current.unit))
        if current.width > LANES:
            add_to_class(growth, stats, weight, target)


@subroutine(inline=True)
def add_to_class(growth: Growth, stats: Floats, weight: float, target: float) -> None:
    """Add one sample's weight to its class in `stats`."""
    stats[LANES + growth.classes.slots[int(target)]] += weight
