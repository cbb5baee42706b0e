"""Rows through packed trees. A *descent* is one row in one tree; many advance together, without branches.

A row of only known numbers has one key per slot. Otherwise it has two: the key, and how far to shift the node's
threshold, which brings a category's bit to the top.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.lanes import pick
from hedgerow.compiled.pointers import local_words, refer, skip
from hedgerow.trees.packing import (
    CHILD_SHIFT,
    IS_WIDE,
    MISSING_KEY,
    MISSING_LEFT_SHIFT,
    MOST_NARROW_CATEGORIES,
    NOTHING,
    SIGN,
    SLOT_MASK,
    Packed,
    add_leaf,
    category_of,
    column_of,
    number_key,
)

_TILE = 256  # descents in flight
_ABREAST = 8  # descents whose steps alternate, so that each one's loads hide behind the others'
_LATER_STEPS = 3
_TILE_ARRAY = _TILE + _ABREAST
_TILE_WORDS = 4 * _TILE_ARRAY


class _Tile(NamedTuple):
    """By ticket: the place of a descent in the tile. Ticket _TILE is a descent that has ended, to fill up a group."""

    cursors: Array
    key_starts: Array
    sum_starts: Array
    going: Array  # the tickets that have not reached a leaf


@kernel()
def add_outputs(packed: Packed, rows: Floats, asked: Array, tree_stride: int, sums: Floats) -> None:
    """Add each tree's outputs for each row to `sums`, tree by tree, so that a row's sum never depends on its batch."""
    keys = np.empty(2 * len(rows) * (len(packed.used) + 1), np.int64)
    _add_tiles(packed, refer(rows), rows.shape, refer(keys), refer(asked), tree_stride, refer(sums), sums.shape[1])
    keys[0] = 0  # keeps the array alive while it is referred to


@kernel()
def total_for_row(packed: Packed, row: Floats, start: Floats, divisor: float) -> Floats:
    """`Grove.total` for one row, where each further call of NumPy would cost as much as the descents."""
    sums, keys = np.empty((1, len(start))), np.empty(2 * (len(packed.used) + 1), np.int64)
    for column in range(len(start)):
        sums[0, column] = start[column]
    _add_tiles(packed, refer(row), (1, row.shape[1]), refer(keys), packed.every_row, 0, refer(sums), len(start))
    keys[0] = 0
    for column in range(len(start)):
        sums[0, column] /= divisor
    return sums


@subroutine(inline=True)
def _add_tiles(
    packed: Packed,
    rows: Floats,
    shape: tuple[int, ...],
    keys: Array,
    asked: Array,
    tree_stride: int,
    sums: Floats,
    n_sums: int,
) -> None:
    """A tile is one tree for many rows, or many trees for a few rows."""
    (n_rows, width), n_slots, n_trees = shape, len(packed.used) + 1, len(packed.roots)
    words = local_words(_TILE_WORDS)
    tile = _Tile(words, skip(words, _TILE_ARRAY), skip(words, 2 * _TILE_ARRAY), skip(words, 3 * _TILE_ARRAY))
    is_plain = not packed.has_categories and _write_plain_keys(packed, rows, n_rows, width, keys)
    if not is_plain:
        _write_key_pairs(packed, rows, n_rows, width, keys)
    row_keys, tile_rows = n_slots if is_plain else 2 * n_slots, min(n_rows, _TILE)
    tile_trees = min(_TILE // tile_rows, n_trees)
    _number_tickets(tile, tile_trees, tile_rows, row_keys, n_sums, tree_stride)
    for first_tree in range(0, n_trees, tile_trees):
        for first_row in range(0, n_rows, tile_rows):
            trees, some_rows = min(tile_trees, n_trees - first_tree), min(tile_rows, n_rows - first_row)
            flags = skip(asked, (first_tree * n_rows + first_row) * (len(asked) > 0))
            n_going = _start(tile, skip(packed.roots, first_tree), trees, some_rows, flags)
            if is_plain:
                _descend(packed, skip(keys, first_row * row_keys), tile, n_going, True)
            else:
                _descend(packed, skip(keys, first_row * row_keys), tile, n_going, False)
            _add_leaves(packed, tile, trees * some_rows, skip(sums, first_row * n_sums + first_tree * tree_stride))


@subroutine(inline=True)
def _write_plain_keys(packed: Packed, rows: Floats, n_rows: int, width: int, keys: Array) -> bool:
    """Gives up at the first row with a missing value."""
    used = packed.used
    for row in range(n_rows):
        values, row_keys, n_missing = skip(rows, row * width), skip(keys, row * (len(used) + 1)), 0
        for slot in range(len(used)):
            value = values[column_of(packed, slot, width)]
            row_keys[slot] = number_key(value)
            n_missing += value != value
        row_keys[len(used)] = 0
        if n_missing > 0:
            return False
    return True


@subroutine(inline=True)
def _write_key_pairs(packed: Packed, rows: Floats, n_rows: int, width: int, keys: Array) -> None:
    used, category_counts = packed.used, packed.category_counts
    for row in range(n_rows):
        pairs = skip(keys, 2 * row * (len(used) + 1))
        for slot in range(len(used)):
            value, n_categories = rows[row * width + column_of(packed, slot, width)], category_counts[slot]
            key, shift = pick(value == value, number_key(value), MISSING_KEY), 0
            if n_categories > 0:
                category = category_of(value, n_categories)
                key, shift = (category, 0) if n_categories > MOST_NARROW_CATEGORIES else (SIGN, category)
            pairs[2 * slot], pairs[2 * slot + 1] = key, shift
        pairs[2 * len(used)] = pairs[2 * len(used) + 1] = 0


@subroutine(inline=True)
def _number_tickets(tile: _Tile, n_trees: int, n_rows: int, row_keys: int, n_sums: int, tree_stride: int) -> None:
    for tree in range(n_trees):
        for row in range(n_rows):
            tile.key_starts[tree * n_rows + row] = row * row_keys
            tile.sum_starts[tree * n_rows + row] = row * n_sums + tree * tree_stride
    tile.cursors[_TILE], tile.key_starts[_TILE] = NOTHING, 0


@subroutine(inline=True)
def _start(tile: _Tile, roots: Array, n_trees: int, n_rows: int, asked: Array) -> int:
    """Put the descents at their roots. Returns how many are asked for."""
    for tree in range(n_trees):
        root = roots[tree]
        for ticket in range(tree * n_rows, (tree + 1) * n_rows):
            tile.cursors[ticket], tile.going[ticket] = root, ticket
    if len(asked) == 0:
        return n_trees * n_rows
    n_going = 0
    for ticket in range(n_trees * n_rows):
        tile.cursors[ticket] = pick(asked[ticket], tile.cursors[ticket], NOTHING)
        tile.going[n_going] = ticket
        n_going += asked[ticket]
    return n_going


@subroutine(inline=True)
def _descend(packed: Packed, keys: Array, tile: _Tile, n_going: int, is_plain: bool) -> None:
    """Advance all descents some levels at a time, dropping those that have arrived."""
    nodes, goes_right, n_steps = packed.nodes, packed.goes_right, max(packed.usual_depth, 1)
    cursors, key_starts = local_words(_ABREAST), local_words(_ABREAST)
    while n_going > 0:
        for lane in range(_ABREAST):
            tile.going[n_going + lane] = _TILE
        n_left = 0
        for first in range(0, n_going, _ABREAST):
            for lane in range(_ABREAST):
                ticket = tile.going[first + lane]
                cursors[lane], key_starts[lane] = tile.cursors[ticket], tile.key_starts[ticket]
            for _ in range(n_steps):
                for lane in range(_ABREAST):
                    cursors[lane] = _step(nodes, goes_right, skip(keys, key_starts[lane]), cursors[lane], is_plain)
            for lane in range(_ABREAST):
                ticket = tile.going[first + lane]
                tile.cursors[ticket], tile.going[n_left] = cursors[lane], ticket
                n_left += nodes[cursors[lane]].link >> CHILD_SHIFT != cursors[lane]
        n_going, n_steps = n_left, _LATER_STEPS


@subroutine(inline=True)
def _step(nodes: Array, goes_right: Array, keys: Array, cursor: int, is_plain: bool) -> int:
    threshold, link = nodes[cursor].threshold, nodes[cursor].link
    slot, left_child = link & SLOT_MASK, link >> CHILD_SHIFT
    if is_plain:
        return int(left_child + (np.uint64(keys[slot]) > np.uint64(threshold)))
    key, shift = keys[2 * slot], keys[2 * slot + 1]
    if link & IS_WIDE:
        return int(left_child + ((goes_right[(threshold + key) >> 3] >> ((threshold + key) & 7)) & 1))
    wrap = np.uint64((link >> MISSING_LEFT_SHIFT) & 1)  # takes the key of a missing value from the top to zero
    return int(left_child + (np.uint64(key) + wrap > np.uint64(threshold << shift) + wrap))


@subroutine(inline=True)
def _add_leaves(packed: Packed, tile: _Tile, count: int, sums: Floats) -> None:
    nodes = packed.nodes
    for ticket in range(count):
        add_leaf(packed, nodes[tile.cursors[ticket]], skip(sums, tile.sum_starts[ticket]))
