"""The whole search in a node of a few samples, under squared error or Gini's impurity. Most nodes are so small.

Each feature offers one or more orders of the samples (`small_orders`), and every cut of an order is scored without
sorting (`small_cuts`). A set of the node's samples is a *mask*, with one bit for each offset.
"""

import numpy as np

from hedgerow.arrays import Floats, Record
from hedgerow.compiled.bits import low_bits, select, trailing_zeros
from hedgerow.compiled.byte_masks import MASK_WIDTH
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import local_words, skip
from hedgerow.compiled.simd import (
    LANES,
    OCTET,
    blend,
    lane_max,
    lanes_at_least,
    largest_lane,
    load_octet,
    splat_octet,
    store_octet,
)
from hedgerow.trees.growth.binning.table import bins_for
from hedgerow.trees.growth.records import BATCH, HEAVIEST_BRANCH, NONE, SMALL_NODE, SUBSET, THRESHOLD, WEIGHT
from hedgerow.trees.growth.settings import EXACT, GINI, LEARNED, RANDOM, SQUARED_ERROR
from hedgerow.trees.growth.split_search.feature_order import choose_features
from hedgerow.trees.growth.split_search.small_cuts import (
    BEST_GAINS,
    KEYS,
    LIMITS,
    RANKS,
    at_most,
    best_limit,
    extremes,
    score_cuts,
)
from hedgerow.trees.growth.split_search.small_orders import BATCH_ORDERS, class_boundaries, make_orders, order_at
from hedgerow.trees.growth.state import Growth

_CHOSEN_FOR_A_ROW = 4  # features at a time: among very few samples, one of the first is often as good as any


@subroutine(inline=True)
def is_small_node(growth: Growth) -> bool:
    """Whether the current node is small enough, and its settings plain enough, for `search_small_node`."""
    current, settings = growth.current[0], growth.settings
    is_quadratic = (current.criterion == SQUARED_ERROR) | (current.criterion == GINI)
    is_special = settings.newton or settings.multiway or settings.oblique or settings.constrained
    is_plain = settings.missing == LEARNED and settings.max_leaves == 0 and not is_special
    has_many_orders = settings.search == EXACT and len(growth.categories.ranks) > 0 and current.width > LANES
    # A few random cuts of numbers are cheaper by `random_cuts`, which reads bins where this reads ranks and values.
    has_few_cuts = settings.search == RANDOM and 2 * settings.max_features < growth.status[0].n_features
    has_cheaper_way = has_many_orders or (has_few_cuts and len(growth.categories.ranks) == 0)
    return bool(is_plain and is_quadratic and not has_cheaper_way and _n_rows(growth) <= SMALL_NODE)


@subroutine(inline=True)
def _n_rows(growth: Growth) -> int:
    """At least the node's samples. The way of searching decides the random cuts, so there a weight counts as rows."""
    size = int(growth.current[0].size)
    return max(size, int(growth.stats.total[WEIGHT])) if growth.settings.search == RANDOM else size


@subroutine()
def search_small_node(growth: Growth, node: Record, n_wanted: int, to_beat: float) -> int:
    """The position of the best candidate that gains more than `to_beat`, or NONE. Sets `current.right_mask`.

    It tries `n_wanted` features: more while none has won, and fewer if no other could beat the winner. Each step is
    taken for a whole batch before the next, in a short loop whose turns the processor can overlap.
    """
    current, n_features, features = growth.current[0], growth.status[0].n_features, local_words(BATCH)
    _load_samples(growth)
    n_rows, boundaries = _n_rows(growth), class_boundaries(growth)
    upper_bound, winner, best_gain, n_chosen = _upper_bound(growth, n_rows), NONE, -np.inf, 0
    chosen, untried = growth.features.order, 0  # the features chosen last, and a mask of those that are yet to try
    is_shuffled_enough = n_wanted == n_features and node.depth > 0  # the order only breaks ties, and the root drew it
    while to_beat < upper_bound and (untried or n_chosen < n_wanted or (winner == NONE and n_chosen < n_features)):
        if not untried:
            count = max(min(n_wanted - n_chosen, _CHOSEN_FOR_A_ROW * (n_rows - 1), MASK_WIDTH), 1)
            chosen = skip(growth.features.order, n_chosen)
            untried = choose_features(growth, node, n_chosen, count, 1 if is_shuffled_enough else count)
            n_chosen += count
        count = 0
        while (untried != 0) & (count < min(n_rows - 1, BATCH)):
            features[count], untried, count = chosen[trailing_zeros(untried)], untried & (untried - 1), count + 1
        if count > 0:
            first = BATCH_ORDERS if 0 <= winner < BATCH_ORDERS else 0  # the winner's order is kept
            best, gain = _best_order(growth, make_orders(growth, node, features, count, first, boundaries))
            winner = select(gain > to_beat, best, winner)
            best_gain = select(gain > to_beat, gain, best_gain)
            to_beat = select(gain > to_beat, gain + current.tolerance, to_beat)
    if winner != NONE:
        growth.candidates[winner].gain = best_gain
        _describe_split(growth, growth.candidates[winner], order_at(growth, winner))
    return winner


