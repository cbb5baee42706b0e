"""Splits on a categorical feature: two subsets, or one branch per category.

Both start from the stats of each category in `categories.stats`, and leave the categories' ranks and branches in the
feature's range of `categories.ranks` and `categories.branches`.
"""

import numpy as np

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.bits import trailing_zeros
from hedgerow.compiled.byte_masks import MASK_WIDTH, take_flags
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.random import random_below, random_uniform, random_word
from hedgerow.compiled.simd import LANES, blend, lane_sum, load_quad, splat, store_quad
from hedgerow.compiled.sorting import KEY_SHIFT, radix_argsort
from hedgerow.trees.growth.binning.table import rank_at
from hedgerow.trees.growth.criteria import centred_moments, combine, entropy_term, score_of
from hedgerow.trees.growth.records import COUNT, HEAVIEST_BRANCH, MULTIWAY, NONE, SUBSET, TARGET_SUM, WEIGHT
from hedgerow.trees.growth.settings import ABSOLUTE_ERROR, EXACT, LEARNED, OWN_BRANCH, RANDOM, SQUARED_ERROR
from hedgerow.trees.growth.split_search.cuts import scan_cuts, try_missing_alone
from hedgerow.trees.growth.split_search.histograms import split_off_missing
from hedgerow.trees.growth.split_search.sorted_scan import add_to_class, search_keys, sort_keys
from hedgerow.trees.growth.state import Growth


@subroutine()
def sum_categories(growth: Growth, feature: int) -> int:
    """Fill `categories.stats` and `cuts.keys` for a feature with more categories than bins.

    Returns how many are present. Missing values go to `stats.missing`.
    """
    current, table, samples, categories = growth.current[0], growth.table, growth.samples, growth.categories
    column, by_rank, is_present = table.features[feature], categories.by_rank, categories.is_present
    rows, weights, targets, ranks = samples.rows, samples.weights, samples.targets, skip(table.ranks, column.rank_start)
    width, centre, unit, n_ranked, n_groups = current.width, current.centre, current.unit, table.n_ranked, 0
    for sample in range(current.start, current.start + current.size):
        rank = ranks[rows[sample] * n_ranked]
        stats, is_present[rank] = skip(by_rank, rank * width), 1
        store_quad(stats, 0, load_quad(stats, 0) + centred_moments(weights[sample], targets[sample], centre, unit))
        if width > LANES:
            add_to_class(growth, stats, weights[sample], targets[sample])
    for first_rank in range(0, column.n_values + 1, MASK_WIDTH):
        present = take_flags(is_present, first_rank)
        while present:
            rank, present, slot = first_rank + trailing_zeros(present), present & (present - 1), 0
            while slot < width:
                store_quad(categories.stats, n_groups * width + slot, load_quad(by_rank, rank * width + slot))
                store_quad(by_rank, rank * width + slot, splat(0.0))
                slot += LANES
            growth.cuts.keys[n_groups] = rank
            n_groups += 1
    return split_off_missing(growth, n_groups, column.n_values, categories.stats, 0.0)


@subroutine(inline=True)
def _may_gain_more(growth: Growth, candidate: Record, n_groups: int) -> bool:
    """False if not even a branch for every category would beat the candidate. Under plain squared error only."""
    current, stats = growth.current[0], growth.categories.stats
    if current.criterion != SQUARED_ERROR or growth.settings.newton or growth.settings.missing != LEARNED:
        return True
    gain = 0.0
    for group in range(n_groups + current.has_missing):
        gain += stats[group * LANES + TARGET_SUM] ** 2 / stats[group * LANES + WEIGHT]
    return bool(gain > candidate.gain)


@subroutine()
def search_categories(growth: Growth, candidate: Record, n_groups: int) -> None:
    """Improve the candidate by a split of the `n_groups` categories whose stats and keys have been filled in."""
    if not _may_gain_more(growth, candidate, n_groups):
        return
    ranks = skip(growth.categories.ranks, growth.table.features[candidate.feature].category_start)
    for group in range(n_groups):
        ranks[group] = growth.cuts.keys[group]
    candidate.n_listed = n_groups
    if growth.settings.multiway:
        _score_multiway(growth, candidate, n_groups)
    else:
        _search_subsets(growth, candidate, n_groups)


@subroutine(inline=True)
def _search_subsets(growth: Growth, candidate: Record, n_groups: int) -> None:
    """Order the categories and cut that order.

    Ordering by mean target finds the best subset for squared error and for two classes (Breiman et al., 1984). With
    more classes, an exact search orders by the share of each class in turn, and any other search by the share of the
    classes that `draw_classes` gives. A tree of random thresholds cuts the order at a random place.
    """
    current, settings = growth.current[0], growth.settings
    candidate.kind = SUBSET
    first_lane, n_orders, drawn = TARGET_SUM, 1, 0
    if current.width > LANES:
        first_lane = LANES
        if settings.search != EXACT:
            drawn = draw_classes(growth)
        elif current.n_present > 2 and n_groups > 2:
            n_orders = current.n_present
    means, order = growth.categories.means, growth.categories.order
    branches = skip(growth.categories.branches, growth.table.features[candidate.feature].category_start)
    for lane in range(first_lane, first_lane + n_orders):
        for group in range(n_groups):
            sums = skip(growth.categories.stats, group * current.width)
            means[group] = (_weight_of_classes(sums, current.width, drawn) if drawn else sums[lane]) / sums[WEIGHT]
        radix_argsort(means, n_groups, order, growth.sorting.keys, growth.sorting.spare, growth.sorting.buckets)
        if settings.search == RANDOM and n_groups > 1:
            candidate.pivot = _draw_place(growth, means, order, n_groups)
        gain = candidate.gain
        _cut_order(growth, candidate, n_groups)
        for place in range(n_groups if candidate.gain > gain else 0):
            branches[order[place]] = candidate.high != NONE and place > candidate.low


