"""Prediction by following rows from root to leaf through packed trees.

In a batch, `quickscorer` takes them through each crown first.

The unit of work is a *pair* of one tree and one row. Many pairs advance in turn and without branching, so that their
memory loads overlap, as in the VPred method of Asadi, Lin and de Vries (2014).
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import select
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.matrix import NO_VIEW, View, cell_at, float_at
from hedgerow.compiled.pointers import keep_alive, local_words, prefetch, refer, skip
from hedgerow.trees.predict import quickscorer
from hedgerow.trees.predict.categories import CategoryBlocks, category_key, category_of, right_bit
from hedgerow.trees.predict.exit_masks import MASK_WORDS, ROWS, first_exit
from hedgerow.trees.predict.leaves import add_coded_leaf
from hedgerow.trees.predict.packing import (
    INFO,
    IS_NUMBER_SHIFT,
    NO_TREE,
    NODE_WORDS,
    SLOT_MASK,
    THRESHOLD,
    PackedTrees,
    column_of,
    move_of,
    number_key,
)
from hedgerow.trees.predict.quickscorer import QuickScorer

_TILE = 256  # pairs in progress at once
_INTERLEAVED = 10  # pairs whose steps alternate, so that each one's loads hide behind the others'
_LATER_STEPS = 3  # levels between two checks for a leaf, after the first
_MOST_FETCHED_FOR_A_ROW = 32  # nodes; of a tree that is larger still, most lines would go unread
_NODES_IN_A_LINE = 4
_LEAST_CROWNED_ROWS, _MOST_CROWN_SLOTS_FOR_A_TREE = 32, 4  # otherwise writing the columns costs more than it saves
_MOST_FIRST_STEPS = 64.0
_KEYS_WORTH_A_CELL, _PLAIN_KEYS_WORTH_A_CELL = 2, 8  # are written in the time that a step loses by making its own
_TILE_ARRAY = _TILE + _INTERLEAVED
_TILE_WORDS = 3 * _TILE_ARRAY
_NUMBERS, _NARROW, _NARROW_CELLS, _WIDE, _WIDE_RUNS = range(5)  # the tests that a step must be ready for


class _Tile(NamedTuple):
    """The state of the pairs in progress. Pair number _TILE is always at a leaf, and pads the last group."""

    cursors: Array  # per pair: the first word of its current node, and in the end of the place of its leaf
    key_starts: Array  # where its row's keys begin
    active: Array  # the pairs that have not reached a leaf


@kernel()
def add_outputs(scorer: QuickScorer, rows: View, selected: Array, tree_stride: int, sums: Floats) -> None:
    """Add output k of tree t for each row to `sums[row, t * tree_stride + k]`.

    `rows` is (n_rows, n_features), or has just the used features, and `sums` is C-ordered (n_rows, n_sums). `selected`
    is (n_trees, n_rows) flags of the pairs to compute, or empty for all. Outputs are added in the order of the trees,
    so a row's sum never depends on its batch. A tile is one tree for many rows, or many trees for a few rows.
    """
    packed, n_rows, n_sums, words = scorer.packed, rows.n_rows, sums.shape[1], local_words(_TILE_WORDS)
    n_trees, tile, max_rows = len(packed.roots), _tile_in(words), min(n_rows, _TILE)
    is_wide = len(scorer.slots) > _MOST_CROWN_SLOTS_FOR_A_TREE * n_trees
    n_crowned = 0 if is_wide or n_rows < _LEAST_CROWNED_ROWS or len(selected) else n_rows
    reads_cells = _reads_cells(packed, rows)
    all_keys, is_tied = np.empty(0 if reads_cells else n_rows * max_keys(packed), np.int64), np.empty(n_rows, np.bool_)
    memory, has_missing = quickscorer.new_columns(scorer, n_crowned), False
    columns = refer(memory)
    for row in range(0, n_crowned, ROWS):
        group, flags = _group_at(scorer, columns, row), skip(refer(is_tied), row)
        has_missing |= quickscorer.write_columns(scorer, rows, row, min(ROWS, n_rows - row), group, flags)
    keys_per_row, slot_mask = (1, 0) if reads_cells else _write_all_keys(packed, rows, refer(all_keys))
    max_trees = min(_TILE // max_rows, n_trees)
    _set_offsets(tile, max_trees, max_rows, keys_per_row)
    for tree in range(0, n_trees, max_trees):
        for row in range(0, n_rows, max_rows):
            shape = min(max_trees, n_trees - tree), min(max_rows, n_rows - row)
            if n_crowned:
                tile_columns, flags = _group_at(scorer, columns, row), skip(refer(is_tied), row)
                n_active = _start_at_exits(scorer, tile, tree, shape, tile_columns, has_missing, flags)
                n_steps = int(min(packed.crowns.later_steps[tree], _MOST_FIRST_STEPS) + 0.5)
            else:
                flags = skip(refer(selected), (tree * n_rows + row) * (len(selected) > 0))
                n_active, n_steps = _start_at_roots(tile, skip(packed.roots, tree), shape, flags), packed.median_depth
            if max_trees == 1 and tree + 1 < n_trees:
                _prefetch_tree(packed, tree + 1, row, shape[1], n_rows)
            if reads_cells:
                _finish_from_cells(packed, _rows_from(rows, row), tile, n_active, n_steps)
            else:
                keys = skip(refer(all_keys), row * keys_per_row)
                _finish(packed, keys, slot_mask, tile, n_active, n_steps, False)
            tile_sums = skip(refer(sums), row * n_sums + tree * tree_stride)
            add_leaves(packed, tile.cursors, tree, shape, tile_sums, n_sums, tree_stride)
    keep_alive((all_keys, is_tied, memory))


@subroutine(inline=True)
def add_row_outputs(packed: PackedTrees, row: View, keys: Array, sums: Floats, n_sums: int) -> None:
    """`add_outputs` for one row. `keys` is room for `max_keys`."""
    tile, slot_mask = _tile_in(local_words(_TILE_WORDS)), _write_all_keys(packed, row, keys)[1]
    for tree in range(0, len(packed.roots), _TILE):
        shape = min(_TILE, len(packed.roots) - tree), 1
        n_active = _start_at_roots(tile, skip(packed.roots, tree), shape, packed.all_selected)
        _finish(packed, keys, slot_mask, tile, n_active, packed.median_depth, True)
        add_leaves(packed, tile.cursors, tree, shape, sums, n_sums, 0)


@kernel()
def reads_infinity(packed: PackedTrees, rows: View) -> bool:
    """Whether a column that the trees read holds infinity. `rows` has every feature."""
    found = False
    for first_row in range(0, rows.n_rows, ROWS):  # down the columns, so that many rows' lines are fetched at once
        for slot in range(len(packed.used)):
            for row in range(first_row, min(first_row + ROWS, rows.n_rows)):
                found |= abs(cell_at(rows, row, packed.used[slot])) == math.inf
    return found


@subroutine(inline=True)
def max_keys(packed: PackedTrees) -> int:
    return packed.second_slots + len(packed.used) + 1


@subroutine(inline=True)
def _reads_cells(packed: PackedTrees, rows: View) -> bool:
    """Whether a row passes so few nodes, for its width, that each step had better make its own key from its cell."""
    n_steps = len(packed.roots) * (packed.median_depth + 1)
    keys_per_step = _PLAIN_KEYS_WORTH_A_CELL if _is_plain(packed, rows) else _KEYS_WORTH_A_CELL
    return len(packed.used) > keys_per_step * n_steps and packed.wide.block_bytes == 0


@subroutine(inline=True)
def _is_plain(packed: PackedTrees, rows: View) -> bool:
    """Whether a row's slots are adjacent numbers."""
    return packed.most_categories == 0 and rows.width == len(packed.used) and rows.column_step == rows.item_size


