"""Batches through the crowns of packed trees, by trying every test on 64 rows at once.

This is QuickScorer (Lucchese and others, 2015). A row starts with one bit for each exit, from left to right. A test
that sends it right clears the bits of the exits on the test's left, and the first bit that remains is the row's exit.

Tests compare float32, with values rounded up and thresholds down. That is exact unless both lie between the same two
float32, in a *gap*, so such values are looked at again. A row whose value lies between two thresholds of one gap is
*tied*, and must be traversed from the root. So are the rows of a group that reads infinity, for callers to refuse.

A feature with categories has a column for each 32 of them, and a node has a test for each column where some go right.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.alignment import aligned_like
from hedgerow.compiled.bits import bits_float, low_bits, trailing_zeros
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.matrix import View, cell_at, float_at
from hedgerow.compiled.pinned import Pinned
from hedgerow.compiled.pointers import keep_alive, local_words, refer, skip
from hedgerow.trees.predict import exit_masks
from hedgerow.trees.predict.categories import category_of, goes_right
from hedgerow.trees.predict.exit_masks import MASK_WORDS, ROWS, first_exit
from hedgerow.trees.predict.leaves import add_coded_leaf
from hedgerow.trees.predict.packing import INFO, SIGN, THRESHOLD, PackedTrees, column_of, node_at

_TEST = np.dtype([("operand", np.int32), ("kept", np.int32), ("column", np.int32)])
_GAP = np.dtype([("slot", np.int64), ("below", np.int32), ("above", np.float32), ("least", float), ("most", float)])
_MISSING_LEFT, _MISSING_RIGHT, _CATEGORIES, _N_KINDS = range(4)  # kinds of test
_COLUMN_CATEGORIES = 32
_INFINITY_BITS = 0x7F800000


class QuickScorer(NamedTuple):
    packed: PackedTrees
    slots: Array  # those that some crown reads
    column_starts: Array  # for each slot, and then the number of cells: where its columns start
    tests: Array  # by tree, and within a tree by kind
    test_starts: Array  # tree t's of kind k start at item _N_KINDS * t + k
    gaps: Array  # the two float32, the lower as bits, and the least and the greatest threshold from that to the other


def build(packed: PackedTrees) -> Pinned[QuickScorer]:
    crowns = packed.crowns
    places = crowns.items["place"][np.arange(crowns.width) < crowns.n_exits[:, None] - 1]
    tested, n_columns = packed.nodes[places, INFO] & (packed.second_slots - 1), np.zeros_like(packed.category_counts)
    n_columns[tested] = packed.category_counts[tested] // _COLUMN_CATEGORIES + 1
    tests, starts = np.empty(n_columns[tested].sum(), _TEST), np.zeros(_N_KINDS * len(packed.roots) + 1, np.int64)
    column_starts = ROWS * np.cumsum(np.append(0, n_columns))
    scorer = QuickScorer(packed, np.flatnonzero(n_columns), column_starts, tests, starts, np.empty(len(tests), _GAP))
    n_thresholds = _list_tests(Pinned(scorer).reference)
    return Pinned(scorer._replace(tests=tests[: starts[-1]].copy(), gaps=_merged(scorer.gaps[:n_thresholds])))


def _merged(gaps: Array) -> Array:
    """From a gap for each threshold, the distinct ones. A threshold that is a float32 needs none of its own."""
    gaps = gaps[np.lexsort((gaps["least"], gaps["slot"]))]
    _, firsts, counts = np.unique((gaps["slot"] << 32) + gaps["below"], return_index=True, return_counts=True)
    merged = gaps[firsts + counts - 1]
    merged["least"] = gaps["least"][firsts]
    return merged[merged["above"] > merged["most"]]


@kernel()
def _list_tests(scorer: QuickScorer) -> int:
    """Fill the scorer's tests from its packed trees, and a gap for each threshold. Returns how many those are."""
    packed, n_tests, n_gaps = scorer.packed, 0, 0
    for tree in range(len(packed.roots)):
        items = skip(packed.crowns.items, tree * packed.crowns.width)
        for kind in range(_N_KINDS):
            for item in range(packed.crowns.n_exits[tree] - 1):
                node, kept = node_at(packed, items[item].place), items[item].kept
                slot = node[INFO] & (packed.second_slots - 1)
                is_number, column = packed.category_counts[slot] == 0, scorer.column_starts[slot]
                if kind == _CATEGORIES and not is_number:
                    n_tests = _list_categories(scorer, node[THRESHOLD], slot, kept, n_tests)
                elif is_number and kind == _MISSING_RIGHT - (node[INFO] & packed.second_slots != 0):
                    threshold = bits_float(node[THRESHOLD] ^ SIGN if node[THRESHOLD] < 0 else ~node[THRESHOLD])
                    gap, n_gaps = scorer.gaps[n_gaps], n_gaps + 1
                    gap.slot, gap.least, gap.most = slot, threshold, threshold
                    gap.below = _rounded_up(-threshold) ^ -(1 << 31)
                    gap.above = np.int32(_rounded_up(threshold)).view(np.float32)
                    n_tests = _add_test(scorer, gap.below, kept, column, n_tests)
            scorer.test_starts[_N_KINDS * tree + kind + 1] = n_tests
    return n_gaps


