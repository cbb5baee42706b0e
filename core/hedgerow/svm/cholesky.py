"""Cholesky factorisations: of a small Hessian, and in blocks, so that a large one reports and can be stopped."""

import itertools
from concurrent.futures import Future

import numpy as np
from scipy import linalg

from hedgerow.allocation import aligned
from hedgerow.arrays import Array, Floats, Integers
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.kernels.evaluator import count_panels
from hedgerow.kernels.points import transpose_rows
from hedgerow.kernels.simd import PANEL, add_rows, inner_products
from hedgerow.progress import Progress
from hedgerow.threads import row_blocks, run_on_threads, run_parallel, thread_count

MAX_FACTORED_WIDTH = 2048  # of a Hessian
_LEAST_SHARED_SIZE = 512  # of a matrix that is worth waking other threads for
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
    for column in range(len(block)):
        pivot_row, line = matrix[first + column, first:], block[column]
        for earlier in range(column):
            weights[earlier] = -(block[earlier, column] if top == first else pivot_row[earlier])
        add_rows(line, block, numbers[:column], weights)
        pivot = np.sqrt(line[column]) if top == first else pivot_row[column]
        if not pivot > 0:
            return False
        for lane in range(len(line)):
            line[lane] /= pivot
    for lane in range(min(PANEL, len(matrix) - top)):
        row = matrix[top + lane, first:]
        for column in range(len(block)):
            row[column] = block[column, lane]
    return True


@kernel()
def _eliminate(matrix: Floats, numbers: Array, top: int, lines: Floats, start: int, stop: int) -> bool:
    """The columns from `start` to `stop` of the 64 rows of L from `top`. False if a pivot is not positive.

    Their earlier columns must be finished, and so must the other rows before `stop`. `lines`, (top + 128, 64), holds
    working memory and then these rows, transposed, from one call to the next.
    """
    products, panel, weights = lines[:PANEL], lines[PANEL : PANEL + len(matrix)], np.empty(PANEL)
    if not start:
        transpose_rows(matrix, numbers[top : top + PANEL], panel)
    for first in range(start, stop, PANEL):
        block = panel[first : first + PANEL]
        inner_products(matrix, numbers[first : first + PANEL], panel[:first], PANEL, products, None)
        for column in range(len(block) if first else 0):
            for lane in range(PANEL):
                block[column, lane] -= products[column, lane]
        if not _substitute(matrix, numbers, first, top, block, weights):
            return False
    return True


def factorise(matrix: Floats, n_jobs: int | None, progress: Progress) -> None:
    """Overwrite the lower triangle with L, where matrix = LL'. Raises `LinAlgError` unless it is positive definite.

    Threads take strips of 64 rows in turn. A strip needs those above it only column by column, so it waits for the few
    that are still in other threads' hands no sooner than at its own last columns.
    """
    n_strips, numbers = count_panels(len(matrix)), np.arange(len(matrix), dtype=np.int32)
    n_threads = thread_count(n_jobs) if len(matrix) >= _LEAST_SHARED_SIZE else 1
    finished: list[Future[None]] = [Future() for _ in range(n_strips)]  # in this order

    def eliminate(strip: int) -> None:
        try:
            progress.report((strip / n_strips) ** 3, "factorising the kernel matrix")
            lines = aligned(((strip + 2) * PANEL, PANEL))
            for start, stop in itertools.pairwise([0, *range(max(strip - n_threads + 1, 1), strip + 2)]):
                if stop <= strip:
                    finished[stop - 1].result()
                if not _eliminate(matrix, numbers, strip * PANEL, lines, start * PANEL, stop * PANEL):
                    raise linalg.LinAlgError("the matrix is not positive definite")
        except BaseException as error:
            finished[strip].set_exception(error)  # the strips that wait for this one end with the same error
            raise
        finished[strip].set_result(None)

    run_on_threads(eliminate, range(n_strips), n_threads)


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
