"""The cuts of one order of a small node's samples, eight at a time.

A cut has a *limit*, and the samples whose keys are at most that go left. Every key is compared with every limit. That
is quadratic, but needs no sorting and has no branch to mispredict.
"""

import numpy as np

from hedgerow.arrays import Floats
from hedgerow.compiled.bits import low_bits
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.simd import (
    LANES,
    OCTET,
    Octet,
    blend,
    lane_max,
    lane_min,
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
from hedgerow.trees.growth.criteria import gini_of_squares, min_side_count, squared_error_scores, where_allowed
from hedgerow.trees.growth.records import SMALL_NODE, WEIGHT
from hedgerow.trees.growth.state import Growth

# The parts of an order: each sample's rank and key, each cut's limit and gain, and an octet with the highest gain
RANKS, KEYS, LIMITS, GAINS, BEST_GAINS = range(0, 5 * SMALL_NODE, SMALL_NODE)
ORDER_SIZE = BEST_GAINS + OCTET
_NO_PENALTY = -0.0  # adding this zero changes no number, so the compiler leaves it out


@subroutine(inline=True)
def score_cuts(growth: Growth, order: Floats, n_limits: int, extra_gain: float) -> Octet:
    """Fill an order's gains, raised by `extra_gain`, and return its best gains. A cut that is not allowed has -inf.

    The limits are padded to whole octets, by repeats or by limits that leave one side empty.
    """
    current, small, total = growth.current[0], growth.small, load_quad(growth.stats.total, 0)
    keys = skip(order, KEYS)
    min_samples, best, first = min_side_count(growth), splat_octet(-np.inf), 0
    while first < n_limits:
        own_limits = load_octet(order, LIMITS + first)
        count = splat_octet(0.0)
        if min_samples > 1.0:
            count = sum_samples_by(growth, keys, own_limits, small.counts, False)[0]
        if current.width == LANES:
            weight, moment = sum_samples_by(growth, keys, own_limits, small.weights, False)
            scores = squared_error_scores(weight, count, moment, total, current.min_weight, min_samples, _NO_PENALTY)
        else:
            weight, scores = _gini_scores(growth, keys, own_limits)
            scores = where_allowed(scores, weight, count, total, current.min_weight, min_samples)
        gains = scores + (extra_gain - current.score)
        store_octet(order, GAINS + first, gains)
        best, first = lane_max(gains, best), first + OCTET
    store_octet(order, BEST_GAINS, best)
    return best


@subroutine(inline=True)
def sum_samples_by(
    growth: Growth, keys: Floats, limits: Octet, weights: Floats, only_equal: bool
) -> tuple[Octet, Octet]:
    """For each limit, the sums of `weights` and of the moments of the samples whose keys are at most that, or equal."""
    small, zero, offset = growth.small, splat_octet(0.0), 0
    even = odd = (zero, zero)  # two sums, so that an addition need not wait for the last
    while offset < growth.current[0].size:
        for pair in range(offset, offset + LANES, 2):
            even = _add_sample(even, limits, keys[pair], weights[pair], small.moments[pair], only_equal)
            odd = _add_sample(odd, limits, keys[pair + 1], weights[pair + 1], small.moments[pair + 1], only_equal)
        offset += LANES
    return even[0] + odd[0], even[1] + odd[1]


@subroutine(inline=True)
def _add_sample(
    sums: tuple[Octet, Octet], limits: Octet, key: float, weight: float, moment: float, only_equal: bool
) -> tuple[Octet, Octet]:
    """The sums of weights and of moments, with one sample added in the lanes whose limit takes its key."""
    weights, moments = sums
    with_weight, with_moment = weights + weight, moments + moment
    if only_equal:
        return where_equal(limits, key, with_weight, weights), where_equal(limits, key, with_moment, moments)
    return where_at_least(limits, key, with_weight, weights), where_at_least(limits, key, with_moment, moments)


@subroutine(inline=True)
def _gini_scores(growth: Growth, keys: Floats, limits: Octet) -> tuple[Octet, Octet]:
    """For each limit, the weight on the left and the score of both sides. Each class's samples lie together."""
    small, total, offset, slot = growth.small, growth.stats.total, 0, 0
    weight = left_squares = right_squares = splat_octet(0.0)
    while slot < growth.current[0].n_present:
        left = splat_octet(0.0)
        while offset < growth.classes.ends[slot]:
            left = where_at_least(limits, keys[offset], left + small.weights[offset], left)
            offset += 1
        right = total[LANES + slot] - left
        weight, left_squares, right_squares = weight + left, left_squares + left * left, right_squares + right * right
        slot += 1
    return weight, gini_of_squares(left_squares, right_squares, weight, total[WEIGHT])


@subroutine(inline=True)
def best_limit(order: Floats, n_limits: int, least_gain: float) -> float:
    """The lowest limit among the cuts of a scored order that gain at least so much."""
    lowest, first = splat_octet(np.inf), 0
    while first < n_limits:
        limits = where_at_least(load_octet(order, GAINS + first), least_gain, load_octet(order, LIMITS + first), np.inf)
        lowest, first = lane_min(limits, lowest), first + OCTET
    return smallest_lane(lowest)


@subroutine(inline=True)
def at_most(growth: Growth, keys: Floats, limit: float) -> int:
    """The mask of the samples whose item of `keys` is at most `limit`."""
    size, mask, first = growth.current[0].size, 0, 0
    while first < size:
        mask, first = mask | lanes_at_least(limit, load_octet(keys, first)) << first, first + OCTET
    return mask & low_bits(size)


@subroutine(inline=True)
def extremes(growth: Growth, keys: Floats, mask: int) -> tuple[float, float]:
    """The lowest and the highest item of `keys` among the samples of a mask."""
    lowest, highest, first = splat_octet(np.inf), splat_octet(-np.inf), 0
    while first < growth.current[0].size:
        own = load_octet(keys, first)
        lowest = lane_min(blend(mask >> first, own, splat_octet(np.inf)), lowest)
        highest = lane_max(blend(mask >> first, own, splat_octet(-np.inf)), highest)
        first += OCTET
    return smallest_lane(lowest), largest_lane(highest)
