"""The *crown* of a packed tree: its 31 heaviest inner nodes, which include the root, and through which most steps go.

Below the crown are its *exits*, numbered from left to right. Each is a leaf, or a node from which traversal goes on.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import local_words, skip
from hedgerow.trees.model.tree import Tree
from hedgerow.trees.predict.general import is_inner

MOST_EXITS = 32
_MOST_CATEGORIES = 511  # a test on more would cost a crown more than it costs a traversal
_BRANCHING = np.dtype([("exit", np.int32), ("place", np.int32), ("kept", np.int32)])


class Crowns(NamedTuple):
    """Item k of a tree has its exit k, as (place << 1) | is a node, and the crown's node between that and the next.

    Its `kept` has a bit for each exit that stays open to a row that goes right there: all but those on the node's left.
    """

    items: Array  # `width` for each tree
    width: int
    n_exits: Array  # per tree
    later_steps: Floats  # per tree, the mean number of nodes that a row passes from an exit that is no leaf, or 0


def empty_crowns(n_leaves: Array) -> Crowns:
    n_trees, width = len(n_leaves), int(min(n_leaves.max(), MOST_EXITS))
    return Crowns(np.zeros((n_trees, width), _BRANCHING), width, np.empty(n_trees, np.int64), np.empty(n_trees))


@subroutine(inline=True)
def place_of(tree: Tree, node: int, first_leaf: Array) -> int:
    """The place of a leaf or an inner node, given that of each node's first leaf."""
    return int(first_leaf[tree.child_start[node] + 1] - 1 if is_inner(tree, node) else first_leaf[node])


@subroutine()
def choose_crown(tree: Tree, position: int, first_leaf: Array, category_counts: Array, crowns: Crowns) -> None:
    """Fill in the crown of the tree of this position, by splitting its heaviest exit again and again."""
    exits, between, n_exits = local_words(MOST_EXITS), local_words(MOST_EXITS), 1
    exits[0], later_weight = 0, 0.0
    for node in range(len(tree.weight)):
        later_weight += tree.weight[node] * is_inner(tree, node)
    while n_exits < MOST_EXITS:
        best = _heaviest(tree, exits, n_exits, category_counts)
        if best < 0:
            break
        for item in range(n_exits, best, -1):
            exits[item], between[item] = exits[item - 1], between[item - 1]
        node, n_exits = exits[best], n_exits + 1
        between[best], exits[best], exits[best + 1] = node, tree.child_start[node], tree.child_start[node] + 1
        later_weight -= tree.weight[node]
    items, onward_weight = skip(crowns.items, position * crowns.width), 0.0
    for item in range(n_exits):
        items[item].exit = (place_of(tree, exits[item], first_leaf) << 1) | is_inner(tree, exits[item])
        onward_weight += tree.weight[exits[item]] * is_inner(tree, exits[item])
    for item in range(n_exits - 1):
        first = item
        while first_leaf[exits[first]] != first_leaf[between[item]]:
            first -= 1
        items[item].place, items[item].kept = place_of(tree, between[item], first_leaf), (1 << first) - (2 << item) - 1
    crowns.n_exits[position] = n_exits
    crowns.later_steps[position] = max(later_weight / onward_weight, 1.0) if onward_weight > 0.0 else 0.0


@subroutine(inline=True)
def _heaviest(tree: Tree, exits: Array, n_exits: int, category_counts: Array) -> int:
    """The heaviest exit that may join the crown, or -1."""
    best, most = -1, 0.0
    for item in range(n_exits):
        node = exits[item]
        may_join = is_inner(tree, node) and category_counts[tree.feature[tree.test_start[node]]] <= _MOST_CATEGORIES
        if may_join and tree.weight[node] > most:
            best, most = item, tree.weight[node]
    return best
