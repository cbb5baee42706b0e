"""From one feature's histogram in one node, the bound on its score."""

import numpy as np

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.bits import trailing_zeros
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.simd import (
    LANES,
    OCTET,
    Octet,
    Quad,
    blend,
    joined,
    lane_max,
    lanes_at_least,
    largest_lane,
    load_quad,
    splat,
    splat_octet,
    transposed,
)
from hedgerow.trees.growth.binning.table import count_groups, has_one_value
from hedgerow.trees.growth.boosting.feature_samples import is_chosen
from hedgerow.trees.growth.boosting.filling import feature_slots, histogram_of
from hedgerow.trees.growth.boosting.layout import FIRST_INDICATOR
from hedgerow.trees.growth.boosting.shortlists import FLOOR, offer_bound, shortlist_of
from hedgerow.trees.growth.criteria import min_side_weight, squared_error_scores
from hedgerow.trees.growth.records import COUNT, FREE_CATEGORIES, SQUARE_SUM, TARGET_SUM, WEIGHT
from hedgerow.trees.growth.state import Growth

# A queue lists two numbers that wait to be scanned together: their features, their nodes, and then how many they are.
PAIR = 2
QUEUED_NODES, N_QUEUED, QUEUE_SIZE = PAIR, 2 * PAIR, 2 * PAIR + 1
_LOWER_HALF = (1 << LANES) - 1  # of an octet's lanes
_MIN_OCCUPIED_BINS = 4  # by known values


@subroutine()
def bound_categories(growth: Growth, node: Record, part: int, sums: Quad, feature: int) -> None:
    """No two subsets score more than a branch for every category would. The bound pays the same discount for noise."""
    n_bins = count_groups(growth.table.features[feature])
    bins = feature_slots(growth, node, feature)
    score, n_present, least_weight = 0.0, 0, 1e-300
    for slot in range(0, (n_bins + 1) * LANES, LANES):
        is_present, moment = bins[slot + COUNT] > 0.0, bins[slot + TARGET_SUM]
        score += moment * moment * is_present / max(bins[slot + WEIGHT], least_weight)
        n_present += is_present
    n_known = n_present - (bins[n_bins * LANES + COUNT] > 0.0)
    if growth.settings.discount_categories and n_known > FREE_CATEGORIES:
        impurity = sums[SQUARE_SUM] - sums[TARGET_SUM] * sums[TARGET_SUM] / max(sums[WEIGHT], least_weight)
        noise = max(impurity / (node.size - 1), growth.status[0].least_noise_gain)
        score -= (1.0 - 1e-6) * (n_known - FREE_CATEGORIES) * noise
    if n_present > 1:
        offer_bound(growth, node, part, feature, score + 1e-9 * abs(score), False)


@subroutine()
def bound_indicators(growth: Growth, node: Record, part: int, sums: Quad) -> None:
    """Score the one cut of each of a part's indicators, eight at a time. Few come above the shortlist's floor."""
    layout, shortlist = growth.boosting.layout, shortlist_of(growth, node, part)
    quads = skip(histogram_of(growth, node), layout.part_starts[part] + FIRST_INDICATOR)
    min_weight, min_samples = min_side_weight(growth, sums[WEIGHT]), float(growth.settings.min_samples_leaf)
    for first in range(layout.indicator_starts[part], layout.indicator_starts[part + 1], OCTET):
        stats, quads = transposed(*_load_four(quads, skip(quads, LANES * LANES))), skip(quads, OCTET * LANES)
        left = stats[WEIGHT], stats[COUNT], stats[TARGET_SUM]
        scores = squared_error_scores(*left, sums, min_weight, min_samples, growth.settings.l2)
        lanes = lanes_at_least(scores, shortlist[FLOOR])
        while lanes:
            lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)
            if is_chosen(growth, node, layout.order[first + lane]):
                offer_bound(growth, node, part, layout.order[first + lane], scores[lane], True)