@subroutine(inline=True)
def _best_order(growth: Growth, made: int) -> tuple[int, float]:
    """Of the orders in a mask of positions, the first that ties for the highest gain, and that gain; or else -inf."""
    highest, unscored, is_tying = splat_octet(-np.inf), made, 0
    while unscored:
        position, unscored = trailing_zeros(unscored), unscored & (unscored - 1)
        candidate = growth.candidates[position]
        highest = lane_max(score_cuts(growth, order_at(growth, position), candidate.n_cuts, candidate.gain), highest)
    gain = largest_lane(highest)
    while made:
        position, made = trailing_zeros(made), made & (made - 1)
        own = load_octet(order_at(growth, position), BEST_GAINS)
        is_tying |= (lanes_at_least(own, gain - growth.current[0].tolerance) != 0) << position
    return trailing_zeros(is_tying | 1 << 2 * BATCH_ORDERS), gain


@subroutine(inline=True)
def _load_samples(growth: Growth) -> None:
    """Copy the node's samples to `growth.small`."""
    current, small, size = growth.current[0], growth.small, growth.current[0].size
    rows, targets = skip(growth.samples.rows, current.start), skip(growth.samples.targets, current.start)
    row_step, n_ranked, first = bins_for(growth.table, size)[2], growth.table.n_ranked, 0
    bin_places, rank_places = small.bin_places, small.rank_places
    while first < size:
        for lane in range(OCTET):
            row = rows[select(first + lane < size, first + lane, 0)]
            bin_places[first + lane], rank_places[first + lane] = row * row_step, row * n_ranked
        is_own = low_bits(size - first)
        weights = blend(is_own, load_octet(growth.samples.weights, current.start + first), splat_octet(0.0))
        own_targets = blend(is_own, load_octet(targets, first), splat_octet(targets[0]))
        store_octet(small.weights, first, weights)
        store_octet(small.counts, first, blend(is_own, splat_octet(1.0), splat_octet(0.0)))
        store_octet(small.moments, first, weights * ((own_targets - current.centre) * current.unit))
        first += OCTET


@subroutine(inline=True)
def _upper_bound(growth: Growth, n_rows: int) -> float:
    """A gain that no split exceeds. Among a few samples, a feature often cuts as well as the targets themselves."""
    current, settings = growth.current[0], growth.settings
    is_unlimited = settings.min_samples_leaf == 1 and settings.min_leaf_weight == 0.0
    if settings.n_classes == 0 and is_unlimited and 2 < n_rows <= OCTET:
        targets, order = load_octet(growth.samples.targets, current.start), order_at(growth, 0)
        store_octet(order, KEYS, targets)
        store_octet(order, LIMITS, targets)
        gain = largest_lane(score_cuts(growth, order, current.size, 0.0))
        if gain > 0.0:
            return gain
    return float(current.impurity)


@subroutine(inline=True)
def _describe_split(growth: Growth, candidate: Record, order: Floats) -> None:
    """Complete the candidate from the best cut of its order."""
    current, ranks, column = growth.current[0], skip(order, RANKS), growth.table.features[candidate.feature]
    own = low_bits(current.size)
    limit = best_limit(order, candidate.n_cuts, candidate.gain - current.tolerance)
    right = own & ~at_most(growth, skip(order, KEYS), limit)
    known = at_most(growth, ranks, column.n_values - 1) if column.has_missing else own
    is_missing_alone = (known & right == 0) | (known & ~right == 0)
    current.right_mask = right = select(is_missing_alone, own & ~known, right)
    candidate.missing_branch = int(right & ~known != 0) if known != own else HEAVIEST_BRANCH
    if column.n_categories > 0:
        candidate.kind = SUBSET
        candidate.n_listed = _list_categories(growth, ranks, column.category_start, known, right)
    else:
        candidate.kind = THRESHOLD
        candidate.low = extremes(growth, ranks, known & ~right)[1]
        candidate.high = NONE if is_missing_alone else extremes(growth, ranks, known & right)[0]


@subroutine(inline=True)
def _list_categories(growth: Growth, ranks: Floats, start: int, unlisted: int, right: int) -> int:
    """List some samples' categories and their branches, ascending, from `start`. Returns how many there are."""
    n_listed = 0
    while unlisted:
        rank = extremes(growth, ranks, unlisted)[0]
        alike = unlisted & at_most(growth, ranks, rank)
        growth.categories.ranks[start + n_listed] = rank
        growth.categories.branches[start + n_listed] = alike & right != 0
        unlisted, n_listed = unlisted & ~alike, n_listed + 1
    return n_listed
