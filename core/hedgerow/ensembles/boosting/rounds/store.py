"""Trees are written side by side into one set of arrays, from which `booster.Booster` collects them between calls."""

from typing import NamedTuple

import numpy as np

from hedgerow.arrays import Array, Floats, Record
from hedgerow.compiled.atomics import atomic_add
from hedgerow.compiled.jit import subroutine
from hedgerow.compiled.pointers import skip
from hedgerow.ensembles.boosting.rounds.state import N_LEAVES, N_STORED, N_TERMS, PLACE, Rounds, TreeStore
from hedgerow.trees.growth.records import NONE
from hedgerow.trees.growth.shared_arrays import tree_pointers, tree_views
from hedgerow.trees.model.tree import Tree, empty_tree


class Collected(NamedTuple):
    """A copy of the part of a store that is in use."""

    trees: Tree
    gains: Floats

    def tree(self, leaf: int, n_leaves: int, term: int, n_terms: int) -> Tree:
        """Views of the tree at one place."""
        return tree_views(self.trees, (2 * leaf, leaf, term, leaf), (2 * n_leaves - 1, n_leaves - 1, n_terms, n_leaves))

    def test_gains(self, leaf: int, n_leaves: int) -> tuple[Array, Floats]:
        """The feature and the gain of each test of the tree at one place."""
        tests = slice(leaf, leaf + n_leaves - 1)
        return self.trees.feature[tests], self.gains[2 * leaf : 2 * leaf + n_leaves - 1]


def new_store(n_trees: int, n_leaves: int, n_terms: int) -> TreeStore:
    """Room for so many trees, which have so many leaves and terms in all."""
    trees = empty_tree(2 * n_leaves, n_leaves, n_terms, n_leaves)
    return TreeStore(trees, np.empty(2 * n_leaves), np.zeros(n_trees, PLACE))


def collect(store: TreeStore, n_leaves: int, n_terms: int) -> Collected:
    sizes = map(len, empty_tree(2 * n_leaves, n_leaves, n_terms, n_leaves))
    trees = Tree._make(array[:size].copy() for array, size in zip(store.trees, sizes, strict=True))
    return Collected(trees, store.gains[: 2 * n_leaves].copy())


@subroutine(inline=True)
def reserve_place(rounds: Rounds, number: int, n_leaves: int, n_terms: int) -> int:
    """The position of a new PLACE record, or NONE if the terms do not fit. Leaves and records always do."""
    first_term = atomic_add(rounds.counters, N_TERMS, n_terms)
    if first_term + n_terms > len(rounds.store.trees.term_index):
        return NONE
    position = atomic_add(rounds.counters, N_STORED, 1)
    place = rounds.store.places[position]
    place.number, place.first_leaf, place.n_leaves = number, atomic_add(rounds.counters, N_LEAVES, n_leaves), n_leaves
    place.first_term, place.n_terms = first_term, n_terms
    return position


@subroutine(inline=True)
def tree_at(rounds: Rounds, place: Record) -> Tree:
    """Pointers to the tree at one place, for the caller to `refer` to."""
    leaf = place.first_leaf
    return tree_pointers(rounds.store.trees, 2 * leaf, leaf, place.first_term, leaf)


@subroutine(inline=True)
def own_row(rounds: Rounds, scratch: Array, thread: int) -> Array:
    """A thread's row of one of the scratch arrays."""
    return skip(scratch, thread * (len(scratch) // rounds.n_threads))
