"""A feature's groups from a histogram over its bins, in time linear in the node's size."""

from hedgerow.arrays import Floats, Record
from hedgerow.compiled.bits import low_bits, trailing_zeros
from hedgerow.compiled.byte_masks import MASK_WIDTH, take_flags
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import local_words, skip
from hedgerow.compiled.simd import (
    LANES,
    OCTET,
    lane_sum,
    lanes_at_least,
    load_octet,
    load_quad,
    quad,
    splat,
    store_quad,
    where_at_least,
)
from hedgerow.trees.growth.binning.table import MAX_BINS, bins_for, count_groups
from hedgerow.trees.growth.boosting.filling import feature_histogram
from hedgerow.trees.growth.criteria import centred_moments, combine
from hedgerow.trees.growth.records import BATCH, COUNT, HISTOGRAM_BINS, MOMENT_HISTOGRAM, NONE
from hedgerow.trees.growth.state import Growth

_MOMENTS, _CLASSES, _TWO_CLASSES = range(3)  # what a histogram sums


@subroutine()
def fill_batch(growth: Growth, n_features: int) -> None:
    """Sum the current node's samples into the scratch histograms of the first `n_features` of the batch.

    Unless they hold two classes, the occupied bins are flagged: in a small node sample by sample, and in a large one by
    looking at every bin. Each histogram must then be read by `read_histogram`, which clears it.
    """
    if _sums_two_classes(growth):
        _fill(growth, n_features, growth.histograms.moments, _TWO_CLASSES, False)
        return
    current, n_bins = growth.current[0], 0
    for batch_slot in range(n_features):
        n_bins += growth.table.features[growth.histograms.features[batch_slot]].n_bins
    is_large = 2 * current.size * n_features > (n_bins + 32) * current.width
    if current.width > LANES:
        if is_large:
            _fill(growth, n_features, growth.histograms.classes, _CLASSES, False)
        else:
            _fill(growth, n_features, growth.histograms.classes, _CLASSES, True)
    if current.width == LANES or growth.settings.min_samples_leaf > 1:
        if is_large:
            _fill(growth, n_features, growth.histograms.moments, _MOMENTS, False)
        else:
            _fill(growth, n_features, growth.histograms.moments, _MOMENTS, True)
    for batch_slot in range(n_features * is_large):
        _flag_occupied(growth, batch_slot)


@subroutine(inline=True)
def _sums_two_classes(growth: Growth) -> bool:
    """Whether the weights of two classes tell all of a bin's moments. They are then kept as (2, HISTOGRAM_BINS)."""
    settings = growth.settings
    return bool(settings.n_classes > 0 and settings.min_samples_leaf == 1 and growth.current[0].width == LANES)


@subroutine(inline=True)
def _fill(growth: Growth, n_features: int, histograms: Floats, kind: int, flags: bool) -> None:
    """Add each sample's moments, or its weight under its class, to its bin of every feature in the batch.

    One pass serves up to eight features, whose additions overlap even when rows keep hitting one bin. Each sample's
    bins are loaded a turn early: a store whose address is not known yet holds up the loads behind it.
    """
    current, occupied, start = growth.current[0], growth.histograms.occupied, growth.current[0].start
    bins, feature_step, row_step = bins_for(growth.table, current.size)
    rows = skip(growth.samples.rows, start)
    weights = skip(growth.samples.weights, start)
    targets = skip(growth.samples.targets, start)
    centre, unit = current.centre, current.unit
    per_bin = current.width - LANES if kind == _CLASSES else LANES
    class_step, bin_step = (HISTOGRAM_BINS, 1) if kind == _TWO_CLASSES else (1, per_bin)
    columns, next_bins, offset = local_words(BATCH), local_words(BATCH), 0
    for batch_slot in range(BATCH):
        columns[batch_slot] = growth.histograms.features[min(batch_slot, n_features - 1)] * feature_step
        next_bins[batch_slot] = bins[columns[batch_slot] + rows[0] * row_step]
    for class_slot in range(1 if kind == _MOMENTS else current.n_present):
        sums = skip(histograms, class_slot * class_step)
        end = current.size if kind == _MOMENTS else growth.classes.ends[class_slot]
        while offset < end:
            next_row, weight = rows[offset + 1] * row_step, weights[offset]
            moments = centred_moments(weight, targets[offset], centre, unit)
            for batch_slot in range(BATCH):
                if batch_slot == 0 or batch_slot < n_features:
                    bin_, next_bins[batch_slot] = next_bins[batch_slot], bins[columns[batch_slot] + next_row]
                    slot = batch_slot * HISTOGRAM_BINS * per_bin + bin_ * bin_step
                    if kind == _MOMENTS:
                        store_quad(sums, slot, load_quad(sums, slot) + moments)
                    else:
                        sums[slot] += weight
                    if flags:
                        occupied[batch_slot * MAX_BINS + bin_] = 1
            offset += 1


