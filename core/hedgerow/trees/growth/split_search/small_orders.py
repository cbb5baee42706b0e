"""The orders in which a feature can put a small node's samples, by giving each a key.

A number's keys are its ranks, so missing values come last; in a second order they come first. A category's key is its
mean target or its share of some classes, as in `categories`, and missing values count as one more category.
"""

import math

import numpy as np

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.bits import low_bits, select, trailing_zeros
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.random import random_uniform
from hedgerow.compiled.simd import (
    LANES,
    OCTET,
    blend,
    gather_octet,
    joined,
    lane_max,
    lane_min,
    lane_sum,
    lanes_at_least,
    largest_lane,
    load_octet,
    load_quad,
    smallest_lane,
    splat_octet,
    store_octet,
    where_at_least,
    where_equal,
)
from hedgerow.trees.growth.binning.table import bins_for
from hedgerow.trees.growth.criteria import category_discount
from hedgerow.trees.growth.records import BATCH, FREE_CATEGORIES, WEIGHT
from hedgerow.trees.growth.settings import RANDOM
from hedgerow.trees.growth.split_search.categories import draw_classes
from hedgerow.trees.growth.split_search.feature_order import note_constant
from hedgerow.trees.growth.split_search.small_cuts import (
    GAINS,
    KEYS,
    LIMITS,
    ORDER_SIZE,
    RANKS,
    at_most,
    extremes,
    sum_samples_by,
)
from hedgerow.trees.growth.state import Growth

BATCH_ORDERS = 2 * BATCH  # the most that a batch of features has
_TIE_BREAK = 1e-14  # of the spread of the targets, added for each rank, so that categories of equal means can be parted


@subroutine(inline=True)
def order_at(growth: Growth, position: int) -> Floats:
    """The order of the candidate at `position`."""
    return skip(growth.small.orders, position * ORDER_SIZE)


@subroutine(inline=True)
def make_orders(
    growth: Growth, node: Record, features: Array, count: int, first: int, boundaries: tuple[int, int]
) -> int:
    """Make a candidate and an order for each order of `count` features. Returns a mask of their positions.

    Each feature has two positions from `first` on, whether it needs them or not, so that no address waits for another
    feature's ranks. A candidate's `n_cuts` counts its limits, and its `gain` is minus the discount that its cuts pay.
    """
    size, varied, to_reorder, to_repeat = growth.current[0].size, 0, 0, 0  # masks of positions
    for listed in range(count):
        feature, position = features[listed], first + 2 * listed
        column, candidate = growth.table.features[feature], growth.candidates[position]
        order = order_at(growth, position)
        lowest, highest = _order_by_rank(growth, feature, order)
        note_constant(growth, node, feature, lowest == highest)
        candidate.feature, candidate.n_cuts, candidate.gain, candidate.drawn = feature, size, 0.0, np.nan
        varied |= (lowest < highest) << position
        if size > OCTET:
            if boundaries[1] > 0:
                _limit_to_boundaries(growth, candidate, order, boundaries, column.n_categories == 0)
            _limit_to_span(growth, candidate, order, lowest, highest)
        if (size > 2) & ((column.n_categories > 0) | column.has_missing):
            has_more_splits = _has_rank_between(growth, order, lowest, highest)  # or else there is one, in any order
            to_reorder |= (has_more_splits & (column.n_categories > 0)) << position
            to_repeat |= (has_more_splits & (highest == column.n_values) & (column.n_categories == 0)) << position
    made, to_draw = varied | to_repeat << 1, varied & ~to_reorder if growth.settings.search == RANDOM else 0
    while to_draw:
        position, to_draw = trailing_zeros(to_draw), to_draw & (to_draw - 1)
        _draw_rank(growth, growth.candidates[position], order_at(growth, position))
    while to_reorder:
        position, to_reorder = trailing_zeros(to_reorder), to_reorder & (to_reorder - 1)
        _order_by_mean(growth, growth.candidates[position], order_at(growth, position))
    while to_repeat:
        position, to_repeat = trailing_zeros(to_repeat), to_repeat & (to_repeat - 1)
        _repeat_with_missing_first(growth, position)
    return made


