"""What makes a split good.

The *score* of some samples is minus their weight times their impurity, up to terms that are the same for a node and for
the sum of its children. The gain of a split is the children's scores minus the node's.
"""

import math
from typing import TypeAlias

import numpy as np

from hedgerow.arrays import Floats, Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.simd import (
    LANES,
    Lanes,
    Quad,
    Vector,
    blend,
    lane_max,
    lane_min,
    load_quad,
    quad,
    splat,
    store_quad,
    transposed,
    where_at_least,
)
from hedgerow.trees.growth.records import COUNT, FREE_CATEGORIES, TARGET_SUM, WEIGHT
from hedgerow.trees.growth.settings import ENTROPY, GINI, MISCLASSIFICATION, RANDOM
from hedgerow.trees.growth.state import Growth

Totals: TypeAlias = "Quad | tuple[Vector, ...]"  # a node's first quad of stats, or a vector for each of its lanes

# Most cuts leave the number of errors as it is. Gini breaks these ties, or the tree would peel off a row at a time.
_ERROR_TIE_BREAK = 1e-7
_MIN_SIDE_SHARE = 1e-13  # a side lighter than this share of the node is lost in the rounding of total - other side
_FREE_AT_RANDOM = 8  # categories in a whole column: a random cut finds less of the noise than the best one


@subroutine()
def score_of(growth: Growth, stats: Floats) -> float:
    """The score of the samples that `stats` (width,) sums, under the current node's criterion.

    With class weights c and their sum w, it is sum(c^2) / w - w for Gini's impurity, sum(c log2(c / w)) for entropy,
    and max(c) - w for misclassification.
    """
    current = growth.current[0]
    weight: float = stats[WEIGHT]
    if current.width == LANES:
        # For the output v, sum(w t^2) - sum(w (t - v)^2) - l2 v^2 = (2 sum(w t) - (sum(w) + l2) v) v
        output = best_output(growth, stats)
        return float((2.0 * stats[TARGET_SUM] - (weight + growth.settings.l2) * output) * output)
    squares = largest = information = 0.0
    for slot in range(LANES, LANES + current.n_present):
        part = stats[slot]
        squares += part * part
        largest = max(largest, part)
        if current.criterion == ENTROPY and part > 0.0:
            information += part * math.log2(part / weight)
    if current.criterion == GINI:
        return squares / weight - weight
    if current.criterion == MISCLASSIFICATION:
        return largest - weight + _ERROR_TIE_BREAK * (squares / weight - weight)
    return information


@subroutine(inline=True)
def best_output(growth: Growth, stats: Floats) -> float:
    """The output of least penalised squared error within the node's bounds, relative to its centre."""
    current = growth.current[0]
    return float(min(max(stats[TARGET_SUM] / (stats[WEIGHT] + growth.settings.l2), current.lower), current.upper))


@subroutine(inline=True)
def min_side_weight(growth: Growth, node_weight: float) -> float:
    """The weight that each side of a cut must have, in a node of this weight."""
    return max(growth.settings.min_leaf_weight * (1.0 - 1e-9), _MIN_SIDE_SHARE * node_weight)


@subroutine(inline=True)
def min_side_count(growth: Growth) -> float:
    """The samples that each side of a cut must have; -inf where one will do, since counts are then not always kept."""
    return float(growth.settings.min_samples_leaf) if growth.settings.min_samples_leaf > 1 else -np.inf


@subroutine(inline=True)
def centred_moments(weight: float, target: float, centre: float, unit: float) -> Quad:
    """One sample as the first quad of stats: (w, 1, w (t - centre) unit, 0)."""
    offset = (splat(target) - splat(centre)) * quad(0.0, 0.0, unit, 0.0) + quad(1.0, 0.0, 0.0, 0.0)
    moments: Quad = weight * offset + quad(0.0, 1.0, 0.0, 0.0)
    return moments


@subroutine(inline=True)
def moments_of(weight: float, target: float) -> Quad:
    """(w, 1, w t, w t t), as products of whole quads: putting lanes together would cost more than all the rest."""
    one = splat(1.0)
    first: Quad = blend(0b1101, splat(weight), one) * blend(0b1100, splat(target), one)
    moments: Quad = first * blend(0b1000, splat(target), one)
    return moments


@subroutine(inline=True)
def squared_error_scores(
    weight: Vector, count: Vector, moment: Vector, total: Totals, min_weight: Lanes, min_samples: float, l2: float
) -> Vector:
    """For a cut in each lane with these sums on the left, both sides' scores together; -inf if a side is too small.

    A side of weight w whose weighted targets sum to m scores m^2 / (w + l2), as in XGBoost (Chen and Guestrin, 2016).
    Bounds on the output are ignored. `total` is the first quad of both sides' stats.
    """
    right_weight, right_moment = total[WEIGHT] - weight, total[TARGET_SUM] - moment
    left, right = weight + l2, right_weight + l2
    scores = (moment * moment * right + right_moment * right_moment * left) / (left * right)
    return where_allowed(scores, weight, count, total, min_weight, min_samples)


