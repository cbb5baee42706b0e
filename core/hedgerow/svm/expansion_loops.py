"""The compiled loops of prediction. Outputs are (n_functions, n_rows)."""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer
from hedgerow.compiled.sparse_dot import sparse_dot
from hedgerow.svm.blocks import Points, Scratch, fill_columns, pack_panel
from hedgerow.svm.simd import PANEL, add_rows


class Functions(NamedTuple):
    """Weighted sums of kernel values with shared vectors, as the rows of a CSR matrix."""

    program: Array
    vectors: Points
    panels: Array  # the vectors, packed
    starts: Array
    terms: Array
    coefficients: Floats
    offsets: Floats


@subroutine()
def _vectors_as_lanes(
    functions: Functions, queries: Points, numbers: Array, scratch: Scratch, values: Array, out: Floats
) -> None:
    vectors, starts = functions.vectors, functions.starts
    n_vectors, n_rows = vectors.factors.shape[1], out.shape[1]
    for first in range(0, n_vectors, PANEL):
        lanes, panel = numbers[first : min(first + PANEL, n_vectors)], functions.panels[first // PANEL]
        fill_columns(functions.program, queries, numbers[:n_rows], vectors, lanes, panel, scratch, values, first)
    for row in range(n_rows):
        own, terms, coefficients = refer(values[row]), refer(functions.terms), refer(functions.coefficients)
        for function in range(len(out)):
            total = sparse_dot(own, terms, coefficients, starts[function], starts[function + 1])
            out[function, row] = functions.offsets[function] + total


@kernel()
def evaluate(
    functions: Functions, queries: Points, numbers: Array, scratch: Scratch, values: Array, out: Floats, few: bool
) -> None:
    """Each kernel value is computed once, however many functions use it. `numbers` counts from 0.

    For `few` rows the vectors fill the processor's lanes, and `values` is room for (n_rows, n_vectors). Otherwise the
    rows do, and it is (n_vectors + n_features, 64): the kernel values of a panel of rows, and then that panel.
    """
    if few:
        _vectors_as_lanes(functions, queries, numbers, scratch, values, out)
        return
    vectors, starts = functions.vectors, functions.starts
    n_vectors, n_rows = vectors.factors.shape[1], out.shape[1]
    panel, totals = values[n_vectors:], np.empty(PANEL)
    for first in range(0, n_rows, PANEL):
        lanes = numbers[first : min(first + PANEL, n_rows)]
        pack_panel(queries, lanes, panel)
        fill_columns(functions.program, vectors, numbers[:n_vectors], queries, lanes, panel, scratch, values, 0)
        for function in range(len(out)):
            start, stop = starts[function], starts[function + 1]
            for lane in range(PANEL):
                totals[lane] = functions.offsets[function]
            add_rows(totals, values, functions.terms[start:stop], functions.coefficients[start:])
            destination = out[function, first:]
            for lane in range(len(lanes)):
                destination[lane] = totals[lane]
