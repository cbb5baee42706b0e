"""One row from the object that Python has to the array that it gets back, in one compiled call.

The call holds the GIL, which it needs to read a dict, and which takes about as long to hand over as a row takes.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import entry_point, kernel, subroutine
from hedgerow.compiled.matrix import View, cell_at
from hedgerow.compiled.objects import ANY_OBJECT, address_of_object, as_result, cells_of, new_row
from hedgerow.compiled.pointers import keep_alive, local_words, refer, skip
from hedgerow.data.inputs.row_formats import RowFormat, read_row, room_to_read
from hedgerow.links import apply_in_place
from hedgerow.trees.predict import traversal
from hedgerow.trees.predict.exit_tables import SECTION_TREES, ExitTable, find_leaves
from hedgerow.trees.predict.packing import PackedTrees

_STACK_WORDS = 512  # a wider row has its features and keys on the heap


class RowPlan(NamedTuple):
    """The answer is link((start + the trees' outputs) / divisor), with the sum of a batch to the last bit."""

    packed: PackedTrees
    table: ExitTable
    row_format: RowFormat
    start: Floats  # with a zero for each of the link's implied scores
    n_implied_scores: int
    divisor: float
    link_code: int
    n_dimensions: int  # of the answer: (1, n_outputs) or (n_outputs,)


def compiled_answer(plan: RowPlan) -> Callable[[RowPlan, object], Floats | None]:
    """What takes a pinned plan like this one, and any object."""
    return entry_point(_answer, plan, ANY_OBJECT)


@kernel(nogil=False)
def _answer(plan: RowPlan, source: object) -> Any:
    """None for anything that `read_row` does not take, and for a row that needs `general`."""
    n_words = room_to_read(plan.row_format) + traversal.max_keys(plan.packed)
    if n_words <= _STACK_WORDS:
        return as_result(_new_answer(plan, address_of_object(source), local_words(_STACK_WORDS)))
    room = np.empty(n_words, np.int64)
    answer = _new_answer(plan, address_of_object(source), refer(room))
    keep_alive(room)
    return as_result(answer)


@subroutine()
def _new_answer(plan: RowPlan, source: int, room: Array) -> int:
    packed, row, n_outputs = plan.packed, read_row(plan.row_format, source, room), len(plan.start)
    if row.n_rows == 0 or (packed.has_fractional_nodes and _has_missing(row)):
        return 0
    answer = new_row(n_outputs, plan.n_dimensions)
    if answer:
        outputs = cells_of(answer, n_outputs)
        for column in range(n_outputs):
            outputs[column] = plan.start[column]
        sums, n_sums = skip(outputs, plan.n_implied_scores), n_outputs - plan.n_implied_scores
        if len(plan.table.searches) > 0:
            _add_by_table(plan.table, packed, row, sums, n_sums)
        else:
            traversal.add_row_outputs(packed, row, skip(room, room_to_read(plan.row_format)), sums, n_sums)
        for column in range(n_sums):
            sums[column] /= plan.divisor
        apply_in_place(plan.link_code, outputs, n_outputs)
    return answer


@subroutine(inline=True)
def _add_by_table(table: ExitTable, packed: PackedTrees, row: View, sums: Floats, n_sums: int) -> None:
    reached = local_words(SECTION_TREES)
    for tree in range(0, len(packed.roots), SECTION_TREES):
        n_trees = min(SECTION_TREES, len(packed.roots) - tree)
        find_leaves(table, packed, row, tree, n_trees, reached)
        traversal.add_leaves(packed, reached, tree, (n_trees, 1), sums, n_sums, 0)


@subroutine(inline=True)
def _has_missing(row: View) -> bool:
    found = False
    for column in range(row.width):
        found |= math.isnan(cell_at(row, 0, column))
    return found
