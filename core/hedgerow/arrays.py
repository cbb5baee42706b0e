"""Names for the array types that cross module boundaries."""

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
