"""Summing a boosted node's samples into its histogram. `layout` explains the kinds of feature.

Every pass reads the weights and targets by row, and also returns their sums: the same in every pass, on any thread.
"""

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import local_words, prefetch, skip
from hedgerow.compiled.simd import LANES, Quad, load_quad, splat, store_quad
from hedgerow.trees.growth.boosting.bundles import BLOCK_BUNDLES, count_digits, pack_block, take_margin
from hedgerow.trees.growth.boosting.layout import count_slots
from hedgerow.trees.growth.criteria import moments_of
from hedgerow.trees.growth.gather import row_values
from hedgerow.trees.growth.records import AHEAD, CACHED_ROWS, INDICATOR, MOMENT_HISTOGRAM, NONE
from hedgerow.trees.growth.state import Growth

_CACHED_ENTRIES = 1 << 18  # of row lists


@subroutine(inline=True)
def histogram_of(growth: Growth, node: Record) -> Floats:
    """The histogram that a node owns, with all its features."""
    return skip(growth.boosting.histograms, node.histogram * growth.boosting.histogram_size)


@subroutine(inline=True)
def feature_slots(growth: Growth, node: Record, feature: int) -> Floats:
    """A node's histogram from the first slot of one feature."""
    return skip(histogram_of(growth, node), growth.boosting.feature_starts[feature])


@subroutine(inline=True)
def feature_histogram(growth: Growth, node: Record, feature: int) -> Floats:
    """All the slots of one feature in the current node. Those of an indicator are put together now."""
    boosting, slots = growth.boosting, feature_slots(growth, node, feature)
    if boosting.layout.parts[feature] != INDICATOR:
        return slots
    common = boosting.layout.common_bins[feature] * LANES
    other_sums = load_quad(slots, LANES - common)
    store_quad(boosting.indicator_bins, LANES - common, other_sums)
    store_quad(boosting.indicator_bins, common, load_quad(growth.stats.total, 0) - other_sums)
    return boosting.indicator_bins


@subroutine(inline=True)
def _histogram_end(growth: Growth, feature: int) -> int:
    """Where a feature's slots end in a histogram."""
    return int(growth.boosting.feature_starts[feature] + count_slots(growth.table.features[feature]) * LANES)


@subroutine(inline=True)
def block_slots(growth: Growth, features: Array, starts: Array, count: int) -> tuple[int, int]:
    """Where the slots of a packed block start and end in a histogram. See `fill_block`."""
    last = features[starts[(count - 1) * growth.boosting.n_parts + 1] - 1]
    return growth.boosting.feature_starts[features[starts[0]]], _histogram_end(growth, last)


@subroutine(inline=True)
def is_packed(growth: Growth, node: Record) -> bool:
    """Whether the node is summed from the tree's blocks. If not, each of its features is a bundle by itself."""
    return bool(node.is_complete and len(growth.boosting.block_bins) > 0)


@subroutine()
def fill_block(growth: Growth, node: Record, features: Array, starts: Array, count: int, part: int, block: int) -> Quad:
    """Fill the histograms of a part's block of `count` bundles. Bundle k starts at `features[starts[k * n_parts]]`."""
    boosting, table, histogram, step = (
        growth.boosting,
        growth.table,
        histogram_of(growth, node),
        growth.boosting.n_parts,
    )
    places, columns = local_words(BLOCK_BUNDLES), local_words(BLOCK_BUNDLES)
    for member in range(BLOCK_BUNDLES):
        places[member] = columns[member] = 0
    for member in range(count):
        first, end = starts[member * step], starts[member * step + 1]
        places[member] = node.histogram * boosting.histogram_size + boosting.feature_starts[features[first]]
        columns[member] = table.features[features[first]].first_cell
        if end - first > 1:
            places[member] = boosting.joint_start + (part * BLOCK_BUNDLES + member) * MOMENT_HISTOGRAM
    if not is_packed(growth, node):
        for member in range(count):
            feature = features[starts[member * step]]
            _clear(histogram, boosting.feature_starts[feature], _histogram_end(growth, feature))
        return _add_samples(growth, node, places, count, columns, False, False)
    _clear(histogram, *block_slots(growth, features, starts, count))
    words = skip(boosting.block_bins, (block * step + part) * table.n_rows)
    if boosting.packs_each_tree and node.parent == NONE:
        pack_block(table, features, starts, step, count, words)
    if growth.status[0].has_unit_weights:
        sums = _add_words(growth, node, places, count, words, True)
    else:
        sums = _add_words(growth, node, places, count, words, False)
    for member in range(count):
        first, end = starts[member * step], starts[member * step + 1]
        if end - first > 1:
            _split_joint(
                growth, skip(boosting.histograms, places[member]), skip(features, first), end - first, histogram
            )
    return sums


