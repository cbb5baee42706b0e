"""Kernel values, 64 by 64 at a time: the only place where a kernel's formula is evaluated on pairs of rows."""

import numpy as np

from hedgerow.allocation import CACHE_LINE
from hedgerow.arrays import Array
from hedgerow.compiled.bits import popcount
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import prefetch, refer
from hedgerow.kernels.opcodes import LAPLACIAN, POLYNOMIAL, PRODUCT, RBF, SIGMOID, SUM, WEIGHT
from hedgerow.kernels.points import DENSE, PRECOMPUTED, KernelScratch, Points, new_scratch, pack_panel, transpose_rows
from hedgerow.kernels.simd import (
    PANEL,
    TILE_HEIGHT,
    add_rows,
    copy_lanes,
    distances_from_products,
    exp_negative,
    inner_products,
    squared_distances,
)

PRODUCT_WIDTH = 32  # from this many features, an RBF kernel's distances come from inner products
CANCELLATION = 8  # the most by which that may magnify the rounding of a value
# Whatever z is, (|x|^2 + |z|^2) / CANCELLATION - |x - z|^2 is at most this share of |x|^2.
_WORST_SHORTFALL = CANCELLATION / (CANCELLATION - 1) - (CANCELLATION - 1) / CANCELLATION
_SKIPPING_SHARE = 0.85  # zeros are skipped where a tile's rows use less than this share of the features


@subroutine()
def _count_used_features(nonzeros: Array, rows: Array) -> int:
    """How many features are not zero in all of the `rows`."""
    count = 0
    for run in range(nonzeros.shape[1]):
        word = np.int64(0)
        for row in rows:
            word |= np.int64(nonzeros[row, run])
        count += popcount(int(word))
    return count


@subroutine()
def _compare_dense(sources: Points, rows: Array, panel: Array, n_lanes: int, distance: bool, out: Array) -> None:
    """out[r, t] = the squared distance, or else the inner product, of sources[rows[r]] and panel[:, t]."""
    if distance:
        squared_distances(sources.values, rows, panel, n_lanes, out, None)
    elif _count_used_features(sources.nonzeros, rows[:TILE_HEIGHT]) < _SKIPPING_SHARE * len(panel):
        inner_products(sources.values, rows, panel, n_lanes, out, sources.nonzeros)
    else:
        inner_products(sources.values, rows, panel, n_lanes, out, None)


@subroutine()
def _accurate_distances(
    sources: Points,
    rows: Array,
    targets: Points,
    lanes: Array,
    panel: Array,
    squared_bandwidth: float,
    out: Array,
    spare: Array,
) -> None:
    """Turn inner products into |x|^2 + |z|^2 - 2<x, z>, which takes half the arithmetic of summing differences.

    That loses the digits of close rows that are far from the origin, so those are compared again by differences. An
    error matters only in proportion to the distance plus `squared_bandwidth`, the squared distance over which the
    kernel falls.
    """
    real = out.dtype.type
    lane_norms, exact, share, enough = spare[1], spare[0], real(1 / CANCELLATION), real(squared_bandwidth)
    for lane in range(PANEL):
        lane_norms[lane] = targets.norms[np.uint32(lanes[min(lane, len(lanes) - 1)])]
    for position in range(len(rows)):
        own, line, n_accurate = real(sources.norms[rows[position]]), out[position], np.int32(0)
        distances_from_products(line, own, lane_norms)
        if _WORST_SHORTFALL * own <= enough:
            continue
        for lane in range(len(line)):
            n_accurate = np.int32(n_accurate + (share * (own + lane_norms[lane]) <= line[lane] + enough))
        if n_accurate < PANEL:
            _compare_dense(sources, rows[position : position + 1], panel, len(lanes), True, spare)
            for lane in range(len(line)):
                is_accurate = share * (own + lane_norms[lane]) <= line[lane] + enough
                line[lane] = line[lane] if is_accurate else exact[lane]


