"""Cells from a histogram over a feature's bins."""

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.lanes import LANES, lane_sum, load_quad, quad, splat, store_quad, take_flags, trailing_zeros
from hedgerow.compiled.pointers import skip
from hedgerow.trees.growth.criteria import combine
from hedgerow.trees.growth.ranking import MAX_BINS
from hedgerow.trees.growth.state import ENTRIES, HISTOGRAM_BINS, MOMENT_HISTOGRAM, Growth
from hedgerow.trees.growth.survey import kept_histogram

_MOMENTS, _CLASSES = range(2)


@subroutine()
def fill_batch(growth: Growth, n_features: int) -> None:
    """Sum the examined node's entries into the scratch histograms of the features in `growth.batch`."""
    here = growth.here[0]
    if here.width > LANES:
        _fill(growth, n_features, growth.class_histograms, _CLASSES)
    if here.width == LANES or growth.settings.min_leaf_entries > 1:
        _fill(growth, n_features, growth.moment_histograms, _MOMENTS)


@subroutine(inline=True)
def _fill(growth: Growth, n_features: int, histograms: Floats, kind: int) -> None:
    """One pass serves up to four features. Their additions overlap even when rows keep hitting one bin."""
    here = growth.here[0]
    centre, unit = here.centre, here.unit
    stride = here.width - LANES if kind == _CLASSES else LANES
    first = _destination(growth, 0, n_features, histograms, stride)
    second = _destination(growth, 1, n_features, histograms, stride)
    third = _destination(growth, 2, n_features, histograms, stride)
    fourth = _destination(growth, 3, n_features, histograms, stride)
    rows, weights, targets, class_slots = growth.rows, growth.weights, growth.targets, growth.class_slots
    for entry in range(here.start, here.start + here.size):
        row, weight, target = rows[entry], weights[entry], targets[entry]
        slot = class_slots[int(target)] if kind == _CLASSES else 0
        moment = weight * ((target - centre) * unit)
        _add(first, row, stride, slot, weight, moment, kind)
        if n_features > 1:
            _add(second, row, stride, slot, weight, moment, kind)
            if n_features > 2:
                _add(third, row, stride, slot, weight, moment, kind)
                if n_features > 3:
                    _add(fourth, row, stride, slot, weight, moment, kind)


@subroutine(inline=True)
def _destination(
    growth: Growth, place: int, n_features: int, histograms: Floats, stride: int
) -> tuple[Array, Floats, Array]:
    """A feature's bins, its histogram, and the flags that mark its occupied bins."""
    bins = skip(growth.table.bins, growth.batch[min(place, n_features - 1)] * growth.table.n_rows)
    return bins, skip(histograms, place * HISTOGRAM_BINS * stride), skip(growth.occupied, place * MAX_BINS)


@subroutine(inline=True)
def _add(
    destination: tuple[Array, Floats, Array], row: int, stride: int, slot: int, weight: float, moment: float, kind: int
) -> None:
    bins, histogram, occupied = destination
    bin_ = bins[row]
    if kind == _CLASSES:
        histogram[bin_ * stride + slot] += weight
    else:
        store_quad(histogram, bin_ * LANES, load_quad(histogram, bin_ * LANES) + quad(weight, 1.0, moment, 0.0))
    occupied[bin_] = 1


@subroutine(inline=True)
def drain(growth: Growth, place: int, n_bins: int, cells: Floats, carry: float) -> int:
    """Move the occupied bins of a scratch histogram to `cells`, each plus `carry` times the cell before it."""
    width, keys = growth.here[0].width, growth.cell_keys
    moments = skip(growth.moment_histograms, place * MOMENT_HISTOGRAM)
    classes = skip(growth.class_histograms, place * HISTOGRAM_BINS * (width - LANES))
    has_moments = width == LANES or growth.settings.min_leaf_entries > 1
    n_cells, sums, previous = 0, splat(0.0), growth.zero
    for first_bin in range(0, min(n_bins + 1, MAX_BINS), 64):
        occupied = take_flags(growth.occupied, place * MAX_BINS + first_bin)
        while occupied:
            bin_ = first_bin + trailing_zeros(occupied)
            occupied &= occupied - 1
            cell = skip(cells, n_cells * width)
            if has_moments:
                sums = sums * splat(carry) + load_quad(moments, bin_ * LANES)
                store_quad(moments, bin_ * LANES, splat(0.0))
            if width > LANES:
                weight = _drain_classes(skip(classes, bin_ * (width - LANES)), previous, carry, cell, width)
                store_quad(cell, 0, quad(weight, sums[ENTRIES], 0.0, 0.0))
            else:
                store_quad(cell, 0, sums)
            keys[n_cells] = bin_
            previous = cell
            n_cells += 1
    return n_cells


@subroutine(inline=True)
def _drain_classes(bin_weights: Floats, previous: Floats, carry: float, cell: Floats, width: int) -> float:
    total = splat(0.0)
    slot = LANES
    while slot < width:
        sums = load_quad(previous, slot) * splat(carry) + load_quad(bin_weights, slot - LANES)
        store_quad(bin_weights, slot - LANES, splat(0.0))
        store_quad(cell, slot, sums)
        total += sums
        slot += LANES
    return lane_sum(total)


@subroutine()
def read_kept(growth: Growth, histogram: int, feature: int, cells: Floats, carry: float) -> int:
    """As `drain`, from a histogram that a survey kept, which stays as it is."""
    column, keys = growth.table.features[feature], growth.cell_keys
    bins = skip(kept_histogram(growth, histogram), growth.survey.feature_starts[feature])
    n_cells, sums = 0, splat(0.0)
    for bin_ in range(column.n_bins + 1):
        found = load_quad(bins, bin_ * LANES)
        if found[ENTRIES] > 0.0:
            sums = sums * splat(carry) + found
            store_quad(cells, n_cells * LANES, sums)
            keys[n_cells] = bin_
            n_cells += 1
    return n_cells


@subroutine(inline=True)
def set_aside_missing(growth: Growth, n_cells: int, missing_bin: int, cells: Floats, carry: float) -> int:
    """Move the last cell to `growth.missing` if it holds the missing values. Returns how many cells are left."""
    here = growth.here[0]
    here.has_missing = growth.cell_keys[n_cells - 1] == missing_bin
    if not here.has_missing:
        return n_cells
    before = skip(cells, (n_cells - 2) * here.width) if n_cells > 1 else growth.zero
    combine(growth.missing, skip(cells, (n_cells - 1) * here.width), -carry, before, here.width)
    combine(growth.known, growth.total, -1.0, growth.missing, here.width)
    return n_cells - 1