@subroutine(inline=True)
def _add_words(growth: Growth, node: Record, places: Array, count: int, words: Array, is_unit: bool) -> Quad:
    """The loop's time goes by its number of instructions, so it is compiled for each count, and tests none."""
    if count == 1:
        return _add_samples(growth, node, places, 1, words, True, is_unit)
    if count == 2:
        return _add_samples(growth, node, places, 2, words, True, is_unit)
    if count == 3:
        return _add_samples(growth, node, places, 3, words, True, is_unit)
    if count == 4:
        return _add_samples(growth, node, places, 4, words, True, is_unit)
    if count == 5:
        return _add_samples(growth, node, places, 5, words, True, is_unit)
    if count == 6:
        return _add_samples(growth, node, places, 6, words, True, is_unit)
    if count == 7:
        return _add_samples(growth, node, places, 7, words, True, is_unit)
    return _add_samples(growth, node, places, BLOCK_BUNDLES, words, True, is_unit)


@subroutine(inline=True)
def _add_samples(
    growth: Growth, node: Record, given: Array, count: int, source: Array, by_words: bool, is_unit: bool
) -> Quad:
    """Add the samples to the `count` histograms at the `given` places of `boosting.histograms`.

    `source` holds each row's word, which is loaded early as in `histograms._fill`; or else where each histogram's
    feature starts in the table's own bins. With `is_unit`, every weight is 1 and none is read.
    """
    rows, (weights, targets) = skip(growth.samples.rows, node.start), row_values(growth)
    histograms, bins, sums = growth.boosting.histograms, growth.table.bins, splat(0.0)
    places, own_bins = local_words(BLOCK_BUNDLES), local_words(BLOCK_BUNDLES)
    for member in range(BLOCK_BUNDLES):
        places[member] = given[member]
    is_scattered = growth.table.n_rows > max(CACHED_ROWS, 3 * node.size)
    next_word, word_after = (source[rows[0]], source[rows[1]]) if by_words else (0, 0)
    for sample in range(node.size):
        if is_scattered:
            ahead = rows[sample + AHEAD]
            prefetch(targets, ahead)
            if not is_unit:
                prefetch(weights, ahead)
            if by_words:
                prefetch(source, ahead)
        row, word = rows[sample], next_word
        if by_words:
            next_word, word_after = word_after, source[rows[sample + 2]]
        for member in range(BLOCK_BUNDLES):
            own_bins[member] = (word >> (8 * member)) & 0xFF if by_words else bins[source[member] + row]
        moments = moments_of(1.0 if is_unit else weights[row], targets[row])
        sums += moments
        for member in range(BLOCK_BUNDLES):
            if member < count:
                _add(skip(histograms, places[member]), own_bins[member] * LANES, moments)
    return sums


@subroutine()
def _split_joint(growth: Growth, joint: Floats, members: Array, count: int, histogram: Floats) -> None:
    """Give each member of a bundle its margin of their joint histogram, which is left all zero."""
    columns, starts, n_lower = growth.table.features, growth.boosting.feature_starts, 1
    for member in range(count):
        n_lower *= count_digits(columns[members[member]])
    for member in range(count - 1, 0, -1):
        n_digits = count_digits(columns[members[member]])
        n_lower //= n_digits
        take_margin(joint, n_lower, n_digits, skip(histogram, starts[members[member]]))
    for slot in range(0, n_lower * LANES, LANES):
        store_quad(histogram, starts[members[0]] + slot, load_quad(joint, slot))
    _clear(joint, 0, n_lower * LANES)


