"""Support vector classification with any kernel."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.data.targets.encoding import encode_labels
from hedgerow.errors import require
from hedgerow.estimator import estimator
from hedgerow.progress import Progress
from hedgerow.svm.dual.problems import one_vs_one_problems
from hedgerow.svm.estimators.classifier import KernelClassifier
from hedgerow.svm.estimators.one_vs_one import count_votes, worst_margins
from hedgerow.svm.estimators.support_vectors import SupportVectorMachine, one_per_row
from hedgerow.svm.preprocessing.distinct_rows import DistinctRows


@estimator("SVC")
class SVC(SupportVectorMachine, KernelClassifier):
    """Support vector classification with any kernel, one class against one.

    Parameters
    ----------
    C
        The cost of each unit of slack. A larger one fits the rows more closely, and `inf` asks for a hard margin.
    decision_function_shape
        For more than two classes, whether `decision_function` gives a score for each class ("ovr") or a value for
        each pair ("ovo").
    break_ties
        Whether tied votes are settled by the summed margins, and not by the order of the classes.

    Attributes
    ----------
    n_support_
        The number of support vectors in each class.
    dual_coef_
        Each support vector's coefficient against each other class, (n_classes - 1, n_support_vectors).
    margin_
        For each pair of classes, the width of the band between them in the kernel's space.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from hedgerow import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVC(C=10).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    C: Annotated[float, Field(gt=0)] = 1.0
    decision_function_shape: Literal["ovr", "ovo"] = "ovr"
    break_ties: bool = False

    def _train(
        self, data: Dataset, distinct: DistinctRows, costs: Floats, seed: int, deadline: float, progress: Progress
    ) -> str | None:
        classes, n_points = self.fitted_classes_, len(distinct.rows)
        space = self._checked_kernel_space(data, distinct, (len(classes) - 1) * n_points, "LinearSVC")
        problems = one_vs_one_problems(np.bincount(distinct.y)[classes])
        alphas, failure = self._solve(space, problems, np.ones(n_points), self.C * costs, 0.0, deadline, progress)
        sign = -1.0 if len(classes) == 2 else 1.0  # a pair's first class is positive, unless it is the only pair
        self._keep_support(data, space, alphas, sign * problems["bias"], sign)
        self.n_support_: Array = np.bincount(data.y[self.support_], minlength=data.n_classes)
        return failure

    def _scores(self, values: Floats) -> Floats:
        n_classes = len(self.fitted_classes_)
        return count_votes(values, n_classes, self.break_ties).T if n_classes > 2 else super()._scores(values)

    def _calibration_scores(self, values: Floats) -> Floats:
        n_classes = len(self.fitted_classes_)
        return worst_margins(values, n_classes).T if n_classes > 2 else super()._scores(values)

    @property
    def _has_affine_scores(self) -> bool:
        return super()._has_affine_scores and (len(self.classes_) == 2 or self.decision_function_shape == "ovo")

    def _affine_scores(self, values: Floats) -> Floats:
        return super()._affine_scores(values) if len(self.classes_) == 2 else values.T

    def decision_function_encoded(self, matrix: Matrix) -> Floats:
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            return self._evaluate(matrix, np.transpose)
        return super().decision_function_encoded(matrix)

    @property
    def dual_coef_(self) -> Floats:
        """(n_fitted_classes - 1, len(support_)): y alpha of each support vector against each other class in turn."""
        terms = self._support_coefficients()
        first, second = np.triu_indices(len(self.fitted_classes_), 1)
        own = np.repeat(np.arange(len(self.fitted_classes_)), self.n_support_[self.fitted_classes_])[terms.col]
        coefficients = np.zeros((len(self.fitted_classes_) - 1, len(self.support_)))
        coefficients[np.where(own == first[terms.row], second[terms.row] - 1, first[terms.row]), terms.col] = terms.data
        return coefficients

    @property
    def margin_(self) -> Floats:
        """For each pair of classes, the width 2 / |w| of the band between them, in the kernel's space."""
        self.require_fitted()
        with np.errstate(divide="ignore"):
            return 2.0 / self.weight_norm_

    def signed_distance(self, X: Any) -> Floats:
        """f(x) / |w|: each row's distance from the boundary, with a column per pair if there are several."""
        return _squeezed(self._evaluate(self.encode(X), np.transpose) * (self.margin_ / 2))

    def slack(self, X: Any, y: Any) -> Floats:
        """max(0, 1 - y f(x)), with a column per pair if there are several; 0 for pairs without the row's class."""
        values = self._evaluate(self.encode(X), np.transpose)
        labels = one_per_row(encode_labels(y, self.classes_)[1], len(values))[:, None]
        positive, negative = (self.fitted_classes_[side] for side in np.triu_indices(len(self.fitted_classes_), 1))
        signs = ((labels == positive) * 1.0 - (labels == negative)) * (-1 if len(positive) == 1 else 1)
        return _squeezed(np.abs(signs) * np.maximum(1 - signs * values, 0))

    def _check_state(self) -> None:
        super()._check_state()
        n_fitted, counts = len(self.fitted_classes_), self.n_support_
        self._check_support(n_fitted * (n_fitted - 1) // 2)
        require(counts.dtype.kind == "i" and counts.shape == self.classes_.shape and (counts >= 0).all(), "n_support_")
        require(counts[self.fitted_classes_].sum() == len(self.support_), "n_support_")


def _squeezed(by_pair: Floats) -> Floats:
    return by_pair[:, 0] if by_pair.shape[1] == 1 else by_pair
