"""The distinct training rows, in an order that depends on their content alone.

Merging repeated rows makes a weight of 2 exactly the same as a repeat, makes the model independent of the order of
the table, and spares the solvers copies that they could not tell apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.data.dataset import Dataset
from hedgerow.kernels.table_passes import in_blocks


@dataclass(frozen=True)
class DistinctRows:
    """Points: the distinct (row, target) pairs of positive weight."""

    rows: Integers  # for each point, one row of the table that has it
    y: Array
    weights: Floats  # the sum over its rows
    point_of_row: Integers  # for each row of the table; -1 if it does not count

    @property
    def shares(self) -> Floats:
        shares: Floats = self.weights / self.weights.sum()
        return shares

    def reordered(self, order: Integers) -> "DistinctRows":
        places = np.append(np.argsort(order), -1)
        return DistinctRows(self.rows[order], self.y[order], self.weights[order], places[self.point_of_row])


@subroutine(inline=True)
def _hash_value(value: float, column: int) -> np.uint64:
    """A word that is 0 for a zero, so that dense and sparse rows sum to the same digest."""
    bits = np.float64(value + 0.0 if value == value else np.inf).view(np.uint64)
    word: np.uint64 = (bits ^ (bits >> np.uint64(31))) * (np.uint64(2 * column + 1) * np.uint64(0xD1342543DE82EF95))
    return (word ^ (word >> np.uint64(29))) * np.uint64(0xAF251AF3B0F025B5)


@kernel()
def _digest_dense(start: int, stop: int, values: Array, y: Floats, digests: Array) -> None:
    """Fill digests[start:stop], uint64, with a hash of each row of `values`, (n_rows, n_features), and its target.

    Equal rows get equal digests, which are also those that `_digest_sparse` gives them.
    """
    for row in range(start, stop):
        digest = _hash_value(y[row], values.shape[1])
        for column in range(values.shape[1]):
            digest += _hash_value(np.float64(values[row, column]), column)
        digests[row] = digest


@kernel()
def _digest_sparse(indptr: Array, indices: Array, data: Array, width: int, y: Floats, digests: Array) -> None:
    """`_digest_dense` for a CSR matrix of `width` columns. A zero adds nothing, whether it is stored or not."""
    for row in range(len(y)):
        digest = _hash_value(y[row], width)
        row_columns, row_entries = indices[indptr[row] : indptr[row + 1]], data[indptr[row] :]
        for entry in range(len(row_columns)):
            digest += _hash_value(np.float64(row_entries[entry]), int(row_columns[entry]))
        digests[row] = digest


def distinct_rows(data: Dataset, counted: Array, merge: bool, n_jobs: int | None) -> DistinctRows:
    """The points of the rows marked in `counted`, class by class. Without `merge`, each such row is a point."""
    (members,) = counted.nonzero()
    if merge:
        digests = _digests(data.X, data.y.astype(np.float64), n_jobs)
        members = members[digests[members].argsort()]
    if data.classes is not None:
        members = members[data.y[members].astype(np.min_scalar_type(data.n_classes)).argsort(kind="stable")]
    is_repeat = np.zeros(len(members), bool)
    if merge:
        ordered = digests[members]
        (earlier,) = (ordered[1:] == ordered[:-1]).nonzero()
        if len(earlier):
            is_repeat[earlier + 1] = ~_differ(data, members[earlier + 1], members[earlier])
    rows = members[~is_repeat]
    weights, point_of_row = np.zeros(len(rows)), np.empty(len(data), np.int64)
    _number_points(members, is_repeat, data.row_weights, weights, point_of_row)
    return DistinctRows(rows, data.y[rows], weights, point_of_row)


@kernel()
def _number_points(
    members: Integers, is_repeat: Array, row_weights: Floats, weights: Floats, point_of_row: Integers
) -> None:
    """Each of the rows `members` starts a new point, unless it repeats the row before it."""
    for row in range(len(point_of_row)):
        point_of_row[row] = -1
    point = -1
    for position in range(len(members)):
        point += not is_repeat[position]
        point_of_row[members[position]] = point
        weights[point] += row_weights[members[position]]


def _digests(matrix: Matrix, y: Floats, n_jobs: int | None) -> Array:
    digests = np.empty(len(y), np.uint64)
    if sparse.issparse(matrix):
        _digest_sparse(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1], y, digests)
    else:
        in_blocks(_digest_dense, len(y), matrix.shape[1], n_jobs, np.ascontiguousarray(matrix), y, digests)
    return digests


def _differ(data: Dataset, rows: Integers, others: Integers) -> Array:
    first, second = data.X[rows], data.X[others]
    unequal = first != second
    if not sparse.issparse(unequal):
        unequal &= ~(np.isnan(first) & np.isnan(second))
    differ: Array = (unequal.sum(axis=1) > 0) | (data.y[rows] != data.y[others])
    return differ
