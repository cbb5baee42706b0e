"""The Cholesky factorisation in blocks, so that a large one reports progress and can be stopped."""

import functools

from scipy import linalg

from hedgerow.arrays import Floats
from hedgerow.progress import Progress
from hedgerow.threads import row_blocks, run_parallel

_BLOCK = 384


def factorise(matrix: Floats, n_jobs: int | None, progress: Progress) -> None:
    """Overwrite the lower triangle with L, where matrix = LL'. Raises `LinAlgError` unless it is positive definite."""
    blocks = row_blocks(len(matrix), _BLOCK)

    def remainder(rows: slice, columns: slice) -> Floats:
        return matrix[rows, columns] - matrix[rows, : columns.start] @ matrix[columns, : columns.start].T

    def eliminate(columns: slice, pivot: Floats, rows: slice) -> None:
        matrix[rows, columns] = linalg.solve_triangular(
            pivot, remainder(rows, columns).T, lower=True, check_finite=False
        ).T

    for position, columns in enumerate(blocks):
        progress.report(position / len(blocks), "factorising the kernel matrix")
        pivot = matrix[columns, columns] = linalg.cholesky(remainder(columns, columns), lower=True, check_finite=False)
        run_parallel(functools.partial(eliminate, columns, pivot), blocks[position + 1 :], n_jobs)


def solve_factorised(factor: Floats, right: Floats) -> Floats:
    solution: Floats = linalg.cho_solve((factor.T, False), right, check_finite=False)  # transposed: LAPACK's order
    return solution
