"""Growing several trees in one compiled call, since a small tree takes less time than the Python around it would.

The trees are written into a *store*, which is a `Grown` with room for them all (see `shared_arrays`), and are then
views of its arrays.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.arrays import Array, Floats
from hedgerow.compiled.calls import call_at
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer, skip
from hedgerow.trees.growth.export import fill_tree, settle_tree
from hedgerow.trees.growth.loop import GROWN, start_tree
from hedgerow.trees.growth.shared_arrays import tree_pointers, tree_views
from hedgerow.trees.growth.state import Growth
from hedgerow.trees.model.tree import Tree

NEEDS_STORE = -1  # an outcome beside those of `loop.grow`
_WAITING, _STARTED, _SETTLED = range(3)  # the stages of a tree
# A tree's *place* has its stage, and then where it starts and how much it has: of nodes, tests, terms and outputs.
_STAGE, _FIRSTS, _SIZES, _PLACE_SIZE = 0, 1, 5, 9
_BATCH_TYPES = np.int32, np.float64, np.float64, np.uint64, np.int32


class Grown(NamedTuple):
    """A tree, with what pruning and importances need to know of each node."""

    tree: Tree
    gain: Floats
    impurity: Floats  # times weight
    ccp_alpha: float = 0.0  # at which it was pruned


class TreeBatch(NamedTuple):
    row_order: Array  # (n_rows,) int32, with each class together
    targets: Floats  # (n_rows,)
    weights: Floats  # (n_trees, n_rows)
    seeds: Array  # (n_trees,) uint64
    features: Array  # (n_trees, n_usable) int32
    places: Array  # (n_trees + 1, _PLACE_SIZE), at first all zero

    @classmethod
    def of(cls, *parts: Any) -> Self:
        """From all but `places`, as exactly the types that the machine code assumes."""
        order, targets, weights, seeds, features = map(np.ascontiguousarray, parts, _BATCH_TYPES)
        return cls(order, targets, weights, seeds, features, np.zeros((len(seeds) + 1, _PLACE_SIZE), np.int64))


@kernel()
def grow_batch(
    growth: Growth, grow_address: int, sample_budget: int, batch: TreeBatch, first: int, store: Grown
) -> tuple[int, int]:
    """Grow and store the trees from `first` on. Returns GROWN or why it stopped, and the tree from which to go on.

    `grow_address` is that of `loop.grow`.
    """
    for number in range(first, len(batch.seeds)):
        place = refer(batch.places[number])
        if place[_STAGE] == _WAITING:
            growth.random_state[0], place[_STAGE] = batch.seeds[number], _STARTED
            weights, features = batch.weights[number], batch.features[number]
            start_tree(growth, refer(batch.row_order), refer(weights), refer(batch.targets), refer(features))
        sizes = skip(place, _SIZES)
        if place[_STAGE] == _STARTED:
            outcome = call_at(grow_address, growth, sample_budget)
            if outcome != GROWN:
                return outcome, number
            sizes[1], sizes[2], sizes[3] = settle_tree(growth)
            sizes[0], place[_STAGE] = growth.status[0].n_nodes, _SETTLED
        following = skip(refer(batch.places[number + 1]), _FIRSTS)
        if not _store_tree(growth, refer(store), skip(place, _FIRSTS), sizes, following):
            return NEEDS_STORE, number
    return GROWN, len(batch.seeds)


@subroutine(inline=True)
def _store_tree(growth: Growth, store: Grown, firsts: Array, sizes: Array, following: Array) -> bool:
    """Write the settled tree if it fits, and set the `following` tree's firsts."""
    trees, fits = store.tree, True
    for item, room in enumerate((len(trees.weight), len(trees.feature), len(trees.term_index), len(trees.output))):
        following[item] = firsts[item] + sizes[item] + 1
        fits &= following[item] <= room
    if fits:
        tree = refer(tree_pointers(trees, firsts[0], firsts[1], firsts[2], firsts[3]))
        fill_tree(growth, tree, skip(store.gain, firsts[0]), skip(store.impurity, firsts[0]))
    return fits


def start_store(batch: TreeBatch, first: int) -> list[int]:
    """Move a settled tree to the start of a store. Returns the sizes of one for it, and most likely for those after."""
    batch.places[first, _FIRSTS:_SIZES], n_others = 0, len(batch.seeds) - first - 1
    return [size + 1 + n_others * (size + 3 * math.isqrt(size) + 1) for size in batch.places[first, _SIZES:].tolist()]


def stored_trees(store: Grown, places: Array) -> list[Grown]:
    """Views of the trees at these places."""
    grown = []
    for place in places.tolist():
        nodes = slice(place[_FIRSTS], place[_FIRSTS] + place[_SIZES])
        tree = tree_views(store.tree, place[_FIRSTS:_SIZES], place[_SIZES:])
        grown.append(Grown(tree, store.gain[nodes], store.impurity[nodes]))
    return grown
