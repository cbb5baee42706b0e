"""CART's surrogate splits (Breiman et al., 1984): tests on other features, for where the node's own has no value.

The rules are those of R's rpart. A surrogate's agreement is the weight that it sends the same way as the node's test,
among the samples for which that has a value. It is kept if it beats sending all of them the heavier way, and sends at
least two samples each way.
"""

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.compiled.sorting import KEY_SHIFT, PAYLOAD_MASK
from hedgerow.trees.growth.binning.table import rank_at
from hedgerow.trees.growth.partition.routing import resolve_threshold, write_categories, write_threshold
from hedgerow.trees.growth.records import MAX_SURROGATES, SUBSET, THRESHOLD, UNROUTED
from hedgerow.trees.growth.split_search.sorted_scan import sort_samples
from hedgerow.trees.growth.state import Growth

_MIN_SAMPLES = 2


@subroutine()
def add_surrogates(growth: Growth, node: Record) -> None:
    """Append the best surrogates to the node's test, and route by them the samples that it left unrouted.

    Afterwards every sample has a branch: the heavier one, if no surrogate can tell. Overwrites the candidates.
    """
    current, n_features = growth.current[0], growth.status[0].n_features
    weights, branches = skip(growth.samples.weights, current.start), skip(growth.samples.branches, current.start)
    left = right = 0.0
    for offset in range(current.size):
        left += weights[offset] * (branches[offset] == 0)
        right += weights[offset] * (branches[offset] == 1)
    node.missing_branch = right > left
    tolerance = 1e-10 * (left + right)
    for position in range(n_features):
        candidate = growth.candidates[position]
        candidate.feature, candidate.gain, candidate.drawn = growth.features.order[position], -np.inf, np.nan
        if candidate.feature != growth.tree.tests[node.first_test].feature:
            n_keys = _sort_routed(growth, candidate.feature)
            if growth.table.features[candidate.feature].n_categories > 0:
                _match_categories(growth, candidate, n_keys, node.missing_branch)
            else:
                _match_threshold(growth, candidate, n_keys, tolerance)
    while node.n_tests <= MAX_SURROGATES:
        best = growth.candidates[0]
        for position in range(n_features):
            if growth.candidates[position].gain > best.gain + tolerance:
                best = growth.candidates[position]
        if best.gain <= max(left, right) + tolerance:
            break
        _apply_surrogate(growth, best)
        best.gain = -np.inf
        node.n_tests += 1
    for offset in range(current.size):
        if branches[offset] == UNROUTED:
            branches[offset] = node.missing_branch


@subroutine(inline=True)
def _sort_routed(growth: Growth, feature: int) -> int:
    """Sort into `sorting.keys` the samples that have both a branch and a value of the feature. Returns how many."""
    n_keys = 0
    for position in range(sort_samples(growth, feature)):
        growth.sorting.keys[n_keys] = growth.sorting.keys[position]
        sample = growth.current[0].start + (growth.sorting.keys[position] & PAYLOAD_MASK)
        n_keys += growth.samples.branches[sample] != UNROUTED
    return n_keys


@subroutine(inline=True)
def _signed_weight(growth: Growth, position: int) -> float:
    """The weight of a sorted sample: positive if it goes right, negative if it goes left."""
    sample = growth.current[0].start + (growth.sorting.keys[position] & PAYLOAD_MASK)
    return float(growth.samples.weights[sample] * (2 * growth.samples.branches[sample] - 1))


@subroutine(inline=True)
def _match_threshold(growth: Growth, candidate: Record, n_keys: int, tolerance: float) -> None:
    """Put in the candidate the threshold, in either direction, that agrees most with the node's test."""
    weight = agreement = 0.0  # of "low values go left", which starts by sending everything right
    for position in range(n_keys):
        weight += abs(_signed_weight(growth, position))
        agreement += max(_signed_weight(growth, position), 0.0)
    for n_low in range(1, n_keys - _MIN_SAMPLES + 1):
        agreement -= _signed_weight(growth, n_low - 1)
        low, high = growth.sorting.keys[n_low - 1] >> KEY_SHIFT, growth.sorting.keys[n_low] >> KEY_SHIFT
        if n_low >= _MIN_SAMPLES and low != high and max(agreement, weight - agreement) > candidate.gain + tolerance:
            candidate.gain, candidate.reverse = max(agreement, weight - agreement), weight - agreement > agreement
            candidate.kind, candidate.low, candidate.high = THRESHOLD, low, high


@subroutine(inline=True)
def _match_categories(growth: Growth, candidate: Record, n_keys: int, heavier_branch: int) -> None:
    """Make the candidate a subset, in which each category goes the way that most of its weight goes."""
    first_listed = growth.table.features[candidate.feature].category_start
    candidate.kind, candidate.n_listed = SUBSET, 0
    agreement = weight = balance = 0.0
    first = n_right = 0
    for position in range(n_keys):
        weight += abs(_signed_weight(growth, position))
        balance += _signed_weight(growth, position)
        rank = growth.sorting.keys[position] >> KEY_SHIFT
        if position + 1 == n_keys or growth.sorting.keys[position + 1] >> KEY_SHIFT != rank:
            branch = heavier_branch if balance == 0.0 else int(balance > 0.0)
            growth.categories.ranks[first_listed + candidate.n_listed] = rank
            growth.categories.branches[first_listed + candidate.n_listed] = branch
            candidate.n_listed += 1
            agreement += 0.5 * (weight + abs(balance))
            n_right += branch * (position + 1 - first)
            first, weight, balance = position + 1, 0.0, 0.0
    if min(n_right, n_keys - n_right) >= _MIN_SAMPLES:
        candidate.gain = agreement


@subroutine(inline=True)
def _apply_surrogate(growth: Growth, candidate: Record) -> None:
    """Append the candidate's test, and route by it the unrouted samples that have its feature."""
    current, n_values = growth.current[0], growth.table.features[candidate.feature].n_values
    if candidate.kind == THRESHOLD:
        write_threshold(growth, candidate)
        resolve_threshold(growth, growth.tree.tests[growth.status[0].n_tests - 1])
    else:
        for sample in range(current.start, current.start + current.size):  # an unlisted category tells nothing
            rank = rank_at(growth.table, candidate.feature, growth.samples.rows[sample])
            growth.categories.branch_of_rank[rank] = UNROUTED
        write_categories(growth, candidate)
    for sample in range(current.start, current.start + current.size):
        rank = rank_at(growth.table, candidate.feature, growth.samples.rows[sample])
        if growth.samples.branches[sample] == UNROUTED and rank < n_values:
            if candidate.kind == THRESHOLD:
                # The value may lie between the two that the threshold separates, so only the threshold can tell.
                value = growth.table.values[growth.table.features[candidate.feature].value_start + rank]
                threshold = growth.tree.tests[growth.status[0].n_tests - 1].threshold
                growth.samples.branches[sample] = (-value if candidate.reverse else value) > threshold
            else:
                growth.samples.branches[sample] = growth.categories.branch_of_rank[rank]
