"""The Nyström approximation, which gives any kernel to methods that need explicit features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse

from hedgerow.arrays import Array, Floats, Integers
from hedgerow.csr import CSRArrays
from hedgerow.progress import Progress
from hedgerow.svm.kernel_values.space import KernelSpace
from hedgerow.svm.memory import require_fit_memory
from hedgerow.svm.predict.decision_functions import KernelExpansion, PrecomputedExpansion
from hedgerow.threads import row_blocks, run_parallel

_RANK_TOLERANCE = 1e-12  # eigenvalues below this share of the largest are rounding
_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Nystroem:
    """Explicit features z(x) = k(x, landmarks) U / sqrt(eigenvalues), whose inner products approximate the kernel.

    U holds the eigenvectors of the landmarks' own kernel matrix; those of no positive eigenvalue are left out.
    """

    space: KernelSpace
    landmarks: Integers
    whitening: Floats  # (n_landmarks, rank)
    rows: Array  # (n_points, rank), float32

    @classmethod
    def build(cls, space: KernelSpace, n_landmarks: int, seed: int, n_jobs: int | None, progress: Progress) -> Self:
        """Landmarks are drawn without replacement, in proportion to weight."""
        n_landmarks = min(n_landmarks, len(space))
        needed = 4.0 * n_landmarks * (len(space) + 8 * n_landmarks)
        require_fit_memory(needed, f"{len(space):,} rows with {n_landmarks:,} landmarks", "lower n_landmarks")
        sampling_keys = np.random.default_rng(seed).exponential(size=len(space)) / space.distinct.weights
        landmarks = np.sort(np.argpartition(sampling_keys, n_landmarks - 1)[:n_landmarks])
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

    def expansion(self, weights: Floats, offsets: Floats, tolerance: float) -> KernelExpansion | PrecomputedExpansion:
        """Hyperplanes in the features, (rank, n_functions), as functions of the landmarks."""
        terms = CSRArrays.of(sparse.csr_array((self.whitening @ weights).T))
        coefficients = terms._replace(indices=self.landmarks[terms.indices])
        return self.space.expansion(coefficients, offsets, tolerance)[0]
