"""Cholesky factorisations: of a small Hessian, and in blocks, so that a large one reports and can be stopped."""

import functools

from scipy import linalg

from hedgerow.arrays import Floats
from hedgerow.progress import Progress
from hedgerow.threads import row_blocks, run_parallel

MAX_FACTORED_WIDTH = 2048  # of a Hessian
_BLOCK = 384


def factorise_damped(hessian: Floats, ridge: float) -> Floats:
    """Upper triangular U with U'U = hessian + ridge, in its memory. A trace of its diagonal outweighs its rounding."""
    diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
    diagonal += ridge + 1e-14 * len(hessian) * diagonal
    factor: Floats = linalg.cholesky(hessian.T, overwrite_a=True, check_finite=False)
    return factor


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