@subroutine()
def bound_numbers(growth: Growth, queue: Array, part: int, summed: int, sums: Quad, sibling_sums: Quad) -> None:
    """Scan a queue's histograms, four cuts at a time in each half of an octet. Offer their best scores, and empty it.

    Its nodes are `summed`, which has `sums`, and its sibling. Missing values go right, and then left. The scan runs on
    into whatever follows a histogram. No count there is negative, so such a cut leaves no sample on the right.
    """
    nodes, columns, last = growth.tree.nodes, growth.table.features, queue[N_QUEUED] - 1
    first_bins = feature_slots(growth, nodes[queue[QUEUED_NODES]], queue[0])
    last_bins = feature_slots(growth, nodes[queue[QUEUED_NODES + last]], queue[last])
    first_end, last_end = columns[queue[0]].n_bins * LANES, columns[queue[last]].n_bins * LANES
    first_sums = sums if queue[QUEUED_NODES] == summed else sibling_sums
    last_sums = sums if queue[QUEUED_NODES + last] == summed else sibling_sums
    total = _by_half(first_sums, last_sums)
    missing = _by_half(load_quad(first_bins, first_end), load_quad(last_bins, last_end))
    min_weight = joined(
        splat(min_side_weight(growth, first_sums[WEIGHT])), splat(min_side_weight(growth, last_sums[WEIGHT]))
    )
    min_samples, l2 = float(growth.settings.min_samples_leaf), growth.settings.l2
    has_missing = first_bins[first_end + COUNT] + last_bins[last_end + COUNT] > 0.0
    fourth, best = splat_octet(0.0), splat_octet(-np.inf)
    for slot in range(0, max(first_end, last_end), LANES * LANES):
        own = _load_four(skip(first_bins, slot), skip(last_bins, slot))
        first = fourth + own[0]
        second = first + own[1]
        third = second + own[2]
        fourth = third + own[3]
        weight, count, moment, _ = transposed(first, second, third, fourth)
        best = lane_max(squared_error_scores(weight, count, moment, total, min_weight, min_samples, l2), best)
        if has_missing:
            left = weight + missing[WEIGHT], count + missing[COUNT], moment + missing[TARGET_SUM]
            best = lane_max(squared_error_scores(*left, total, min_weight, min_samples, l2), best)
    for half in range(last + 1):
        feature, node = queue[half], nodes[queue[QUEUED_NODES + half]]
        if _may_hide_cuts(growth, node, feature):
            offer_bound(growth, node, part, feature, np.inf, False)
        else:
            own_best = blend(_LOWER_HALF << (half * LANES), best, splat_octet(-np.inf))
            offer_bound(growth, node, part, feature, largest_lane(own_best), True)
    queue[N_QUEUED] = 0


@subroutine(inline=True)
def _by_half(lower: Quad, upper: Quad) -> tuple[Octet, ...]:
    """An octet for each of the stats, in which each quad's fills one half."""
    both = joined(lower, upper)
    return transposed(both, both, both, both)


@subroutine(inline=True)
def _load_four(lower: Floats, upper: Floats) -> tuple[Octet, ...]:
    """The first four quads from each of two places, side by side."""
    return (
        joined(load_quad(lower, 0), load_quad(upper, 0)),
        joined(load_quad(lower, LANES), load_quad(upper, LANES)),
        joined(load_quad(lower, 2 * LANES), load_quad(upper, 2 * LANES)),
        joined(load_quad(lower, 3 * LANES), load_quad(upper, 3 * LANES)),
    )


@subroutine(inline=True)
def _may_hide_cuts(growth: Growth, node: Record, feature: int) -> bool:
    """Whether bins hold several values, and the node occupies so few that cuts between them say nothing of others."""
    column, bins, n_occupied = growth.table.features[feature], feature_slots(growth, node, feature), 0
    if column.rank_start < 0:
        return False
    for slot in range(0, column.n_bins * LANES, LANES):
        n_occupied += bins[slot + COUNT] > 0.0
        if n_occupied == _MIN_OCCUPIED_BINS:
            return False
    return True


@subroutine(inline=True)
def is_nearly_constant(growth: Growth, node: Record, feature: int) -> bool:
    """Whether too few samples for a leaf lie outside the common bin, and that is one value or the missing ones."""
    column, common_bin = growth.table.features[feature], growth.boosting.layout.common_bins[feature]
    n_common = feature_slots(growth, node, feature)[common_bin * LANES + COUNT]
    if node.size - n_common >= growth.settings.min_samples_leaf:
        return False
    return bool(
        column.rank_start < 0 or common_bin == column.n_bins or has_one_value(growth.table, feature, common_bin)
    )