@subroutine(inline=True)
def _rows_from(rows: View, first: int) -> View:
    address = rows.address + first * rows.row_step
    return View(address, rows.n_rows - first, rows.width, rows.row_step, rows.column_step, rows.item_size)


@subroutine(inline=True)
def _tile_in(words: Array) -> _Tile:
    tile = _Tile(words, skip(words, _TILE_ARRAY), skip(words, 2 * _TILE_ARRAY))
    tile.cursors[_TILE], tile.key_starts[_TILE] = NO_TREE, 0
    return tile


@subroutine(inline=True)
def _group_at(scorer: QuickScorer, columns: Array, row: int) -> Array:
    return skip(columns, row // ROWS * quickscorer.group_cells(scorer))


@subroutine(inline=True)
def _write_all_keys(packed: PackedTrees, rows: View, keys: Array) -> tuple[int, int]:
    """Returns the keys in a row, and the mask of a slot. Without missing numbers, the first slots serve for both."""
    if _write_keys(packed, rows, keys, len(packed.used) + 1, False):
        return len(packed.used) + 1, packed.second_slots - 1
    _write_keys(packed, rows, keys, max_keys(packed), True)
    return max_keys(packed), SLOT_MASK


@subroutine(inline=True)
def _finish(
    packed: PackedTrees, keys: Array, slot_mask: int, tile: _Tile, n_active: int, n_steps: int, is_one_row: bool
) -> None:
    """`_traverse`, compiled for each kind of test."""
    if packed.most_categories == 0:
        _traverse(packed, keys, NO_VIEW, slot_mask, tile, n_active, n_steps, _NUMBERS, is_one_row)
    elif packed.wide.block_bytes == 0:
        _traverse(packed, keys, NO_VIEW, slot_mask, tile, n_active, n_steps, _NARROW, is_one_row)
    elif not packed.wide.has_runs:
        _traverse(packed, keys, NO_VIEW, slot_mask, tile, n_active, n_steps, _WIDE, is_one_row)
    else:
        _traverse(packed, keys, NO_VIEW, slot_mask, tile, n_active, n_steps, _WIDE_RUNS, is_one_row)


@subroutine(inline=True)
def _finish_from_cells(packed: PackedTrees, rows: View, tile: _Tile, n_active: int, n_steps: int) -> None:
    """`_finish` without keys. A pair's `key_starts` is then its row."""
    _traverse(packed, tile.active, rows, packed.second_slots - 1, tile, n_active, n_steps, _NARROW_CELLS, False)


@subroutine(inline=True)
def _prefetch_tree(packed: PackedTrees, tree: int, first_row: int, n_tile_rows: int, n_rows: int) -> None:
    """Bring this tile's share of the next tree into the cache, or the pairs would wait for each line in turn."""
    start, size = packed.starts[tree], packed.starts[tree + 1] - packed.starts[tree]
    if size <= _MOST_FETCHED_FOR_A_ROW * n_rows:
        first, end = start + size * first_row // n_rows, start + size * (first_row + n_tile_rows) // n_rows
        for place in range(first, end, _NODES_IN_A_LINE):
            prefetch(packed.nodes, NODE_WORDS * place)
            if len(packed.leaves.codes) > 0:
                prefetch(packed.leaves.codes, place)
            else:
                prefetch(packed.leaves.values, place)


@subroutine()
def _write_keys(packed: PackedTrees, rows: View, keys: Array, keys_per_row: int, with_second: bool) -> bool:
    """Write `keys_per_row` keys for each row. Without second slots, a missing number makes it return False."""
    n_used = len(packed.used)
    is_plain = not with_second and _is_plain(packed, rows)
    for row in range(rows.n_rows):
        row_keys, start = skip(keys, row * keys_per_row), rows.address + row * rows.row_step
        if is_plain and rows.item_size == 4:  # with constant steps, the loops are vectorised
            n_missing = _write_numbers(start, n_used, 4, row_keys)
        elif is_plain:
            n_missing = _write_numbers(start, n_used, 8, row_keys)
        else:
            n_missing = _write_any(packed, rows, row, row_keys, with_second)
        row_keys[n_used] = 0
        if n_missing > 0 and not with_second:
            return False
    return True


@subroutine(inline=True)
def _write_numbers(start: int, count: int, item_size: int, keys: Array) -> int:
    """The keys of `count` adjacent floats at the address `start`. Returns how many are missing."""
    n_missing = 0
    for slot in range(count):
        value = float_at(start, slot * item_size, item_size)
        keys[slot], n_missing = number_key(value), n_missing + (value != value)
    return n_missing


@subroutine(inline=True)
def _write_any(packed: PackedTrees, rows: View, row: int, keys: Array, with_second: bool) -> int:
    """The keys of one row of any layout and kinds of feature. Returns how many numbers are missing."""
    used, category_counts, second_keys = packed.used, packed.category_counts, skip(keys, packed.second_slots)
    block_bytes, n_missing = packed.wide.block_bytes, 0
    for slot in range(len(used)):
        value = cell_at(rows, row, column_of(rows, used, slot))
        if category_counts[slot] > 0:
            keys[slot] = category_key(category_of(value, category_counts[slot]), block_bytes)
        else:
            keys[slot], n_missing = select(value == value, number_key(value), -1), n_missing + (value != value)
            if with_second:
                second_keys[slot] = select(value == value, number_key(value), 0)
    return n_missing


@subroutine(inline=True)
def _set_offsets(tile: _Tile, n_trees: int, n_rows: int, keys_per_row: int) -> None:
    """Pair number tree * n_rows + row reads that row's keys."""
    for tree in range(n_trees):
        for row in range(n_rows):
            tile.key_starts[tree * n_rows + row] = row * keys_per_row


@subroutine(inline=True)
def _start_at_exits(
    scorer: QuickScorer,
    tile: _Tile,
    first_tree: int,
    shape: tuple[int, int],
    columns: Array,
    has_missing: bool,
    is_tied: Array,
) -> int:
    """Put the pairs at the exits of their crowns, or if their row is tied at the root. Returns how many are active."""
    (n_trees, n_rows), packed, masks, n_active, pair = shape, scorer.packed, local_words(MASK_WORDS), 0, 0
    for tree in range(first_tree, first_tree + n_trees):
        items, root = skip(packed.crowns.items, tree * packed.crowns.width), (packed.roots[tree] << 1) | 1
        for first_row in range(0, n_rows, ROWS):
            quickscorer.find_exits(scorer, tree, _group_at(scorer, columns, first_row), has_missing, masks)
            for row in range(min(ROWS, n_rows - first_row)):
                start = root if is_tied[first_row + row] else items[first_exit(masks, row)].exit
                tile.cursors[pair], tile.active[n_active] = NODE_WORDS * (start >> 1), pair
                n_active, pair = n_active + (start & 1), pair + 1
    return n_active


@subroutine(inline=True)
def _start_at_roots(tile: _Tile, roots: Array, shape: tuple[int, int], selected: Array) -> int:
    """Put the selected pairs at their roots, and the others at `NO_TREE`. Returns how many are active."""
    n_trees, n_rows = shape
    for tree in range(n_trees):
        root = NODE_WORDS * roots[tree]
        for pair in range(tree * n_rows, (tree + 1) * n_rows):
            tile.cursors[pair], tile.active[pair] = root, pair
    if len(selected) == 0:
        return n_trees * n_rows
    n_active = 0
    for pair in range(n_trees * n_rows):
        tile.cursors[pair] = select(selected[pair], tile.cursors[pair], NO_TREE)
        tile.active[n_active] = pair
        n_active += selected[pair]
    return n_active


@subroutine(inline=True)
def _traverse(
    packed: PackedTrees,
    keys: Array,
    rows: View,
    slot_mask: int,
    tile: _Tile,
    n_active: int,
    n_steps: int,
    test_kinds: int,
    is_one_row: bool,
) -> None:
    """Advance the active pairs some levels at a time until all are at leaves. A step toward a leaf moves nowhere."""
    nodes, wide = packed.nodes, packed.wide
    cursors, key_starts = local_words(_INTERLEAVED), local_words(_INTERLEAVED)
    while n_active > 0:
        for lane in range(_INTERLEAVED):
            tile.active[n_active + lane] = _TILE
        n_remaining = 0
        for first in range(0, n_active, _INTERLEAVED):
            for lane in range(_INTERLEAVED):
                pair = tile.active[first + lane]
                cursors[lane], key_starts[lane] = tile.cursors[pair], 0 if is_one_row else tile.key_starts[pair]
            for _ in range(n_steps - 1):
                for lane in range(_INTERLEAVED):
                    node = skip(nodes, cursors[lane])
                    key = _key(packed, keys, rows, key_starts[lane], node[INFO], slot_mask, test_kinds)
                    cursors[lane] += NODE_WORDS * move_of(node[INFO], _is_right(node, key, wide, test_kinds))
            for lane in range(_INTERLEAVED):
                node, pair = skip(nodes, cursors[lane]), tile.active[first + lane]
                key = _key(packed, keys, rows, key_starts[lane], node[INFO], slot_mask, test_kinds)
                is_right = _is_right(node, key, wide, test_kinds)
                move = move_of(node[INFO], is_right)
                tile.cursors[pair] = cursors[lane] + NODE_WORDS * select(move != 0, move, int(is_right))
                tile.active[n_remaining] = pair
                n_remaining += move != 0
        n_active, n_steps = n_remaining, _LATER_STEPS


@subroutine(inline=True)
def _key(packed: PackedTrees, keys: Array, rows: View, start: int, info: int, slot_mask: int, test_kinds: int) -> int:
    """The key that a node tests: from the row's keys that begin at `start`, or made from a cell of row `start`."""
    slot = info & slot_mask
    if test_kinds != _NARROW_CELLS:
        return int(keys[start + slot])
    value, n_categories = cell_at(rows, start, column_of(rows, packed.used, slot)), packed.category_counts[slot]
    number = select(value == value, number_key(value), select(info & packed.second_slots != 0, 0, -1))
    return int(select(n_categories > 0, category_key(category_of(value, n_categories), 0), number))


@subroutine(inline=True)
def _is_right(node: Array, key: int, wide: CategoryBlocks, test_kinds: int) -> bool:
    """Whether a key goes to the node's right child."""
    threshold, if_number = node[THRESHOLD], (node[INFO] << (63 - IS_NUMBER_SHIFT)) >> 63  # all ones, or none
    if test_kinds == _NUMBERS:
        return bool(np.uint64(key) > np.uint64(threshold))
    if test_kinds <= _NARROW_CELLS:  # for a category, this asks whether key & threshold is above zero
        return bool(np.uint64(key & (threshold | if_number)) > np.uint64(threshold & if_number))
    bit = right_bit(wide, threshold, key, test_kinds == _WIDE_RUNS, if_number)
    return bool(np.uint64((key & if_number) | (bit & ~if_number)) > np.uint64(threshold & if_number))


@subroutine(inline=True)
def _leaf_of(cursors: Array, pair: int) -> int:
    return int(cursors[pair] // NODE_WORDS)


@subroutine(inline=True)
def add_leaves(
    packed: PackedTrees,
    reached: Array,
    first_tree: int,
    shape: tuple[int, int],
    sums: Floats,
    n_sums: int,
    tree_stride: int,
) -> None:
    """Add the outputs of the leaves that a tile's pairs have reached, in the order of the trees."""
    (n_trees, n_rows), leaves, values = shape, packed.leaves, packed.leaves.values
    if len(leaves.codes) > 0:
        for tree in range(n_trees):
            for row in range(n_rows):
                row_sums = skip(sums, row * n_sums + tree * tree_stride)
                add_coded_leaf(leaves, _leaf_of(reached, tree * n_rows + row), row_sums)
    elif n_rows == n_sums == 1:
        total = sums[0]  # in a register, so that no addition waits for the store of the last
        for tree in range(n_trees):
            total += values[_leaf_of(reached, tree)]
        sums[0] = total
    else:
        for tree in range(n_trees):
            column = tree * tree_stride + leaves.columns[first_tree + tree]
            for row in range(n_rows):
                sums[row * n_sums + column] += values[_leaf_of(reached, tree * n_rows + row)]
