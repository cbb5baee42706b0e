"""Trees that predict together. Every tree model, a single tree included, predicts through a grove."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.compiled.jit import entry_point
from hedgerow.compiled.pinned import Pinned
from hedgerow.storage.state import require, stored_record
from hedgerow.threads import row_blocks, run_parallel, thread_count
from hedgerow.trees import descent, packing, sweep, walking
from hedgerow.trees.storage import Columns, check_tree, from_columns, join
from hedgerow.trees.tree import Tree, is_leaf, level_starts

_EVERY_ROW = np.empty((0, 0), np.bool_)
_FLOAT64 = np.dtype(np.float64)
_BLOCK_VALUES = 1 << 17  # a block of rows stays in the cache while all the trees pass over it
_LEAST_BLOCK_ROWS = 256
_LEAST_SWEPT_ROWS = 8
_LEAST_SHARED_DESCENTS = 20_000  # fewer are done before a second thread would wake


def dense_rows(matrix: Matrix) -> Floats:
    """C-ordered, writable float64: the one array type that prediction is compiled for, whatever a request holds."""
    if not isinstance(matrix, np.ndarray):
        matrix = matrix.toarray()
    rows: Floats = matrix if matrix.dtype is _FLOAT64 and matrix.flags.carray else matrix.astype(_FLOAT64, "C")
    return rows


def for_row_blocks(
    matrix: Matrix, work: Callable[[slice, Floats], None], n_threads: int, most_rows: int = 0, used: Array | None = None
) -> None:
    """Call `work(block, its dense rows)` for blocks that fit the cache and share evenly among the threads.

    With `used`, the rows hold only those features.
    """
    n_rows, width = matrix.shape[0], matrix.shape[1] if used is None else len(used)
    columns = slice(None) if width == matrix.shape[1] else used
    most_rows = most_rows or max(
        _BLOCK_VALUES // (width + 1), min(_LEAST_BLOCK_ROWS, 1 + 8 * _BLOCK_VALUES // (width + 1))
    )
    n_blocks = -(-n_rows // (most_rows * n_threads)) * n_threads
    blocks = row_blocks(n_rows, max(1, -(-n_rows // max(n_blocks, 1))))
    run_parallel(lambda block: work(block, dense_rows(matrix[block][:, columns])), blocks, n_threads)


def walk(tree: Tree, matrix: Matrix, n_outputs: int, asked: Array) -> Floats:
    """(n_rows, n_outputs) from a tree that is used once, and so not worth packing; NaN in the rows not `asked`."""
    outputs = np.zeros((matrix.shape[0], n_outputs))
    alone = Pinned(walking.Joined(tree, np.zeros(1, np.int32), len(tree.weight)))

    def add(block: slice, rows: Floats) -> None:
        walking.add_outputs(alone.reference, rows, asked[None, block].copy(), 0, outputs[block])

    for_row_blocks(matrix, add, n_threads=1)
    outputs[~asked] = np.nan
    return outputs


@stored_record
@dataclass(eq=False)
class Grove:
    """Trees over the same features, whose outputs are summed into `n_outputs` columns."""

    category_counts: Array
    n_outputs: int

    @classmethod
    def of(cls, trees: list[Tree], category_counts: Array, n_outputs: int) -> Self:
        grove = cls(category_counts, n_outputs)
        grove.trees = trees
        return grove

    def with_trees(self, trees: list[Tree]) -> Self:
        return self.of(trees, self.category_counts, self.n_outputs)

    def total(self, matrix: Matrix, n_jobs: int | None, start: Floats | None = None, divisor: float = 1.0) -> Floats:
        """(n_rows, n_outputs): `start` plus the sum over the trees, over `divisor`."""
        start = self._zeros if start is None else start
        if matrix.shape[0] == 1 and (packed := self._packed) is not None:
            return self._total_for_row(packed.reference, dense_rows(matrix), start, divisor)
        sums = self._added_to(start[None].repeat(matrix.shape[0], axis=0), matrix, n_jobs, _EVERY_ROW, 0)
        if divisor != 1.0:
            sums /= divisor
        return sums

    def total_asked(self, matrix: Matrix, n_jobs: int | None, asked: Array) -> Floats:
        """(n_rows, n_outputs): the sum over the trees with `asked[tree, row]`."""
        return self._added_to(np.zeros((matrix.shape[0], self.n_outputs)), matrix, n_jobs, asked, 0)

    def each(self, matrix: Matrix, n_jobs: int | None) -> Floats:
        """(n_rows, n_trees, n_outputs): every tree's own outputs."""
        outputs = np.zeros((matrix.shape[0], len(self.trees) * self.n_outputs))
        self._added_to(outputs, matrix, n_jobs, _EVERY_ROW, self.n_outputs)
        return outputs.reshape(-1, len(self.trees), self.n_outputs)

    def _added_to(self, sums: Floats, matrix: Matrix, n_jobs: int | None, asked: Array, tree_stride: int) -> Floats:
        if len(sums) == 1 and asked is _EVERY_ROW:
            self._add_outputs(dense_rows(matrix), asked, tree_stride, sums)
            return sums
        _ = self._sweep  # packs the trees once, not in every thread
        for_row_blocks(
            matrix,
            lambda block, rows: self._add_outputs(rows, asked[:, block].copy(), tree_stride, sums[block]),
            thread_count(n_jobs) if len(sums) * (len(self.trees) + 2) >= _LEAST_SHARED_DESCENTS else 1,
            used=None if self._packed is None else self._packed.contents.used,
        )
        return sums

    def _add_outputs(self, rows: Floats, asked: Array, tree_stride: int, sums: Floats) -> None:
        """Tree t adds output k to column t * tree_stride + k, for the rows with `asked[t, row]`, or all rows."""
        if self._sweep is not None and len(rows) >= _LEAST_SWEPT_ROWS and not len(asked):
            sweep.add_outputs(self._sweep.reference, rows, tree_stride, sums)
        elif self._packed is not None:
            descent.add_outputs(self._packed.reference, rows, asked, tree_stride, sums)
        else:
            walking.add_outputs(self.joined.reference, rows, asked, tree_stride, sums)

    @cached_property
    def _total_for_row(self) -> Callable[..., Floats]:
        assert self._packed is not None
        return entry_point(descent.total_for_row, self._packed.reference, np.empty((1, 1)), self._zeros, 1.0)

    @cached_property
    def _zeros(self) -> Floats:
        return np.zeros(self.n_outputs)

    @cached_property
    def _packed(self) -> Pinned[packing.Packed] | None:
        return packing.pack(self.trees, self.category_counts)

    @cached_property
    def _sweep(self) -> Pinned[sweep.Sweep] | None:
        return None if self._packed is None else sweep.plan(self._packed.contents)

    @cached_property
    def joined(self) -> Pinned[walking.Joined]:
        return Pinned(walking.Joined(*join(self.trees), max(len(tree.weight) for tree in self.trees)))

    @cached_property
    def depth(self) -> int:
        return max(len(level_starts(tree)) for tree in self.trees) - 2

    @cached_property
    def mean_outputs(self) -> Floats:
        """The sum of the trees' outputs, each averaged over its training weight."""
        means = np.zeros(self.n_outputs)
        for tree in self.trees:
            shares = np.repeat(tree.weight * is_leaf(tree) / tree.weight[0], np.diff(tree.output_start))
            means += np.bincount(tree.output_index, shares * tree.output, self.n_outputs)
        return means

    def require_shape(self, category_counts: Array, n_outputs: int) -> None:
        """For a model that is being loaded: this grove must fit its schema and classes."""
        fits = self.n_outputs == n_outputs and np.array_equal(self.category_counts, category_counts)
        require(fits and self.trees, "its trees do not match its columns and classes")

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("category_counts", "n_outputs", "trees")}

    def get_state(self) -> Columns:
        return Columns(self.trees)

    def set_state(self, state: dict[str, Any]) -> None:
        require(self.category_counts.dtype == np.int32 and self.category_counts.ndim == 1, "the trees' features")
        require(type(self.n_outputs) is int, "the trees' number of outputs")
        self.trees: list[Tree] = from_columns(state)
        for tree in self.trees:
            check_tree(tree, self.category_counts, self.n_outputs)