@subroutine()
def _compare_sparse(
    sources: Points, rows: Array, targets: Points, lanes: Array, distance: bool, scratch: KernelScratch, out: Array
) -> None:
    """Inner products or squared distances. The lanes are spread into a panel of only the features that they have."""
    slots, sparse_panel = scratch.slots, scratch.panel
    n_slots = 0
    for lane in range(len(lanes)):
        for entry in range(targets.csr.indptr[lanes[lane]], targets.csr.indptr[lanes[lane] + 1]):
            feature = targets.csr.indices[entry]
            if slots[feature] < 0:
                slots[feature] = n_slots
                for other in range(PANEL):
                    sparse_panel[n_slots, other] = 0
                n_slots += 1
            sparse_panel[slots[feature], lane] = targets.csr.data[entry]
    for position in range(len(rows)):
        row, n_shared = rows[position], 0
        for entry in range(sources.csr.indptr[row], sources.csr.indptr[row + 1]):
            slot = slots[sources.csr.indices[entry]]
            scratch.shared_slots[n_shared] = slot
            scratch.shared_entries[n_shared] = sources.csr.data[entry]
            n_shared += slot >= 0
        for lane in range(PANEL):
            out[position, lane] = 0
        add_rows(out[position], sparse_panel, scratch.shared_slots[:n_shared], scratch.shared_entries)
        for lane in range(len(lanes) if distance else 0):
            out[position, lane] = max(sources.norms[row] + targets.norms[lanes[lane]] - 2 * out[position, lane], 0)
    for lane in range(len(lanes)):
        for entry in range(targets.csr.indptr[lanes[lane]], targets.csr.indptr[lanes[lane] + 1]):
            slots[targets.csr.indices[entry]] = -1


@subroutine()
def _transform(operation: int, count: int, scale: float, offset: float, values: Array, spare: Array) -> None:
    """Turn squared distances or inner products into the values of one basic kernel."""
    real = values.dtype.type
    gamma, coef0, one = real(scale), real(offset), real(1)
    if operation == RBF:
        for entry in range(len(values)):
            values[entry] = exp_negative(values[entry], gamma)
    elif operation == LAPLACIAN:
        for entry in range(len(values)):
            values[entry] = exp_negative(np.sqrt(values[entry]), gamma)
    elif operation == SIGMOID:
        for entry in range(len(values)):
            argument = gamma * values[entry] + coef0
            falling = exp_negative(abs(argument), 2)
            values[entry] = np.copysign((one - falling) / (one + falling), argument)
    elif operation == POLYNOMIAL and 2 <= count <= 3:
        for entry in range(len(values)):
            base = gamma * values[entry] + coef0
            values[entry] = base * base * (base if count == 3 else one)
    elif operation == POLYNOMIAL:
        for entry in range(len(values)):
            spare[entry] = gamma * values[entry] + coef0
            values[entry] = spare[entry] if count else one
        for _ in range(count - 1):
            for entry in range(len(values)):
                values[entry] *= spare[entry]


@subroutine(inline=True)
def evaluate_block(
    program: Array, sources: Points, rows: Array, targets: Points, lanes: Array, panel: Array, scratch: KernelScratch
) -> None:
    """scratch.stack[0, r, t] = k(sources[rows[r]], targets[lanes[t]]), for up to 64 rows and lanes.

    For the dense layout, `panel` is `lanes` packed. Columns past the last lane hold finite values of no meaning.
    A call would copy well over a hundred words of arguments, which takes longer than one row's values do.
    """
    stack = scratch.stack
    if sources.layout == PRECOMPUTED:
        for position in range(len(rows)):
            known, block_row = sources.values[rows[position]], stack[0, position]
            for lane in range(len(lanes)):
                block_row[lane] = known[np.uint32(lanes[lane])]
        return
    flat, size, depth = stack.reshape((len(stack), PANEL * PANEL)), len(rows) * PANEL, 0
    for step in range(len(program)):
        instruction = program[step]
        operation = instruction.operation
        # A basic kernel pushes a block, a sum or product merges the top two, and the rest change the top in place.
        depth += 1 if operation <= SIGMOID else -1 if operation <= PRODUCT else 0
        block, top, above = stack[depth - 1], flat[depth - 1, :size], flat[depth]
        if operation <= SIGMOID:
            distance = RBF <= operation <= LAPLACIAN
            if sources.layout == DENSE:
                by_products = operation == RBF and len(panel) >= PRODUCT_WIDTH
                _compare_dense(sources, rows, panel, len(lanes), distance and not by_products, block)
                if by_products:
                    squared_bandwidth = 1 / instruction.scale
                    _accurate_distances(sources, rows, targets, lanes, panel, squared_bandwidth, block, stack[depth])
            else:
                _compare_sparse(sources, rows, targets, lanes, distance, scratch, block)
            _transform(operation, instruction.count, instruction.scale, instruction.offset, top, above)
        elif operation <= PRODUCT:
            for entry in range(len(top)):
                top[entry] = top[entry] + above[entry] if operation == SUM else top[entry] * above[entry]
        elif operation == WEIGHT:
            weight = top.dtype.type(instruction.scale)
            for entry in range(len(top)):
                top[entry] *= weight
        else:
            for lane in range(len(lanes)):
                above[lane] = targets.factors[instruction.count, lanes[lane]]
            for position in range(len(rows)):
                factor = sources.factors[instruction.count, rows[position]]
                for lane in range(len(lanes)):
                    block[position, lane] *= factor * above[lane]


