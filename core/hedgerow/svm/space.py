"""A training set as a kernel sees it, and the way back from coefficients on its points to decision functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse

from hedgerow.arrays import Array, Floats, Integers, Matrix
from hedgerow.data.dataset import Dataset
from hedgerow.errors import InputError
from hedgerow.kernels import Kernel, Linear
from hedgerow.progress import Progress
from hedgerow.svm.cholesky import factorise
from hedgerow.svm.decision import Expansion, GramExpansion, SparseRows, check_kernel_values
from hedgerow.svm.features import DENSE_SHARE, FeatureMap
from hedgerow.svm.geometry import Geometry
from hedgerow.svm.gram import Defaults, Evaluator, resolve
from hedgerow.svm.resources import require_memory
from hedgerow.svm.sample import Sample
from hedgerow.threads import row_blocks, run_parallel

_RANK_TOLERANCE = 1e-12  # eigenvalues below this share of the largest are rounding
_SEMIDEFINITE_TOLERANCE = 1e-6  # of the trace: a matrix that was rounded to float32 passes
_BLOCK_ROWS = 2048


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
        single = single and (coefficients.power(2) @ geometry.roughness(np.float32)).max(initial=0) <= tolerance**2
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


@dataclass(frozen=True)
class Nystroem:
    """Explicit features z(x) = k(x, landmarks) U / sqrt(eigenvalues), whose inner products approximate the kernel.

    U holds the eigenvectors of the landmarks' own kernel matrix; those of no positive eigenvalue are left out.
    """

    space: Space
    landmarks: Integers
    whitening: Floats  # (n_landmarks, rank)
    rows: Array  # (n_points, rank), float32

    @classmethod
    def build(cls, space: Space, n_landmarks: int, seed: int, n_jobs: int | None, progress: Progress) -> Self:
        """Landmarks are drawn without replacement, in proportion to weight."""
        n_landmarks = min(n_landmarks, len(space))
        needed = 4.0 * n_landmarks * (len(space) + 8 * n_landmarks)
        require_memory(needed, f"{len(space):,} rows with {n_landmarks:,} landmarks", "lower n_landmarks")
        arrival = np.random.default_rng(seed).exponential(size=len(space)) / space.sample.weights
        landmarks = np.sort(np.argpartition(arrival, n_landmarks - 1)[:n_landmarks])
        values = space.values_with(landmarks)
        eigenvalues, eigenvectors = linalg.eigh(values(landmarks), driver="evd")
        useful = eigenvalues > _RANK_TOLERANCE * np.abs(eigenvalues).max()
        whitening = eigenvectors[:, useful] / np.sqrt(eigenvalues[useful])
        rows = np.empty((len(space), whitening.shape[1]), np.float32)

        def fill(block: slice) -> None:
            progress.report(block.start / len(space), "low-rank features")
            rows[block] = values(block) @ whitening

        run_parallel(fill, row_blocks(len(space), _BLOCK_ROWS), n_jobs)
        return cls(space, landmarks, whitening, rows)

    def expansion(self, weights: Floats, offsets: Floats, tolerance: float) -> Expansion | GramExpansion:
        """Hyperplanes in the features, (rank, n_functions), as functions of the landmarks."""
        terms = sparse.csr_array((self.whitening @ weights).T)
        shape = (len(offsets), len(self.space))
        coefficients = sparse.csr_array((terms.data, self.landmarks[terms.indices], terms.indptr), shape=shape)
        return self.space.expansion(coefficients, offsets, tolerance)[0]


def check_precomputed(matrix: Matrix, n_jobs: int | None, progress: Progress) -> None:
    """Refuse a training matrix that is no kernel's: it must be square, symmetric and positive semi-definite."""
    check_kernel_values(matrix)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"a precomputed kernel matrix must be square, with a column for each row, not {matrix.shape}")
    require_memory(8.0 * matrix.size, f"checking a kernel matrix of {len(matrix):,} rows", "use fewer rows")
    size = max(float(np.abs(np.diagonal(matrix)).mean()), np.finfo(np.float64).tiny)
    for block in row_blocks(len(matrix), 256):
        if not np.allclose(matrix[block], matrix[:, block].T, rtol=1e-5, atol=1e-5 * size):
            raise InputError("the precomputed kernel matrix is not symmetric")
    shifted = np.array(matrix, np.float64, order="C")
    shifted[np.diag_indices_from(shifted)] += _SEMIDEFINITE_TOLERANCE * size * len(matrix)
    try:
        factorise(shifted, n_jobs, progress)
    except linalg.LinAlgError:
        raise InputError("the precomputed kernel matrix is not positive semi-definite") from None
