"""Rows in the form that the compiled loops read, and the working memory for comparing them."""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.alignment import aligned_like
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.csr import CSRArrays
from hedgerow.kernels.opcodes import SIGMOID
from hedgerow.kernels.simd import PANEL, RUN, SQUARE, transpose_square

DENSE, SPARSE, PRECOMPUTED = range(3)


class Points(NamedTuple):
    """Rows in one of three layouts. Arrays that the layout does not use are empty."""

    layout: int
    values: Array  # DENSE: (n, n_features). PRECOMPUTED: the kernel values themselves. SPARSE: (0, n_features).
    nonzeros: Array  # DENSE: (n, ceil(n_features / 64)) uint64, with a bit for each value that is not zero
    csr: CSRArrays  # SPARSE
    norms: Floats  # DENSE and SPARSE: squared, of each row
    factors: Array  # (n_rescalings, n): g(x) for each RESCALE instruction


class KernelScratch(NamedTuple):
    """One thread's working memory."""

    stack: Array  # (depth + 1, 64, 64)
    panel: Array  # DENSE: (n_features, 64). SPARSE: room for only those features that 64 targets have
    lanes: Array  # 0 to 63
    slots: Array  # SPARSE: the row of `panel` that holds each feature, or -1; all -1 between calls
    shared_slots: Array  # SPARSE: the features that one source shares with the targets
    shared_entries: Array


@subroutine(fastmath={"reassoc"})
def _squared_norm(row: Floats) -> float:
    total = 0.0
    for feature in range(len(row)):
        total += row[feature] * row[feature]
    return total


@kernel()
def describe_rows(
    start: int, stop: int, rows: Floats, origin: Floats, values: Array, nonzeros: Array, norms: Floats
) -> None:
    """Fill the arrays of dense `Points` from rows[start:stop] less `origin`, unless that is empty.

    `values` may be `rows` itself.
    """
    shifted = np.empty(rows.shape[1])
    for row in range(start, stop):
        for feature in range(len(shifted)):
            value = rows[np.uint64(row), feature]
            shifted[feature] = value - origin[feature] if len(origin) else value
        for feature in range(len(shifted)):
            values[np.uint64(row), feature] = shifted[feature]
        norms[row] = _squared_norm(shifted)
        for run in range(nonzeros.shape[1]):
            word = np.uint64(0)
            for bit in range(min(RUN, len(shifted) - run * RUN)):
                word |= np.uint64(shifted[np.uint64(run * RUN + bit)] != 0) << np.uint64(bit)
            nonzeros[row, run] = word


@subroutine()
def _longest_row(points: Points) -> int:
    longest = 0
    for row in range(len(points.csr.indptr) - 1):
        longest = max(longest, points.csr.indptr[row + 1] - points.csr.indptr[row])
    return longest


@kernel()
def new_scratch(program: Array, sources: Points, targets: Points) -> KernelScratch:
    """For a kernel to call as it starts, which is quicker than to be handed this memory by Python."""
    depth = 1
    for step in range(1, len(program)):
        depth += program[step].operation <= SIGMOID
    width, longest = sources.values.shape[1], max(_longest_row(sources), _longest_row(targets))
    n_lines = width if sources.layout == DENSE else min(width, PANEL * longest)
    n_stacked = (depth + 1) * PANEL
    lines = aligned_like(sources.values, (n_stacked + n_lines) * PANEL).reshape((n_stacked + n_lines, PANEL))
    if sources.layout == PRECOMPUTED:
        for line in range(PANEL):
            for lane in range(PANEL):
                lines[line, lane] = 0  # spare lanes are never written
    numbers = np.empty(PANEL + longest + (width if sources.layout == SPARSE else 0), np.int32)
    for position in range(len(numbers)):
        numbers[position] = position if position < PANEL else -1
    stack, rest = lines[:n_stacked].reshape((depth + 1, PANEL, PANEL)), numbers[PANEL:]
    entries = np.empty(longest, lines.dtype)
    return KernelScratch(stack, lines[n_stacked:], numbers[:PANEL], rest[longest:], rest[:longest], entries)


@subroutine()
def transpose_rows(values: Array, rows: Array, panel: Array) -> None:
    """panel[f, t] = values[rows[t], f], for up to 64 rows. Spare lanes repeat the last, so that they stay finite."""
    width = len(panel)
    if width >= SQUARE:
        for lane in range(0, PANEL, SQUARE):
            for feature in range(0, width, SQUARE):
                transpose_square(values, rows, panel, lane, min(feature, width - SQUARE))
    else:
        for feature in range(width):
            for lane in range(PANEL):
                panel[feature, lane] = values[np.uint32(rows[min(lane, len(rows) - 1)]), feature]


@subroutine(inline=True)
def pack_panel(points: Points, rows: Array, panel: Array) -> None:
    """Lay up to 64 dense rows side by side. The other layouts have nothing to pack."""
    if points.layout == DENSE:
        transpose_rows(points.values, rows, panel)


@kernel()
def pack_panels(points: Points, rows: Array, panels: Array) -> None:
    """Pack `rows`, 64 at a time, into `panels`, (ceil(len(rows) / 64), n_features, 64)."""
    for first in range(0, len(rows), PANEL):
        pack_panel(points, rows[first : first + PANEL], panels[first // PANEL])