@subroutine(inline=True)
def draw_classes(growth: Growth) -> int:
    """About half of the current node's classes, as a word with a bit for each slot, modulo 64.

    A random sample's class is in, that of a sample of another class is out, and a coin decides for the rest. Parting
    K classes then takes about log K splits on a column. By one class's share it would take K, and the splits on other
    columns in between would use up the samples.
    """
    current, ends = growth.current[0], growth.classes.ends
    targets = skip(growth.samples.targets, current.start)
    inside = growth.classes.slots[int(targets[random_below(growth.random_state, current.size)])]
    start = ends[inside - 1] if inside > 0 else 0
    other = random_below(growth.random_state, current.size - (ends[inside] - start))
    outside = growth.classes.slots[int(targets[other + (other >= start) * (ends[inside] - start)])]
    return int(np.int64(random_word(growth.random_state)) & ~(1 << (outside & 63)) | 1 << (inside & 63))


@subroutine(inline=True)
def _weight_of_classes(stats: Floats, width: int, drawn: int) -> float:
    """The weight in `stats` (width,) of the classes that `draw_classes` gave."""
    sums, slot = splat(0.0), 0
    while LANES + slot < width:
        sums, slot = sums + blend(drawn >> (slot & 63), load_quad(stats, LANES + slot), splat(0.0)), slot + LANES
    return lane_sum(sums)


@subroutine(inline=True)
def _draw_place(growth: Growth, means: Floats, order: Array, n_groups: int) -> int:
    """The last place in the order whose mean is at most a threshold drawn between the lowest and the highest."""
    lowest, n_left = means[order[0]], 0
    drawn = lowest + random_uniform(growth.random_state) * (means[order[n_groups - 1]] - lowest)
    for group in range(n_groups):
        n_left += means[group] <= drawn
    return min(n_left, n_groups - 1) - 1


@subroutine(inline=True)
def _cut_order(growth: Growth, candidate: Record, n_groups: int) -> None:
    """Improve the candidate by the best cut of `categories.order`. The keys of the cuts are places in that order."""
    current, order = growth.current[0], growth.categories.order
    if current.criterion == ABSOLUTE_ERROR:
        search_keys(growth, candidate, _sort_by_place(growth, candidate.feature, n_groups))
        return
    previous = growth.stats.zero
    for place in range(n_groups):
        stats = skip(growth.cuts.left_stats, place * current.width)
        own = skip(growth.categories.stats, order[place] * current.width)
        store_quad(stats, 0, load_quad(previous, 0) + load_quad(own, 0))
        if current.width > LANES:
            combine(stats, previous, 1.0, own, current.width)
        growth.cuts.keys[place] = place
        previous = stats
    scan_cuts(growth, candidate, n_groups - 1)
    if current.has_missing:
        try_missing_alone(growth, candidate)


@subroutine()
def _sort_by_place(growth: Growth, feature: int, n_groups: int) -> int:
    """Sort the node's samples by their category's place in `categories.order`. Returns how many have a value."""
    current, column, place_of_rank = growth.current[0], growth.table.features[feature], growth.categories.place_of_rank
    for place in range(n_groups):
        place_of_rank[growth.categories.ranks[column.category_start + growth.categories.order[place]]] = place
    place_of_rank[column.n_values] = n_groups
    for offset in range(current.size):
        rank = rank_at(growth.table, feature, growth.samples.rows[current.start + offset])
        growth.sorting.keys[offset] = (place_of_rank[rank] << KEY_SHIFT) | offset
    return sort_keys(growth, n_groups)


@subroutine(inline=True)
def _score_multiway(growth: Growth, candidate: Record, n_groups: int) -> None:
    """One branch per category present, then one for all absent ones, then one for missing values if they have theirs.

    As in C4.5, the limits on a leaf's size bind two of the branches, not all.
    """
    current, settings, column = growth.current[0], growth.settings, growth.table.features[candidate.feature]
    weight = growth.stats.total[WEIGHT]
    candidate.kind, candidate.missing_branch = MULTIWAY, HEAVIEST_BRANCH
    candidate.n_branches = n_groups + (n_groups < column.n_categories)
    score, best_merge, n_large = 0.0, -np.inf, 0
    for branch in range(n_groups):
        stats = skip(growth.categories.stats, branch * current.width)
        growth.categories.branches[column.category_start + branch] = branch
        own_score = score_of(growth, stats)
        score += own_score
        candidate.split_entropy += entropy_term(stats[WEIGHT], weight)
        n_large += stats[WEIGHT] >= current.min_weight and max(stats[COUNT], 1.0) >= settings.min_samples_leaf
        if current.has_missing and settings.missing == LEARNED:
            combine(growth.stats.left, stats, 1.0, growth.stats.missing, current.width)
            merge = score_of(growth, growth.stats.left) - own_score
            if merge > best_merge + current.tolerance:
                best_merge, candidate.missing_branch = merge, branch
    unsplit = current.score
    if current.has_missing:
        candidate.split_entropy += entropy_term(growth.stats.missing[WEIGHT], weight)
        if settings.missing == LEARNED and n_groups > 1:
            score += best_merge
        elif settings.missing == LEARNED or settings.missing == OWN_BRANCH:
            score += score_of(growth, growth.stats.missing)
            n_large += growth.stats.missing[WEIGHT] >= current.min_weight
            candidate.missing_branch = candidate.n_branches
            candidate.n_branches += 1
        else:
            unsplit = score_of(growth, growth.stats.known)
    if n_large >= 2:
        candidate.gain = score - unsplit
