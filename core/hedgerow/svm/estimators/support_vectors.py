"""What SVC and SVR share: handing their problems to the one dual solver, and keeping the support vectors."""

import time
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from hedgerow.arrays import Array, Floats, Matrix, is_finite
from hedgerow.csr import CSRArrays
from hedgerow.data.dataset import Dataset
from hedgerow.errors import InputError, require
from hedgerow.estimator import estimator
from hedgerow.parameters import Magnitude, Positive
from hedgerow.progress import Progress
from hedgerow.svm.dual.solver import SolverLimits, solve_dual
from hedgerow.svm.estimators.base import KernelMethod
from hedgerow.svm.kernel_values.space import KernelSpace
from hedgerow.svm.memory import require_fit_memory
from hedgerow.svm.predict.decision_functions import KernelExpansion, PrecomputedExpansion
from hedgerow.svm.preprocessing.distinct_rows import DistinctRows
from hedgerow.svm.preprocessing.moments import DENSE_SHARE

_BASE_STEPS, _STEPS_PER_POINT = 20_000_000, 5_000  # the default limit for one problem
_BYTES_PER_VALUE = 48  # of a row: its copies, scaled, rounded and packed
_BYTES_PER_ALPHA = 16
_LEAST_RESOLUTION = 1e-8  # kernel values that agree more closely than this come from unscaled columns
_SCALING_ADVICE = "columns that are far from zero or on very different scales need standardize=True"


@estimator(None)
class SupportVectorMachine(KernelMethod):
    """A kernel method that is fitted exactly, by the dual solver, and keeps only its support vectors.

    Parameters
    ----------
    tol
        The gap in the Karush-Kuhn-Tucker (KKT) conditions at which the solver stops.
    cache_size
        Megabytes for cached kernel values, over all threads.
    max_iter
        The most SMO steps for each problem. With -1 it is 20 million, plus 5,000 for each row.
    max_time
        Seconds after which the fit stops with the model that it has.

    Attributes
    ----------
    support_
        The row numbers of the support vectors.
    support_vectors_
        Those rows as encoded: not standardised, and with categories as codes.
    n_iter_
        The SMO steps of each problem.
    kkt_gap_
        The final KKT gap of each problem.
    weight_norm_
        The length of each problem's weight vector in the kernel's space.
    """

    tol: Magnitude = 1e-3
    cache_size: Magnitude = 1024.0
    max_iter: Annotated[int, Field(ge=1, lt=2**63)] | Literal[-1] = -1
    max_time: Positive | None = None

    def _checked_kernel_space(
        self, data: Dataset, distinct: DistinctRows, n_alphas: int, alternative: str
    ) -> KernelSpace:
        n_points, n_features = len(distinct.rows), data.X.shape[1]
        width = int(np.maximum(data.schema.category_counts, 1).sum())
        stored = data.X.nnz / len(data) if sparse.issparse(data.X) else n_features
        per_row = _BYTES_PER_VALUE * (width if stored >= DENSE_SHARE * width else stored)
        needed = (
            n_points * (per_row + 200) + _BYTES_PER_ALPHA * n_alphas + min(self.cache_size * 2**20, 8 * n_points**2)
        )
        if self.kernel != "precomputed":
            remedy = f"lower cache_size, or approximate the kernel with {alternative}(kernel=..., n_landmarks=500)"
            require_fit_memory(needed, f"an exact fit of {n_points:,} rows", remedy)
        return self._kernel_space(data, distinct)

    def _solve(
        self,
        space: KernelSpace,
        problems: Array,
        targets: Floats,
        bounds: Floats,
        epsilon: float,
        deadline: float,
        progress: Progress,
    ) -> tuple[CSRArrays, str | None]:
        """The alphas, (n_problems, n_points), and the reason why they are not optimal, if any."""
        max_steps = self.max_iter if self.max_iter > 0 else _BASE_STEPS + _STEPS_PER_POINT * len(space)
        limits = SolverLimits(self.tol, max_steps, deadline, int(self.cache_size * 2**20), self.n_jobs)
        alphas = solve_dual(space.kernel_rows, problems, targets, bounds, epsilon, limits, progress)
        self.n_iter_: Array = problems["steps"].copy()
        self.kkt_gap_: Floats = problems["gap"].copy()
        self.weight_norm_: Floats = np.sqrt(np.maximum(problems["squared_norm"], 0))

        advice = "" if self.standardize else f"; {_SCALING_ADVICE}"
        if not problems["converged"].all():
            if time.monotonic() > deadline:
                cause = "max_time ran out"
            elif problems["steps"].max() >= max_steps:
                cause = f"max_iter ({max_steps:,} steps) ran out"
            else:
                cause = "rounding hides the rest"
            return alphas, f"the KKT gap is {(problems['gap'] + problems['noise']).max():.3g}, and {cause}{advice}"
        kernel_rows = space.kernel_rows
        uncentred = not self.standardize and space.origin is None and self.kernel != "precomputed"
        if uncentred and len(space) > 1 and kernel_rows.radius**2 < _LEAST_RESOLUTION * kernel_rows.diagonal.max():
            return alphas, f"the kernel's values differ only in their last digits{advice}"
        return alphas, None

    def _keep_support(self, data: Dataset, space: KernelSpace, alphas: CSRArrays, offsets: Floats, unit: float) -> None:
        """Set the functions, whose coefficients are `unit` times the alphas. Merged rows share theirs by weight."""
        coefficients = alphas._replace(data=unit * alphas.data)
        self.functions_, vector_of_point = space.expansion(coefficients, offsets, abs(unit) * self.tol / 2)
        points = space.distinct.point_of_row
        (rows,) = (np.minimum(points, vector_of_point[points]) >= 0).nonzero()
        self.support_: Array = rows if data.classes is None else rows[data.y[rows].argsort(kind="stable")]
        points = points[self.support_]
        self.support_terms_: Array = vector_of_point[points]
        self.support_shares_: Floats = data.row_weights[self.support_] / space.distinct.weights[points]

    @property
    def support_vectors_(self) -> Matrix:
        """The rows `support_` of the training table, as encoded: not standardised, and with categories as codes."""
        self.require_fitted()
        if isinstance(self.functions_, KernelExpansion):
            return self.functions_.vector_rows[self.support_terms_]
        return np.empty((0, 0))

    def _support_coefficients(self) -> Matrix:
        """(n_functions, len(support_)), sparse."""
        self.require_fitted()
        assert isinstance(self.functions_, KernelExpansion | PrecomputedExpansion)
        return self.functions_.coefficients.to_scipy()[:, self.support_terms_].multiply(self.support_shares_).tocoo()

    def _check_support(self, n_functions: int) -> None:
        functions, terms = self.functions_, self.support_terms_
        require(isinstance(functions, KernelExpansion | PrecomputedExpansion), "it has no support vectors")
        assert isinstance(functions, KernelExpansion | PrecomputedExpansion)
        require(len(functions.offsets) == n_functions, "the number of its decision functions")
        require(terms.dtype.kind == self.support_.dtype.kind == "i" and terms.shape == self.support_.shape, "support_")
        require(((terms >= 0) & (terms < functions.coefficients.width)).all(), "a support vector is out of range")
        require(
            is_finite(self.support_shares_, len(terms)) and is_finite(self.weight_norm_, n_functions), "its margins"
        )


def one_per_row(y: Array, n_rows: int) -> Array:
    if len(y) != n_rows:
        raise InputError(f"X has {n_rows} rows, but y has {len(y)}")
    return y
