"""Kernel Fisher discriminant analysis, by optimal scoring (Hastie, Buja and Tibshirani, 1995).

Let Y be the centred class indicators, each divided by the square root of its class's share. A ridge regression of Y
on the kernel's features gives fitted values Z. The eigenvectors v of cov(Y, Z), with eigenvalues t, then give Fisher's
directions: Zv has variance t^2 between the classes and t (1 - t) within them, the ridge included.
"""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from hedgerow.arrays import Array, Floats, Integers, is_finite
from hedgerow.blas import serial_blas
from hedgerow.csr import CSRArrays
from hedgerow.data.dataset import Dataset
from hedgerow.errors import require
from hedgerow.estimator import estimator
from hedgerow.kernels import Linear
from hedgerow.links import SOFTMAX
from hedgerow.parameters import Count, Positive
from hedgerow.progress import Progress
from hedgerow.svm.cholesky import factorise, solve_factorised
from hedgerow.svm.estimators.classifier import HeldOutModels, KernelClassifier
from hedgerow.svm.kernel_ridge import KernelRidge
from hedgerow.svm.kernel_values.nystroem import Nystroem
from hedgerow.svm.kernel_values.space import KernelSpace
from hedgerow.svm.memory import require_fit_memory
from hedgerow.svm.predict.decision_functions import DecisionFunctions, Hyperplanes
from hedgerow.svm.preprocessing.distinct_rows import DistinctRows
from hedgerow.threads import row_blocks, run_parallel

_DEFAULT_REGULARIZATION = 0.1
_NEGLIGIBLE = 1e-10  # as a ridge, or as a share of the variance
_SCORE_TOLERANCE = 1e-4  # in standard deviations within a class
_BLOCK_ROWS = 2048
_PARTS = 8
_DOWNDATED_FOLDS = 10
# A fold that leaves out more of the points is quicker to fit afresh. One that leaves out more of the weight needs its
# own scaling of the columns.
_DOWNDATED_SHARE = 0.25
_LEAST_DOWNDATED_RIDGE = 1e-8  # the condition number is up to its inverse, and a downdate loses as many digits
LINEAR_LOG_ODDS = 8.0  # log odds beyond which calibration takes their logarithm

# cov(Y, Z), and what turns combinations of the columns of Z into decision functions
Regression: TypeAlias = tuple[Floats, Callable[[Floats], DecisionFunctions]]


