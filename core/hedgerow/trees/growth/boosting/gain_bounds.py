"""For a pair of children and each of their features, an upper bound on the score of any cut between bins.

The split search then tries only the features whose bound is high enough. A large node keeps its histogram, so that
only its smaller child is summed: the larger one's is the difference, as in LightGBM (Ke et al., 2017). For a small
node, or one that tries few of the tree's features, summing again is quicker.
"""

from hedgerow.arrays import Array
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import local_words, skip
from hedgerow.compiled.simd import LANES, Quad, load_quad, splat, store_quad
from hedgerow.trees.growth.boosting.bundles import block_bundles, count_blocks
from hedgerow.trees.growth.boosting.feature_bounds import (
    N_QUEUED,
    PAIR,
    QUEUE_SIZE,
    QUEUED_NODES,
    bound_categories,
    bound_indicators,
    bound_numbers,
    is_nearly_constant,
)
from hedgerow.trees.growth.boosting.feature_samples import bundle_starts, chosen_features, is_chosen
from hedgerow.trees.growth.boosting.filling import (
    block_slots,
    fill_block,
    fill_common_bin,
    fill_listed,
    histogram_of,
    is_packed,
    subtract,
)
from hedgerow.trees.growth.boosting.node_sums import sum_rows
from hedgerow.trees.growth.boosting.shortlists import clear_shortlist
from hedgerow.trees.growth.records import COUNT, INDICATOR, NONE, TREE_ROW
from hedgerow.trees.growth.state import Growth


@subroutine()
def bound_part(growth: Growth, summed: int, subtracted: int, part: int) -> None:
    """One part of the histogram and the bounds of node `summed`, and of its sibling `subtracted` unless that is NONE.

    It writes only the items of that part's features, so parts can run at once. The first also writes the nodes' sums.
    Each block is scanned soon after it is filled, while it is in the cache.
    """
    boosting, layout, node = growth.boosting, growth.boosting.layout, growth.tree.nodes[summed]
    row, n_parts = TREE_ROW if node.is_complete else node.bounds_row, boosting.n_parts
    features, starts = chosen_features(growth, row), bundle_starts(growth, is_packed(growth, node))
    n_bundles = boosting.choices[row].n_bundles if is_packed(growth, node) else boosting.choices[row].n_dense
    queue, sums = local_words(QUEUE_SIZE), splat(0.0)
    queue[N_QUEUED] = 0
    clear_shortlist(growth, node, part)
    if subtracted != NONE:
        clear_shortlist(growth, growth.tree.nodes[subtracted], part)
    for block in range(count_blocks(n_bundles, n_parts, part)):
        first, count = block_bundles(n_bundles, n_parts, part, block)
        sums = fill_block(growth, node, features, skip(starts, first), count, part, block)
        subtract(growth, summed, subtracted, *block_slots(growth, features, skip(starts, first), count))
        for bundle in range(first, first + count * n_parts, n_parts):
            for position in range(starts[bundle], starts[bundle + 1]):
                _bound_feature(growth, summed, subtracted, part, sums, features[position], queue)
    if len(layout.part_starts) > 1:
        listed_sums = fill_listed(growth, node, part)
        sums = listed_sums if listed_sums[COUNT] > 0.0 else sums
        _bound_listed(growth, summed, subtracted, part, sums, row, queue)
    if part == 0 and sums[COUNT] == 0.0:
        sums = sum_rows(growth, node)
    if queue[N_QUEUED] > 0:
        bound_numbers(growth, queue, part, summed, sums, _sibling_sums(growth, subtracted, sums))
    if part == 0:
        store_quad(boosting.node_sums, summed * LANES, sums)
        if subtracted != NONE:
            store_quad(boosting.node_sums, subtracted * LANES, _sibling_sums(growth, subtracted, sums))


@subroutine(inline=True)
def _bound_listed(growth: Growth, summed: int, subtracted: int, part: int, sums: Quad, row: int, queue: Array) -> None:
    """Complete, subtract and bound those of a part's features in the list `row` that are not dense."""
    layout, nodes, choice = growth.boosting.layout, growth.tree.nodes, growth.boosting.choices[row]
    features, end = chosen_features(growth, row), choice.n_dense
    while end < choice.count and layout.parts[features[end]] != INDICATOR:
        if layout.parts[features[end]] == part and not _is_wide(growth, features[end]):
            fill_common_bin(growth, histogram_of(growth, nodes[summed]), features[end], sums)
        end += 1
    subtract(growth, summed, subtracted, layout.part_starts[part], layout.part_starts[part + 1])
    bound_indicators(growth, nodes[summed], part, sums)
    if subtracted != NONE:
        bound_indicators(growth, nodes[subtracted], part, _sibling_sums(growth, subtracted, sums))
    for position in range(choice.n_dense, end):
        if layout.parts[features[position]] == part:
            _bound_feature(growth, summed, subtracted, part, sums, features[position], queue)


@subroutine(inline=True)
def _bound_feature(
    growth: Growth, summed: int, subtracted: int, part: int, sums: Quad, feature: int, queue: Array
) -> None:
    """Bound a feature in the nodes that have chosen it: a category now, and a number once there are two to scan."""
    for turn in range(1 + (subtracted != NONE)):
        position = subtracted if turn else summed
        node = growth.tree.nodes[position]
        if not is_chosen(growth, node, feature):
            continue
        if not _is_wide(growth, feature) and is_nearly_constant(growth, node, feature):
            continue
        if growth.table.features[feature].n_categories > 0:
            bound_categories(growth, node, part, _sibling_sums(growth, subtracted, sums) if turn else sums, feature)
        else:
            queue[queue[N_QUEUED]], queue[QUEUED_NODES + queue[N_QUEUED]] = feature, position
            queue[N_QUEUED] += 1
            if queue[N_QUEUED] == PAIR:
                bound_numbers(growth, queue, part, summed, sums, _sibling_sums(growth, subtracted, sums))


@subroutine(inline=True)
def _is_wide(growth: Growth, feature: int) -> bool:
    column = growth.table.features[feature]
    return bool(column.n_categories > 0 and column.rank_start >= 0)


@subroutine(inline=True)
def _sibling_sums(growth: Growth, subtracted: int, sums: Quad) -> Quad:
    """What the summed node's `sums` leave of its parent's, if its sibling is subtracted."""
    if subtracted == NONE:
        return sums
    return load_quad(growth.boosting.node_sums, growth.tree.nodes[subtracted].parent * LANES) - sums