@subroutine(inline=True)
def prefetch_lanes(values: Array, first: int) -> None:
    """Ask for values[first : first + 64] to be brought into the processor's cache."""
    for lane in range(0, PANEL, CACHE_LINE // values.itemsize):
        prefetch(refer(values), first + lane)


@subroutine()
def _copy_block(block: Array, n_rows: int, n_lanes: int, out: Array, stride: int) -> None:
    for position in range(n_rows):
        destination = out[position * stride :]
        if n_lanes >= PANEL:
            copy_lanes(block[position], destination)
        else:
            for lane in range(n_lanes):
                destination[lane] = block[position, lane]


@subroutine(inline=True)
def fill_columns(
    program: Array,
    sources: Points,
    rows: Array,
    targets: Points,
    lanes: Array,
    panel: Array,
    scratch: KernelScratch,
    out: Array,
    stride: int,
    column: int,
    mirror: bool,
) -> None:
    """out[r * stride + column + t] = k(sources[rows[r]], targets[lanes[t]]), for any rows and up to 64 lanes.

    Spare lanes are written too, as far as a row of `out` goes. With `mirror`, the values above the diagonal's block are
    also written below it.
    """
    block, turned = scratch.stack[0], scratch.stack[1]
    for first in range(0, len(rows), PANEL):
        some = rows[first : first + PANEL]
        for position in range(PANEL if mirror else 0):  # a store that misses the cache holds up all those behind it
            prefetch_lanes(out, (first + position) * stride + column)
            prefetch_lanes(out, (column + position) * stride + first)
        evaluate_block(program, sources, some, targets, lanes, panel, scratch)
        _copy_block(block, len(some), stride - column, out[first * stride + column :], stride)
        if mirror and first < column:
            transpose_rows(block, scratch.lanes, turned)
            _copy_block(turned, len(lanes), PANEL, out[column * stride + first :], stride)


@subroutine()
def fill_strip(
    program: Array,
    sources: Points,
    rows: Array,
    targets: Points,
    columns: Array,
    scratch: KernelScratch,
    out: Array,
    stride: int,
    strip: int,
    symmetric: bool,
) -> None:
    """The `strip`th 64 columns of the matrix k(sources[rows[r]], targets[columns[c]]), with rows `stride` apart.

    Of a symmetric matrix, a strip is those columns down to the diagonal, and their mirror image. Nothing outside the
    strip is written, so threads may fill different strips at once.
    """
    first = strip * PANEL
    lanes, above = columns[first : first + PANEL], rows[: first + PANEL if symmetric else len(rows)]
    pack_panel(targets, lanes, scratch.panel)
    fill_columns(program, sources, above, targets, lanes, scratch.panel, scratch, out, stride, first, symmetric)


@kernel()
def fill_matrix(
    program: Array, sources: Points, targets: Points, numbers: Array, out: Array, strip: int, symmetric: bool
) -> None:
    """One strip of `out`, (n_sources, n_targets). `numbers` is 0, 1, 2, ... for at least as many as either."""
    rows, columns, scratch = numbers[: len(out)], numbers[: out.shape[1]], new_scratch(program, sources, targets)
    fill_strip(program, sources, rows, targets, columns, scratch, out.reshape(out.size), len(columns), strip, symmetric)