@estimator("KernelLDA")
class KernelLDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelClassifier):  # type: ignore[misc]
    """Linear discriminant analysis in a kernel's space.

    `transform` projects rows on the discriminant directions. Probabilities are those of Gaussian classes there.

    Parameters
    ----------
    regularization
        The ridge on the scatter within the classes, in units of the rows' variance in the kernel's space. By default
        0.1, or none for the linear kernel with more rows than columns.
    n_components
        The number of directions that `transform` gives. By default all, which is at most one fewer than the classes.
    n_landmarks
        The number of rows from which the kernel is approximated. By default the fit is exact, and its memory grows
        with the square of the rows.
    class_weight
        A factor for each class's prior, by label. "balanced" makes the priors equal.
    probability
        Whether to calibrate the probabilities on held-out rows.

    Attributes
    ----------
    centroids_
        The mean of each class along the discriminant directions.
    explained_variance_ratio_
        Each direction's share of the separation between the classes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from hedgerow import KernelLDA
    >>> X, y = load_iris(return_X_y=True)
    >>> KernelLDA().fit(X, y).transform(X).shape
    (150, 2)
    """

    regularization: Positive | None = None
    n_components: Count | None = None
    n_landmarks: Count | None = None

    @property
    def has_probabilities(self) -> bool:
        return True

    def transform(self, X: Any) -> Floats:
        """(n_rows, n_components), scaled to unit variance within the classes, the best separation first."""
        return self._evaluate(self.encode(X), np.transpose)[:, : self.n_components]

    @property
    def _n_features_out(self) -> int:
        return len(self.functions_.offsets[: self.n_components])

    def _scores(self, values: Floats) -> Floats:
        return values.T @ self.centroids_.T + self.class_offsets_

    def _calibration_scores(self, values: Floats) -> Floats:
        """Gaussian tails give a stray row odds of e^1000, which would flatten the calibration of all the others."""
        scores = self._scores(values)
        calibration_scores: Floats = LINEAR_LOG_ODDS * np.arcsinh(
            (scores - scores.max(axis=1, keepdims=True)) / LINEAR_LOG_ODDS
        )
        return calibration_scores

    def _two_class_decision(self, scores: Floats) -> Floats:
        return scores[:, 1] - scores[:, 0]

    def _probabilities(self, values: Floats) -> Floats:
        return super()._probabilities(values) if self.probability else SOFTMAX.apply(self._scores(values))

    @serial_blas()
    def _train(
        self, data: Dataset, distinct: DistinctRows, costs: Floats, seed: int, deadline: float, progress: Progress
    ) -> None:
        self._discriminate(
            self._regress(self._kernel_space(data, distinct), seed, progress), distinct.y, distinct.weights, costs
        )

    @serial_blas()
    def _train_and_hold_out(
        self, weighted: Dataset, data: Dataset, factors: Floats, seed: int, deadline: float, progress: Progress
    ) -> tuple[str | None, HeldOutModels]:
        """The models of an exact fit's folds follow from its own factorisation, if each leaves out few points.

        A fold by time leaves out all the later ones too.
        """
        is_exact = self.n_landmarks is None and not isinstance(self._chosen_kernel(), Linear)
        counted = weighted.row_weights > 0
        if is_exact and data.validation is None and data.time is None and np.ptp(data.y[counted]):
            distinct, folds = self._distinct_rows(data, counted), weighted.fold_rows(_DOWNDATED_FOLDS, seed)
            removed = np.array([_removed_fractions(distinct, data.row_weights, fitted) for fitted, _ in folds])
            changes_few = max(*(removed > 0).mean(axis=1), *(removed @ distinct.shares)) <= _DOWNDATED_SHARE
            if changes_few and self._ridge(distinct) >= _LEAST_DOWNDATED_RIDGE:
                order = np.argsort(-(removed > 0).argmax(axis=0), kind="stable")  # the first fold's points come last
                space = self._kernel_space(data, distinct.reordered(order))
                with contextlib.suppress(linalg.LinAlgError):  # an indefinite kernel
                    ridge = KernelRidge.build(space, self._ridge(distinct), self.n_jobs, progress.part(0, 0.8))
                    self._fit_part(ridge, np.zeros(len(space)), factors, Progress())
                    parts = [(fractions[order], held) for fractions, (_, held) in zip(removed, folds, strict=True)]
                    return None, self._downdated(ridge, parts, data, factors, progress.part(0.8, 1))
        return super()._train_and_hold_out(weighted, data, factors, seed, deadline, progress)

    def _downdated(
        self,
        ridge: KernelRidge,
        folds: list[tuple[Floats, Integers]],
        data: Dataset,
        factors: Floats,
        progress: Progress,
    ) -> HeldOutModels:
        """Each fold is the fraction of each point's weight that it removes, and its held-out rows."""
        for position, (removed, held) in enumerate(folds):
            model = copy.copy(self)
            model._fit_part(ridge, removed, factors, progress.part(position / len(folds), (position + 1) / len(folds)))
            yield model, data.take(held)

    def _fit_part(self, ridge: KernelRidge, removed: Floats, factors: Floats, progress: Progress) -> None:
        """Become the model of the points without those fractions of their weights."""
        distinct = ridge.space.distinct
        weights = distinct.weights * (1 - removed)
        self.fitted_classes_ = np.bincount(distinct.y, weights).nonzero()[0]
        regression = self._regress_on_kernel(ridge, removed, progress)
        self._discriminate(regression, distinct.y, weights, weights * factors[distinct.y])

    def _ridge(self, distinct: DistinctRows) -> float:
        """On the mean scatter. A weight counts as repeated rows."""
        return (self.regularization or _DEFAULT_REGULARIZATION) / max(float(distinct.weights.sum()), len(distinct.y))

    def _discriminate(self, regression: Regression, y: Array, weights: Floats, costs: Floats) -> None:
        """Set the directions, and the Gaussian classes along them."""
        covariance, build = regression
        priors, weighted_priors = self._priors(y, weights), self._priors(y, costs)
        eigenvalues, vectors = linalg.eigh((covariance + covariance.T) / 2)
        useful = np.flatnonzero(eigenvalues > _NEGLIGIBLE)[::-1][: len(priors) - 1]
        eigenvalues, vectors = eigenvalues[useful], vectors[:, useful]
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(useful))])
        within = eigenvalues * np.maximum(1 - eigenvalues, _NEGLIGIBLE)
        self.functions_ = build(vectors / np.sqrt(within))
        self.centroids_: Floats = vectors * (eigenvalues / np.sqrt(within)) / np.sqrt(priors)[:, None]
        self.class_offsets_: Floats = np.log(weighted_priors) - (self.centroids_**2).sum(axis=1) / 2
        separations = eigenvalues**2 / within
        self.explained_variance_ratio_: Floats = (separations / separations.sum())[: self.n_components]

    def _priors(self, y: Array, weights: Floats) -> Floats:
        priors: Floats = np.bincount(y, weights)[self.fitted_classes_] / weights.sum()
        return priors

    def _regress(self, space: KernelSpace, seed: int, progress: Progress) -> Regression:
        distinct, ridge = space.distinct, self._ridge(space.distinct)
        rows, features, origin = space.kernel_rows.rows, space.features, space.origin
        is_ordinary = isinstance(space.kernel, Linear) and self.n_landmarks is None
        if is_ordinary and features is not None and origin is not None and len(rows) > rows.shape[1]:
            covariance, weights, offsets = self._regress_on_features(
                rows, distinct, self.regularization and ridge, progress
            )
            offsets -= origin @ weights
            return covariance, lambda mix: Hyperplanes(features, weights @ mix, offsets @ mix)
        if self.n_landmarks is None:
            with contextlib.suppress(linalg.LinAlgError):  # of an indefinite kernel, landmarks keep the positive part
                exact = KernelRidge.build(space, ridge, self.n_jobs, progress)
                return self._regress_on_kernel(exact, np.zeros(len(space)), Progress())
        low_rank = Nystroem.build(space, self.n_landmarks or len(space), seed, self.n_jobs, progress.part(0, 0.7))
        covariance, weights, offsets = self._regress_on_features(low_rank.rows, distinct, ridge, progress.part(0.7, 1))
        return covariance, lambda mix: low_rank.expansion(weights @ mix, offsets @ mix, _SCORE_TOLERANCE)

    def _regress_on_features(
        self, rows: Array, distinct: DistinctRows, ridge: float | None, progress: Progress
    ) -> tuple[Floats, Floats, Floats]:
        """cov(Y, Z), and the weights and offsets of Z. Without a ridge, collinear columns are merely kept solvable."""
        width, remedy = rows.shape[1], "lower the rank with n_landmarks"
        require_fit_memory(8.0 * (_PARTS + 4) * width**2, f"the covariance of {width:,} features", remedy)
        shares, labels = distinct.shares, np.searchsorted(self.fitted_classes_, distinct.y)
        indicators = _scaled_indicators(self._priors(distinct.y, shares))
        mean, blocks = np.einsum("i,ij->j", shares, rows), row_blocks(len(rows), _BLOCK_ROWS)

        def moments(part: slice) -> Floats:
            """The covariance of the features with themselves, and then with Y."""
            total = np.zeros((len(mean), len(mean) + len(indicators)))
            for block in blocks[part]:
                progress.report(block.start / len(rows), "covariance")
                roots = np.sqrt(shares[block])[:, None]
                centred = roots * (rows[block] - mean)
                total[:, : len(mean)] += centred.T @ centred
                total[:, len(mean) :] += centred.T @ (roots * indicators[labels[block]])
            return total

        parts = row_blocks(len(blocks), -(-len(blocks) // _PARTS))
        covariance, cross = np.hsplit(functools.reduce(np.add, run_parallel(moments, parts, self.n_jobs)), [width])
        variances = np.diagonal(covariance)
        penalty = _NEGLIGIBLE * variances + (ridge or 0) * variances.sum()
        factor = covariance + np.diag(np.where(penalty > 0, penalty, 1))
        factorise(factor, self.n_jobs, Progress())
        weights = solve_factorised(factor, cross)
        return cross.T @ weights, weights, -mean @ weights

    def _regress_on_kernel(self, ridge: KernelRidge, removed: Floats, progress: Progress) -> Regression:
        space, y = ridge.space, ridge.space.distinct.y
        shares, classes = space.distinct.shares * (1 - removed), np.unique(y)
        priors, indicators = self._priors(y, shares), np.zeros((len(classes), len(self.fitted_classes_)))
        indicators[np.isin(classes, self.fitted_classes_)] = scaled = _scaled_indicators(priors)
        coefficients, offsets = (part @ indicators for part in ridge.solve(removed, self.n_jobs, progress))

        def build(mix: Floats) -> DecisionFunctions:
            terms = CSRArrays.of(sparse.csr_array((coefficients @ mix).T))
            return space.expansion(terms, offsets @ mix, _SCORE_TOLERANCE)[0]

        # A point's share times its residual, Y - Z, is the penalty times its coefficient.
        unexplained = indicators[np.searchsorted(classes, y)].T @ coefficients * (ridge.penalty / shares.sum())
        return scaled.T @ (priors[:, None] * scaled) - unexplained, build

    def _check_state(self) -> None:
        super()._check_state()
        n_classes = len(self.fitted_classes_)
        require(is_finite(self.centroids_, n_classes, len(self.functions_.offsets)), "its centroids")
        require(is_finite(self.class_offsets_, n_classes), "its class offsets")


def _scaled_indicators(priors: Floats) -> Floats:
    """The row of Y for each class."""
    indicators: Floats = (np.eye(len(priors)) - priors) / np.sqrt(priors)
    return indicators


def _removed_fractions(distinct: DistinctRows, row_weights: Floats, fitted: Integers) -> Floats:
    """How much of each point's weight is outside the rows `fitted`: exactly 0 or 1 if all its rows are on one side."""
    is_outside = distinct.point_of_row >= 0
    is_outside[fitted] = False
    inside, outside = (
        np.bincount(distinct.point_of_row[rows], row_weights[rows], len(distinct.y)) for rows in (fitted, is_outside)
    )
    fractions: Floats = outside / (inside + outside)
    return fractions
