"""The search for a node's split: the best on each of some features, and then the best of those."""

import math

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.lanes import LANES, larger, load_quad, splat, where_at_least
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.random import random_below
from hedgerow.trees.growth.categories import search_categories, sum_categories
from hedgerow.trees.growth.criteria import entropy_term, largest_lane, squared_error_scores
from hedgerow.trees.growth.cuts import draw_threshold, offer_missing_alone, scan_cuts
from hedgerow.trees.growth.histograms import fill_batch, take_cells
from hedgerow.trees.growth.oblique import search_linear
from hedgerow.trees.growth.sorted_rows import refine, search_ranks, to_ranks
from hedgerow.trees.growth.state import (
    ABSOLUTE_ERROR,
    BATCH,
    EXACT,
    MULTIWAY,
    NONE,
    OWN_BRANCH,
    RANDOM,
    SQUARED_ERROR,
    THRESHOLD,
    WEIGHT,
    Growth,
)
from hedgerow.trees.tree import LINEAR_FEATURE

_FEW_BINS = 16
_FEW_ENTRIES = 12
_FREE_CATEGORIES = 4


@subroutine()
def find_split(growth: Growth, node: Record) -> int:
    """The position of the winning candidate, or NONE. Past `max_features`, the search goes on until one is usable."""
    here, settings, candidates = growth.here[0], growth.settings, growth.candidates
    n_features = growth.status[0].n_features
    n_wanted = min(settings.max_features, n_features)
    # A tree takes a split of no gain, since its children may have better ones. A boosted tree has others to follow.
    to_beat = here.tolerance if settings.newton else settings.min_gain - here.tolerance
    if node.survey != NONE and n_wanted == n_features and not settings.constrained:
        to_beat = max(to_beat, _surest_gain(growth, node) * (1.0 - 1e-6) - 1e3 * here.tolerance)
    winner, n_tried, is_perfect, most_gain = NONE, 0, False, _most_gain(growth)
    while n_tried < n_features and (n_tried < n_wanted or winner == NONE) and not is_perfect:
        n_left = n_wanted - n_tried
        count = n_left if n_left <= BATCH else min(BATCH, (n_left + 1) >> 1)
        if n_left <= 0 or (here.size <= 2 + (here.width == LANES) and settings.search != RANDOM):
            count = 1
        wanted = _fill_wanted(growth, node, n_tried, count, to_beat)
        place = 0
        for position in range(n_tried, n_tried + count):
            candidate = _fresh_candidate(growth, position, growth.features[position])
            if (wanted >> (position - n_tried)) & 1:
                if not (settings.gain_ratio or settings.oblique):  # these two need every feature's own gain
                    candidate.gain = to_beat - here.tolerance
                is_binned = _is_binned(growth, candidate.feature)
                _search_feature(growth, node, candidate, is_binned, place)
                place += is_binned
            if candidate.gain > to_beat:
                winner, to_beat = position, candidate.gain + here.tolerance
        n_tried += count
        is_perfect = winner != NONE and to_beat >= most_gain and not settings.gain_ratio
    if winner != NONE and settings.gain_ratio:
        winner = _best_ratio(growth, n_tried)
    if winner != NONE and candidates[winner].coarse and candidates[winner].high != NONE:
        if settings.search == RANDOM:
            to_ranks(growth, candidates[winner])
        else:
            refine(growth, candidates[winner])
    if settings.oblique and not is_perfect:
        linear = _fresh_candidate(growth, n_tried, LINEAR_FEATURE)
        n_terms = search_linear(growth, linear, n_tried)
        if linear.gain - _discount(growth, n_terms - 1) > to_beat:
            winner = n_tried
    return winner


@subroutine(inline=True)
def _most_gain(growth: Growth) -> float:
    """What no split can beat. For a few numbers and two branches, that is the best cut in the targets' own order.

    Some feature usually reaches it, and then the others need no search. Most nodes of a regression tree are so small.
    """
    here, settings = growth.here[0], growth.settings
    is_plain = settings.n_classes == 0 and here.criterion == SQUARED_ERROR and not settings.newton
    is_binary = settings.missing != OWN_BRANCH and not settings.multiway
    if not (2 < here.size <= _FEW_ENTRIES and is_plain and is_binary and settings.search != RANDOM):
        return float(here.impurity)
    weights, targets, best = skip(growth.weights, here.start), skip(growth.targets, here.start), splat(0.0)
    for first in range(0, here.size, LANES):
        limits, weight, moment = load_quad(targets, first), splat(0.0), splat(0.0)  # any further ones do no harm
        for entry in range(here.size):
            own = where_at_least(limits, splat(targets[entry]), splat(weights[entry]), splat(0.0))
            weight += own
            moment += own * splat(targets[entry] - here.centre)
        scores = squared_error_scores(weight, weight, moment, load_quad(growth.total, 0), here.min_weight, -np.inf, 0.0)
        best = larger(scores, best)
    return largest_lane(best)


@subroutine(inline=True)
def _surest_gain(growth: Growth, node: Record) -> float:
    """The highest ceiling that the survey found. Without constraints, the feature's best cut reaches it."""
    n_features, highest = len(growth.table.features), -np.inf
    for ceiling in range(node.survey * n_features, (node.survey + 1) * n_features):
        if highest < growth.survey.ceilings[ceiling] < np.inf:
            highest = growth.survey.ceilings[ceiling]
    return float(highest - growth.here[0].score)