@subroutine(inline=True)
def constrained_scores(growth: Growth, weight: Quad, moment: Quad, total: Quad, direction: float) -> Quad:
    """As `score_of` for both sides of four cuts, and -inf where their outputs would go against `direction`."""
    current, l2 = growth.current[0], splat(growth.settings.l2)
    lower, upper = splat(current.lower), splat(current.upper)
    left_weight, right_weight = weight + l2, splat(total[WEIGHT]) - weight + l2
    right_moment = splat(total[TARGET_SUM]) - moment
    left = lane_min(lane_max(moment / left_weight, lower), upper)
    right = lane_min(lane_max(right_moment / right_weight, lower), upper)
    scores = (moment + moment - left_weight * left) * left
    scores += (right_moment + right_moment - right_weight * right) * right
    return where_at_least((right - left) * splat(direction), splat(0.0), scores, splat(-np.inf))


@subroutine(inline=True)
def where_allowed(
    scores: Vector, weight: Vector, count: Vector, total: Totals, min_weight: Lanes, min_samples: float
) -> Vector:
    """The scores of cuts with these sums on the left, and -inf where a side is too small."""
    scores = where_at_least(lane_min(weight, total[WEIGHT] - weight), min_weight, scores, -np.inf)
    if min_samples > 0.0:
        scores = where_at_least(lane_min(count, total[COUNT] - count), min_samples, scores, -np.inf)
    return scores


@subroutine(inline=True)
def gini_scores(left_stats: Floats, extra: Floats, total: Floats, width: int, left_weight: Quad) -> Quad:
    """For four cuts in a row, the Gini scores of their left stats plus `extra`, and of the rest of `total`.

    `left_stats` is (4, width), and `extra` and `total` are (width,). Classes are taken four at a time.
    """
    zero, slot = (splat(0.0), splat(0.0)), LANES
    first = second = third = fourth = zero
    while slot < width:
        more, in_all = load_quad(extra, slot), load_quad(total, slot)
        first = _add_squares(first, load_quad(left_stats, slot) + more, in_all)
        second = _add_squares(second, load_quad(left_stats, slot + width) + more, in_all)
        third = _add_squares(third, load_quad(left_stats, slot + 2 * width) + more, in_all)
        fourth = _add_squares(fourth, load_quad(left_stats, slot + 3 * width) + more, in_all)
        slot += LANES
    left = transposed(first[0], second[0], third[0], fourth[0])
    right = transposed(first[1], second[1], third[1], fourth[1])
    left_squares = (left[0] + left[1]) + (left[2] + left[3])
    return gini_of_squares(left_squares, (right[0] + right[1]) + (right[2] + right[3]), left_weight, total[WEIGHT])


@subroutine(inline=True)
def gini_of_squares(left_squares: Vector, right_squares: Vector, left_weight: Vector, weight: float) -> Vector:
    """Both sides' Gini scores together, from each side's sum of its squared class weights."""
    right_weight = weight - left_weight
    scores: Vector = (left_squares * right_weight + right_squares * left_weight) / (left_weight * right_weight) - weight
    return scores


@subroutine(inline=True)
def _add_squares(sums: tuple[Quad, Quad], left: Quad, total: Quad) -> tuple[Quad, Quad]:
    """Add the squared weights of four classes, on the left and on the right, to the two running sums."""
    return sums[0] + left * left, sums[1] + (total - left) * (total - left)


@subroutine(inline=True)
def noise_gain(growth: Growth, degrees_of_freedom: int) -> float:
    """The gain that pure noise would give: the n - 1 degrees of freedom of a node of n samples share its impurity.

    Without this discount, a column with a category for every few rows would win every split.

    Among many classes, two branches can take only a part of the impurity. Of entropy, that is one bit a sample. Gini's
    is the trace of the covariance of the class indicators, of which they take one direction, whose variance is at most
    the heaviest class's share: 1 / (K - 1) of the trace for K equal classes.
    """
    current = growth.current[0]
    impurity = current.impurity
    if current.width > LANES and not growth.settings.multiway:
        heaviest = 0.0
        for slot in range(LANES, LANES + current.n_present):
            heaviest = max(heaviest, growth.stats.total[slot])
        impurity = min(impurity, growth.stats.total[WEIGHT] if current.criterion == ENTROPY else heaviest)
    return float(degrees_of_freedom * impurity / (current.size - 1))


@subroutine(inline=True)
def category_discount(growth: Growth, column: Record, n_present: int) -> float:
    """What a split of a column pays, if so many of its categories are present in the current node."""
    is_harmless = growth.settings.search == RANDOM and column.n_categories <= _FREE_AT_RANDOM
    if growth.settings.discount_categories and n_present > FREE_CATEGORIES and not is_harmless:
        n_paid = n_present - FREE_CATEGORIES
        return float(max(noise_gain(growth, n_paid), n_paid * growth.status[0].least_noise_gain))
    return 0.0


@subroutine()
def combine(result: Floats, first: Floats, factor: float, second: Floats, width: int) -> None:
    """result = first + factor * second, on `width` items, which is a multiple of four. `result` may be either input."""
    slot = 0
    while slot < width:
        store_quad(result, slot, load_quad(first, slot) + splat(factor) * load_quad(second, slot))
        slot += LANES


@subroutine()
def entropy_term(part: float, total: float) -> float:
    """-p log2 p for the share p = part / whole."""
    return -part / total * math.log2(part / total) if part > 0.0 else 0.0


@subroutine(inline=True)
def may_split(growth: Growth, node: Record) -> bool:
    """Whether the limits on leaves, depth and size let the node be split."""
    settings = growth.settings
    has_room = settings.max_leaves == 0 or growth.status[0].n_leaves < settings.max_leaves
    return bool(has_room and node.depth < settings.max_depth and node.size >= settings.min_samples_split)
