"""A training set as a kernel sees it, and the way back from coefficients on its points to decision functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from hedgerow.arrays import Floats, Integers, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.kernels import Kernel, Linear
from hedgerow.progress import Progress
from hedgerow.svm.decision import Expansion, GramExpansion, SparseRows
from hedgerow.svm.defaults import Defaults, resolve
from hedgerow.svm.features import FeatureMap
from hedgerow.svm.geometry import Geometry
from hedgerow.svm.gram import Evaluator
from hedgerow.svm.memory import require_memory
from hedgerow.svm.moments import DENSE_SHARE
from hedgerow.svm.sample import Sample


@dataclass(frozen=True)
class Space:
    sample: Sample
    geometry: Geometry
    raw: Matrix  # the table's encoded rows
    features: FeatureMap | None  # None for a precomputed kernel
    origin: Floats | None

    @classmethod
    def build(cls, data: Dataset, sample: Sample, kernel: Kernel | None, defaults: Defaults, standardize: bool) -> Self:
        n_points = len(sample.rows)
        if kernel is None:
            require_memory(8.0 * n_points**2, f"a copy of the kernel matrix of {n_points:,} rows", "use fewer rows")
            values = np.asarray(data.X[np.ix_(sample.rows, sample.rows)], np.float64)
            return cls(sample, Geometry(Evaluator(None), values), None, None, None)
        raw = data.X
        if sparse.issparse(raw) and raw.nnz >= DENSE_SHARE * raw.shape[0] * raw.shape[1]:
            raw = raw.toarray()
        features = FeatureMap.fit(raw, sample.rows, sample.weights, data.schema.category_counts, standardize)
        rows = features.transform(raw, sample.rows)
        evaluator = Evaluator(resolve(kernel, rows, sample.weights, defaults))
        origin = None
        if not features.sparse_output and (evaluator.depends_on_distance_only or isinstance(kernel, Linear)):
            origin = np.einsum("i,ij->j", sample.weights / sample.weights.sum(), rows)
            rows -= origin
        geometry = Geometry(evaluator, rows)
        geometry.check_range()
        return cls(sample, geometry, raw, features, origin)

    def __len__(self) -> int:
        return len(self.sample.rows)

    def expansion(
        self, coefficients: Matrix, offsets: Floats, tolerance: float
    ) -> tuple[Expansion | GramExpansion, Integers]:
        """The functions with these sparse coefficients, (n_functions, n_points), and the points that they keep.

        They use float32 kernel values if that moves no result by more than `tolerance`.
        """
        geometry = self.geometry
        is_kept = np.bincount(coefficients.indices, minlength=len(self)) > 0
        kept = np.flatnonzero(is_kept)
        renumbered = (np.cumsum(is_kept, dtype=np.int32) - np.int32(1))[coefficients.indices]
        terms = SparseRows(coefficients.indptr.astype(np.int64), renumbered, coefficients.data, len(kept))
        if self.features is None or geometry.evaluator.kernel is None:
            return GramExpansion(self.sample.rows[kept].astype(np.int64), terms, offsets), kept
        single = geometry.evaluator.depends_on_distance_only and geometry.allows_single
        if single:
            variances = np.append(0, np.cumsum(terms.entries**2 * geometry.roughness(np.float32)[coefficients.indices]))
            single = np.diff(variances[terms.starts]).max(initial=0) <= tolerance**2
        vectors = self.raw[self.sample.rows[kept]]
        vectors = SparseRows.of(vectors) if sparse.issparse(vectors) else vectors
        kernel = geometry.evaluator.kernel
        return Expansion(self.features, kernel, self.origin, vectors, terms, offsets, bool(single)), kept

    def kernel_matrix(self, n_jobs: int | None, progress: Progress) -> Floats:
        """Of all the points, in a new array."""
        evaluator, rows = self.geometry.evaluator, self.geometry.rows
        if evaluator.kernel is None:
            return np.array(rows)
        points = evaluator.points(rows, np.float64)
        return evaluator.matrix(points, points, n_jobs, progress)

    def values_with(self, landmarks: Integers) -> Callable[[Integers | slice], Floats]:
        """A function that gives the kernel values of some points with the landmarks."""
        evaluator, rows = self.geometry.evaluator, self.geometry.rows
        if evaluator.kernel is None:
            return lambda points: rows[points][:, landmarks]
        targets = evaluator.points(rows[landmarks], np.float64)
        return lambda points: evaluator.matrix(evaluator.points(rows[points], np.float64), targets, 1)
