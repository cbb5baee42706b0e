"""The compiled loops of prediction. Outputs are (n_functions, n_rows)."""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.alignment import aligned_like
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer
from hedgerow.compiled.sparse_dot import sparse_dot
from hedgerow.csr import CSRArrays
from hedgerow.kernels.blocks import evaluate_block, fill_columns
from hedgerow.kernels.points import DENSE, KernelScratch, Points, new_scratch, pack_panel
from hedgerow.kernels.simd import PANEL, add_rows

FEW_ROWS = 24  # more than this fill enough of a panel to be its lanes


class PackedExpansion(NamedTuple):
    """Weighted sums of kernel values with shared vectors."""

    program: Array
    vectors: Points
    panels: Array  # the vectors, packed
    coefficients: CSRArrays  # (n_functions, n_vectors)
    offsets: Floats
    numbers: Array  # 0, 1, 2, ... for at least as many as there are vectors, or rows in one call
    is_single: bool  # whether there is one function, whose coefficients are those of all the vectors in turn


@subroutine()
def _vectors_as_lanes(
    functions: PackedExpansion, queries: Points, scratch: KernelScratch, values: Array, out: Floats
) -> None:
    """Fill `values`, with a row of whole panels for each query, and take each function's sum over it."""
    program, vectors, starts = functions.program, functions.vectors, functions.coefficients.indptr
    rows, columns = functions.numbers[: out.shape[1]], functions.numbers[: vectors.factors.shape[1]]
    stride = len(functions.panels) * PANEL
    for first in range(0, len(columns), PANEL):
        lanes, panel = columns[first : first + PANEL], functions.panels[first // PANEL]
        fill_columns(program, queries, rows, vectors, lanes, panel, scratch, values, stride, first, False)
    terms, coefficients = refer(functions.coefficients.indices), refer(functions.coefficients.data)
    for row in range(len(rows)):
        own = refer(values[row * stride :])
        for function in range(len(out)):
            total = sparse_dot(own, terms, coefficients, starts[function], starts[function + 1])
            out[function, row] = functions.offsets[function] + total


@subroutine()
def _rows_as_lanes(
    functions: PackedExpansion, queries: Points, scratch: KernelScratch, values: Array, totals: Floats, out: Floats
) -> None:
    """For each panel of queries, fill `values`, (n_vectors, 64), and take each function's sum over it.

    A single function is summed block by block instead, so that no value leaves the processor's nearest cache.
    """
    program, vectors, terms, panel = functions.program, functions.vectors, functions.coefficients, scratch.panel
    rows, flat = functions.numbers[: vectors.factors.shape[1]], values.reshape(values.size)
    for first in range(0, out.shape[1], PANEL):
        lanes = functions.numbers[first : min(first + PANEL, out.shape[1])]
        pack_panel(queries, lanes, panel)
        if not functions.is_single:
            fill_columns(program, vectors, rows, queries, lanes, panel, scratch, flat, PANEL, 0, False)
        for function in range(len(out)):
            for lane in range(PANEL):
                totals[lane] = functions.offsets[function]
            if functions.is_single:
                for start in range(0, len(rows), PANEL):
                    some = rows[start : start + PANEL]
                    evaluate_block(program, vectors, some, queries, lanes, panel, scratch)
                    add_rows(totals, scratch.stack[0], scratch.lanes[: len(some)], terms.data[start:])
            else:
                start, stop = terms.indptr[function], terms.indptr[function + 1]
                add_rows(totals, values, terms.indices[start:stop], terms.data[start:])
            destination = out[function, first:]
            for lane in range(len(lanes)):
                destination[lane] = totals[lane]


@kernel()
def evaluate_expansion(functions: PackedExpansion, queries: Points, out: Floats) -> None:
    """out[f, r] = offsets[f] + sum over v of coefficients[f, v] k(vectors[v], queries[r]).

    Each kernel value is computed once, however many functions use it. The rows fill the processor's lanes, unless they
    are few: then the vectors do.
    """
    scratch, n_panels = new_scratch(functions.program, functions.vectors, queries), len(functions.panels)
    if out.shape[1] <= FEW_ROWS and queries.layout == DENSE:
        values = aligned_like(queries.values, out.shape[1] * n_panels * PANEL)
        _vectors_as_lanes(functions, queries, scratch, values, out)
    else:
        n_lines = 1 if functions.is_single else 1 + n_panels * PANEL
        lines = aligned_like(queries.values, n_lines * PANEL).reshape((n_lines, PANEL))
        _rows_as_lanes(functions, queries, scratch, lines, np.empty(PANEL), out)