@subroutine(inline=True)
def _flag_occupied(growth: Growth, batch_slot: int) -> None:
    """Flag the bins of one scratch histogram that hold any weight."""
    width, flags = growth.current[0].width, skip(growth.histograms.occupied, batch_slot * MAX_BINS)
    histograms, stride = growth.histograms.moments, LANES
    if width > LANES:
        histograms, stride = growth.histograms.classes, width - LANES
    for bin_ in range(min(growth.table.features[growth.histograms.features[batch_slot]].n_bins + 1, MAX_BINS)):
        stats = skip(histograms, (batch_slot * HISTOGRAM_BINS + bin_) * stride)
        sums = load_quad(stats, 0)
        for slot in range(LANES, stride, LANES):
            sums += load_quad(stats, slot)
        flags[bin_] = lanes_at_least(splat(0.0), sums) != (1 << LANES) - 1


@subroutine(inline=True)
def _drain(growth: Growth, batch_slot: int, n_bins: int, out: Floats, cumulative: float) -> int:
    """Move the occupied bins of a scratch histogram to `out` (n_groups, width), and their keys to `cuts.keys`.

    If `cumulative` is 1 rather than 0, each group also sums those before it. Returns how many groups there are.
    """
    width, keys = growth.current[0].width, growth.cuts.keys
    moments = skip(growth.histograms.moments, batch_slot * MOMENT_HISTOGRAM)
    classes = skip(growth.histograms.classes, batch_slot * HISTOGRAM_BINS * (width - LANES))
    has_moments = growth.settings.min_samples_leaf > 1
    n_groups, sums, previous = 0, splat(0.0), growth.stats.zero
    for first_bin in range(0, min(n_bins + 1, MAX_BINS), MASK_WIDTH):
        occupied = take_flags(growth.histograms.occupied, batch_slot * MAX_BINS + first_bin)
        while occupied:
            bin_ = first_bin + trailing_zeros(occupied)
            occupied &= occupied - 1
            stats = skip(out, n_groups * width)
            if width == LANES or has_moments:
                sums = sums + load_quad(moments, bin_ * LANES) if cumulative else load_quad(moments, bin_ * LANES)
                store_quad(moments, bin_ * LANES, splat(0.0))
            if width > LANES:
                weight = _drain_classes(skip(classes, bin_ * (width - LANES)), previous, stats, width)
                store_quad(stats, 0, quad(weight, sums[COUNT], 0.0, 0.0))
            else:
                store_quad(stats, 0, sums)
            keys[n_groups] = bin_
            previous = stats if cumulative else previous
            n_groups += 1
    return n_groups


@subroutine(inline=True)
def _drain_classes(bin_weights: Floats, previous: Floats, stats: Floats, width: int) -> float:
    """Set the class weights of `stats` to those of `previous` plus a bin's, and clear the bin. Returns their sum."""
    total = splat(0.0)
    slot = LANES
    while slot < width:
        sums = load_quad(previous, slot) + load_quad(bin_weights, slot - LANES)
        store_quad(bin_weights, slot - LANES, splat(0.0))
        store_quad(stats, slot, sums)
        total += sums
        slot += LANES
    return lane_sum(total)


