"""The choice among the compiled ways through packed trees, and the size of the blocks of rows that suits them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hedgerow.arrays import Array, Floats, Matrix
from hedgerow.compiled.jit import entry_point
from hedgerow.compiled.matrix import ANY_MATRIX
from hedgerow.compiled.pinned import Pinned
from hedgerow.data.inputs.ranges import has_infinity
from hedgerow.data.inputs.row_formats import RowFormat
from hedgerow.links import IDENTITY, Link
from hedgerow.trees.predict import quickscorer, traversal
from hedgerow.trees.predict.blocks import ALL_SELECTED, ANY_SUMS, BLOCK_VALUES, InfinityError, float_matrix
from hedgerow.trees.predict.exit_masks import ROWS
from hedgerow.trees.predict.exit_tables import ExitTable, exit_table
from hedgerow.trees.predict.one_row import RowPlan, compiled_answer
from hedgerow.trees.predict.packing import PackedTrees

_LEAST_QUICKSCORER_ROWS = 8
_KEY_VALUES = 25_000, 150_000  # the least and the most in a block that is traversed
_LONE_TREE_FACTOR = 4  # on the values in a block: one tree loses more to the Python around blocks than to the cache
_LEAST_PAIRS = 5000  # of a tree and a row; fewer take little longer than the Python around a block
_LEAST_WIDTH_CHECKED_IN_PART = 1000
_CELLS_SCANNED_FOR_ONE_PICKED = 32  # in the same time


class PackedPredictor:
    def __init__(self, packed: Pinned[PackedTrees]) -> None:
        self.packed, self.scorer = packed, quickscorer.build(packed.contents)
        self._is_all_crowns = np.array_equal(packed.contents.crowns.n_exits, np.diff(packed.contents.starts))
        self._row_plans: dict[tuple[bytes, float], Pinned[RowPlan]] = {}

    def row_plan(
        self, row_format: RowFormat, start: Floats, divisor: float, link: Link = IDENTITY, n_dimensions: int = 2
    ) -> RowPlan:
        n_implied = link.n_implied_scores
        start = np.append(np.zeros(n_implied), start)
        packed, table = self.packed.contents, self._exit_table
        return RowPlan(packed, table, row_format, start, n_implied, float(divisor), link.code, n_dimensions)

    def row_sums(self, row: Array, start: Floats, divisor: float) -> Floats | None:
        """(start + the trees' outputs) / divisor for one encoded row. None if it holds infinity or needs `general`."""
        if (plan := self._row_plans.get(key := (start.tobytes(), divisor))) is None:
            plan = Pinned(self.row_plan(RowFormat(row.shape[1]), start, divisor))
            self._answer_row, self._row_plans[key] = compiled_answer(plan.reference), plan
        return self._answer_row(plan.reference, row)

    @cached_property
    def _exit_table(self) -> ExitTable:
        return exit_table(self.packed.contents) if self._is_all_crowns else ExitTable()

    @cached_property
    def block_rows(self) -> int:
        """Every block reads all the trees, so large trees get larger blocks."""
        packed = self.packed.contents
        factor = _LONE_TREE_FACTOR if len(packed.roots) == 1 else 1
        if self._is_all_crowns:  # whose rows are taken a group at a time, so that only their check needs the cache
            return ROWS * (1 + factor * BLOCK_VALUES // (ROWS * (len(packed.used) + 1)))
        n_rows = max(len(packed.nodes) // 2, _LEAST_PAIRS) // len(packed.roots)
        n_values = np.clip(n_rows * (len(packed.used) + 1), _KEY_VALUES[0], factor * _KEY_VALUES[1])
        return max(int(n_values) // (len(packed.used) + 1), 2 * ROWS)

    def add_outputs(self, matrix: Matrix, selected: Array, tree_stride: int, sums: Floats, checks: bool) -> None:
        """As `traversal.add_outputs`, for sums whose rows start equal. With `checks`, it may raise `InfinityError`."""
        rows = float_matrix(matrix if isinstance(matrix, np.ndarray) else matrix[:, self.packed.contents.used])
        scorer = self.scorer.reference
        by_crowns = self._is_all_crowns and len(rows) >= _LEAST_QUICKSCORER_ROWS and not len(selected)
        if checks and not (by_crowns and self._is_checked_in_part(rows)):  # or else it would be among the tied rows
            self._refuse_infinity(rows)
        if not by_crowns:
            self._add_by_traversal(scorer, rows, selected, tree_stride, sums)
            return
        start = sums[:1].copy()
        if len(tied := np.flatnonzero(self._add_by_quickscorer(scorer, rows, tree_stride, sums))):
            tied_rows, tied_sums = rows[tied], start.repeat(len(tied), axis=0)
            if checks:
                self._refuse_infinity(tied_rows)
            self._add_by_traversal(scorer, tied_rows, selected, tree_stride, tied_sums)
            sums[tied] = tied_sums

    def _is_checked_in_part(self, rows: Array) -> bool:
        """Of a wide table, only the columns that the trees read are checked: the others would take most of the time."""
        return bool(rows.shape[1] >= max(_LEAST_WIDTH_CHECKED_IN_PART, len(self.packed.contents.used) + 1))

    def _refuse_infinity(self, rows: Array) -> None:
        is_sparse = rows.shape[1] > _CELLS_SCANNED_FOR_ONE_PICKED * len(self.packed.contents.used)
        is_in_part = is_sparse and self._is_checked_in_part(rows)
        if self._reads_infinity(self.packed.reference, rows) if is_in_part else has_infinity(rows):
            raise InfinityError

    @cached_property
    def _reads_infinity(self) -> Callable[..., bool]:
        return entry_point(traversal.reads_infinity, self.packed.reference, ANY_MATRIX)

    @cached_property
    def _add_by_traversal(self) -> Callable[..., None]:
        return entry_point(traversal.add_outputs, self.scorer.reference, ANY_MATRIX, ALL_SELECTED, 0, ANY_SUMS)

    @cached_property
    def _add_by_quickscorer(self) -> Callable[..., Array]:
        return entry_point(quickscorer.add_outputs, self.scorer.reference, ANY_MATRIX, 0, ANY_SUMS)
