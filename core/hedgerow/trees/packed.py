"""Binary trees packed for prediction: 16 bytes a node, and many descents advanced together without branches.

Values become int64 *keys* in the same order as the floats, so thresholds stay exact. A category's key is its
position. A leaf is its own child, with a threshold above every key; the room between that threshold and the largest
int64 says where its outputs are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.lanes import float_bits, pick
from hedgerow.compiled.pointers import refer, skip
from hedgerow.trees.tree import EVERY_BRANCH, LINEAR_FEATURE, Tree, is_leaf
from hedgerow.trees.walking import branch_of, is_inner

NODE = np.dtype(
    [
        ("threshold", np.int64),  # a key; for categories, the first of the node's bits in `goes_right`
        ("child", np.uint32),  # the left one; the right one follows it
        ("slot", np.uint16),  # the feature's place among those used
        ("missing_left", np.bool_),
        ("is_categorical", np.bool_),
    ]
)
_TOP = (1 << 63) - 1
_MISSING = (0x7FF << 52) + 1  # the key just above that of infinity
_OUTPUT_COUNT_BITS = 19
_MOST_CATEGORY_BITS = 1 << 31
_TILE = 256  # descents in flight


class Packed(NamedTuple):
    nodes: Array
    roots: Array
    used: Array  # the feature of each slot
    category_counts: Array  # by slot; also the key of a missing category
    goes_right: Array  # bits
    output_index: Array  # the first outputs are (k, 1.0) for every k: all pure leaves share them
    output: Floats


def pack(trees: Sequence[Tree], category_counts: Array, n_outputs: int) -> Packed | None:
    """None unless every node has one test, on one feature, that sends each row one of two ways."""
    is_used = np.zeros(len(category_counts), np.bool_)
    n_bits = n_nodes = n_leaf_outputs = 0
    for tree in trees:
        is_plain = len(tree.weight) == 2 * len(tree.feature) + 1 and (np.diff(tree.child_start) <= 2).all()
        if not is_plain or (tree.feature == LINEAR_FEATURE).any() or (tree.missing_branch == EVERY_BRANCH).any():
            return None
        is_used[tree.feature] = True
        counts = category_counts[tree.feature]
        n_bits += int(counts.sum(dtype=np.int64) + np.count_nonzero(counts))
        n_nodes += len(tree.weight)
        n_leaf_outputs += int(np.diff(tree.output_start)[is_leaf(tree)].sum())
    is_used[0] |= not is_used.any()  # leaves read slot 0
    used = np.flatnonzero(is_used)
    if len(used) > 2**16 or n_bits > _MOST_CATEGORY_BITS or n_outputs >= 2**_OUTPUT_COUNT_BITS:
        return None
    packed = Packed(
        np.empty(n_nodes, NODE),
        np.empty(len(trees), np.uint32),
        used,
        category_counts[used].astype(np.int64),
        np.zeros(n_bits // 8 + 1, np.uint8),
        np.empty(n_outputs + n_leaf_outputs, np.int32),
        np.empty(n_outputs + n_leaf_outputs),
    )
    packed.output_index[:n_outputs], packed.output[:n_outputs] = np.arange(n_outputs), 1.0
    slots, probe, filled = np.cumsum(is_used) - 1, np.full(len(is_used), np.nan), (0, 0, n_outputs)
    for position, tree in enumerate(trees):
        packed.roots[position] = filled[0]
        filled = _pack_tree(tree, slots, probe, packed, *filled)
    return packed._replace(output_index=packed.output_index[: filled[2]], output=packed.output[: filled[2]])


@subroutine(inline=True)
def _number_key(value: float) -> int:
    bits = float_bits(value + 0.0)  # -0.0 + 0.0 is 0.0
    return bits ^ ((bits >> 63) & _TOP)


@kernel()
def _pack_tree(
    source: Tree, slots: Array, missing_row: Floats, target: Packed, first_node: int, n_bits: int, n_outputs: int
) -> tuple[int, int, int]:
    """Append a tree, asking the general walker which way missing values and categories go."""
    tree, packed, probe = refer(source), refer(target), refer(missing_row)
    for position in range(len(tree.weight)):
        node = packed.nodes[first_node + position]
        if is_inner(tree, position):
            test = tree.test_start[position]
            feature = tree.feature[test]
            n_categories = packed.category_counts[slots[feature]]
            node.child, node.slot = first_node + tree.child_start[position], slots[feature]
            node.is_categorical, node.missing_left = n_categories > 0, branch_of(tree, position, probe)[0] == 0
            node.threshold = n_bits if n_categories > 0 else _number_key(tree.threshold[test])
            for category in range(n_categories + (n_categories > 0)):
                probe[feature] = category if category < n_categories else np.nan
                packed.goes_right[n_bits >> 3] |= branch_of(tree, position, probe)[0] << (n_bits & 7)
                n_bits += 1
            continue
        first, end = tree.output_start[position], tree.output_start[position + 1]
        start = tree.output_index[first]
        if end - first > 1 or tree.output[first] != 1.0:
            start = n_outputs
            for output in range(first, end):
                packed.output_index[n_outputs], packed.output[n_outputs] = (
                    tree.output_index[output],
                    tree.output[output],
                )
                n_outputs += 1
        node.threshold = _TOP - ((start << _OUTPUT_COUNT_BITS) | (end - first))
        node.child, node.slot, node.is_categorical, node.missing_left = first_node + position, 0, False, False
    return first_node + len(tree.weight), n_bits, n_outputs


@kernel()
def add_outputs(model: Packed, rows: Floats, asked: Array, tree_stride: int, sums: Floats) -> None:
    """Add each tree's outputs for each row to `sums`, tree by tree, so that a row's sum never depends on its batch.

    A tile of descents is one tree for many rows, or many trees for a few rows.
    """
    packed, n_rows, n_slots, n_trees = refer(model), len(rows), len(model.used), len(model.roots)
    memory = np.empty(n_rows * n_slots + 5 * _TILE, np.int64)
    keys = refer(memory)
    cursors = skip(keys, n_rows * n_slots)
    key_starts, tickets, leaves = skip(cursors, _TILE), skip(cursors, 2 * _TILE), skip(cursors, 3 * _TILE)
    sum_starts = skip(cursors, 4 * _TILE)
    is_plain = _write_keys(packed, refer(rows), n_rows, rows.shape[1], keys)
    trees_per_tile = max(1, _TILE // n_rows)
    for first_tree in range(0, n_trees, trees_per_tile):
        for first_row in range(0, n_rows, _TILE):
            count = 0
            for tree in range(first_tree, min(first_tree + trees_per_tile, n_trees)):
                for row in range(first_row, min(first_row + _TILE, n_rows)):
                    cursors[count], key_starts[count], tickets[count] = packed.roots[tree], row * n_slots, count
                    sum_starts[count] = row * sums.shape[1] + tree * tree_stride
                    count += len(asked) == 0 or asked[tree, row]
            if is_plain:
                _descend(packed, keys, cursors, key_starts, tickets, leaves, count, True)
            else:
                _descend(packed, keys, cursors, key_starts, tickets, leaves, count, False)
            _add_leaves(packed, leaves, sum_starts, count, refer(sums))
    memory[0] = 0  # keeps `memory` alive while it is referred to


@subroutine()
def _write_keys(packed: Packed, rows: Floats, n_rows: int, width: int, keys: Array) -> bool:
    """Returns whether every key is that of a known number."""
    n_slots, used, category_counts = len(packed.used), packed.used, packed.category_counts
    is_plain = True
    for row in range(n_rows):
        for slot in range(n_slots):
            value, n_categories = rows[row * width + used[slot]], category_counts[slot]
            key = _number_key(value)
            if n_categories > 0:
                key, is_plain = int(value) if 0.0 <= value < n_categories else n_categories, False
            elif value != value:
                key, is_plain = _MISSING, False
            keys[row * n_slots + slot] = key
    return is_plain


@subroutine(inline=True)
def _step(nodes: Array, goes_right: Array, keys: Array, cursor: int, is_plain: bool) -> int:
    node = nodes[cursor]
    key = keys[node.slot]
    is_right = key > node.threshold
    if not is_plain:
        bit = pick(node.is_categorical, node.threshold + key, 0)
        is_right &= not (node.missing_left & (key == _MISSING))
        is_right = pick(node.is_categorical, (goes_right[bit >> 3] >> (bit & 7)) & 1 == 1, is_right)
    return int(node.child + is_right)


@subroutine(inline=True)
def _descend(
    packed: Packed,
    keys: Array,
    cursors: Array,
    key_starts: Array,
    tickets: Array,
    leaves: Array,
    count: int,
    is_plain: bool,
) -> None:
    """Advance all descents a few levels at a time, dropping those that have arrived. `leaves` is by ticket."""
    nodes, goes_right = packed.nodes, packed.goes_right
    while count > 0:
        n_going = 0
        for place in range(count):
            cursor, key_start, ticket = cursors[place], key_starts[place], tickets[place]
            for _ in range(3):
                cursor = _step(nodes, goes_right, skip(keys, key_start), cursor, is_plain)
            leaves[ticket] = nodes[cursor].threshold
            cursors[n_going], key_starts[n_going], tickets[n_going] = cursor, key_start, ticket
            n_going += nodes[cursor].child != cursor
        count = n_going


@subroutine(inline=True)
def _add_leaves(packed: Packed, leaves: Array, sum_starts: Array, count: int, sums: Floats) -> None:
    output_index, output = packed.output_index, packed.output
    for ticket in range(count):
        payload = _TOP - leaves[ticket]
        position = payload >> _OUTPUT_COUNT_BITS
        end = position + (payload & ((1 << _OUTPUT_COUNT_BITS) - 1))
        while True:
            sums[sum_starts[ticket] + output_index[position]] += output[position]
            position += 1
            if position == end:
                break
