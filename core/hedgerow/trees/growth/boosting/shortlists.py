"""The features whose bound may let them win a node. Each part keeps a *shortlist* for each of two children.

A bound is *attained* if some allowed cut has that very score. Only features that come close to the highest attained
bound are searched. A part knows only its own bounds so far, so it lists those features and a few more.
"""

import numpy as np

from hedgerow.arrays import Floats, Record
from hedgerow.compiled.bits import trailing_zeros
from hedgerow.compiled.byte_masks import MASK_WIDTH, take_flags
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.trees.growth.boosting.feature_samples import choose_node_features, chosen_features
from hedgerow.trees.growth.records import NONE
from hedgerow.trees.growth.state import Growth

# A shortlist holds the floor that a bound must exceed, where the list ends, and then pairs of a feature and its bound.
FLOOR, _END, FIRST_PAIR = range(3)
_CLOSE = 1.0 - 1e-6  # a bound and the search round differently


@subroutine(inline=True)
def shortlist_of(growth: Growth, node: Record, part: int) -> Floats:
    return skip(growth.boosting.shortlists, (2 * part + node.bounds_row) * growth.boosting.shortlist_size)


@subroutine(inline=True)
def clear_shortlist(growth: Growth, node: Record, part: int) -> None:
    shortlist = shortlist_of(growth, node, part)
    shortlist[FLOOR], shortlist[_END] = 0.0, FIRST_PAIR


@subroutine(inline=True)
def offer_bound(growth: Growth, node: Record, part: int, feature: int, bound: float, is_best_cut: bool) -> None:
    """List a feature if its bound is high enough. The score of its best cut is attained, unless it is constrained."""
    shortlist = shortlist_of(growth, node, part)
    if bound > shortlist[FLOOR]:
        end = int(shortlist[_END])
        shortlist[end], shortlist[end + 1], shortlist[_END] = feature, bound, end + 2
        if is_best_cut and growth.features.monotonic[feature] == 0 and node.lower == -np.inf and node.upper == np.inf:
            shortlist[FLOOR] = max(shortlist[FLOOR], _CLOSE * bound)


@subroutine(inline=True)
def list_contenders(growth: Growth, node: Record, min_gain: float) -> tuple[int, float]:
    """Put in `features.order` those of the current node's features that may win, in the layout's order.

    Their bounds go to `boosting.score_bounds`. Returns their number, and a gain that the winner is known to exceed.
    """
    boosting, current, floor, n_listed = growth.boosting, growth.current[0], 0.0, 0
    if node.bounds_row == NONE:
        choose_node_features(growth, node, 0)
        for position in range(boosting.choices[0].count):
            growth.features.order[position] = chosen_features(growth, 0)[position]
        return boosting.choices[0].count, min_gain
    for part in range(boosting.n_parts):
        floor = max(floor, shortlist_of(growth, node, part)[FLOOR])
    for part in range(boosting.n_parts):
        shortlist = shortlist_of(growth, node, part)
        for pair in range(FIRST_PAIR, int(shortlist[_END]), 2):
            feature, bound = int(shortlist[pair]), shortlist[pair + 1]
            boosting.score_bounds[feature] = bound
            boosting.is_contender[boosting.layout.positions[feature]] = bound > floor
    for first in range(0, len(boosting.layout.order), MASK_WIDTH):
        contenders = take_flags(boosting.is_contender, first)
        while contenders:
            growth.features.order[n_listed] = boosting.layout.order[first + trailing_zeros(contenders)]
            n_listed, contenders = n_listed + 1, contenders & (contenders - 1)
    return n_listed, max(min_gain, floor - current.score - 1e3 * current.tolerance) if floor > 0.0 else min_gain
