"""Cells for random thresholds. One cut needs only the sums on its left, so four features take two plain passes."""

import numpy as np

from hedgerow.arrays import Record
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.lanes import (
    LANES,
    byte_lanes,
    larger,
    load_quad,
    quad,
    smaller,
    splat,
    store_quad,
    where_at_least,
)
from hedgerow.compiled.pointers import local_words, skip
from hedgerow.trees.growth.criteria import squared_error_scores
from hedgerow.trees.growth.cuts import draw_threshold, scan_cuts
from hedgerow.trees.growth.features import note_constant
from hedgerow.trees.growth.ranking import bins_for
from hedgerow.trees.growth.sorted_rows import search_ranks
from hedgerow.trees.growth.state import BATCH, NONE, Growth

_LEAST_SPAN = 3  # of bins that hold several values each; within fewer, the threshold is drawn among the ranks
# Quads of `growth.drawn_sums`, with a lane for each feature. The last is followed by one more for each class.
_LOWEST, _HIGHEST, _PIVOTS, _SCORES, _WEIGHT, _ENTRIES, _MOMENT, _BY_CLASS = range(0, 8 * LANES, LANES)


@subroutine()
def sum_random_cuts(growth: Growth, count: int) -> None:
    """Draw a threshold for each candidate in `growth.drawn_batch`, and sum the entries on its left."""
    table, sums = growth.table, growth.drawn_sums
    _gather_bins(growth, count)
    for place in range(count):
        candidate = growth.candidates[growth.drawn_batch[place]]
        first_values = skip(table.first_value, table.features[candidate.feature].bin_start)
        draw_threshold(growth, candidate, first_values, int(sums[_LOWEST + place]), int(sums[_HIGHEST + place]))
        sums[_PIVOTS + place] = candidate.pivot
    _sum_left_sides(growth)


@subroutine(inline=True)
def _gather_bins(growth: Growth, count: int) -> None:
    """Put each entry's four bins in one word of `growth.branches`, and find their ranges."""
    here, rows, words = growth.here[0], growth.rows, growth.branches
    bins, feature_step, row_step = bins_for(growth.table, here.size)
    columns, lowest, highest = local_words(BATCH), splat(np.inf), splat(0.0)
    for place in range(BATCH):
        columns[place] = growth.candidates[growth.drawn_batch[min(place, count - 1)]].feature * feature_step
    entry, end = here.start, here.start + here.size
    while entry < end:
        own, word = skip(bins, rows[entry] * row_step), 0
        for place in range(BATCH):
            word |= own[columns[place]] << (8 * place)
        words[entry] = word
        lowest, highest = smaller(byte_lanes(word), lowest), larger(byte_lanes(word), highest)
        entry += 1
    store_quad(growth.drawn_sums, _LOWEST, lowest)
    store_quad(growth.drawn_sums, _HIGHEST, highest)


@subroutine(inline=True)
def _sum_left_sides(growth: Growth) -> None:
    here, sums, words, weights, targets = (
        growth.here[0],
        growth.drawn_sums,
        growth.branches,
        growth.weights,
        growth.targets,
    )
    class_slots, centre, unit, has_classes = growth.class_slots, here.centre, here.unit, here.width > LANES
    pivots, weight, entries, moment = load_quad(sums, _PIVOTS), splat(0.0), splat(0.0), splat(0.0)
    for entry in range(here.start, here.start + here.size):
        is_left = where_at_least(pivots, byte_lanes(words[entry]), splat(1.0), splat(0.0))
        own = is_left * splat(weights[entry])
        weight, entries = weight + own, entries + is_left
        if has_classes:  # their entries are adjacent, so this leaves the weight up to and including each
            store_quad(sums, _BY_CLASS + class_slots[int(targets[entry])] * LANES, weight)
        else:
            moment += own * splat((targets[entry] - centre) * unit)
    store_quad(sums, _WEIGHT, weight)
    store_quad(sums, _ENTRIES, entries)
    store_quad(sums, _MOMENT, moment)
    scores = squared_error_scores(weight, entries, moment, load_quad(growth.total, 0), here.min_weight, 1.0, 0.0)
    store_quad(sums, _SCORES, splat(np.inf) if has_classes else scores)


@subroutine(inline=True)
def offer_random_cut(growth: Growth, node: Record, candidate: Record, place: int) -> None:
    here, cell, sums = growth.here[0], growth.cells, skip(growth.drawn_sums, place)
    pivot, candidate.pivot, here.has_missing = candidate.pivot, NONE, False
    is_coarse = growth.table.features[candidate.feature].rank_start >= 0
    if is_coarse and sums[_HIGHEST] - sums[_LOWEST] < _LEAST_SPAN:
        search_ranks(growth, candidate)
    elif pivot == NONE:
        note_constant(growth, node, candidate.feature)
    elif sums[_SCORES] > candidate.gain:
        store_quad(cell, 0, quad(sums[_WEIGHT], sums[_ENTRIES], sums[_MOMENT], 0.0))
        before = 0.0
        for slot in range(here.width - LANES):
            through = sums[_BY_CLASS + min(slot, here.n_present - 1) * LANES]
            cell[LANES + slot], before = through - before, through
        growth.cell_keys[0], growth.cell_keys[1], candidate.coarse = pivot, pivot + 1, is_coarse
        scan_cuts(growth, candidate, 1)
