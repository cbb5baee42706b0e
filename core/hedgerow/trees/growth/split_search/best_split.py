"""The search for a node's split: the best on each of some features, and then the best of those."""

import math

import numpy as np

from hedgerow.arrays import Array, Record
from hedgerow.compiled.bits import select
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.trees.growth.boosting.parallel import require_values, uses_gain_bounds
from hedgerow.trees.growth.boosting.shortlists import list_contenders
from hedgerow.trees.growth.criteria import category_discount, entropy_term, noise_gain
from hedgerow.trees.growth.records import BATCH, MULTIWAY, NONE, THRESHOLD, WEIGHT
from hedgerow.trees.growth.settings import ABSOLUTE_ERROR, EXACT, RANDOM, GrowthSettings
from hedgerow.trees.growth.split_search.categories import search_categories, sum_categories
from hedgerow.trees.growth.split_search.cuts import draw_threshold, scan_cuts, try_missing_alone
from hedgerow.trees.growth.split_search.feature_order import choose_features, note_constant
from hedgerow.trees.growth.split_search.histograms import fill_batch, read_histogram
from hedgerow.trees.growth.split_search.oblique import search_linear
from hedgerow.trees.growth.split_search.random_cuts import draw_cuts, try_random_cut
from hedgerow.trees.growth.split_search.small_nodes import is_small_node, search_small_node
from hedgerow.trees.growth.split_search.sorted_scan import refine, search_ranks, to_ranks
from hedgerow.trees.growth.state import Growth
from hedgerow.trees.model.tree import LINEAR_FEATURE

_SKIPPED, _HISTOGRAM, _SORTED, _RANDOM_CUT = range(4)  # how a candidate's groups are summed
_FEW_BINS = 16  # with fewer occupied, a dominant bin is looked for


@subroutine()
def find_split(growth: Growth, node: Record) -> int:
    """The position of the winning candidate, or NONE. `compute_totals` must have made `node` the current one.

    Past `max_features`, the search goes on until a feature is usable, except in a boosted tree. The winner's cut is
    never coarse, unless only missing values go right.
    """
    current, settings, candidates = growth.current[0], growth.settings, growth.candidates
    n_features = growth.status[0].n_features
    n_wanted = min(settings.max_features, n_features)
    # A tree takes a split of no gain, since its children may have better ones. A boosted tree has others to follow.
    min_gain = current.tolerance if settings.newton else settings.min_gain - current.tolerance
    if uses_gain_bounds(growth):
        n_features, min_gain = list_contenders(growth, node, min_gain)
        n_wanted = n_features
    if is_small_node(growth):
        return search_small_node(growth, node, n_wanted, min_gain)
    winner, n_tried, to_beat = _try_features(growth, node, n_wanted, n_features, min_gain)
    if winner != NONE and settings.gain_ratio:
        winner = _best_ratio(growth, n_tried)
    if winner != NONE and candidates[winner].coarse and candidates[winner].high != NONE:
        if settings.search == RANDOM:
            to_ranks(growth, candidates[winner])
        else:
            refine(growth, node, candidates[winner])
    if settings.oblique and to_beat < current.impurity:
        linear = _reset_candidate(growth, n_tried, LINEAR_FEATURE)
        n_terms = search_linear(growth, linear, n_tried)
        if linear.gain - noise_gain(growth, n_terms - 1) > to_beat:
            winner = n_tried
    return winner


@subroutine()
def _try_features(
    growth: Growth, node: Record, n_wanted: int, n_features: int, to_beat: float
) -> tuple[int, int, float]:
    """Search `n_wanted` features, a batch at a time, and more of the `n_features` while none has won.

    Returns the winner or NONE, how many have been tried, and the gain that would beat the winner.
    """
    current, settings, winner, n_tried = growth.current[0], growth.settings, NONE, 0
    while n_tried < n_features and (n_tried < n_wanted or winner == NONE):
        n_left = n_wanted - n_tried
        count = 1 if n_left <= 0 else n_left if n_left <= BATCH else min(BATCH, (n_left + 1) >> 1)
        _prepare_batch(growth, node, n_tried, count, to_beat)
        for position in range(n_tried, n_tried + count):
            candidate = growth.candidates[position]
            if candidate.method != _SKIPPED:
                if not (settings.gain_ratio or settings.oblique):  # these two need every feature's own gain
                    candidate.gain = to_beat - current.tolerance
                _search_feature(growth, node, candidate)
            if candidate.gain > to_beat:
                winner, to_beat = position, candidate.gain + current.tolerance
        n_tried += count
        if winner != NONE and to_beat >= current.impurity and not settings.gain_ratio:
            break
    return winner, n_tried, to_beat


@subroutine(inline=True)
def _prepare_batch(growth: Growth, node: Record, first: int, count: int, to_beat: float) -> None:
    """Make candidates of the next `count` features, and sum the samples for those that might beat `to_beat`."""
    current = growth.current[0]
    methods, n_binned, n_drawn = growth.features.methods, 0, 0
    may_vary = choose_features(growth, node, first, count, count)
    for position in range(first, first + count):
        feature = growth.features.order[position]
        candidate = _reset_candidate(growth, position, feature)
        bound = np.inf
        if node.bounds_row != NONE:
            bound = growth.boosting.score_bounds[feature]
        is_wanted = (bound - current.score > to_beat) & (may_vary >> (position - first) & 1 == 1)
        method = candidate.method = select(is_wanted, methods[feature], _SKIPPED)
        candidate.batch_slot = select(method == _RANDOM_CUT, n_drawn, n_binned)
        growth.histograms.features[n_binned], growth.random_cuts.candidates[n_drawn] = feature, position
        n_binned += method == _HISTOGRAM
        n_drawn += method == _RANDOM_CUT
    if n_binned > 0 and node.histogram == NONE:
        require_values(growth, node)
        fill_batch(growth, n_binned)
    if n_drawn > 0:
        require_values(growth, node)
        draw_cuts(growth, node, n_drawn)


