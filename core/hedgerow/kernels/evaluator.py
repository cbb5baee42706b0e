"""From a kernel expression and rows to what the compiled loops read, and whole matrices of kernel values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from hedgerow.allocation import aligned
from hedgerow.arrays import Array, Floats, Matrix, squared_norms
from hedgerow.csr import NOT_SPARSE, CSRArrays
from hedgerow.errors import InputError
from hedgerow.kernels import opcodes
from hedgerow.kernels.blocks import PRODUCT_WIDTH, fill_matrix
from hedgerow.kernels.defaults import KernelDefaults, resolve
from hedgerow.kernels.opcodes import Expression
from hedgerow.kernels.points import DENSE, PRECOMPUTED, SPARSE, Points, describe_rows
from hedgerow.kernels.simd import PANEL, RUN
from hedgerow.kernels.table_passes import in_blocks
from hedgerow.progress import Progress
from hedgerow.threads import run_parallel

_NO_BITS, _NO_NUMBERS = np.empty((0, 0), np.uint64), np.empty(0)


def count_panels(n_rows: int) -> int:
    return -(-n_rows // PANEL)


@dataclass(frozen=True)
class KernelEvaluator:
    """A kernel with every setting resolved, ready for the compiled loops. None stands for precomputed values."""

    kernel: Expression | None

    @cached_property
    def terms(self) -> list[Expression]:
        return [] if self.kernel is None else list(self.kernel.terms())

    @cached_property
    def depends_on_distance_only(self) -> bool:
        return self.kernel is not None and all(term.depends_on_distance_only for term in self.terms)

    @cached_property
    def program(self) -> Array:
        """One instruction for each term. That of a rescaling holds its row of `Points.factors`."""
        instructions = [
            (term.opcode, self._rescalings.index(term), 0, 0)
            if term.opcode == opcodes.RESCALE
            else (term.opcode, *term.constants())
            for term in self.terms
        ]
        return np.array(instructions, opcodes.INSTRUCTION)

    @cached_property
    def _rescalings(self) -> list[Expression]:
        return [term for term in self.terms if term.opcode == opcodes.RESCALE]

    @cached_property
    def _has_rbf(self) -> bool:
        return any(term.opcode == opcodes.RBF for term in self.terms)

    def uses_products(self, rows: Matrix) -> bool:
        """Whether the distances of these dense rows come from their inner products."""
        return self._has_rbf and bool(rows.shape[1] >= PRODUCT_WIDTH)

    def diagonal(self, rows: Matrix) -> Floats:
        """k(x, x) for each row."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.diagonal(rows) if self.kernel is None else self.kernel.diagonal(rows)

    def points(self, rows: Matrix, dtype: Any, origin: Floats | None = None, n_jobs: int | None = 1) -> Points:
        """`rows` are float64: sparse ones in canonical CSR form, which stay float64, and dense ones writable.

        Dense rows are shifted to `origin`, in place if `dtype` is theirs.
        """
        n_rows, width = rows.shape
        factors = np.empty((len(self._rescalings), n_rows), dtype)
        for position, term in enumerate(self._rescalings):
            with np.errstate(over="ignore", invalid="ignore"):
                factors[position] = term.factors(rows)
        if not isinstance(rows, np.ndarray):
            csr = CSRArrays(*map(np.ascontiguousarray, CSRArrays.of(rows)))
            return Points(SPARSE, np.empty((0, width)), _NO_BITS, csr, squared_norms(rows), factors)
        if self.kernel is None:
            return Points(PRECOMPUTED, np.ascontiguousarray(rows, dtype), _NO_BITS, NOT_SPARSE, _NO_NUMBERS, factors)
        values = rows if dtype is np.float64 else np.empty(rows.shape, dtype)
        nonzeros, norms = np.empty((n_rows, -(-width // RUN)), np.uint64), np.empty(n_rows)
        shift = _NO_NUMBERS if origin is None else origin
        in_blocks(describe_rows, n_rows, width, n_jobs, rows, shift, values, nonzeros, norms)
        return Points(DENSE, values, nonzeros, NOT_SPARSE, norms, factors)

    def matrix(self, sources: Points, targets: Points, n_jobs: int | None, progress: Progress | None = None) -> Array:
        """Every k(source, target). Of a set with itself, only one triangle is computed."""
        out = np.empty((sources.factors.shape[1], targets.factors.shape[1]), sources.values.dtype)
        numbers, n_strips = np.arange(max(out.shape), dtype=np.int32), count_panels(out.shape[1])

        def fill(strip: int) -> None:
            if progress is not None:
                progress.report(1 - (strip + 1) / n_strips, "kernel matrix")
            fill_matrix(self.program, sources, targets, numbers, out, strip, sources is targets)

        run_parallel(fill, range(n_strips)[::-1], n_jobs)  # a triangle's longest strips first
        return out


def empty_panels(points: Points, count: int) -> Array:
    """Room for `count` panels. Only the dense layout has anything to pack."""
    width = points.values.shape[1] if points.layout == DENSE else 0
    return aligned((count, width, PANEL), points.values.dtype)


def kernel_matrix(kernel: Expression, X: Any, Z: Any) -> Floats:
    """`kernel(X, Z)` on the rows as given, in float64. Settings left open take the estimators' defaults, from X."""
    given = [check_array(rows, "csr", dtype=np.float64, order="C", copy=True) for rows in (X, Z) if rows is not None]
    if given[0].shape[1] != given[-1].shape[1]:
        raise InputError(f"X has {given[0].shape[1]} columns, but Z has {given[-1].shape[1]}")
    if any(sparse.issparse(rows) for rows in given):
        given = [sparse.coo_array(rows).tocsr() for rows in given]
    evaluator = KernelEvaluator(resolve(kernel, given[0], np.ones(given[0].shape[0]), KernelDefaults()))
    points = [evaluator.points(rows, np.float64) for rows in given]
    return evaluator.matrix(points[0], points[-1], None)