@subroutine(inline=True)
def _fill_wanted(growth: Growth, node: Record, first: int, count: int, to_beat: float) -> int:
    """Draw the next features, and fill the histograms of those that might gain more. Returns a bit for each such."""
    features, n_features = growth.features, growth.status[0].n_features
    wanted = n_binned = 0
    for position in range(first, first + count):
        if growth.settings.shuffle_features:
            other = position + random_below(growth.random_state, n_features - position)
            features[position], features[other] = features[other], features[position]
        feature = features[position]
        ceiling = np.inf if node.survey == NONE else growth.survey.ceilings[node.survey * len(features) + feature]
        is_wanted = (ceiling - growth.here[0].score > to_beat) & (not _is_constant(growth, node, feature))
        wanted |= is_wanted << (position - first)
        growth.batch[n_binned] = feature
        n_binned += is_wanted & _is_binned(growth, feature)
    if n_binned > 0 and node.histogram == NONE:
        fill_batch(growth, n_binned)
    return wanted


@subroutine(inline=True)
def _is_binned(growth: Growth, feature: int) -> bool:
    column, settings = growth.table.features[feature], growth.settings
    has_bins = (column.rank_start < 0) | ((settings.search != EXACT) & (column.n_categories == 0))
    return bool(has_bins & ((settings.criterion != ABSOLUTE_ERROR) | (column.n_categories > 0)))


@subroutine(inline=True)
def _fresh_candidate(growth: Growth, position: int, feature: int) -> Record:
    candidate = growth.candidates[position]
    candidate.position, candidate.feature, candidate.kind = position, feature, THRESHOLD
    candidate.gain, candidate.split_entropy, candidate.drawn = -np.inf, 0.0, np.nan
    candidate.pivot, candidate.n_cuts, candidate.coarse, candidate.reverse = NONE, 0, False, False
    return candidate


@subroutine(inline=True)
def _search_feature(growth: Growth, node: Record, candidate: Record, is_binned: bool, place: int) -> None:
    column, settings = growth.table.features[candidate.feature], growth.settings
    if column.n_categories > 0:
        if is_binned:
            n_cells = take_cells(growth, node, candidate.feature, place, growth.category_cells, 0.0)
        else:
            n_cells = sum_categories(growth, candidate.feature)
        if n_cells + growth.here[0].has_missing == 1:
            _note_constant(growth, node, candidate.feature)
        else:
            search_categories(growth, candidate, n_cells)
        if settings.discount_categories and n_cells > _FREE_CATEGORIES:
            candidate.gain -= _discount(growth, n_cells - _FREE_CATEGORIES)
        return
    n_cells = take_cells(growth, node, candidate.feature, place, growth.cells, 1.0) if is_binned else 0
    if not is_binned or (column.rank_start >= 0 and n_cells < _FEW_BINS and _is_crowded(growth, column, n_cells)):
        search_ranks(growth, candidate)
    elif n_cells + growth.here[0].has_missing == 1:
        _note_constant(growth, node, candidate.feature)
    else:
        candidate.coarse = column.rank_start >= 0
        first_values = skip(growth.table.first_value, column.bin_start)
        draw_threshold(growth, candidate, first_values, growth.cell_keys[0], growth.cell_keys[n_cells - 1])
        scan_cuts(growth, candidate, n_cells - 1)
        if growth.here[0].has_missing:
            offer_missing_alone(growth, candidate)
    if settings.c45_thresholds and candidate.n_cuts > 0:
        candidate.gain -= math.log2(candidate.n_cuts)
        if candidate.gain <= 0.0:
            candidate.gain = -np.inf


@subroutine(inline=True)
def _note_constant(growth: Growth, node: Record, feature: int) -> None:
    """It stays so in every node below. Only depth-first growth keeps the path that tells which those are."""
    if growth.settings.max_leaves == 0:
        constant = growth.constants[feature]
        constant.depth, constant.node = node.depth, growth.path[node.depth]


@subroutine(inline=True)
def _is_constant(growth: Growth, node: Record, feature: int) -> bool:
    constant = growth.constants[feature]
    return bool((constant.depth < node.depth) & (growth.path[constant.depth] == constant.node))


@subroutine()
def _is_crowded(growth: Growth, column: Record, n_cells: int) -> bool:
    """Whether one bin hides many of the node's values, so that the cuts between bins say too little."""
    here, first_rank = growth.here[0], skip(growth.table.first_rank, column.bin_start)
    if n_cells > 1 and here.size <= 2 * n_cells:
        return False
    before, weight = 0.0, growth.known[WEIGHT] if here.has_missing else growth.total[WEIGHT]
    for cell in range(n_cells):
        bin_, through = growth.cell_keys[cell], growth.cells[cell * here.width + WEIGHT]
        if first_rank[bin_ + 1] - first_rank[bin_] > 1 and (through - before) * 8.0 > weight:
            return True
        before = through
    return False


@subroutine(inline=True)
def _discount(growth: Growth, degrees_of_freedom: int) -> float:
    """The gain that pure noise would give: a node of n entries has n - 1 degrees of freedom, which share its impurity.

    Without this, a column with a category for every few rows would win every split.
    """
    here = growth.here[0]
    return float(degrees_of_freedom * here.impurity / (here.size - 1))


@subroutine()
def _best_ratio(growth: Growth, n_candidates: int) -> int:
    """C4.5's rule: the highest gain ratio among the splits of at least average gain."""
    here, weight = growth.here[0], growth.total[WEIGHT]
    total_gain, n_usable = 0.0, 0
    for position in range(n_candidates):
        if growth.candidates[position].gain > -np.inf:
            total_gain += growth.candidates[position].gain
            n_usable += 1
    least_gain = max(total_gain / n_usable, growth.settings.min_gain) - here.tolerance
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
                winner, to_beat = position, ratio + here.tolerance / candidate.split_entropy
    return winner