@subroutine(inline=True)
def _list_categories(scorer: QuickScorer, threshold: int, slot: int, kept: int, n_tests: int) -> int:
    n_categories, column = scorer.packed.category_counts[slot], scorer.column_starts[slot]
    for first in range(0, n_categories + 1, _COLUMN_CATEGORIES):
        right = 0
        for category in range(first, min(first + _COLUMN_CATEGORIES, n_categories + 1)):
            right |= goes_right(scorer.packed.wide, threshold, category) << (category - first)
        if right != 0:
            n_tests = _add_test(scorer, right, kept, column, n_tests)
        column += ROWS
    return n_tests


@subroutine(inline=True)
def _add_test(scorer: QuickScorer, operand: int, kept: int, column: int, n_tests: int) -> int:
    test = scorer.tests[n_tests]
    test.operand, test.kept, test.column = operand, kept, column
    return n_tests + 1


@subroutine(inline=True)
def _rounded_up(value: float) -> int:
    """The bits of the least float32 that is no less."""
    nearest = np.float32(value)
    bits = np.int64(np.float32(nearest).view(np.int32))
    return int(bits + (nearest < value) * ((bits >> 31) | 1))


@kernel()
def add_outputs(scorer: QuickScorer, rows: View, tree_stride: int, sums: Floats) -> Array:
    """Add output k of tree t for each row to `sums[row, t * tree_stride + k]`, for trees whose exits are all leaves.

    Shapes and the order of addition are those of `traversal.add_outputs`, so the sums are equal to the last bit.
    Returns the flags of the tied rows, whose sums are wrong.
    """
    is_tied, memory = np.empty(rows.n_rows, np.bool_), new_columns(scorer, ROWS)
    columns, masks, n_sums = refer(memory), local_words(MASK_WORDS), sums.shape[1]
    for first_row in range(0, rows.n_rows, ROWS):
        n_rows = min(ROWS, rows.n_rows - first_row)
        has_missing = write_columns(scorer, rows, first_row, n_rows, columns, skip(refer(is_tied), first_row))
        for tree in range(len(scorer.packed.roots)):
            find_exits(scorer, tree, columns, has_missing, masks)
            tree_sums = skip(refer(sums), first_row * n_sums + tree * tree_stride)
            _add_leaves(scorer.packed, tree, masks, n_rows, tree_sums, n_sums)
    keep_alive(memory)
    return is_tied


@subroutine(inline=True)
def _add_leaves(packed: PackedTrees, tree: int, masks: Array, n_rows: int, sums: Floats, n_sums: int) -> None:
    leaves, first_leaf = packed.leaves, packed.starts[tree]
    if len(leaves.codes) > 0:
        for row in range(n_rows):
            add_coded_leaf(leaves, first_leaf + first_exit(masks, row), skip(sums, row * n_sums))
    else:
        values, column = skip(leaves.values, first_leaf), skip(sums, leaves.columns[tree])
        for row in range(n_rows):
            column[row * n_sums] += values[first_exit(masks, row)]


