"""The schema: what a model knows of its input columns, and the one encoder for training and serving."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from hedgerow.arrays import Floats, Matrix
from hedgerow.data.table import Text, Values, as_table
from hedgerow.errors import InputError
from hedgerow.storage.state import stored_record


@stored_record
@dataclass(frozen=True)
class Column:
    """An input column."""

    name: str
    kind: Literal["number", "category"]
    categories: tuple[str, ...] = ()

    def encode(self, values: Values) -> Floats:
        if not isinstance(values, Text):
            return values.astype(np.float64)
        positions = {category: position for position, category in enumerate(self.categories)}
        return np.array([*(positions.get(value, np.nan) for value in values.values), np.nan])[values.codes]


@dataclass(frozen=True)
class Feature:
    """A column of the encoded matrix. It is categorical if it has categories."""

    name: str
    column: int  # position of the input column that it comes from
    categories: tuple[str, ...] = ()


@stored_record
@dataclass(frozen=True)
class Schema:
    """The input columns in training order. Unnamed input (an array) is matched by position."""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def infer(cls, X: Any) -> Self:
        table = as_table(X)
        if table is None:
            return cls(tuple(Column(f"x{position}", "number") for position in range(_as_matrix(X).shape[1])), False)
        columns = (
            Column(name, "category", tuple(sorted(values.values)))
            if isinstance(values, Text)
            else Column(name, "number")
            for name, values in table.columns.items()
        )
        return cls(tuple(columns), True)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(Feature(column.name, position, column.categories) for position, column in enumerate(self.columns))

    @cached_property
    def category_counts(self) -> np.ndarray[Any, np.dtype[np.int32]]:
        """For each feature, how many categories it has; 0 for a number."""
        return np.array([len(feature.categories) for feature in self.features], np.int32)

    def encode(self, X: Any, model_name: str = "the model") -> Matrix:
        """Rows as the model's features. A plain float array passes through uncopied."""
        table = as_table(X)
        if table is None:
            matrix = _as_matrix(X)
            if matrix.shape[1] != len(self.columns):
                raise InputError(
                    f"X has {matrix.shape[1]} features, but {model_name} is expecting "
                    f"{len(self.columns)} features as input"
                )
            return matrix
        return np.column_stack([column.encode(table.columns[column.name]) for column in self.columns])


def _as_matrix(X: Any) -> Matrix:
    matrix = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite="allow-nan")
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