@subroutine()
def fill_listed(growth: Growth, node: Record, part: int) -> Quad:
    """Fill the histograms of a part's listed features, but for their common bins, and those of its wide features."""
    layout, histogram, sums = growth.boosting.layout, histogram_of(growth, node), splat(0.0)
    _clear(histogram, layout.part_starts[part], layout.part_starts[part + 1])
    if len(layout.list_starts) > 0:
        sums = _add_lists(growth, node, skip(layout.list_starts, part * (growth.table.n_rows + 1)))
    for position in range(len(layout.wide)):
        if layout.parts[layout.wide[position]] == part:
            sums = _add_ranks(growth, node, layout.wide[position])
    return sums


@subroutine(inline=True)
def _add_lists(growth: Growth, node: Record, starts: Array) -> Quad:
    """A row's start and end are loaded a turn early, so that a wrong guess at the length of its list costs less."""
    rows, (weights, targets) = skip(growth.samples.rows, node.start), row_values(growth)
    histogram, lists, slots, sums = histogram_of(growth, node), growth.boosting.layout.lists, local_words(4), splat(0.0)
    is_scattered = len(lists) > _CACHED_ENTRIES and growth.table.n_rows > 2 * node.size
    next_first, next_end = starts[rows[0]], starts[rows[0] + 1]
    for sample in range(node.size):
        if is_scattered:
            prefetch(starts, rows[sample + 16])
            prefetch(lists, starts[rows[sample + 8]])
        row, next_row, first, end = rows[sample], rows[sample + 1], next_first, next_end
        next_first, next_end = starts[next_row], starts[next_row + 1]
        moments = moments_of(weights[row], targets[row])
        sums += moments
        while first < end:
            for step in range(LANES):
                slots[step] = lists[first + step]
            for step in range(LANES):
                _add(histogram, slots[step], moments)
            first += LANES
    return sums


@subroutine(inline=True)
def _add_ranks(growth: Growth, node: Record, feature: int) -> Quad:
    rows, (weights, targets) = skip(growth.samples.rows, node.start), row_values(growth)
    ranks, n_ranked = skip(growth.table.ranks, growth.table.features[feature].rank_start), growth.table.n_ranked
    histogram, sums = feature_slots(growth, node, feature), splat(0.0)
    for sample in range(node.size):
        row = rows[sample]
        moments = moments_of(weights[row], targets[row])
        sums += moments
        _add(histogram, ranks[row * n_ranked] * LANES, moments)
    return sums


@subroutine(inline=True)
def fill_common_bin(growth: Growth, histogram: Floats, feature: int, sums: Quad) -> None:
    """Give a sparse feature's common bin what its other bins leave of the node's `sums`."""
    start = growth.boosting.feature_starts[feature]
    common = start + growth.boosting.layout.common_bins[feature] * LANES
    store_quad(histogram, common, splat(0.0))
    even, odd = splat(0.0), splat(0.0)
    for slot in range(start, _histogram_end(growth, feature), 2 * LANES):
        even, odd = even + load_quad(histogram, slot), odd + load_quad(histogram, slot + LANES)
    store_quad(histogram, common, sums - (even + odd))


@subroutine(inline=True)
def subtract(growth: Growth, summed: int, subtracted: int, slot: int, end: int) -> None:
    """Take an even number of node `summed`'s quads from those of its sibling `subtracted`, unless that is NONE."""
    if subtracted == NONE:
        return
    smaller, larger = (
        histogram_of(growth, growth.tree.nodes[summed]),
        histogram_of(growth, growth.tree.nodes[subtracted]),
    )
    while slot < end:
        for _ in range(2):
            store_quad(larger, slot, load_quad(larger, slot) - load_quad(smaller, slot))
            slot += LANES


@subroutine(inline=True)
def _clear(histogram: Floats, start: int, end: int) -> None:
    for slot in range(start, end, LANES):
        store_quad(histogram, slot, splat(0.0))


@subroutine(inline=True)
def _add(histogram: Floats, slot: int, moments: Quad) -> None:
    store_quad(histogram, slot, load_quad(histogram, slot) + moments)
