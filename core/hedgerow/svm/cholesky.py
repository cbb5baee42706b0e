"""Cholesky factorisations: of a small Hessian, and in blocks, so that a large one reports and can be stopped."""

import functools

import numpy as np
from scipy import linalg

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.compiled.alignment import aligned_like
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.kernels.evaluator import count_panels
from hedgerow.kernels.points import transpose_rows
from hedgerow.kernels.simd import PANEL, add_rows, inner_products
from hedgerow.progress import Progress
from hedgerow.threads import row_blocks, run_parallel, thread_count

MAX_FACTORED_WIDTH = 2048  # of a Hessian
_SHARED_PRODUCTS = 2**17  # rows times their finished columns that are worth a hand-over between threads
_INVERTED_COLUMNS = 128  # at a time


def factorise_damped(hessian: Floats, ridge: float) -> Floats:
    """Upper triangular U with U'U = hessian + ridge, in its memory. A trace of its diagonal outweighs its rounding."""
    diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
    diagonal += ridge + 1e-14 * len(hessian) * diagonal
    factor: Floats = linalg.cholesky(hessian.T, overwrite_a=True, check_finite=False)
    return factor


@subroutine()
def _substitute(matrix: Floats, numbers: Array, first: int, top: int, block: Floats, weights: Floats) -> bool:
    """Finish a block of L, from [top, first]. `block` is what the earlier columns leave of it, transposed."""
    for column in range(min(PANEL, len(matrix) - first)):
        pivot_row, line = matrix[first + column, first:], block[column]
        for earlier in range(column):
            weights[earlier] = -pivot_row[earlier]
        add_rows(line, block, numbers[:column], weights)
        pivot = np.sqrt(line[column]) if top == first else pivot_row[column]
        if not pivot > 0:
            return False
        for lane in range(len(line)):
            line[lane] /= pivot
        for lane in range(min(PANEL, len(matrix) - top)):
            matrix[top + lane, first + column] = line[lane]
    return True


@kernel()
def _eliminate(matrix: Floats, numbers: Array, first: int, start: int, stop: int) -> bool:
    """The 64 columns of L from `first`, in the rows from `start` to `stop`. False if a pivot is not positive.

    The columns before them must be finished, and so must their block on the diagonal, unless it is among these rows.
    """
    lines = aligned_like(matrix, (first + 2 * PANEL) * PANEL).reshape((first + 2 * PANEL, PANEL))
    products, block, panel, weights = lines[:PANEL], lines[PANEL : 2 * PANEL], lines[2 * PANEL :], np.empty(PANEL)
    transpose_rows(matrix, numbers[first : first + PANEL], panel)
    for top in range(start, stop, PANEL):
        rows = numbers[top : top + PANEL]
        inner_products(matrix, rows, panel, products, None)
        for lane in range(PANEL):
            row = min(lane, len(rows) - 1)
            for column in range(min(PANEL, len(matrix) - first)):
                block[column, lane] = matrix[top + row, first + column] - (products[row, column] if first else 0.0)
        if not _substitute(matrix, numbers, first, top, block, weights):
            return False
    return True


def factorise(matrix: Floats, n_jobs: int | None, progress: Progress) -> None:
    """Overwrite the lower triangle with L, where matrix = LL'. Raises `LinAlgError` unless it is positive definite."""
    size, numbers = len(matrix), np.arange(len(matrix), dtype=np.int32)

    def eliminate(first: int, below: slice) -> None:
        _eliminate(matrix, numbers, first, first + PANEL + below.start, first + PANEL + below.stop)

    for first in range(0, size, PANEL):
        progress.report(first / size, "factorising the kernel matrix")
        if not _eliminate(matrix, numbers, first, first, first + 1):
            raise linalg.LinAlgError("the matrix is not positive definite")
        n_below = size - first - PANEL
        share = max(n_below // thread_count(n_jobs), _SHARED_PRODUCTS // (first + PANEL), 1)
        run_parallel(functools.partial(eliminate, first), row_blocks(n_below, count_panels(share) * PANEL), n_jobs)


def inverse_columns(factor: Floats, columns: Integers, n_jobs: int | None, progress: Progress) -> Floats:
    """Some ascending columns of L^-1, by forward substitution. L is the lower triangle of `factor`."""
    size, inverse = len(factor), np.zeros((len(factor), len(columns)))
    inverse[columns, np.arange(len(columns))] = 1
    blocks = row_blocks(size, PANEL)
    pivots = [np.tril(linalg.lapack.dtrtri(factor[block, block], lower=True)[0]) for block in blocks]

    def substitute(some: slice) -> None:
        progress.report(some.start / len(columns), "held-out scores")
        first = columns[some.start] // PANEL  # the rows before that block stay zero
        for block, pivot in zip(blocks[first:], pivots[first:], strict=True):
            done = slice(first * PANEL, block.start)
            inverse[block, some] = pivot @ (inverse[block, some] - factor[block, done] @ inverse[done, some])

    run_parallel(substitute, row_blocks(len(columns), _INVERTED_COLUMNS), n_jobs)
    return inverse


def solve_factorised(factor: Floats, right: Floats) -> Floats:
    solution: Floats = linalg.cho_solve((factor.T, False), right, check_finite=False)  # transposed: LAPACK's order
    return solution
