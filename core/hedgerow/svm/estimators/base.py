"""What the kernel methods share: their kernel parameters, the course of a fit, and prediction in blocks."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from hedgerow.arrays import Array, Floats, Matrix, is_finite
from hedgerow.blas import serial_blas
from hedgerow.data.dataset import Dataset
from hedgerow.errors import InputError, require
from hedgerow.estimator import Estimator, estimator
from hedgerow.explanations.background import Background
from hedgerow.explanations.contributions import Contributions
from hedgerow.kernels import Kernel, Linear, parse
from hedgerow.kernels.defaults import Gamma, KernelDefaults
from hedgerow.kernels.evaluator import count_panels
from hedgerow.kernels.expressions import Degree, Finite
from hedgerow.kernels.simd import PANEL
from hedgerow.progress import Progress
from hedgerow.svm.kernel_values.space import KernelSpace
from hedgerow.svm.predict.contributions import indicator_shares, linear_contributions, n_indicators
from hedgerow.svm.predict.decision_functions import (
    MAX_BLOCK_ROWS,
    DecisionFunctions,
    Hyperplanes,
    KernelExpansion,
    PrecomputedExpansion,
)
from hedgerow.svm.predict.expansion_loops import FEW_ROWS
from hedgerow.svm.preprocessing.distinct_rows import DistinctRows, distinct_rows
from hedgerow.svm.preprocessing.precomputed import check_precomputed
from hedgerow.threads import run_parallel, thread_count
from hedgerow.weighted import as_shares

_BLOCK_COSTS = 6e5, 4e6  # in cycles: the least prediction worth a hand-over between threads, and the most in a block
_BLOCK_VALUES = 2**20  # the most decision values in one block
_LARGEST = 1e100  # the solvers sum products of a weight and two targets


@estimator(None)
class KernelMethod(Estimator):
    """A model whose fitted core, `functions_`, is a set of decision functions.

    A subclass implements `_train`, which sets `functions_` and returns the reason why it did not converge, if any.

    Parameters
    ----------
    kernel
        A `hedgerow.kernels.Kernel`; its text, such as "rbf" or "rbf + 0.5 * linear"; or "precomputed", for which
        `fit` takes the kernel matrix and `predict` each new row's values with the training rows.
    degree
        The degree of a polynomial kernel that states none.
    gamma
        The scale of a kernel that states none: a number; "scale", 1 / (n_features * the variance of all values); or
        "auto", 1 / n_features.
    coef0
        The constant term of a polynomial or sigmoid kernel that states none. By default 0, but 1 for a polynomial of
        standardised rows.
    standardize
        Whether to bring each column of numbers to mean 0 and variance 1. Sparse columns are scaled but not centred.

    Attributes
    ----------
    kernel_
        The kernel with a number for every setting; None if it is precomputed.
    coef_
        For the linear kernel and columns of complete numbers, the weights in the columns' own units, (n_functions,
        n_columns).
    expanded_coef_
        `coef_` for any columns: a weight for each category and each part of a date, and then one for each missing-
        value indicator.
    intercept_
        The constant term of each decision function.
    feature_importances_
        For the linear kernel, each column's share of the weights.
    converged_
        False if the fit stopped at a limit. A `ConvergenceWarning` then names the cause.
    """

    kernel: str | Kernel = "rbf"
    degree: Degree = 3
    gamma: Gamma = "scale"
    coef0: Finite | None = None
    standardize: bool = True

    def check_parameters(self) -> None:
        super().check_parameters()
        self._chosen_kernel()

    @property
    def consults_validation(self) -> bool:
        return False

    def _chosen_kernel(self) -> Kernel | None:
        """None for a precomputed one."""
        if isinstance(self.kernel, Kernel):
            return self.kernel
        return None if self.kernel == "precomputed" else parse(self.kernel)

    def _fit(self, data: Dataset, progress: Progress) -> None:
        max_time = getattr(self, "max_time", None)
        deadline = time.monotonic() + (np.inf if max_time is None else max_time)
        if sparse.issparse(data.X) and data.schema.category_counts.any():
            raise InputError("sparse rows cannot hold categories")
        amounts = data.weights, data.y if data.classes is None else None
        if any(np.abs(given).max() > _LARGEST for given in amounts if given is not None):
            raise InputError(f"{type(self).__name__} takes weights and targets of up to {_LARGEST:g}: scale them down")
        if isinstance(data.X, np.ndarray) and not data.X.flags.c_contiguous:
            data = replace(data, X=np.ascontiguousarray(data.X))
        if self.kernel == "precomputed":
            check_precomputed(data.X, self.n_jobs, progress.part(0, 0))
        failure = self._fit_functions(data, self._seed(), deadline, progress)
        self.converged_ = failure is None
        progress.report(1.0, "fitted" if failure is None else "not converged")
        if failure is not None:
            warnings.warn(f"{type(self).__name__} did not converge: {failure}", ConvergenceWarning, stacklevel=4)

    def _fit_functions(self, data: Dataset, seed: int, deadline: float, progress: Progress) -> str | None:
        distinct = self._distinct_rows(data, data.row_weights > 0)
        return self._train(data, distinct, distinct.weights, seed, deadline, progress)

    def _distinct_rows(self, data: Dataset, counted: Array) -> DistinctRows:
        return distinct_rows(data, counted, merge=self.kernel != "precomputed", n_jobs=self.n_jobs)

    def _train(
        self, data: Dataset, distinct: DistinctRows, costs: Floats, seed: int, deadline: float, progress: Progress
    ) -> str | None:
        """`costs` are the points' weights in the objective; the sample's own weights describe the data."""
        self.functions_: DecisionFunctions
        raise NotImplementedError

    def _kernel_space(self, data: Dataset, distinct: DistinctRows) -> KernelSpace:
        defaults = KernelDefaults(self.gamma, self.degree, self.coef0, centred=self.standardize)
        return KernelSpace.build(data, distinct, self._chosen_kernel(), defaults, self.n_jobs)

    def _evaluate(self, matrix: Matrix, finish: Callable[[Floats], Floats]) -> Floats:
        """`finish` maps the functions' values on a block of rows, (n_functions, n_rows), to one result per row."""
        functions, n_rows = self.functions_, matrix.shape[0]
        fewest, most = (PANEL, PANEL) if n_rows <= PANEL else self._block_rows()
        if n_rows <= min(2 * fewest, most):
            return finish(functions.evaluate(matrix))
        even_share = count_panels(n_rows // (2 * thread_count(self.n_jobs))) * PANEL
        # A few rows are summed in another order, so the last block is never left so short that threads would matter.
        starts = [min(start, n_rows - FEW_ROWS - 1) for start in range(0, n_rows, min(max(even_share, fewest), most))]
        blocks = list(map(slice, starts, [*starts[1:], n_rows]))
        with serial_blas():
            parts = run_parallel(lambda block: finish(functions.evaluate(matrix[block])), blocks, self.n_jobs)
        return np.concatenate(parts)

    def _block_rows(self) -> tuple[int, int]:
        """The fewest and the most rows in a block of a prediction."""
        functions = self.functions_
        limit = min(MAX_BLOCK_ROWS, _BLOCK_VALUES // (1 + len(functions.offsets)))
        fewest, most = (min(int(cost / (1 + functions.row_cost)), limit) for cost in _BLOCK_COSTS)
        return max(fewest // PANEL, 1) * PANEL, max(most // PANEL, 1) * PANEL

    @property
    def samples_contributions(self) -> bool:
        functions = self.functions_
        has_linear_kernel = isinstance(functions, KernelExpansion) and isinstance(functions.kernel, Linear)
        return not ((has_linear_kernel or isinstance(functions, Hyperplanes)) and self._has_affine_scores)

    @property
    def _has_affine_scores(self) -> bool:
        """Whether the explained scores are an affine function of the functions' values: `_affine_scores`."""
        return True

    def _affine_scores(self, values: Floats) -> Floats:
        """(n_rows, n_scores) from the functions' values."""
        return values.T

    def explain_encoded(self, matrix: Matrix) -> Contributions:
        if self.samples_contributions:
            return super().explain_encoded(matrix)
        planes = self._linear("explain")
        n_functions = len(planes.offsets)
        at_zero = self._affine_scores(np.zeros((n_functions, 1)))
        mix = self._affine_scores(np.eye(n_functions)) - at_zero
        scores = Hyperplanes(planes.features, planes.weights @ mix, planes.offsets @ mix + at_zero[0])
        return linear_contributions(scores, vars(self).get("indicator_shares_"), self.schema_, matrix)

    def _summarise_columns(self, data: Dataset) -> None:
        super()._summarise_columns(data)
        if not (self.samples_contributions or isinstance(self.functions_, PrecomputedExpansion)):
            self.indicator_shares_ = indicator_shares(self.functions_.features, data)

    def _background(self) -> Background:
        """Release 0.1.0 kept no summary of the columns. The nearest thing in such a model is its support vectors."""
        if "background_" not in vars(self) and isinstance(self.functions_, KernelExpansion):
            return Background.of(self.schema_, self.functions_.vector_rows)
        return super()._background()

    def _hyperplanes(self) -> Hyperplanes | None:
        self.require_fitted()
        functions = self.functions_
        if isinstance(functions, KernelExpansion) and isinstance(functions.kernel, Linear):
            functions = functions.hyperplanes()
        return functions if isinstance(functions, Hyperplanes) else None

    def _linear(self, attribute: str) -> Hyperplanes:
        if (hyperplanes := self._hyperplanes()) is None:
            raise AttributeError(f"{attribute} exists only for the linear kernel")
        return hyperplanes

    @property
    def coef_(self) -> Floats:
        """For the linear kernel: (n_functions, n_columns), in the columns' own units."""
        weights = self._linear("coef_").unscaled()[0]
        if weights.shape[1] != self.n_features_in_:  # scikit-learn's selectors then turn to `feature_importances_`
            raise AttributeError(
                "coef_ has one weight for each column, but a column with categories, dates or gaps has several: "
                "use expanded_coef_ or feature_importances_"
            )
        return weights

    @property
    def expanded_coef_(self) -> Floats:
        """`coef_` with a weight for each category and each part of a date, then for each missing-value indicator."""
        return self._linear("expanded_coef_").unscaled()[0]

    @property
    def feature_importances_(self) -> Floats:
        """For the linear kernel: each column's share, by its largest weight on the scale that the solver saw."""
        hyperplanes, importances = self._linear("feature_importances_"), np.zeros(self.n_features_in_)
        columns = self.schema_.feature_columns[hyperplanes.features.source_features]
        np.maximum.at(importances, columns, np.abs(hyperplanes.weights).sum(axis=1))
        return as_shares(importances)

    @property
    def intercept_(self) -> Floats:
        hyperplanes = self._hyperplanes()
        return self.functions_.offsets if hyperplanes is None else hyperplanes.unscaled()[1]

    @property
    def kernel_(self) -> Kernel | None:
        """The kernel with a number for every setting; None if precomputed."""
        self.require_fitted()
        if isinstance(self.functions_, Hyperplanes):
            return Linear()
        return self.functions_.kernel if isinstance(self.functions_, KernelExpansion) else None

    def _check_state(self) -> None:
        require(isinstance(self.functions_, DecisionFunctions), "it has no decision functions")
        require(self.functions_.accepts(self.schema_), "its decision functions do not match its columns")
        require(isinstance(self.converged_, bool), "it does not say whether it converged")
        if "indicator_shares_" in vars(self) and not isinstance(self.functions_, PrecomputedExpansion):
            require(is_finite(self.indicator_shares_, n_indicators(self.functions_.features)), "its category shares")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.kernel == "precomputed":
            tags.input_tags.pairwise, tags.input_tags.sparse, tags.input_tags.allow_nan = True, False, False
        return tags
