"""A fitted tree as plain arrays."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgerow.allocation import Allocate
from hedgerow.arrays import Array, Floats

EVERY_BRANCH = -1  # as a missing branch: go down all branches, in proportion to their weights
LINEAR_FEATURE = -1  # as a test's feature: the test is on a linear combination
OTHER_CATEGORIES = -1  # as a term's category: every category that the test does not list


class Tree(NamedTuple):
    """Nodes in breadth-first order, the root first. Item i of a `*_start` array runs up to item i + 1.

    A node's first test is its own, and any further ones are its surrogates. The first test that can tell picks the
    branch; if none can, `missing_branch` does. A test is one of

    - a threshold on a feature: it has no terms, and values above the threshold take branch 1;
    - a list of categories: its terms are (category, branch), in ascending order of category;
    - a threshold on a linear combination: its terms are (feature, coefficient).

    A node's outputs are (class, probability) for the classes present in it, or (0, value). Leaves always have
    outputs; inner nodes have them only in a tree that stands alone.
    """

    child_start: Array  # per node
    test_start: Array
    output_start: Array
    missing_branch: Array
    weight: Floats  # of the training rows that reached it
    feature: Array  # per test
    threshold: Floats
    term_start: Array
    term_index: Array  # per term
    term_value: Floats
    output_index: Array  # per output
    output: Floats
    imputed: Floats  # per feature, the value that stands in for a missing one; empty if none does


def empty_tree(n_nodes: int, n_tests: int, n_terms: int, n_outputs: int, empty: Allocate = np.empty) -> Tree:
    return Tree(
        child_start=empty(n_nodes + 1, np.int32),
        test_start=empty(n_nodes + 1, np.int32),
        output_start=empty(n_nodes + 1, np.int32),
        missing_branch=empty(n_nodes, np.int32),
        weight=empty(n_nodes, np.float64),
        feature=empty(n_tests, np.int32),
        threshold=empty(n_tests, np.float64),
        term_start=empty(n_tests + 1, np.int32),
        term_index=empty(n_terms, np.int32),
        term_value=empty(n_terms, np.float64),
        output_index=empty(n_outputs, np.int32),
        output=empty(n_outputs, np.float64),
        imputed=np.empty(0),
    )


def parents(tree: Tree) -> Array:
    """The parent of each node but the root: item i belongs to node i + 1."""
    return np.repeat(np.arange(len(tree.weight)), np.diff(tree.child_start))


def is_leaf(tree: Tree) -> Array:
    leaves: Array = tree.test_start[1:] == tree.test_start[:-1]
    return leaves


def level_starts(tree: Tree) -> list[int]:
    """The first node of each depth, and then the number of nodes."""
    starts = [0]
    while starts[-1] < len(tree.weight):
        starts.append(int(tree.child_start[starts[-1]]))
    return starts


def sum_children(tree: Tree, per_node: Floats) -> Floats:
    """For each node, the sum of a quantity over its children."""
    return np.bincount(parents(tree), per_node[1:], len(per_node)).astype(np.float64, copy=False)


def with_inner_outputs(tree: Tree, n_outputs: int) -> Tree:
    """A tree of an ensemble, with the weighted mean of the children's outputs at each inner node."""
    counts = np.diff(tree.output_start)
    if counts.all():
        return tree
    outputs, parent_of, starts = np.zeros((len(counts), n_outputs)), parents(tree), level_starts(tree)
    outputs[np.repeat(np.arange(len(counts)), counts), tree.output_index] = tree.output
    for first, end in reversed(list(pairwise(starts[1:]))):
        above = parent_of[first - 1 : end - 1]
        np.add.at(outputs, above, outputs[first:end] * (tree.weight[first:end] / tree.weight[above])[:, None])
    nodes, columns = np.nonzero((outputs != 0) | (n_outputs == 1))
    return tree._replace(
        output_start=starts_of(np.bincount(nodes)),
        output_index=columns.astype(np.int32),
        output=outputs[nodes, columns],
    )


def top_outputs(tree: Tree) -> Array:
    """For each node that has outputs, the position of its largest; of equal ones, that of the first class."""
    counts = np.diff(tree.output_start)
    order = np.lexsort((tree.output_index, -tree.output, np.repeat(np.arange(len(counts)), counts)))
    return order[tree.output_start[:-1][counts > 0]]


def as_vote(tree: Tree, weight: float) -> Tree:
    """The tree with each node's probabilities replaced by `weight` for its likeliest class."""
    top = top_outputs(tree)
    output_start = starts_of(np.diff(tree.output_start) > 0)
    votes = np.full(len(top), weight)
    return tree._replace(output_start=output_start, output_index=tree.output_index[top], output=votes)


def starts_of(counts: Array, first: int = 0) -> Array:
    """The `*_start` array for items of these sizes."""
    starts = np.full(len(counts) + 1, first, np.int32)
    starts[1:] += np.cumsum(counts, dtype=np.int32)
    return starts
