"""Checks of a kernel matrix that the user computed."""

import numpy as np
from scipy import linalg, sparse

from hedgerow.arrays import Matrix
from hedgerow.errors import InputError
from hedgerow.progress import Progress
from hedgerow.svm.cholesky import factorise
from hedgerow.svm.memory import require_fit_memory
from hedgerow.threads import row_blocks

_SEMIDEFINITE_TOLERANCE = 1e-6  # of the trace: a matrix that was rounded to float32 passes


def check_kernel_values(rows: Matrix) -> None:
    if sparse.issparse(rows):
        raise InputError("a precomputed kernel matrix must be dense, not sparse")
    if np.isnan(rows).any():
        raise InputError("a precomputed kernel matrix cannot contain NaN")


def check_precomputed(matrix: Matrix, n_jobs: int | None, progress: Progress) -> None:
    """Refuse a training matrix that is no kernel's: it must be square, symmetric and positive semi-definite."""
    check_kernel_values(matrix)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"a precomputed kernel matrix must be square, with a column for each row, not {matrix.shape}")
    require_fit_memory(8.0 * matrix.size, f"checking a kernel matrix of {len(matrix):,} rows", "use fewer rows")
    size = max(float(np.abs(np.diagonal(matrix)).mean()), np.finfo(np.float64).tiny)
    for block in row_blocks(len(matrix), 256):
        if not np.allclose(matrix[block], matrix[:, block].T, rtol=1e-5, atol=1e-5 * size):
            raise InputError("the precomputed kernel matrix is not symmetric")
    shifted = np.array(matrix, np.float64, order="C")
    shifted[np.diag_indices_from(shifted)] += _SEMIDEFINITE_TOLERANCE * size * len(matrix)
    try:
        factorise(shifted, n_jobs, progress)
    except linalg.LinAlgError:
        raise InputError("the precomputed kernel matrix is not positive semi-definite") from None
