"""The compiled loops of prediction. Outputs are (n_functions, n_rows)."""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel, subroutine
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


@subroutine(fastmath={"reassoc", "contract"})
def _weighted_sum(values: Array, terms: Array, coefficients: Floats) -> float:
    total = 0.0
    for position in range(len(terms)):
        total += coefficients[position] * values[np.uint32(terms[position])]
    return total


@kernel()
def evaluate_few(functions: Functions, queries: Points, numbers: Array, scratch: Scratch, out: Floats) -> None:
    """For up to 64 rows. The vectors fill the processor's lanes."""
    vectors, starts = functions.vectors, functions.starts
    n_vectors, n_rows = vectors.factors.shape[1], out.shape[1]
    values = np.empty((n_rows, n_vectors), vectors.values.dtype)
    for first in range(0, n_vectors, PANEL):
        lanes, panel = numbers[first : min(first + PANEL, n_vectors)], functions.panels[first // PANEL]
        fill_columns(functions.program, queries, numbers[:n_rows], vectors, lanes, panel, scratch, values, first)
    for row in range(n_rows):
        for function in range(len(out)):
            start, stop = starts[function], starts[function + 1]
            total = _weighted_sum(values[row], functions.terms[start:stop], functions.coefficients[start:])
            out[function, row] = functions.offsets[function] + total


@kernel()
def evaluate_many(
    functions: Functions, queries: Points, numbers: Array, scratch: Scratch, panel: Array, values: Array, out: Floats
) -> None:
    """The rows fill the processor's lanes. Each kernel value is computed once, however many functions use it."""
    vectors, starts = functions.vectors, functions.starts
    n_vectors, n_rows = vectors.factors.shape[1], out.shape[1]
    totals = np.empty(PANEL)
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


@kernel()
def worst_margins(contests: Floats, n_classes: int) -> Floats:
    """(n_classes, n_rows): each class's least margin over any other. Only a class that beats all is positive."""
    margins = np.full((n_classes, contests.shape[1]), np.inf)
    pair = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            for row in range(contests.shape[1]):
                margins[first, row] = min(margins[first, row], contests[pair, row])
                margins[second, row] = min(margins[second, row], -contests[pair, row])
            pair += 1
    return margins


@kernel()
def count_votes(contests: Floats, n_classes: int, break_ties: bool) -> Floats:
    """(n_classes, n_rows): contests won, plus the sum of the margins squeezed into (-1/3, 1/3).

    Without `break_ties`, the earliest of the classes with most votes wins, as in LIBSVM: the others are held down to
    its score.
    """
    n_rows = contests.shape[1]
    scores, margins = np.zeros((n_classes, n_rows)), np.zeros((n_classes, n_rows))
    pair = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            for row in range(n_rows):
                scores[first, row] += contests[pair, row] > 0
                margins[first, row] += contests[pair, row]
            for row in range(n_rows):
                scores[second, row] += not contests[pair, row] > 0
                margins[second, row] -= contests[pair, row]
            pair += 1
    for row in range(n_rows):
        winner = 0
        for position in range(n_classes):
            winner = position if scores[position, row] > scores[winner, row] else winner
        for position in range(n_classes):
            scores[position, row] += margins[position, row] / (3 * (abs(margins[position, row]) + 1))
        for position in range(winner + 1, 0 if break_ties else n_classes):
            scores[position, row] = min(scores[position, row], scores[winner, row])
    return scores