@subroutine(inline=True)
def group_cells(scorer: QuickScorer) -> int:
    """The cells of the columns of one group of ROWS rows."""
    return int(scorer.column_starts[len(scorer.column_starts) - 1])


@kernel()
def new_columns(scorer: QuickScorer, n_rows: int) -> Array:
    """Zeros for the columns of so many rows."""
    columns = aligned_like(np.empty(0, np.int32), (n_rows + ROWS - 1) // ROWS * group_cells(scorer))
    columns.fill(0)
    return columns


@subroutine(inline=True)
def find_exits(scorer: QuickScorer, tree: int, columns: Array, has_missing: bool, masks: Array) -> None:
    """Leave each row's exit as the first bit of its mask. That bit is never cleared, and all to its left are."""
    tests, starts = scorer.tests, skip(scorer.test_starts, _N_KINDS * tree)
    first_right = starts[_MISSING_RIGHT if has_missing else _CATEGORIES]  # one loop is easier to predict
    for word in range(MASK_WORDS):
        masks[word] = -1
    for position in range(starts[0], first_right):
        test = tests[position]
        exit_masks.clear_if_above(masks, columns, test.column, test.operand, test.kept)
    for position in range(first_right, starts[_CATEGORIES]):
        test = tests[position]
        exit_masks.clear_unless_at_most(masks, columns, test.column, test.operand, test.kept)
    for position in range(starts[_CATEGORIES], starts[_N_KINDS]):
        test = tests[position]
        exit_masks.clear_if_among(masks, columns, test.column, test.operand, test.kept)


@subroutine()
def write_columns(scorer: QuickScorer, rows: View, first_row: int, n_rows: int, columns: Array, is_tied: Array) -> bool:
    """Put each slot's values for up to ROWS rows side by side, and flag the tied rows. Returns whether any is NaN."""
    packed, has_missing, has_infinity, is_rounded = scorer.packed, False, False, False
    for position in range(len(scorer.slots)):
        slot = scorer.slots[position]
        address = rows.address + first_row * rows.row_step + column_of(rows, packed.used, slot) * rows.column_step
        cells, n_categories = skip(columns, scorer.column_starts[slot]), packed.category_counts[slot]
        if n_categories > 0:
            for cell in range(scorer.column_starts[slot + 1] - scorer.column_starts[slot]):
                cells[cell] = 0
            for row in range(n_rows):
                category = category_of(float_at(address, row * rows.row_step, rows.item_size), n_categories)
                cells[category // _COLUMN_CATEGORIES * ROWS + row] = 1 << (category % _COLUMN_CATEGORIES)
        elif rows.item_size == 4:
            for row in range(n_rows):
                cells[row] = np.float32(float_at(address, row * rows.row_step, 4)).view(np.int32)
        else:
            for row in range(n_rows):
                value = float_at(address, row * rows.row_step, 8)
                cells[row] = _rounded_up(value)
                is_rounded |= bool(abs(np.float32(value) - value) > 0.0)
    for position in range(len(scorer.slots)):
        slot = scorer.slots[position]
        if packed.category_counts[slot] == 0:
            for row in range(ROWS):
                magnitude = columns[scorer.column_starts[slot] + row] & 0x7FFFFFFF
                has_missing |= magnitude > _INFINITY_BITS
                has_infinity |= magnitude == _INFINITY_BITS
    for row in range(n_rows):
        is_tied[row] = has_infinity
    if is_rounded:
        _settle_gaps(scorer, rows, first_row, n_rows, columns, is_tied)
    return has_missing


@subroutine(inline=True)
def _settle_gaps(scorer: QuickScorer, rows: View, first_row: int, n_rows: int, columns: Array, is_tied: Array) -> None:
    """Round down the values that no threshold of their gap is below."""
    for position in range(len(scorer.gaps)):
        gap = scorer.gaps[position]
        first = scorer.column_starts[gap.slot]
        within = exit_masks.equal_rows(columns, first, gap.above) & low_bits(n_rows)
        while within != 0:
            row, within = trailing_zeros(within), within & (within - 1)
            value = cell_at(rows, first_row + row, column_of(rows, scorer.packed.used, gap.slot))
            if value <= gap.least:
                columns[first + row] = gap.below
            elif value <= gap.most:
                is_tied[row] = True