@subroutine(inline=True)
def _order_by_rank(growth: Growth, feature: int, order: Floats) -> tuple[float, float]:
    """Give an order its ranks, also as its keys and its limits. Returns the lowest and the highest."""
    size, table, small, column = growth.current[0].size, growth.table, growth.small, growth.table.features[feature]
    bins, feature_step, _ = bins_for(table, size)
    lowest, highest, first = splat_octet(np.inf), splat_octet(0.0), 0
    while first < size:
        if column.rank_start >= 0:
            ranks = gather_octet(skip(table.ranks, column.rank_start), skip(small.rank_places, first))
        else:
            ranks = gather_octet(skip(bins, feature * feature_step), skip(small.bin_places, first))
        store_octet(order, RANKS + first, ranks)
        store_octet(order, KEYS + first, ranks)
        store_octet(order, LIMITS + first, ranks)
        lowest, highest, first = lane_min(ranks, lowest), lane_max(ranks, highest), first + OCTET
    return smallest_lane(lowest), largest_lane(highest)


@subroutine(inline=True)
def class_boundaries(growth: Growth) -> tuple[int, int]:
    """The quads of samples that cover all classes but the commonest: how many start the node, and how many there are in
    all, with those that end it. There are none if `_limit_to_boundaries` would not be exact, or would not pay.
    """
    size, settings, ends = growth.current[0].size, growth.settings, growth.classes.ends
    is_unlimited = settings.min_samples_leaf == 1 and settings.min_leaf_weight == 0.0
    if size <= OCTET or settings.n_classes == 0 or settings.search == RANDOM or not is_unlimited:
        return 0, 0
    start, end = 0, ends[0]
    for slot in range(1, growth.current[0].n_present):
        is_commoner = ends[slot] - ends[slot - 1] > end - start
        start, end = select(is_commoner, ends[slot - 1], start), select(is_commoner, ends[slot], end)
    n_before = (start + LANES - 1) // LANES
    n_quads = n_before + (size - end + LANES - 1) // LANES
    return n_before, n_quads * (n_quads * OCTET < size)


@subroutine(inline=True)
def _limit_to_boundaries(
    growth: Growth, candidate: Record, order: Floats, boundaries: tuple[int, int], is_number: bool
) -> None:
    """Make a number's limits those just above and just below each sample that `class_boundaries` covers.

    The gain is convex along samples of one class, so no best cut lies between two of the commonest.
    """
    size, (n_before, n_quads) = growth.current[0].size, boundaries
    candidate.n_cuts = select(is_number, n_quads * OCTET, size)
    limits, listed = skip(order, select(is_number, LIMITS, GAINS)), 0  # the gains are yet to be written
    while listed < n_quads:
        ranks = load_quad(order, RANKS + listed * LANES + (listed >= n_before) * (size - n_quads * LANES))
        store_octet(limits, listed * OCTET, joined(ranks, ranks - 1.0))
        listed += 1


@subroutine(inline=True)
def _limit_to_span(growth: Growth, candidate: Record, order: Floats, lowest: float, highest: float) -> None:
    """Make an order's limits all the ranks from the lowest to the highest, if those are fewer than it has."""
    n_ranks, every_rank = int(highest - lowest) + 1, growth.small.every_rank
    limits = skip(order, select(n_ranks < candidate.n_cuts, LIMITS, GAINS))
    store_octet(limits, 0, load_octet(every_rank, 0) + lowest)
    store_octet(limits, OCTET, load_octet(every_rank, OCTET) + lowest)
    for first in range(2 * OCTET, select(n_ranks < candidate.n_cuts, n_ranks, 0), OCTET):  # seldom entered
        store_octet(limits, first, load_octet(every_rank, first) + lowest)
    candidate.n_cuts = min(n_ranks, candidate.n_cuts)


@subroutine(inline=True)
def _has_rank_between(growth: Growth, order: Floats, lowest: float, highest: float) -> bool:
    inside, first = splat_octet(0.0), 0
    while first < growth.current[0].size:
        ranks = load_octet(order, RANKS + first)
        inside, first = lane_max(lane_min(ranks - lowest, highest - ranks), inside), first + OCTET
    return lanes_at_least(inside, 1.0) != 0


