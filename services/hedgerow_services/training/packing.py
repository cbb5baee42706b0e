"""Pieces of work and their results as bytes: plain arrays and JSON, as in a model file, and never a pickle."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors.numpy
from scipy import sparse

from hedgerow.arrays import Array
from hedgerow.data.dataset import Dataset
from hedgerow.selection.fitting import FitDisjointMembers
from hedgerow.storage.state import flatten, rebuild, stored_record

stored_record(Dataset)


@stored_record
@dataclass(frozen=True)
class _SparseMatrix:
    arrays: tuple[Array, Array, Array]
    shape: tuple[int, int]


def pack(value: Any) -> bytes:
    if isinstance(value, FitDisjointMembers):
        value = replace(value, rows=[_with_matrices(rows, storable=True) for rows in value.rows])
    arrays: list[Array] = []
    description = np.frombuffer(json.dumps(flatten(value, arrays)).encode(), np.uint8)
    return safetensors.numpy.save({"value": description} | {str(n): array for n, array in enumerate(arrays)})


def unpack(content: bytes) -> Any:
    tensors = safetensors.numpy.load(content)
    value = rebuild(json.loads(tensors["value"].tobytes()), lambda position: tensors[str(position)])
    if isinstance(value, FitDisjointMembers):
        return replace(value, rows=[_with_matrices(rows, storable=False) for rows in value.rows])
    return value


def _with_matrices(data: Dataset, *, storable: bool) -> Dataset:
    """The data with any sparse matrix turned into plain arrays, or back."""
    X = data.X
    if storable and sparse.issparse(X):
        X = _SparseMatrix((X.data, X.indices, X.indptr), X.shape)
    elif isinstance(X, _SparseMatrix):
        X = sparse.csr_array(X.arrays, shape=X.shape)
    validation = data.validation and _with_matrices(data.validation, storable=storable)
    return replace(data, X=X, validation=validation, derived={})
