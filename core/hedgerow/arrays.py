"""Names for the array types that cross module boundaries, and what holds for dense and sparse rows alike."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Record: TypeAlias = Any  # one item of a structured array, whose fields compiled code reads as attributes

Matrix: TypeAlias = Any
"""Encoded rows, (n_rows, n_features): a float32 or float64 array in any memory order, or a SciPy CSR array.

A category is its position in the feature's list of categories. NaN is a missing value or an unseen category.
"""


def dense_rows(matrix: Matrix) -> Floats:
    """Encoded rows as a C-ordered, writable float64 array. They are copied only if they are not one already."""
    dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    rows: Floats = np.require(np.atleast_2d(dense), np.float64, ["C", "A", "W", "E"])
    return rows


def is_finite(array: Any, *shape: int) -> bool:
    """Whether loaded state is a float64 array of this shape, with no NaN or infinity."""
    return bool(array.dtype == np.float64 and array.shape == shape and np.isfinite(array).all())


def squared_norms(rows: Matrix) -> Floats:
    """|x|^2 for each row x, dense or sparse."""
    norms: Floats = np.einsum("ij,ij->i", rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(axis=1)
    return norms


def fullest_columns(matrix: Matrix, most: int) -> Integers:
    """The columns of sparse rows that hold the most values, the fullest first."""
    return np.argsort(-np.bincount(matrix.indices, minlength=matrix.shape[1]), kind="stable")[:most]
