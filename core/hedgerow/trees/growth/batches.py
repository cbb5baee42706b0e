"""Growing several trees in one compiled call, since a small tree takes less time than the Python around it would.

The trees are written one after another into a *store*, which is a `Grown` with room for them all, and are then views
of its arrays. Each has one more place than it has nodes or tests, for the end of its `*_start` arrays.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.arrays import Allocate, Array, Floats, Record
from hedgerow.compiled.calls import call_at
from hedgerow.compiled.jit import kernel, subroutine
from hedgerow.compiled.pointers import refer, skip
from hedgerow.trees.growth.export import fill_tree, settle_tree
from hedgerow.trees.growth.loop import GROWN, start_tree
from hedgerow.trees.growth.state import Growth
from hedgerow.trees.model.tree import Tree, empty_tree

NEEDS_STORE = -1  # an outcome beside those of `loop.grow`
WAITING, STARTED, SETTLED, STORED = range(4)  # the stages of a tree

_BATCH_TYPES = np.int32, np.float64, np.float64, np.uint64, np.int32
_ITEMS = ("node", "test", "term", "output")
BATCHED_TREE = np.dtype(
    [(name, np.int64) for name in ("stage", *(f"first_{item}" for item in _ITEMS), *(f"n_{item}s" for item in _ITEMS))]
)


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
    trees: Array  # (n_trees + 1,) BATCHED_TREE records, at first all zero

    @classmethod
    def of(cls, *parts: Any) -> Self:
        """From all but `trees`, as exactly the types that the machine code assumes."""
        order, targets, weights, seeds, features = map(np.ascontiguousarray, parts, _BATCH_TYPES)
        return cls(order, targets, weights, seeds, features, np.zeros(len(seeds) + 1, BATCHED_TREE))


@kernel()
def grow_batch(growth: Growth, grow_address: int, sample_budget: int, batch: TreeBatch, store: Grown) -> int:
    """Grow and store the trees in turn. Returns GROWN, or why it stopped; calling it again goes on.

    `grow_address` is that of `loop.grow`. On NEEDS_STORE, the first tree that is not stored has its sizes.
    """
    for number in range(len(batch.seeds)):
        place, following = batch.trees[number], batch.trees[number + 1]
        if place.stage == WAITING:
            growth.random_state[0], place.stage = batch.seeds[number], STARTED
            weights, features = batch.weights[number], batch.features[number]
            start_tree(growth, refer(batch.row_order), refer(weights), refer(batch.targets), refer(features))
        if place.stage == STARTED:
            outcome = call_at(grow_address, growth, sample_budget)
            if outcome != GROWN:
                return outcome
            place.n_tests, place.n_terms, place.n_outputs = settle_tree(growth)
            place.n_nodes, place.stage = growth.status[0].n_nodes, SETTLED
        if place.stage == SETTLED:
            if not _store_tree(growth, refer(store), place, following):
                return NEEDS_STORE
            place.stage = STORED
    return GROWN


@subroutine(inline=True)
def _store_tree(growth: Growth, store: Grown, place: Record, following: Record) -> bool:
    """Write the settled tree to its place if it fits, and start the following place after it."""
    trees, node, test, term, output = (
        store.tree,
        place.first_node,
        place.first_test,
        place.first_term,
        place.first_output,
    )
    following.first_node, following.first_test = node + place.n_nodes + 1, test + place.n_tests + 1
    following.first_term, following.first_output = term + place.n_terms, output + place.n_outputs
    if following.first_node > len(trees.weight) or following.first_test > len(trees.feature):
        return False
    if following.first_term > len(trees.term_index) or following.first_output > len(trees.output):
        return False
    tree = Tree(
        skip(trees.child_start, node),
        skip(trees.test_start, node),
        skip(trees.output_start, node),
        skip(trees.missing_branch, node),
        skip(trees.weight, node),
        skip(trees.feature, test),
        skip(trees.threshold, test),
        skip(trees.term_start, test),
        skip(trees.term_index, term),
        skip(trees.term_value, term),
        skip(trees.output_index, output),
        skip(trees.output, output),
        trees.imputed,
    )
    fill_tree(growth, refer(tree), skip(store.gain, node), skip(store.impurity, node))
    return True


def empty_store(n_trees: int, sizes: list[int], imputed: Floats, empty: Allocate = np.empty) -> Grown:
    """Room for a tree of these numbers of nodes, tests, terms and outputs, and most likely for the others after it."""
    n_nodes, n_tests, n_terms, n_outputs = (
        size + 1 + (n_trees - 1) * (size + 3 * math.isqrt(size) + 1) for size in sizes
    )
    trees = empty_tree(n_nodes, n_tests, n_terms, n_outputs, empty)._replace(imputed=imputed)
    return Grown(trees, np.empty(n_nodes), np.empty(n_nodes))


def stored_tree(store: Grown, place: tuple[int, ...]) -> Grown:
    """Views of the tree whose BATCHED_TREE record has these fields."""
    trees, (_, node, test, term, output, n_nodes, n_tests, n_terms, n_outputs) = store.tree, place
    nodes, starts, tests = slice(node, node + n_nodes), slice(node, node + n_nodes + 1), slice(test, test + n_tests)
    terms, outputs = slice(term, term + n_terms), slice(output, output + n_outputs)
    tree = Tree(
        trees.child_start[starts],
        trees.test_start[starts],
        trees.output_start[starts],
        trees.missing_branch[nodes],
        trees.weight[nodes],
        trees.feature[tests],
        trees.threshold[tests],
        trees.term_start[test : test + n_tests + 1],
        trees.term_index[terms],
        trees.term_value[terms],
        trees.output_index[outputs],
        trees.output[outputs],
        trees.imputed,
    )
    return Grown(tree, store.gain[nodes], store.impurity[nodes])
