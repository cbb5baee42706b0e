"""What makes a split good.

A cell's *score* is minus its weight times its impurity, up to terms that are the same for a node and for the sum of
its children. The gain of a split is the children's scores minus the node's.
"""

import math

from hedgerow.arrays import Floats
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.lanes import LANES, lane_sum, load_quad, splat, store_quad
from hedgerow.trees.growth.state import ENTROPY, GINI, MISCLASSIFICATION, TARGET_SUM, WEIGHT, Growth

# Most cuts leave the number of errors as it is. Gini breaks these ties, or the tree would peel off a row at a time.
_ERROR_TIE_BREAK = 1e-7


@subroutine()
def cell_score(growth: Growth, cell: Floats) -> float:
    here = growth.here[0]
    weight: float = cell[WEIGHT]
    if here.width == LANES:
        # For the answer v, sum(w t^2) - sum(w (t - v)^2) - l2 v^2 = (2 sum(w t) - (sum(w) + l2) v) v
        answer = best_answer(growth, cell)
        return float((2.0 * cell[TARGET_SUM] - (weight + growth.settings.l2) * answer) * answer)
    squares = largest = information = 0.0
    for slot in range(LANES, LANES + here.n_present):
        part = cell[slot]
        squares += part * part
        largest = max(largest, part)
        if here.criterion == ENTROPY and part > 0.0:
            information += part * math.log2(part / weight)
    if here.criterion == GINI:
        return squares / weight - weight
    if here.criterion == MISCLASSIFICATION:
        return largest - weight + _ERROR_TIE_BREAK * (squares / weight - weight)
    return information


@subroutine(inline=True)
def best_answer(growth: Growth, cell: Floats) -> float:
    """The number of least penalised squared error within the node's bounds, relative to its centre."""
    here = growth.here[0]
    return float(min(max(cell[TARGET_SUM] / (cell[WEIGHT] + growth.settings.l2), here.lower), here.upper))


@subroutine(inline=True)
def squared_error_scores(left_sum: float, left_weight: float, right_sum: float, right_weight: float) -> float:
    """The two sides' scores without bounds, in one division."""
    return (left_sum * left_sum * right_weight + right_sum * right_sum * left_weight) / (left_weight * right_weight)


@subroutine(inline=True)
def gini_scores(
    cell: Floats, extra: Floats, whole: Floats, width: int, left_weight: float, right_weight: float
) -> float:
    """The scores of `cell + extra` and of the rest of `whole`, four classes at a time."""
    left_squares = right_squares = splat(0.0)
    slot = LANES
    while slot < width:
        left = load_quad(cell, slot) + load_quad(extra, slot)
        right = load_quad(whole, slot) - left
        left_squares += left * left
        right_squares += right * right
        slot += LANES
    crossed = lane_sum(left_squares * splat(right_weight) + right_squares * splat(left_weight))
    return float(crossed / (left_weight * right_weight) - whole[WEIGHT])


@subroutine()
def combine(result: Floats, first: Floats, factor: float, second: Floats, width: int) -> None:
    """result = first + factor * second, for cells."""
    slot = 0
    while slot < width:
        store_quad(result, slot, load_quad(first, slot) + splat(factor) * load_quad(second, slot))
        slot += LANES


@subroutine()
def entropy_term(part: float, whole: float) -> float:
    """-p log2 p for the share p = part / whole."""
    return -part / whole * math.log2(part / whole) if part > 0.0 else 0.0
