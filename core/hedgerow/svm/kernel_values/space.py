"""A training set as a kernel sees it, and the way back from coefficients on its points to decision functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.compiled import jit
from hedgerow.csr import CSRArrays, StoredCSR
from hedgerow.data.dataset import Dataset
from hedgerow.kernels import Kernel, Linear
from hedgerow.kernels.defaults import KernelDefaults, resolve
from hedgerow.kernels.evaluator import KernelEvaluator
from hedgerow.progress import Progress
from hedgerow.svm.kernel_values.rows import KernelRows
from hedgerow.svm.memory import require_fit_memory
from hedgerow.svm.predict.decision_functions import KernelExpansion, PrecomputedExpansion
from hedgerow.svm.preprocessing.distinct_rows import DistinctRows
from hedgerow.svm.preprocessing.feature_map import FeatureMap
from hedgerow.svm.preprocessing.moments import DENSE_SHARE

_ORIGIN_ROWS = 31


@dataclass(frozen=True)
class KernelSpace:
    """The distinct rows of a training set after scaling, with the kernel that compares them."""

    distinct: DistinctRows
    kernel_rows: KernelRows
    raw: Matrix  # the table's encoded rows
    kernel: Kernel | None  # with a number for every setting. It and `features` are None for a precomputed kernel
    features: FeatureMap | None
    origin: Floats | None  # what was subtracted from the rows, where that changes only the rounding

    @classmethod
    def build(
        cls, data: Dataset, distinct: DistinctRows, kernel: Kernel | None, defaults: KernelDefaults, n_jobs: int | None
    ) -> Self:
        n_points = len(distinct.rows)
        if kernel is None:
            require_fit_memory(8.0 * n_points**2, f"a copy of the kernel matrix of {n_points:,} rows", "use fewer rows")
            values = np.asarray(data.X[np.ix_(distinct.rows, distinct.rows)], np.float64)
            return cls(distinct, KernelRows.of(KernelEvaluator(None), values, None, n_jobs), None, None, None, None)
        raw = data.X
        if sparse.issparse(raw) and raw.nnz >= DENSE_SHARE * raw.shape[0] * raw.shape[1]:
            raw = raw.toarray()
        counts = data.schema.category_counts
        features = FeatureMap.fit(raw, distinct.rows, distinct.weights, counts, defaults.centred, n_jobs=n_jobs)
        rows = features.transform(raw, distinct.rows, n_jobs)
        kernel = resolve(kernel, rows, distinct.weights, defaults)
        evaluator = KernelEvaluator(kernel)
        origin = None
        if not features.sparse_output and (evaluator.depends_on_distance_only or isinstance(kernel, Linear)):
            origin = _sample_medians(rows)
        kernel_rows = KernelRows.of(evaluator, rows, origin, n_jobs)
        kernel_rows.check_range()
        return cls(distinct, kernel_rows, raw, kernel, features, origin)

    def __len__(self) -> int:
        return len(self.distinct.rows)

    def expansion(
        self, coefficients: CSRArrays, offsets: Floats, tolerance: float
    ) -> tuple[KernelExpansion | PrecomputedExpansion, Integers]:
        """The functions with these sparse coefficients, (n_functions, n_points), and each point's vector, or -1.

        They use float32 kernel values if that moves no result by more than `tolerance`.
        """
        kernel_rows = self.kernel_rows
        points, vector_of_point = coefficients.indices.astype(np.int32, copy=False), np.zeros(len(self), np.int32)
        rows = self.distinct.rows[_number_vectors(points, vector_of_point)]
        terms = StoredCSR(coefficients.indptr, vector_of_point.take(points), coefficients.data, len(rows))
        if self.features is None or self.kernel is None:
            return PrecomputedExpansion(rows.astype(np.int64), terms, offsets), vector_of_point
        use_float32 = kernel_rows.evaluator.depends_on_distance_only and kernel_rows.allows_float32
        if use_float32:
            variances = kernel_rows.rounding_variance(np.float32)
            use_float32 = bool(_greatest_variance(terms.indptr, points, terms.data, variances) <= tolerance**2)
        vectors = self.raw.take(rows, axis=0) if isinstance(self.raw, np.ndarray) else StoredCSR.of(self.raw[rows])
        functions = KernelExpansion(self.features, self.kernel, self.origin, vectors, terms, offsets, use_float32)
        return functions, vector_of_point

    def kernel_matrix(self, n_jobs: int | None, progress: Progress) -> Floats:
        """Of all the points, in a new array."""
        evaluator, rows = self.kernel_rows.evaluator, self.kernel_rows.rows
        if evaluator.kernel is None:
            return np.array(rows)
        return evaluator.matrix(self.kernel_rows.points, self.kernel_rows.points, n_jobs, progress)

    def values_with(self, landmarks: Integers) -> Callable[[Integers | slice], Floats]:
        """A function that gives the kernel values of some points with the landmarks."""
        evaluator, rows = self.kernel_rows.evaluator, self.kernel_rows.rows
        if evaluator.kernel is None:
            return lambda points: rows[points][:, landmarks]
        targets = evaluator.points(rows[landmarks], np.float64)
        return lambda points: evaluator.matrix(evaluator.points(rows[points], np.float64), targets, 1)


@jit.kernel()
def _number_vectors(points: Integers, vector_of_point: Integers) -> Integers:
    """The distinct `points`, in order. `vector_of_point`, zeros at first, gets each one's place among them, or -1."""
    for point in points:
        vector_of_point[point] = 1
    kept, n_kept = np.empty(len(vector_of_point), np.int64), 0
    for point in range(len(vector_of_point)):
        kept[n_kept], is_kept = point, vector_of_point[point]
        vector_of_point[point] = n_kept if is_kept else -1
        n_kept += is_kept
    return kept[:n_kept]


@jit.kernel()
def _greatest_variance(indptr: Array, points: Array, coefficients: Floats, variances: Floats) -> float:
    """Of the sums of independent errors, one for each point, that the rows of a sparse matrix weight."""
    greatest = 0.0
    for function in range(len(indptr) - 1):
        total = 0.0
        for term in range(indptr[function], indptr[function + 1]):
            total += coefficients[term] * coefficients[term] * variances[points[term]]
        greatest = max(greatest, total)
    return greatest


def _sample_medians(rows: Floats) -> Floats:
    """A point amid the rows. Measured from it, a column that mostly has one value is mostly zero, and costs little."""
    sample = rows.take(np.arange(0, _ORIGIN_ROWS * len(rows), len(rows)) // _ORIGIN_ROWS, axis=0)
    sample.sort(axis=0)
    medians: Floats = sample[_ORIGIN_ROWS // 2].copy()
    return medians