def choose_methods(features: Array, settings: GrowthSettings) -> Array:
    """How each feature's groups are summed, (n_features,)."""
    is_number, has_ranks = features["n_categories"] == 0, features["rank_start"] >= 0
    is_exact = (settings.search == EXACT) | ~is_number
    is_sorted = (has_ranks & is_exact) | (is_number & (settings.criterion == ABSOLUTE_ERROR))
    is_drawn = (settings.search == RANDOM) & is_number & ~features["has_missing"]
    return np.where(is_sorted, _SORTED, np.where(is_drawn, _RANDOM_CUT, _HISTOGRAM)).astype(np.int8)


@subroutine(inline=True)
def _reset_candidate(growth: Growth, position: int, feature: int) -> Record:
    """The candidate at `position`, made ready for a feature and with no split yet."""
    candidate = growth.candidates[position]
    candidate.position, candidate.feature, candidate.kind = position, feature, THRESHOLD
    candidate.gain, candidate.split_entropy, candidate.drawn = -np.inf, 0.0, np.nan
    candidate.pivot, candidate.n_cuts, candidate.coarse, candidate.reverse = NONE, 0, False, False
    return candidate


@subroutine(inline=True)
def _search_feature(growth: Growth, node: Record, candidate: Record) -> None:
    """Put the feature's best split in the candidate, if it gains more than `candidate.gain`.

    Its batch must have been prepared. The feature's scratch histogram is left all zero.
    """
    column, settings = growth.table.features[candidate.feature], growth.settings
    is_binned, batch_slot = candidate.method == _HISTOGRAM, candidate.batch_slot
    if candidate.method == _RANDOM_CUT:
        try_random_cut(growth, node, candidate)
        return
    if column.n_categories > 0:
        if is_binned or node.histogram != NONE:
            n_groups = read_histogram(growth, node, candidate.feature, batch_slot, growth.categories.stats, 0.0)
        else:
            require_values(growth, node)
            n_groups = sum_categories(growth, candidate.feature)
        if n_groups + growth.current[0].has_missing == 1:
            note_constant(growth, node, candidate.feature, True)
        else:
            discount = category_discount(growth, column, n_groups)
            candidate.gain += discount
            search_categories(growth, candidate, n_groups)
            candidate.gain -= discount
        return
    n_groups = 0
    if is_binned:
        n_groups = read_histogram(growth, node, candidate.feature, batch_slot, growth.cuts.left_stats, 1.0)
    has_few_coarse_bins = column.rank_start >= 0 and n_groups < _FEW_BINS
    if not is_binned or (has_few_coarse_bins and _has_dominant_bin(growth, column, n_groups)):
        search_ranks(growth, candidate)
    elif n_groups + growth.current[0].has_missing == 1:
        note_constant(growth, node, candidate.feature, True)
    else:
        candidate.coarse = column.rank_start >= 0
        first_values = skip(growth.table.first_value, column.bin_start)
        draw_threshold(growth, candidate, first_values, growth.cuts.keys[0], growth.cuts.keys[n_groups - 1])
        scan_cuts(growth, candidate, n_groups - 1)
        if growth.current[0].has_missing:
            try_missing_alone(growth, candidate)
    if settings.c45_thresholds and candidate.n_cuts > 0:
        candidate.gain -= math.log2(candidate.n_cuts)
        if candidate.gain <= 0.0:
            candidate.gain = -np.inf


@subroutine()
def _has_dominant_bin(growth: Growth, column: Record, n_groups: int) -> bool:
    """Whether a bin of several values holds over an eighth of the weight, so that cuts between bins say too little."""
    current, first_rank = growth.current[0], skip(growth.table.first_rank, column.bin_start)
    if n_groups > 1 and current.size <= 2 * n_groups:
        return False
    before, weight = 0.0, growth.stats.known[WEIGHT] if current.has_missing else growth.stats.total[WEIGHT]
    for group in range(n_groups):
        bin_, through = growth.cuts.keys[group], growth.cuts.left_stats[group * current.width + WEIGHT]
        if first_rank[bin_ + 1] - first_rank[bin_] > 1 and (through - before) * 8.0 > weight:
            return True
        before = through
    return False


@subroutine()
def _best_ratio(growth: Growth, n_candidates: int) -> int:
    """C4.5's winner (Quinlan, 1993): the highest gain ratio among the splits of at least average gain."""
    current, weight = growth.current[0], growth.stats.total[WEIGHT]
    total_gain, n_usable = 0.0, 0
    for position in range(n_candidates):
        if growth.candidates[position].gain > -np.inf:
            total_gain += growth.candidates[position].gain
            n_usable += 1
    least_gain = max(total_gain / n_usable, growth.settings.min_gain) - current.tolerance
    winner, to_beat = NONE, -np.inf
    for position in range(n_candidates):
        candidate = growth.candidates[position]
        if candidate.gain >= least_gain:
            if candidate.kind != MULTIWAY:
                left, right = candidate.left_weight, candidate.right_weight
                candidate.split_entropy = entropy_term(left, weight) + entropy_term(right, weight)
                candidate.split_entropy += entropy_term(weight - left - right, weight)
            ratio = candidate.gain / candidate.split_entropy
            if ratio > to_beat:
                winner, to_beat = position, ratio + current.tolerance / candidate.split_entropy
    return winner
