"""Binary trees packed for prediction. `traversal` and `quickscorer` take rows through them.

Only inner nodes take room, 16 bytes each, and a tree's lie in order from left to right. Its leaves then fall between
them: the leaf on the left of node i is leaf i, and that on its right is leaf i + 1. A tree of n leaves takes n places
in `nodes`, of which the last is spare, and is the root of a tree that is a single leaf.

A node holds the moves to its two children. The move to a leaf is zero, so further steps leave a row where it is.

Numbers become *keys*: 64-bit words whose unsigned order is that of the floats, so thresholds stay exact. A row goes
right if the key in the node's slot is above its threshold. A missing number has the highest key in its slot, and the
lowest in a second one, `second_slots` later, which the nodes that send it left read. `categories` has the keys and
thresholds of categories, and `leaves` the outputs.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hedgerow.allocation import aligned
from hedgerow.arrays import Array, Floats
from hedgerow.compiled.bits import float_bits, select
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.matrix import View
from hedgerow.compiled.pinned import Pinned
from hedgerow.compiled.pointers import refer, skip
from hedgerow.memory import require_memory
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.predict.categories import CategoryBlocks, category_threshold, empty_blocks, finished_blocks
from hedgerow.trees.predict.crowns import Crowns, choose_crown, empty_crowns, place_of
from hedgerow.trees.predict.general import branch_of, is_inner
from hedgerow.trees.predict.leaves import Leaves, ValueCache, empty_leaves, finished_leaves, pack_leaf
from hedgerow.trees.predict.summary import EnsembleSummary

THRESHOLD, INFO, NODE_WORDS = range(3)
# A node's info is (move right << 41) | (move left << 18) | (is a number << 17) | slot. Moves are signed, in places.
SLOT_MASK, IS_NUMBER_SHIFT, _LEFT_SHIFT, _RIGHT_SHIFT = 0x1FFFF, 17, 18, 41
_MOVE_BITS = _RIGHT_SHIFT - _LEFT_SHIFT
_SPARE_NODE = (-1, 1 << IS_NUMBER_SHIFT)  # no key is above its threshold

SIGN = -(1 << 63)
NO_TREE = 0  # the place of a spare node whose leaf adds nothing


class PackedTrees(NamedTuple):
    nodes: Array  # NODE_WORDS for each place
    starts: Array  # each tree's first place, and then the number of places
    roots: Array
    leaves: Leaves
    crowns: Crowns
    used: Array  # the feature of each slot
    category_counts: Array  # by slot
    second_slots: int  # a power of two
    most_categories: int
    has_fractional_nodes: bool  # a missing value may take several branches, which only `general` can follow
    median_depth: int  # by which half of the training weight has reached a leaf
    wide: CategoryBlocks
    all_selected: Array = np.empty(0, np.bool_)  # an empty `selected`, which one row passes without allocating


class _PackingScratch(NamedTuple):
    slots: Array  # per feature
    category_counts: Array
    probe: Floats  # a row that is all NaN
    n_leaves: Array  # per node of one tree
    first_leaf: Array  # the place of the first leaf below it


def pack(
    trees: Iterable[Tree], summary: EnsembleSummary, category_counts: Array, n_outputs: int
) -> Pinned[PackedTrees] | None:
    """None unless every node has one test, on one feature, that sends each known value one of two ways."""
    is_used, n_leaves = summary.is_used.copy(), (summary.n_nodes + 1) // 2
    is_used |= 2 * len(is_used) < SLOT_MASK and is_used.mean() > 0.25  # whole rows are read faster than parts
    used, starts = np.flatnonzero(is_used), np.cumsum(np.append(NO_TREE + 1, n_leaves))
    most_categories = int(category_counts[used].max(initial=0))
    is_too_large = 2 * len(used) >= SLOT_MASK or n_leaves.max() > 1 << (_MOVE_BITS - 1) or starts[-1] >= 2**30
    if is_too_large or not summary.is_binary:
        return None
    require_memory(int(starts[-1]) * (NODE_WORDS + 1) * 8 + 4 * summary.n_listed)
    leaves, cache = empty_leaves(summary, int(starts[-1]), n_outputs)
    packed = Pinned(
        PackedTrees(
            nodes=aligned((int(starts[-1]), NODE_WORDS), np.int64),
            starts=starts,
            roots=np.empty(len(n_leaves), np.int64),
            leaves=leaves,
            crowns=empty_crowns(n_leaves),
            used=used,
            category_counts=category_counts[used].astype(np.int64),
            second_slots=1 << len(used).bit_length(),
            most_categories=most_categories,
            has_fractional_nodes=summary.has_fractional_nodes,
            median_depth=summary.median_depth,
            wide=empty_blocks(most_categories, summary.n_category_bits, int(starts[-1])),
        )
    )
    packed.contents.nodes[starts - 1] = _SPARE_NODE
    per_node = np.empty((2, summary.n_nodes.max()), np.int32)
    scratch = Pinned(_PackingScratch(np.cumsum(is_used) - 1, category_counts, np.full(len(is_used), np.nan), *per_node))
    for position, tree in enumerate(trees):
        _pack_tree(tree, position, packed.reference, scratch.reference, cache.reference)
    finished, wide = finished_leaves(leaves, cache.contents), finished_blocks(packed.contents.wide)
    return Pinned(packed.contents._replace(leaves=finished, wide=wide)) if finished and wide else None


@subroutine(inline=True)
def number_key(value: float) -> int:
    """A word whose unsigned order is the floats': a positive's sign bit is set, and a negative's bits inverted."""
    bits = float_bits(value + 0.0)  # -0.0 + 0.0 is 0.0
    return bits ^ ((bits >> 63) | SIGN)


