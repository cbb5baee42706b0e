"""Ridge regression of class indicators in a kernel's space, on all the points or any part, from one factorisation.

With the points' shares s, the centred kernel matrix K and the indicators T, the coefficients c and the offsets b solve

    (K + penalty / s) c + b = T,    sum(c) = 0.

A constant added to K changes no solution. The points' variance is added, since centring alone makes K singular.

Scaled by sqrt(s) on both sides, that matrix is A = LL'. To take weight from some points E is to add a diagonal D to A
there, which is infinite for a point that is left out. By Woodbury's identity, with W = the columns E of L^-1,

    (A + D)^-1 = L'^-1 (I - W (W'W + D^-1)^-1 W') L^-1.

W is zero above the first of those points, so the later they come, the less this costs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from hedgerow.arrays import Floats, Integers
from hedgerow.kernels.simd import PANEL
from hedgerow.progress import Progress
from hedgerow.svm.cholesky import factorise, factorise_damped, inverse_columns
from hedgerow.svm.kernel_values.space import KernelSpace
from hedgerow.svm.memory import require_fit_memory
from hedgerow.threads import row_blocks, run_parallel

_REMEDY = "approximate the kernel by setting n_landmarks, to 500 for example"


@dataclass(frozen=True)
class KernelRidge:
    """The factorised problem."""

    space: KernelSpace
    means: Floats  # of each point's kernel values
    penalty: float
    factor: Floats  # L, in the lower triangle
    forward: Floats  # L^-1 sqrt(s) T, (n_points, n_classes)

    @classmethod
    def build(cls, space: KernelSpace, ridge: float, n_jobs: int | None, progress: Progress) -> Self:
        """The penalty is `ridge` times the points' variance. Raises `LinAlgError` for an indefinite kernel."""
        require_fit_memory(8.5 * len(space) ** 2, f"an exact fit of {len(space):,} rows", _REMEDY)
        matrix, shares = space.kernel_matrix(n_jobs, progress.part(0, 0.2)), space.distinct.shares
        means, roots = matrix @ shares, np.sqrt(shares)
        overall_mean = shares @ means
        variance = float(shares @ (np.diagonal(matrix) - means))

        def centre_and_weight(block: slice) -> None:
            """The factorisation reads no further than the diagonal's block."""
            part, columns = matrix[block, : block.stop], slice(block.stop)
            part -= means[columns] + (means[block, None] - overall_mean - variance)
            part *= roots[columns] * roots[block, None]

        run_parallel(centre_and_weight, row_blocks(len(matrix), PANEL), n_jobs)
        penalty = ridge * variance or 1.0
        matrix[np.diag_indices_from(matrix)] += penalty
        factorise(matrix, n_jobs, progress.part(0.2, 1))
        y = space.distinct.y
        targets = roots[:, None] * (y[:, None] == np.unique(y))
        forward = linalg.solve_triangular(matrix, targets, lower=True, check_finite=False)
        return cls(space, means, penalty, matrix, forward)

    def solve(self, removed: Floats, n_jobs: int | None, progress: Progress) -> tuple[Floats, Floats]:
        """The coefficients, (n_points, n_classes), and the offsets, if each point loses that fraction of its weight.

        They apply to kernel values that are not centred.
        """
        forward, changed = self.forward.copy(), np.flatnonzero(removed)
        if len(changed):
            self._downdate(forward[changed[0] :], changed, 1 / removed[changed] - 1, n_jobs, progress)
        solution = linalg.solve_triangular(self.factor, forward, trans="T", lower=True, check_finite=False)
        coefficients = (np.sqrt(self.space.distinct.shares) * (removed < 1))[:, None] * solution
        offsets = coefficients.sum(axis=0) / coefficients.sum()
        coefficients -= coefficients.sum(axis=1, keepdims=True) * offsets  # the indicators add up to a constant
        return coefficients, offsets - self.means @ coefficients

    def _downdate(self, tail: Floats, points: Integers, odds: Floats, n_jobs: int | None, progress: Progress) -> None:
        """Change L^-1 sqrt(s) T, from the first of the `points` on. `odds` is their kept weight over the removed."""
        needed = 8.0 * len(points) * (len(tail) + len(points))
        require_fit_memory(needed, f"calibrating {len(self.space):,} rows", _REMEDY)
        columns = inverse_columns(self.factor[points[0] :, points[0] :], points - points[0], n_jobs, progress)
        gram = columns.T @ columns
        gram[np.diag_indices_from(gram)] += odds / self.penalty
        tail -= columns @ linalg.cho_solve((factorise_damped(gram, 0), False), columns.T @ tail, check_finite=False)
