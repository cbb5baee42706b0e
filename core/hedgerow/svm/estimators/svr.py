"""Support vector regression with any kernel."""

from typing import Any

import numpy as np

from hedgerow.arrays import Floats, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.data.targets.encoding import encode_numbers
from hedgerow.errors import require
from hedgerow.estimator import Regressor, estimator
from hedgerow.parameters import MagnitudeOrZero, Positive
from hedgerow.progress import Progress
from hedgerow.svm.dual.problems import regression_problem
from hedgerow.svm.estimators.support_vectors import SupportVectorMachine, one_per_row
from hedgerow.svm.preprocessing.distinct_rows import DistinctRows
from hedgerow.svm.preprocessing.moments import target_scale


@estimator("SVR")
class SVR(SupportVectorMachine, Regressor):
    """Support vector regression with any kernel and the epsilon-insensitive loss.

    Parameters
    ----------
    C
        The cost of each unit of error beyond `epsilon`. With `standardize=True`, it and `tol` are relative to the
        target's standard deviation.
    epsilon
        The largest error that costs nothing, in the target's units. By default a tenth of the target's standard
        deviation, or 0.1 with `standardize=False`.

    Attributes
    ----------
    epsilon_
        The epsilon that was used.
    dual_coef_
        The support vectors' coefficients in the target's units, (1, n_support_vectors).

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from hedgerow import SVR
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(SVR().fit(X[:300], y[:300]).score(X[300:], y[300:]), 1)
    0.5
    """

    C: Positive = 1.0
    epsilon: MagnitudeOrZero | None = None

    def _train(
        self, data: Dataset, distinct: DistinctRows, costs: Floats, seed: int, deadline: float, progress: Progress
    ) -> str | None:
        space = self._checked_kernel_space(data, distinct, len(distinct.rows), "LinearSVR")
        mean, deviation = target_scale(distinct.y, distinct.weights)
        unit = deviation if self.standardize else 1.0
        self.epsilon_ = 0.1 * unit if self.epsilon is None else float(self.epsilon)
        problems = regression_problem(len(space))
        targets, epsilon = (distinct.y - mean) / unit, self.epsilon_ / unit
        alphas, failure = self._solve(space, problems, targets, self.C * costs, epsilon, deadline, progress)
        self._keep_support(data, space, alphas, unit * problems["bias"] + mean, unit)
        self.weight_norm_ *= unit
        return failure

    def predict_encoded(self, matrix: Matrix) -> Floats:
        return self._evaluate(matrix, np.ravel)

    @property
    def dual_coef_(self) -> Floats:
        """(1, len(support_)): alpha - alpha*, in the target's units."""
        coefficients: Floats = self._support_coefficients().toarray()
        return coefficients

    def slack(self, X: Any, y: Any) -> Floats:
        """max(0, |y - f(x)| - epsilon): how far each row is outside the tube."""
        predicted = self.predict(X)
        outside: Floats = np.abs(one_per_row(encode_numbers(y), len(predicted)) - predicted) - self.epsilon_
        return np.maximum(outside, 0)

    def _check_state(self) -> None:
        super()._check_state()
        self._check_support(1)
        require(0 <= self.epsilon_ < np.inf, "its epsilon")