@subroutine(inline=True)
def column_of(rows: View, used: Array, slot: int) -> int:
    """Rows may come with all their features, or with just the used ones."""
    return int(slot if rows.width == len(used) else used[slot])


@subroutine(inline=True)
def node_at(packed: PackedTrees, place: int) -> Array:
    return skip(packed.nodes, NODE_WORDS * place)


@subroutine(inline=True)
def move_of(info: int, goes_right: bool) -> int:
    """How many places further a node's child is, or zero for a leaf."""
    return int(select(goes_right, info, info << _MOVE_BITS)) >> _RIGHT_SHIFT


@kernel()
def _pack_tree(source: Tree, position: int, packed: PackedTrees, scratch: _PackingScratch, cache: ValueCache) -> None:
    """Write the tree of this position into its places. Its nodes come after their parents, and siblings together."""
    tree, n_leaves, first_leaf = refer(source), scratch.n_leaves, scratch.first_leaf
    for node in range(len(tree.weight) - 1, -1, -1):
        left = tree.child_start[node]
        n_leaves[node] = n_leaves[left] + n_leaves[left + 1] if is_inner(tree, node) else 1
    first_leaf[0] = packed.starts[position]
    for node in range(len(tree.weight)):
        if not is_inner(tree, node):
            pack_leaf(tree, node, packed.leaves, first_leaf[node], cache)
            continue
        left = tree.child_start[node]
        first_leaf[left], first_leaf[left + 1] = first_leaf[node], first_leaf[node] + n_leaves[left]
        # Between a node and its child lie the inner nodes on the near side of that child.
        move_left = -n_leaves[tree.child_start[left] + 1] if is_inner(tree, left) else 0
        move_right = n_leaves[tree.child_start[left + 1]] if is_inner(tree, left + 1) else 0
        target = node_at(packed, place_of(tree, node, first_leaf))
        slot = scratch.slots[tree.feature[tree.test_start[node]]]
        target[INFO] = (move_right << _RIGHT_SHIFT) | ((move_left & ((1 << _MOVE_BITS) - 1)) << _LEFT_SHIFT) | slot
        if packed.category_counts[slot] > 0:
            target[THRESHOLD] = category_threshold(tree, node, packed.category_counts[slot], scratch.probe, packed.wide)
        else:
            is_missing_left = branch_of(tree, node, scratch.probe)[0] == 0
            target[THRESHOLD] = number_key(tree.threshold[tree.test_start[node]])
            target[INFO] |= (1 << IS_NUMBER_SHIFT) | packed.second_slots * is_missing_left
    packed.roots[position] = place_of(tree, 0, first_leaf)
    choose_crown(tree, position, first_leaf, scratch.category_counts, packed.crowns)
