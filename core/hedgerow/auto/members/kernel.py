"""Kernel ridge regression with the kernel exp(-distance), in a metric that it learns from its own gradients.

Each step stretches the directions along which the last step's function changes most (Radhakrishnan and others, 2024).
Many rows are halved along their widest direction until the parts are small, and each part is solved exactly, so the
time grows in proportion to the rows and a prediction reads only one part.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hedgerow.arrays import Array, Floats, Integers, is_finite
from hedgerow.auto.embedding import COMPRESSED, FLAG, INDICATOR, LINEAR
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
from hedgerow.threads import row_blocks
from hedgerow.weighted import spread_rows

_MOST_PART_ROWS = 2200
_MOST_DIMENSIONS, _MOST_ROWS_FOR_AXES = 96, 4000
_MOST_GRADIENT_ROWS, _MOST_GRADIENT_SCORES = 600, 6
SOFTENING = 1e-5  # added to a squared distance, whose root would magnify rounding near zero
_BLOCK_ROWS, _PANEL_COLUMNS = 128, 64


def _distances(points: Array, vectors: Array, squared_norms: Array) -> Array:
    distances: Array = (-2 * points) @ vectors.T
    distances += squared_norms
    distances += np.square(points).sum(axis=1, keepdims=True) + SOFTENING
    np.sqrt(np.abs(distances, out=distances), out=distances)
    return distances


def _kernel(points: Array, vectors: Array, squared_norms: Array) -> Array:
    values = _distances(points, vectors, squared_norms)
    np.exp(np.negative(values, out=values), out=values)
    return values


@stored_record("AutoKernelParts")
@dataclass(frozen=True, eq=False)
class KernelParts(Scorer):
    """A complete binary tree of hyperplanes, in breadth-first order, with a kernel expansion in each leaf."""

    projection: Floats  # (n_columns of the embedding, n_dimensions)
    cuts: Floats  # (n_parts - 1, n_dimensions + 1): a direction and a threshold
    vectors: list[Floats]
    coefficients: list[Floats]  # for each part, (n_vectors, n_scores)
    biases: Floats  # (n_parts, n_scores)

    @cached_property
    def _squared_norms(self) -> list[Floats]:
        return [np.square(vectors).sum(axis=1) for vectors in self.vectors]

    def scores(self, rows: Rows) -> Floats:
        return self.at(rows.embedded @ self.projection)

    def at(self, points: Array) -> Floats:
        nodes = np.zeros(len(points), np.intp)
        if len(self.cuts):
            is_above, every = points @ self.cuts[:, :-1].T > self.cuts[:, -1], np.arange(len(points))
            for _ in range(len(self.cuts).bit_length()):
                nodes = 2 * nodes + 1 + is_above[every, nodes]
        parts = nodes - len(self.cuts)
        scores: Floats = self.biases[parts]
        for part in set(parts.tolist()):
            own = (parts == part).nonzero()[0]
            for block in row_blocks(len(own), _BLOCK_ROWS):
                values = _kernel(points[own[block]], self.vectors[part], self._squared_norms[part])
                scores[own[block]] += values @ self.coefficients[part]
        return scores

    @property
    def cost(self) -> Cost:
        n_vectors, (width, n_dimensions) = len(self.vectors[0]), self.projection.shape
        return _cost(n_vectors, len(self.vectors), width, n_dimensions, self.biases.shape[1])

    @classmethod
    def summed(cls, scorers: Sequence[Self], weights: Sequence[float]) -> list[Self]:
        return [
            replace(
                each,
                coefficients=[stored_precision(part * weight) for part in each.coefficients],
                biases=each.biases * weight,
            )
            for each, weight in zip(scorers, weights, strict=True)
        ]

    def check(self, views: Views, category_counts: Array, n_scores: int) -> None:
        n_parts, n_dimensions = len(self.vectors), self.projection.shape[-1]
        require(
            views.embedding and is_finite(self.projection, views.embedding.width, n_dimensions), "a kernel's metric"
        )
        require(n_parts.bit_count() == 1 and is_finite(self.cuts, n_parts - 1, n_dimensions + 1), "a kernel's parts")
        require(len(self.coefficients) == n_parts and is_finite(self.biases, n_parts, n_scores), "a kernel's parts")
        for vectors, coefficients in zip(self.vectors, self.coefficients, strict=True):
            count = len(vectors)
            require(is_finite(vectors, count, n_dimensions) and is_finite(coefficients, count, n_scores), "its vectors")


def _cost(n_vectors: int, n_parts: int, width: int, n_dimensions: int, n_scores: int) -> Cost:
    latency = 25 + 3 * n_parts.bit_length() + n_vectors * (5e-3 + 2e-4 * (n_dimensions + n_scores))
    return Cost(
        latency, 4 * (n_parts * n_vectors * (n_dimensions / 2 + n_scores) + width * n_dimensions) + 400 * n_parts
    )


def _count_parts(n_rows: int) -> int:
    return 1 << ((n_rows - 1) // _MOST_PART_ROWS).bit_length()


@stored_record("AutoKernelMember")
@dataclass(frozen=True, kw_only=True)
class KernelMember(Member):
    kind = "kernel"
    serves_folds = False
    fits_outcomes = True

    ridge: float = 0.1
    bandwidth: float = 2.0  # in typical distances between two rows
    emphasis: float = 0.25  # the power of a feature's relevance by which its columns are scaled at first
    stretch: float = 0.35  # the power of the gradients' mean outer product by which the metric is changed
    max_steps: int = 4

    def learner(self, task: FoldTask) -> Learner:
        return _KernelLearner(self, task)

    def step_seconds(self, table: FoldedTable) -> float:
        n_rows = len(table.folds[0].fitted)
        part_rows = n_rows / _count_parts(n_rows)
        return 2e-3 + n_rows * part_rows * (5e-9 + part_rows * 6e-12 + table.loss.n_scores * 1e-10)

    def within(self, table: FoldedTable, seconds: float, limit: Cost) -> Self | None:
        n_rows, width = len(table.data), table.embedding.width
        n_parts, steps = _count_parts(n_rows), min(self.max_steps, int(seconds / self.step_seconds(table)))
        cost = _cost(n_rows // n_parts, n_parts, width, min(width, _MOST_DIMENSIONS) // 2, table.loss.n_scores)
        return replace(self, max_steps=steps) if steps and width and cost.share_of(limit) <= 1 else None


class _KernelLearner(Learner):
    def __init__(self, member: KernelMember, task: FoldTask) -> None:
        self._member, self._task, self._rng = member, task, np.random.default_rng(task.seed)
        kinds = {COMPRESSED: 0.8, LINEAR: 0.6, FLAG: 1.4, INDICATOR: 1.0}
        scales = column_scales(task, kinds, member.emphasis)
        self._first_projection = np.diag(scales)[:, scales > 0]
        self._rows = task.embedded[task.fold.fitted]
        self._latest: KernelParts | None = None

    def advance(self) -> Floats:
        task, fitted = self._task, self._task.fold.fitted
        projection = self._normalised(self._first_projection if self._latest is None else self._stretched(self._latest))
        points: Array = (self._rows @ projection).astype(np.float16).astype(np.float32)  # as they will be stored
        outcomes, weights = task.loss.outcomes(task.y[fitted]), task.weights[fitted]
        cuts, parts = _halved(points, _count_parts(len(points)))
        biases = np.array([np.average(outcomes[part], 0, weights[part]) for part in parts])
        coefficients, ridges = [], self._member.ridge / weights.clip(1e-6, 10)
        for part, bias in zip(parts, biases, strict=True):
            task.progress.report(0.0)
            coefficients.append(_solve(points[part], outcomes[part] - bias, ridges[part]))
        self._latest = KernelParts(projection, cuts, [points[part] for part in parts], coefficients, biases)
        return self._latest.at(task.embedded[task.fold.held] @ projection)

    def _normalised(self, projection: Floats) -> Array:
        """Along the principal axes, of which the narrowest are dropped, and with the bandwidth as its unit."""
        some = self._rows[spread_rows(len(self._rows), None, _MOST_ROWS_FOR_AXES)]
        points = (some @ projection.astype(np.float32)).astype(np.float64)
        variances, axes = np.linalg.eigh(points.T @ points / len(points))
        n_kept = np.count_nonzero(np.cumsum(variances) > 1e-3 * variances.sum())
        kept = axes[:, ::-1][:, : min(max(n_kept, 1), _MOST_DIMENSIONS)]
        typical_distance = np.sqrt(2 * variances.sum()) or 1.0
        normalised: Array = (projection @ kept / (self._member.bandwidth * typical_distance)).astype(np.float32)
        return normalised

    def _stretched(self, model: KernelParts) -> Floats:
        """With a = coefficient * kernel / distance, the gradient at x is the sum over the vectors v of a (v - x)."""
        outer = np.zeros((model.projection.shape[1],) * 2)
        for vectors, coefficients in zip(model.vectors, model.coefficients, strict=True):
            points = vectors[self._rng.permutation(len(vectors))[:_MOST_GRADIENT_ROWS]]
            distances = _distances(points, vectors, np.square(vectors).sum(axis=1))
            is_apart = distances > 2 * np.sqrt(SOFTENING)  # rounding can leave a point's own distance at exactly zero
            pulls = np.divide(np.exp(-distances), distances, out=np.zeros_like(distances), where=is_apart)
            if coefficients.shape[1] > _MOST_GRADIENT_SCORES:
                shape = (coefficients.shape[1], _MOST_GRADIENT_SCORES)
                coefficients = coefficients @ self._rng.standard_normal(shape, np.float32)
            for own in coefficients.T:
                gradients = pulls @ (own[:, None] * vectors) - (pulls @ own)[:, None] * points
                outer += gradients.T @ gradients
        sizes, axes = np.linalg.eigh(outer)
        stretched: Floats = (
            model.projection @ axes * (np.maximum(sizes, 0) / (sizes[-1] or 1.0) + 1e-6) ** self._member.stretch
        )
        return stretched

    def mark(self) -> None:
        self._kept = self._latest

    def scorer(self) -> KernelParts:
        kept = self._kept
        assert kept is not None
        vectors, coefficients = (
            [stored_precision(part) for part in each] for each in (kept.vectors, kept.coefficients)
        )
        return KernelParts(stored_precision(kept.projection), kept.cuts, vectors, coefficients, kept.biases)


def _solve(points: Array, right: Floats, ridges: Floats) -> Array:
    """(kernel + diag(ridges))^-1 right, by a Cholesky factorisation LL' in single precision.

    Each panel of kernel values is computed as it is eliminated, so the upper triangle never is. Nearly all the work is
    in matrix products, which, unlike SciPy's solvers, let the other folds' threads run.
    """
    lower, norms = np.empty((len(points), len(points)), np.float32), np.square(points).sum(axis=1)
    solution, panels = right.astype(np.float32), []
    for own in row_blocks(len(points), _PANEL_COLUMNS):
        before, rest = slice(own.start), slice(own.start, None)
        panel = _kernel(points[rest], points[own], norms[own])
        pivot = panel[: panel.shape[1]]
        np.fill_diagonal(pivot, 1 + ridges[own])
        panel -= lower[rest, before] @ lower[own, before].T
        inverse = np.linalg.inv(np.linalg.cholesky(pivot)).astype(np.float32)
        lower[rest, own] = panel @ inverse.T
        solution[own] = inverse @ (solution[own] - lower[own, before] @ solution[before])
        panels.append((own, inverse))
    for own, inverse in reversed(panels):
        solution[own] = inverse.T @ (solution[own] - lower[own.stop :, own].T @ solution[own.stop :])
    return solution


def _halved(points: Array, n_parts: int) -> tuple[Floats, list[Integers]]:
    """The cuts, and the rows of each part."""
    cuts = np.zeros((n_parts - 1, points.shape[1] + 1))
    nodes: list[Integers] = [np.arange(len(points))]
    for node in range(n_parts - 1):
        rows = nodes[node]
        direction = np.linalg.eigh(np.atleast_2d(np.cov(points[rows].T)))[1][:, -1]
        along = points[rows] @ direction
        order, half = np.argsort(along, kind="stable"), len(rows) // 2
        cuts[node] = *direction, along[order[half - 1 : half + 1]].mean() + 1e-6  # no row lies on a cut
        nodes += [rows[order[:half]], rows[order[half:]]]
    return cuts, nodes[n_parts - 1 :]
