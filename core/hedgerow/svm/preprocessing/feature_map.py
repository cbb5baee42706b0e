"""From encoded rows to plain numbers: imputing, standardising, and one column for each category."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.compiled.jit import kernel
from hedgerow.errors import require
from hedgerow.kernels.table_passes import in_blocks
from hedgerow.storage.tags import stored_record
from hedgerow.svm.preprocessing.moments import DENSE_SHARE, column_moments, sparse_column_moments

_FILL, _CENTRE, _SCALE = range(3)
_ALL_ROWS, _NO_COLUMNS, _NO_VALUES = np.empty(0, np.int64), np.empty((0, 0), np.int32), np.empty((0, 0))


@kernel(_nrt=False)  # counting references would cost more than a row does
def _convert(
    start: int,
    stop: int,
    matrix: Array,
    rows: Integers,
    scaling: Floats,
    indicated: Array,
    category_counts: Array,
    offsets: Array,
    values: Floats,
    columns: Array,
    expanded: Floats,
) -> None:
    """Impute, scale and one-hot encode the `rows` of `matrix`, (n, n_features), or all of it if `rows` is empty.

    Only the results from `start` to `stop` are written.

    `values`, (n_rows, n_features + n_indicators), receives one number for each feature and each missing-value
    indicator. If there are categories, `columns` has the same shape and receives the output column of each number;
    otherwise it has no columns. An unknown category gets the value 0 in its feature's first column, so every column is
    in range. `expanded`, which is zeros of shape (n_rows, width) or else empty, gets each number in that column.
    """
    fill, centre, scale, width = scaling[_FILL], scaling[_CENTRE], scaling[_SCALE], matrix.shape[1]
    for row in range(start, stop):
        source = matrix[rows[row] if len(rows) else row]
        for feature in range(width):
            value = source[feature]
            values[row, feature] = ((value if value == value else fill[feature]) - centre[feature]) * scale[feature]
        for indicator in range(len(indicated)):
            values[row, width + indicator] = np.isnan(source[indicated[indicator]])
        for slot in range(columns.shape[1]):
            columns[row, slot] = offsets[slot]
            if slot < width and category_counts[slot]:
                is_known = 0 <= source[slot] < category_counts[slot]
                values[row, slot] = is_known
                columns[row, slot] += int(source[slot]) if is_known else 0
            if len(expanded):
                expanded[row, columns[row, slot]] = values[row, slot]


@stored_record("FeatureMap", stored_as={"indicated": "flagged"})
@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Numbers become (value - centre) * scale, and a category becomes 0/1 columns.

    A missing number is the training mean. Each feature that had any in training gets a 0/1 indicator column at the end.
    """

    scaling: Floats  # (3, n_features): fill, centre, scale
    indicated: Array  # the features that have a missing-value indicator
    category_counts: Array
    sparse_input: bool  # then nothing is centred and there are no indicators, so that zeros stay zeros

    def __post_init__(self) -> None:
        counts, indicated = self.category_counts, self.indicated
        require(
            counts.dtype == indicated.dtype == np.int32 and counts.ndim == indicated.ndim == 1, "a feature map's types"
        )
        require(self.scaling.dtype == np.float64 and self.scaling.shape == (3, len(counts)), "a feature map's shape")
        require(np.isfinite(self.scaling).all() and (counts >= 0).all(), "a feature map's values")
        require(((indicated >= 0) & (indicated < len(counts))).all(), "an indicator's feature is out of range")
        require(isinstance(self.sparse_input, bool), "a feature map's layout")
        require(not (self.sparse_input and (counts.any() or len(indicated))), "a sparse feature map has categories")

    @classmethod
    def fit(
        cls,
        matrix: Matrix,
        rows: Integers,
        weights: Floats,
        category_counts: Array,
        standardize: bool,
        centre: bool = True,
        n_jobs: int | None = 1,
    ) -> Self:
        if sparse.issparse(matrix):
            mean, deviation = sparse_column_moments(canonical(matrix), rows, weights)
            centre, n_missing = False, np.zeros(0)
        else:
            mean, deviation, n_missing = column_moments(np.ascontiguousarray(matrix), rows, weights, n_jobs)
        scaling = np.zeros((3, len(mean)))
        scaling[_FILL], scaling[_SCALE] = mean, not standardize
        if standardize:
            scaling[_CENTRE] = centre * mean
            np.divide(1, deviation, out=scaling[_SCALE], where=deviation > 1e-300)
        return cls(scaling, n_missing.nonzero()[0].astype(np.int32), category_counts, sparse.issparse(matrix))

    @cached_property
    def _offsets(self) -> Array:
        """The first column of each feature and each missing-value indicator, and then the number of columns."""
        if not self._has_categories:
            return np.arange(len(self.category_counts) + len(self.indicated) + 1)
        widths = np.concatenate([[0], np.maximum(self.category_counts, 1), np.ones(len(self.indicated), np.int32)])
        return np.cumsum(widths)

    @property
    def fills(self) -> Floats:
        """Each feature's mean in training, which stands in for a gap."""
        means: Floats = self.scaling[_FILL]
        return means

    @property
    def source_features(self) -> Integers:
        """For each column, the feature that it comes from."""
        return np.repeat(np.append(np.arange(len(self.category_counts)), self.indicated), np.diff(self._offsets))

    @cached_property
    def width(self) -> int:
        return int(self._offsets[-1])

    @cached_property
    def sparse_output(self) -> bool:
        return self.sparse_input or len(self._offsets) < DENSE_SHARE * self.width

    @cached_property
    def _has_categories(self) -> bool:
        return bool(np.count_nonzero(self.category_counts))

    @cached_property
    def _rescales(self) -> bool:
        return bool((self.scaling[_SCALE] != 1).any())

    def transform(self, matrix: Matrix, rows: Integers = _ALL_ROWS, n_jobs: int | None = 1) -> Matrix:
        """float64 rows: a canonical CSR array if `sparse_output`, and otherwise a C-ordered array."""
        if self.sparse_input:
            matrix = matrix if isinstance(matrix, sparse.csr_array) else sparse.csr_array(matrix)
            return self._transform_sparse(matrix[rows] if len(rows) else matrix)
        matrix = np.ascontiguousarray(matrix) if isinstance(matrix, np.ndarray) else matrix.toarray()
        n_rows, n_slots = len(rows) or len(matrix), len(self._offsets) - 1
        values = np.empty((n_rows, n_slots))
        columns = np.empty((n_rows, n_slots), np.int32) if self._has_categories else _NO_COLUMNS
        expanded = np.zeros((n_rows, self.width)) if self._has_categories and not self.sparse_output else _NO_VALUES
        arrays = self.scaling, self.indicated, self.category_counts, self._offsets, values, columns, expanded
        in_blocks(_convert, n_rows, n_slots, n_jobs, matrix, rows, *arrays)
        if self.sparse_output:
            starts = np.arange(n_rows + 1) * n_slots
            return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(n_rows, self.width))
        return expanded if self._has_categories else values

    def _transform_sparse(self, rows: Matrix) -> Matrix:
        rows = canonical(rows)
        entries = rows.data.astype(np.float64, copy=False)
        if np.isnan(entries).any():
            entries = np.where(np.isnan(entries), self.scaling[_FILL].take(rows.indices), entries)
        if self._rescales:
            entries = entries * self.scaling[_SCALE].take(rows.indices)
        converted = copy.copy(rows)  # a new array would check the indices again
        converted.data = entries
        return converted

    def unscaled(self, weights: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        """The same hyperplanes, (n, width) and (n,), for numbers in their own units."""
        centre, scale = np.zeros(self.width), np.ones(self.width)
        numbers = np.flatnonzero(self.category_counts == 0)
        centre[self._offsets[numbers]], scale[self._offsets[numbers]] = self.scaling[_CENTRE:, numbers]
        return weights * scale, offsets - (weights * scale) @ centre


def canonical(rows: Matrix) -> Matrix:
    """A CSR array with sorted columns and no repeated entry; the one given is never changed."""
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows
