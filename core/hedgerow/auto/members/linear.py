"""Linear and logistic models, along a path of falling penalties. On the embedding's ramps they are additive models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from hedgerow.arrays import Array, Floats, Matrix, is_finite
from hedgerow.auto.embedding import COMPRESSED, FLAG, INDICATOR, LINEAR, RAMP
from hedgerow.auto.members.base import (
    Cost,
    FoldTask,
    Learner,
    Member,
    Rows,
    Scorer,
    Views,
    column_scales,
    stored_precision,
)
from hedgerow.auto.table import FoldedTable
from hedgerow.errors import require
from hedgerow.storage.tags import stored_record

_PENALTY_RATIO = 4.0  # from one step to the next
_FIRST_PENALTY = 1000.0  # in rows of a standardised column
_MOST_ITERATIONS = 12
_SPARSE_SCALE = 0.3  # of a typical value in wide sparse rows, beside a standardised column
_SHARE_OF_THE_TIME = 0.4  # that another member may take: where it is slow, the rows are enough for more flexible ones


@stored_record("AutoHyperplanes")
@dataclass(frozen=True, eq=False)
class LinearScorer(Scorer):
    weights: Floats  # (n_columns of the embedding, n_scores)
    biases: Floats

    def scores(self, rows: Rows) -> Floats:
        return rows.embedded @ self.weights + self.biases

    @property
    def cost(self) -> Cost:
        return Cost(self.weights.size * 2e-4, 4 * self.weights.size + 300)

    @classmethod
    def summed(cls, scorers: Sequence[Self], weights: Sequence[float]) -> list[Self]:
        total = sum(weight * each.weights for each, weight in zip(scorers, weights, strict=True))
        return [cls(stored_precision(np.asarray(total)), np.dot(weights, [each.biases for each in scorers]))]

    def check(self, views: Views, category_counts: Array, n_scores: int) -> None:
        width = len(category_counts) if not self.reads_embedding else views.embedding.width if views.embedding else -1
        require(is_finite(self.weights, width, n_scores) and is_finite(self.biases, n_scores), "a linear member")


@stored_record("AutoSparseHyperplanes")
@dataclass(frozen=True, eq=False)
class SparseLinearScorer(LinearScorer):
    """On every encoded feature of wide sparse rows."""

    reads_embedding = False

    def scores(self, rows: Rows) -> Floats:
        return np.asarray(_without_gaps(rows.encoded) @ self.weights + self.biases)

    @property
    def cost(self) -> Cost:
        return Cost(30.0, 4 * self.weights.size + 300)


def _without_gaps(matrix: Matrix) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return np.nan_to_num(matrix)
    return sparse.csr_array((np.nan_to_num(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


@stored_record("AutoLinearMember")
@dataclass(frozen=True, kw_only=True)
class LinearMember(Member):
    kind = "linear"
    serves_folds = False

    ramps: float = 0.0  # their scale beside that of the standardised numbers
    emphasis: float = 0.0  # the power of a feature's relevance by which its columns are scaled
    max_steps: int = 9

    def learner(self, task: FoldTask) -> Learner:
        return _LinearLearner(self, task)

    def step_seconds(self, table: FoldedTable) -> float:
        n_rows, n_scores = len(table.folds[0].fitted), table.loss.n_scores
        if table.dense_features is not None:
            return float(_MOST_ITERATIONS * n_scores * (table.encoded.nnz * 2e-9 + table.encoded.shape[1] * 4e-8))
        width = table.embedding.width
        per_row = width * (2e-10 + n_scores * 4e-11) + n_scores * 2e-8
        return _MOST_ITERATIONS * (1e-4 + n_rows * per_row) + (width + n_rows / 10) * width**2 * 4e-11

    def view_bytes(self, table: FoldedTable) -> int:
        return super().view_bytes(table) if table.dense_features is None else 0

    def within(self, table: FoldedTable, seconds: float, limit: Cost) -> Self | None:
        is_only_reader = table.dense_features is not None  # of most of the columns
        if is_only_reader:
            return None if self.ramps else self
        is_quick = self.step_seconds(table) * self.max_steps <= seconds * _SHARE_OF_THE_TIME
        return self if is_quick and table.embedding.width else None


def _rotated(axes: Floats | None, values: Floats) -> Floats:
    return values if axes is None else axes @ values


class _LinearLearner(Learner):
    """Minimises loss + penalty / 2 * |weights|^2 by L-BFGS, in coordinates where the first Hessian is the identity."""

    def __init__(self, member: LinearMember, task: FoldTask) -> None:
        self._task, fold, table = task, task.fold, task.table
        self._weights = task.weights[fold.fitted]
        shares = (self._weights / self._weights.sum()).astype(np.float32)
        self._axes: Floats | None = None
        if table.dense_features is None:
            kinds = {COMPRESSED: 0.7, LINEAR: 0.7, RAMP: member.ramps, FLAG: 1.5, INDICATOR: 1.5}
            self._scales = column_scales(task, kinds, member.emphasis)
            self._used = np.flatnonzero(self._scales)
            matrix = task.embedded.take(self._used, axis=1) * self._scales[self._used].astype(np.float32)
            rooted = matrix[fold.fitted] * np.sqrt(shares)[:, None]
            spreads, self._axes = np.linalg.eigh((rooted.T @ rooted).astype(np.float64))
        else:
            matrix = _without_gaps(table.encoded)
            self._scales = np.full(matrix.shape[1], _SPARSE_SCALE / (np.abs(matrix.data).mean() or 1.0))
            self._used, matrix = np.arange(matrix.shape[1]), matrix * self._scales[0]
            spreads = shares @ matrix[fold.fitted].power(2)
        self._fitted, self._held, self._spreads = matrix[fold.fitted], matrix[fold.held], np.maximum(spreads, 0)
        self._coefficients, self._biases = np.zeros((len(self._used), task.loss.n_scores)), task.baseline
        self._penalty = _FIRST_PENALTY * self._curvature().mean() / self._weights.sum()
        self.mark()

    def _scores(self, matrix: Matrix, coefficients: Floats, biases: Floats) -> Floats:
        return np.asarray(matrix @ coefficients.astype(matrix.dtype) + biases)

    def _curvature(self) -> Floats:
        """The mean for each score."""
        task, scores = self._task, self._scores(self._fitted, self._coefficients, self._biases)
        means: Floats = np.average(task.loss.curvature(scores, task.y[task.fold.fitted]), 0, self._weights) + 1e-6
        return means

    def advance(self) -> Floats:
        task, curvature, penalty = self._task, self._curvature(), self._penalty
        y, shares = task.y[task.fold.fitted], self._weights / self._weights.sum()
        lengths = 1 / np.sqrt(np.outer(np.append(self._spreads, 1.0), curvature) + penalty)

        inverse = None if self._axes is None else self._axes.T

        def moved(position: Floats) -> tuple[Floats, Floats]:
            change = position.reshape(lengths.shape) * lengths
            return self._coefficients + _rotated(self._axes, change[:-1]), self._biases + change[-1]

        def objective(position: Floats) -> tuple[float, Floats]:
            coefficients, biases = moved(position)
            scores = self._scores(self._fitted, coefficients, biases)
            slopes = task.loss.gradient(scores, y) * shares[:, None]
            gradient = self._fitted.T @ slopes.astype(self._fitted.dtype) + penalty * coefficients
            value = shares @ task.loss.per_row(scores, y) + penalty / 2 * np.square(coefficients).sum()
            return value, (np.vstack([_rotated(inverse, gradient), slopes.sum(axis=0)]) * lengths).ravel()

        options = {"maxiter": _MOST_ITERATIONS, "maxfun": 2 * _MOST_ITERATIONS, "ftol": 1e-5, "gtol": 1e-5, "maxcor": 5}
        best = minimize(objective, np.zeros(lengths.size), jac=True, method="L-BFGS-B", options=options).x
        self._coefficients, self._biases = moved(best)
        self._penalty /= _PENALTY_RATIO
        return self._scores(self._held, self._coefficients, self._biases)

    def mark(self) -> None:
        self._kept = self._coefficients, self._biases

    def scorer(self) -> LinearScorer:
        weights = np.zeros((len(self._scales), len(self._biases)))
        weights[self._used] = self._kept[0] * self._scales[self._used, None]
        return (SparseLinearScorer if self._axes is None else LinearScorer)(weights, self._kept[1])
