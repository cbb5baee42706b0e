"""Linear classification and regression with surrogate losses, on the columns or on a kernel's low-rank features."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from hedgerow.arrays import Floats, Integers, Matrix
from hedgerow.blas import serial_blas
from hedgerow.data.dataset import Dataset
from hedgerow.errors import InputError, require
from hedgerow.estimator import Regressor, estimator
from hedgerow.kernels import Kernel, Linear
from hedgerow.parameters import Count, Magnitude, MagnitudeOrZero, Positive
from hedgerow.progress import Progress
from hedgerow.svm.estimators.base import KernelMethod
from hedgerow.svm.estimators.classifier import KernelClassifier
from hedgerow.svm.kernel_values.nystroem import Nystroem
from hedgerow.svm.linear.design_matrix import DesignMatrix
from hedgerow.svm.linear.solver import LinearProblem, LinearSettings
from hedgerow.svm.predict.decision_functions import Hyperplanes
from hedgerow.svm.preprocessing.distinct_rows import DistinctRows
from hedgerow.svm.preprocessing.feature_map import FeatureMap
from hedgerow.svm.preprocessing.moments import target_scale
from hedgerow.threads import run_parallel
from hedgerow.undated import MayIgnoreTime

_SHARED_SIZE = 20_000  # values in X below which threads would only contend for the interpreter


@estimator(None)
class LinearMachine(KernelMethod):
    """A linear model on the columns, or on Nyström features of any kernel.

    Parameters
    ----------
    kernel
        "linear", or with `n_landmarks` any `hedgerow.kernels.Kernel` or its text, such as "rbf".
    n_landmarks
        The number of rows from which the kernel is approximated, and so the number of features.
    C
        The weight of the loss against the penalty. A larger one fits the rows more closely.
    penalty
        The norm of the weights that is penalised. "l1" sets some to exactly zero.
    fit_intercept
        Whether the functions have a constant term.
    intercept_scaling
        The intercept is the weight of a constant column of this value, so a larger one penalises it less.
    tol
        The relative size of the gradient, or of the duality gap, at which the solver stops.
    max_iter
        The most Newton steps and bursts of dual passes.
    max_time
        Seconds after which the fit stops with the model that it has.

    Attributes
    ----------
    n_iter_
        The most iterations that any function took.
    """

    kernel: str | Kernel = "linear"
    n_landmarks: Count | None = None
    C: Positive = 1.0
    penalty: Literal["l2", "l1"] = "l2"
    fit_intercept: bool = True
    intercept_scaling: Magnitude = 1.0
    tol: Magnitude = 1e-4
    max_iter: Count = 1000
    max_time: Positive | None = None

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.n_landmarks is None and not isinstance(self._chosen_kernel(), Linear):
            raise InputError(f"kernel {self.kernel!r} needs n_landmarks, the rank of its approximation; try 500")

    @serial_blas()
    def _solve(
        self,
        data: Dataset,
        distinct: DistinctRows,
        costs: Floats,
        n_functions: int,
        targets: Callable[[int], Floats],
        objective: LinearSettings,
        seed: int,
        progress: Progress,
        mean: float = 0.0,
        unit: float = 1.0,
    ) -> str | None:
        """Fit function k to `targets(k)`, and report its values as mean + unit * value."""
        low_rank = None
        if self.n_landmarks is None:
            counts = data.schema.category_counts
            features = FeatureMap.fit(
                data.X, distinct.rows, distinct.weights, counts, self.standardize, self.fit_intercept, self.n_jobs
            )
            rows = features.transform(data.X, distinct.rows, self.n_jobs)
        else:
            space = self._kernel_space(data, distinct)
            low_rank = Nystroem.build(space, self.n_landmarks, seed, self.n_jobs, progress.part(0, 0.3))
            rows, progress = low_rank.rows, progress.part(0.3, 1)
        constant = float(self.intercept_scaling) if self.fit_intercept else 0.0
        design, fractions = DesignMatrix(rows, constant, self.n_jobs), np.zeros(n_functions)

        def solve(position: int) -> tuple[Floats, int, bool]:
            def report(fraction: float, note: str) -> None:
                fractions[position] = fraction
                progress.report(float(fractions.mean()), note)

            own = Progress(None if progress.hook is None else report)
            problem = LinearProblem(design, objective, targets(position), self.C * costs, seed, own)
            converged = problem.solve()
            own.report(1.0)
            return problem.weights, problem.iterations, converged

        results = run_parallel(solve, range(n_functions), self.n_jobs if design.size > _SHARED_SIZE else 1)
        solutions = unit * np.array([weights for weights, _, _ in results]).reshape(n_functions, design.width)
        weights, offsets = np.ascontiguousarray(solutions[:, :-1].T), mean + constant * solutions[:, -1]
        if low_rank is None:
            self.functions_ = Hyperplanes(features, weights, offsets)
        else:
            self.functions_ = low_rank.expansion(weights, offsets, unit * self.tol)
        self.n_iter_ = max((iterations for _, iterations, _ in results), default=0)
        if all(converged for _, _, converged in results):
            return None
        advice = "" if self.standardize else "; unscaled columns need standardize=True"
        return f"it stopped after {self.n_iter_} iterations, at max_iter, max_time or the limit of rounding{advice}"


@estimator("LinearSVC")
class LinearSVC(LinearMachine, KernelClassifier):
    """A linear classifier for each class against the rest, fitted in time proportional to the non-zeros.

    Parameters
    ----------
    loss
        The loss of a row's margin. "hinge" gives the support vector machine, and "logistic" logistic regression.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from hedgerow import LinearSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LinearSVC(random_state=0).fit(X, y)
    >>> model.coef_.shape, model.predict(X[[0, 100]]).tolist()
    ((3, 4), [0, 2])
    """

    loss: Literal["squared_hinge", "hinge", "logistic", "exponential"] = "squared_hinge"

    def _train(
        self, data: Dataset, distinct: DistinctRows, costs: Floats, seed: int, deadline: float, progress: Progress
    ) -> str | None:
        objective = LinearSettings(self.loss, self.penalty == "l1", 0.0, self.tol, self.max_iter, deadline)
        positives = self._positive_classes()

        def signs(function: int) -> Floats:
            return np.where(distinct.y == positives[function], 1.0, -1.0)

        return self._solve(data, distinct, costs, len(positives), signs, objective, seed, progress)

    def _positive_classes(self) -> Integers:
        return self.fitted_classes_ if len(self.fitted_classes_) > 2 else self.fitted_classes_[1:]

    def _check_state(self) -> None:
        super()._check_state()
        require(len(self.functions_.offsets) == len(self._positive_classes()), "the number of its decision functions")


@estimator("LinearSVR")
class LinearSVR(LinearMachine, Regressor, MayIgnoreTime):
    """Linear regression with the epsilon-insensitive loss or its square.

    With `standardize=True`, `C` is relative to the target's standard deviation.

    Parameters
    ----------
    loss
        Whether the error beyond `epsilon` counts as it is, or squared.
    epsilon
        The largest error that costs nothing, in the target's units.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hedgerow import LinearSVR
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(LinearSVR(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]), 1)
    0.5
    """

    loss: Literal["epsilon_insensitive", "squared_epsilon_insensitive"] = "epsilon_insensitive"
    epsilon: MagnitudeOrZero = 0.0

    def _train(
        self, data: Dataset, distinct: DistinctRows, costs: Floats, seed: int, deadline: float, progress: Progress
    ) -> str | None:
        mean, unit = target_scale(distinct.y, distinct.weights) if self.standardize else (0.0, 1.0)
        mean *= self.fit_intercept
        objective = LinearSettings(
            self.loss, self.penalty == "l1", self.epsilon / unit, self.tol, self.max_iter, deadline
        )
        targets = (distinct.y - mean) / unit
        return self._solve(data, distinct, costs, 1, lambda _: targets, objective, seed, progress, mean, unit)

    def predict_encoded(self, matrix: Matrix) -> Floats:
        return self._evaluate(matrix, np.ravel)

    def _check_state(self) -> None:
        super()._check_state()
        require(len(self.functions_.offsets) == 1, "the number of its decision functions")