@subroutine()
def _repeat_with_missing_first(growth: Growth, position: int) -> None:
    """Make the next candidate and order the same as those at `position`, but for a key of -1 for missing values."""
    candidate, order, repeat = growth.candidates[position], order_at(growth, position), order_at(growth, position + 1)
    growth.candidates[position + 1] = candidate
    missing_rank = growth.table.features[candidate.feature].n_values
    for first in range(0, growth.current[0].size, OCTET):
        ranks = load_octet(order, RANKS + first)
        store_octet(repeat, RANKS + first, ranks)
        store_octet(repeat, KEYS + first, where_at_least(ranks, missing_rank, -1.0, ranks))
        store_octet(repeat, LIMITS + first, load_octet(order, LIMITS + first))


@subroutine()
def _order_by_mean(growth: Growth, candidate: Record, order: Floats) -> None:
    """Replace each category by its mean, among the keys and the limits of an order by rank."""
    current, weights, column = growth.current[0], growth.small.weights, growth.table.features[candidate.feature]
    is_by_sample, lowest = candidate.n_cuts == current.size, order[LIMITS]
    if current.width > LANES:
        _mark_classes(growth, draw_classes(growth))
    step = _TIE_BREAK * math.sqrt(current.impurity / growth.stats.total[WEIGHT])
    n_groups, first = splat_octet(0.0), 0
    while first < candidate.n_cuts:
        ranks = load_octet(order, LIMITS + first)
        weight, moment = sum_samples_by(growth, skip(order, RANKS), ranks, weights, True)
        means = moment / weight + ranks * step  # NaN for an absent category
        store_octet(order, LIMITS + first, means)
        store_octet(order, KEYS + first, means)
        shares = load_octet(weights, first) / weight if is_by_sample else where_equal(weight, 0.0, 0.0, 1.0)
        n_groups, first = n_groups + where_equal(ranks, column.n_values, 0.0, shares), first + OCTET
    for offset in range(0 if is_by_sample else current.size):
        order[KEYS + offset] = order[LIMITS + int(order[RANKS + offset] - lowest)]
    if column.n_values > FREE_CATEGORIES:
        candidate.gain = -category_discount(growth, column, int(lane_sum(n_groups) + 0.5))
    if growth.settings.search == RANDOM:
        lowest, highest = extremes(growth, skip(order, KEYS), low_bits(current.size))
        store_octet(order, LIMITS, splat_octet(lowest + random_uniform(growth.random_state) * (highest - lowest)))
        candidate.n_cuts = 1


@subroutine(inline=True)
def _mark_classes(growth: Growth, drawn: int) -> None:
    """Set `small.moments` as if the target were 1 for the classes that `draw_classes` gave, and 0 for the others."""
    is_marked = before = first = 0
    for slot in range(growth.current[0].n_present):
        through = low_bits(growth.classes.ends[slot])
        is_marked, before = is_marked | (through & ~before & -(drawn >> slot & 1)), through
    while first < growth.current[0].size:
        weights = load_octet(growth.small.weights, first)
        store_octet(growth.small.moments, first, blend(is_marked >> first, weights, splat_octet(0.0)))
        first += OCTET


@subroutine(inline=True)
def _draw_rank(growth: Growth, candidate: Record, order: Floats) -> None:
    """Draw the candidate's threshold. The limits become the last rank below it, and the last that is not missing."""
    size, ranks, column = growth.current[0].size, skip(order, RANKS), growth.table.features[candidate.feature]
    known = at_most(growth, ranks, column.n_values - 1) if column.has_missing else low_bits(size)
    lowest, highest = extremes(growth, ranks, known)
    values, last = skip(growth.table.values, column.value_start), int(highest)
    share = random_uniform(growth.random_state)
    drawn, pivot = values[int(lowest)] * (1.0 - share) + values[last] * share, int(lowest)
    for offset in range(size):
        rank = min(int(ranks[offset]), last)
        pivot = max(pivot, select((values[rank] <= drawn) & (rank < last), rank, 0))
    store_octet(order, LIMITS, blend(1, splat_octet(pivot), splat_octet(highest)))
    candidate.drawn, candidate.n_cuts = drawn, 1