@subroutine(inline=True)
def _drain_two_classes(growth: Growth, batch_slot: int, n_bins: int, out: Floats, cumulative: float) -> int:
    """As `_drain`, from the weights of two classes, whose labels are the targets."""
    current, keys, labels = growth.current[0], growth.cuts.keys, growth.samples.targets
    first_class = skip(growth.histograms.moments, batch_slot * MOMENT_HISTOGRAM)
    second_class = skip(first_class, HISTOGRAM_BINS)
    of_first = centred_moments(1.0, labels[current.start], current.centre, current.unit)
    of_second = centred_moments(1.0, labels[current.start + current.size - 1], current.centre, current.unit)
    n_groups, sums, end = 0, splat(0.0), min(n_bins + 1, MAX_BINS)
    for first_bin in range(0, end, MASK_WIDTH):
        occupied = 0
        for bin_ in range(first_bin, min(first_bin + MASK_WIDTH, end), OCTET):
            is_empty = lanes_at_least(0.0, load_octet(first_class, bin_) + load_octet(second_class, bin_))
            occupied |= (is_empty ^ low_bits(OCTET)) << (bin_ - first_bin)
        while occupied:
            bin_, occupied = first_bin + trailing_zeros(occupied), occupied & (occupied - 1)
            own = of_first * first_class[bin_] + of_second * second_class[bin_]
            sums = sums + own if cumulative else own
            store_quad(out, n_groups * LANES, sums)
            first_class[bin_], second_class[bin_], keys[n_groups] = 0.0, 0.0, bin_
            n_groups += 1
    return n_groups


@subroutine(inline=True)
def _read_kept(growth: Growth, node: Record, feature: int, out: Floats, cumulative: float) -> int:
    """As `_drain`, from a histogram that boosting keeps, which stays as it is."""
    column, keys = growth.table.features[feature], growth.cuts.keys
    bins = feature_histogram(growth, node, feature)
    n_groups, sums = 0, splat(0.0)
    for bin_ in range(count_groups(column) + 1):
        found = load_quad(bins, bin_ * LANES)
        found = where_at_least(splat(found[COUNT]), splat(1.0), found, splat(0.0))  # subtraction leaves residue
        sums = sums + found if cumulative else found
        store_quad(out, n_groups * LANES, sums)
        keys[n_groups] = bin_
        n_groups += found[COUNT] > 0.0
    return n_groups


@subroutine(inline=True)
def read_histogram(growth: Growth, node: Record, feature: int, batch_slot: int, out: Floats, cumulative: float) -> int:
    """Put a feature's groups in `out` (n_groups, width), from the node's kept histogram or from the batch's.

    Returns how many groups there are, without that of missing values. See `_drain` and `split_off_missing`.
    """
    n_bins = count_groups(growth.table.features[feature])
    if node.histogram != NONE:
        n_groups = _read_kept(growth, node, feature, out, cumulative)
    elif _sums_two_classes(growth):
        n_groups = _drain_two_classes(growth, batch_slot, n_bins, out, cumulative)
    else:
        n_groups = _drain(growth, batch_slot, n_bins, out, cumulative)
    return split_off_missing(growth, n_groups, n_bins, out, cumulative)


@subroutine(inline=True)
def split_off_missing(growth: Growth, n_groups: int, missing_bin: int, out: Floats, cumulative: float) -> int:
    """Set `current.has_missing` and, if the last group of `out` is the missing values, `stats.missing` and `known`.

    Returns how many other groups there are.
    """
    current = growth.current[0]
    current.has_missing = growth.cuts.keys[n_groups - 1] == missing_bin
    if not current.has_missing:
        return n_groups
    before = skip(out, (n_groups - 2) * current.width) if n_groups > 1 else growth.stats.zero
    combine(growth.stats.missing, skip(out, (n_groups - 1) * current.width), -cumulative, before, current.width)
    combine(growth.stats.known, growth.stats.total, -1.0, growth.stats.missing, current.width)
    return n_groups - 1
